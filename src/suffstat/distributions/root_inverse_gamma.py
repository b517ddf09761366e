"""The distribution of a standard deviation whose precision is Gamma."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.distribution import Scalar, once_each, quietly
from suffstat.runtime.arguments import positive
from suffstat.special.log_gamma import deviance, log_peak, log_ratio, stirling_error
from suffstat.special.tails import gamma_area, gamma_point


class RootInverseGamma(Scalar):
    """σ = 1 / √λ, where λ ~ Gamma(shape, rate): what `marginal("sd")` returns.

    >>> RootInverseGamma(shape=1.5, rate=8).mode
    np.float64(2.0)
    """

    _event_dims: ClassVar = {"shape": 0, "rate": 0}
    shape: Array
    rate: Array

    def __init__(self, *, shape: ArrayLike, rate: ArrayLike) -> None:
        self._assign(shape=positive(shape, "shape"), rate=positive(rate, "rate"))

    def _log_excess(self) -> Array:
        """ln of E[σ] / √(b/a), that is of √a Γ(a − ½) / Γ(a); about 3 / 8a."""
        half = 0.5 / self.shape
        stirling = stirling_error(self.shape - 0.5) - stirling_error(self.shape)
        return -np.log1p(-half) - self.shape * _log1p_shortfall(-half) + stirling

    @property
    @quietly
    def mean(self) -> Array:
        """The expected value."""
        mean = np.sqrt(self.rate / self.shape) * np.exp(self._log_excess())
        return self._defined(mean, self.shape > 0.5, "finite mean", "a shape above 1/2")

    @property
    @quietly
    def var(self) -> Array:
        """b/(a − 1) − mean², which would cancel if it were written so."""
        share = -np.expm1(2 * self._log_excess() + np.log1p(-1 / self.shape))
        var = self.rate / (self.shape - 1) * share
        return self._defined(var, self.shape > 1, "finite variance", "a shape above 1")

    @property
    def sd(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var)

    @property
    def mode(self) -> Array:
        """The value with the highest density."""
        return np.sqrt(self.rate / (self.shape + 0.5))

    def _scaled(self, x: Array) -> Array:
        return np.square(np.sqrt(self.rate) / np.maximum(x, 0.0))

    def _log_pdf(self, x: Array) -> Array:
        relative = 2 * log_ratio(np.sqrt(self.rate / self.shape), x)
        drop = deviance(self.shape, self._scaled(x), relative)
        result = log_peak(self.shape) + log_ratio(2 * self.shape, x) - drop
        return np.where((x <= 0) | (x == np.inf), -np.inf, result)

    def _cdf(self, x: Array) -> Array:
        return gamma_area(self.shape, self._scaled(x), upper=True)

    def _sf(self, x: Array) -> Array:
        return gamma_area(self.shape, self._scaled(x))

    def _quantile(self, area: Array, upper: bool) -> Array:
        points = once_each(lambda a, p: gamma_point(a, p, not upper), self.shape, area=area)
        return np.sqrt(self.rate) / np.sqrt(points)

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        np.sqrt(self.rate / generator.standard_gamma(self.shape, out=out), out=out)

    def to_scipy(self) -> Any:
        """The same distribution as an object of `scipy.stats`."""
        from scipy import stats

        return stats.gengamma(self.shape, -2, scale=np.sqrt(self.rate))


def _log1p_shortfall(x: Array) -> Array:
    """x − ln(1 + x)."""
    series = x * x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x / 5)))
    return np.where(np.abs(x) < 1e-3, series, x - np.log1p(x))
