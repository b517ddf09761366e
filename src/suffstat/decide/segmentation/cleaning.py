"""What is no change, and is taken out before the search: outliers and seasons."""

from collections.abc import Sequence
from math import comb

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import kernel

_OUTLIER_SDS = 4.0
_BLOCK = 64  # The points from which the noise's local sd is taken.
_QUARTILE_TO_SD = 0.8693  # The upper quartile of a Normal's distance from its mean is 1.15 sds.
_NORMAL_WOBBLE = 0.13  # The median change in log sd from block to block, of Normal noise.
_LONGEST_RUN, _CHANCE_RUNS = 8, 0.003  # The second is how many runs a series may have by chance.
_LEAST_CYCLES = 4
_MOST_PARTS = 24  # Of a cycle, each with a spread of its own.
_LEAST_SPREAD_F, _CALMEST = 4.0, 0.2
_LEAST_F = 8.0  # Far above the usual bound, since the remainder is autocorrelated.
_LEAST_SHARE = 0.1
_HUBER_ROUNDS = 3
_LEAP_SDS = 5.0
_MOST_MOVES = (
    20  # More exact steps than this are rather a rounded trend, or values carried forward.
)


def local_sds(steps: Array) -> Array:
    """For each block of steps, a robust sd. `steps` are absolute, and scaled to one point's sd."""
    size = min(_BLOCK, len(steps))
    whole = len(steps) // size * size
    blocks = np.vstack([steps[:whole].reshape(-1, size), steps[-size:]])
    return _QUARTILE_TO_SD * np.sort(blocks, axis=1)[:, 3 * (size - 1) // 4]


def is_stepwise(values: Array, shortest: int) -> bool:
    """Whether the values hold still between a few lasting moves, as a price or a setting does."""
    firsts = np.flatnonzero(np.diff(values, prepend=np.inf))
    lasting = values[firsts[np.diff(firsts, append=len(values)) >= shortest]]
    blips, moves = len(firsts) - len(lasting), np.count_nonzero(np.diff(lasting))
    return bool(0 < moves <= _MOST_MOVES and blips <= moves)


def readings(values: Array) -> Array | None:
    """Where each new value comes, if there are many and nearly all of them are carried forward."""
    firsts = np.flatnonzero(np.diff(values, prepend=np.inf))
    if _MOST_MOVES + 1 < len(firsts) < 0.6 * len(values) and np.mean(np.diff(firsts) > 1) > 0.9:
        return firsts
    return None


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


def _lasting_sds(sds: Array) -> Array:
    """The usual sd for each block, but for stretches that are clearly noisier or calmer.

    A limit that moved by chance would cut long tails unevenly, and so make changes of spread. The
    longer the tails, the more the blocks differ by chance.
    """
    usual, wobbles = np.sort(sds)[len(sds) // 2], np.sort(np.abs(np.diff(np.log(sds))))
    doubt = min(max(wobbles[(len(wobbles) - 1) // 2] / _NORMAL_WOBBLE, 1.0), 3.0)
    is_noisier = (_of_three(np.minimum, sds) > 1.5**doubt * usual) | (sds > 4**doubt * usual)
    noisier, highest = _of_three(np.maximum, sds * is_noisier), _of_three(np.maximum, sds)
    return np.maximum(noisier, np.where(2**doubt * highest < usual, highest, usual))


def outliers(values: Array, variances: Array, sds: Array, longest: int) -> Array:
    """Runs of at most `longest` points that leave the series (Hampel's filter), or lie in a step.

    A running median follows a lasting step at once. The limit rises a little ahead of a noisier
    stretch, so that its start is not taken for outliers. Where outliers are so common that longer
    runs of them come by chance, those are outliers too.
    """
    limits = _OUTLIER_SDS * np.repeat(_lasting_sds(sds), _BLOCK)[: len(values)] * np.sqrt(variances)
    far, reach, n = _far_from_median(values, limits, longest), longest, len(values)
    share = np.count_nonzero(far) / n
    while reach < min(_LONGEST_RUN, n // 20):
        if n * comb(2 * reach, reach) * share ** (reach + 1) < _CHANCE_RUNS:
            break
        reach += 1
    if reach > longest:
        far = _far_from_median(values, limits, reach)
    return far | _between_leaps(values, limits, longest)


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


def noise_cycle(values: Array, variances: Array, positions: Array, period: int) -> Array:
    """A factor for each of the `variances`: 1, unless parts of the cycle are clearly noisier."""
    parts = min(period, _MOST_PARTS)
    if not 2 <= period <= min(positions[-1] + 1, 2 * len(values)) / _LEAST_CYCLES:
        return np.ones(len(values))
    steps = np.abs(np.diff(values)) / np.sqrt(variances[1:] + variances[:-1])
    steps, part = np.minimum(steps, np.quantile(steps, 0.98)), positions % period * parts // period
    # A step belongs to the points at both of its ends.
    counts = np.bincount(part[1:], minlength=parts) + np.bincount(part[:-1], minlength=parts)
    sums = np.bincount(part[1:], steps, parts) + np.bincount(part[:-1], steps, parts)
    usual = steps.mean()
    sizes = (sums + usual) / (counts + 1)
    explained = counts @ (sizes - usual) ** 2 / 2
    if not explained > _LEAST_SPREAD_F * (parts - 1) * steps.var():
        return np.ones(len(values))
    return np.maximum(sizes / usual, _CALMEST)[part] ** 2
