"""What takes a second look at the rows: digits that the sums lost, and White's standard errors."""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np

from suffstat._types import Array
from suffstat.linalg.cholesky import diagonal
from suffstat.models.bayes_regression.predictor import CentredRows, Predictor
from suffstat.models.bayes_regression.regression_rows import CLUSTER, RegressionRows, summarise
from suffstat.models.bayes_regression.sampled_source import SampledSource
from suffstat.models.bayes_regression.sandwich import (
    ROBUST,
    cluster_meat,
    group_shares,
    whitened_products,
)
from suffstat.models.bayes_regression.solution import Solution, Sums, least_squares
from suffstat.runtime.threads import one_blas_thread
from suffstat.summaries.design_moments import DesignMoments
from suffstat.summaries.kernels.design import summed
from suffstat.summaries.kernels.level_means import split_means
from suffstat.summaries.names import BY
from suffstat.summaries.subgroups import numbered

T = TypeVar("T")
_ROUNDING_OF_TEXT = 1e-13  # A column that was worked out from others, and written with 15 digits.


def _over_blocks(
    predictor: Predictor, function: Callable[[CentredRows], T], size: int, rows: RegressionRows
) -> T:
    located = predictor.locate(rows)

    @np.errstate(all="ignore")
    def of_block(some: slice) -> T:
        return function(predictor.block(located, some))

    with one_blas_thread:
        return summed(of_block, rows.count_of_rows, predictor.width, size)


def _summary(
    predictor: Predictor, block: CentredRows, values: Array, target: Array, weights: Array | None
) -> DesignMoments:
    """Of these values in place of the block's own, with a group for each of the solution's."""
    count = len(predictor.solution.dof)
    keys = {BY.word: numbered(block.groups, count, block.rows.keys[BY.word])} if count > 1 else {}
    keys |= {word: codes for word, codes in block.rows.keys.items() if word == CLUSTER.word}
    factors = block.rows.factors if predictor.sparse else {}
    return summarise(RegressionRows(values, target, weights, factors, keys))


def _in_terms(predictor: Predictor, summary: DesignMoments) -> tuple[DesignMoments, Array]:
    """A summary that `_summary` gave, and its columns that stand for the terms."""
    terms = predictor.terms
    if predictor.sparse:
        return summary.over(terms.factors), terms.chosen
    return summary, np.arange(terms.size + 1)


class _Decorrelated:
    """Summarises each number less its fit on the terms before it, and the residuals."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._map = predictor.linear(predictor.solution.relations[:, predictor.sparse :])

    def __call__(self, block: CentredRows) -> DesignMoments:
        residuals = self._predictor.fit(block)[1]
        return _summary(self._predictor, block, self._map(block), residuals, block.rows.weights)


def refined(
    source: SampledSource, predictor: Predictor, summary: DesignMoments, precision: float
) -> tuple[Solution, Array | None]:
    """Least squares again, on columns that the first solution has made nearly uncorrelated.

    The sums of those lose no digits, so the two steps together are as accurate as a QR
    factorisation. A term stays out only if what is left of it is the rounding of the data, whose
    type has this `precision`. Also returns the clusters' meat, if there are clusters.
    """
    first, terms = predictor.solution, predictor.terms
    size = summary.size if summary.clusters else first.relations.size
    again = source.again(partial(_over_blocks, predictor, _Decorrelated(predictor), size))
    again, chosen = _in_terms(predictor, again)
    relations = first.relations.copy()
    relations[:, : predictor.sparse] = np.eye(predictor.sparse, terms.size)
    moments = summary.moments
    spread = diagonal(moments.scatter)[..., terms.chosen[:-1]]
    offset = moments.n[..., None] * moments.origin[..., terms.chosen[:-1]] ** 2
    rounding = max(_ROUNDING_OF_TEXT, precision) ** 2 * spread + (2 * precision) ** 2 * offset
    floors = np.square(relations * np.sqrt(rounding)[..., None, :]).sum(axis=2) * ~first.kept
    sums = Sums.of(again, chosen, terms.centred)
    sums = sums._replace(dof=first.dof + first.kept.sum(axis=1))
    second = least_squares(sums, predictor.sparse, np.pad(floors, [(0, 0), (0, 1)]))
    solution = second._replace(
        centres=first.centres,
        relations=second.relations @ relations,
        slopes=first.slopes + np.einsum("gi,gij->gj", second.slopes, relations),
        cancelled=np.ones_like(second.cancelled),
    )
    return solution, cluster_meat(again, chosen, second) if again.clusters else None


class _Meats(NamedTuple):
    """Summaries of whitened rows, weighted by e² (for HC1) and by (e / (1 − leverage))² (HC3);
    and for each group, Σ w a⁴ of the rows' pulls a on the intercept and on each number."""

    plain: DesignMoments
    corrected: DesignMoments
    fourths: Array

    def __add__(self, other: Any) -> "_Meats":
        return _Meats(*map(add, self, other))


