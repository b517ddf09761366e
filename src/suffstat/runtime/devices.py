"""Arrays of other libraries (PyTorch, CuPy, JAX, ...), processed on their own device.

Rows are centred a block at a time in float64, through the array API standard. Only summaries, and
one number a row, pass through the host.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import Gaps, screen
from suffstat.runtime.limits import EXACT_INTEGERS, TOO_LONG
from suffstat.runtime.threads import slices


def is_foreign(data: object) -> bool:
    """Whether it is an array of another library than NumPy, perhaps on a GPU."""
    return (
        hasattr(data, "__dlpack__")
        and not isinstance(data, np.ndarray)
        and not hasattr(data, "__arrow_c_array__")
    )


def _namespace(values: Any) -> Any:
    try:
        from array_api_compat import array_namespace
    except ImportError:
        raise InputError(f"a {type(values).__name__} needs the 'gpu' extra of suffstat") from None
    return array_namespace(values)


def detached(values: Any) -> Any:
    """The same values, without PyTorch's record of gradients."""
    return values.detach() if hasattr(values, "detach") else values


def _float64_on(values: Any) -> Any:
    is_jax = type(values).__module__.startswith("jax")
    return sys.modules["jax"].enable_x64(True) if is_jax else nullcontext()


def to_host(values: Any) -> Array:
    """A foreign array as NumPy's. Anything else is returned as it is."""
    if not is_foreign(values):
        return values
    values = detached(values)
    if "float16" in str(values.dtype):  # NumPy has no bfloat16.
        values = (xp := _namespace(values)).astype(values, xp.float32)
    with _float64_on(values):  # Or JAX would round to float32 on the way.
        return np.from_dlpack(values, device="cpu")


class Device:
    """One array's library and device, with float64 switched on."""

    def __init__(self, values: Any) -> None:
        from array_api_compat import device

        self.xp, self.device = _namespace(values), device(values)

    def put(self, array: Array) -> Any:
        try:
            placed = self.xp.asarray(np.array(array, dtype=np.float64), device=self.device)
        except (TypeError, ValueError):
            placed = None
        if placed is None or placed.dtype != self.xp.float64:
            raise InputError(
                f"{self.device} has no float64, which exact results need; move the data to the CPU"
            )
        return placed

    def blocks(self, values: Any) -> list[slice]:
        on_host = values.__dlpack_device__()[0] == 1
        return slices(values.shape[0], max((1 << (20 if on_host else 24)) // values.shape[1], 256))

    def centred(self, values: Any, rows: slice, centre: Any) -> Any:
        xp, block = self.xp, values[rows, ...]
        if block.dtype not in (xp.float32, xp.float64):
            if xp.isdtype(block.dtype, "complex floating"):
                raise InputError(f"expected real numbers, not values of type {block.dtype}")
            whole, block = xp.isdtype(block.dtype, "integral"), xp.astype(block, xp.float64)
            if whole and xp.max(xp.abs(block)) >= EXACT_INTEGERS:
                raise InputError(TOO_LONG)
        return block - centre

    def gappy(self, values: Any, rows: slice, weights: Array, gaps: Gaps | None) -> Array:
        """The positions, within `rows`, of those with a gap. An infinity is an error."""
        xp, block = self.xp, values[rows, ...]
        not_finite = ~to_host(xp.all(xp.isfinite(block), axis=1))
        (at,) = np.nonzero((not_finite & (weights != 0)) | np.isnan(weights))
        if len(at):
            taken = to_host(xp.take(block, xp.asarray(at, device=self.device), axis=0))
            try:
                screen(frozen(taken.astype(np.float64)), weights[at], 0, gaps)
            except CellError as error:
                raise CellError(
                    error.problem, rows.start + int(at[error.row]), error.column
                ) from None
        return at


@contextmanager
def device_of(values: Any) -> Iterator[Device]:
    _namespace(values)
    with _float64_on(values), np.errstate(all="ignore"):
        yield Device(values)


def mapped(
    values: Any, centre: Array, matrix: Array, finish: Callable[[Any, Any], Any], shift: Array
) -> Any:
    """finish(xp, shift + matrix (row − centre)) for blocks of rows, joined on the device."""
    with device_of(values) as on:
        origin, transposed, offset = on.put(centre), on.put(matrix.T), on.put(shift)
        parts = [
            finish(on.xp, on.centred(values, rows, origin) @ transposed + offset)
            for rows in on.blocks(values)
        ]
        result = on.xp.concat(parts)
        if not on.xp.all(on.xp.isfinite(result)):
            for rows in on.blocks(values):
                on.gappy(values, rows, np.ones(rows.stop - rows.start), None)
        return result


def like(values: Any, result: Array) -> Any:
    """A result as the same kind of array as `values`, on the same device."""
    with device_of(values) as on:
        return on.put(result) if isinstance(result, np.ndarray | np.generic) else result
