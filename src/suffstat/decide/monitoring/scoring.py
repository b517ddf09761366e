"""One row after another: forecast it from its series' past, score it, and then learn it."""

from math import erfc, inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.decide.monitoring import error_record, levels
from suffstat.decide.monitoring.admission import NEW
from suffstat.decide.monitoring.deviance import BINOMIAL, NORMAL, corrected, furthest, residual
from suffstat.decide.monitoring.error_record import quantile, record, refit, tail
from suffstat.decide.monitoring.levels import (
    FORECASTS,
    LONGEST,
    add_weight,
    best,
    forecast,
    judge,
    move,
    pass_time,
)
from suffstat.decide.monitoring.seasons import (
    SEASONS,
    add,
    add_error,
    arrive,
    is_known,
    offset,
    spread,
)
from suffstat.runtime.compiling import inlined, kernel

OPENING = 8  # The first rows are kept until their median can start the series.
_SCALE_ROWS, _RECENT_ROWS = 400.0, 12.0  # The memories of the usual size of errors.
_BURST_ROWS = 4  # Wild errors so close together are believed.
_ROUNDING = 2.0**-50

SERIES = np.dtype(
    [
        ("n", "f8"),
        ("time", "f8"),  # Of the last row that had a value.
        ("value", "f8"),
        ("total", "f8"),
        ("zone_offset", "f8"),
        ("reach", "f8", 2),
        ("reach_of", "f8"),
        ("origin", "f8"),  # Levels and offsets are of (value − origin) / unit.
        ("unit", "f8"),
        ("resolution", "f8"),  # The least difference between successive values.
        ("scale", "f8"),  # The mean size of errors.
        ("recent_scale", "f8"),
        *levels.FIELDS,
        *error_record.FIELDS,
        ("last_wild_row", "f8"),
        ("last_wild_error", "f8"),
        ("extra_variance", "f8", 2),  # Of counts: the sums of residual² − 1, and of the variance.
        ("opening", "f8", OPENING),
        ("forecast", "i1"),
        ("cycle", "i1"),
    ],
    align=True,
)


class Rules(NamedTuple):
    """A monitor's settings, for kernels. Times are in the units of the instants."""

    family: int
    half_life: float  # 0 to choose it.
    short_period: float  # 0 for no seasons.
    long_period: float
    must_use_season: bool
    outside: float  # The probability on each side of the band.
    normal_reach: float  # The N(0, 1) quantile that has that much beyond it.


@kernel
def _median(values: Array) -> float:
    """By counting, since NumPy's takes seconds to compile."""
    middle = -inf
    for value in values:
        smaller = 0
        for other in values:
            smaller += other < value
        middle = max(middle, value) if 2 * smaller < len(values) else middle
    return middle


@kernel
def _start(series: np.void, family: int) -> None:
    values = series["opening"]
    series["origin"] = _median(values)
    for j in range(OPENING):
        values[j] = abs(values[j] - series["origin"])
    typical, mean = _median(values), 0.0
    for j in range(OPENING):
        mean += min(values[j], 4 * typical) / OPENING
    series["unit"] = mean or abs(series["origin"]) or 1.0
    series["scale"] = series["recent_scale"] = 1.0 if mean > 0 or family != NORMAL else 0.0
    refit(series)


@kernel
def _learn_scale(series: np.void, error: float, most: float, wild_error: float) -> None:
    """A lone wild error counts as `most` usual sizes. A burst of them soon widens the band."""
    believed, scale = error, series["scale"]
    if error > wild_error:
        is_repeat = series["n"] - series["last_wild_row"] <= _BURST_ROWS or scale == 0
        believed = min(error, max(wild_error, series["last_wild_error"] if is_repeat else 0.0))
        series["last_wild_row"], series["last_wild_error"] = series["n"], error
    series["recent_scale"] += (believed - series["recent_scale"]) * (1 / _RECENT_ROWS)
    if scale > 0:
        believed = min(error, most * scale)
    elif error > wild_error >= believed:
        believed = 0.0
    series["scale"] += (believed - scale) / min(series["n"], _SCALE_ROWS)


@kernel
def _choose_season(series: np.void, seasons: np.void, rules: Rules) -> tuple[int, int]:
    """The cycle that has forecast best, or −1 for none, and its best forecast."""
    cycle, which = -1, best(series["loss"], rules.half_life)
    least = inf if rules.must_use_season else series["loss"][which]
    for other in range(2):
        if (
            is_known(seasons, other)
            and (rules.short_period, rules.long_period)[other] > 1.5 * series["step"]
        ):
            loss = seasons["loss"][other]
            candidate = best(loss, rules.half_life)
            if loss[candidate] < least:
                cycle, which, least = other, candidate, loss[candidate]
    return cycle, which


@kernel
def _learn_seasons(
    series: np.void, seasons: np.void, value: float, weight: float, per_width: float
) -> None:
    for cycle in range(2):
        level, loss = seasons["level"][cycle], seasons["loss"][cycle]
        if is_known(seasons, cycle):
            adjusted = value - offset(seasons, cycle)
            judge(series, level, loss, adjusted, per_width)
            move(series, level, adjusted, weight)
        elif seasons["usual_miss"][cycle] == 0:  # It enters the contest level with the simpler one.
            for which in range(FORECASTS):
                loss[which] = seasons["loss"][0, which] if cycle else series["loss"][which]


