"""Frames as tables: those of Polars directly, and any other library's by way of Narwhals."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError, listing
from suffstat.io.memory.columns import (
    ColumnType,
    arrow_index,
    choose_by_type,
    item_of,
    list_lengths,
)
from suffstat.io.request import Kind, Name, Names, Request
from suffstat.io.tables import Table, shifted
from suffstat.keys.label_columns import as_labels
from suffstat.keys.pandas_labels import by_position, check_in_step, is_pandas
from suffstat.runtime.arrays import KERNEL_TYPES, as_numbers
from suffstat.runtime.limits import EXACT_INTEGERS, TOO_LONG
from suffstat.runtime.threads import run, slices

if TYPE_CHECKING:
    import narwhals as nw
    import polars as pl

_MAY_HOLD_NUMBERS = ("Boolean", "Object", "Null")
_ARROW_NUMBERS = ("null", "halffloat", "decimal")


def _refuse_rounded(floats: Array, column: int) -> None:
    """For integers that a library has made floats of."""
    if (beyond := np.abs(floats) >= EXACT_INTEGERS).any():
        raise CellError(TOO_LONG, int(beyond.argmax()), column)


def _is_plain(column: pl.Series) -> bool:
    """Whether NumPy has the type of a Series."""
    import polars as pl

    kind = column.dtype
    if kind in (pl.Float64, pl.Float32):
        return True
    return kind.is_integer() and kind not in (pl.Int128, pl.UInt128) and not column.has_nulls()


def _vector(column: pl.Series, position: int, exact: bool) -> Array:
    """Not a copy, if the Series lies in one piece and NumPy has its type."""
    import polars as pl

    try:
        is_truth = column.dtype == pl.Boolean and not column.has_nulls()
        if is_truth or _is_plain(column) or column.dtype.is_object():
            return as_numbers(column.to_numpy(), exact)
        floats = column.cast(float).to_numpy()
        if exact and column.dtype.is_integer():
            _refuse_rounded(floats, position)
        return floats
    except CellError as error:
        raise CellError(error.problem, error.row, position) from None


def _side_by_side(columns: Sequence[pl.Series], exact: bool) -> Array:
    """As an array in column order, copied on our threads."""
    import polars as pl

    if len(columns) == 1:
        return _vector(columns[0], 0, exact)[:, None]
    single = all(column.dtype == pl.Float32 for column in columns)
    out = np.empty((len(columns[0]), len(columns)), np.float32 if single else float, order="F")

    def copy(some: slice) -> None:
        for j in range(some.start, some.stop):
            out[:, j] = _vector(columns[j], j, exact)

    run(copy, slices(len(columns), (1 << 18) // max(len(out), 1)))
    return out


def _items(lists: pl.Series, length: int) -> Array:
    """A column of lists as an array with a row for each. A null list is a row of gaps."""
    import polars as pl

    if isinstance(lists.dtype, pl.Array) and lists.dtype.size != length:
        lists = lists.arr.to_list()
    if lists.dtype != pl.Array:
        if (wrong := lists.list.len() != length).any():
            row = int(wrong.arg_true()[0])
            raise CellError(f"this list has {len(lists[row])} items, not {length}", row)
        lists = lists.list.to_array(length)
    return lists.to_numpy()


def _of_arrow(table: Any, types: list[ColumnType], exact: bool) -> Array:
    import polars as pl

    columns = [
        column if kind.is_integer() or kind.is_float() else column.cast("float64")
        for column, kind in zip(table.columns, types, strict=True)
    ]
    return _side_by_side(list(map(pl.Series, columns)), exact)


def _of_pandas(frame: Any, types: list[ColumnType], exact: bool) -> Array:
    kinds = set(frame.dtypes)
    if np.dtype(object) in kinds:
        return as_numbers(frame.to_numpy(object), exact)
    if len(kinds) == 1 and kinds <= KERNEL_TYPES:
        return as_numbers(frame.to_numpy(), exact)
    block = frame.to_numpy(np.float64, na_value=np.nan)
    for j, kind in enumerate(types):
        if exact and kind.is_integer():
            _refuse_rounded(block[:, j], j)
    return block


class FrameTable(Table):
    """Named columns. A subclass converts blocks of them."""

    def __init__(
        self, n_rows: int, kind: Kind, names: Names, types: Mapping[Any, ColumnType]
    ) -> None:
        self.names, self._types, self._columns = names, types, names.columns or ()
        self.n_rows, self.width = n_rows, len(self._columns)
        self._lists = list_lengths(names, types)
        wrong = {
            name: word
            for name in names.numbers(kind)
            if name in types
            and not types[name].is_numeric()
            and (word := self._type_name(name)) not in _MAY_HOLD_NUMBERS
        }
        if wrong and self.n_rows:
            found = listing(set(wrong.values()))
            raise InputError(
                f"numbers are needed in {listing(wrong)}, but the type is {found}; "
                "convert the column, or choose others with columns="
            )
        self._is_vector = self.width == 1 and kind != "label" and not self._lists

    def _type_name(self, name: Name) -> str:
        return type(self._types[name]).__name__

    def _block(self, names: Sequence[Name], rows: slice, exact: bool) -> Array:
        raise NotImplementedError

    def _list_column(self, name: Name, rows: slice) -> pl.Series:
        raise NotImplementedError

    def _with_items(self, names: Sequence[Name], rows: slice) -> Array:
        blocks: list[Array] = []
        items = {name: item_of(str(name)) for name in names if name not in self._types}
        for source, run_of_names in groupby(names, lambda x: (item := items.get(x)) and item[1]):
            some = list(run_of_names)
            try:
                if source is None:
                    blocks.append(self._block(some, rows, exact=True))
                else:
                    block = _items(self._list_column(source, rows), self._lists[source])
                    places = [int(item[2]) for x in some if (item := items[x])]
                    blocks.append(as_numbers(block.take(places, axis=1)))
            except CellError as error:
                raise shifted(error, slice(0), slice(names.index(some[0]), None)) from None
        return np.hstack(blocks) if len(blocks) > 1 else blocks[0]

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        rows, columns = block
        try:
            if self._lists:
                return self._with_items(self._columns[columns], rows)
            return self._block(self._columns[columns], rows, exact=True)
        except CellError as error:
            raise shifted(error, *block) from None

    def numbers(self, name: Name, rows: slice) -> Array:
        try:
            return self._block([name], rows, exact=False)[:, 0]
        except CellError as error:
            raise CellError(error.problem, rows.start + error.row, f"column {name!r}") from None


class PolarsTable(FrameTable):
    """Narwhals would serve, but would take longer than a small batch does."""

    def __init__(self, frame: pl.DataFrame, kind: Kind, names: Names) -> None:
        self.frame, used = frame, {*names.used(kind), *list_lengths(names, frame.columns)}
        self.series: dict[Any, pl.Series] = {
            x: frame.get_column(x) for x in frame.columns if x in used
        }
        super().__init__(
            len(frame), kind, names, {name: x.dtype for name, x in self.series.items()}
        )

    @property
    def copies(self) -> bool:
        if not self._is_vector:
            return True
        column = self.series[self._columns[0]]
        return not _is_plain(column) or column.n_chunks() > 1 or column.has_nulls()

    @property
    def cell_bytes(self) -> int:
        is_truth = self._is_vector and self._type_name(self._columns[0]) == "Boolean"
        return 1 if is_truth and not self.series[self._columns[0]].has_nulls() else 8

    def _block(self, names: Sequence[Name], rows: slice, exact: bool) -> Array:
        return _side_by_side([self.labels(name, rows) for name in names], exact)

    def labels(self, name: Name | None, rows: slice) -> pl.Series:
        start, stop, _ = rows.indices(self.n_rows)
        return self.series[name].slice(start, stop - start)

    _list_column = labels

    def original(self, rows: slice) -> pl.DataFrame:
        return self.frame[rows]


class NarwhalsTable(FrameTable):
    def __init__(self, frame: Any, request: Request, index: list[str]) -> None:
        self._frame, types = frame, frame.schema
        names = choose_by_type(
            request, types, lambda x: first_value(frame.get_column(x)), index, len(frame)
        )
        super().__init__(len(frame), request.kind, names, types)

    def _type_name(self, name: Name) -> str:
        """Narwhals does not know the complex, sparse, period and interval types."""
        word, column = super()._type_name(name), self._frame.get_column(name).to_native()
        if is_pandas(column) and column.dtype == object and column.isna().all():
            return "Null"  # Narwhals takes a column of None for text.
        if word != "Unknown":
            return word
        if not is_pandas(column):
            return "Object" if str(column.type).startswith(_ARROW_NUMBERS) else str(column.type)
        is_number = column.dtype.kind in "fiub" or str(column.dtype).startswith(_ARROW_NUMBERS)
        return "Object" if is_number else str(column.dtype)

    def _list_column(self, name: Name, rows: slice) -> pl.Series:
        import polars as pl

        lists = by_position(self._frame.get_column(name).to_native(), rows)
        try:
            return pl.Series(lists).cast(pl.List(pl.Float64))
        except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{name!r} must hold lists of numbers: {error}") from None

    @property
    def copies(self) -> bool:
        if not self._is_vector:
            return True
        column = self._frame.get_column(self._columns[0]).to_native()
        if hasattr(column, "num_chunks"):  # Arrow
            in_place = (
                column.num_chunks == 1
                and column.null_count == 0
                and self._types[self._columns[0]].is_float()
            )
        else:
            in_place = getattr(column, "dtype", None) in KERNEL_TYPES
        return not in_place

    def _block(self, names: Sequence[Name], rows: slice, exact: bool) -> Array:
        part, types = self._frame, [self._types[name] for name in names]
        if list(names) != list(self._types):
            positions = {name: j for j, name in enumerate(self._types)}
            part = part[:, [positions[name] for name in names]]
        native = (part if rows == slice(0, self.n_rows) else part[rows]).to_native()
        return (_of_pandas if is_pandas(native) else _of_arrow)(native, types, exact)

    def labels(self, name: Name | None, rows: slice) -> Array | pl.Series:
        return as_labels(by_position(self._frame.get_column(name).to_native(), rows))

    def original(self, rows: slice) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame({str(name): self.labels(name, rows) for name in self._types})


def first_value(column: pl.Series | nw.Series[Any]) -> object:
    """The first that is not null, as Python's own type."""
    some = column.head(1) if column.head(1).null_count() == 0 else column.drop_nulls().head(1)
    return next(iter(some.to_list()), None)


