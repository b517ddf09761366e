"""Any data, as a sequence of batches that kernels can read."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.io.file import File
from suffstat.io.request import NO_NAMES, Names, Request
from suffstat.io.tables import Table, table_of
from suffstat.numerics.arrays import as_array, as_labels, as_numbers
from suffstat.numerics.codes import Codes, encode, encode_rows
from suffstat.numerics.device import detached, is_foreign
from suffstat.numerics.jit import frozen
from suffstat.numerics.limits import check_room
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
        from suffstat.numerics.frames import rows_of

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
        locate = self.table and self.table.locate
        place = locate(row) if locate else f"row {self.before + row}"
        if isinstance(column, str):
            return InputError(f"{place}, {column}: {error.problem}")
        if self.names.columns:
            place += f", column {self.names.columns[column]!r}"
        elif self.ndim == 2:
            place += f", column {column}"
        return InputError(f"{place}: {error.problem}")


def is_file(data: object) -> bool:
    return isinstance(data, str | os.PathLike | File)


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_stream(data: Any) -> bool:
    return isinstance(data, Iterator) or hasattr(data, "read_next_batch")


def is_collection(data: Any) -> bool:
    """Whether a list holds files or batches rather than rows."""
    if not isinstance(data, list | tuple) or not data:
        return False
    first = data[0]
    return isinstance(first, os.PathLike | File) or len(getattr(first, "shape", ())) == 2


def can_reread(data: Any) -> bool:
    if is_collection(data):
        return all(map(can_reread, data))
    return File.of(data).can_reread() if is_file(data) else not is_stream(data)


def tables(data: Any, request: Request) -> Iterator[Table]:
    """The tables of `data`. Those after the first must have the columns that it had."""
    if is_file(data):
        from suffstat.io.files import expand, read_file

        files = expand(File.of(data))
        if len(files) == 1:
            yield from read_file(files[0], request)
            return
        data = iter(files)
    elif (
        request.kind != "label"
        and isinstance(data, list | tuple)
        and data
        and isinstance(data[0], str)
    ):
        data = iter(data) if File.of(data[0]).exists() else data
    if not is_stream(data) and not is_collection(data):
        yield table_of(data, request)
        return
    for item in data:
        lone_label = (
            request.kind == "label" and isinstance(item, str) and not File.of(item).exists()
        )
        for table in tables([item] if lone_label else item, request):
            if request.known.columns is None:
                request = request._replace(
                    known=request.known._replace(columns=table.names.columns)
                )
            yield table


def _key_arrays(by: Any) -> dict[str, Any]:
    """The keys that were passed as data, by name."""
    if isinstance(by, dict):
        parts = list(by.items())
    elif hasattr(by, "columns"):
        parts = [(name, by[name]) for name in getattr(by, "column_names", by.columns)]
    else:
        several = (
            isinstance(by, list | tuple)
            and by
            and np.ndim(by[0]) == 1
            and not isinstance(by[0], tuple)
        )
        if isinstance(by, list) and by and isinstance(by[0], tuple):
            by, several = list(map(list, zip(*by, strict=True))), True
        elif isinstance(by, np.ndarray) and by.ndim == 2:
            by, several = list(by.T), True
        parts = [(getattr(x, "name", None), x) for x in (by if several else [by])]
    names = [
        str(name or ("group" if len(parts) == 1 else f"group_{j}"))
        for j, (name, _) in enumerate(parts)
    ]
    if len(set(names)) < len(names):
        names = [f"group_{j}" for j in range(len(names))]
    return {name: as_labels(values) for name, (_, values) in zip(names, parts, strict=True)}


def key_table(by: Any) -> Codes:
    """The codes of keys that were passed as data."""
    from suffstat.summaries.keys import tidy

    codes = encode_rows(_key_arrays(by), slots=0)
    return _relabelled(codes, tidy(codes.labels))


class _Cutter:
    """Cuts tables into batches, along with the arguments that were passed as arrays."""

    def __init__(self, request: Request, names: Names) -> None:
        self.request, self.before, self.groups = request, 0, 0
        self.keys = _key_arrays(request.by) if request.by is not None and not names.by else {}
        self.vectors: dict[str, Array] = {}
        for word, given, name in (
            ("weights", request.weights, names.weights),
            (request.totals_word, request.totals, names.totals),
        ):
            if given is not None and name is None:
                vector = as_array(given, word)
                if vector.ndim != 1 and (vector.ndim or word == "weights"):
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
        from suffstat.numerics.frames import each_column
        from suffstat.summaries.keys import tidy

        columns = {str(name): table.labels(name, rows) for name in table.names.by or ()}
        columns |= {name: keys[self.before :][rows] for name, keys in self.keys.items()}
        width = table.width
        codes = encode_rows(columns, slots=(1 << 23) // (2 + width * (width + 2)))
        self.groups = len(codes.labels)
        labels = codes.labels
        if table.names.by:
            labels = each_column(lambda column: table.cleaned(column, are_keys=True), labels)
        return _relabelled(codes, tidy(labels))

    def batch(self, table: Table, rows: slice, lazy: bool = False) -> Batch:
        batch = Batch(table, rows.stop - rows.start, table.ndim)
        batch.names, batch.table, batch.before = table.names, table, self.before
        try:
            if self.request.kind == "label":
                codes = encode(table.labels((table.names.columns or [None])[0], rows))
                batch.values = _relabelled(codes, table.cleaned(codes.labels, are_keys=False))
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
        if table.copies or len(self.keys or by) > 2 or table.n_rows < _BATCH_CELLS // table.width:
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


def _relabelled(codes: Codes, labels: pl.Series | pl.DataFrame) -> Codes:
    """Codes with tidier labels, numbered anew if some of those have become the same."""
    import polars as pl

    if labels is codes.labels:
        return codes
    old, new = pl.DataFrame(codes.labels), pl.DataFrame(labels)
    risky = any(
        a.dtype == pl.Object
        or (a.dtype == b.dtype == pl.String and not a.equals(b))
        or (a.dtype == pl.String != b.dtype and b.alias("").n_unique() < a.alias("").n_unique())
        for a, b in zip(old, new, strict=True)
    )
    if not risky:
        return codes._replace(labels=labels)
    merged = encode_rows(new.to_dict())
    index = frozen(merged.positions().astype(np.uint32)[codes.positions()])
    return Codes(
        index, 0, merged.labels if isinstance(labels, pl.DataFrame) else merged.labels.to_series()
    )


def _batches(data: Any, request: Request) -> Iterator[Batch]:
    if is_dask(data):
        raise InputError(
            "this call does not take a Dask collection; compute the part that it needs"
        )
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
    if (
        request.kind == "rows"
        and is_foreign(data)
        and request.by is None
        and not (request.on_host or request.keep)
    ):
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
    if is_file(data) or is_collection(data):
        return _read_short(data, request, wider_than)
    listed = isinstance(data, list | tuple) and data and isinstance(data[0], list | np.ndarray)
    shape: Any = (len(data), len(data[0])) if listed else getattr(data, "shape", ())
    if len(shape) != 2 or shape[1] <= wider_than:
        return None
    table = table_of(data, request)
    if table.width <= wider_than or table.n_rows == 0:
        return None
    cutter = _Cutter(request, table.names)
    cutter.check_lengths(table.n_rows, at_end=True)
    return cutter.batch(table, slice(0, table.n_rows), lazy=True)
