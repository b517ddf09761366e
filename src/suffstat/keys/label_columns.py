"""What users pass as keys or categories, as a type that `encode` takes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.keys.hash_table import number_fixed_texts
from suffstat.keys.identity import python_value
from suffstat.runtime.arrays import is_missing
from suffstat.runtime.devices import to_host

if TYPE_CHECKING:
    import polars as pl


def _series_of(items: list[Any]) -> pl.Series:
    import polars as pl

    kinds = set(map(type, items))
    if not kinds <= {str, int, bool, type(None)}:
        items = [None if is_missing(x) else python_value(x) for x in items]
        kinds = set(map(type, items))
    kinds.discard(type(None))
    if len(kinds) <= 1 and not kinds & {tuple, list, dict}:
        try:
            return pl.Series(items)
        except (TypeError, OverflowError):  # Labels that Polars has no type for.
            pass
    return pl.Series(items, dtype=pl.Object)


def as_labels(data: Any) -> Array | pl.Series:
    """One label a row, as a vector of integers or a Series."""
    data = to_host(data)
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1] == 1:
        data = np.asanyarray(data)[:, 0]
    if type(data) is np.ndarray and data.ndim == 1 and data.dtype.kind in "iu":
        return data if data.dtype.isnative else data.astype(data.dtype.newbyteorder("="))
    import polars as pl

    if isinstance(data, pl.Series):
        return data
    if isinstance(data, list | tuple | range):
        if len(data) and isinstance(data[0], list | np.ndarray):
            return as_labels(np.array(data, dtype=object))
        return _series_of(list(data))
    if not isinstance(data, np.ndarray):
        return _from_foreign(data)
    if data.ndim > 1:
        raise InputError(f"expected one label a row, but the shape is {data.shape}")
    if (kind := data.dtype.kind) in "Mm":  # Polars has few units, and ignores the 7 of "7D".
        unit = np.datetime_data(data.dtype)[0]
        unit = unit if unit in ("ms", "ns") or kind + unit == "MD" else "us"
        times = np.ma.filled(data, data.dtype.type("NaT")).ravel()
        return pl.Series(times.astype(f"{kind}8[{unit}]", copy=False))
    if data.dtype in ("f8", "f4", "f2"):
        return pl.Series(np.ma.filled(data, np.nan).ravel())
    if type(data) is np.ndarray and kind == "b":
        return pl.Series(data.ravel())
    if type(data) is np.ndarray and kind in "US" and data.size > 1000:
        ids, firsts = number_fixed_texts(data)  # Only the distinct ones become Python objects.
        return _series_of(data[firsts].tolist())[ids]
    return _series_of(data.ravel().tolist())


def _from_foreign(data: Any) -> Array | pl.Series:
    """A pandas or Arrow column, or else a lone label."""
    import polars as pl

    if not hasattr(data, "__array__") or isinstance(data, np.generic):
        return (
            as_labels(np.array([data])) if isinstance(data, np.datetime64) else _series_of([data])
        )
    dtype = getattr(data, "dtype", None)
    values = getattr(getattr(dtype, "categories", None), "dtype", dtype)
    # Polars would turn pandas' intervals into structs, and its periods into bare integers.
    if not isinstance(dtype, np.dtype) and not str(values).startswith(("interval", "period")):
        try:
            return pl.Series(data)
        except (ImportError, TypeError, ValueError, pl.exceptions.PolarsError):
            pass  # A type of pandas' own, or no pyarrow: go by way of Python objects.
    return as_labels(np.asarray(data))
