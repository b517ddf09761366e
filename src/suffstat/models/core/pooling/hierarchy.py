"""The model of pooling: most groups come from one conjugate prior, and a few stand apart.

1. `shares_apart` fits both components, to learn which groups stand apart.
2. `fit_bulk` fits the prior of the others, the bulk.
3. `posteriors` gives each group a mixture of its pooled answer and its own.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from suffstat._types import Array
from suffstat.models.core.pooling.interface import Groups, Location

CONVINCING = 3.0  # Kass and Raftery's least Bayes factor that counts as positive evidence.
DETACHED = 0.8  # With more of its own answer than this, a group's interval leaves the bulk behind.
_CERTAIN = 0.95  # What is left lies outside a 95% interval.
_NODES = 20  # Of the grid over t.
_FAINT = 9.0  # The grid spans the nodes whose log weight is within this of the largest.
_MOST_STEPS = 50
# Where the groups hold more numbers than these, a sample of them tells the concentration.
_SAMPLE_FOR_APART, _SAMPLE_FOR_BULK = 4_000, 60_000
_LEAST_SAMPLE = 50  # In groups, however many categories they have.


class Priors(NamedTuple):
    """Some values of t, shape (priors, 1), each with its best location and its probability."""

    t: Array
    location: Location
    log_evidence: Array
    probability: Array


class Bulk(NamedTuple):
    t: float  # With the location, the prior of greatest evidence.
    location: Array
    priors: Priors
    sample: Groups  # Those that told the concentration, weighted by their say.


class Fit(NamedTuple):
    bulk: Bulk
    mean: Array  # Of each posterior, shape (parameters, groups).
    variance: Array
    apart: Array  # The share of each that is the group's own answer.


def _odds_apart(groups: Groups, t: Array, location: Array, chance: float) -> tuple[Array, Array]:
    """Each group's log odds of standing apart, and its log evidence under the bulk's prior."""
    bulk = groups.log_evidence(t, location)
    broad = groups.log_evidence(groups.broad(t, location), location)
    return log(chance / (1 - chance)) + broad - bulk, bulk


def _locate(
    groups: Groups, t: Array, value: Array, chance: float = 0.0, with_prior: bool = True
) -> Priors:
    """The location at each t, by Newton's method from `value`.

    Given a `chance` of standing apart, each group counts as far as it is in the bulk.
    """

    def total(terms: Array, weights: Array) -> Array:
        return (terms * weights).sum(axis=-1, keepdims=True)

    def slopes(part: Groups) -> Array:
        weights = part.weights
        if chance:  # Capped, so that the weights cannot all round to 0.
            weights = expit(-np.minimum(_odds_apart(part, t, value, chance)[0], 300))
        slope, bend = part.slopes(t, value)
        return np.array([total(terms, weights) for terms in (slope, bend, np.ones_like(bend))])

    def log_evidence(part: Groups) -> Array:
        if not chance:
            return total(part.log_evidence(t, value), part.weights)
        log_odds, bulk = _odds_apart(part, t, value, chance)
        return total(bulk + np.logaddexp(0, log_odds), part.weights)

    for _ in range(_MOST_STEPS):
        slope, bend, members = np.sum(groups.by_blocks(slopes, len(t)), axis=0)
        scale = np.minimum(members, 1)  # At any t, the bulk holds at least the nearest group.
        location = groups.step(value, slope / scale, bend / scale, with_prior)
        value = location.value
        # An average needs it to a thirtieth of a standard error; a search for the peak, finer.
        if location.gain.max() < (1e-3 if with_prior else 1e-8):
            break
    evidence = np.sum(groups.by_blocks(log_evidence, len(t)), axis=0)
    log_weight = evidence + location.log_volume + groups.log_hyperprior(t)
    if chance:  # Flat in the sd, not the variance, or a wide bulk would absorb a lone outlier.
        log_weight += t / 2
    return Priors(t, location, evidence, softmax(log_weight))


def _integrate(groups: Groups, chance: float = 0.0) -> Priors:
    """The posterior of t, on an even grid that is narrowed until the posterior fills half of it."""
    low, high = groups.limits()
    t = np.linspace(low, high + 5, _NODES)[:, None]  # Beyond, pooling is complete to 1%.
    start = np.repeat(groups.start()[:, None, None], _NODES, axis=1)
    while True:
        priors = _locate(groups, t, start, chance)
        kept = np.flatnonzero(~(priors.probability < priors.probability.max() * np.exp(-_FAINT)))
        first, last = max(kept[0] - 1, 0), min(kept[-1] + 1, _NODES - 1)
        if last - first >= _NODES // 2:
            return priors
        t = np.linspace(t[first], t[last], _NODES)
        start = priors.location.value[:, np.linspace(first, last, _NODES).round().astype(int)]


def _peak(groups: Groups, priors: Priors) -> tuple[float, Array]:
    """The t and the location of greatest evidence, but no stronger than all the data together."""
    from scipy.optimize import minimize_scalar

    best, (low, high) = int(priors.log_evidence.argmax()), groups.limits()
    below, _, above = np.minimum(np.r_[low, priors.t[:, 0], high], high)[best : best + 3]

    def at(t: float) -> Priors:
        return _locate(groups, np.array([[t]]), priors.location.value[:, [best]], with_prior=False)

    t = minimize_scalar(lambda t: -at(t).log_evidence.item(), bounds=(below, above)).x
    return t, at(t).location.value[:, 0, 0]


def _sample(groups: Groups, floats: int) -> Array:
    """The places of the groups that have a say, or of a fixed sample of them."""
    chosen, most = np.flatnonzero(groups.weights), max(floats // len(groups.data), _LEAST_SAMPLE)
    if len(chosen) <= most:
        return chosen
    return np.sort(np.random.default_rng(0).choice(chosen, most, replace=False))


def _typical(priors: Priors) -> tuple[Array, Array]:
    """The prior of average variance, which stands for all where the groups are very many."""
    likeliest = [int(priors.probability.argmax())]
    return -np.log(priors.probability.T @ np.exp(-priors.t)), priors.location.value[:, likeliest]


def shares_apart(groups: Groups) -> Array:
    """The share of each group's posterior that is its own answer."""
    used, chosen = groups.weights > 0, _sample(groups, _SAMPLE_FOR_APART)
    chance = 1 / (3 * sqrt(used.sum()))
    priors = _integrate(groups[chosen], chance)
    t, location, probability = priors.t, priors.location.value, priors.probability
    if len(chosen) < used.sum():
        (t, location), probability = _typical(priors), np.ones((1, 1))

    def apart(part: Groups) -> Array:
        return (probability * expit(_odds_apart(part, t, location, chance)[0])).sum(axis=0)

    least = CONVINCING * chance / (CONVINCING * chance + 1 - chance)
    found = np.concatenate(groups.by_blocks(apart, len(t)))
    return np.where(used, np.clip((found - least) / (_CERTAIN - least), 0, 1), 0.0)


