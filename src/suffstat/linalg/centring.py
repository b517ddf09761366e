"""Sums of squares about a guess of the mean, and the two ways in which they go wrong.

A poor guess makes them cancel, so the guess is moved to the mean and they are taken again. Tiny
deviations make them underflow to 0, so a column that varies is never given exactly 0.
"""

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import inlined, kernel

MOST_PASSES = 6  # Each gains up to 16 digits, and a second is rare.
LEAST_FLOAT = 5e-324
_LEAST_FULL_FLOAT = float(np.finfo(np.float64).smallest_normal)  # Smaller ones have fewer digits.
_SMALL_MEAN = 1e-130  # Near a larger one, even neighbouring floats are far enough apart.
TOO_SMALL = (
    "the values differ too little: the squares of their differences underflow float64. "
    "Rescale them so that they differ by more than about 1e-150"
)


@kernel
def minus(value: float, centre: float) -> float:
    """In a kernel of its own, so that a caller that reorders its sums cannot reorder this."""
    return value - centre


@inlined
def never_zero(square: float, deviation: float) -> float:
    """The square of a deviation, or the least float if it has underflowed."""
    return LEAST_FLOAT if (square <= 0) & (deviation != 0) else square


@inlined
def is_tiny(weight: float, mean: float, squares: float) -> bool:
    """Whether a column with this sum of squares is either constant or beyond float64."""
    return (squares < _LEAST_FULL_FLOAT * max(weight, 1.0)) & (abs(mean) < _SMALL_MEAN)


@kernel
def tiny_columns(weight: float, means: Array, squares: Array) -> Array:
    found = np.empty(len(means), dtype=np.bool_)
    for j in range(len(means)):
        found[j] = is_tiny(weight, means[j], squares[j])
    return found


@kernel
def recentre(
    weight: float, sums: Array, squares: Array, origin: Array, remainder: Array, most_lost: float
) -> bool:
    """Given Σ w (x − origin) and Σ w (x − origin)², make origin + remainder the mean, in place.

    True if the sums can be used: centring them cancels at most the share `most_lost` of each.
    """
    usable = True
    for j in range(len(origin)):
        shift = sums[j] / weight if weight else 0.0
        mean = origin[j] + shift
        # Only about its exact value can a tiny constant be told from a column that varies.
        in_doubt = mean != origin[j] and is_tiny(weight, mean, squares[j])
        if in_doubt or shift * sums[j] > most_lost * squares[j]:
            usable = False
            if abs(mean) < 1e-9 * abs(shift):  # Or a column of zeros would never be reached.
                mean = 0.0
        origin[j], remainder[j] = mean, shift - (mean - origin[j])
    return usable
