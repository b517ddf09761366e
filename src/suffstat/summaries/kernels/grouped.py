"""The moments of rows with groups: each row is added to the state of its group."""

import numpy as np

from suffstat._types import Array
from suffstat.linalg.centring import never_zero
from suffstat.runtime.compiling import inlined, kernel
from suffstat.runtime.intrinsics import prefetch
from suffstat.summaries.kernels.states import (
    MISSING,
    ORIGIN,
    WEIGHT,
    add_states,
    blend,
    offsets,
    state_size,
    two_sum,
)

__all__ = ["ORIGIN", "WEIGHT", "add_rows", "add_states", "add_values", "finish_sums", "state_size"]

# While one column is being added, its remainder and scatter hold plain sums about the origin.
_SUM, _SQUARES = offsets.__wrapped__(1)  # type: ignore[attr-defined]


@inlined
def _sums_to_state(states: Array, g: int | np.uint64) -> None:
    total, squares = states[g, _SUM], states[g, _SQUARES]
    shift = total / states[g, WEIGHT] if total else 0.0
    states[g, ORIGIN], states[g, _SUM] = two_sum(states[g, ORIGIN], shift)
    states[g, _SQUARES] = never_zero(squares - total * shift, squares)


@inlined
def _state_to_sums(states: Array, g: np.uint64) -> None:
    states[g, _SQUARES] += states[g, WEIGHT] * states[g, _SUM] ** 2
    states[g, _SUM] *= states[g, WEIGHT]


@kernel
def finish_sums(states: Array) -> None:
    for g in range(np.uint64(len(states))):
        _sums_to_state(states, g)


@inlined
def _magnitude(weight: float) -> np.uint64:
    """This changes as a weight leaves 0, and as it reaches 32, 512, 8192, ... or 2, 1/8, ..."""
    return (np.float64(weight * 0.0625).view(np.uint64) >> np.uint64(54)) - np.uint64(weight == 0)


@kernel
def add_values(values: Array, weights: Array, codes: Array, low: int, states: Array) -> int:
    """Add one column to sums for the groups codes − low. Returns the count of unusable rows.

    The sums are about an origin, which moves to the mean each time that a group's weight has grown
    sixteenfold, so they cancel by that much at most. `finish_sums` must follow the last call.
    """
    skipped, beyond_cache = 0, len(states) > 1 << 14
    for i in range(len(values)):
        if beyond_cache:
            coming = codes[min(i + 24, len(codes) - 1)] - low
            address = np.uint64(states.ctypes.data) + np.uint64(states.strides[0] * coming)
            prefetch(address + np.uint64(8 * WEIGHT))
            prefetch(address + np.uint64(8 * _SQUARES))
        g, value = np.uint64(codes[i] - low), np.float64(values[i, 0])
        new, old = weights[i] if len(weights) else 1.0, states[g, WEIGHT]
        step, total = value - states[g, ORIGIN], old + new
        origin_stays = _magnitude(total) == _magnitude(old) or (old == 1 and new == 1)
        if origin_stays and abs(step) < np.inf:
            states[g, WEIGHT] = total
            states[g, _SUM] += new * step
            states[g, _SQUARES] += never_zero(new * step * step, new * step)
        elif new == 0:
            continue
        elif value * 0.0 + new * 0.0 != 0:  # One of them is NaN or infinite.
            states[g, MISSING] += 1
            skipped += 1
        elif old == 0:
            states[g, WEIGHT], states[g, ORIGIN] = new, value
        else:
            _sums_to_state(states, g)
            states[g, ORIGIN], states[g, _SUM], step = blend(
                states[g, ORIGIN], states[g, _SUM], value, 0.0, new / total, old / total
            )
            states[g, WEIGHT] = total
            states[g, _SQUARES] += never_zero(step * (step * (old * (new / total))), step)
            _state_to_sums(states, g)
    return skipped


@kernel
def add_rows(values: Array, weights: Array, codes: Array, low: int, states: Array) -> int:
    """As `add_values`, for several columns. Each row leaves a proper state (Welford's update)."""
    dim, skipped = values.shape[1], 0
    steps, (at_remainder, at_scatter) = np.empty(dim), offsets(dim)
    for i in range(len(values)):
        g = np.uint64(codes[i] - low)
        new = weights[i] if len(weights) else 1.0
        check = new * 0.0  # It becomes NaN if any cell is NaN or infinite.
        for j in range(dim):
            check += values[i, j] * 0.0
        if check != 0 and new != 0:
            states[g, MISSING] += 1
            skipped += 1
        elif new > 0:
            old = states[g, WEIGHT]
            total = states[g, WEIGHT] = old + new
            share, kept = new / total, old / total
            root = np.sqrt(old * share)
            for j in range(dim):
                at, rest = np.uint64(ORIGIN + j), np.uint64(at_remainder + j)
                states[g, at], states[g, rest], step = blend(
                    states[g, at], states[g, rest], np.float64(values[i, j]), 0.0, share, kept
                )
                steps[j] = step * root
            for j in range(dim):
                row, step = np.uint64(at_scatter + j * dim), steps[j]
                for k in range(np.uint64(dim)):
                    states[g, row + k] += step * steps[k]
                if (step * step == 0) & (step != 0):
                    states[g, row + np.uint64(j)] += never_zero(0.0, step)
    return skipped
