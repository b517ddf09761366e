"""A series' gaps between times, which tell a silence or a mistyped time from an ordinary pause.

A series goes only forward, so to learn a row from the far future would be to skip every real one
until then. Such a row is set aside instead, and moves nothing.
"""

import time as system_time
from math import inf
from typing import NamedTuple

import numpy as np

from suffstat.io.times import Clock
from suffstat.runtime.compiling import loop_step

SECONDS_A_DAY = 86_400
_FADING = 1 / 200  # A gap is forgotten after 200 times its length.
_STEPS_TO_JUDGE = 7
_LEAP_GAPS, _LEAP_DAYS = 100, 180

FIELDS = [
    ("steps", "f8"),  # How many times the series has moved forward.
    ("longest_gap", "f8"),
    ("long_gap", "f8"),  # The second longest, so that one outage does not excuse the next.
    ("leap", "f8"),  # The time of the last row that was set aside for its leap.
]


class Limits(NamedTuple):
    """future: later instants have not come yet. least_leap: 0 for plain numbers."""

    future: float = inf
    least_leap: float = 0.0


def _is_local(clock: Clock) -> bool:
    return clock.has_calendar and clock.zone is None


def present(clock: Clock, second: float | None) -> float | None:
    """The computer's time, as an instant of this clock; None if it has no calendar."""
    if second is None or clock.kind == "duration":
        return None
    return (system_time.time() + _is_local(clock) * system_time.localtime().tm_gmtoff) * second


def limits_of(clock: Clock | None, second: float | None) -> Limits:
    if clock is None or second is None:
        return Limits()
    now = present(clock, second)
    # Times without a zone may be those of a place that is a day ahead.
    margin = SECONDS_A_DAY if _is_local(clock) else SECONDS_A_DAY / 24
    future = inf if now is None else now + margin * second
    return Limits(future, float(_LEAP_DAYS * SECONDS_A_DAY * second))


@loop_step
def note_gap(kept: np.void, time: float) -> None:
    """Before the series moves forward to `time`."""
    if kept["time"] > -inf:
        gap = time - kept["time"]
        longest = kept["longest_gap"] - _FADING * gap
        kept["long_gap"] = max(kept["long_gap"] - _FADING * gap, min(longest, gap))
        kept["longest_gap"] = max(longest, gap)
        kept["steps"] += 1


@loop_step
def sets_aside(kept: np.void, time: float, limits: Limits) -> bool:
    """Whether a time is too far ahead of its series to be believed.

    A jump into the future never is, though a simulation may walk there. A leap that the computer's
    clock cannot rule out is believed once a later row comes close behind it.
    """
    last, gap = kept["time"], time - kept["time"]
    if last <= limits.future < time and gap > 2 * kept["long_gap"]:
        return True
    # A plain number with a digit too many is more than doubled.
    least = max(_LEAP_GAPS * kept["long_gap"], limits.least_leap or abs(last))
    if gap <= least or kept["steps"] < _STEPS_TO_JUDGE:
        return False
    if 0 < time - kept["leap"] <= (kept["leap"] - last) / 8:
        return False
    kept["leap"] = time
    return True