def _as_column(values: object) -> object:
    """Polars alone refuses [1, 2.5] and datetime64[s], and overlooks a mask."""
    import polars as pl

    if isinstance(values, list | tuple):
        try:
            return pl.Series(values)
        except (TypeError, OverflowError, pl.exceptions.PolarsError):
            if not any(isinstance(value, list) for value in values):
                return as_labels(values)
            return pl.Series(values, dtype=pl.List(pl.Float64), strict=False)
    return as_labels(values) if getattr(values, "ndim", 0) == 1 else values


def as_polars(data: Any) -> pl.DataFrame:
    """A dict of columns, an array of records or an Arrow batch."""
    import polars as pl

    if isinstance(data, np.ndarray):
        data = {name: np.atleast_1d(data[name]) for name in data.dtype.names or ()}
    try:
        if isinstance(data, dict):
            check_in_step(**{f"column {name!r}": column for name, column in data.items()})
            data = {name: _as_column(values) for name, values in data.items()}
        return pl.DataFrame(data)
    except (TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the columns do not form a table: {error}") from None


def frame_table(data: Any, request: Request) -> Table | None:
    """None if `data` has no named columns."""
    if isinstance(data, list | tuple | range | float | int | str) or hasattr(data, "toarray"):
        return None
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        return None
    index = arrow_index(data)
    is_record_batch = hasattr(data, "__arrow_c_array__") and hasattr(data, "schema")
    if isinstance(data, dict | np.ndarray) or is_record_batch:
        data = as_polars(data)
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame):
        types = dict(zip(data.columns, data.dtypes, strict=True))
        names = choose_by_type(request, types, lambda x: first_value(data[x]), index, len(data))
        return PolarsTable(data, request.kind, names)
    import narwhals as nw

    try:
        frame = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"the columns need distinct names. {error}") from None
    if isinstance(frame, nw.LazyFrame):  # Of Spark or Ibis, which is collected whole.
        if not request.keep:
            header = frame.collect_schema().names()
            used = request.resolve(header, None, header).used(request.kind)
            frame = frame.select(nw.nth([j for j, name in enumerate(header) if name in used]))
        return frame_table(frame.collect().to_native(), request)
    if not isinstance(frame, nw.DataFrame):
        return None
    return NarwhalsTable(frame, request, index)
