"""The rows of any data, as the checked vectors that a monitor's kernels take."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array, Data
from suffstat.errors import CellError, InputError
from suffstat.io.batch import Batch
from suffstat.io.batching import read
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.io.sources import is_dask
from suffstat.io.times import Clock, as_instants
from suffstat.keys.codes import Codes
from suffstat.models.core.result_frames import beside
from suffstat.runtime.compiling import floats, frozen, kernel
from suffstat.runtime.gaps import INFINITE, NO_WEIGHTS
from suffstat.runtime.polars_pool import rows_of
from suffstat.summaries.kernels.count_sums import sum_counts
from suffstat.summaries.names import EXPOSURE, TIME, TRIALS, Names

_LARGEST = 1e150
_TOO_LARGE = "the value is too large; rescale it to below about 1e150"


class RowVectors(NamedTuple):
    """A number for each row. `totals` are the trials or the exposure, or empty if all are 1."""

    times: Array
    local_times: Array
    values: Array
    totals: Array

    def at(self, rows: Array) -> "RowVectors":
        return RowVectors(*(frozen(x[rows]) if len(x) else x for x in self))

    @staticmethod
    def joined(parts: Sequence["RowVectors"]) -> "RowVectors":
        return RowVectors(*(frozen(np.concatenate(x)) for x in zip(*parts, strict=True)))


class Readings(NamedTuple):
    """Some consecutive rows. `original` is None unless the request was to keep it."""

    vectors: RowVectors
    codes: Codes | None
    clock: Clock
    names: Names
    original: pl.DataFrame | None

    def used_keys(self) -> tuple[pl.DataFrame | None, Array]:
        """The keys that some row has, and where they are among the labels of `codes`."""
        if self.codes is None:
            return None, np.zeros(1, np.intp)
        is_used = np.zeros(len(self.codes.labels), dtype=bool)
        _mark(self.codes.ids, self.codes.low, is_used)
        used = np.flatnonzero(is_used)
        return self.codes.labels if is_used.all() else rows_of(self.codes.labels, used), used

    def for_each_row(self, used: Array, positions: Array) -> Array:
        """The positions of the used keys, spread over the rows."""
        found = np.zeros(len(self.vectors.times), np.uint32)
        if self.codes is not None:
            of_labels = np.zeros(len(self.codes.labels), np.uint32)
            of_labels[used] = positions
            _look_up(self.codes.ids, self.codes.low, of_labels, found)
        return found


@kernel
def _mark(ids: Array, low: int, is_used: Array) -> None:
    for row in range(len(ids)):
        is_used[np.uint64(ids[row] - low)] = True


@kernel
def _look_up(ids: Array, low: int, table: Array, out: Array) -> None:
    for row in range(len(ids)):
        out[row] = table[np.uint64(ids[row] - low)]


def _check_sizes(values: Array) -> None:
    if max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) > _LARGEST:
        row = int(np.argmax(np.abs(values) > _LARGEST))
        raise CellError(INFINITE if np.isinf(values[row]) else _TOO_LARGE, row)


class Reader(NamedTuple):
    """counts: the word for the totals behind counts; None for plain numbers."""

    request: Request
    counts: str | None = None
    refuses_gaps: bool = False

    def _readings(self, earlier: Clock | None, batch: Batch) -> list[Readings]:
        if TIME not in batch.roles:
            raise InputError("each row needs its time: pass time= (--time)")
        self.request.check_remembered(batch.names)
        instants, values = as_instants(batch.roles[TIME], earlier), floats(batch.values[:, 0])
        given = {x.word: batch.roles[x] for x in (TRIALS, EXPOSURE) if x in batch.roles}
        totals = given.get(str(self.counts))
        _check_sizes(values)
        if self.counts:
            sum_counts(batch.values, totals, None, None, self.counts)  # Refuses impossible rows.
        totals = NO_WEIGHTS if totals is None else floats(totals)
        vectors = RowVectors(floats(instants.values), floats(instants.local), values, totals)
        if self.refuses_gaps:
            if np.isnan(vectors.times).any():
                row = int(np.isnan(vectors.times).argmax())
                raise CellError("it is missing, and missing='error'", row, "time")
            if np.isnan(values).any() or np.isnan(totals).any():
                raise batch.first_gap()
        original = None
        if self.request.keep:  # What was passed beside the data is shown beside it.
            passed = (x for x in (TIME, TRIALS, EXPOSURE) if x not in batch.names.roles)
            added = {x.word: pl.Series(batch.roles[x]) for x in passed if x in batch.roles}
            original = beside(batch.original(), added) if added else batch.original()
        return [Readings(vectors, batch.keys, instants.clock, batch.names, original)]

    def read(self, data: Data, clock: Clock | None) -> Iterator[Readings]:
        """In the data's order. Each has the `clock` of all the times so far."""
        if is_dask(data):
            for part in Source(data, self.request).reduce(partial(self._readings, clock)) or ():
                if not np.isnan(part.vectors.times).all():
                    clock = clock.joined(part.clock) if clock else part.clock
                yield part._replace(clock=clock or part.clock)
            return
        options: list[dict[str, Any] | None] = [None]
        request = self.request._replace(on_file=lambda file, _: options.append(file.options()))
        for batch in read(data, request):
            with batch.locating():
                (part,) = self._readings(clock, batch)
            clock = clock if clock is None and np.isnan(part.vectors.times).all() else part.clock
            yield part._replace(names=part.names._replace(reading=options[-1]))
