"""One face for data in memory: an array, or a frame of any library."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError, listing
from suffstat.io.request import Kind, Name, Names, Request, match
from suffstat.numerics.arrays import (
    KERNEL_TYPES,
    as_array,
    as_labels,
    as_numbers,
)
from suffstat.numerics.limits import EXACT_INTEGERS, TOO_LONG
from suffstat.numerics.threads import run, spans
from suffstat.summaries.indexed import by_position, is_pandas

if TYPE_CHECKING:
    import polars as pl


class Table:
    """Rows that are in memory. Blocks of them are converted only as they are asked for."""

    n_rows: int
    width: int
    ndim = 2  # Of what the user passed: 0 for a lone value, 1 for a vector.
    names = Names()
    locate: Callable[[int], str] | None = None  # Where in a file a row is, for a message.
    share: float | None = None  # How much of that file is read.
    copies = True  # Whether a block is a copy, and so must be kept small.

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.width

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        """A block of the values, as numbers."""
        raise NotImplementedError

    def numbers(self, name: Name, rows: slice) -> Array:
        raise NotImplementedError

    def labels(self, name: Name | None, rows: slice) -> Array | pl.Series:
        raise NotImplementedError

    def original(self, rows: slice) -> pl.DataFrame:
        """These rows as the user had them, with every column."""
        raise NotImplementedError

    def cleaned(self, labels: pl.Series, are_keys: bool) -> pl.Series:
        """Distinct labels, as they were meant rather than as they were typed."""
        return labels


def _has_long_integers(series: Any) -> bool:
    """A series of integers with a null comes as floats, already rounded."""
    if isinstance(series, np.ndarray | list | tuple | float):
        return False
    import narwhals as nw

    if hasattr(series, "__arrow_c_array__"):
        import polars as pl

        series = pl.Series(series)
    column = nw.from_native(series, series_only=True, pass_through=True)
    if not isinstance(column, nw.Series) or not column.dtype.is_integer() or column.count() == 0:
        return False
    return bool(max(-int(column.min()), int(column.max())) > EXACT_INTEGERS)


def _shifted(error: CellError, rows: slice, columns: slice) -> CellError:
    column = error.column if isinstance(error.column, str) else error.column + (columns.start or 0)
    return CellError(error.problem, error.row + (rows.start or 0), column)


class ArrayTable(Table):
    """An array, a list or a series."""

    def __init__(self, data: Any, request: Request) -> None:
        request.for_array()
        name = getattr(data, "name", None)
        if isinstance(name, str) and name and request.kind != "rows":
            self.names = Names(columns=request.known.columns or (name,))
        self._kind = request.kind
        self._data: Any
        if request.kind == "label":
            self.ndim = int(
                isinstance(data, Sized)
                and not isinstance(data, str | bytes)
                and getattr(data, "ndim", 1) > 0
            )
            self._data = as_labels(data)
            self.n_rows, self.width = len(self._data), 1
            self.copies = not isinstance(self._data, np.ndarray)  # Or its codes would be as long.
            return
        array = as_array(data)
        if array.dtype.kind == "f" and _has_long_integers(data):
            raise InputError(TOO_LONG)
        self.ndim = array.ndim
        if array.ndim > 2:
            raise InputError(f"the data must have one or two dimensions, not shape {array.shape}")
        if array.ndim < 2:
            one_row = request.kind == "rows" and array.size
            array = array.reshape(1, -1) if one_row else array.reshape(-1, 1)
        self._data = array
        self.n_rows, self.width = array.shape
        self.copies = type(array) is not np.ndarray or array.dtype not in KERNEL_TYPES
        if self.width == 0:
            raise InputError(
                f"the data has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
            )
        if self.width > 1 and request.kind != "rows":
            raise InputError(f"this model takes one column, but the data has shape {array.shape}")

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        try:
            return as_numbers(self._data[block], exact=self._kind != "truth")
        except CellError as error:
            raise _shifted(error, *block) from None

    def labels(self, name: Name | None, rows: slice) -> Array | pl.Series:
        return self._data[rows]

    def original(self, rows: slice) -> pl.DataFrame:
        import polars as pl

        if self._kind == "rows":
            return pl.DataFrame({f"x{j}": x for j, x in enumerate(self[rows, slice(None)].T)})
        name = str(self.names.columns[0]) if self.names.columns else "value"
        return pl.DataFrame(
            {name: self._data[rows] if self._kind == "label" else self[rows, slice(None)][:, 0]}
        )


class FrameTable(Table):
    """A pandas, Polars or Arrow frame, by way of Narwhals."""

    def __init__(self, frame: Any, kind: Kind, names: Names) -> None:
        self.names, self._frame = names, frame
        self._columns = names.columns or ()
        self.n_rows, self.width = len(frame), len(self._columns)
        self._types = frame.schema
        self.copies = (
            self.width > 1 or kind == "label" or not _is_array(frame.get_column(self._columns[0]))
        )
        wrong = [name for name in names.numbers(kind) if not _holds_numbers(self._types[name])]
        if wrong and self.n_rows:
            found = listing({str(self._types[name].base_type()) for name in wrong})
            raise InputError(
                f"numbers are needed in {listing(wrong)}, but the type is {found}; "
                "convert the column, or choose others with columns="
            )

    def _block(self, names: Sequence[Name], rows: slice, exact: bool) -> Array:
        import narwhals as nw

        part = (
            self._frame if list(names) == self._frame.columns else self._frame[:, self._at(names)]
        )
        part = part if rows == slice(0, self.n_rows) else part[rows]
        types = [self._types[name] for name in names]
        if any(kind == nw.Object for kind in types):
            return as_numbers(np.asarray(part.to_native(), dtype=object), exact)
        alike = len(set(types)) == 1 and (types[0].is_float() or types[0].is_integer())
        if part.implementation.is_polars() and (len(names) > 1 or not alike):
            block = _side_by_side(part.to_native(), alike)
        else:
            block = (part if alike else part.select(nw.all().cast(nw.Float64))).to_numpy()
        if exact and block.dtype.kind != "i":  # The library has made floats of any integers.
            for j in (j for j, kind in enumerate(types) if kind.is_integer()):
                beyond = np.abs(block[:, j]) >= EXACT_INTEGERS
                if beyond.any():
                    raise CellError(TOO_LONG, int(beyond.argmax()), j)
        return as_numbers(block, exact)

    def _at(self, names: Sequence[Name]) -> list[int]:
        positions = {name: j for j, name in enumerate(self._types)}
        return [positions[name] for name in names]

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        rows, columns = block
        try:
            return self._block(self._columns[columns], rows, exact=True)
        except CellError as error:
            raise _shifted(error, *block) from None

    def numbers(self, name: Name, rows: slice) -> Array:
        try:
            return self._block([name], rows, exact=False)[:, 0]
        except CellError as error:
            raise CellError(error.problem, rows.start + error.row, f"column {name!r}") from None

    def labels(self, name: Name | None, rows: slice) -> Array | pl.Series:
        return as_labels(by_position(self._frame.get_column(name).to_native(), rows))

    def original(self, rows: slice) -> pl.DataFrame:
        import polars as pl

        if isinstance(native := self._frame.to_native(), pl.DataFrame):
            return native[rows]
        return pl.DataFrame({str(name): self.labels(name, rows) for name in self._types})


def _side_by_side(frame: pl.DataFrame, alike: bool) -> Array:
    """A Polars frame as an array in column order, copied on our threads."""
    import polars as pl

    columns = frame.get_columns()
    single = alike and frame.dtypes[0] == pl.Float32
    out = np.empty(frame.shape, np.float32 if single else np.float64, order="F")

    def copy(some: slice) -> None:
        for j in range(some.start, some.stop):
            out[:, j] = (columns[j] if single else columns[j].cast(float)).to_numpy()

    run(copy, spans(len(columns), (1 << 18) // max(len(frame), 1)))
    return out


def _is_array(column: Any) -> bool:
    """Whether NumPy can see a column where it lies."""
    native = column.to_native()
    if hasattr(native, "n_chunks"):
        return bool(column.dtype.is_float() and native.n_chunks() == 1 and not native.has_nulls())
    return getattr(native, "dtype", None) in KERNEL_TYPES


def _holds_numbers(kind: Any) -> bool:
    import narwhals as nw

    return bool(kind.is_numeric() or kind in (nw.Boolean, nw.Object, nw.Unknown))


def _frame_of(data: Any, request: Request) -> Any:
    """`data` as a Narwhals frame, or None if it has no named columns."""
    if isinstance(data, list | tuple | range | float | int | str) or hasattr(data, "toarray"):
        return None
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        return None
    import narwhals as nw

    if isinstance(data, dict | np.ndarray) or (
        hasattr(data, "__arrow_c_array__") and hasattr(data, "schema")
    ):
        import polars as pl

        try:
            data = pl.DataFrame(data)
        except (TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(f"the columns do not form a table: {error}") from None
    try:
        frame = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"the columns need distinct names. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def table_of(data: Any, request: Request) -> Table:
    if request.kind == "rows" and isinstance(data, list) and data and is_pandas(data[0]):
        data = sys.modules["pandas"].DataFrame(data)  # Rows of a frame, matched by their labels.
    frame = _frame_of(data, request)
    if frame is not None:
        return FrameTable(frame, request.kind, request.resolve(frame.columns, len(frame)))
    columns = request.known.columns
    if request.kind == "rows" and columns and is_pandas(data) and set(columns) & set(data.index):
        data = data[list(match(columns, list(data.index)))]  # A row of a frame.
    return ArrayTable(data, request)
