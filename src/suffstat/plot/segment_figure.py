"""A series with its segments and the changes between them."""

from typing import Any, Unpack

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from suffstat._types import Array, Column, Data
from suffstat.decide.segmentation import Segmentation, SeriesModel, segmented
from suffstat.io.times import DAY, SECOND, as_instants
from suffstat.models.core.model import Totals
from suffstat.plot import canvas
from suffstat.plot.canvas import BLUE, GREY, RED
from suffstat.plot.inputs import percent
from suffstat.summaries.names import EXPOSURE, TIME, TRIALS

_MOST_PANELS = 6
_LABEL_ROOM = 0.05  # The share of a panel's width that a change's probability takes.
_COLUMNS = 1500  # A longer series is drawn by its extremes in each of so many runs of rows.


def _outline(values: Array) -> Array:
    """The rows that give a line the look of the whole series, with every outlier."""
    if (size := len(values) // _COLUMNS) < 3:
        return np.arange(len(values))
    whole = len(values) // size * size
    runs, firsts = values[:whole].reshape(-1, size), np.arange(0, whole, size)
    extremes = [firsts + runs.argmin(axis=1), firsts + runs.argmax(axis=1)]
    return np.unique(np.concatenate([[0], *extremes, np.arange(whole - 1, len(values))]))


def _time_axis(ax: Axes, found: Segmentation) -> tuple[float, float]:
    """Label the axis. Returns the factor and the shift that take an instant to a place on it."""
    rows = found.rows
    name = str(rows.names.roles.get(TIME, ["time" if rows.is_timed else "row"])[0])
    if not rows.clock.has_calendar:
        in_seconds = rows.clock.kind == "duration"
        canvas.number_axis(ax.xaxis, name + ", seconds" * in_seconds, rows.clock.kind == "integer")
        return 1 / SECOND if in_seconds else 1.0, 0.0
    canvas.date_axis(ax, zone := rows.clock.zone or "UTC")
    ax.set_xlabel(name + f", {zone}" * bool(rows.clock.zone), **canvas.LITERAL)
    return 1 / DAY, float(dates.date2num(np.datetime64(0, "s")))  # type: ignore[no-untyped-call]


def _value_name(found: Segmentation) -> str:
    names = found.rows.names
    totals = [names.roles[role][0] for role in (EXPOSURE, TRIALS) if role in names.roles]
    parts = [*(names.columns or ["value" if found.rows.totals is None else "rate"]), *totals]
    return " / ".join(canvas.shortened(part, 24) for part in parts)


def _panel(ax: Axes, found: Segmentation, group: int) -> list[canvas.Entry]:
    rows, mine = found.rows, np.flatnonzero(found.groups == group)
    at, (factor, shift) = slice(*rows.bounds[group : group + 2]), _time_axis(ax, found)
    weights = np.ones(at.stop - at.start) if rows.totals is None else rows.totals[at]
    times, values = rows.times[at], rows.values[at] / weights
    start, end, earliest, latest = (
        as_instants(found.columns[name][mine]).values
        for name in ("start", "end", "start_lower", "start_upper")
    )
    n, mean, lower, upper, slope, probability = (
        found.columns[name][mine].to_numpy()
        for name in ("n", "mean", "lower", "upper", "slope", "probability")
    )
    shown = _outline(values)
    ax.plot(times[shown] * factor + shift, values[shown], color=GREY, linewidth=0.7, alpha=0.8)

    firsts, ends = n.cumsum() - n, np.column_stack([start, end])
    middle = np.add.reduceat(weights * times, firsts) / np.add.reduceat(weights, firsts)
    rise = np.nan_to_num(slope)[:, None] * (ends - middle[:, None]) / rows.slope_unit
    x = ends * factor + shift
    line = LineCollection(list(np.dstack([x, mean[:, None] + rise])), color=BLUE, linewidth=2)
    entries: list[canvas.Entry] = [(ax.add_collection(line), "mean")]
    if (flat := np.isnan(slope) & ~np.isnan(lower)).any():
        corners = np.dstack([x[:, [0, 1, 1, 0]], np.column_stack([lower, lower, upper, upper])])
        band = PolyCollection(list(corners[flat]), color=BLUE, alpha=0.25, linewidth=0)
        entries.append((ax.add_collection(band), f"its {percent(found.level)} interval"))
    if len(mine) == 1:
        return entries

    full_height: Any = {"transform": ax.get_xaxis_transform(), "color": RED}
    entries.append((ax.vlines(x[1:, 0], 0, 1, linewidth=1, **full_height), "change"))
    spans = np.column_stack([earliest * factor + shift, (latest - earliest) * factor])[1:]
    shade = ax.broken_barh(spans.tolist(), (0, 1), alpha=0.15, linewidth=0, **full_height)
    entries.append((shade, f"when it came, {percent(found.level)}"))
    has_room = np.diff(x[:, 0], append=np.inf) > _LABEL_ROOM * np.ptp(x)
    for k in np.flatnonzero(has_room & (probability < 0.995)):
        ax.text(x[k, 0], 0.98, f" {probability[k]:.0%}", va="top", fontsize="small", **full_height)
    return entries


def draw_segments(found: Segmentation, ax: Any = None) -> Figure:
    """A panel for each group, or for those with the most changes."""
    keys, sizes = found.rows.keys, np.diff(found.rows.bounds)
    changes, drawable = np.bincount(found.groups) - 1, np.flatnonzero(sizes)
    chosen = np.sort(drawable[np.argsort(-changes[drawable], kind="stable")[:_MOST_PANELS]])
    figure, grid = canvas.panels(ax, len(chosen), size=(8.0, 3.6 if len(chosen) == 1 else 2.1))
    entries: dict[str, canvas.Entry] = {}
    for axes, group in zip(grid[:, 0], chosen, strict=True):
        entries |= {entry[1]: entry for entry in _panel(axes, found, group)}
        axes.autoscale_view()
        canvas.number_axis(axes.yaxis, _value_name(found))
        count = changes[group]
        title = f"{count:,} change{'s' * int(count > 1)}" if count else "no change"
        if keys is not None:
            title = f"{canvas.shortened(', '.join(map(str, keys.row(int(group)))))}: {title}"
        is_cut = group == chosen[0] and len(chosen) < len(drawable)
        note = f"the {len(chosen)} of {len(drawable):,} series with most changes" if is_cut else ""
        canvas.heading(axes, note, title)
    beside_title = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    canvas.legend(grid[0, 0], entries.values(), ncols=4, frameon=False, **beside_title)
    return figure


def segments(
    data: Data,
    model: SeriesModel | None = None,
    *,
    time: Column = None,
    columns: Column = None,
    by: Column = None,
    level: float = 0.95,
    ax: Any = None,
    **totals: Unpack[Totals],
) -> Figure:
    """A series with the segments of `change_points`. A change that is in doubt has its probability.

    data, model, time, columns, by, level, totals: as in `change_points`.
    ax: the axes to draw on; with groups, one for each, up to six.
    """
    return draw_segments(segmented(data, model, time, columns, by, level, totals), ax)
