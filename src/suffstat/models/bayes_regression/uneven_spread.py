"""A look at a sample's residuals: does their spread depend on the terms?"""

from enum import Enum

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.linalg.least_squares import times
from suffstat.models.bayes_regression.predictor import Predictor
from suffstat.models.bayes_regression.regression_rows import RegressionRows

FALSE_ALARMS = 0.1  # In a small table, where a missed alarm costs more than a false one.
_LEAST_GROUP = 40  # A group with so many rows in the sample is also looked at alone.
_LEAST_WITNESSES = 100  # The sampled rows that a term needs, for the sample to speak for it.


class Spread(Enum):
    EVEN, UNEVEN, UNKNOWN = range(3)


def _scores(sizes: Array, features: Array, columns: Array) -> Array:
    """Standard Normal, if the residuals' sizes are unrelated to each feature and each level."""
    sizes = sizes - sizes.mean()
    totals, squares = [sizes @ features], [len(sizes) * features.var(axis=0)]
    for levels in columns:
        counts = np.bincount(levels + 1)
        totals.append(np.bincount(levels + 1, sizes))
        squares.append(counts * (1 - counts / len(sizes)) * (counts > 2))
    total, square = np.concatenate(totals), np.concatenate(squares)
    return total[square > 1e-6] / np.sqrt(square[square > 1e-6] * sizes.var())


@np.errstate(all="ignore")
def look(
    predictor: Predictor,
    sample: RegressionRows,
    is_whole: bool,
    rows: Array,
    false_alarms: float = FALSE_ALARMS,
) -> Spread:
    """Glejser's test: the sizes of the studentized residuals against the fitted value, each row's
    pull on each slope, the squares of those, the leverage, and each level of each factor.

    `rows` is the weight of each group. UNKNOWN means that the sample lacks the rows that settle
    some term, such as those of a rare level or a long tail.
    """
    solution, sparse = predictor.solution, predictor.sparse
    block = predictor.block(predictor.locate(sample), slice(0, sample.count_of_rows))
    whitened, residuals = predictor.whitened(block), predictor.fit(block)[1]
    leverages = predictor.leverages(block, whitened)
    sizes = np.abs(residuals) / np.sqrt(solution.variance[block.groups] * (1 - leverages))
    weights = np.ones(len(sizes)) if sample.weights is None else sample.weights
    usable = np.isfinite(sizes) & (leverages < 1 - 1e-7) & (weights > 0)
    if np.count_nonzero(usable) < 8 or not sizes[usable].var() > 1e-12:
        return Spread.EVEN
    at = slice(None) if usable.all() else usable
    groups, sizes, weights, columns = block.groups[at], sizes[at], weights[at], block.columns
    columns = columns[:, at] if len(columns) else np.empty((0, len(sizes)), dtype=np.intp)

    # A slope's error is the sum of the residuals times these pulls, whose mean square is 1.
    seen, inverse = np.unique(groups, return_inverse=True)
    roots = (solution.relations[seen] * solution.scales[seen, :, None])[:, sparse:, sparse:]
    lengths = np.linalg.norm(roots, axis=1, keepdims=True)
    pulls = times((roots / np.where(lengths > 0, lengths, 1.0)).mT, inverse, whitened[at])
    pulls *= np.sqrt(rows[groups, None])
    lifts = (block.deviations[:, -1] - residuals)[at] / np.sqrt(solution.variance[groups])
    reach = (leverages - predictor.shares[block.centres])[at] * rows[groups]
    squares = pulls**2
    features = np.column_stack(
        [pulls, squares, *([lifts, lifts**2, reach] * (predictor.terms.size > 1))]
    )

    large = np.flatnonzero(np.bincount(inverse) >= _LEAST_GROUP) if len(seen) > 1 else seen[:0]
    parts = [slice(None), *(inverse == group for group in large)]
    scores = [np.abs(_scores(sizes[x], features[x], columns[:, x])) for x in parts]
    for found, part in zip(scores, parts, strict=True):
        chance = (
            false_alarms / max(len(found), 1) / (1 if isinstance(part, slice) else 10 * len(large))
        )
        # With many rows, a dependence too slight for this bound would not move an interval.
        bound = max(-special.ndtri(chance / 2), np.sqrt(len(sizes[part])) / 14)
        if (found > bound).any():
            return Spread.UNEVEN
    if is_whole:
        return Spread.EVEN
    has_term = solution.kept[groups, sparse:]
    covered = (weights @ squares) / (weights @ has_term)
    witnesses = squares.sum(axis=0) ** 2 / np.einsum("ij,ij->j", squares, squares)
    lacking = (np.abs(np.log(covered)) > 0.3) | (witnesses < _LEAST_WITNESSES)
    counts = np.bincount(columns.ravel() + 1, minlength=predictor.terms.n_indicators + 1)[1:]
    bases = np.count_nonzero(columns < 0, axis=1)[len(columns) and not predictor.terms.centred :]
    is_rare = np.r_[counts, bases] < _LEAST_WITNESSES
    return Spread.UNKNOWN if lacking.any() or is_rare.any() else Spread.EVEN
