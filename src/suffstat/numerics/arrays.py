"""What users pass as numbers or labels, checked and put in a form that kernels take."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError, WrongTypeError
from suffstat.numerics.codes import extremes
from suffstat.numerics.device import is_foreign, to_host
from suffstat.numerics.limits import EXACT_INTEGERS, TOO_LONG

if TYPE_CHECKING:
    import polars as pl

KERNEL_TYPES = frozenset(
    map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"])
)


def is_missing(value: object) -> bool:
    if value is None or value is np.ma.masked:
        return True
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return True
    return isinstance(value, float | np.floating) and value != value


def as_array(data: object, name: str = "the data") -> Array:
    """`data` as an array of any type, not copied if it is one."""
    if isinstance(data, np.ndarray):
        return data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    if hasattr(data, "toarray"):
        raise InputError("sparse data is not supported; pass its rows as batches of .toarray()")
    if is_foreign(data):
        return to_host(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{name} must have rows of one length: {error}") from None
    if array.dtype.kind == "U":  # One text has made text of all the numbers.
        return np.asarray(data, dtype=object)
    # Beside a float, NumPy rounds a long integer without a word.
    floats = isinstance(data, list | tuple) and array.dtype == np.float64
    if floats and np.fmax.reduce(np.abs(array), axis=None, initial=0.0) >= EXACT_INTEGERS:
        return np.asarray(data, dtype=object)
    return array


def _cell(array: Array, flat_index: Array | int) -> tuple[int, int]:
    row, column = divmod(int(flat_index), array.shape[-1] if array.ndim > 1 else 1)
    return row, column


def _from_objects(array: Array, exact: bool) -> Array:
    cells, longest = array.ravel().tolist(), EXACT_INTEGERS if exact else 10**308
    for index, cell in enumerate(cells):
        if type(cell) is float:
            continue
        if is_missing(cell):
            cells[index] = np.nan
        elif isinstance(cell, str | bytes | complex):
            raise CellError(f"{cell!r} is not a number", *_cell(array, index))
        elif isinstance(cell, int | np.integer) and abs(int(cell)) > longest:
            raise CellError(TOO_LONG, *_cell(array, index))
    try:
        return np.array(list(map(float, cells))).reshape(array.shape)
    except TypeError as error:
        raise WrongTypeError(f"a value is not a number: {error}") from None


def as_numbers(array: Array, exact: bool = True) -> Array:
    """An array of a type that kernels read, with NaN for gaps; the same array if it is one.

    With `exact`, integers that float64 would round are refused.
    """
    if isinstance(array, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(array), np.nan, as_numbers(array.filled(0), exact))
    kind = array.dtype.kind
    if kind in "OUST":
        return _from_objects(array.astype(object, copy=False), exact)
    if kind not in "fiub":
        lead = "Complex data not supported: " * (kind == "c")
        raise InputError(f"{lead}expected real numbers, not values of type {array.dtype}")
    if kind == "b":
        return array.view(np.uint8)
    if array.dtype not in KERNEL_TYPES:
        array = array.astype(np.float64 if kind == "f" else array.dtype.newbyteorder("="))
    if exact and kind != "f" and array.itemsize == 8 and array.size:
        threaded = array.size > 1 << 16 and array.flags.forc
        low, high = extremes(array.ravel("K")) if threaded else (array.min(), array.max())
        if low < -EXACT_INTEGERS or high > EXACT_INTEGERS:
            beyond = (array < -EXACT_INTEGERS) | (array > EXACT_INTEGERS)
            raise CellError(TOO_LONG, *_cell(array, beyond.argmax()))
    return array


def as_floats(data: object, name: str) -> Array:
    """A parameter or an argument as float64, not copied if it is so already."""
    try:
        return np.asarray(as_numbers(as_array(data, name), exact=False), dtype=np.float64)
    except CellError as error:
        raise InputError(f"{name} must be numeric: {error.problem}") from None


_RULES: dict[str, Callable[[Array], Array]] = {
    "finite": np.isfinite,
    "positive and finite": lambda x: (x > 0) & (x < np.inf),
    "finite and not negative": lambda x: (x >= 0) & (x < np.inf),
    "a whole number of 0 or more": lambda x: (x >= 0) & (x < np.inf) & (x == np.floor(x)),
    "between 0 and 1": lambda x: (x >= 0) & (x <= 1),
    "strictly between 0 and 1": lambda x: (x > 0) & (x < 1),
    "above 0 and at most 1": lambda x: (x > 0) & (x <= 1),
}


def checked(data: object, name: str, rule: str = "finite", ndim: int = 0) -> Array:
    """A float64 copy of a parameter of `ndim` dimensions or more, whose values obey `rule`."""
    array = as_floats(data, name).copy()
    if array.ndim < ndim or 0 in array.shape[array.ndim - ndim :]:
        kind = "vector" if ndim == 1 else "matrix"
        raise InputError(f"{name} must be a {kind}, but its shape is {array.shape}")
    valid = _RULES[rule](array)
    if not valid.all():
        raise InputError(f"{name} must be {rule}, not {array[~valid][0]:g}")
    return array


def positive(data: object, name: str, ndim: int = 0) -> Array:
    return checked(data, name, "positive and finite", ndim)


def single(data: object, name: str, rule: str = "finite") -> float:
    """One number that obeys `rule`."""
    array = checked(data, name, rule)
    if array.ndim:
        raise InputError(f"{name} must be one number, but its shape is {array.shape}")
    return float(array)


def checked_level(level: object) -> float:
    return single(level, "level", "strictly between 0 and 1")


def _series_of(items: list[Any]) -> pl.Series:
    import polars as pl

    kinds = set(map(type, items))
    if not kinds <= {str, int, bool, type(None)}:
        items = [
            None if is_missing(x) else x.item() if isinstance(x, np.generic) else x for x in items
        ]
        kinds = set(map(type, items))
    kinds.discard(type(None))
    if len(kinds) <= 1 and not kinds & {tuple, list, dict}:
        try:
            return pl.Series(items)
        except (TypeError, OverflowError):  # Labels that Polars has no type for.
            pass
    return pl.Series(items, dtype=pl.Object)


def as_labels(data: Any) -> Array | pl.Series:
    """One label a row, as a vector of integers or a Series: the two things that `encode` takes."""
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
    if data.dtype.kind == "M":
        fine = np.datetime_data(data.dtype)[0] in ("D", "ms", "us", "ns")
        return pl.Series(data.ravel() if fine else data.ravel().astype("datetime64[us]"))
    if type(data) is np.ndarray and data.dtype in ("f8", "f4", "?"):
        return pl.Series(data.ravel())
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
