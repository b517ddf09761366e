"""Any data, as a sequence of batches that kernels can read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.io.request import NO_NAMES, Names, Request
from suffstat.io.sources import (
    are_paths,
    can_reread,
    is_collection,
    is_dask,
    is_file,
    table_of,
    tables,
)
from suffstat.io.tables import Table
from suffstat.keys.codes import Codes, encode, encode_rows
from suffstat.keys.key_arguments import key_arrays, relabelled
from suffstat.keys.pandas_labels import check_in_step, is_pandas
from suffstat.runtime.arrays import as_array, as_numbers
from suffstat.runtime.compiling import frozen
from suffstat.runtime.devices import detached, is_foreign
from suffstat.runtime.limits import check_room
from suffstat.summaries.summary import row_weights

if TYPE_CHECKING:
    import polars as pl

_BATCH_CELLS = 1 << 21
_ROWS_PER_GROUP = 12  # A batch grows with its groups, so that it outweighs their summary.
_FLOAT = np.dtype(np.float64)


class Batch:
    """Consecutive rows: values (n, d) or coded labels, with their weights, totals and keys."""

    weights: Array | None = None
    totals: Array | None = None
    keys: Codes | None = None
    names: Names = NO_NAMES
    table: Table | None = None
    rows = slice(0, None)  # Of the table.
    before = 0  # The rows of earlier tables.

    def __init__(self, values: Any, n_rows: int, ndim: int) -> None:
        self.values, self.n_rows, self.ndim = values, n_rows, ndim

    def original(self) -> pl.DataFrame:
        """These rows as the user had them, with any keys that were passed beside them."""
        from suffstat.runtime.polars_pool import rows_of

        assert self.table is not None
        frame = self.table.original(self.rows)
        if self.keys is None or self.names.by:
            return frame
        keys = self.keys.labels[:, [name not in frame.columns for name in self.keys.labels.columns]]
        return rows_of(keys, self.keys.positions()).hstack(frame) if keys.width else frame

    @contextmanager
    def locating(self) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise self.located(error) from None

    def located(self, error: CellError) -> InputError:
        """The error of a cell in this batch, told by the names that the user knows."""
        row, column = self.rows.start + error.row, error.column
        place = (self.table and self.table.place(row)) or f"row {self.before + row}"
        if isinstance(column, str):
            return InputError(f"{place}, {column}: {error.problem}")
        if self.names.columns:
            place += f", column {self.names.columns[column]!r}"
        elif self.ndim == 2:
            place += f", column {column}"
        return InputError(f"{place}: {error.problem}")


class _Cutter:
    """Cuts tables into batches, along with the arguments that were passed as arrays."""

    def __init__(self, request: Request, names: Names) -> None:
        self.request, self.before, self.groups = request, 0, 0
        self.keys = key_arrays(request.by) if request.by is not None and not names.by else {}
        self.vectors: dict[str, Array] = {}
        for word, given, name in (
            ("weights", request.weights, names.weights),
            (request.totals_word, request.totals, names.totals),
        ):
            if given is not None and name is None:
                vector = as_array(given, word)
                if vector.ndim > 1:
                    raise InputError(f"{word} must be a vector, not of shape {vector.shape}")
                self.vectors[word] = vector

    def check_lengths(self, n_rows: int, at_end: bool) -> None:
        lengths = {word: len(x) for word, x in self.vectors.items() if x.ndim}
        for word, length in [*lengths.items(), *(("by", len(x)) for x in self.keys.values())]:
            if length < n_rows or (at_end and length > n_rows):
                raise InputError(f"{word} has {length:,} values, but the data has {n_rows:,} rows")

    def _vector(self, word: str, name: Any, table: Table, rows: slice) -> Array | None:
        if name is not None:
            return table.numbers(name, rows)
        if (vector := self.vectors.get(word)) is None:
            return None
        if vector.ndim == 0:
            return np.broadcast_to(as_numbers(vector, exact=False), rows.stop - rows.start)
        try:
            return as_numbers(vector[self.before :][rows], exact=False)
        except CellError as error:
            raise CellError(error.problem, rows.start + error.row, word) from None

    def _keys(self, table: Table, rows: slice) -> Codes | None:
        if not self.keys and not table.names.by:
            return None
        from suffstat.keys.matching import tidy
        from suffstat.runtime.polars_pool import each_column

        columns = {str(name): table.labels(name, rows) for name in table.names.by or ()}
        columns |= {name: keys[self.before :][rows] for name, keys in self.keys.items()}
        width = table.width
        codes = encode_rows(columns, slots=(1 << 23) // (2 + width * (width + 2)))
        self.groups = len(codes.labels)
        labels = codes.labels
        if table.names.by:
            labels = each_column(lambda column: table.cleaned(column, are_keys=True), labels)
        return relabelled(codes, tidy(labels))

    def batch(self, table: Table, rows: slice, lazy: bool = False) -> Batch:
        batch = Batch(table, rows.stop - rows.start, table.ndim)
        batch.names, batch.table, batch.before = table.names, table, self.before
        try:
            if self.request.kind == "label":
                codes = encode(table.labels((table.names.columns or [None])[0], rows))
                batch.values = relabelled(codes, table.cleaned(codes.labels, are_keys=False))
            elif not lazy:
                batch.values = frozen(table[rows, slice(None)])
            batch.weights = self._vector("weights", table.names.weights, table, rows)
            batch.totals = self._vector(self.request.totals_word, table.names.totals, table, rows)
        except CellError as error:
            raise batch.located(error) from None
        batch.keys, batch.rows = self._keys(table, rows), rows
        return batch

    def _least_rows(self, table: Table) -> int:
        """A batch is as long as can be, given what must be made for each of its rows."""
        by, start = table.names.by or (), slice(0, 1 << 16)
        if table.n_rows < _BATCH_CELLS // table.width or table.copies or len(self.keys or by) > 2:
            return max(_BATCH_CELLS // table.width, 256)
        first = [
            *(keys[start] for keys in self.keys.values()),
            *(table.labels(x, start) for x in by),
        ]
        if len(first) > 1:
            return 2 * _BATCH_CELLS
        if first and not (
            np.asarray(first[0][:1]).dtype.kind in "iu" and np.ptp(np.asarray(first[0])) < 1 << 21
        ):
            return 4 * _BATCH_CELLS  # The codes take 4 bytes a row, unless they are the keys.
        return table.n_rows

    def batches(self, table: Table) -> Iterator[Batch]:
        self.check_lengths(self.before + table.n_rows, at_end=False)
        least = self._least_rows(table)
        start = 0
        while True:
            step = max(least, _ROWS_PER_GROUP * self.groups)
            stop = table.n_rows if table.n_rows - start <= step + step // 4 else start + step
            yield self.batch(table, slice(start, stop))
            if (start := stop) == table.n_rows:
                break
        self.before += table.n_rows


def _check_indexes(data: Any, request: Request) -> None:
    given = {
        "the data": data if is_pandas(data) else None,
        "by": request.by,
        "weights": request.weights,
    }
    check_in_step(**given, **{request.totals_word: request.totals})


def _batches(data: Any, request: Request) -> Iterator[Batch]:
    if is_dask(data):
        raise InputError(
            "this call does not take a Dask collection; compute the part that it needs"
        )
    _check_indexes(data, request)
    cutter = None
    for table in tables(data, request):
        cutter = cutter or _Cutter(request, table.names)
        yield from cutter.batches(table)
    if cutter:
        cutter.check_lengths(cutter.before, at_end=True)


def _on_device(data: Any, request: Request) -> Batch:
    if data.ndim not in (1, 2) or (data.ndim == 2 and data.shape[1] == 0):
        raise InputError(f"expected rows of shape (n, d), not {tuple(data.shape)}")
    values = data if data.ndim == 2 else data[None, :]
    batch = Batch(values, values.shape[0] if values.shape[1] else 0, data.ndim)
    batch.names = request.for_array()
    batch.weights = row_weights(request.weights, batch.n_rows)
    return batch


def read(data: Any, request: Request) -> Iterable[Batch]:
    """The batches of `data`. A table with no rows gives one batch with none."""
    # A bare array of floats needs none of the steps above, which would take longer than its fit.
    if type(data) is np.ndarray and data.dtype is _FLOAT and data.size and not request.keep:
        kind, columns, by, weights, totals = request[:5]
        if columns is None and by is None and weights is None and totals is None:
            if kind == "rows" and 0 < data.ndim < 3:
                values = frozen(data if data.ndim == 2 else data[None])
                return (Batch(values, len(values), data.ndim),)
            if kind == "number" and data.ndim == 1:
                return (Batch(frozen(data[:, None]), len(data), 1),)
    may_stay = (
        request.kind == "rows" and request.by is None and not (request.on_host or request.keep)
    )
    if may_stay and is_foreign(data):
        return (_on_device(detached(data), request),)
    return _batches(data, request)


def _read_short(data: Any, request: Request, wider_than: int) -> Batch | None:
    """Wide files or batches as one array, if that is smaller than their summary would be."""
    parts: list[Batch] = []
    rows = 0
    for batch in read(data, request):
        width, rows = batch.values.shape[1], rows + batch.n_rows
        if width <= wider_than or rows >= width or (parts and width != parts[0].values.shape[1]):
            return None
        check_room(rows * width, f"{rows:,} rows of {width:,} columns")
        batch.table = None  # Or the text that it came from would be kept.
        parts.append(batch)
    if rows == 0:
        return None
    whole = Batch(frozen(np.concatenate([part.values for part in parts])), rows, 2)
    whole.names = parts[0].names
    if parts[0].weights is not None:
        whole.weights = np.concatenate([part.weights for part in parts])
    return whole


def read_whole(data: Any, request: Request, wider_than: int) -> Batch | None:
    """Wide data that can be read again, as one batch whose values give blocks on demand."""
    if not can_reread(data) or is_dask(data) or is_foreign(data):
        return None
    if is_file(data) or is_collection(data) or are_paths(data, request):
        return _read_short(data, request, wider_than)
    listed = isinstance(data, list | tuple) and data and isinstance(data[0], list | np.ndarray)
    shape: Any = (len(data), len(data[0])) if listed else getattr(data, "shape", ())
    if len(shape) != 2 or shape[1] <= wider_than:
        return None
    table = table_of(data, request)
    if table.width <= wider_than or table.n_rows == 0:
        return None
    _check_indexes(data, request)
    cutter = _Cutter(request, table.names)
    cutter.check_lengths(table.n_rows, at_end=True)
    return cutter.batch(table, slice(0, table.n_rows), lazy=True)
