"""The moments of a group as one row of floats, and the kernels that add to such rows.

A row is [rows skipped, weight, origin (d), remainder (d), scatter (d × d)]. The mean is origin +
remainder, with origin its nearest float: at a large offset, one float alone would spoil the
difference between two means.
"""

from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import inlined, kernel
from suffstat.runtime.intrinsics import prefetch

MISSING, WEIGHT, ORIGIN = 0, 1, 2


def state_size(dim: int) -> int:
    return ORIGIN + dim * (dim + 2)


@inlined
def _moved(origin: float, remainder: float) -> tuple[float, float]:
    """The same sum, as its nearest float and what is left."""
    nearest = origin + remainder
    taken = nearest - origin
    return nearest, (origin - (nearest - taken)) + (remainder - taken)


@inlined
def _blend(
    origin: float, rest: float, other: float, other_rest: float, share: float, kept: float
) -> tuple[float, float, float]:
    """The mean moved `share` of the way to another, and the gap between them. kept = 1 − share."""
    gap = (other - origin) + (other_rest - rest)
    if share > kept:  # Start from the heavier side, whose digits matter.
        origin, rest = _moved(other, other_rest - gap * kept)
    else:
        origin, rest = _moved(origin, rest + gap * share)
    return origin, rest, gap


@kernel
def add_states(target: Array, places: Array, source: Array, dim: int, fade: float) -> bool:
    """Fade target[places[i]], then add source[i] to it. False if a scatter overflows."""
    gaps = np.empty(dim)
    start, check = ORIGIN + 2 * dim, 0.0
    for i in range(len(source)):
        g = places[i]
        old, new = target[g, WEIGHT] * fade, source[i, WEIGHT]
        target[g, MISSING] += source[i, MISSING]
        if old == 0:
            for j in range(WEIGHT, target.shape[1]):
                target[g, j] = source[i, j]
            continue
        total = target[g, WEIGHT] = old + new
        share, kept = new / total, old / total
        for j in range(dim):
            at = ORIGIN + j
            target[g, at], target[g, at + dim], gaps[j] = _blend(
                target[g, at], target[g, at + dim], source[i, at], source[i, at + dim], share, kept
            )
        scale = old * share
        for j in range(dim):
            row = start + j * dim
            for k in range(dim):
                between = gaps[j] * gaps[k] * scale if new > 0 else 0.0
                target[g, row + k] = target[g, row + k] * fade + source[i, row + k] + between
            check += target[g, row + j] * 0.0 + total * 0.0
    return check == 0


@kernel
def fold_states(parts: Array, dim: int) -> bool:
    """Add parts (parts, groups, size) into parts[0], in pairs, so that rounding stays small."""
    places, finite, step = np.arange(parts.shape[1]), True, 1
    while step < len(parts):
        for left in range(0, len(parts) - step, 2 * step):
            finite &= add_states(parts[left], places, parts[left + step], dim, 1.0)
        step *= 2
    return finite


@inlined
def _settle(states: Array, g: int | np.uint64) -> None:
    """Turn the sums about the origin, of deviations and their squares, into a proper state."""
    total = states[g, ORIGIN + 1]
    shift = total / states[g, WEIGHT] if total else 0.0
    states[g, ORIGIN], states[g, ORIGIN + 1] = _moved(states[g, ORIGIN], shift)
    states[g, ORIGIN + 2] -= total * shift


@inlined
def _unsettle(states: Array, g: np.uint64) -> None:
    states[g, ORIGIN + 2] += states[g, WEIGHT] * states[g, ORIGIN + 1] ** 2
    states[g, ORIGIN + 1] *= states[g, WEIGHT]


@kernel
def settle_sums(states: Array) -> None:
    for g in range(np.uint64(len(states))):
        _settle(states, g)


@inlined
def _magnitude(weight: float) -> Any:
    """This changes as a weight leaves 0, and as it reaches 32, 512, 8192, ... or 2, 1/8, ..."""
    return (np.float64(weight * 0.0625).view(np.uint64) >> np.uint64(54)) - np.uint64(weight == 0)


@kernel
def add_values(values: Array, weights: Array, codes: Array, low: int, states: Array) -> int:
    """Add one column to sums for the groups codes − low. Returns the count of unusable rows.

    The sums are about an origin, which moves to the mean each time that a group's weight has grown
    sixteenfold, so they cancel by that much at most. `settle_sums` must follow the last call.
    """
    skipped, far = 0, len(states) > 1 << 14
    for i in range(len(values)):
        if far:
            coming = codes[min(i + 24, len(codes) - 1)] - low
            ahead = np.uint64(states.ctypes.data) + np.uint64(40 * coming)
            prefetch(ahead + np.uint64(8))
            prefetch(ahead + np.uint64(32))
        g, value = np.uint64(codes[i] - low), np.float64(values[i, 0])
        new, old = weights[i] if len(weights) else 1.0, states[g, WEIGHT]
        gap, total = value - states[g, ORIGIN], old + new
        same = _magnitude(total) == _magnitude(old) or (old == 1 and new == 1)
        if same and abs(gap) < np.inf:
            states[g, WEIGHT] = total
            states[g, ORIGIN + 1] += new * gap
            states[g, ORIGIN + 2] += new * gap * gap
        elif new == 0:
            continue
        elif value * 0.0 + new * 0.0 != 0:
            states[g, MISSING] += 1
            skipped += 1
        elif old == 0:
            states[g, WEIGHT], states[g, ORIGIN] = new, value
        else:
            _settle(states, g)
            states[g, ORIGIN], states[g, ORIGIN + 1], gap = _blend(
                states[g, ORIGIN], states[g, ORIGIN + 1], value, 0.0, new / total, old / total
            )
            states[g, WEIGHT] = total
            states[g, ORIGIN + 2] += gap * (gap * (old * (new / total)))
            _unsettle(states, g)
    return skipped


@kernel
def add_rows(values: Array, weights: Array, codes: Array, low: int, states: Array) -> int:
    """As `add_values`, for several columns. Each row leaves a proper state (Welford's update)."""
    dim, skipped = values.shape[1], 0
    gaps, start = np.empty(dim), ORIGIN + 2 * dim
    for i in range(len(values)):
        g = np.uint64(codes[i] - low)
        new = weights[i] if len(weights) else 1.0
        check = new * 0.0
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
                at = ORIGIN + j
                states[g, at], states[g, at + dim], gap = _blend(
                    states[g, at], states[g, at + dim], np.float64(values[i, j]), 0.0, share, kept
                )
                gaps[j] = gap * root
            for j in range(dim):
                row, gap = np.uint64(start + j * dim), gaps[j]
                for k in range(np.uint64(dim)):
                    states[g, row + k] += gap * gaps[k]
    return skipped


@kernel
def in_range(states: Array, dim: int) -> bool:
    """Whether these are far enough from overflow for a sum that is put off to be safe."""
    safe = True
    for g in range(len(states)):
        for j in range(dim):
            scatter = states[g, ORIGIN + 2 * dim + j * (dim + 1)]
            safe &= scatter + states[g, WEIGHT] * (1 + states[g, ORIGIN + j] ** 2) < 1e306
    return safe
