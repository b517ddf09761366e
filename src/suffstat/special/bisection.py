"""Finding where a monotone condition starts to hold, for many cases at once."""

from collections.abc import Callable

import numpy as np

from suffstat._types import Array

_BEYOND = 2.0**1000


def least_float(holds: Callable[[Array], Array], low: Array | float, high: Array | float) -> Array:
    """The least float in (low, high] at which `holds`, for 0 ≤ low; else high.

    Halving the bit patterns takes at most 63 steps at any scale, and needs no starting guess.
    """
    below, above = (np.array(x, dtype=np.float64).view(np.int64) for x in (low, high))
    while (above - below > 1).any():
        middle = above - (above - below) // 2
        yes = holds(np.asarray(middle).view(np.float64))
        below, above = np.where(yes, below, middle), np.where(yes, middle, above)
    return np.asarray(above).view(np.float64)[()]


def least_count(holds: Callable[[Array, Array], Array], guess: Array) -> Array:
    """For each case the least whole number k ≥ 0 with holds(cases, k), from a guess."""
    below, above = np.full(len(guess), -1.0), np.full(len(guess), np.inf)
    above[np.isnan(guess)] = np.nan
    cases = np.flatnonzero(~np.isnan(guess))
    tried, stride = np.clip(np.floor(guess[cases]), 0, _BEYOND), 1.0
    while len(cases):
        yes = holds(cases, tried)
        above[cases[yes]], below[cases[~yes]] = tried[yes], tried[~yes]
        low, high = below[cases], above[cases]
        step = np.maximum(stride, 2 * np.spacing(tried))
        middle = np.floor(low / 2 + high / 2)
        tried = np.where(yes, np.maximum(high - step, middle), np.minimum(low + step, middle))
        undecided = (low < tried) & (tried < np.minimum(high, _BEYOND))
        cases, tried, stride = cases[undecided], tried[undecided], min(2 * stride, _BEYOND)
    return above
