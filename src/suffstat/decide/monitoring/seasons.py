"""What a series adds to its level at each hour of the day, and at each hour of the week.

A cycle is cut into slots, each with a straight line. The rows of one visit to a slot are summed,
and the slot learns from them when the series moves on, so that it does not change under the levels
that rest on it. Neighbours learn at one rate from misses that are clipped row by row, so the lines
of a smooth series go on meeting: a step between them would be an error every day.
"""

from math import floor

import numpy as np

from suffstat.decide.monitoring.levels import FORECASTS, LEVELS
from suffstat.runtime.compiling import routine

_HOURS, _SLOTS = 24, 24 + 168  # The short cycle's slots come first, then the long cycle's.
_MOST_VISITS = (10, 5)  # A slot is the mean of about so many days, or weeks.
_EARLY = 1 / 120  # Of a slot: a reading stamped 09:59:58 is that of ten o'clock.
_SURPRISE = 4.0  # Times the usual miss.
_TO_BELIEVE = (4, 2)  # Surprises in a row at one slot. A long weekend must not be enough.

# Each pair is for the short cycle, then the long one.
SEASONS = np.dtype(
    [
        ("level", "f8", (2, LEVELS)),  # Of the series less its offsets.
        ("loss", "f8", (2, FORECASTS)),
        ("reference", "f8", 2),  # The slow level from which offsets are measured.
        ("usual_miss", "f8", 2),
        ("visit", "f8", 2),  # The number of the slot being visited, counted from time 0.
        ("phase", "f8", 2),  # Within that slot, from −1/2 to 1/2.
        ("visit_weight", "f8", 2),  # This and the next five are sums over the visit's rows.
        ("visit_miss", "f8", 2),
        ("visit_excess", "f8", 2),  # What clipping took from the misses.
        ("visit_phase", "f8", 2),
        ("visit_phase_squared", "f8", 2),
        ("visit_phase_miss", "f8", 2),
        ("errors", "f8", 2),  # The hour's number of errors, and the sum of their sizes.
        ("slot", "u1", 2),
        ("log_spread", "f4", _HOURS),  # The size of errors at each hour, over the usual size.
        ("offset", "f4", _SLOTS),
        ("slope", "f4", _SLOTS),
        ("visits", "u1", _SLOTS),
        ("surprises", "i1", _SLOTS),  # How many visits in a row were too high, or less too low.
    ],
    align=True,
)


@routine
def _slot(seasons: np.void, cycle: int) -> int:
    return min(seasons["slot"][cycle], _SLOTS - 1 if cycle else _HOURS - 1)


@routine
def is_known(seasons: np.void, cycle: int) -> bool:
    """Whether the present slot has been visited before."""
    return seasons["visits"][_slot(seasons, cycle)] > 0


@routine
def offset(seasons: np.void, cycle: int) -> float:
    slot = _slot(seasons, cycle)
    return seasons["offset"][slot] + seasons["slope"][slot] * seasons["phase"][cycle]


@routine
def spread(seasons: np.void) -> float:
    return np.exp2(float(seasons["log_spread"][_slot(seasons, 0)]))


@routine
def _learn_spread(seasons: np.void) -> None:
    slot, errors = _slot(seasons, 0), seasons["errors"]
    ratio = 1 + min(errors[0] / 30, 0.15) * (min(errors[1] / errors[0], 4.0) - 1)
    seasons["log_spread"][slot] = min(max(seasons["log_spread"][slot] + np.log2(ratio), -2.0), 10.0)
    errors[0] = errors[1] = 0


@routine
def _learn_slot(seasons: np.void, cycle: int, cycles_passed: float) -> None:
    """Move the slot's line toward the least-squares line through the visit's misses."""
    slot, weight = _slot(seasons, cycle), seasons["visit_weight"][cycle]
    miss, phase = seasons["visit_miss"][cycle] / weight, seasons["visit_phase"][cycle] / weight
    variance, slope = seasons["visit_phase_squared"][cycle] / weight - phase**2, 0.0
    if variance > 0.04:  # The rows cover enough of the slot.
        slope = (seasons["visit_phase_miss"][cycle] / weight - phase * miss) / variance
    visits, run = int(seasons["visits"][slot]), int(seasons["surprises"][slot])
    gain = 1.0 if abs(run) >= _TO_BELIEVE[cycle] else 1 / (visits + 1)
    seasons["offset"][slot] += gain * (miss - slope * phase)
    seasons["slope"][slot] += gain * slope
    seasons["visits"][slot] = min(visits + 1, _MOST_VISITS[cycle] - 1)
    if gain < 1:
        seasons["reference"][cycle] += miss * min(2 * cycles_passed, 0.5)
    excess = seasons["visit_excess"][cycle] / weight
    sign = int(np.sign(excess)) * (abs(excess) > seasons["usual_miss"][cycle])
    seasons["surprises"][slot] = run + sign if run * sign > 0 else sign
    seasons["visit_weight"][cycle] = seasons["visit_miss"][cycle] = 0
    seasons["visit_excess"][cycle] = seasons["visit_phase"][cycle] = 0
    seasons["visit_phase_squared"][cycle] = seasons["visit_phase_miss"][cycle] = 0


@routine
def arrive(seasons: np.void, local_time: float, step: float, periods: tuple[float, float]) -> None:
    """Go to the slots of a time, and learn from the visits that this ends."""
    for cycle in range(2):
        slots = _SLOTS - _HOURS if cycle else _HOURS
        place = min(max(local_time / periods[cycle] * slots + _EARLY, -1e15), 1e15)
        visit = float(floor(place))
        seasons["phase"][cycle] = place - visit - 0.5
        if cycle and periods[1] > periods[0] < 1.5 * step:  # One row a day, at whatever hour.
            visit = float(_HOURS * floor(visit / _HOURS))
        if seasons["visit_weight"][cycle] > 0:
            if visit == seasons["visit"][cycle]:
                continue
            if cycle == 0 and seasons["errors"][0]:
                _learn_spread(seasons)
            _learn_slot(seasons, cycle, abs(visit - seasons["visit"][cycle]) / slots)
        seasons["visit"][cycle], seasons["slot"][cycle] = visit, int(visit) % slots + _HOURS * cycle


@routine
def add(seasons: np.void, value: float, weight: float) -> None:
    """Add a row to the present visits. Until a surprise is believed, it is a shift of level."""
    for cycle in range(2):
        slot, phase = _slot(seasons, cycle), seasons["phase"][cycle]
        miss = value - seasons["reference"][cycle] - offset(seasons, cycle)
        clipped = miss = min(max(miss, -1e30), 1e30)  # Lines are float32.
        if seasons["visits"][slot] and abs(seasons["surprises"][slot]) < _TO_BELIEVE[cycle]:
            usual = seasons["usual_miss"][cycle] or abs(miss)
            clipped = min(max(miss, -_SURPRISE * usual), _SURPRISE * usual)
            seasons["usual_miss"][cycle] = usual + (abs(clipped) - usual) / 64
            seasons["reference"][cycle] += (miss - clipped) / 4
        seasons["visit_weight"][cycle] += weight
        seasons["visit_miss"][cycle] += weight * clipped
        seasons["visit_excess"][cycle] += weight * (miss - clipped)
        seasons["visit_phase"][cycle] += weight * phase
        seasons["visit_phase_squared"][cycle] += weight * phase * phase
        seasons["visit_phase_miss"][cycle] += weight * phase * clipped


@routine
def add_error(seasons: np.void, size: float) -> None:
    seasons["errors"][0] += 1
    seasons["errors"][1] += size
