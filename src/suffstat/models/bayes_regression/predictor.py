"""A solution, applied to rows: their fitted values, residuals and leverages, a block at a time."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, listing
from suffstat.keys.categories import MISSING, UNKNOWN, places
from suffstat.keys.codes import Codes
from suffstat.linalg.cholesky import diagonal
from suffstat.linalg.least_squares import times
from suffstat.models.bayes_regression.regression_rows import ABSORB, RegressionRows, used_labels
from suffstat.models.bayes_regression.solution import Solution
from suffstat.models.bayes_regression.terms import BASE, Terms
from suffstat.models.core.observations import check_width
from suffstat.runtime.compiling import frozen
from suffstat.summaries.kernels.design import Indicators, Joined
from suffstat.summaries.kernels.level_means import split_means, subtract_means
from suffstat.summaries.names import BY, folded
from suffstat.summaries.subgroups import moved, numbered, subgroup_codes

if TYPE_CHECKING:
    import polars as pl

_GAP = -2  # In place of an absorbed level's position; a new level has −1.


class Located(NamedTuple):
    """Rows, with the place in the model of each of their labels; negative if it has none."""

    rows: RegressionRows
    factors: Indicators
    groups: Indicators
    levels: Indicators


class CentredRows(NamedTuple):
    """Some rows as the solution sees them.

    groups, centres: positions, of which 0 stands in for a group or a level that is new.
    columns: (factors, rows), each level's column among the terms.
    deviations: [terms, target] less the centre, without the indicators if those are sparse.
    unplaced: the rows whose group or level is new, or is a gap.
    """

    rows: RegressionRows
    groups: Array
    centres: Array
    columns: Array
    deviations: Array
    unplaced: Array
    new_group: Array
    new_level: Array


def _found(codes: Codes, known: pl.DataFrame) -> Array:
    """For each label, its row of `known`."""
    from suffstat.keys.matching import find

    return np.arange(len(known)) if codes.labels.equals(known) else find(codes.labels, known)


class Linear:
    """A matrix (k, p) for each group, to be applied to the deviations of the terms."""

    def __init__(self, matrices: Array, sparse: int, centres: Array) -> None:
        self._numbers, self._sparse = np.ascontiguousarray(matrices[..., sparse:]), sparse
        if sparse:  # Each group's first row is of zeros, for a base level, whose column is −1.
            levels = np.pad(matrices[..., :sparse].mT, [(0, 0), (1, 0), (0, 0)])
            self._levels = levels.reshape(len(levels) * (sparse + 1), -1)
            means = np.add(*split_means(centres)[1:])[:, :sparse]
            self._offsets = np.einsum("gkj,gj->gk", matrices[..., :sparse], means)

    def __call__(self, block: CentredRows) -> Array:
        found = times(self._numbers, block.groups, block.deviations[:, :-1])
        if self._sparse:  # `take` is several times as fast as indexing.
            found -= self._offsets.take(block.groups, axis=0)
            for at in block.columns + (block.groups * (self._sparse + 1) + 1):
                found += self._levels.take(at, axis=0)
        return found


class Predictor:
    """Indicators are `sparse`, and looked up, unless `dense` or absorbed levels centre them.

    keys, level_keys: those of the groups and of the absorbed levels, if there are any.
    borrows: whether a group can speak of a level that only other groups have seen.
    """

    def __init__(
        self,
        terms: Terms,
        solution: Solution,
        keys: pl.DataFrame | None,
        level_keys: pl.DataFrame | None,
        borrows: bool = False,
        dense: bool = False,
    ) -> None:
        self.terms, self.solution, self.keys, self.level_keys = terms, solution, keys, level_keys
        self.sparse = 0 if dense or terms.absorbs else terms.n_indicators
        self._seen = None if borrows or not terms.level_counts.size else terms.level_counts > 0
        weight, origin, remainder = split_means(centres := solution.centres)
        if self.sparse:
            centres = np.column_stack(
                [weight, origin[:, self.sparse :], remainder[:, self.sparse :]]
            )
        self._centres = frozen(np.ascontiguousarray(centres))

    @property
    def width(self) -> int:
        """The cells in a row of a block."""
        return self.terms.size - self.sparse + 1 + len(self.terms.factors)

    def _locate_factors(self, rows: RegressionRows) -> Indicators:
        given, found = {folded(name): codes for name, codes in rows.factors.items()}, []
        if lacking := [x.name for x in self.terms.factors if folded(x.name) not in given]:
            raise InputError(
                f"the model has the factors {listing(lacking)}, so it needs a table with them"
            )
        for factor, start in zip(self.terms.factors, self.terms.spans, strict=False):
            codes = given[folded(factor.name)]
            lookup, used = np.full(len(codes.labels), UNKNOWN), used_labels(codes)
            at = places(codes.labels.gather(used).to_list(), factor.levels)
            lookup[used] = np.where(at < 0, at, start + at)
            found.append((codes, lookup))
        return Indicators(found)

    def locate(self, rows: RegressionRows) -> Located:
        if rows.count_of_rows:
            check_width("BayesRegression", rows.values.shape[1], len(self.terms.numbers))
        by, groups, levels = rows.keys.get(BY.word), [], []
        if self.keys is not None:
            if by is None or by.labels.width != self.keys.width:
                raise InputError(
                    "the model has groups, so each row needs its key: "
                    f"pass by= for {self.keys.columns}"
                )
            groups.append((by, _found(by, self.keys)))
        elif by is not None:
            raise InputError("by= was given, but the model has no groups")
        if (ABSORB.word in rows.keys) != self.terms.absorbs:
            raise InputError(
                "the model has absorbed levels, so each row needs its own: pass absorb="
                if self.terms.absorbs
                else "absorb= was given, but the model has absorbed nothing"
            )
        if self.level_keys is not None:
            codes = subgroup_codes(by, {ABSORB.word: rows.keys[ABSORB.word]})
            codes = codes._replace(labels=moved(codes.labels, groups[0][1])) if groups else codes
            is_gap = codes.labels.get_column(ABSORB.word).is_null().to_numpy()
            levels.append((codes, np.where(is_gap, _GAP, _found(codes, self.level_keys))))
        return Located(rows, self._locate_factors(rows), Indicators(groups), Indicators(levels))

    def block(self, located: Located, some: slice) -> CentredRows:
        rows = located.rows.at(some)
        n = rows.count_of_rows
        groups = located.groups.columns(some)[0] if self.keys is not None else np.zeros(n, np.intp)
        centres = located.levels.columns(some)[0] if self.terms.absorbs else groups
        new_group, unplaced = groups < 0, centres < 0
        new_level = unplaced & ~new_group & (centres != _GAP)
        groups, centres = np.maximum(groups, 0), np.maximum(centres, 0)
        columns = located.factors.columns(some)
        for levels in columns:
            is_gap, found = levels == MISSING, np.append(self.terms.columns, [UNKNOWN] * 2)[levels]
            lacking = found == UNKNOWN
            if self._seen is not None:
                lacking |= ~self._seen[groups, np.maximum(levels, 0)] & ~new_group
            new_level |= lacking & ~is_gap
            unplaced = unplaced | lacking
            levels[:] = np.maximum(found, BASE)
        width = self.terms.n_indicators - self.sparse
        ones = [(numbered(x + 1, width + 1), np.arange(-1, width)) for x in columns if width]
        target = np.zeros(n) if rows.target is None else rows.target
        joined = Joined(rows.values, target, Indicators(ones, width))[slice(None)]
        subtract_means(joined, centres, self._centres, deviations := np.empty(joined.shape))
        return CentredRows(
            rows, groups, centres, columns, deviations, unplaced, new_group, new_level
        )

    def linear(self, matrices: Array) -> Linear:
        return Linear(matrices, self.sparse, self.solution.centres)

    @cached_property
    def _slopes(self) -> Linear:
        return self.linear(self.solution.slopes[:, None])

    def fit(self, block: CentredRows) -> tuple[Array, Array]:
        """The fitted values, and the residuals, which keep digits that the fitted values lack."""
        lift = self._slopes(block)[:, 0]
        lift[block.unplaced] = np.nan
        _, origin, remainder = split_means(self._centres)
        at = block.centres if len(origin) > 1 else 0
        return origin[at, -1] + (remainder[at, -1] + lift), block.deviations[:, -1] - lift

    @cached_property
    def whitened(self) -> Linear:
        """Gives the rows' whitened terms, apart from sparse indicators."""
        return self.linear(self.solution.whitening[:, self.sparse :])

    @cached_property
    def _among_levels(self) -> tuple[Array, Array, Array]:
        """V, diag(V) − 2 V m and mᵀ V m, for the indicators' inverse scatter V and their mean m."""
        root = self.solution.whitening[:, : self.sparse, : self.sparse]
        means = np.add(*split_means(self.solution.centres)[1:])[:, : self.sparse]
        inverse = np.pad(root.mT @ root, [(0, 0), (1, 0), (1, 0)])
        pulls = np.einsum("gij,gj->gi", inverse[..., 1:], means)
        return inverse, diagonal(inverse) - 2 * pulls, np.einsum("gi,gi->g", pulls[:, 1:], means)

    @cached_property
    def variance(self) -> Array:
        return self.solution.variance

    @cached_property
    def shares(self) -> Array:
        return self.solution.shares

    def leverages(self, block: CentredRows, whitened: Array) -> Array:
        """The variance of each fitted value, in units of σ²."""
        found = np.einsum("ij,ij->i", whitened, whitened) + self.shares[block.centres]
        if self.sparse:
            (inverse, own, constants), size = self._among_levels, self.sparse + 1
            found += constants.take(block.groups)
            for f, at in enumerate(block.columns + (block.groups * size + 1)):
                found += own.take(at)
                for others in block.columns[:f]:
                    found += 2 * inverse.take(at * size + others + 1)
        return found
