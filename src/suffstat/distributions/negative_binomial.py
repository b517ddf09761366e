"""Poisson counts whose rate is itself Gamma."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.discrete import Discrete
from suffstat.errors import UndefinedError
from suffstat.runtime.arguments import checked, positive
from suffstat.special.beta_tails import beta_area, beta_area_beside
from suffstat.special.log_gamma import deviance, log_growth, log_peak, log_peak_of_counts, log_ways


class NegativeBinomial(Discrete):
    """A count with the given mean and the variance mean + mean² / shape.

    >>> NegativeBinomial(shape=2, mean=4).var
    np.float64(12.0)
    """

    _event_dims: ClassVar = {"shape": 0, "mean": 0}
    shape: Array
    mean: Array

    def __init__(self, *, shape: ArrayLike, mean: ArrayLike) -> None:
        self._assign(
            shape=positive(shape, "shape"), mean=checked(mean, "mean", "finite and not negative")
        )

    @property
    def var(self) -> Array:
        """The variance."""
        return self.mean * (1 + self.mean / self.shape)

    @property
    def _skewness(self) -> Array:
        return (1 + 2 * self.mean / self.shape) / self.sd

    @property
    def mode(self) -> Array:
        """The likeliest count."""
        return np.floor(np.maximum(self.shape - 1, 0.0) * self.mean / self.shape)

    def _log_mass_below_peak(self, k: Array) -> Array:
        """log P(k) less that of Poisson(k) at k; for any real k ≥ 0."""
        shape, stretch = self.shape, (self.shape + k) / (self.shape + self.mean)
        gap = (k - self.mean) * (shape / (shape + self.mean))
        drop = deviance(shape, shape * stretch, gap=gap)
        drop = drop + deviance(k, self.mean * stretch, gap=-gap)
        return log_peak(shape) - log_peak(shape + k) - log_growth(shape, k) - drop

    def _log_mass(self, k: Array) -> Array:
        """The textbook formula, wherever its terms do not cancel."""
        ways = log_ways(self.shape, k)
        if (
            ways is None
            or not 1e-100 < (odds := self.mean / self.shape).min() <= odds.max() < 1e100
        ):
            return log_peak_of_counts(k) + self._log_mass_below_peak(k)
        return ways - self.shape * np.log1p(odds) - k * np.log1p(1 / odds)

    def _as_beta(self, k: Array) -> tuple[Array, Array, Array, Array]:
        total = self.shape + self.mean
        return self.shape, k + 1, self.shape / total, self.mean / total

    def _area(self, k: Array, upper: bool) -> Array:
        return beta_area(*self._as_beta(k), upper)

    def _side_beside(self, k: Array, upper: bool, limit: Array) -> Array:
        return beta_area_beside(*self._as_beta(k), upper, limit)

    def _counts(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        rates = generator.standard_gamma(self.shape, shape) * (self.mean / self.shape)
        if rates.max(initial=0.0) > 9e18:
            raise UndefinedError("a draw is too large for a 64-bit integer")
        return generator.poisson(rates)

    def over(self, totals: Array) -> Self:
        """Given this count in one unit of exposure, the count in `totals` units."""
        return self.unchecked(shape=self.shape, mean=self.mean * totals)

    def to_scipy(self) -> Any:
        """SciPy takes p = shape / (shape + mean), which rounds when the shape is huge."""
        from scipy import stats

        return stats.nbinom(self.shape, self.shape / (self.shape + self.mean))
