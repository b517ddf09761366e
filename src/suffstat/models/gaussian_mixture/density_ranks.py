"""How often a new row has a density as low as a given one, learned from the rows themselves.

The Normal's own tails are far too thin for real tables. So each row of the sample is scored by a
mixture refitted without it, and a new row is ranked among those. Past the lowest √n of them, a
power law carries the ranks on (Hill's estimator).

A row that will recur, such as a rating, then has exactly the density that the fit gives it. So it
keeps that density, and its copies all count as being as low as each other.
"""

from functools import reduce
from operator import add

import numpy as np

from suffstat._types import Array
from suffstat.distributions.normal_mixture import Expected, NormalMixture
from suffstat.models.gaussian_mixture.component_prior import ComponentPrior

_FOLDS = 10
_KNOTS = 200
_PILE = 10  # So many times the usual number of copies.
_LEAST_POWER, _MOST_POWER = 0.25, 20.0
_TIE = 1e-6  # Log densities that differ by less may do so by rounding alone.


def _folds(values: Array, weights: Array, densities: Array) -> tuple[Array, float]:
    """Each row's fold, which its copies share, or −1 if it will recur; and the rows' number.

    A repeated row will recur if it is far commoner than most, or if the columns' values have
    fewer combinations than there are rows. Other copies count as one row.
    """
    copies = weights if (weights % 1 == 0).all() else np.ones(len(weights))
    _, firsts, alike = np.unique(densities.round(10), return_index=True, return_inverse=True)
    counts = np.bincount(alike, copies)
    recurs = counts > 1
    if recurs.any() and sum(np.log(len(np.unique(x))) for x in values.T) > np.log(counts.sum()):
        recurs = counts >= _PILE * np.median(counts)
    folds = np.where(recurs, -1, firsts.argsort().argsort() % _FOLDS)
    return folds[alike], float(np.where(recurs, counts, 1).sum())


def _held_out_densities(
    mixture: NormalMixture, prior: ComponentPrior, values: Array, weights: Array, n: float
) -> tuple[Array, float]:
    """One M step stands for each refit, and the fit itself for the rows outside the sample."""
    densities, sizes = mixture.log_pdf(values) - _TIE, prior.sizes(mixture)[0]
    folds, count = _folds(values, weights, densities)
    found = {
        at: mixture.expected(values[folds == at], weights[folds == at], mixture.is_diagonal)
        for at in np.unique(folds)
    }
    counts = max(n - weights.sum(), 0.0) * mixture.weights
    outside = Expected(0.0, counts, 0 * mixture.offsets, (mixture.covariances.T * counts).T)
    for at in found.keys() - {-1}:
        others = reduce(add, (part for fold, part in found.items() if fold != at), outside)
        densities[folds == at] = prior.update(mixture, others, sizes).log_pdf(values[folds == at])
    return densities, count


def learned_ranks(
    mixture: NormalMixture, prior: ComponentPrior, rows: tuple[Array, Array | None], n: float
) -> Array:
    """Rising log densities, and the log of the share below each: (2, knots). `n` is of all rows.

    The first two knots fix the power law.
    """
    values, weights = rows[0], np.ones(len(rows[0])) if rows[1] is None else rows[1]
    densities, count = _held_out_densities(mixture, prior, values, weights, n)
    order = np.argsort(densities)
    densities, weights = densities[order], weights[order]
    below = np.cumsum(weights)  # A heavy row is a step, from its first copy to its last.
    steps = np.c_[below - (weights - weights.min()), below].ravel() / below[-1], densities.repeat(2)
    shares = np.geomspace(min(count**-0.5, 0.25), 1, _KNOTS)
    knots, median = np.interp(shares, *steps), np.interp(0.5, *steps)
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
