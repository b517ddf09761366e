"""Partitions of the rows by k-means, from which EM starts."""

import numpy as np

from suffstat._types import Array
from suffstat.distributions.normal_mixture import NormalMixture
from suffstat.errors import InputError
from suffstat.models.gaussian_mixture.component_prior import scatters

_MOST_ROUNDS = 10
_SHARPNESS = 1e-4  # Components this thin, for the rows' distances, give each row to the nearest.


class TooFewRowsError(InputError):
    """There are fewer distinct rows than components."""


def _seeds(
    values: Array, weights: Array, metric: NormalMixture, count: int, rng: np.random.Generator
) -> Array:
    """Greedy k-means++: of a few rows drawn by their squared distance, add the most useful."""
    nearest, chosen = np.full(len(values), np.inf), []
    for found in range(count):
        cumulative = np.cumsum(weights * nearest if found else weights)
        if cumulative[-1] == 0:
            raise TooFewRowsError(
                f"n_components={count} needs as many distinct rows, but there are {found}"
            )
        tries = 2 + int(np.log(count)) if found else 1
        rows = np.searchsorted(cumulative, rng.random(tries) * cumulative[-1], side="right")
        distances = metric.moved(values[rows] - metric.centre).squared_distances(values)
        best = int(np.argmin(weights @ np.minimum(distances, nearest[:, None], out=distances)))
        nearest = np.where(distances[:, best] > 1e-24, distances[:, best], 0.0)
        chosen.append(rows[best])
    return values[chosen] - metric.centre


def sharpened(values: Array, metric: NormalMixture, offsets: Array) -> NormalMixture:
    """A mixture that gives each row to the nearest of the `offsets`, under the metric."""
    nearest = metric.moved(offsets).squared_distances(values[:: len(values) // 512 + 1]).min(axis=1)
    usual = np.median(nearest[nearest > 1e-24]) if nearest.max() > 1e-24 else 1e-6
    sharp = metric.covariances * (_SHARPNESS * usual / metric.rank)
    return NormalMixture(metric.weights, metric.centre, metric.offsets, sharp).moved(offsets)


def k_means(
    values: Array,
    weights: Array | None,
    metric: NormalMixture,
    count: int,
    rng: np.random.Generator,
) -> NormalMixture:
    """Lloyd's algorithm, with distances by the covariance of `metric`, which has one component."""
    each = np.ones(len(values)) if weights is None else weights
    mixture = sharpened(values, metric, _seeds(values, each, metric, count, rng))
    before = -np.inf
    for _ in range(_MOST_ROUNDS):
        found = mixture.expected(values, weights, squares_only=True)
        mixture = mixture.moved(mixture.offsets + scatters(found)[1])
        if found.log_likelihood - before < 1e-3 * each.sum() * metric.rank / _SHARPNESS:
            break
        before = found.log_likelihood
    return mixture
