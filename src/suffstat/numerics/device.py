"""Arrays of other libraries (PyTorch, CuPy, JAX, ...), worked on where they lie.

Rows are centred a block at a time in float64, through the array API standard. Only summaries, and
one number a row, pass through the host.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError, overflow
from suffstat.numerics.gaps import Gaps, checked_weights, screen
from suffstat.numerics.jit import frozen
from suffstat.numerics.limits import EXACT_INTEGERS, TOO_LONG
from suffstat.numerics.threads import spans

_PANEL = 256  # Products are taken in panels this wide, to skip most of the upper triangle.
_CENTRINGS = 7


def is_foreign(data: object) -> bool:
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
    """Without PyTorch's record of gradients."""
    return values.detach() if hasattr(values, "detach") else values


def _float64_on(values: Any) -> Any:
    is_jax = type(values).__module__.startswith("jax")
    return sys.modules["jax"].enable_x64(True) if is_jax else nullcontext()


def to_host(values: Any) -> Array:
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
        return spans(values.shape[0], max((1 << (20 if on_host else 24)) // values.shape[1], 256))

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
        spoiled = ~to_host(xp.all(xp.isfinite(block), axis=1))
        (at,) = np.nonzero((spoiled & (weights != 0)) | np.isnan(weights))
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


def _products(on: Device, values: Any, centre: Array, weights: Array | None) -> tuple[Array, Array]:
    """Σ w (x − centre), and the like for its products with itself."""
    xp, dim = on.xp, values.shape[1]
    panels, there = spans(dim, _PANEL), on.put(centre)
    roots = None if weights is None else on.put(np.sqrt(weights)[:, None])
    sums, parts = 0.0, [0.0] * len(panels)
    for rows in on.blocks(values):
        block = on.centred(values, rows, there)
        if roots is not None:
            block = xp.where(roots[rows, :] > 0, block * roots[rows, :], xp.zeros_like(there))
        sums = sums + xp.sum(block if roots is None else block * roots[rows, :], axis=0)
        parts = [
            part + block[:, panel].T @ block[:, : panel.stop]
            for part, panel in zip(parts, panels, strict=True)
        ]
    lower = np.zeros((dim, dim))
    for part, panel in zip(parts, panels, strict=True):
        lower[panel, : panel.stop] = to_host(part)
    return to_host(sums), np.where(np.tri(dim, dtype=bool), lower, lower.T)


def device_moments(values: Any, weights: Array | None, gaps: Gaps | None) -> Array:
    """The state row of values (n, d): sums about a guess, taken again if it was poor."""
    n, skipped = values.shape[0], None
    weights = None if weights is None else checked_weights(weights, slice(0, n)).copy()
    with device_of(values) as on:
        zeros = on.put(np.zeros(values.shape[1]))
        sample = to_host(on.centred(values[:: n // 256 + 1, :], slice(None), zeros))
        middles = (np.isfinite(sample).sum(axis=0) - 1) // 2
        centre = np.sort(sample, axis=0)[middles, range(sample.shape[1])]
        centre = np.where(np.isfinite(centre), centre, 0.0)
        for _ in range(_CENTRINGS):
            weight = n if weights is None else weights.sum()
            sums, products = _products(on, values, centre, weights)
            if not np.isfinite(np.diag(products) + weight).all():
                if skipped is not None:
                    raise overflow()
                weights, skipped = np.ones(n) if weights is None else weights, 0
                for rows in on.blocks(values):
                    at = on.gappy(values, rows, weights[rows], gaps)
                    weights[rows.start + at], skipped = 0.0, skipped + len(at)
                continue
            shift, before = sums / (weight or 1.0), centre
            centre = before + shift
            if (shift * sums <= 0.75 * np.diag(products)).all():
                break
    products -= np.outer(shift, shift) * weight
    return np.concatenate(
        [[skipped or 0, weight], centre, shift - (centre - before), products.ravel()]
    )


def mapped(
    values: Any, centre: Array, matrix: Array, finish: Callable[[Any, Any], Any], shift: Array
) -> Any:
    """finish(xp, shift + matrix (row − centre)) for blocks of rows, joined on the device."""
    with device_of(values) as on:
        there, turned, added = on.put(centre), on.put(matrix.T), on.put(shift)
        parts = [
            finish(on.xp, on.centred(values, rows, there) @ turned + added)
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
