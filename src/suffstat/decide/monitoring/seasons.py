"""What a series adds to its level at each hour of the day, and at each hour of the week.

A cycle is cut into slots. The rows of one visit to a slot are summed, and the slot learns from them
when the series moves on, so that an offset does not change under the levels that rest on it.
"""

from math import exp2, floor

import numpy as np

from suffstat.decide.monitoring.levels import FORECASTS, LEVELS
from suffstat.runtime.compiling import kernel

_HOURS, _SLOTS = 24, 24 + 168  # The short cycle's slots come first, then the long cycle's.
_MOST_VISITS = (10, 5)  # An offset is the mean of about so many days, or weeks.
_EARLY = 1 / 120  # Of a slot: a reading stamped 09:59:58 is that of ten o'clock.
_SURPRISE = 4.0  # Times the usual miss of a visit.

# Each pair is for the short cycle, then the long one.
SEASONS = np.dtype(
    [
        ("level", "f8", (2, LEVELS)),  # Of the series less its offsets.
        ("loss", "f8", (2, FORECASTS)),
        ("reference", "f8", 2),  # The slow level from which offsets are measured.
        ("usual_miss", "f8", 2),
        ("visit", "f8", 2),  # The number of the slot being visited, counted from time 0.
        ("visit_weight", "f8", 2),
        ("visit_total", "f8", 2),
        ("phase", "f8"),  # Within the short cycle's slot, from −1/2 to 1/2.
        ("phase_sums", "f8", 3),  # Of the visit's phases, their squares, and products with values.
        ("errors", "f8", 2),  # The visit's number of errors, and the sum of their sizes.
        ("slope", "f4", _HOURS),  # Within each hour.
        ("log_spread", "f4", _HOURS),  # The size of errors at each hour, over the usual size.
        ("offset", "f4", _SLOTS),
        ("visits", "u1", _SLOTS),
        ("surprise", "i1", _SLOTS),  # The sign of the last visit's miss, if that was large.
    ]
)


@kernel
def _slot(seasons: np.void, cycle: int) -> int:
    slots = _SLOTS - _HOURS if cycle else _HOURS
    visit = seasons["visit"][cycle]
    return int(visit - slots * floor(visit / slots)) % slots + _HOURS * cycle


@kernel
def is_known(seasons: np.void, cycle: int) -> bool:
    """Whether the present slot has been visited before."""
    return seasons["visits"][_slot(seasons, cycle)] > 0


@kernel
def _within_hour(seasons: np.void) -> float:
    return seasons["slope"][_slot(seasons, 0)] * seasons["phase"]


@kernel
def offset(seasons: np.void, cycle: int) -> float:
    return seasons["offset"][_slot(seasons, cycle)] + _within_hour(seasons)


@kernel
def spread(seasons: np.void) -> float:
    return exp2(float(seasons["log_spread"][_slot(seasons, 0)]))


@kernel
def _learn_hour(seasons: np.void) -> float:
    """Learn the slope and the spread. Returns what the new slope takes from the visit's total."""
    slot, weight = _slot(seasons, 0), seasons["visit_weight"][0]
    count, size = seasons["errors"][0], seasons["errors"][1]
    if count:
        gain = min(count / 30, 0.15)
        ratio = 1 + gain * (min(size / count, 4.0) - 1)
        seasons["log_spread"][slot] = max(seasons["log_spread"][slot] + np.log2(ratio), -2.0)
    sums = seasons["phase_sums"]
    scatter = sums[1] - sums[0] ** 2 / weight
    if scatter < 0.04 * weight:  # The rows cover too little of the hour.
        return 0.0
    change = (sums[2] - sums[0] * seasons["visit_total"][0] / weight) / scatter
    if seasons["visits"][slot] > 1:
        most = 3 * _SURPRISE * seasons["usual_miss"][0]
        change = min(max(change, -most), most)
    change /= seasons["visits"][slot] + 1
    seasons["slope"][slot] += change
    return change * sums[0]


@kernel
def _learn_offset(seasons: np.void, cycle: int, cycles_passed: float) -> None:
    """A surprise is believed when it comes twice at one slot. Until then it is a shift of level."""
    slot = _slot(seasons, cycle)
    visits, usual = seasons["visits"][slot], seasons["usual_miss"][cycle]
    mean = seasons["visit_total"][cycle] / seasons["visit_weight"][cycle]
    miss = mean - seasons["reference"][cycle] - seasons["offset"][slot]
    seasons["visits"][slot] = min(visits + 1, _MOST_VISITS[cycle] - 1)
    if visits == 0:
        seasons["offset"][slot] = miss
        return
    most = _SURPRISE * usual if usual > 0 else abs(miss)
    clipped = min(max(miss, -most), most)
    surprise = int(np.sign(miss - clipped))
    seasons["usual_miss"][cycle] += (abs(clipped) - usual) * (1 / 16 if usual > 0 else 1)
    if surprise != 0 and surprise == seasons["surprise"][slot]:
        seasons["offset"][slot] += miss
    else:
        seasons["offset"][slot] += clipped / (visits + 1)
        seasons["reference"][cycle] += clipped * min(2 * cycles_passed, 0.5) + (miss - clipped) / 2
    seasons["surprise"][slot] = surprise


@kernel
def arrive(seasons: np.void, local_time: float, step: float, periods: tuple[float, float]) -> None:
    """Go to the slots of a time, and learn from the visits that this ends."""
    hours = local_time / periods[0] * _HOURS + _EARLY
    taken = 0.0
    for cycle in range(2):
        slots = _SLOTS - _HOURS if cycle else _HOURS
        visit = np.floor(local_time / periods[cycle] * slots + _EARLY)
        if cycle and periods[1] > periods[0] < 1.5 * step:  # One row a day, at whatever hour.
            visit = _HOURS * np.floor(visit / _HOURS)
        if visit == seasons["visit"][cycle]:
            continue
        if seasons["visit_weight"][cycle] > 0:
            taken = taken if cycle else _learn_hour(seasons)
            seasons["visit_total"][cycle] -= taken
            _learn_offset(seasons, cycle, abs(visit - seasons["visit"][cycle]) / slots)
        seasons["visit"][cycle] = visit
        seasons["visit_weight"][cycle] = seasons["visit_total"][cycle] = 0
        if cycle == 0:
            sums, errors = seasons["phase_sums"], seasons["errors"]
            sums[0] = sums[1] = sums[2] = errors[0] = errors[1] = 0
    seasons["phase"] = hours - np.floor(hours) - 0.5


@kernel
def add(seasons: np.void, value: float, weight: float) -> None:
    """Add a row to the present visits."""
    value, phase = value - _within_hour(seasons), seasons["phase"]
    for cycle in range(2):
        seasons["visit_weight"][cycle] += weight
        seasons["visit_total"][cycle] += weight * value
    seasons["phase_sums"][0] += weight * phase
    seasons["phase_sums"][1] += weight * phase * phase
    seasons["phase_sums"][2] += weight * phase * value


@kernel
def add_error(seasons: np.void, size: float) -> None:
    seasons["errors"][0] += 1
    seasons["errors"][1] += size
