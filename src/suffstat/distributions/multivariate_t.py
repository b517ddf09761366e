"""The multivariate Student t distribution."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.distribution import quietly
from suffstat.distributions.elliptical import Elliptical, covariance
from suffstat.distributions.student_t import StudentT
from suffstat.linalg.cholesky import diagonal
from suffstat.runtime.arguments import checked, positive
from suffstat.runtime.devices import to_host
from suffstat.special.beta_tails import beta_area
from suffstat.special.tails import t_log_constant

_SHRINK = 2.0**-600


class MultivariateT(Elliptical):
    """A Normal(loc, scale_matrix) stretched by √(dof / χ²). The scale matrix is not the covariance.

    >>> MultivariateT(loc=[0, 0], scale_matrix=[[1, 0], [0, 1]], dof=3).condition({0: 1.0})
    MultivariateT(loc=[0], scale_matrix=[[1]], dof=4)
    """

    _event_dims: ClassVar = {"loc": 1, "scale_matrix": 2, "dof": 0}
    loc: Array
    scale_matrix: Array
    dof: Array

    def __init__(self, *, loc: ArrayLike, scale_matrix: ArrayLike, dof: ArrayLike) -> None:
        self._assign(
            loc=checked(loc, "loc", ndim=1),
            scale_matrix=covariance(scale_matrix, "scale_matrix"),
            dof=positive(dof, "dof"),
        )

    @property
    def mean(self) -> Array:
        """The expected value."""
        return self._defined(self.loc, self.dof > 1, "mean", "dof above 1 (its centre is loc)")

    @property
    @quietly
    def cov(self) -> Array:
        """The covariance matrix, (d, d)."""
        cov = self.scale_matrix * (self.dof / (self.dof - 2))[..., None, None]
        return self._defined(cov, self.dof > 2, "finite covariance", "dof above 2")

    def coordinates(self) -> StudentT:
        """The d marginals, as the last axis of a batch."""
        scale = np.sqrt(diagonal(self.scale_matrix))
        return StudentT.unchecked(loc=self.loc, scale=scale, dof=self.dof[..., None])

    def _given(
        self, centre: Array, matrix: Array, count: int, squared_distance: Array | float
    ) -> Self:
        stretch = np.asarray((self.dof + squared_distance) / (self.dof + count))[..., None, None]
        return self.unchecked(loc=centre, scale_matrix=matrix * stretch, dof=self.dof + count)

    @cached_property
    def _log_constant(self) -> Array:
        return t_log_constant(self.dof, self.dim) - self.factor.log_determinant / 2

    def _log_pdf(self, x: Array) -> Array:
        drop = np.log1p(self._squared_distance(x) / self.dof)
        if (drop == np.inf).any():  # The square has overflowed, but the density is still finite.
            far = np.log(self.factor.quadratic((to_host(x) - self.loc) * _SHRINK) / self.dof)
            drop = np.where(drop == np.inf, far - 2 * np.log(_SHRINK), drop)
        return self._log_constant - (self.dof + self.dim) / 2 * drop

    def _tail(self, x: Array) -> Array:
        ratio = self._squared_distance(x) / self.dof
        return beta_area(self.dof / 2, self.dim / 2, 1 / (1 + ratio), 1 / (1 + 1 / ratio))

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        chi_square = 2 * generator.standard_gamma(self.dof / 2, out.shape[:-1])
        self._draw_normal(generator, out, np.sqrt(self.dof / np.maximum(chi_square, 5e-324)))
