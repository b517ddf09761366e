"""The multivariate Normal, and the prior for a mean when the covariance is known."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.elliptical import Elliptical, covariance
from suffstat.distributions.normal import Normal
from suffstat.linalg.cholesky import Cholesky, diagonal
from suffstat.runtime.arguments import checked
from suffstat.special.log_gamma import LOG_2PI
from suffstat.special.tails import chi_square_upper
from suffstat.summaries.moments import Moments


class MultivariateNormal(Elliptical):
    """With a `mean` (d,) and a `cov` (d, d). A singular one can be sampled, but has no density.

    >>> MultivariateNormal(mean=[0, 0], cov=[[4, 0], [0, 1]]).mahalanobis([6, 4])
    np.float64(5.0)
    """

    _event_dims: ClassVar = {"mean": 1, "cov": 2}
    mean: Array
    cov: Array

    def __init__(self, *, mean: ArrayLike, cov: ArrayLike) -> None:
        self._assign(mean=checked(mean, "mean", ndim=1), cov=covariance(cov, "cov"))
        self._note_labels(mean, cov)

    def coordinates(self) -> Normal:
        """The d marginals, as the last axis of a batch."""
        return Normal.unchecked(mean=self.mean, var=self.var)

    def _given(
        self, centre: Array, matrix: Array, count: int, squared_distance: Array | float
    ) -> Self:
        return self.unchecked(mean=centre, cov=matrix)

    @cached_property
    def _log_constant(self) -> Array:
        return -(self.dim * LOG_2PI + self.factor.log_determinant) / 2

    @property
    def entropy(self) -> Array:
        """In nats: (d ln 2πe + ln|Σ|) / 2. It needs full rank."""
        self._check_rank()
        return self.dim / 2 - self._log_constant

    def _log_pdf(self, x: Array) -> Array:
        return self._squared_distance(x, -0.5, self._log_constant)

    def _tail(self, x: Array) -> Array:
        return chi_square_upper(self.dim, self._squared_distance(x, 0.5))

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        self._draw_normal(generator, out)

    def update(self, data: Moments, *, cov: Array) -> Self:
        """The mean after `data` with a known `cov` Σ: the precisions add, P′⁻¹ = P⁻¹ + nΣ⁻¹."""
        information = data.n[..., None, None] * Cholesky(cov).inverted()
        spread = Cholesky(self._precision + information, thin=0.0).inverted()
        gap = data.mean_minus(self.mean)[..., None]
        from_prior = self.mean + (spread @ (information @ gap))[..., 0]
        from_data = data.origin - (spread @ (self._precision @ gap))[..., 0]
        return self.unchecked(
            mean=np.where(diagonal(spread) < self.var / 2, from_data, from_prior), cov=spread
        )

    def predictive(self, *, cov: Array) -> Self:
        """The next row, given its known `cov` Σ: Normal(m, P + Σ)."""
        return self.unchecked(mean=self.mean, cov=self.cov + cov)

    def log_evidence(self, data: Moments, *, cov: Array) -> Array:
        """log p(data) for a known `cov` Σ, with the mean integrated out: x̄ ~ Normal(m, P + Σ/n)."""
        noise, widened = Cholesky(cov), Cholesky(cov + data.n[..., None, None] * self.cov, thin=0.0)
        within = (noise.inverted() * data.scatter).sum(axis=(-2, -1))
        between = data.n * widened.quadratic(data.mean_minus(self.mean))
        constant = data.n * self.dim * LOG_2PI + (data.n - 1) * noise.log_determinant
        return -(constant + widened.log_determinant + within + between) / 2
