"""One row after another: forecast it from its series' past, score it, and then learn it."""

from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.decide.monitoring import error_record, excursions, levels
from suffstat.decide.monitoring.admission import NEW
from suffstat.decide.monitoring.bands import (
    LEAST_SCALE,
    SCALE_ROWS,
    score_count,
    score_number,
)
from suffstat.decide.monitoring.deviance import NORMAL
from suffstat.decide.monitoring.error_record import (
    find_reach,
    position,
    probability_of,
    record,
    refit,
)
from suffstat.decide.monitoring.excursions import catch_up, excursion, move_anchor
from suffstat.decide.monitoring.levels import (
    FORECASTS,
    LONGEST,
    LevelGains,
    add_weight,
    best,
    forecast,
    learn_given_level,
    learn_levels,
    pass_time,
    rates_of,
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
from suffstat.runtime.compiling import kernel, loop_step, routine
from suffstat.runtime.intrinsics import prefetch

OPENING = 8  # The first rows are kept until their median can start the series.
_RECENT_ROWS = 8.0  # The memory of the recent size of errors.
_BURST_ROWS = 4  # Wild errors so close together are believed.
_LARGEST = 1e150
_BLOCK, _AHEAD = 2048, 4

SERIES = np.dtype(
    [
        ("n", "f8"),
        ("time", "f8"),  # This and the next three are the last row's.
        ("zone_offset", "f8"),
        ("value", "f8"),
        ("total", "f8"),
        ("origin", "f8"),  # Levels and offsets are of (value − origin) / unit.
        ("unit", "f8"),
        ("resolution", "f8"),  # The least difference between successive values.
        ("scale", "f8"),  # The mean size of errors.
        ("recent_scale", "f8"),
        ("forecast", "i8"),  # This and the cycle, or −1 for none, were chosen for the last row.
        ("cycle", "i8"),
        *levels.FIELDS,
        *excursions.FIELDS,
        *error_record.FIELDS,
        ("last_wild_row", "f8"),
        ("last_wild_error", "f8"),
        ("extra_variance", "f8", 2),  # Of counts: the sums of residual² − 1, and of the variance.
        ("opening", "f8", OPENING),
    ],
    align=True,
)
_SIZE = SERIES.itemsize
# Most rows touch a series only this far: to the first bins of its second histogram.
_BUSY_BYTES = SERIES.fields["beyond"][1] + 6 * error_record.BINS  # type: ignore[index]


class Rules(NamedTuple):
    """A monitor's settings, for kernels. Times are in the units of the instants."""

    family: int
    half_life: float  # 0 to choose it.
    short_period: float  # 0 for no seasons.
    long_period: float
    must_use_season: bool
    outside: float  # The probability outside the band.
    normal_reach: float  # N(0, 1) is further from 0 than this with that probability.


@routine
def _ranked(values: Array, rank: int) -> float:
    """The value that has `rank` others below it. NumPy's sorting takes seconds to compile."""
    found = -inf
    for value in values:
        smaller = 0
        for other in values:
            smaller += other < value
        found = max(found, value) if smaller <= rank else found
    return found


@routine
def _start(series: np.void, family: int) -> None:
    """From the median of the opening rows, and their mean distance from it, less any wild one's."""
    values = series["opening"]
    series["origin"] = _ranked(values, OPENING // 2)
    for j in range(OPENING):
        values[j] = abs(values[j] - series["origin"])
    most, mean = 4 * _ranked(values, OPENING // 2) or _ranked(values, OPENING - 2), 0.0
    for j in range(OPENING):
        mean, values[j] = mean + min(values[j], most) / OPENING, 0
    series["unit"] = mean or abs(series["origin"]) or 1.0
    series["scale"] = series["recent_scale"] = 1.0 if mean > 0 or family != NORMAL else 0.0
    series["distance"][0] = 1.0 if mean > 0 else 0.0
    refit(series)


@loop_step
def _learn_scale(series: np.void, error: float, wild_error: float, most: float) -> None:
    """A lone wild error counts as `most` usual sizes. A burst of them soon widens the band."""
    believed, scale = error, series["scale"]
    if error > wild_error:
        is_repeat = series["n"] - series["last_wild_row"] <= _BURST_ROWS or scale == 0
        series["last_burst_row"] = series["n"] if is_repeat else series["last_burst_row"]
        believed = min(error, max(wild_error, series["last_wild_error"] if is_repeat else 0.0))
        series["last_wild_row"], series["last_wild_error"] = series["n"], error
    series["recent_scale"] += (believed - series["recent_scale"]) * (1 / _RECENT_ROWS)
    if scale > 0:
        believed = min(error, most * scale)
    elif error > wild_error >= believed:
        believed = 0.0
    series["scale"] += (believed - scale) / min(series["n"], SCALE_ROWS)


@loop_step
def _choose_season(series: np.void, seasons: np.void, rules: Rules, local_time: float) -> None:
    """Take the cycle and the forecast that have done best, if they beat those of no cycle."""
    periods = rules.short_period, rules.long_period
    arrive(seasons, local_time, series["step"], periods)
    least = inf if rules.must_use_season else series["loss"][series["forecast"]]
    for cycle in range(2):
        if is_known(seasons, cycle) and periods[cycle] > 1.5 * series["step"]:
            which = best(seasons["loss"][cycle], rules.half_life)
            if seasons["loss"][cycle, which] < least:
                series["cycle"], series["forecast"] = cycle, which
                least = seasons["loss"][cycle, which]


@loop_step
def _learn_seasons(
    series: np.void, seasons: np.void, rates: LevelGains, value: float, is_wild: bool
) -> None:
    for cycle in range(2):
        level, loss = seasons["level"][cycle], seasons["loss"][cycle]
        if is_known(seasons, cycle):
            adjusted = value - offset(seasons, cycle)
            move_anchor(series, cycle, adjusted)
            if not is_wild:
                learn_levels(rates, level, loss, adjusted, 1 / series["width"])
        elif seasons["usual_miss"][cycle] == 0:  # It enters the contest level with the simpler one.
            series["distance"][cycle + 1] = series["distance"][cycle]
            for which in range(FORECASTS):
                loss[which] = seasons["loss"][0, which] if cycle else series["loss"][which]


@loop_step
def _predict(
    series: np.void, seasons: np.void, rates: LevelGains, elapsed: float
) -> tuple[float, float, float]:
    """The chosen level, the season's offset, and the factor by which this row's error is wider."""
    cycle, which = series["cycle"], series["forecast"]
    if cycle < 0:
        level, seasonal, widening = forecast(rates, series["level"], which), 0.0, 1.0
        chosen_loss, slowest_loss = series["loss"][which], series["loss"][LONGEST]
    else:
        level = forecast(rates, seasons["level"][cycle], which)
        seasonal, widening = offset(seasons, cycle), spread(seasons)
        chosen_loss, slowest_loss = seasons["loss"][cycle, which], seasons["loss"][cycle, LONGEST]
    if elapsed > 2 * series["step"] and chosen_loss > 0:  # A series that wanders has had time to.
        widening *= sqrt(min(elapsed / series["step"], slowest_loss / chosen_loss))
    return level, seasonal, widening


@loop_step
def _score_row(
    series: np.void,
    seasons: np.void,
    rules: Rules,
    time: float,
    local_time: float,
    observed: float,
    total: float,
) -> tuple[float, float, float, float]:
    """The expected value, the band and the tail probability."""
    value, elapsed = observed / total, time - series["time"] if series["n"] else 0.0
    if elapsed > 0:
        pass_time(series, elapsed, rules.half_life)
    resolution, change = series["resolution"], abs(value - series["value"])
    if not 0 < resolution < change and series["n"] and change > 0:
        series["resolution"] = change
    series["time"], series["zone_offset"] = time, local_time - time
    series["n"], series["value"], series["total"] = series["n"] + 1, value, total
    rates = rates_of(series, total)
    if series["n"] <= OPENING:
        series["opening"][max(int(series["n"]) - 1, 0)] = value
        add_weight(series, rates, total)
        if series["n"] == OPENING:
            _start(series, rules.family)
        return nan, nan, nan, nan

    series["cycle"], series["forecast"] = -1, best(series["loss"], rules.half_life)
    if rules.long_period:
        _choose_season(series, seasons, rules, local_time)
    level, seasonal, widening = _predict(series, seasons, rates, elapsed)
    beyond, pull = (0.0, 0.0) if rules.half_life else excursion(series, series["cycle"], level)
    expected = series["origin"] + series["unit"] * (level - pull + seasonal)
    scale = max(series["scale"], series["recent_scale"] - series["scale"], LEAST_SCALE)
    if series["reach_of"] != rules.outside:
        find_reach(series, rules.outside)
    if rules.family == NORMAL:
        score = score_number(series, observed, expected, scale * widening, resolution)
    else:
        score = score_count(
            series, rules.family, observed, total, expected, scale * widening, rules.normal_reach
        )

    # Its place in the record is slow to come, so the learning is done while the processor waits.
    place, recorded_place = position(score.nearest), position(score.size)
    value = min(max((value - series["origin"]) / series["unit"], -_LARGEST), _LARGEST)
    size, is_wild, most = score.size, score.is_wild, series["wild"][score.side]
    series["width"] = score.width * (max(series["scale"], LEAST_SCALE) / scale)  # In calm times.
    if not rules.half_life:
        move_anchor(series, -1, value)
    if beyond:  # The forecasts learn from their own error, and not from what was held back.
        catch_up(series, beyond, is_wild)
        size = abs(value - level - seasonal) / score.width
        is_wild &= size > most
    if rules.long_period:
        _learn_seasons(series, seasons, rates, value, is_wild)
        reach, centre = most * score.width if is_wild else inf, level + seasonal
        add(seasons, min(max(value, centre - reach), centre + reach), total)
        if series["cycle"] >= 0:
            add_error(seasons, size)
    if not is_wild and rules.half_life and not rules.long_period:
        learn_given_level(series, rates, value, total)
    elif not is_wild:
        learn_levels(rates, series["level"], series["loss"], value, 1 / series["width"])
        add_weight(series, rates, total)
    _learn_scale(series, min(size * scale, _LARGEST), most * scale, most)
    probability = probability_of(series, score.side, score.nearest, place)
    record(series, score.side, score.size, recorded_place)
    return score.expected, score.lower, score.upper, max(probability, score.least_probability)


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
    """Score the new rows of the series from `first` to `stop`, into the columns of `out`.

    `totals` may be empty, for ones, and `all_seasons` if no row will need them.
    """
    has_seasons = len(all_seasons) > 0
    seasons = all_seasons if has_seasons else np.empty(1, SEASONS)
    rows, base = np.empty(_BLOCK, np.uint64), all_series.ctypes.data
    for start in range(0, len(times), _BLOCK):
        count = 0
        for row in range(start, min(start + _BLOCK, len(times))):  # With no branch to mispredict.
            rows[count] = row
            count += (first <= series_of_rows[row]) & (series_of_rows[row] < stop)
        for j in range(count):
            coming = base + np.uint64(series_of_rows[rows[min(j + _AHEAD, count - 1)]] * _SIZE)
            for byte in range(0, _BUSY_BYTES, 64):
                prefetch(coming + np.uint64(byte))
            row, scores = rows[j], (nan, nan, nan, nan)
            if verdicts[row] == NEW:
                at, total = series_of_rows[row], totals[row] if len(totals) else 1.0
                scores = _score_row(
                    all_series[at],
                    seasons[at * has_seasons],
                    rules,
                    times[row],
                    local_times[row],
                    values[row],
                    total,
                )
            out[0, row], out[1, row], out[2, row], out[3, row] = scores
