"""The rows of a regression, and how they are summarised."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.io.batch import Batch
from suffstat.io.tables import Table
from suffstat.keys.categories import MISSING, places, plain
from suffstat.keys.codes import Codes
from suffstat.models.core.observations import Observations
from suffstat.runtime.compiling import frozen
from suffstat.runtime.devices import device_of, is_foreign, to_host
from suffstat.runtime.gaps import Gaps
from suffstat.runtime.threads import slices
from suffstat.summaries.design_moments import DesignMoments, Factor, check_levels
from suffstat.summaries.kernels.design import (
    Indicators,
    Joined,
    SeparateColumns,
    moments_of,
    with_indicators,
)
from suffstat.summaries.kernels.level_means import Deviations, gather_means, split_means
from suffstat.summaries.kernels.states import split_state
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import BY, CATEGORIES, TARGET, Kind, Names, Role
from suffstat.summaries.subgroups import Clusters, Levels, numbered, owners, subgroup_codes
from suffstat.summaries.summary import Addend, Summary

ABSORB, CLUSTER = Role("absorb", "keys"), Role("cluster", "keys")
FACTORS = Role("factors", "categories")  # Those that were named so, whatever their type.


def _values(batch: Batch) -> Any:
    """A batch that has not converted its table gets that table's columns as they lie."""
    if not isinstance(table := batch.values, Table):
        return batch.values
    try:
        vectors = [table[batch.rows, j : j + 1][:, 0] for j in range(table.width)]
    except CellError as error:
        raise CellError(error.problem, error.row - batch.rows.start, error.column) from None
    return SeparateColumns(vectors, batch.n_rows)


class RegressionRows(NamedTuple):
    """Numbers (n, d), which may lie on a device, and what goes with each row."""

    values: Any
    target: Array | None
    weights: Array | None = None
    factors: Mapping[str, Codes] = {}
    keys: Mapping[str, Codes] = {}  # Under "by", "absorb" and "cluster".

    @classmethod
    def of(cls, batch: Batch) -> RegressionRows:
        if batch.n_rows:
            batch.need_matrix()
        roles = batch.roles
        keys = {role.word: roles[role] for role in (BY, ABSORB, CLUSTER) if role in roles}
        for word in keys.keys() - {BY.word}:
            if keys[word].labels.width > 1:
                raise InputError(f"{word} takes one column, not {keys[word].labels.width}")
        factors = {**roles.get(CATEGORIES, {}), **roles.get(FACTORS, {})}
        return cls(_values(batch), roles.get(TARGET), batch.weights, factors, keys)

    @property
    def count_of_rows(self) -> int:
        return int(self.values.shape[0])

    def at(self, rows: slice | Array) -> RegressionRows:
        """Some of the rows, on the host."""
        if not is_foreign(self.values):
            values = self.values[rows]
        elif isinstance(rows, slice):
            values = to_host(self.values[rows, ...])
        else:
            with device_of(self.values) as on:
                index = on.xp.asarray(rows, device=on.device)
                values = to_host(on.xp.take(self.values, index, axis=0))
        target, weights = (None if x is None else x[rows] for x in (self.target, self.weights))
        factors, keys = (
            {name: codes._replace(ids=codes.ids[rows]) for name, codes in some.items()}
            for some in (self.factors, self.keys)
        )
        return RegressionRows(values, target, weights, factors, keys)

    def label_gaps(self) -> dict[str, Array]:
        """For each factor, absorbed column or column of clusters that has gaps, their rows."""
        found = {}
        named = {word: codes for word, codes in self.keys.items() if word != BY.word}
        columns = {x.labels.columns[0]: (x, x.labels.to_series()) for x in named.values()}
        for name, (codes, labels) in (
            columns | {k: (x, x.labels) for k, x in self.factors.items()}
        ).items():
            is_null = labels.is_null().to_numpy()
            if is_null.any() and (rows := is_null[codes.positions()]).any():
                found[name] = rows
        return found


def used_labels(codes: Codes) -> Array:
    used = np.zeros(len(codes.labels), dtype=bool)
    for rows in slices(len(codes.ids), 1 << 16):
        used[np.subtract(codes.ids[rows], codes.low, dtype=np.intp)] = True
        if used.all():
            break
    return np.flatnonzero(used)


def _factors(columns: Mapping[str, Codes]) -> tuple[list[Factor], Indicators]:
    used = {name: used_labels(codes) for name, codes in columns.items()}
    check_levels({name: len(found) for name, found in used.items()})
    factors, lookups, width = [], [], 0
    for name, codes in columns.items():
        labels = [plain(label) for label in codes.labels.gather(used[name]).to_list()]
        factors.append(Factor.of(name, [x for x in labels if x is not None], ()))
        lookup, found = np.full(len(codes.labels), MISSING), places(labels, factors[-1].levels)
        lookup[used[name]] = np.where(found < 0, MISSING, width + found)
        lookups.append((codes, lookup))
        width += len(factors[-1].levels)
    return factors, Indicators(lookups, width)


def _moments(
    rows: RegressionRows, indicators: Indicators, groups: Codes | None, gaps: Gaps | None
) -> Moments:
    assert rows.target is not None
    numbers = Joined(rows.values, rows.target)
    known = moments_of(numbers, rows.weights, groups, gaps)
    if not indicators.width:
        return known
    return with_indicators(numbers, known, indicators, rows.weights, groups)


