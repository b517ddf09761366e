"""Errors of counts, as signed roots of the deviance: about N(0, 1), whatever the exposure."""

from math import ceil, copysign, floor, log1p, sqrt

from suffstat.runtime.compiling import kernel

NORMAL, POISSON, BINOMIAL = range(3)


@kernel
def _divergence(count: float, mean: float) -> float:
    return count * log1p((count - mean) / mean) - (count - mean) if count > 0 else mean


@kernel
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
def furthest(family: int, side: int, most: float, mean: float, trials: float) -> float:
    """The last whole count on a side of the mean whose `corrected` residual is at most `most`."""
    reach = most * sqrt(mean) + most * most + 2  # No count further off can be within it.
    inside = float(ceil(mean - 0.5) if side else floor(mean + 0.5))
    outside = (mean + reach) // 1 if side else max((mean - reach) // 1, -1.0)
    if family == BINOMIAL:
        outside = min(outside, trials + 1)
    while True:
        middle = (inside + outside) // 2
        if not min(inside, outside) < middle < max(inside, outside):
            return inside
        if corrected(family, middle, mean, trials) <= most:
            inside = middle
        else:
            outside = middle
