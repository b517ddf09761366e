"""A look at a sample's residuals: does their spread depend on the terms?

It is Glejser's test. The sizes of the studentized residuals are set against some features of the
rows: the fitted value, each row's pull on each slope, the squares of those, the leverage, and each
level of each factor. A slope's error is the sum of the residuals times its pulls.
"""

from enum import Enum

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.linalg.least_squares import times
from suffstat.models.bayes_regression.predictor import Predictor
from suffstat.models.bayes_regression.regression_rows import RegressionRows
from suffstat.runtime.compiling import summing_kernel
from suffstat.runtime.threads import run_blas, slices

_LEAST_GROUP = 40  # A group with so many rows in the sample is also looked at alone.
_LEAST_WITNESSES = 100  # The sampled rows that a term needs, for the sample to speak for it.
_OWN = 5  # The features before the pulls: 1, the size, the fitted value, its square, the leverage.


class Spread(Enum):
    """UNKNOWN: the sample lacks the rows that settle some term, as of a rare level or long tail."""

    EVEN, UNEVEN, UNKNOWN = range(3)


@summing_kernel
def _add_features(strata: Array, own: Array, pulls: Array, weights: Array, sums: Array) -> None:
    """For each stratum and feature f: Σ f, Σ f², Σ f × size and Σ f × weight."""
    count = pulls.shape[1]
    features = np.empty(_OWN + 2 * count)
    for i in range(len(strata)):
        size, weight, into = own[1, i], weights[i], sums[strata[i]]
        if not size < np.inf:
            continue
        for j in range(_OWN):
            features[j] = own[j, i]
        for j in range(count):
            features[_OWN + j], features[_OWN + count + j] = pulls[i, j], pulls[i, j] ** 2
        for j in range(len(features)):
            into[0, j] += features[j]
            into[1, j] += features[j] ** 2
            into[2, j] += features[j] * size
            into[3, j] += features[j] * weight


