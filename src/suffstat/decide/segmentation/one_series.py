"""From one group's rows to its segments: points, cleaning, the search, and back to rows."""

from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.decide.segmentation.alternation import find_changes
from suffstat.decide.segmentation.cleaning import (
    is_stepwise,
    local_sds,
    noise_cycle,
    outliers,
    readings,
    without_seasons,
)
from suffstat.decide.segmentation.kalman import Noise
from suffstat.decide.segmentation.measures import Measure, Points, RateMeasure
from suffstat.decide.segmentation.noise_fit import Series
from suffstat.io.times import DAY

_FEWEST_POINTS = 6
_SHORTEST = 4  # A shorter stay at another level is an outlier.
_NO_NOISE = 1e-6  # The least variance, in squares of the median move.
_LONGEST_WAIT = 1e5  # In usual steps. Any longer would cost the filter its digits.
# Without dates, the seasons tried: those of quarters, days, months, hours, weeks and five minutes.
_PERIODS = (4, 7, 12, 24, 48, 52, 168, 288)


class Cuts(NamedTuple):
    """Of each segment of one series. Positions are among its usable rows."""

    first: Array
    earliest: Array  # The interval of `first`.
    latest: Array
    probability: Array  # Of the change that begins it; NaN for the first segment.
    outliers: Array  # How many of its rows the search left out.
    inflation: Array  # The variance of its mean, over what independent rows would give.
    has_trend: Array
    is_too_short: Array


def _whole(is_too_short: bool) -> Cuts:
    zero, no, short = np.zeros(1, int), np.zeros(1, bool), np.full(1, is_too_short)
    return Cuts(zero, zero, zero, np.full(1, np.nan), zero, np.ones(1), no, short)


