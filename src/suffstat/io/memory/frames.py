"""Frames as tables: those of Polars directly, and any other library's by way of Narwhals."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError, listing
from suffstat.io.request import Kind, Name, Names, Request
from suffstat.io.tables import Table, shifted
from suffstat.keys.label_columns import as_labels
from suffstat.keys.pandas_labels import by_position, is_pandas
from suffstat.runtime.arrays import KERNEL_TYPES, as_numbers
from suffstat.runtime.limits import EXACT_INTEGERS, TOO_LONG
from suffstat.runtime.threads import run, slices

if TYPE_CHECKING:
    import polars as pl

_MAY_HOLD_NUMBERS = ("Boolean", "Object", "Unknown", "Null")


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
    try:
        if _is_plain(column) or column.dtype.is_object():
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


def _of_arrow(table: Any, types: list[Any], exact: bool) -> Array:
    import polars as pl

    columns = [
        column if kind.is_integer() or kind.is_float() else column.cast("float64")
        for column, kind in zip(table.columns, types, strict=True)
    ]
    return _side_by_side(list(map(pl.Series, columns)), exact)


def _of_pandas(frame: Any, types: list[Any], exact: bool) -> Array:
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

    def __init__(self, frame: Any, kind: Kind, names: Names, types: dict[Name, Any]) -> None:
        self.names, self._frame, self._types = names, frame, types
        self._columns = names.columns or ()
        self.n_rows, self.width = len(frame), len(self._columns)
        wrong = {
            name: word
            for name in names.numbers(kind)
            if not types[name].is_numeric()
            and (word := types[name].base_type().__name__) not in _MAY_HOLD_NUMBERS
        }
        if wrong and self.n_rows:
            found = listing(set(wrong.values()))
            raise InputError(
                f"numbers are needed in {listing(wrong)}, but the type is {found}; "
                "convert the column, or choose others with columns="
            )
        self._is_vector = self.width == 1 and kind != "label"

    def _block(self, names: Sequence[Name], rows: slice, exact: bool) -> Array:
        raise NotImplementedError

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        rows, columns = block
        try:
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
        used = names.used(kind)
        self._series: dict[Any, pl.Series] = {name: frame.get_column(str(name)) for name in used}
        super().__init__(frame, kind, names, {name: x.dtype for name, x in self._series.items()})

    @property
    def copies(self) -> bool:
        column = self._series[self._columns[0]]
        in_place = _is_plain(column) and column.n_chunks() == 1 and not column.has_nulls()
        return not (self._is_vector and in_place)

    def _block(self, names: Sequence[Name], rows: slice, exact: bool) -> Array:
        return _side_by_side([self.labels(name, rows) for name in names], exact)

    def labels(self, name: Name | None, rows: slice) -> pl.Series:
        start, stop, _ = rows.indices(self.n_rows)
        return self._series[name].slice(start, stop - start)

    def original(self, rows: slice) -> pl.DataFrame:
        frame: pl.DataFrame = self._frame[rows]
        return frame


class NarwhalsTable(FrameTable):
    def __init__(self, frame: Any, kind: Kind, names: Names) -> None:
        super().__init__(frame, kind, names, frame.schema)

    @property
    def copies(self) -> bool:
        column = self._frame.get_column(self._columns[0]).to_native()
        if hasattr(column, "num_chunks"):  # Arrow
            in_place = (
                column.num_chunks == 1
                and column.null_count == 0
                and self._types[self._columns[0]].is_float()
            )
        else:
            in_place = getattr(column, "dtype", None) in KERNEL_TYPES
        return not (self._is_vector and in_place)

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


def _as_polars(data: Any) -> pl.DataFrame:
    import polars as pl

    try:
        return pl.DataFrame(data)
    except (TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the columns do not form a table: {error}") from None


def frame_table(data: Any, request: Request) -> Table | None:
    """None if `data` has no named columns."""
    if isinstance(data, list | tuple | range | float | int | str) or hasattr(data, "toarray"):
        return None
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        return None
    is_record_batch = hasattr(data, "__arrow_c_array__") and hasattr(data, "schema")
    if isinstance(data, dict | np.ndarray) or is_record_batch:
        data = _as_polars(data)
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame):
        return PolarsTable(data, request.kind, request.resolve(data.columns, len(data)))
    import narwhals as nw

    try:
        frame = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"the columns need distinct names. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        if not request.keep:  # So that its source can skip the other columns.
            header = frame.collect_schema().names()
            used = request.resolve(header).used(request.kind)
            frame = frame.select(nw.nth([j for j, name in enumerate(header) if name in used]))
        return frame_table(frame.collect().to_native(), request)
    if not isinstance(frame, nw.DataFrame):
        return None
    return NarwhalsTable(frame, request.kind, request.resolve(frame.columns, len(frame)))
