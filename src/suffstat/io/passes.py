"""The one way from data to results: a function of a batch, run over a source. It knows no model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError, SkippedRowsWarning, warn
from suffstat.io.batch import Batch
from suffstat.io.batching import read
from suffstat.io.files.file import File
from suffstat.io.request import Request
from suffstat.io.sources import can_reread, is_dask
from suffstat.keys.codes import Codes
from suffstat.runtime.devices import is_foreign, like
from suffstat.runtime.gaps import Gaps
from suffstat.summaries.keyed import MOST_FILES, KeyedSummary, S, SeenFile
from suffstat.summaries.names import BY, NO_NAMES, Names, Role

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")


class Tally(NamedTuple, Generic[T]):
    """What a pass found, over some or all of the data."""

    total: T | None  # None if there were no rows.
    rows: int
    names: Names
    gaps: Gaps


def _tally(function: Callable[[Batch], Any], data: Any, request: Request) -> Tally[Any]:
    total, rows, names, gaps = None, 0, NO_NAMES, Gaps()
    for batch in read(data, request):
        if batch.n_rows:
            batch.gaps = gaps
            try:
                found = function(batch)
            except CellError as error:
                raise batch.located(error) from None
            total, names = (total + found, names) if rows else (found, batch.names)
            rows += batch.n_rows
    return Tally(total, rows, names, gaps)


def _joined(*parts: Tally[Any]) -> Tally[Any]:
    first, *others = [part for part in parts if part.rows] or parts[:1]
    gaps = Gaps()
    for part in parts:
        gaps.add(part.gaps.rows, part.gaps.by_column)
    totals: list[Any] = [part.total for part in (first, *others)]
    return Tally(reduce(add, totals), sum(part.rows for part in parts), first.names, gaps)


def _keyed(function: Callable[[Batch], S], by: Role, batch: Batch) -> KeyedSummary[S]:
    """The summary of a batch, without the keys that no row has: coding integers leaves such."""
    summary = function(batch)
    keys: Codes | None = batch.roles.get(by)
    if keys is None:
        return KeyedSummary.of(summary)
    from suffstat.runtime.polars_pool import rows_of

    used = (summary.n > 0) | (summary.n_missing > 0)
    if not used.all() and (len(batch.roles) > 1 + (batch.weights is not None)):
        used[keys.positions()] = True  # A row of no trials leaves no trace in the summary.
    if used.all():
        return KeyedSummary.of(summary, keys.labels)
    (kept,) = np.nonzero(used)
    return KeyedSummary.of(summary[kept], rows_of(keys.labels, kept))


def _mapped(function: Callable[[Batch], Array], data: Any, request: Request) -> Array:
    parts: list[Array] = []
    batch = None
    for batch in read(data, request):
        try:
            part = function(batch)
        except CellError as error:
            raise batch.located(error) from None
        if not batch.table or batch.n_rows == batch.table.n_rows:
            parts.append(part)
            continue
        if batch.rows.start == 0:  # One array for the whole table spares a copy of the result.
            parts.append(np.empty((batch.table.n_rows, *part.shape[1:]), part.dtype))
        parts[-1][batch.rows] = part
    if batch is None or len(parts) > 1:
        return np.concatenate(parts or [np.empty(0)])
    lone = batch.ndim == 0 or (batch.ndim == 1 and request.kind == "rows" and batch.n_rows)
    found = parts[0][0] if lone else parts[0]
    return found if type(data) is np.ndarray or not is_foreign(data) else like(data, found)


def warn_of_gaps(gaps: Gaps, names: Names, advice: str = "") -> None:
    worst = int(np.argmax(gaps.by_column))
    columns = names.numbers("rows") if names.columns else ()
    warn(
        f"skipped {gaps.rows:,} row{'s' * (gaps.rows > 1)} that had a gap beside usable cells; "
        f"column {columns[worst] if worst < len(columns) else worst!r} has the most gaps, "
        f"{gaps.by_column[worst]:,}{advice}",
        SkippedRowsWarning,
    )


class Source:
    """Some data, and the columns that a call wants of it.

    A function of a batch may be sent to Dask's workers, so it must pickle and change nothing
    outside itself. It may raise a `CellError`, which is then told by the names that the user knows.

    taken_in: files that must not be among the data, since they are counted already.
    gap_advice: the end of the warning about skipped rows.
    """

    _first: Tally[Any] | None = None
    _seen: Any = None  # The FileHistory, once a file has been met.
    _reading: dict[str, Any] | None = None

    def __init__(
        self, data: Any, request: Request, taken_in: Sequence[SeenFile] = (), gap_advice: str = ""
    ) -> None:
        self.data, self.request = data, request
        self._taken_in, self._gap_advice = taken_in, gap_advice

    @property
    def can_reread(self) -> bool:
        """Whether there can be a second pass."""
        return can_reread(self.data)

    @property
    def names(self) -> Names:
        """The columns that the first pass took, and how it read files."""
        names = self._first.names if self._first else NO_NAMES
        return names if self._reading is None else names._replace(reading=self._reading)

    @property
    def files(self) -> tuple[SeenFile, ...]:
        """The files that the first pass read."""
        return tuple(self._seen.files[-MOST_FILES:]) if self._seen else ()

    def _note_file(self, file: File, names: Names) -> None:
        from suffstat.io.fingerprints import FileHistory

        self._seen, self._reading = self._seen or FileHistory(self._taken_in), file.options()
        one_column = names.columns and self.request.kind != "rows"
        self._seen.add(file, names.columns[0] if names.columns and one_column else None)

    def reduce(self, function: Callable[[Batch], T]) -> T | None:
        """The sum, by `+`, of `function` over the batches; None if there are no rows.

        Each call is a pass over the data. Only the first warns of skipped rows.
        """
        data, request, first = self.data, self.request, self._first
        if first is not None and not self.can_reread:
            raise InputError("this needs several passes, and a stream can be read only once")
        if type(data) is np.ndarray:
            found = _tally(function, data, request)
        elif is_dask(data):
            from suffstat.io.dask import reduce_partitions

            found = reduce_partitions(data, request, partial(_tally, function), _joined)
        elif first is None:
            found = _tally(function, data, request._replace(on_file=self._note_file))
        else:  # With the columns named, the choice of them is not made, or remarked on, again.
            known = request.known.updated(first.names)
            found = _tally(function, data, request._replace(known=known))
        if first is None:
            self._first = found
            if found.gaps.rows:
                warn_of_gaps(found.gaps, found.names, self._gap_advice)
        elif found.rows != first.rows:
            raise InputError("the data changed between two passes over it")
        return found.total

    def summarise(self, function: Callable[[Batch], S], by: Role = BY) -> KeyedSummary[S] | None:
        """`reduce`, for a function that gives a summary with a group for each key of `by`."""
        total = self.reduce(partial(_keyed, function, by))
        if total is None or (self._seen is None and self.names is NO_NAMES):
            return total and total.settled()
        return total.settled().described(self.names, self.files)

    def map_rows(self, function: Callable[[Batch], Array]) -> Array:
        """`function` gives a result for each row. A lone value or row gives a lone result."""
        if type(self.data) is not np.ndarray and is_dask(self.data):
            from suffstat.io.dask import map_partitions

            return map_partitions(self.data, self.request, partial(_mapped, function))
        return _mapped(function, self.data, self.request)

    def frames(self, function: Callable[[Batch], T]) -> Iterator[T]:
        """`function` of each batch in turn. These batches have all their `original` columns."""
        for batch in read(self.data, self.request._replace(keep=True)):
            with batch.locating():
                found = function(batch)
            yield found

    def map_frames(self, function: Callable[[Batch], pl.DataFrame]) -> Any:
        """The `frames` as one Polars frame; of a Dask collection, as a Dask frame."""
        import polars as pl

        from suffstat.runtime.polars_pool import stacked

        if is_dask(self.data):
            from suffstat.io.dask import map_partitions

            def as_pandas(data: Any, request: Request) -> Any:
                return Source(data, request).map_frames(function).to_pandas()

            return map_partitions(self.data, self.request._replace(keep=True), as_pandas)
        frames = list(self.frames(function)) or [pl.DataFrame()]
        if all(frame.schema == frames[0].schema for frame in frames):
            return stacked(frames)
        return pl.concat(frames, how="diagonal_relaxed")
