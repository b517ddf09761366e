"""Forecasts from exponentially weighted means with several half-lives, and which one does best."""

from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import loop_step

HALF_LIVES = (0.25, 2.0, 16.0, 128.0)  # In usual steps between times; each is 8 times the last.
LEVELS = len(HALF_LIVES)
LONGEST = LEVELS - 1  # Where the user gives a half-life, it is this level's, and no other is used.
FORECASTS = LEVELS + 2  # The two shortest levels are also carried forward along a trend.
_LOSS_KEPT = 2 ** (-1 / 200)  # A half-life of 200 rows.
_MOST_STEPS = 8.0  # A trend is not carried further.

FIELDS = [
    ("step", "f8"),  # The usual time between rows that differ in time.
    ("weight", "f8", LEVELS),  # Of the rows behind each level.
    ("age", "f8", LEVELS),  # Their mean age.
    ("level", "f8", LEVELS),
    ("loss", "f8", FORECASTS),  # The fading sum of each forecast's squared errors.
]


class LevelGains(NamedTuple):
    """gains: a row's share of each level. carries: how far each trend is carried forward."""

    gains: tuple[float, float, float, float]
    carries: tuple[float, float]


@loop_step
def pass_time(series: np.void, elapsed: float, half_life: float) -> None:
    """Fade the weights. `half_life` is 0 unless the user gave one."""
    step = series["step"] if series["step"] > 0 else elapsed
    series["step"] = step + (min(elapsed, 4 * step) - step) / min(series["n"], 32)
    if half_life > 0:
        series["weight"][LONGEST] *= np.exp2(-elapsed / half_life)
        return
    kept = step / (step + elapsed * (np.log(2) / HALF_LIVES[LONGEST]))  # Nearly an exponential.
    for j in range(LONGEST, -1, -1):
        series["weight"][j] *= kept
        series["age"][j] += min(elapsed, _MOST_STEPS * step)
        kept *= kept
        kept *= kept
        kept *= kept


@loop_step
def _carry(series: np.void, j: int) -> float:
    """A level is the series as it was at the level's mean age, so two levels give a trend."""
    age = series["age"]
    return age[j] / max(age[j + 1] - age[j], series["step"], 1e-300)


@loop_step
def rates_of(series: np.void, weight: float) -> LevelGains:
    """Found once a row, for all the sets of levels."""
    had = series["weight"]
    gains = (
        weight / (had[0] + weight),
        weight / (had[1] + weight),
        weight / (had[2] + weight),
        weight / (had[3] + weight),
    )
    return LevelGains(gains, (_carry(series, 0), _carry(series, 1)))


@loop_step
def forecast(rates: LevelGains, level: Array, which: int) -> float:
    if which < LEVELS:
        return level[which]
    j = which - LEVELS
    return level[j] + (level[j] - level[j + 1]) * rates.carries[j]


@loop_step
def best(loss: Array, half_life: float) -> int:
    """The forecast with the least loss; of equals, the one with the longest memory."""
    chosen, least = LONGEST, loss[LONGEST]
    if half_life == 0:
        for which in (2, 1, 0, 5, 4):
            if loss[which] < least:
                chosen, least = which, loss[which]
    return chosen


@loop_step
def learn_levels(
    rates: LevelGains, level: Array, loss: Array, value: float, per_width: float
) -> None:
    """Add each forecast's squared error, in usual sizes. Past 8 of those, it is simply wrong."""
    for which in range(FORECASTS):
        error = (value - forecast(rates, level, which)) * per_width
        loss[which] = _LOSS_KEPT * loss[which] + min(error * error, 64.0)
    for j in range(LEVELS):
        level[j] += (value - level[j]) * rates.gains[j]


@loop_step
def add_weight(series: np.void, rates: LevelGains, weight: float) -> None:
    for j in range(LEVELS):
        series["age"][j] *= 1 - rates.gains[j]
        series["weight"][j] += weight


@loop_step
def learn_given_level(series: np.void, rates: LevelGains, value: float, weight: float) -> None:
    """With a given half-life and no season there is one forecast, and so nothing to judge."""
    series["weight"][LONGEST] += weight
    series["level"][LONGEST] += (value - series["level"][LONGEST]) * rates.gains[LONGEST]
