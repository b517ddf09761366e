"""One row against its forecast: its band and its tail probability, for numbers and for counts."""

from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from suffstat.decide.monitoring.deviance import BINOMIAL, corrected, furthest, residual
from suffstat.decide.monitoring.levels import LEVELS, LONGEST
from suffstat.runtime.compiling import loop_step, routine

SCALE_ROWS = 400.0  # The memory of the usual size of errors.
LEAST_SCALE = 1e-100
_ROWS_IN_SLOT = 10  # About how many lie behind a seasonal offset.
_ROUNDING = 2.0**-50


class RowScore(NamedTuple):
    expected: float
    lower: float
    upper: float
    least_probability: float
    nearest: float  # The least size that the error could have, given rounding.
    side: int  # 1 if the value is above what was expected, else 0.
    size: float  # Of the error, in usual sizes.
    is_wild: bool  # Whether it is too far out to be learned as it stands.
    width: float  # The usual size of an error, in the units of the levels.


@loop_step
def score_number(
    series: np.void, observed: float, expected: float, scale: float, resolution: float
) -> RowScore:
    """A quantised value stands for those that round to it, some of which are nearer."""
    rounding = _ROUNDING * (abs(series["origin"]) + abs(expected))
    slack, width = resolution / 4 + rounding, max(scale * series["unit"], 1e-300)
    side, error, per_width = int(observed > expected), abs(observed - expected), 1 / width
    lower = expected - series["reach"][0] * width - slack
    upper = expected + series["reach"][1] * width + slack
    size, nearest = max(error - rounding, 0.0) * per_width, (error - slack) * per_width
    is_wild = nearest > series["wild"][side]
    return RowScore(expected, lower, upper, 0.0, max(nearest, 0.0), side, size, is_wild, scale)


@routine
def _possible(rate: float, behind: float, is_binomial: bool) -> float:
    """A rate with so much exposure behind it cannot be known to be under half an event in that."""
    least = max(0.5 / behind, _ROUNDING * is_binomial)
    return min(max(rate, least), 1 - least) if is_binomial else max(rate, least)


@routine
def score_count(
    series: np.void,
    family: int,
    count: float,
    total: float,
    rate: float,
    scale: float,
    normal_reach: float,
) -> RowScore:
    """However quiet its past, a count is no more surprising than the textbook model says.

    Rates differ from row to row by more than chance, which matters more where the total is large.
    So the residuals' variance is 1 plus a multiple of the count's, and this learns the multiple.
    """
    is_binomial, behind = family == BINOMIAL, series["weight"][series["forecast"] % LEVELS]
    if series["cycle"] >= 0:
        behind = min(behind, _ROWS_IN_SLOT * total)
    expected = total * _possible(rate, behind + total, is_binomial)
    usual = series["origin"] + series["unit"] * series["level"][LONGEST]
    usual = _possible(usual, series["weight"][LONGEST] + total, is_binomial)
    variance, extra = total * usual * (1 - usual * is_binomial), series["extra_variance"]
    inflation = sqrt(1 + variance * (max(extra[0], 0.0) / (extra[1] + variance)))
    width, side = scale * inflation, int(count > expected)
    lower = furthest(family, -1.0, max(series["reach"][0] * width, normal_reach), expected, total)
    upper = furthest(family, 1.0, max(series["reach"][1] * width, normal_reach), expected, total)
    error, nearest = (
        abs(residual(family, count, expected, total)),
        corrected(family, count, expected, total),
    )
    probability = erfc(nearest / sqrt(2))
    most = series["wild"][side] * width
    extra[0] += min(error, most) ** 2 - 1 - extra[0] / SCALE_ROWS
    extra[1] += variance - extra[1] / SCALE_ROWS
    of_rate = sqrt(variance + 0.25) * inflation * max(scale, 0.5) / (series["unit"] * total)
    is_wild = nearest > max(most, 3.0)
    return RowScore(
        expected, lower, upper, probability, nearest / width, side, error / width, is_wild, of_rate
    )
