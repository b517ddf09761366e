"""Where each series stands: what it expects next, and whether it has gone silent."""

from typing import Any

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.decide.monitoring.durations import Duration, checked_duration, in_instants, in_words
from suffstat.decide.monitoring.levels import HALF_LIVES, LEVELS
from suffstat.decide.monitoring.readings import RowVectors
from suffstat.decide.monitoring.scoring import OPENING, Rules
from suffstat.decide.monitoring.settings import Knowledge
from suffstat.decide.monitoring.time_gaps import present
from suffstat.decide.monitoring.watching import scores_of
from suffstat.errors import InputError
from suffstat.io.times import Clock, as_instants
from suffstat.keys.label_columns import as_labels
from suffstat.models.core.result_frames import beside, notes_column, numbers
from suffstat.runtime.compiling import frozen
from suffstat.runtime.polars_pool import rows_of, stacked
from suffstat.runtime.threads import slices

TOO_EARLY = f"the first {OPENING} rows of a series only start it"
_BLOCK = 1 << 14
_STEPS_TO_SILENCE, _GAPS_TO_SILENCE = 5, 2


def _lengths(instants: Array, second: float | None) -> pl.Series:
    """In words; null for 0. Rounding first leaves few to spell."""
    mantissa, exponent = np.frexp(instants)
    rounded = np.ldexp(np.round(mantissa * 2**14), exponent - 14) if second else instants
    distinct, which = np.unique(rounded, return_inverse=True)
    words = [in_words(x, second) if x > 0 else None for x in distinct]
    return pl.Series(words, dtype=pl.String).gather(which)


def _last_times(known: Knowledge, positions: Array) -> pl.Series:
    times = known.store.ledger["time"][positions]
    return (known.clock or Clock()).times(np.where(np.isinf(times), np.nan, times))


def _status(known: Knowledge, rules: Rules, positions: Array) -> pl.DataFrame:
    """The forecast is that of a further row, which a copy of the series is given."""
    store, everyone = known.store.take(positions), np.arange(len(positions), dtype=np.uint32)
    series, ledger = store.series, store.ledger
    n, step = series["n"].astype(np.int64), series["step"].copy()
    times, totals = series["time"] + step, np.where(n > 0, series["total"], 1.0)
    vectors = (times, times + series["zone_offset"], series["value"] * totals, totals)
    further, new = RowVectors(*map(frozen, vectors)), np.zeros(len(n), np.uint8)
    expected, lower, upper, _ = scores_of(store, rules, frozen(everyone), further, new, everyone)
    chosen = rules.half_life or np.take(HALF_LIVES, series["forecast"] % LEVELS) * step
    periods = np.take([0, rules.short_period, rules.long_period], series["cycle"] + 1, mode="clip")
    is_started = n >= OPENING
    columns = {
        "n": pl.Series(n),
        **{name: pl.Series(ledger[name].astype(np.int64)) for name in ("n_missing", "n_skipped")},
        "last_time": _last_times(known, positions),
        "expected": numbers(expected),
        "lower": numbers(lower),
        "upper": numbers(upper),
        "half_life": _lengths(chosen * is_started, known.second),
        "season": _lengths(periods * is_started, known.second),
        "note": notes_column([(~is_started, TOO_EARLY)], len(n)),
    }
    return beside(store.keys, columns)


def status_table(known: Knowledge, rules: Rules) -> pl.DataFrame:
    order = known.store.in_order()
    return stacked([_status(known, rules, order[some]) for some in slices(len(order), _BLOCK)])


def _instant(now: Any, clock: Clock, second: float | None) -> float:
    if isinstance(now, str) and now == "system":
        if (instant := present(clock, second)) is None:
            raise InputError("now is 'system', but the monitor's times are not those of a calendar")
        return instant
    try:
        instants = as_instants(as_labels(now), clock).values
    except InputError as error:
        raise InputError(f"cannot use now={now!r}: {error}; 'system' is the present") from None
    if len(instants) != 1 or np.isnan(instants[0]):
        raise InputError(f"now must be one time, not {now!r}")
    return float(instants[0])


def quiet_times(known: Knowledge, now: Any) -> Array:
    """How long before `now` each series' last row was. The default is the latest of them all."""
    times = known.store.ledger["time"]
    if known.clock is None:
        return -times
    return (times.max() if now is None else _instant(now, known.clock, known.second)) - times


def are_silent(known: Knowledge, quiet: Array, after: Duration | None) -> Array:
    """Unless told `after` how long, a series is silent once it is well past any gap of its own."""
    step, gap = known.store.series["step"], known.store.ledger["long_gap"]
    if after is None or known.clock is None:
        return (step > 0) & (quiet > np.maximum(_STEPS_TO_SILENCE * step, _GAPS_TO_SILENCE * gap))
    return quiet > in_instants(checked_duration(after, "after"), "after", known.clock, known.second)


def silence_table(known: Knowledge, now: Any, after: Duration | None) -> pl.DataFrame:
    store, quiet = known.store, quiet_times(known, now)
    order = store.in_order()
    order = order[(are_silent(known, quiet, after) & np.isfinite(quiet))[order]]
    columns = {
        "last_time": _last_times(known, order),
        "silent_for": _lengths(quiet[order], known.second),
        "usual_step": _lengths(store.series["step"][order], known.second),
    }
    return beside(None if store.keys is None else rows_of(store.keys, order), columns)
