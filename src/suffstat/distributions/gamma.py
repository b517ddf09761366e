"""The Gamma distribution, and the prior for a Normal's precision or a Poisson rate."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from suffstat._types import Array
from suffstat.distributions.distribution import (
    Scalar,
    chosen_marginal,
    once_each,
    quietly,
    scratch_pair,
)
from suffstat.distributions.elicit import PARAMETER_RANGE, confirmed, ends_and_tail
from suffstat.distributions.negative_binomial import NegativeBinomial
from suffstat.distributions.root_inverse_gamma import RootInverseGamma
from suffstat.distributions.student_t import StudentT
from suffstat.runtime.arguments import positive
from suffstat.special.bisection import least_float
from suffstat.special.log_gamma import (
    CANCELS,
    LOG_2PI,
    deviance,
    log_gamma_step,
    log_growth,
    log_peak,
    log_ratio,
    patched,
)
from suffstat.special.tails import gamma_area, gamma_point
from suffstat.summaries.events import Events
from suffstat.summaries.moments import Moments


class Gamma(Scalar):
    """The density rate^shape x^(shape − 1) exp(−rate x) / Γ(shape). It takes a rate, not a scale.

    >>> Gamma(shape=3, rate=2).mean
    np.float64(1.5)
    """

    _event_dims: ClassVar = {"shape": 0, "rate": 0}
    shape: Array
    rate: Array

    def __init__(self, *, shape: ArrayLike, rate: ArrayLike) -> None:
        self._assign(shape=positive(shape, "shape"), rate=positive(rate, "rate"))

    @classmethod
    @quietly
    def from_interval(cls, lower: ArrayLike, upper: ArrayLike, level: float = 0.95) -> Self:
        """The Gamma with `level` of its probability from `lower` to `upper`, in equal tails."""
        low, high, tail = ends_and_tail(lower, upper, level, "positive and finite")

        def narrow_enough(shape: Array) -> Array:
            return gamma_point(shape, tail) / gamma_point(shape, tail, upper=True) >= low / high

        shape = least_float(narrow_enough, *PARAMETER_RANGE)
        return confirmed(
            cls.unchecked(shape=shape, rate=gamma_point(shape, tail, True) / high), low, high, level
        )

    @property
    def mean(self) -> Array:
        """The expected value."""
        return self.shape / self.rate

    @property
    def var(self) -> Array:
        """The variance."""
        return self.mean / self.rate

    @property
    def sd(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.shape) / self.rate

    @property
    def mode(self) -> Array:
        """The value with the highest density."""
        return np.maximum(self.shape - 1, 0.0) / self.rate

    @cached_property
    def _log_constant(self) -> Array:
        return log_peak(self.shape) + np.log(self.rate)

    def _log_pdf(self, x: Array) -> Array:
        """The textbook formula, in units of the mean, wherever its terms do not cancel."""
        ratio, result = scratch_pair(x, self.shape)
        np.divide(x, self.mean, out=ratio)
        in_range = ratio.min(initial=1.0) > 1e-300 and ratio.max(initial=1.0) < 1e300
        if not in_range or np.any(self.shape > CANCELS):
            return self._careful_log_pdf(x)
        np.multiply(np.log(ratio, out=result), self.shape - 1, out=result)
        result -= np.multiply(ratio, self.shape, out=ratio)
        return np.add(result, self._log_constant + self.shape, out=result)

    def _careful_log_pdf(self, x: Array) -> Array:
        relative = log_ratio(x, self.mean)
        result = self._log_constant - deviance(self.shape, self.rate * x, relative) - relative

        def at_edge(x: Array, shape: Array, rate: Array) -> Array:
            return np.where(x == 0, special.xlogy(shape - 1, 0.0) + np.log(rate), -np.inf)

        return patched(result, (x <= 0) | (x == np.inf), at_edge, x, self.shape, self.rate)

    def _cdf(self, x: Array) -> Array:
        return gamma_area(self.shape, self.rate * x)

    def _sf(self, x: Array) -> Array:
        return gamma_area(self.shape, self.rate * x, upper=True)

    def _quantile(self, area: Array, upper: bool) -> Array:
        return once_each(lambda a, p: gamma_point(a, p, upper), self.shape, area=area) / self.rate

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        np.divide(generator.standard_gamma(self.shape, out=out), self.rate, out=out)

    def to_scipy(self) -> Any:
        """The same distribution as an object of `scipy.stats`."""
        from scipy import stats

        return stats.gamma(self.shape, scale=1 / self.rate)

    @overload
    def marginal(self, name: Literal["precision"]) -> Self: ...
    @overload
    def marginal(self, name: Literal["sd"]) -> RootInverseGamma: ...
    @overload
    def marginal(self, name: str) -> Self | RootInverseGamma: ...
    def marginal(self, name: str) -> Self | RootInverseGamma:
        """As the posterior of a precision: `name` "precision" is itself, "sd" is 1 / √precision."""
        known: dict[str, Callable[[], Self | RootInverseGamma]] = {
            "precision": lambda: self,
            "sd": lambda: RootInverseGamma.unchecked(**self.parameters),
        }
        return chosen_marginal(name, known)

    def update(self, data: Moments, *, mean: float) -> Self:
        """The precision after `data` with a known `mean` μ: a′ = a + n/2, b′ = b + Σ(x − μ)²/2."""
        squares = data.scatter_about(mean)[..., 0, 0]
        return self.unchecked(shape=self.shape + data.n / 2, rate=self.rate + squares / 2)

    def predictive(self, *, mean: float) -> StudentT:
        """The next observation, given its known `mean` μ: t(loc μ, scale² b/a, dof 2a)."""
        return StudentT.unchecked(
            loc=mean, scale=np.sqrt(self.rate) / np.sqrt(self.shape), dof=2 * self.shape
        )

    def log_evidence(self, data: Moments, *, mean: float) -> Array:
        """log p(data) for a known `mean`, with the precision integrated out."""
        return self._log_evidence_of(data.n, data.scatter_about(mean)[..., 0, 0])

    @quietly
    def _log_evidence_of(self, n: Array, squares: Array) -> Array:
        """ln Γ(a′) − ln Γ(a) + a ln b − a′ ln b′ − (n/2) ln 2π, arranged not to cancel."""
        precision = log_ratio(self.shape + n / 2, self.rate + squares / 2)
        misfit = self.shape * log_growth(self.rate, squares / 2)
        return log_gamma_step(self.shape, n / 2) + n / 2 * (precision - LOG_2PI) - misfit

    def update_rate(self, data: Events) -> Self:
        """The posterior of a Poisson rate after `data`: a + Σx, b + Σ exposure."""
        return self.unchecked(shape=self.shape + data.events, rate=self.rate + data.exposure)

    def predictive_count(self) -> NegativeBinomial:
        """The events in the next unit of exposure, at a Poisson rate drawn from this."""
        return NegativeBinomial.unchecked(shape=self.shape, mean=self.mean)

    @quietly
    def log_evidence_of_counts(self, data: Events) -> Array:
        """log p(data): the chance of the total count, times that of its split among the rows."""
        total = self.predictive_count().over(data.exposure)
        return data.log_likelihood + total._log_mass_below_peak(data.events)