def _steps(times: Array) -> tuple[Array, float]:
    """The time before each point in usual steps, and that step. Months count as equal."""
    gaps = np.diff(times, prepend=times[0])
    step = float(np.partition(gaps[1:], len(gaps) // 2 - 1)[len(gaps) // 2 - 1])
    steps = np.minimum(gaps / step, _LONGEST_WAIT)
    whole = np.rint(steps)
    return (whole if (np.abs(steps - whole) <= 0.11 * whole).all() else steps), step


def _seasons(steps: Array, step: float, local: Array | None) -> tuple[Array, list[int]]:
    """Each point's position in whole steps, and the periods to try. `local` needs dates."""
    if local is not None and step < 1.1 * DAY:
        in_day = round(DAY / step)
        positions = np.maximum.accumulate(np.rint((local - local[0]) * (in_day / DAY)))
        return positions.astype(np.int64), [in_day, 7 * in_day] + [365] * (in_day == 1)
    periods = list(_PERIODS) if local is None else [round(365.25 * DAY / step)]
    return np.rint(steps).cumsum().astype(np.int64), periods


def _cleaned(
    points: Points, steps: Array, cycle: Array, measure: Measure
) -> tuple[Series, Array] | None:
    """The series to search, and which points it keeps. None if they are all equal.

    cycle: the factor by which the time of day or week multiplies each point's variance.
    """
    typical = float(points.variances.mean())
    variances, jumps = points.variances * cycle / typical, np.abs(np.diff(points.values))
    moves = jumps[jumps > 0]
    if not len(moves):
        return None
    unit = float(np.partition(moves, len(moves) // 2)[len(moves) // 2])
    values = points.values / unit
    sds = local_sds(jumps / unit / np.sqrt(variances[1:] + variances[:-1]))
    shortest, ties = min(_SHORTEST, max(len(values) // 5, 2)), 1 - len(moves) / len(jumps)
    if measure.is_sampled or measure.known:
        floor = typical * (measure.known or 1) / unit / unit
        sds = np.maximum(sds, floor**0.5)
    elif ties > 0.75 and is_stepwise(values, shortest):
        floor, sds = _NO_NOISE, np.full(len(sds), _NO_NOISE**0.5)
    else:  # Ties show that the values are rounded, so that a run of them is no proof of calm.
        floor = max(ties / 12, _NO_NOISE)
        sds = np.maximum(sds, 0.5 * (ties > 0.25) + floor**0.5)
    kept = ~outliers(values, variances, sds, shortest - 1)
    if np.count_nonzero(kept) < 2 * shortest:
        return None
    if not kept.all():
        values, variances, cycle = values[kept], variances[kept], cycle[kept]
        steps = np.diff(steps.cumsum()[kept], prepend=0.0)
    roughness = max(float(np.sort(sds)[len(sds) // 2]) ** 2, floor)
    spread = max(float(values.std()), floor**0.5)
    table = np.column_stack([values, steps, variances, cycle])
    known = measure.known is not None
    return Series(table, spread, roughness, floor, measure.is_sampled, known, shortest), kept


def _inflation(noise: Noise, lengths: Array) -> Array:
    """The variance of the mean of so many points, over their sample variance divided by so many."""
    kept, echo = noise.correlation, noise.ratio / (1 - noise.correlation**2)  # White noise is 1.
    ends = 2 * kept * (1 - kept**lengths) / (lengths * (1 - kept) ** 2)
    of_sum = 1 + echo * ((1 + kept) / (1 - kept) - ends)
    within = (1 + echo - of_sum / lengths) * lengths / (lengths - 1)
    return np.maximum(of_sum / within, 1.0)


def _share_left(values: Array, with_seasons: Array) -> float:
    """The share of the variance that is not the seasons', which do not make a mean less sure."""
    left = float(values.var())
    return left / (left + float((with_seasons - values).var()))


def _placed(rates: RateMeasure, values: Array, totals: Array, choices: Array) -> int:
    """Of the rows that may start the second of two segments, the likeliest."""
    counts, sizes = values.cumsum(), totals.cumsum()
    before = counts[choices - 1], sizes[choices - 1]
    after = counts[-1] - before[0], sizes[-1] - before[1]
    return int(choices[np.argmax(rates.log_likelihood(*before) + rates.log_likelihood(*after))])


def cut(
    values: Array, totals: Array, times: Array, local: Array | None, measure: Measure, level: float
) -> Cuts:
    """The segments of usable rows that are in order of time. `local` is given for dates."""
    of_times = np.flatnonzero(np.diff(times, prepend=-np.inf))
    points = measure.points(values, totals, of_times)
    repeats = 1.0
    if not measure.is_sampled and (fresh := readings(points.values)) is not None:
        points, repeats = Points(*(x[fresh] for x in points)), len(of_times) / len(fresh)
    if len(points.firsts) < _FEWEST_POINTS:
        return _whole(is_too_short=True)
    is_pooled = len(points.firsts) < len(of_times)
    steps, step = _steps(times[points.firsts])
    with_seasons, cycle = points.values, np.ones(len(steps))
    if local is not None or not is_pooled:
        positions, periods = _seasons(steps, step, None if local is None else local[points.firsts])
        points = points._replace(values=without_seasons(points.values, positions, periods))
        if local is not None and not (measure.is_sampled or measure.known):
            period = next((period for period in periods if period > 1), 1)
            cycle = noise_cycle(points.values, points.variances, positions, period)
    if (found := _cleaned(points, steps, cycle, measure)) is None:
        return _whole(is_too_short=False)
    series, kept = found
    changes, firsts = find_changes(series, level), points.firsts[kept]
    first, earliest, latest = (
        np.concatenate([[0], firsts[at]]) for at in (changes.at, changes.earliest, changes.latest)
    )
    if is_pooled and isinstance(measure, RateMeasure):  # The change may lie inside a pool of rows.
        stops = np.append(first[1:], len(values))
        earliest[1:], latest[1:] = firsts[changes.earliest - 1] + 1, firsts[changes.latest + 1] - 1
        for k, at in enumerate(changes.at, 1):
            low, high = np.searchsorted(of_times, [firsts[at - 1] + 1, firsts[at + 1]])
            rows, start = slice(first[k - 1], stops[k]), first[k - 1]
            choices = of_times[low:high] - start
            first[k] = start + _placed(measure, values[rows], totals[rows], choices)
        earliest, latest = (of_times[np.searchsorted(of_times, x)] for x in (earliest, latest))
    sizes = np.diff(points.firsts, append=len(values))[~kept]
    owners = np.searchsorted(first, points.firsts[~kept], side="right") - 1
    lengths = np.diff(changes.at, prepend=0, append=len(firsts))
    share = 1.0 if points.values is with_seasons else _share_left(points.values, with_seasons)
    return Cuts(
        first,
        earliest,
        latest,
        np.concatenate([[np.nan], changes.probability]),
        np.bincount(owners, sizes, len(first)).astype(int),
        repeats * (1 + share * (_inflation(changes.noise, lengths) - 1)),
        np.full(len(first), changes.noise.slope > 0),
        np.zeros(len(first), bool),
    )
