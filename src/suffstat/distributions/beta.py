"""The Beta distribution, and the prior for a probability."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from suffstat._types import Array
from suffstat.distributions.beta_binomial import BetaBinomial
from suffstat.distributions.distribution import Scalar, once_each, quietly, scratch_pair
from suffstat.distributions.elicit import PARAMETER_RANGE, confirmed, ends_and_tail
from suffstat.runtime.arguments import positive
from suffstat.special.beta_tails import beta_area, beta_point
from suffstat.special.bisection import least_float
from suffstat.special.log_gamma import CANCELS, beta_drop, log_beta_peak, log_sequence, patched
from suffstat.summaries.counts import Counts


class Beta(Scalar):
    """The density x^(alpha − 1) (1 − x)^(beta − 1) / B(alpha, beta), between 0 and 1.

    >>> Beta(alpha=2, beta=6).mean
    np.float64(0.25)
    """

    _event_dims: ClassVar = {"alpha": 0, "beta": 0}
    alpha: Array
    beta: Array

    def __init__(self, *, alpha: ArrayLike, beta: ArrayLike) -> None:
        self._assign(alpha=positive(alpha, "alpha"), beta=positive(beta, "beta"))

    @classmethod
    @quietly
    def from_interval(cls, lower: ArrayLike, upper: ArrayLike, level: float = 0.95) -> Self:
        """The Beta with `level` of its probability from `lower` to `upper`, in equal tails."""
        low, high, tail = ends_and_tail(lower, upper, level, "strictly between 0 and 1")

        def beta_for(alpha: Array) -> Array:
            return least_float(
                lambda b: beta_area(alpha, b, high, 1 - high, True) <= tail, *PARAMETER_RANGE
            )

        alpha = least_float(
            lambda a: beta_area(a, beta_for(a), low, 1 - low) <= tail, *PARAMETER_RANGE
        )
        return confirmed(cls.unchecked(alpha=alpha, beta=beta_for(alpha)), low, high, level)

    @property
    def mean(self) -> Array:
        """The expected value."""
        return self.alpha / (self.alpha + self.beta)

    @property
    def var(self) -> Array:
        """The variance."""
        size = self.alpha + self.beta
        return self.mean * (self.beta / size) / (size + 1)

    @property
    def sd(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var)

    @property
    @quietly
    def mode(self) -> Array:
        """The value with the highest density."""
        alpha, beta = self.alpha, self.beta
        mode = np.where(
            (alpha > 1) & (beta > 1), (alpha - 1) / ((alpha - 1) + (beta - 1)), 1.0 * (alpha > beta)
        )
        single = (np.maximum(alpha, beta) >= 1) & ((alpha != 1) | (beta != 1))
        return self._defined(
            mode, single, "single mode", "a density that is neither flat nor U-shaped"
        )

    @cached_property
    def _log_constant(self) -> Array:
        return log_beta_peak(self.alpha, self.beta)

    @cached_property
    def _log_beta(self) -> Array:
        return special.betaln(self.alpha, self.beta)

    def _log_pdf(self, x: Array) -> Array:
        """The textbook formula, wherever its terms do not cancel."""
        inside = x.min(initial=0.5) > 0 and x.max(initial=0.5) < 1
        if not inside or np.any(self.alpha + self.beta > CANCELS):
            return self._careful_log_pdf(x)
        other, result = scratch_pair(x, self.alpha)
        np.multiply(np.log(x, out=result), self.alpha - 1, out=result)
        np.log(np.subtract(1, x, out=other), out=other)
        result += np.multiply(other, self.beta - 1, out=other)
        return np.subtract(result, self._log_beta, out=result)

    def _careful_log_pdf(self, x: Array) -> Array:
        def at_edge(x: Array, alpha: Array, beta: Array) -> Array:
            near, far = np.where(x == 0, alpha, beta), np.where(x == 0, beta, alpha)
            return np.where(
                (x == 0) | (x == 1), special.xlogy(near - 1, 0.0) + np.log(far), -np.inf
            )

        y = 1 - x
        result = self._log_constant - beta_drop(self.alpha, self.beta, x, y)[0] - np.log(x * y)
        return patched(result, (x <= 0) | (x >= 1), at_edge, x, self.alpha, self.beta)

    def _cdf(self, x: Array) -> Array:
        return beta_area(self.alpha, self.beta, x, 1 - x)

    def _sf(self, x: Array) -> Array:
        return beta_area(self.alpha, self.beta, x, 1 - x, upper=True)

    def _quantile(self, area: Array, upper: bool) -> Array:
        return beta_point(self.alpha, self.beta, area, upper)

    def _quantiles(self, area: Array, upper: bool) -> Array:
        """A Beta quantile is slow, so each distinct pair of parameters is solved once."""

        def distinct(alpha: Array, beta: Array, area: Array) -> Array:
            return Scalar._quantiles(self.unchecked(alpha=alpha, beta=beta), area, upper)

        return once_each(distinct, self.alpha, self.beta, area=area)

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        out[...] = generator.beta(self.alpha, self.beta, out.shape)

    def to_scipy(self) -> Any:
        """The same distribution as an object of `scipy.stats`."""
        from scipy import stats

        return stats.beta(self.alpha, self.beta)

    def update(self, data: Counts) -> Self:
        """After `data`, the counts of (failures, successes): α + successes, β + failures."""
        return self.unchecked(
            alpha=self.alpha + data.counts[..., 1], beta=self.beta + data.counts[..., 0]
        )

    def predictive(self) -> BetaBinomial:
        """The next trial."""
        return BetaBinomial.unchecked(trials=1, alpha=self.alpha, beta=self.beta)

    @quietly
    def log_evidence(self, data: Counts) -> Array:
        """log p(data) = ln B(α′, β′) − ln B(α, β), for the trials in their order."""
        return log_sequence(np.stack([self.beta, self.alpha], axis=-1), data.counts)
