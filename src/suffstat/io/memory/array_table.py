"""An array, a list or a series as a table."""

from __future__ import annotations

from collections.abc import Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.io.request import Name, Names, Request
from suffstat.io.tables import Table, shifted
from suffstat.keys.label_columns import as_labels
from suffstat.runtime.arrays import KERNEL_TYPES, as_array, as_numbers
from suffstat.runtime.limits import EXACT_INTEGERS, TOO_LONG

if TYPE_CHECKING:
    import polars as pl

_VIEWED_TYPES = {*KERNEL_TYPES, np.dtype(bool)}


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
        if self.width == 0:
            raise InputError(
                f"the data has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
            )
        if self.width > 1 and request.kind != "rows":
            raise InputError(f"this model takes one column, but the data has shape {array.shape}")

    @property
    def copies(self) -> bool:
        return type(self._data) is not np.ndarray or self._data.dtype not in _VIEWED_TYPES

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        try:
            return as_numbers(self._data[block], exact=self._kind != "truth")
        except CellError as error:
            raise shifted(error, *block) from None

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
