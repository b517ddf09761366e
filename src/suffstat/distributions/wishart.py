"""The Wishart distribution, and the prior for a precision matrix when the mean is known."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.distribution import Distribution, chosen_marginal, quietly
from suffstat.distributions.elliptical import covariance
from suffstat.distributions.multivariate_t import MultivariateT
from suffstat.errors import InputError
from suffstat.linalg.cholesky import Cholesky, correlations, diagonal, outer
from suffstat.runtime.arguments import positive
from suffstat.special.log_gamma import LOG_2PI, deviance, log_gamma_step, log_peak, row_sums
from suffstat.summaries.moments import Moments


def dof_and_scatter(dof: ArrayLike, scatter: ArrayLike) -> dict[str, Array]:
    matrix, degrees = covariance(scatter, "scatter", full_rank=True), positive(dof, "dof")
    if (degrees <= (least := matrix.shape[-1] - 1)).any():
        raise InputError(f"dof must be above d - 1 = {least}, not {degrees.min():g}")
    return {"dof": degrees, "scatter": matrix}


class Wishart(Distribution):
    """A precision matrix (d, d) with the mean dof × scatter⁻¹. The usual scale is scatter⁻¹.

    It is what `dof` rows whose squares and products sum to `scatter` tell of their precision.

    >>> Wishart(dof=8, scatter=[[4, 0], [0, 16]]).mean
    array([[2. , 0. ],
           [0. , 0.5]])
    """

    _event_dims: ClassVar = {"dof": 0, "scatter": 2}
    dof: Array
    scatter: Array

    def __init__(self, *, dof: ArrayLike, scatter: ArrayLike) -> None:
        self._assign(**dof_and_scatter(dof, scatter))
        self._note_labels(scatter)

    @property
    def dim(self) -> int:
        """The number of coordinates, d."""
        return int(self.scatter.shape[-1])

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one draw."""
        return self.dim, self.dim

    @cached_property
    def factor(self) -> Cholesky:
        """The Cholesky factor of the matrix."""
        return Cholesky(self.scatter)

    @property
    def mean(self) -> Array:
        """The expected value."""
        return self.dof[..., None, None] * self.factor.inverted()

    @property
    def var(self) -> Array:
        """The variance of each entry."""
        scale = self.factor.inverted()
        return self.dof[..., None, None] * (scale**2 + outer(diagonal(scale)))

    @property
    def sd(self) -> Array:
        """The standard deviation of each entry."""
        return np.sqrt(self.var)

    @property
    def mode(self) -> Array:
        """The value with the highest density."""
        excess = self.dof - (self.dim + 1)
        mode = excess[..., None, None] * self.factor.inverted()
        return self._defined(mode, excess >= 0, "mode", "dof of d + 1 or more")

    @property
    def _halves(self) -> Array:
        """(dof − j) / 2 for j below d: the arguments of the multivariate gamma function."""
        return (self.dof[..., None] - np.arange(self.dim)) / 2

    @cached_property
    def _log_constant(self) -> Array:
        dim, half = self.dim, self.dof / 2
        steps = log_gamma_step(self._halves, np.arange(dim) / 2).sum(axis=-1)
        gammas = (
            dim * (log_peak(half) + np.log(half))
            + steps
            + dim * (dim - 1) / 4 * np.log(half / np.pi)
        )
        return gammas + (dim + 1) / 2 * self.factor.log_determinant

    def _log_pdf(self, x: Array) -> Array:
        """By Bartlett's decomposition, each of whose diagonal entries is the root of a Gamma."""
        lower = self.factor.lower
        factor = Cholesky(lower.mT @ x @ lower, thin=0.0)
        squares = np.square(factor.lower).reshape(*factor.lower.shape[:-2], -1)
        on_diagonal = squares[..., :: self.dim + 1].copy()
        squares[..., :: self.dim + 1] = 2 * deviance(self.dof[..., None] / 2, on_diagonal / 2)
        result = (
            self._log_constant - (row_sums(squares) + (self.dim + 1) * factor.log_determinant) / 2
        )
        possible = factor.full_rank
        if (x != x.mT).any():
            scaled = correlations(x)[1]
            possible = possible & (np.abs(scaled - scaled.mT).max(axis=(-2, -1)) < 1e-6)
        if np.all(possible):
            return result
        return np.where(possible | np.isnan(x.sum(axis=(-2, -1)) + self.dof), result, -np.inf)

    def _draw_roots(self, generator: np.random.Generator, n: int) -> Array:
        """Bartlett's triangles A, for which (L⁻ᵀA)(L⁻ᵀA)ᵀ are draws, where scatter = LLᵀ."""
        shape, at = (n, *self.batch_shape, self.dim), np.arange(self.dim)
        triangles = np.tril(generator.standard_normal((*shape, self.dim)), -1)
        triangles[..., at, at] = np.sqrt(2 * generator.standard_gamma(self._halves, shape))
        return triangles

    def _squared(self, triangles: Array) -> Array:
        roots = self.factor.inverse.mT @ triangles
        product = roots @ roots.mT
        return (product + product.mT) / 2

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        out[...] = self._squared(self._draw_roots(generator, len(out)))

    def marginal(self, name: str) -> Self:
        """As the posterior of a precision matrix, its own marginal, with the `name` "precision"."""
        return chosen_marginal(name, {"precision": lambda: self})

    def _t(self, centre: Array, variance_factor: Array | float) -> MultivariateT:
        dof = self.dof - (self.dim - 1)
        matrix = self.scatter * np.asarray(variance_factor / dof)[..., None, None]
        return MultivariateT.unchecked(loc=centre, scale_matrix=matrix, dof=dof)

    def update(self, data: Moments, *, mean: Array) -> Self:
        """The posterior, given `data` and its `mean` μ: ν′ = ν + n, Ψ′ = Ψ + Σ(x − μ)(x − μ)ᵀ."""
        return self.unchecked(
            dof=self.dof + data.n, scatter=self.scatter + data.scatter_about(mean)
        )

    def predictive(self, *, mean: Array) -> MultivariateT:
        """The next row, given its `mean` μ: t(loc μ, scale matrix Ψ/(ν − d + 1), dof ν − d + 1)."""
        return self._t(mean, 1.0)

    def log_evidence(self, data: Moments, *, mean: Array) -> Array:
        """log p(data) for a known `mean`, with the precision integrated out."""
        return self._log_evidence_of(data.n, data.scatter_about(mean))

    @quietly
    def _log_evidence_of(self, n: Array, squares: Array) -> Array:
        """ln Γ_d(ν′/2) − ln Γ_d(ν/2) + (ν/2) ln|Ψ| − (ν′/2) ln|Ψ′| − (nd/2) ln π."""
        step, growth = n[..., None] / 2, self.factor.log_growth(squares)
        precision = (
            np.log(2 * (self._halves + step)).sum(axis=-1) - self.factor.log_determinant - growth
        )
        gammas = log_gamma_step(self._halves, step).sum(axis=-1)
        return gammas + n / 2 * (precision - self.dim * LOG_2PI) - self.dof / 2 * growth