def say(groups: Groups, apart: Array) -> Array:
    """Each group's weight in the bulk."""
    weights = groups.weights * np.minimum((1 - apart) / (1 - DETACHED), 1)
    # Fewer than three groups cannot tell a spread, so then all are heard.
    return np.maximum(weights, groups.weights * (1 - weights.sum() / 3))


def fit_bulk(groups: Groups, apart: Array) -> Bulk:
    """What the groups that do not stand apart tell of their prior."""
    used, chosen = groups.weights > 0, _sample(groups, _SAMPLE_FOR_BULK)
    groups = type(groups)(groups.data, say(groups, apart))
    sample = groups[chosen]
    priors = _integrate(sample)
    t, location = _peak(sample, priors)
    if len(chosen) < used.sum():
        priors = _locate(groups[used], *_typical(priors))
        location = priors.location.value[:, 0, 0]
    return Bulk(t, location, priors, sample)


def posteriors(groups: Groups, bulk: Bulk, apart: Array) -> Fit:
    """Each group's posterior, averaged over the bulk's priors and mixed with its own answer."""
    t, location, _, probability = bulk.priors

    def pooled(part: Groups) -> Array:
        means, variances = part.moments(t, location)
        mean = (probability * means).sum(axis=1)
        variance = (probability * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)
        return np.array([mean, variance])

    mean, variance = np.concatenate(groups.by_blocks(pooled, len(probability)), axis=-1)
    some = np.flatnonzero(apart)
    share, (own_mean, own_variance) = apart[some], groups[some].own_moments()
    gap = own_mean - mean[:, some]
    mean[:, some] = own_mean - (1 - share) * gap
    variance[:, some] = (1 - share) * (variance[:, some] + share * gap**2) + share * own_variance
    return Fit(bulk, mean, variance, apart)


def pool(groups: Groups) -> Fit:
    """All three steps. A group of weight 0 has no say, and is pooled with the bulk."""
    apart = shares_apart(groups)
    return posteriors(groups, fit_bulk(groups, apart), apart)
