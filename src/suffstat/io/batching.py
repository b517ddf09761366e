"""Cutting the tables of any source into batches, along with the arrays passed beside them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.io.batch import Batch
from suffstat.io.memory.columns import choose_by_type
from suffstat.io.memory.frames import PolarsTable
from suffstat.io.memory.sparse_table import SparseTable
from suffstat.io.request import Request
from suffstat.io.sources import is_dask, tables
from suffstat.io.tables import Table
from suffstat.keys.codes import Codes, encode, encode_rows
from suffstat.keys.key_arguments import key_arrays, relabelled
from suffstat.keys.pandas_labels import are_several, by_position, check_in_step, is_pandas
from suffstat.runtime.arrays import as_array, as_numbers
from suffstat.runtime.compiling import frozen
from suffstat.runtime.devices import detached, is_foreign
from suffstat.summaries.names import Name, Role

if TYPE_CHECKING:
    import polars as pl

_BATCH_CELLS = 1 << 21  # Of eight bytes.
_KEY_BYTES = 1 << 25  # The working space for coding the keys of one batch.
# A batch grows with its groups, so that it outweighs their summary: by so many rows a group, or by
# as many as need so many bytes.
_ROWS_PER_GROUP, _BYTES_PER_GROUP = 12, 160
_SAMPLE = slice(0, 1 << 14)
_FLOAT, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)


class _DeviceTable(Table):
    """An array of another library, whose rows stay where they lie."""

    copies = False

    def __init__(self, data: Any, request: Request) -> None:
        if data.ndim not in (1, 2) or (data.ndim == 2 and data.shape[1] == 0):
            raise InputError(f"expected rows of shape (n, d), not {tuple(data.shape)}")
        request.for_array()
        self.values, self.ndim = detached(data if data.ndim == 2 else data[None, :]), data.ndim
        self.n_rows, self.width = self.values.shape if self.values.shape[1] else (0, 1)


def _vectors(given: Any) -> list[Any]:
    """The one or several vectors of an argument such as `by`."""
    if isinstance(given, dict):
        return list(given.values())
    return list(given) if are_several(given) else [given]


def _is_lone(value: Any) -> bool:
    return not isinstance(value, Sized) or isinstance(value, bytes) or not getattr(value, "ndim", 1)


def _cut(given: Any, rows: slice) -> Any:
    """Keys are cut before they are converted, since converting may copy them many times over."""
    if isinstance(given, dict):
        return {name: _cut(vector, rows) for name, vector in given.items()}
    if are_several(given):
        return [_cut(vector, rows) for vector in given]
    return given if _is_lone(given) or isinstance(given, str) else by_position(given, rows)


def _coding_bytes(keys: Array | pl.Series) -> int:
    """About what coding keys like these needs for each row."""
    sample = np.asarray(keys[:1])
    if sample.dtype.kind in "iu" and np.ptp(np.asarray(keys)) < 1 << 21:
        return 0  # Integers that lie close together are their own codes.
    return 24 if sample.dtype.kind == "f" else 4


class Batcher:
    """Makes the batches of one call's tables, in order."""

    def __init__(self, data: Any, request: Request, first: Table) -> None:
        given = {role.word: value for role, value in request.roles.items()}
        has_index = is_pandas(data) or isinstance(data, dict)
        check_in_step(**{"the data": data if has_index else None}, **given)
        self._converts, self._key_bytes = request.converts, 4
        self._kind, self._before, self._groups = request.kind, 0, 0
        self._arrays = {x: v for x, v in request.roles.items() if x not in first.names.roles}
        for role, value in self._arrays.items():
            if role.holds == "numbers":
                vector = self._arrays[role] = as_array(value, role.word)
                if vector.ndim > 1:
                    raise InputError(f"{role.word} must be a vector, not of shape {vector.shape}")

    def check_lengths(self, n_rows: int, at_end: bool) -> None:
        for role, given in self._arrays.items():
            for vector in _vectors(given):
                is_lone = _is_lone(vector) or isinstance(vector, str)
                if is_lone and role.holds == "numbers":  # One number serves for every row.
                    continue
                length = 1 if is_lone else len(vector)
                if length < n_rows or (at_end and length > n_rows):
                    raise InputError(
                        f"{role.word} has {length:,} values, but the data has {n_rows:,} rows"
                    )

    def _numbers(self, role: Role, table: Table, rows: slice) -> Array:
        if names := table.names.roles.get(role):
            return table.numbers(names[0], rows)
        if (vector := self._arrays[role]).ndim == 0:
            return np.broadcast_to(as_numbers(vector, exact=False), rows.stop - rows.start)
        try:
            return as_numbers(vector[self._before :][rows], exact=False)
        except CellError as error:
            raise CellError(error.problem, rows.start + error.row, role.word) from None

    def _columns(self, role: Role, table: Table, rows: slice) -> dict[str, Array | pl.Series]:
        if names := table.names.roles.get(role):
            return {str(name): table.labels(name, rows) for name in names}
        shifted = slice(self._before + rows.start, self._before + rows.stop)
        return key_arrays(_cut(self._arrays[role], shifted))

    def _keys(self, role: Role, table: Table, rows: slice) -> Codes:
        from suffstat.keys.matching import tidy
        from suffstat.runtime.polars_pool import each_column

        slots = (1 << 23) // (2 + table.width * (table.width + 2))  # Of a summary in 64 MB.
        codes = encode_rows(self._columns(role, table, rows), slots)
        labels, self._groups = codes.labels, max(self._groups, len(codes.labels))
        if role in table.names.roles:
            labels = each_column(lambda column: table.cleaned(column, are_keys=True), labels)
        return relabelled(codes, tidy(labels))

    def _categories(self, role: Role, table: Table, rows: slice) -> dict[str, Codes]:
        return {name: _coded(x, table) for name, x in self._columns(role, table, rows).items()}

    def _raw(self, role: Role, table: Table, rows: slice) -> Array | pl.Series:
        column, *others = self._columns(role, table, rows).values()
        if others:
            raise InputError(f"{role.word} must be one vector")
        return column

    def batch(self, table: Table, rows: slice, convert: bool = True) -> Batch:
        """Without `convert`, the values are the table itself, which gives blocks on demand."""
        readers: dict[str, Callable[[Role, Table, slice], Any]] = {
            "numbers": self._numbers,
            "keys": self._keys,
            "categories": self._categories,
            "raw": self._raw,
        }
        batch, self._groups = Batch(table, rows.stop - rows.start, table.ndim), 0
        batch.names, batch.table, batch.before = table.names, table, self._before
        try:
            if isinstance(table, _DeviceTable | SparseTable):
                batch.values = table.values
            elif self._kind == "label":
                name: Name | None = table.names.columns[0] if table.names.columns else None
                batch.values = _coded(table.labels(name, rows), table)
            elif convert and self._converts:
                batch.values = (
                    frozen(table[rows, slice(None)]) if table.width else _no_values(batch)
                )
            played = {**table.names.roles, **self._arrays}
            batch.roles = {role: readers[role.holds](role, table, rows) for role in played}
        except CellError as error:
            raise batch.located(error) from None
        batch.rows = rows  # Only now, since the errors above count from the table's first row.
        return batch

    def _least_rows(self, table: Table) -> int:
        """A batch is as long as can be, given what must be made for each of its rows."""
        if isinstance(table, _DeviceTable | SparseTable) or table.n_rows <= 256:
            return table.n_rows
        most = max(_BATCH_CELLS * 8 // table.cell_bytes // max(table.width, 1), 256)
        if table.n_rows > 1 << 16:
            most = most if table.width == 0 or (table.copies and self._converts) else table.n_rows
            labelled = [x for x in {**table.names.roles, **self._arrays} if x.holds != "numbers"]
            samples = [self._columns(role, table, slice(0, 1 << 12)) for role in labelled]
            costs = [_coding_bytes(keys) for sample in samples for keys in sample.values()]
            cost = max(costs, default=0) if len(costs) < 2 else max(*costs, 4 * len(costs))
            given = [x for role in labelled for x in _vectors(self._arrays.get(role, range(0)))]
            if isinstance(table, PolarsTable):
                given += [table.series[x] for x in table.names.labels(self._kind)]
            if any(map(_has_nulls, given)):
                cost += 16  # They are copied, to fill the nulls in.
            if any(map(_becomes_objects, given)):
                cost = 128
            self._key_bytes = max(cost, 4)
            if cost and most > _KEY_BYTES // cost:
                most, by = _KEY_BYTES // cost, [x for x in labelled if x.holds == "keys"]
                if by and _likely_groups(self._columns(by[0], table, _SAMPLE)) > most / 32:
                    most *= 2  # As a second batch would, once the groups were known.
        return most

    def batches(self, table: Table) -> Iterator[Batch]:
        self.check_lengths(self._before + table.n_rows, at_end=False)
        step = least = self._least_rows(table)
        start = 0
        while True:
            stop = table.n_rows if table.n_rows - start <= step + step // 4 else start + step
            yield self.batch(table, slice(start, stop))
            if (start := stop) == table.n_rows:
                break
            row_bytes = self._key_bytes + table.width * table.cell_bytes
            step = max(least, self._groups * max(_ROWS_PER_GROUP, _BYTES_PER_GROUP // row_bytes))
        self._before += table.n_rows

    def finish(self) -> None:
        self.check_lengths(self._before, at_end=True)


def _likely_groups(sample: dict[str, Array | pl.Series]) -> float:
    """Among m rows of g keys that are equally likely, about m² / 2g are repeats."""
    ids = encode_rows(sample, slots=0).ids
    return len(ids) ** 2 / (2 * (len(ids) - int(ids.max())))


def _has_nulls(keys: Any) -> bool:
    """Only of a Polars Series, which knows without a search."""
    return hasattr(type(keys), "has_nulls") and bool(keys.has_nulls())


def _becomes_objects(keys: Any) -> bool:
    """Whether keys go through a Python object each on their way to being coded."""
    dtype = getattr(keys, "dtype", None)
    return isinstance(keys, list | tuple) or (isinstance(dtype, np.dtype) and dtype.kind in "OUST")


def _no_values(batch: Batch) -> Array:
    return frozen(np.empty((batch.n_rows, 0)))


def _coded(labels: Array | pl.Series, table: Table) -> Codes:
    codes = encode(labels)
    return relabelled(codes, table.cleaned(codes.labels, are_keys=False))


def _batches(data: Any, request: Request) -> Iterator[Batch]:
    if is_dask(data):
        raise InputError(
            "this call does not take a Dask collection; compute the part that it needs"
        )
    may_stay = request.kind == "rows" and not (request.on_host or request.keep)
    may_stay &= all(role.holds == "numbers" for role in request.roles)
    on_device = may_stay and is_foreign(data)
    batcher = None
    for table in [_DeviceTable(data, request)] if on_device else tables(data, request):
        batcher = batcher or Batcher(data, request, table)
        yield from batcher.batches(table)
    if batcher:
        batcher.finish()


def _whole_frame(frame: Any, request: Request) -> Batch | None:
    """A small pandas frame as its array, if all its columns are floats that the call wants."""
    import narwhals as nw

    if frame.ndim != 2 or not 0 < len(frame) * len(frame.columns) <= 1 << 16:
        return None
    header = tuple(frame.columns.tolist())
    if len(set(header)) < len(header) or any(x is not _FLOAT for x in frame.dtypes.values):
        return None
    names = choose_by_type(request, dict.fromkeys(header, nw.Float64()), frame.get, (), len(frame))
    if names.columns != header or names.roles:
        return None
    batch = Batch(frozen(frame.to_numpy()), len(frame), 2)
    batch.names = names
    return batch


def read(data: Any, request: Request) -> Iterable[Batch]:
    """The batches of `data`. A table with no rows gives one batch with none."""
    # Bare data that kernels read as it is needs none of the steps above, which would take longer
    # than a small fit.
    if request.columns is not None or request.roles or request.keep:
        return _batches(data, request)
    kind = request.kind
    if type(data) is not np.ndarray:
        is_frame = kind == "rows" and request.converts and is_pandas(data)
        if is_frame and (batch := _whole_frame(data, request)):
            return (batch,)
    elif data.dtype is _FLOAT and data.size:
        if kind == "rows" and 0 < data.ndim < 3:
            values = frozen(data if data.ndim == 2 else data[None])
            return (Batch(values, len(values), data.ndim),)
        if kind == "number" and data.ndim == 1:
            return (Batch(frozen(data[:, None]), len(data), 1),)
    elif kind == "label" and data.dtype is _INTEGER and data.ndim == 1 and len(data) <= 1 << 16:
        return (Batch(encode(data), len(data), 1),)
    return _batches(data, request)
