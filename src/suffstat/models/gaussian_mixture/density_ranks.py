"""How often a new row has a density as low as a given one, learned from the rows themselves.

The Normal's own tails are far too thin for real tables. So each row of the sample is scored by a
mixture refitted without it, and a new row is ranked among those. Past the lowest √n of them, a
power law carries the ranks on (Hill's estimator).

A row that is repeated will come again, and then has exactly the density that the fit gives it. So
it keeps that density, and its copies all count as being as low as each other.
"""

from functools import reduce
from operator import add

import numpy as np

from suffstat._types import Array
from suffstat.distributions.normal_mixture import Expected, NormalMixture
from suffstat.models.gaussian_mixture.component_prior import ComponentPrior

_FOLDS = 10
_KNOTS = 200
_LEAST_POWER, _MOST_POWER = 0.25, 20.0
_TIE = 1e-6  # Log densities that differ by less may do so by rounding alone.


def _held_out_densities(
    mixture: NormalMixture, prior: ComponentPrior, values: Array, weights: Array, n: float
) -> Array:
    """One M step stands for each refit, and the fit itself for the rows outside the sample."""
    folds = [slice(first, None, _FOLDS) for first in range(min(_FOLDS, len(values)))]
    found = [mixture.expected(values[x].copy(), weights[x], mixture.is_diagonal) for x in folds]
    counts = max(n - weights.sum(), 0.0) * mixture.weights
    outside = Expected(0.0, counts, 0 * mixture.offsets, (mixture.covariances.T * counts).T)
    densities, sizes = np.empty(len(values)), prior.sizes(mixture)[0]
    for at, fold in enumerate(folds):
        others = reduce(add, found[:at] + found[at + 1 :], outside)
        densities[fold] = prior.update(mixture, others, sizes).log_pdf(values[fold].copy())
    return densities


def learned_ranks(
    mixture: NormalMixture, prior: ComponentPrior, rows: tuple[Array, Array | None], n: float
) -> Array:
    """Rising log densities, and the log of the share below each: (2, knots). `n` is of all rows.

    The first two knots fix the power law.
    """
    values, weights = rows[0], np.ones(len(rows[0])) if rows[1] is None else rows[1]
    densities = _held_out_densities(mixture, prior, values, weights, n)
    copies = weights if (weights % 1 == 0).all() else np.ones(len(weights))
    fitted = mixture.log_pdf(values)
    alike = np.unique(fitted.round(10), return_inverse=True)[1]
    densities = np.where(np.bincount(alike, copies)[alike] > 1, fitted - _TIE, densities)
    order = np.argsort(densities)
    densities, weights = densities[order], weights[order]
    below = np.cumsum(weights) / weights.sum()
    shares = np.geomspace(min(copies.sum() ** -0.5, 0.25), 1, _KNOTS)
    knots, median = np.interp(shares, below, densities), np.interp(0.5, below, densities)
    depth, far = max(median - knots[0], 1e-3), densities < knots[0]
    spread = weights[far] @ np.log1p((knots[0] - densities[far]) / depth)
    power = np.clip(weights[far].sum() / spread, _LEAST_POWER, _MOST_POWER) if spread else 1.0
    twice_as_deep = [knots[0] - depth], [np.log(shares[0]) - power * np.log(2)]
    return np.hstack([twice_as_deep, [knots, np.log(shares)]])


def share_below(ranks: Array, log_densities: Array) -> Array:
    """The tail probability of each log density, by `learned_ranks`."""
    knots, logs = ranks
    depths = np.log2(1 + np.maximum(knots[1] - log_densities, 0) / (knots[1] - knots[0]))
    return np.exp(np.interp(log_densities, knots[1:], logs[1:]) - (logs[1] - logs[0]) * depths)
