"""Errors of counts, as signed roots of the deviance: about N(0, 1), whatever the exposure."""

from math import copysign, log1p, sqrt

import numpy as np

from suffstat.runtime.compiling import kernel, routine

NORMAL, POISSON, BINOMIAL = range(3)


@routine
def _divergence(count: float, mean: float) -> float:
    ratio = max((count - mean) / mean, 2**-53 - 1)  # Rounding must not make it −1.
    return count * log1p(ratio) - (count - mean) if count > 0 else mean


@routine
def residual(family: int, count: float, mean: float, trials: float) -> float:
    half = _divergence(count, mean)
    if family == BINOMIAL:
        half += _divergence(trials - count, trials - mean)
    return copysign(sqrt(2 * max(half, 0.0)), count - mean)


@kernel
def corrected(family: int, count: float, mean: float, trials: float) -> float:
    """The size of the residual half a count nearer the mean, since a tail includes its count."""
    if abs(count - mean) <= 0.5:
        return 0.0
    return abs(residual(family, count - copysign(0.5, count - mean), mean, trials))


@kernel
def furthest(family: int, sign: float, most: float, mean: float, trials: float) -> float:
    """The last whole count on a side of the mean whose `corrected` residual is at most `most`.

    The search starts from the Normal approximation and its correction for skew, which is nearly
    always within a count, strides away from there until it has passed the answer, and then halves.
    """
    share, most = mean / trials if family == BINOMIAL else 0.0, min(most, 1e50)
    inside = np.floor(mean + 0.5)
    outside = -1.0 if sign < 0 else trials + 1 if family == BINOMIAL else 1e300
    guess = mean + sign * (0.5 + most * sqrt(mean * (1 - share))) + most**2 * (1 - 2 * share) / 6
    low, high = min(inside, outside), max(inside, outside)
    count, stride = min(max(np.floor(guess), low + 1), high - 1), 1 + abs(guess) // 2**40
    while True:
        if not min(inside, outside) < count < max(inside, outside):
            count = np.floor((inside + outside) / 2)
            if not min(inside, outside) < count < max(inside, outside):
                return inside
        if corrected(family, count, mean, trials) <= most:
            inside, count = count, count + sign * stride
        else:
            outside, count = count, count - sign * stride
        stride *= 2