class _Weighing:
    """Gives the `_Meats` of a block, in `units` of each group's variance so that none overflows."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, solution = predictor, predictor.solution
        self.units = np.where(solution.variance > 0, solution.variance, 1.0)
        self.terms = np.r_[0, 1 + predictor.sparse : 1 + predictor.terms.size]
        loadings = solution.loadings(predictor.terms.absorbs)[:, self.terms]
        lengths = np.linalg.norm(loadings, axis=2, keepdims=True)
        loadings /= np.where(lengths > 0, lengths, 1.0)  # So that Σ w a² is 1.
        self._pulls = predictor.linear(loadings[..., 1:] @ solution.whitening)
        self._even_pull = loadings[:, 0, 0] * np.sqrt(
            group_shares(solution, predictor.terms.absorbs)
        )

    def _fourths(self, block: CentredRows, weights: Array) -> Array:
        pulls = self._pulls(block)
        pulls[:, 0] += self._even_pull[block.groups]
        if not weights.all():
            pulls[weights == 0] = 0.0
        fourths = np.square(np.square(pulls, out=pulls), out=pulls)
        if (count := len(self.units)) == 1:
            return (weights @ fourths)[None]
        return np.column_stack([np.bincount(block.groups, weights * x, count) for x in fourths.T])

    def __call__(self, block: CentredRows) -> _Meats:
        predictor = self._predictor
        whitened, residuals = predictor.whitened(block), predictor.fit(block)[1]
        free = 1 - predictor.leverages(block, whitened)
        plain = residuals**2 / self.units[block.groups]
        corrected = plain / free**2
        # A row that fixes its own fitted value has no residual to show, so it is taken as typical.
        is_fixed = (free < 1e-7) & ~np.isnan(plain)
        plain[is_fixed] = corrected[is_fixed] = 1.0
        weights = np.fmax(
            (1.0 if block.rows.weights is None else block.rows.weights) + 0 * plain, 0.0
        )
        zeros = np.zeros(len(free))
        first, second = (
            _summary(predictor, block, whitened, zeros, np.fmax(weights * x, 0.0))
            for x in (plain, corrected)
        )
        return _Meats(first, second, self._fourths(block, weights * ~is_fixed))


def robust(source: SampledSource, predictor: Predictor, sums: Sums) -> Solution:
    """The solution with White's meat: HC1 for the standard errors, and HC3 for the intervals.

    A term's interval has as many degrees of freedom as the rows that its variance rests on
    (Satterthwaite): 1 / Σ a⁴ for a number, and for a level, the rows of the smaller one compared.
    """
    solution, sparse, weighing = predictor.solution, predictor.sparse, _Weighing(predictor)
    found = source.again(partial(_over_blocks, predictor, weighing, solution.relations.size))
    whitening = np.tile(np.eye(predictor.terms.size), (len(sums.rows), 1, 1))
    whitening[:, :sparse] = solution.whitening[:, :sparse]  # The numbers are white already.
    shares = group_shares(solution, predictor.terms.absorbs)

    def meat(summary: DesignMoments) -> Array:
        weighted = Sums.of(*_in_terms(predictor, summary), centred=True)
        steps = np.add(*split_means(weighted.centres)[1:])[:, :-1]
        if sparse:
            steps[:, :sparse] -= np.add(*split_means(solution.centres)[1:])[:, :sparse]
        scatter = weighted.scatter[:, :-1, :-1]
        products = whitened_products(weighted.rows, steps, scatter, shares, whitening)
        return products * weighing.units[:, None, None]

    dof = predictor.terms.rows_behind() - 1
    dof[:, weighing.terms] = 1 / np.maximum(found.fourths, 1e-300)
    factor = sums.rows / np.where(solution.dof > 1e-9, solution.dof, np.inf)
    return solution._replace(
        errors=ROBUST,
        meat=meat(found.plain) * factor[:, None, None],
        interval_meat=meat(found.corrected),
        term_dof=np.minimum(np.maximum(dof, 1.0), solution.dof[:, None]),
    )