class _Features:
    """Of a sample, by stratum: 0 for the rows of all the small groups, and then each large one."""

    def __init__(self, predictor: Predictor, sample: RegressionRows, rows: Array) -> None:
        self._predictor, self._located, n = (
            predictor,
            predictor.locate(sample),
            sample.count_of_rows,
        )
        self._seen, self._places = np.zeros(1, np.intp), np.zeros(n, np.intp)
        if len(rows) > 1:
            groups = np.maximum(self._located.groups.columns(slice(0, n))[0], 0)
            self._seen, self._places = np.unique(groups, return_inverse=True)
        is_large = (np.bincount(self._places) >= _LEAST_GROUP) & (len(self._seen) > 1)
        self._strata, self._rows = np.cumsum(is_large) * is_large, rows[self._seen]
        solution, at = predictor.solution, (self._seen, slice(predictor.sparse, None))
        roots = (solution.relations[at] * solution.scales[at][..., None])[..., predictor.sparse :]
        lengths = np.sqrt(np.einsum("gij,gij->gj", roots, roots) / self._rows[:, None])
        self._pulls = (roots / np.where(lengths > 0, lengths, 1.0)[:, None]).mT
        self._has_term, self._sd = solution.kept[at], np.sqrt(predictor.variance[self._seen])
        self.sizes, self.weights = np.empty(n), np.ones(n)
        if sample.weights is not None:
            self.weights[:] = sample.weights
        self.columns = np.empty((len(predictor.terms.factors), n), np.intp)
        self.sums = sum(run_blas(self._of_block, slices(n, (1 << 16) // predictor.width + 64)))

    @np.errstate(all="ignore")
    def _of_block(self, some: slice) -> Array:
        predictor, places = self._predictor, self._places[some]
        block = predictor.block(self._located, some)
        whitened, residuals = predictor.whitened(block), predictor.fit(block)[1]
        leverages, sd = predictor.leverages(block, whitened), self._sd[places]
        sizes = np.abs(residuals) / (sd * np.sqrt(1 - leverages))
        sizes[(leverages > 1 - 1e-7) | ~(self.weights[some] > 0)] = np.nan
        own = np.zeros((_OWN, len(sizes)))
        own[0], own[1], self.sizes[some] = 1.0, sizes, sizes
        if predictor.terms.size > 1:  # Or else these would repeat the one term's pulls.
            own[2] = (block.deviations[:, -1] - residuals) / sd
            own[3] = own[2] ** 2
            own[4] = (leverages - predictor.shares[block.centres]) * self._rows[places]
        if len(self.columns):
            self.columns[:, some] = block.columns
        pulls = times(self._pulls, places, whitened)
        sums = np.zeros((self._strata.max() + 1, 4, _OWN + 2 * pulls.shape[1]))
        _add_features(self._strata[places], own, pulls, self.weights[some], sums)
        return sums

    def expected_squares(self) -> Array:
        """What the weighted sums of the squared pulls would be, in a sample like the whole."""
        weights = np.where(self.sizes < np.inf, self.weights, 0.0)
        return np.bincount(self._places, weights, len(self._seen)) @ self._has_term


def _scores(sums: Array) -> Array:
    """Standard Normal if the sizes are unrelated to the features; NaN for a constant feature."""
    totals, squares, products, _ = np.moveaxis(sums, -2, 0)
    n = totals[..., :1]
    spreads = squares - totals**2 / n
    spreads = np.where(spreads > 1e-9 * squares, spreads, np.nan)
    shared = products - totals * totals[..., 1:2] / n
    return (shared / np.sqrt(spreads * spreads[..., 1:2] / n))[..., 2:]


def _level_scores(sizes: Array, columns: Array) -> list[Array]:
    centred, found = (sizes - sizes.mean()) / sizes.std(), []
    for levels in columns + 1:
        counts = np.bincount(levels)
        spreads = np.where(
            (counts > 2) & (counts < len(sizes)), counts * (1 - counts / len(sizes)), np.nan
        )
        found.append(np.bincount(levels, centred) / np.sqrt(spreads))
    return found


def _is_beyond_chance(scores: Array, n: Array | float, false_alarms: float) -> bool:
    """With many rows, a dependence too slight for the second bound would not move an interval."""
    tests = max(int(np.count_nonzero(~np.isnan(scores))), 1)
    bound = np.maximum(-special.ndtri(false_alarms / tests / 2), np.sqrt(n) / 14)
    return bool((np.abs(scores) > bound).any())


@np.errstate(all="ignore")
def look(
    predictor: Predictor,
    sample: RegressionRows,
    is_whole: bool,
    rows: Array,
    false_alarms: float | None = None,
) -> Spread:
    """`rows` is the weight of each group, and `is_whole` says that the sample has them all.

    Unless given, the chance of a false alarm is higher in a small table, where the test is weak
    and a missed alarm costs more than a false one.
    """
    features = _Features(predictor, sample, rows)
    by_group, pooled = np.asarray(features.sums)[1:], np.sum(features.sums, axis=0)
    if (n := pooled[0, 0]) < 8:
        return Spread.EVEN
    false_alarms = false_alarms or float(np.clip(12 / n, 0.02, 0.35))
    scores, columns = [_scores(pooled)], features.columns
    if len(columns):
        usable = features.sizes < np.inf
        scores += _level_scores(features.sizes[usable], columns := columns[:, usable])
    if _is_beyond_chance(np.concatenate(scores), n, false_alarms):
        return Spread.UNEVEN
    if len(by_group) and _is_beyond_chance(
        _scores(by_group), by_group[:, 0, :1], false_alarms / 10
    ):
        return Spread.UNEVEN
    if is_whole:
        return Spread.EVEN
    terms = predictor.terms
    squares, fourths, _, weighted = pooled[:, _OWN + terms.size - predictor.sparse :]
    is_unlike = np.abs(np.log(weighted / features.expected_squares())) > 0.3
    levels = np.bincount(columns.ravel() + 1, minlength=terms.n_indicators + 1)[1:]
    bases = np.count_nonzero(columns < 0, axis=1)[not terms.centred :]
    witnesses = np.concatenate([squares**2 / fourths, levels, bases])
    return (
        Spread.UNKNOWN if is_unlike.any() or (witnesses < _LEAST_WITNESSES).any() else Spread.EVEN
    )