def _absorbed(
    rows: RegressionRows, indicators: Indicators, gaps: Gaps | None
) -> tuple[Moments, Levels]:
    """The levels' means, then the scatter about them. The whole is the sum of the two."""
    from suffstat.runtime.polars_pool import rows_of

    assert rows.target is not None
    groups, design = rows.keys.get(BY.word), Joined(rows.values, rows.target, indicators)
    codes = subgroup_codes(groups, {ABSORB.word: rows.keys[ABSORB.word]})
    found_gaps = Gaps()
    try:
        means = gather_means(design, rows.weights, codes)
        within = moments_of(Deviations(design, codes, means), rows.weights, groups, found_gaps)
    except CellError as error:
        column = error.column if isinstance(error.column, str) else error.column - indicators.width
        raise CellError(error.problem, error.row, column) from None
    if gaps is not None and found_gaps.rows:
        gaps.add(found_gaps.rows, found_gaps.by_column[indicators.width :])
    keys = codes.labels
    if len(used := np.flatnonzero(means[:, 0])) < len(keys):
        keys, means = rows_of(keys, used), means[used]
    count, dim = 1 if groups is None else len(groups.labels), within.dim
    levels = Levels(keys, means, within.scatter.reshape(count, dim, dim).copy())
    of_levels = None if groups is None else numbered(owners(keys), count, groups)
    return _whole(levels, within, of_levels), levels


def _whole(levels: Levels, within: Moments, groups: Codes | None) -> Moments:
    """A level's mean is the sum of two floats, so both are gathered, and their moments added."""
    weight, dim = split_means(levels.means)[0], within.dim
    both = Moments.gather(frozen(levels.means[:, 1:].copy()), weight, groups)
    add_halves = np.hstack([np.eye(dim)] * 2)
    state = within.stored()["state"].copy()
    total_origin, total_remainder, scatter = split_state(state, dim)
    rest = both.mean_minus(both.origin)[..., :dim] + both.origin[..., dim:]
    total_origin[...] = both.origin[..., :dim] + rest
    total_remainder[...] = rest - (total_origin - both.origin[..., :dim])
    scatter += add_halves @ both.scatter @ add_halves.T
    return Moments(state)


def _clustered(
    rows: RegressionRows, indicators: Indicators, gaps: Gaps | None
) -> tuple[Moments, Clusters]:
    from suffstat.runtime.polars_pool import rows_of

    groups = rows.keys.get(BY.word)
    codes = subgroup_codes(groups, {x: rows.keys[x] for x in rows.keys if x != BY.word})
    parts, keys = _moments(rows, indicators, codes, gaps), codes.labels
    whole = Moments.total(
        [Addend(parts, owners(keys))], 1 if groups is None else len(groups.labels)
    )
    if len(used := np.flatnonzero(parts.n)) < len(keys):
        keys, parts = rows_of(keys, used), parts[used]
    return whole[0] if groups is None else whole, Clusters(keys, parts.stored()["state"])


def summarise(rows: RegressionRows, gaps: Gaps | None = None) -> DesignMoments:
    """A row with a gap in any column, labels included, is skipped."""
    for lacking in rows.label_gaps().values():
        weights = np.ones(len(lacking)) if rows.weights is None else rows.weights
        rows = rows._replace(weights=np.where(lacking & (weights > 0), np.nan, weights))
    factors, indicators = _factors(rows.factors)
    whole = levels = clusters = None
    if ABSORB.word in rows.keys:
        whole, levels = _absorbed(rows, indicators, None if CLUSTER.word in rows.keys else gaps)
    if CLUSTER.word in rows.keys:
        whole, clusters = _clustered(rows, indicators, gaps)
    if whole is None:
        whole = _moments(rows, indicators, rows.keys.get(BY.word), gaps)
    return DesignMoments.of(whole, factors=factors, levels=levels, clusters=clusters)


def in_target(error: CellError, rows: RegressionRows) -> CellError:
    """The column after the numbers is the target."""
    is_target = error.column == rows.values.shape[1]
    return CellError(error.problem, error.row, TARGET.word) if is_target else error


class Regressors(Observations[DesignMoments]):
    """Numbers, labels and a target in each row. With `strict`, a gap among labels is an error."""

    kind: ClassVar[Kind] = "rows"
    summary_type = DesignMoments

    def __init__(self, strict: bool) -> None:
        self._strict = strict

    def summarise(self, batch: Batch) -> DesignMoments:
        rows = RegressionRows.of(batch)
        if rows.target is None:
            raise InputError("a regression requires y to be passed, but the target y is None")
        for name, lacking in rows.label_gaps().items() if self._strict else ():
            problem = "a value is missing, and missing='error'"
            raise CellError(problem, int(lacking.argmax()), f"column {name!r}")
        try:
            return summarise(rows, batch.gaps)
        except CellError as error:
            raise in_target(error, rows) from None

    def accept(self, summary: Summary) -> DesignMoments:
        """Plain moments are those of the numbers, and then the target."""
        return (
            DesignMoments.of(summary) if isinstance(summary, Moments) else super().accept(summary)
        )

    def check_names(self, summary: DesignMoments, names: Names) -> None:
        if names.columns and len(names.columns) != summary.n_numbers:
            raise ValueError("its names and its summary differ in number")
