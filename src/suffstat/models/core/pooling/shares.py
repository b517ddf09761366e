"""Pooling probabilities: a Dirichlet prior of concentration exp(t), whose mean is the location."""

import numpy as np
from scipy.special import digamma, expit, softmax

from suffstat._types import Array
from suffstat.models.core.pooling import hierarchy
from suffstat.models.core.pooling.interface import BROADER, LEAST_SHAPE, Groups, Location
from suffstat.models.core.pooling.rates import distance, gamma_evidence, log_width, shape_hyperprior
from suffstat.special.log_gamma import others


def rest(shares: Array) -> Array:
    """For each category, the sum of the others; 1 − share would round a rare event away."""
    return others(shares.T).T


class Shares(Groups):
    """The data is the counts, a row for each category."""

    def _counts(self) -> tuple[Array, Array]:
        return self.data[:, None], self.data.sum(axis=0)

    def _overall(self) -> Array:
        return (self.totals + 0.5) / (self.totals + 0.5).sum()

    def start(self) -> Array:
        middle = np.median((self.data + self._overall()[:, None]) / (self._counts()[1] + 1), axis=1)
        return middle / middle.sum()

    def _log_shape(self, t: Array | float) -> Array:
        """What stands for a Gamma's shape: with two categories, the precision of the log odds."""
        return t + np.log(self._overall() @ rest(self._overall()) / 2)

    def limits(self) -> tuple[float, float]:
        return np.log(LEAST_SHAPE) - self._log_shape(0.0), np.log(self.totals.sum() + 1)

    def log_hyperprior(self, t: Array) -> Array:
        return shape_hyperprior(self._log_shape(t))

    def log_evidence(self, t: Array, location: Array) -> Array:
        """That of a rate for each category, over that of their total."""
        size, (counts, n) = np.exp(t), self._counts()
        return gamma_evidence(size * location, size, counts, n).sum(axis=0) - log_width(size, n)

    def broad(self, t: Array, location: Array) -> Array:
        counts, n = self._counts()
        far = (location * distance(counts, n * location)).sum(axis=0) / (len(counts) - 1)
        return -np.log(BROADER * (np.exp(-t) + 1 / n) + far)

    def slopes(self, t: Array, location: Array) -> tuple[Array, Array]:
        size, counts = np.exp(t), self.data[:, None]
        before = size * location
        after = before + counts
        # The curvature needs only a rough trigamma: 1/x² + 1/(x + ½).
        bend = (before + after) / (before * after) ** 2 + 1 / ((before + 0.5) * (after + 0.5))
        return size * (digamma(after) - digamma(before)), size * size * counts * bend

    def step(self, location: Array, slope: Array, bend: Array, with_prior: bool) -> Location:
        # The location's flat prior acts as one count of each category.
        one = (with_prior | (self.totals == 0))[:, None, None]
        slope, free = slope + one / location, 1 / (bend + one / location**2)
        all_free = free.sum(axis=0)
        step = free * (slope - (free * slope).sum(axis=0) / all_free)  # The shares still sum to 1.
        location = np.maximum(location + step, location / 4)
        location = location / location.sum(axis=0)
        log_volume = (np.log(free).sum(axis=0) - np.log(all_free)) / 2
        return Location(location, free * rest(free) / all_free, log_volume, step * step / free)

    def moments(self, t: Array, location: Location) -> tuple[Array, Array]:
        size, (counts, n) = np.exp(t), self._counts()
        mean = (size * location.value + counts) / (size + n)
        variance = mean * rest(mean) / (size + n + 1)
        return mean, variance + (size / (size + n)) ** 2 * location.variance

    def own_moments(self) -> tuple[Array, Array]:
        n = self._counts()[1]
        mean = (self.data + 1 / len(self.data)) / (n + 1)
        return mean, mean * rest(mean) / (n + 2)


def _extra_variance(bulk: hierarchy.Bulk) -> Array:
    """What each category adds to 1 / concentration, where it may vary more than the rest.

    Each is taken against all the others, at concentrations from the bulk's down to the least.
    """
    t = np.linspace(bulk.t, bulk.sample.limits()[0], 30)[:, None]
    size, share = np.exp(t), bulk.location[:, None, None]

    def log_evidence(part: Groups) -> Array:
        counts, n = part.data[:, None], part.data.sum(axis=0)
        inside = gamma_evidence(size * share, size, counts, n)
        outside = gamma_evidence(size * rest(share), size, rest(counts), n)
        return ((inside + outside - log_width(size, n)) * part.weights).sum(axis=-1)

    log_shape = (t + np.log(share * rest(share)))[..., 0]
    prior = np.exp(shape_hyperprior(log_shape)) * (t[0] - t[1]) * (log_shape > np.log(LEAST_SHAPE))
    prior[:, 0] = prior[:, 0] / 2 + expit(-log_shape[:, 0])  # With all that lies above the grid.
    logs = np.sum(bulk.sample.by_blocks(log_evidence, len(t)), axis=0) + np.log(prior)
    allowed = max((bulk.priors.probability * np.exp(-bulk.priors.t)).sum(), 1 / size[0, 0])
    return np.maximum(softmax(logs, axis=1) @ (1 / size) - allowed, 0)[..., None]


def pool_categories(groups: Shares) -> hierarchy.Fit:
    """`hierarchy.pool`, but categories that vary little do not hide one that varies much."""
    if len(groups.data) == 2:
        return hierarchy.pool(groups)
    apart = hierarchy.shares_apart(groups)
    bulk = hierarchy.fit_bulk(groups, apart)
    t = -np.log(np.exp(-bulk.priors.t) + _extra_variance(bulk))
    fit = hierarchy.posteriors(groups, bulk._replace(priors=bulk.priors._replace(t=t)), apart)
    return fit._replace(mean=fit.mean / fit.mean.sum(axis=0))
