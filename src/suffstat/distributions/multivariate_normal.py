"""The multivariate Normal distribution."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.elliptical import Elliptical, covariance
from suffstat.numerics.arrays import checked
from suffstat.numerics.cholesky import diagonal
from suffstat.numerics.special import LOG_2PI
from suffstat.numerics.tails import gamma_area


class MultivariateNormal(Elliptical):
    """A mean (d,) and a covariance (d, d). A singular one can be sampled, but has no density.

    >>> MultivariateNormal(mean=[0, 0], cov=[[4, 0], [0, 1]]).mahalanobis([6, 4])
    np.float64(5.0)
    """

    _event_dims: ClassVar = {"mean": 1, "cov": 2}
    mean: Array
    cov: Array

    def __init__(self, *, mean: ArrayLike, cov: ArrayLike) -> None:
        self._assign(mean=checked(mean, "mean", ndim=1), cov=covariance(cov, "cov"))

    @property
    def var(self) -> Array:
        return diagonal(self.cov)

    @property
    def sd(self) -> Array:
        return np.sqrt(self.var)

    @cached_property
    def _log_constant(self) -> Array:
        return -(self.dim * LOG_2PI + self._factor.log_determinant) / 2

    def _log_pdf(self, x: Array) -> Array:
        return self._squared_distance(x, -0.5, self._log_constant)

    def _tail(self, x: Array) -> Array:
        return gamma_area(self.dim / 2, self._squared_distance(x, 0.5), upper=True)

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        self._draw_normal(generator, out)
