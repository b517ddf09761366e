"""Slow departures from a series' usual range, which a forecast with a short memory would follow.

Each series has an anchor: a mean over many rows. Once the forecast is unusually far from it, the
expected value is held back, so that going further alarms and coming back does not. The anchor
then follows, which is how a lasting shift becomes the baseline.
"""

from math import copysign

import numpy as np

from suffstat.runtime.compiling import loop_step

_MEMORY = 1000.0  # In rows.
_USUAL, _LARGEST = 2.0, 12.0  # Distances from the anchor, over their mean.
_PULL = 4.0  # In usual errors, for each mean distance beyond the usual.
_CATCH_UP, _CATCH_UP_ON_ALARM = 1 / 32, 1 / 4
_ROWS_AFTER_ALARM = 32  # The departure has been reported, and is now to be learned.

FIELDS = [
    ("anchor", "f8", 3),  # Of the series, and of it less each cycle's offsets.
    ("distance", "f8", 3),  # The mean distance of rows from each anchor.
    ("last_burst_row", "f8"),
    ("width", "f8"),  # The usual error of the last row, in the units of the levels.
]


@loop_step
def _has_alarmed(series: np.void) -> bool:
    return series["n"] - series["last_burst_row"] <= _ROWS_AFTER_ALARM


@loop_step
def excursion(series: np.void, cycle: int, level: float) -> tuple[float, float]:
    """How far a level is outside the usual range, and how much it is held back; both signed."""
    away, distance = (
        level - series["anchor"][cycle + 1],
        max(series["distance"][cycle + 1], series["width"]),
    )
    beyond = abs(away) - _USUAL * distance
    if beyond <= 0 or distance == 0:
        return 0.0, 0.0
    if _has_alarmed(series):
        return copysign(beyond, away), 0.0
    pull = min(_PULL * beyond * (series["width"] / distance), abs(away))
    return copysign(beyond, away), copysign(pull, away)


@loop_step
def move_anchor(series: np.void, cycle: int, value: float) -> None:
    most = _LARGEST * max(series["distance"][cycle + 1], series["width"])
    away = min(max(value - series["anchor"][cycle + 1], -most), most)
    gain = 1 / min(series["n"], _MEMORY)
    series["anchor"][cycle + 1] += gain * away
    series["distance"][cycle + 1] += gain * (abs(away) - series["distance"][cycle + 1])


@loop_step
def catch_up(series: np.void, beyond: float, is_wild: bool) -> None:
    if _has_alarmed(series) and abs(beyond) > _LARGEST * series["distance"][0]:
        series["last_burst_row"] = series["n"]  # A great shift takes longer.
    for j in range(3):
        series["anchor"][j] += beyond * (
            _CATCH_UP_ON_ALARM if is_wild or _has_alarmed(series) else _CATCH_UP
        )
