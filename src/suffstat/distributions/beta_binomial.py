"""Successes in a number of trials whose probability is itself Beta."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.discrete import Discrete
from suffstat.distributions.distribution import quietly
from suffstat.runtime.arguments import checked, positive
from suffstat.special.beta_tails import beta_binomial_below
from suffstat.special.log_gamma import (
    cross,
    deviance,
    log_beta_peak,
    log_peak_of_counts,
    log_ways,
    patched,
)


class BetaBinomial(Discrete):
    """X ~ Binomial(trials, p), with one p ~ Beta(alpha, beta) shared by all the trials.

    >>> BetaBinomial(trials=3, alpha=1, beta=1).pdf([0, 1, 2, 3]).round(12)
    array([0.25, 0.25, 0.25, 0.25])
    """

    _event_dims: ClassVar = {"trials": 0, "alpha": 0, "beta": 0}
    trials: Array
    alpha: Array
    beta: Array

    def __init__(self, *, trials: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> None:
        self._assign(
            trials=checked(trials, "trials", "a whole number of 0 or more"),
            alpha=positive(alpha, "alpha"),
            beta=positive(beta, "beta"),
        )

    @property
    def most(self) -> Array:
        """The largest count that is possible."""
        return self.trials

    @property
    def mean(self) -> Array:
        """The expected value."""
        return self.trials * (self.alpha / (self.alpha + self.beta))

    @property
    def var(self) -> Array:
        """The variance."""
        size = self.alpha + self.beta
        return self.mean * (self.beta / size) * ((size + self.trials) / (size + 1))

    @property
    @quietly
    def mode(self) -> Array:
        """The likeliest count; of two ends that tie, 0."""
        peak = np.floor((self.trials + 1) * (self.alpha - 1) / (self.alpha + self.beta - 2))
        end = np.where(self.alpha > self.beta, self.trials, 0.0)
        return np.where((self.alpha > 1) & (self.beta > 1), np.minimum(peak, self.trials), end)[()]

    def _log_mass(self, k: Array) -> Array:
        """The textbook formula, wherever its terms do not cancel."""
        n, alpha, beta = self.trials, self.alpha, self.beta
        if k.size >= 1024 and not any(alpha.strides + beta.strides):
            hits, misses = log_ways(alpha, k), log_ways(beta, n - k)
            both = log_ways(alpha.flat[0] + beta.flat[0], np.broadcast_arrays(n, k)[0])
            if hits is not None and misses is not None and both is not None:
                return hits + misses - both
        return self._careful_log_mass(k)

    def _careful_log_mass(self, k: Array) -> Array:
        """Binomial(k | p) Beta(p) / Beta(p | k), which holds at any p, at the posterior mean."""
        n, alpha, beta = self.trials, self.alpha, self.beta
        failures, size = n - k, alpha + beta
        hit, miss = (alpha + k) / (size + n), (beta + failures) / (size + n)
        gap = cross(k, beta, failures, alpha) / (size + n)
        prior = deviance(alpha, size * hit, gap=gap) + deviance(beta, size * miss, gap=-gap)
        data = deviance(k, n * hit, gap=-gap) + deviance(failures, n * miss, gap=gap)
        ways = log_peak_of_counts(k) + log_peak_of_counts(failures) - log_peak_of_counts(n)
        peaks = ways + log_beta_peak(alpha, beta) - log_beta_peak(alpha + k, beta + failures)
        return peaks - prior - data

    def _area(self, k: Array, upper: bool) -> Array:
        def summed(k: Array, n: Array, alpha: Array, beta: Array, above: Array) -> Array:
            """P(X > k) is the chance of at most n − k − 1 failures."""
            k = np.where(above, n - k - 1, k)
            alpha, beta = np.where(above, beta, alpha), np.where(above, alpha, beta)
            mass = np.exp(self.unchecked(trials=n, alpha=alpha, beta=beta)._careful_log_mass(k))
            return beta_binomial_below(k, n, alpha, beta, mass)

        shape = np.broadcast_shapes(k.shape, self.batch_shape)
        given = [
            np.broadcast_to(x, shape).flatten()
            for x in (k, *self.parameters.values(), k >= np.floor(self.mean))
        ]
        above, outward = given[-1], summed(*given)
        area = np.where(above == upper, outward, 1 - outward)
        # A skewed distribution can have nearly all its mass on the side away from the mean.
        area = patched(area, (above != upper) & (area < 1e-3), summed, *given[:-1], upper)
        return area.reshape(shape)

    def _counts(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return generator.binomial(
            self.trials.astype(np.int64), generator.beta(self.alpha, self.beta, shape)
        )

    def over(self, totals: Array) -> Self:
        """The same distribution for `totals` trials."""
        return self.unchecked(trials=totals, alpha=self.alpha, beta=self.beta)

    def to_scipy(self) -> Any:
        """The same distribution as an object of `scipy.stats`."""
        from scipy import stats

        return stats.betabinom(self.trials.astype(np.int64), self.alpha, self.beta)
