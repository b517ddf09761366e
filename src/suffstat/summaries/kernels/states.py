"""The moments of one group as a row of floats, its state: the layout, and how states add.

A state is [rows skipped, weight, origin (d), remainder (d), scatter (d × d)]. The mean is origin +
remainder, with origin its nearest float: at a large offset, one float alone would spoil the
difference between two means.
"""

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, overflow
from suffstat.linalg.centring import TOO_SMALL, is_tiny, never_zero
from suffstat.runtime.compiling import inlined, kernel

MISSING, WEIGHT, ORIGIN = 0, 1, 2


def state_size(dim: int) -> int:
    return ORIGIN + dim * (dim + 2)


@inlined
def offsets(dim: int) -> tuple[int, int]:
    """Where the remainder and the scatter start."""
    return ORIGIN + dim, ORIGIN + 2 * dim


def split_state(states: Array, dim: int) -> tuple[Array, Array, Array]:
    """Views of the origins (..., d), the remainders (..., d) and the scatters (..., d, d)."""
    remainder, scatter = offsets(dim)
    squares = states[..., scatter:].reshape((*states.shape[:-1], dim, dim))
    return states[..., ORIGIN:remainder], states[..., remainder:scatter], squares


@kernel
def write_state(
    state: Array, weight: float, origin: Array, remainder: Array, sums: Array, products: Array
) -> None:
    """From a mean, and the sums and products (lower triangle) of deviations from a guess of it."""
    dim = len(origin)
    at_remainder, at_scatter = offsets(dim)
    state[WEIGHT] = weight
    for j in range(dim if weight else 0):
        state[ORIGIN + j], state[at_remainder + j] = origin[j], remainder[j]
        shift = sums[j] / weight
        for k in range(j + 1):
            scatter = products[j, k] - shift * sums[k]
            state[at_scatter + j * dim + k] = state[at_scatter + k * dim + j] = scatter


@inlined
def two_sum(origin: float, remainder: float) -> tuple[float, float]:
    """The same sum, as its nearest float and what is left (Knuth)."""
    nearest = origin + remainder
    taken = nearest - origin
    return nearest, (origin - (nearest - taken)) + (remainder - taken)


@inlined
def blend(
    origin: float, rest: float, other: float, other_rest: float, share: float, kept: float
) -> tuple[float, float, float]:
    """The mean moved `share` of the way to another, and their difference. kept = 1 − share."""
    step = (other - origin) + (other_rest - rest)
    if share > kept:  # Start from the heavier side, whose digits matter.
        origin, rest = two_sum(other, other_rest - step * kept)
    else:
        origin, rest = two_sum(origin, rest + step * share)
    return origin, rest, step


@kernel
def add_unchecked(
    target: Array, places: Array, source: Array, dim: int, fade: float
) -> tuple[bool, bool]:
    """Whether all stayed finite, and whether two constants made a spread that underflows."""
    steps, check, underflow = np.empty(dim), 0.0, False
    at_remainder, at_scatter = offsets(dim)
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
            at, rest = ORIGIN + j, at_remainder + j
            target[g, at], target[g, rest], step = blend(
                target[g, at], target[g, rest], source[i, at], source[i, rest], share, kept
            )
            steps[j] = step if new > 0 else 0.0
        for j in range(dim):
            row = at_scatter + j * dim
            # A smaller step is what remains of a mean that has been discounted away.
            differ = (target[g, row + j] + source[i, row + j] == 0) & (abs(steps[j]) > 1e-300)
            for k in range(dim):
                between = steps[j] * steps[k] * (old * share)
                target[g, row + k] = target[g, row + k] * fade + source[i, row + k] + between
            squares = target[g, row + j] = never_zero(target[g, row + j], differ)
            underflow |= differ & is_tiny(total, target[g, ORIGIN + j], squares)
            check += squares * 0.0 + total * 0.0
    return check == 0, underflow


def add_states(target: Array, places: Array, source: Array, dim: int, fade: float) -> bool:
    """Fade target[places[i]], then add source[i] to it. False if a scatter overflows."""
    finite, underflow = add_unchecked(target, places, source, dim, fade)
    # A faded spread may rightly vanish, and refusing one group's would lose all the others.
    if underflow and len(target) == 1:
        raise InputError(TOO_SMALL)
    return finite


def sum_of_states(parts: Array, dim: int) -> Array:
    """The sum of parts (parts, groups, size), which it overwrites."""
    places, step = np.arange(parts.shape[1]), 1
    while step < len(parts):  # In pairs, so that rounding stays small.
        for left in range(0, len(parts) - step, 2 * step):
            if not add_unchecked(parts[left], places, parts[left + step], dim, 1.0)[0]:
                raise overflow()
        step *= 2
    return parts[0].copy() if len(parts) > 1 else parts[0]


@kernel
def _limits(states: Array, dim: int) -> tuple[bool, bool]:
    has_room, underflow, at_scatter = True, False, offsets(dim)[1]
    for g in range(len(states)):
        for j in range(dim):
            weight, mean = states[g, WEIGHT], states[g, ORIGIN + j]
            squares = states[g, at_scatter + j * (dim + 1)]
            has_room &= squares + weight * (1 + mean**2) < 1e306
            underflow |= (squares != 0) & is_tiny(weight, mean, squares)
    return has_room, underflow


def check_range(states: Array, dim: int, to_add_later: bool = False) -> Array:
    """The states, unless a spread underflows or, with `to_add_later`, a sum could overflow."""
    has_room, underflow = _limits(states.reshape(-1, states.shape[-1]), dim)
    if to_add_later and not has_room:
        raise overflow()
    if underflow:
        raise InputError(TOO_SMALL)
    return states


@kernel
def has_tiny_mean(states: Array, dim: int) -> bool:
    """Without one, the spread of a sum of these and other such states cannot underflow."""
    found = False
    for g in range(len(states)):
        for j in range(dim):
            mean = states[g, ORIGIN + j]
            found |= (mean != 0) & is_tiny(1.0, mean, 0.0)
    return found
