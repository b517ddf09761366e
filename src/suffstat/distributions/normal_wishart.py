"""The joint prior for the mean and the precision matrix of a multivariate Normal."""

from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Seed
from suffstat.distributions.distribution import Parameters, chosen_marginal, quietly
from suffstat.distributions.multivariate_t import MultivariateT
from suffstat.distributions.normal_gamma import MeanAndPrecision
from suffstat.distributions.wishart import Wishart, dof_and_scatter
from suffstat.errors import InputError
from suffstat.linalg.cholesky import Cholesky
from suffstat.runtime.arguments import checked, generator, positive, whole
from suffstat.runtime.arrays import as_floats
from suffstat.special.log_gamma import LOG_2PI, log_growth, weighted_mean
from suffstat.summaries.moments import Moments


class NormalWishart(Parameters):
    """Λ ~ Wishart(dof, scatter), and μ given Λ ~ Normal(mean, precision count × Λ).

    A value is the pair (μ, Λ). For the moments of one of them, take its `marginal`.

    >>> NormalWishart(mean=[0], count=1, dof=4, scatter=[[8]]).marginal("mean")
    MultivariateT(loc=[0], scale_matrix=[[2]], dof=4)
    """

    _event_dims: ClassVar = {"mean": 1, "count": 0, "dof": 0, "scatter": 2}
    mean: Array
    count: Array
    dof: Array
    scatter: Array

    def __init__(
        self, *, mean: ArrayLike, count: ArrayLike, dof: ArrayLike, scatter: ArrayLike
    ) -> None:
        self._assign(
            mean=checked(mean, "mean", ndim=1),
            count=positive(count, "count"),
            **dof_and_scatter(dof, scatter),
        )
        self._note_labels(mean, scatter)

    @property
    def dim(self) -> int:
        """The number of coordinates, d."""
        return int(self.mean.shape[-1])

    @cached_property
    def _precision(self) -> Wishart:
        return Wishart.unchecked(dof=self.dof, scatter=self.scatter)

    @overload
    def marginal(self, name: Literal["mean"]) -> MultivariateT: ...
    @overload
    def marginal(self, name: Literal["precision"]) -> Wishart: ...
    @overload
    def marginal(self, name: str) -> MultivariateT | Wishart: ...
    def marginal(self, name: str) -> MultivariateT | Wishart:
        """The distribution of the parameter with this `name`: "mean" or "precision"."""
        known: dict[str, Callable[[], MultivariateT | Wishart]] = {
            "mean": lambda: self._precision._t(self.mean, 1 / self.count),
            "precision": lambda: self._precision,
        }
        return chosen_marginal(name, known)

    @property
    def mode(self) -> MeanAndPrecision:
        """The pair (mean, precision) with the highest density."""
        excess = self.dof - self.dim
        precision = excess[..., None, None] * self._precision.factor.inverted()
        return MeanAndPrecision(
            self.mean, self._defined(precision, excess >= 0, "mode", "dof of d or more")
        )

    @quietly
    def log_pdf(self, mean: ArrayLike, precision: ArrayLike) -> Array:
        """The joint log density at (mean, precision)."""
        point, matrix = as_floats(mean, "mean"), as_floats(precision, "precision")
        if point.shape[-1:] != (self.dim,):
            raise InputError(
                f"mean must end in shape ({self.dim},), but its shape is {point.shape}"
            )
        wishart, gap = self._precision.log_pdf(matrix), point - self.mean
        misfit = self.count * np.einsum("...i,...ij,...j->...", gap, matrix, gap)
        log_determinant = Cholesky(matrix, thin=0.0).log_determinant
        constant = log_determinant + self.dim * (np.log(self.count) - LOG_2PI)
        return np.where(wishart == -np.inf, -np.inf, wishart + (constant - misfit) / 2)[()]

    def pdf(self, mean: ArrayLike, precision: ArrayLike) -> Array:
        """The joint density at (`mean`, `precision`)."""
        return np.exp(self.log_pdf(mean, precision))

    @quietly
    def sample(self, n: int, rng: Seed = None) -> MeanAndPrecision:
        """n means (n, d), with their precisions (n, d, d). `rng` is a seed or a Generator."""
        source, wishart = generator(rng), self._precision
        triangles = wishart._draw_roots(source, whole(n, "n"))
        noise = source.standard_normal(triangles.shape[:-1])
        for j in reversed(range(self.dim)):  # Solve Aᵀ z = noise; then L z has the covariance Λ⁻¹.
            noise[..., j] /= triangles[..., j, j]
            noise[..., :j] -= triangles[..., j, :j] * noise[..., j, None]
        steps = np.einsum("...ij,...j->...i", wishart.factor.lower, noise)
        return MeanAndPrecision(
            self.mean + steps / np.sqrt(self.count)[..., None], wishart._squared(triangles)
        )

    @quietly
    def update(self, data: Moments) -> Self:
        """The posterior after `data`, whose weight, mean and scatter are n, x̄ and S.

        κ′ = κ + n, m′ = m + (x̄ − m) n/κ′, ν′ = ν + n, Ψ′ = Ψ + S + (x̄ − m)(x̄ − m)ᵀ κn/κ′.
        """
        count, n = self.count[..., None], data.n[..., None]
        return self.unchecked(
            mean=weighted_mean(self.mean, count, data.origin, data.mean_minus(self.mean), n),
            count=self.count + data.n,
            dof=self.dof + data.n,
            scatter=self.scatter + data.scatter_about(self.mean, self.count),
        )

    def predictive(self) -> MultivariateT:
        """The next row: t(loc m, scale matrix Ψ(κ + 1)/(κ(ν − d + 1)), dof ν − d + 1)."""
        return self._precision._t(self.mean, 1 + 1 / self.count)

    @quietly
    def log_evidence(self, data: Moments) -> Array:
        """log p(data): that of a known mean, plus (d/2) ln(κ/κ′)."""
        known = self._precision._log_evidence_of(data.n, data.scatter_about(self.mean, self.count))
        return known - self.dim / 2 * log_growth(self.count, data.n)
