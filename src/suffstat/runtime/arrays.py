"""What users pass as numbers or labels, checked and put in a form that kernels take."""

import sys

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError, WrongTypeError
from suffstat.runtime.compiling import frozen, kernel
from suffstat.runtime.devices import is_foreign, to_host
from suffstat.runtime.limits import EXACT_INTEGERS, TOO_LONG
from suffstat.runtime.threads import run, slices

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
    rows = data if isinstance(data, list | tuple) and array.ndim > 1 else ()
    if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, rows))):
        return np.ma.stack(rows)  # `asarray` has dropped their masks.
    if array.dtype.kind == "U":  # Given one text, NumPy turns the numbers into text too.
        return np.asarray(data, dtype=object)
    # Beside a float, NumPy rounds a long integer silently.
    floats = isinstance(data, list | tuple) and array.dtype == np.float64
    if floats and np.fmax.reduce(np.abs(array), axis=None, initial=0.0) >= EXACT_INTEGERS:
        return np.asarray(data, dtype=object)
    return array


def _cell(array: Array, flat_index: int | np.integer) -> tuple[int, int]:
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


@kernel
def _extremes(values: Array) -> tuple[int, int]:
    low = high = values[0]
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high


def extremes(values: Array) -> tuple[int, int]:
    """The least and the greatest of a non-empty vector of integers, in one pass."""
    values = frozen(values)
    if len(values) <= 1 << 20:
        return _extremes(values)
    found = run(lambda rows: _extremes(values[rows]), slices(len(values), 1 << 20))
    return min(low for low, _ in found), max(high for _, high in found)
