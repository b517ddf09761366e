"""A series over time, with its band and its alarms."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suffstat._types import Array, Column, Data
from suffstat.decide.monitoring.incidents import (
    Side,
    WatchedRows,
    as_frame,
    threshold,
    watched_rows,
)
from suffstat.decide.monitoring.scored_frames import without_set_aside
from suffstat.errors import InputError
from suffstat.io.times import SECOND, Clock
from suffstat.plot.canvas import (
    BLUE,
    LITERAL,
    RED,
    date_axis,
    heading,
    legend,
    number_axis,
    panels,
    shortened,
)

_MOST_SERIES = 6
_COLUMNS = 2000  # A longer series is drawn from the extremes in each of so many spans of time.


def _places(clock: Clock, instants: Array) -> Array:
    if clock.has_calendar:
        return instants.astype(np.int64).astype("datetime64[us]")
    return instants / SECOND if clock.kind == "duration" else instants


def _time_axis(ax: Axes, clock: Clock, label: str) -> None:
    if not clock.has_calendar:
        number_axis(ax.xaxis, label + " (seconds)" * (clock.kind == "duration"))
        return
    date_axis(ax, clock.zone)
    ax.set_xlabel(f"{label} ({clock.zone})" if clock.zone else label, **LITERAL)


def _span_starts(times: Array) -> Array:
    if len(times) <= 2 * _COLUMNS:
        return np.arange(len(times))
    edges = np.linspace(times[0], times[-1], _COLUMNS, endpoint=False)
    return np.unique(np.searchsorted(times, edges))


def _draw(ax: Axes, rows: WatchedRows, own: slice, is_alarm: Array) -> list[Any]:
    times, values = rows.times[own], rows.values[own]
    starts = _span_starts(times)
    x = _places(rows.clock, times[starts])
    extremes = np.column_stack([f.reduceat(values, starts) for f in (np.minimum, np.maximum)])
    (line,) = ax.plot(np.repeat(x, 2), extremes.ravel(), color="black", linewidth=0.6)
    (odd,) = np.nonzero(is_alarm[own])
    (dots,) = ax.plot(_places(rows.clock, times[odd]), values[odd], "o", color=RED, markersize=4)
    lower, upper = (
        np.fmin.reduceat(rows.lower[own], starts),
        np.fmax.reduceat(rows.upper[own], starts),
    )
    low, high = values.min(), values.max()
    if np.isfinite(lower).any():  # A young series' band is so wide that it would flatten the rest.
        room = np.nanmedian(upper - lower) / 2
        low = min(low, max(np.nanmin(lower), low - room))
        high = max(high, min(np.nanmax(upper), high + room))
    if margin := 0.06 * (high - low):
        ax.set_ylim(low - margin, high + margin)
    band = ax.fill_between(x, lower, upper, color=BLUE, alpha=0.25, linewidth=0)
    ax.margins(x=0.01)
    return [line, band, dots]


def alarms(
    rows: Data,
    *,
    time: Column = "time",
    columns: Column = "value",
    by: Column = None,
    below: float = 0.001,
    side: Side = None,
    ax: Any = None,
) -> Figure:
    """Each series with its band from `lower` to `upper`, and its alarms.

    rows: the frame that `Monitor.watch` returned. `monitor.plot(rows)` fills in the names.
    time, columns, by: the names of its times, values and keys.
    below: a row is an alarm if its tail probability is under this.
    side: "high" or "low", for only the alarms above, or below, what was expected.
    ax: axes, one for each series. Of more than six series, those with most alarms are drawn.
    """
    below = threshold(below)
    found = watched_rows(without_set_aside(as_frame(rows)), time, columns, by)
    if not len(found.times):
        raise InputError("there is nothing to draw: no row has both a time and a value")
    is_alarm = found.are_alarms(below, side)
    present, starts = np.unique(found.series, return_index=True)
    counts = np.add.reduceat(is_alarm, starts, dtype=np.int64)
    shown, ends = np.argsort(-counts, kind="stable")[:_MOST_SERIES], [*starts[1:], None]
    figure, grid = panels(ax, len(shown), size=(9.0, 3.4 if len(shown) == 1 else 2.2))
    for axes, at in zip(grid[:, 0], shown, strict=True):
        artists = _draw(axes, found, slice(starts[at], ends[at]), is_alarm)
        key = () if found.keys is None else found.keys.row(int(present[at]))
        title = f"{shortened(', '.join(map(str, key)))}: " * bool(key)
        note = f"the {len(shown)} of {len(present):,} series with most alarms"
        is_first = at == shown[0]
        heading(
            axes,
            note * bool(is_first and len(shown) < len(present)),
            f"{title}{counts[at]:,} alarm{'s' * int(counts[at] != 1)}",
        )
        number_axis(axes.yaxis, shortened(columns))
        _time_axis(axes, found.clock, shortened(time))
        if ax is None and not is_first:
            axes.sharex(grid[0, 0])
        if at != shown[-1]:
            axes.set_xlabel("")
        if is_first:
            words = ["value", "expected range", f"tail probability below {below:g}"]
            place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
            legend(axes, zip(artists, words, strict=True), ncols=3, frameon=False, **place)
    return figure