@kernel
def _count_mean(series: np.void, family: int, rate: float, total: float) -> tuple[float, float]:
    """The expected count, which is never quite none or all, and its textbook variance."""
    least = 0.5 / (series["weight"][LONGEST] + total)
    rate = max(rate, least)
    if family != BINOMIAL:
        return rate * total, rate * total
    rate = min(rate, 1 - least)
    return rate * total, rate * total * (1 - rate)


@inlined
def score_row(
    series: np.void,
    seasons: np.void,
    rules: Rules,
    time: float,
    local_time: float,
    observed: float,
    total: float,
) -> tuple[float, float, float, float]:
    """The expected value, the band and the tail probability. `reach` caches the band's quantiles."""
    family, value = rules.family, observed / total
    elapsed = time - series["time"] if series["n"] else 0.0
    pass_time(series, elapsed, rules.half_life)
    resolution, change = series["resolution"], abs(value - series["value"])
    if series["n"] and change > 0 and not 0 < resolution < change:
        series["resolution"] = change
    series["time"], series["value"] = time, value
    series["total"], series["zone_offset"] = total, local_time - time
    series["n"] += 1
    if series["n"] <= OPENING:
        series["opening"][int(series["n"]) - 1] = value
        add_weight(series, total)
        if series["n"] == OPENING:
            _start(series, family)
        return nan, nan, nan, nan

    cycle, which = -1, best(series["loss"], rules.half_life)
    if rules.long_period:
        arrive(seasons, local_time, series["step"], (rules.short_period, rules.long_period))
        cycle, which = _choose_season(series, seasons, rules)
    series["cycle"], series["forecast"] = cycle, which
    if cycle < 0:
        centre, widening, loss = forecast(series, series["level"], which), 1.0, series["loss"][:]
    else:
        centre = forecast(series, seasons["level"][cycle], which) + offset(seasons, cycle)
        widening, loss = spread(seasons), seasons["loss"][cycle][:]
    if elapsed > 2 * series["step"] and loss[which] > 0:  # A series that wanders has had time to.
        widening *= sqrt(min(elapsed / series["step"], loss[LONGEST] / loss[which]))
    origin, unit = series["origin"], series["unit"]
    expected, value = origin + unit * centre, (value - origin) / unit
    scale = max(series["scale"], series["recent_scale"] - series["scale"])

    reach = series["reach"]
    if series["reach_of"] != rules.outside:
        series["reach_of"] = rules.outside
        for side in range(2):
            reach[side] = quantile(series, side, rules.outside)
    if family == NORMAL:
        rounding = _ROUNDING * (abs(origin) + abs(expected))
        width = max(scale * widening, 1e-100)
        side, per_width = int(value > centre), 1 / width
        size = max(abs(value - centre) - rounding / unit, 0.0) * per_width
        # A quantised value stands for those that round to it, some of which are nearer.
        slack = resolution / 4 + rounding
        lower = expected - reach[0] * width * unit - slack
        upper = expected + reach[1] * width * unit + slack
        scored = (abs(value - centre) - slack / unit) * per_width
        probability = min(2 * tail(series, side, scored), 1.0) if scored > 0 else 1.0
        scale = width / widening
    else:
        expected, variance = _count_mean(series, family, expected, total)
        extra = series["extra_variance"]
        inflation = sqrt(1 + variance * max(extra[0], 0.0) / (extra[1] + variance))
        width = scale * widening * inflation
        side, per_width = (
            int(observed > expected),
            unit * total / (sqrt(variance + 0.25) * inflation),
        )
        error = abs(residual(family, observed, expected, total))
        size, scored = error / width, corrected(family, observed, expected, total)
        lower = furthest(family, 0, max(reach[0] * width, rules.normal_reach), expected, total)
        upper = furthest(family, 1, max(reach[1] * width, rules.normal_reach), expected, total)
        # However quiet its past, a count is no more surprising than the textbook says.
        probability = min(max(2 * tail(series, side, scored / width), erfc(scored / sqrt(2))), 1.0)
        scored = scored / width if scored > 3 else 0.0
        extra[0] += min(error, series["wild"][side] * width) ** 2 - 1 - extra[0] / _SCALE_ROWS
        extra[1] += variance - extra[1] / _SCALE_ROWS

    most = series["wild"][side]
    if scored <= most:
        judge(series, series["level"], series["loss"], value, per_width)
        move(series, series["level"], value, total)
        if rules.long_period:
            _learn_seasons(series, seasons, value, total, per_width)
        add_weight(series, total)
    if rules.long_period:
        add(seasons, value, total)
        if cycle >= 0:
            add_error(seasons, size)
    _learn_scale(series, size * scale, most, most * scale)
    if record(series, side, size):
        refit(series)
        series["reach_of"] = 0
    return expected, lower, upper, probability


@kernel
def score_rows(
    first: int,
    stop: int,
    series_of_rows: Array,
    verdicts: Array,
    times: Array,
    local_times: Array,
    values: Array,
    totals: Array,
    all_series: Array,
    all_seasons: Array,
    rules: Rules,
    out: Array,
) -> None:
    """Score the new rows of the series from `first` to `stop`, into the columns of `out`."""
    seasons = all_seasons if len(all_seasons) else np.zeros(1, SEASONS)
    for row in range(len(times)):
        at = series_of_rows[row]
        if not first <= at < stop:
            continue
        scores = nan, nan, nan, nan
        if verdicts[row] == NEW:
            scores = score_row(
                all_series[at],
                seasons[at if len(all_seasons) else 0],
                rules,
                times[row],
                local_times[row],
                values[row],
                totals[row] if len(totals) else 1.0,
            )
        out[0, row], out[1, row], out[2, row], out[3, row] = scores
