"""What is no change, and is taken out before the search: outliers and seasons."""

from collections.abc import Sequence

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import kernel

_OUTLIER_SDS = 4.0
_BLOCK = 64  # The points from which the noise's local sd is taken.
_QUARTILE_TO_SD = 0.8693  # The upper quartile of a Normal's distance from its mean is 1.15 sds.
_LEAST_CYCLES = 4
_LEAST_F = 8.0  # Far above the usual bound, since the remainder is autocorrelated.
_LEAST_SHARE = 0.1
_HUBER_ROUNDS = 3
_LEAP_SDS = 5.0


def local_sds(steps: Array) -> Array:
    """For each block of steps, a robust sd. `steps` are absolute, and scaled to one point's sd."""
    size = min(_BLOCK, len(steps))
    whole = len(steps) // size * size
    blocks = np.vstack([steps[:whole].reshape(-1, size), steps[-size:]])
    return _QUARTILE_TO_SD * np.sort(blocks, axis=1)[:, 3 * (size - 1) // 4]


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


@kernel
def _between_leaps(values: Array, limits: Array, longest: int) -> Array:
    """Short runs with a leap into them, a leap out, and calm on either side: a change under way."""
    found = np.zeros(len(values), np.bool_)
    for first in range(2, len(values) - 2):
        limit, before = limits[first], values[first - 1]
        if abs(values[first] - before) > limit >= abs(before - values[first - 2]):
            for stop in range(first + 1, min(first + longest, len(values) - 2) + 1):
                after = values[stop]
                if abs(after - values[stop - 1]) > limit >= abs(values[stop + 1] - after):
                    for row in range(first, stop):
                        found[row] |= abs(after - before) > 2 * limit
                    break
    return found


def _of_three(choose: np.ufunc, values: Array) -> Array:
    """The least or the greatest of each value and its two neighbours."""
    padded = np.concatenate([values[:1], values, values[-1:]])
    return choose(choose(padded[:-2], padded[2:]), values)


def outliers(values: Array, variances: Array, sds: Array, longest: int) -> Array:
    """Runs of at most `longest` points that leave the series (Hampel's filter), or lie in a step.

    A running median follows a lasting step at once. The limit rises a little ahead of a noisier
    stretch, so that its start is not taken for outliers.
    """
    # A limit that moved by chance would cut long tails unevenly, and so make changes of spread.
    usual = np.sort(sds)[len(sds) // 2]
    lasting = _of_three(np.minimum, sds)
    around = _of_three(np.maximum, np.where((lasting > 1.5 * usual) | (sds > 4 * usual), sds, 0.0))
    highest = _of_three(np.maximum, sds)
    around = np.maximum(around, np.where(2 * highest < usual, highest, usual))
    limits = _OUTLIER_SDS * np.repeat(around, _BLOCK)[: len(values)] * np.sqrt(variances)
    return _far_from_median(values, limits, longest) | _between_leaps(values, limits, longest)


@kernel
def _profile(values: Array, positions: Array, phases: Array, period: int) -> tuple[Array, float]:
    """For each phase, the count and the mean (2, period) of the values less their moving average;
    and the scatter that is left. Both are Huber's, so that a holiday leaves little mark."""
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


def _leaps(values: Array) -> tuple[Array, Array, float]:
    """The step to each value, which steps are far beyond the usual, and the limit for that."""
    steps = np.diff(values, prepend=values[0])
    sizes, quartile = np.abs(steps), 3 * len(values) // 4
    limit = _LEAP_SDS * _QUARTILE_TO_SD * float(np.partition(sizes, quartile)[quartile])
    return steps, np.flatnonzero(sizes > limit), limit


def _tamed(steps: Array, leaps: Array, limit: float, positions: Array, period: int) -> Array:
    """The series without its outliers and changes: the leaps that nearby cycles do not share."""
    if not len(leaps):
        return steps.cumsum()
    cycles = (int(positions[-1]) + 1) // period
    others = (positions[leaps, None] + period * np.array([-2, -1, 1, 2, 3])) % (cycles * period)
    usual = np.sort(steps[np.searchsorted(positions, others)], axis=1)[:, 2]
    steps = steps.copy()
    steps[leaps] = np.where(np.abs(steps[leaps] - usual) > limit, usual, steps[leaps])
    return steps.cumsum()


def without_seasons(values: Array, positions: Array, periods: Sequence[int]) -> Array:
    """Less the mean of each phase, for each period at which that explains much of the values.

    positions: whole numbers of steps from 0, in order.
    """
    span, leaps = min(int(positions[-1]) + 1, 2 * len(values)), None
    for period in (period for period in periods if 2 <= period <= span / _LEAST_CYCLES):
        leaps = leaps or _leaps(values)
        phases = positions - positions // period * period  # Several times as fast as %.
        tame = _tamed(*leaps, positions, period)
        (counts, profile), left = _profile(tame, positions, phases, period)
        count, used = counts.sum(), np.count_nonzero(counts)
        profile -= counts @ profile / max(count, 1)
        explained = counts @ profile**2
        is_clear = explained * (count - used) > _LEAST_F * left * (used - 1)
        if is_clear and explained > _LEAST_SHARE * left:
            values, leaps = values - np.where(counts > 0, profile, 0.0)[phases], None
    return values
