"""What is no change, and is taken out before the search: outliers and seasons."""

from collections.abc import Sequence

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import kernel

_OUTLIER_SDS = 4.0
_BLOCK = 32  # The points from which the noise's local sd is taken.
_MEDIAN_TO_SD = 1.4826
_LEAST_CYCLES = 4
_LEAST_F = 8.0  # Far above the usual bound, since the remainder is autocorrelated.
_LEAST_SHARE = 0.1
_HUBER_ROUNDS = 4


def local_sds(steps: Array) -> Array:
    """For each block of steps, a robust sd. `steps` are absolute, and scaled to one point's sd."""
    size = min(_BLOCK, len(steps))
    whole = len(steps) // size * size
    blocks = np.vstack([steps[:whole].reshape(-1, size), steps[-size:]])
    return _MEDIAN_TO_SD * np.sort(blocks, axis=1)[:, size // 2]


@kernel
def _far_from_median(values: Array, limits: Array, reach: int) -> Array:
    """Whether each value is beyond its limit from the median of those within `reach` of it."""
    found, width = np.zeros(len(values), np.bool_), 2 * reach + 1
    for i in range(len(values)):
        first, below, above = min(max(i - reach, 0), len(values) - width), 0, 0
        for other in range(first, first + width):
            below += values[other] < values[i] - limits[i]
            above += values[other] > values[i] + limits[i]
        found[i] = max(below, above) > reach
    return found


def outliers(values: Array, variances: Array, sds: Array, longest: int) -> Array:
    """Runs of at most `longest` points that leave the series and return: Hampel's filter.

    A running median follows a lasting step at once. Of the `local_sds` around a point the largest
    counts, so that the start of a noisier stretch is not taken for outliers.
    """
    padded = np.concatenate([sds[:1], sds, sds[-1:]])
    around = np.maximum(np.maximum(padded[:-2], padded[2:]), sds)
    limits = _OUTLIER_SDS * np.repeat(around, _BLOCK)[: len(values)] * np.sqrt(variances)
    return _far_from_median(values, limits, longest)


@kernel
def _profile(values: Array, positions: Array, phases: Array, period: int) -> tuple[Array, float]:
    """For each phase, the count and the mean (2, period) of the values less their moving average;
    and the scatter that is left. Both are Huber's, so that a large step leaves no mark on them."""
    n = len(values)
    rests, first, stop, total, begin, end = np.zeros(n), 0, 0, 0.0, n, 0
    found, shifts = np.zeros((2, period)), np.zeros(period)
    for i in range(n):
        low = positions[i] - period // 2
        while stop < n and positions[stop] < low + period:
            total, stop = total + values[stop], stop + 1
        while positions[first] < low:
            total, first = total - values[first], first + 1
        if low >= positions[0] and low + period <= positions[-1] + 1:
            rests[i], begin, end = values[i] - total / (stop - first), min(begin, i), i + 1
            found[0, phases[i]] += 1
    limit, scatter = np.inf, 0.0
    for _ in range(_HUBER_ROUNDS):
        scatter, total = 0.0, 0.0
        for i in range(begin, end):
            error = min(max(rests[i] - found[1, phases[i]], -limit), limit)
            shifts[phases[i]] += error
            scatter, total = scatter + error * error, total + abs(error)
        for phase in range(period):
            found[1, phase] += shifts[phase] / max(found[0, phase], 1.0)
            shifts[phase] = 0.0
        limit = 3 * total / (end - begin)
    return found, scatter


def without_seasons(values: Array, positions: Array, periods: Sequence[int]) -> Array:
    """Less the mean of each phase, for each period at which that explains much of the values.

    positions: whole numbers of steps from 0, in order.
    """
    span = min(int(positions[-1]) + 1, 2 * len(values))
    periods = [period for period in periods if 2 <= period <= span / _LEAST_CYCLES]
    if not periods:
        return values
    spared = max(len(values) // 200, 1)  # So many at each extreme may be wild.
    low, high = np.sort(values)[[spared, -1 - spared]]
    tame = np.clip(values, low, high)
    for period in periods:
        phases = positions - positions // period * period  # Several times as fast as %.
        (counts, profile), left = _profile(tame, positions, phases, period)
        count, used = counts.sum(), np.count_nonzero(counts)
        profile -= counts @ profile / max(count, 1)
        explained = counts @ profile**2
        is_clear = explained * (count - used) > _LEAST_F * left * (used - 1)
        if is_clear and explained > _LEAST_SHARE * left:
            season = np.where(counts > 0, profile, 0.0)[phases]
            values, tame = values - season, tame - season
    return values
