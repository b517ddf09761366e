"""Scored rows read back from a frame, and their runs of alarms."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from suffstat._types import Array, Column, Data
from suffstat.decide.monitoring.readings import Reader
from suffstat.errors import InputError
from suffstat.io.request import Request
from suffstat.io.times import Clock
from suffstat.keys.matching import align
from suffstat.models.core.result_frames import beside, numbers, sides
from suffstat.runtime.arguments import single
from suffstat.runtime.polars_pool import rows_of
from suffstat.summaries.names import BY, TIME

Side: TypeAlias = Literal["high", "low"] | None
SCORES = ("expected", "lower", "upper", "tail_probability")
_MOST_STEPS_APART = 3.5  # Alarms with a quiet row or two between them are still one incident.


class WatchedRows(NamedTuple):
    """Rows that have a time and a value, by series and then time. `series` index `keys`."""

    keys: pl.DataFrame | None
    clock: Clock
    series: Array
    times: Array
    values: Array
    expected: Array
    lower: Array
    upper: Array
    tail_probability: Array

    def are_alarms(self, below: float, side: Side) -> Array:
        if side not in ("high", "low", None):
            raise InputError(f"side must be 'high', 'low' or None, not {side!r}")
        is_wanted = side is None or (self.values > self.expected) == (side == "high")
        return (self.tail_probability < below) & is_wanted

    def at(self, rows: Array) -> "WatchedRows":
        keys, clock, *vectors = self
        return WatchedRows(keys, clock, *(np.asarray(x)[rows] for x in vectors))


def threshold(below: float) -> float:
    return single(below, "below", "above 0 and at most 1")


def as_frame(rows: Data) -> pl.DataFrame:
    if isinstance(rows, pl.DataFrame):
        return rows
    if not hasattr(rows, "__arrow_c_stream__"):
        raise InputError(f"expected the frame that watch returned, not a {type(rows).__name__}")
    return pl.DataFrame(rows)


def score_column(frame: pl.DataFrame, name: str) -> pl.Series:
    """A score gains an underscore where the data had a column of its name, so ours is the last."""
    found = [column for column in frame.columns if column.rstrip("_") == name]
    if not found:
        raise InputError(f"expected the frame that watch returned, but there is no column {name!r}")
    return frame.get_column(found[-1])


def watched_rows(
    frame: pl.DataFrame, time: Column, columns: Column, by: Column, clock: Clock | None = None
) -> WatchedRows:
    scores = [score_column(frame, name).cast(pl.Float64).to_numpy() for name in SCORES]
    roles = {TIME: time} if by is None else {TIME: time, BY: by}
    parts = list(Reader(Request("truth", columns, roles)).read(frame, clock))
    found = [part.used_keys() for part in parts]
    tables = [keys for keys, _ in found if keys is not None]
    keys, places = align(tables) if tables else (None, [used for _, used in found])
    series = np.concatenate(
        [x.for_each_row(used, at) for x, (_, used), at in zip(parts, found, places, strict=True)]
    )
    times, values = (np.concatenate([x.vectors[j] for x in parts]) for j in (0, 2))
    order = np.lexsort((times, series))
    rows = WatchedRows(keys, parts[-1].clock, series, times, values, *scores)
    return rows.at(order[~np.isnan(times + values)[order]])


def incident_table(alarms: WatchedRows, steps: Array) -> pl.DataFrame:
    """A row for each run of `alarms`, oldest first. `steps` has each series' usual step."""
    series, times = alarms.series, alarms.times
    opens = np.ones(len(times), dtype=bool)
    opens[1:] = (series[1:] != series[:-1]) | (
        np.diff(times) > _MOST_STEPS_APART * steps[series[1:]]
    )
    first = np.flatnonzero(opens)
    count = np.diff(first, append=len(times))
    miss = alarms.values - alarms.expected
    worst = np.lexsort((-np.abs(miss), alarms.tail_probability, np.cumsum(opens)))[first]
    order = np.argsort(times[first], kind="stable")
    first, count, worst = first[order], count[order], worst[order]
    columns = {
        "start": alarms.clock.times(times[first]),
        "end": alarms.clock.times(times[first + count - 1]),
        "alarms": pl.Series(count),
        "direction": sides(alarms.values[worst], alarms.expected[worst]),
        "worst": numbers(alarms.values[worst]),
        **{name: numbers(getattr(alarms, name)[worst]) for name in SCORES},
    }
    return beside(None if alarms.keys is None else rows_of(alarms.keys, series[first]), columns)
