"""The rows of any source, in memory, in order of group and time."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import CellError, InputError, overflow
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.io.times import DAY, Clock, as_instants
from suffstat.keys.codes import Codes
from suffstat.keys.matching import align
from suffstat.models.core.model import Model
from suffstat.runtime.gaps import INFINITE
from suffstat.runtime.polars_pool import rows_of, sort_order
from suffstat.summaries.kernels.count_sums import sum_counts
from suffstat.summaries.names import TIME, Names

_LARGEST = 1e150


class OrderedRows(NamedTuple):
    """Rows with gaps are among them; those with no time are the last of their groups."""

    values: Array
    totals: Array | None  # The exposure or the trials, for counts.
    times: Array  # Instants of the clock; or else each row's number within its group.
    local: Array  # The same, by the wall clock.
    clock: Clock
    bounds: Array  # Where each group starts, and then the number of rows.
    keys: pl.DataFrame | None
    names: Names
    is_timed: bool

    @property
    def slope_unit(self) -> float:
        """The span of `times` over which a slope is given: a day, unless they are plain numbers."""
        return 1.0 if self.clock.kind in ("integer", "number") else DAY

    def usable(self) -> tuple[OrderedRows, Array]:
        """The rows that have a value, a time, and any trials or exposure; and where they were."""
        found = ~(np.isnan(self.values) | np.isnan(self.times))
        at = np.flatnonzero(found if self.totals is None else found & (self.totals > 0))
        if len(at) == len(found):
            return self, at
        return self._replace(
            values=self.values[at],
            totals=None if self.totals is None else self.totals[at],
            times=self.times[at],
            local=self.local[at],
            bounds=np.searchsorted(at, self.bounds),
        ), at


class _RowsRead(NamedTuple):
    values: Array
    totals: Array | None
    times: pl.Series | None
    keys: Codes | None


def _part(model: Model[Any], batch: Batch) -> list[_RowsRead]:
    """As a list, since lists add. The arrays are copies: a stream may reuse its buffers."""
    if batch.values.shape[1] != 1:
        raise InputError(f"a series is one column, but the data has {batch.values.shape[1]}")
    values = np.array(batch.values[:, 0], dtype=float)
    if np.isinf(values).any():
        raise CellError(INFINITE, int(np.isinf(values).argmax()))
    if (np.abs(values) > _LARGEST).any():
        raise overflow()
    totals, times, keys = None, batch.roles.get(TIME), batch.keys
    if role := model.observations.totals:
        sum_counts(batch.values, batch.roles.get(role), None, None, role.word)  # To check them.
        totals = np.array(batch.roles.get(role, np.ones(batch.n_rows)), dtype=float)
    if model.missing == "error" and np.isnan(values if totals is None else values + totals).any():
        raise batch.first_gap()
    if times is not None:
        times = pl.Series(times.copy() if isinstance(times, np.ndarray) else times)
    keys = keys and Codes(keys.positions(), 0, keys.labels)
    return [_RowsRead(values, totals, times, keys)]


def _instants(columns: list[pl.Series]) -> tuple[Array, Array, Clock]:
    """Columns of one type are read as one, since any date may show which part is the day."""
    if len({column.dtype for column in columns}) == 1:
        columns = [pl.concat(columns)]
    found, clock, before = [], None, 0
    for column in columns:
        try:
            found.append(as_instants(column, clock))
        except CellError as error:
            raise InputError(f"row {before + error.row}, time: {error.problem}") from None
        clock, before = found[-1].clock, before + len(column)
    values, local, _ = zip(*found, strict=True)
    return np.concatenate(values), np.concatenate(local), found[-1].clock


def _groups(codes: list[Codes]) -> tuple[pl.DataFrame, Array]:
    """The keys that some row has, in order, and the position of each row's key among them."""
    keys, places = align([part.labels for part in codes])
    groups = np.concatenate([at[part.ids] for at, part in zip(places, codes, strict=True)])
    order = sort_order(keys)
    order = order[np.bincount(groups, minlength=len(keys))[order] > 0]
    ranks = np.zeros(len(keys), np.min_scalar_type(len(order)))  # Small types sort by radix.
    ranks[order] = np.arange(len(order))
    return rows_of(keys, order), ranks[groups]


def ordered_rows(source: Source, model: Model[Any]) -> OrderedRows:
    """One pass over the `source`, whose values are checked as the `model` would check them."""
    if not (parts := source.reduce(partial(_part, model))):
        raise InputError("the data has no rows")
    values, totals, times, codes = (
        [x for x in field if x is not None] for field in zip(*parts, strict=True)
    )
    n, keys = sum(map(len, values)), None
    instants, local, clock = _instants(times) if times else (None, None, Clock("integer"))
    if instants is not None and model.missing == "error" and np.isnan(instants).any():
        row = np.isnan(instants).argmax()
        raise InputError(f"row {row}, time: a value is missing, and missing='error'")
    by_time: Any = slice(None)
    if instants is not None and not (instants[1:] >= instants[:-1]).all():
        by_time = np.argsort(instants, kind="stable")
    order, bounds = by_time, np.array([0, n])
    if codes:
        keys, groups = _groups(codes)
        order = np.arange(n)[by_time][np.argsort(groups[by_time], kind="stable")]
        bounds = np.concatenate([[0], np.bincount(groups).cumsum()])
    if instants is None or local is None:
        instants = local = np.arange(n, dtype=float) - np.repeat(bounds[:-1], np.diff(bounds))
    else:
        instants, local = instants[order], local[order]
    ordered_totals = np.concatenate(totals)[order] if totals else None
    ordered = np.concatenate(values)[order]
    return OrderedRows(
        ordered, ordered_totals, instants, local, clock, bounds, keys, source.names, bool(times)
    )
