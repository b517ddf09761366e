"""Differences and lifts over a control, each with its interval."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from suffstat.decide.findings import Finding, findings, key_width
from suffstat.errors import InputError, UndefinedError
from suffstat.plot.canvas import (
    BLUE,
    GREY,
    LITERAL,
    PALE,
    RED,
    heading,
    legend,
    number_axis,
    panel,
    shortened,
)
from suffstat.runtime.arguments import whole

_VERDICTS = {1: (BLUE, "better"), 0: (GREY, "not clear"), -1: (RED, "worse")}
_EFFECTS = {
    "lift": (100, "lift over the control, %"),
    "difference": (1, "difference from the control"),
}


def draw_effects(
    axes: Axes,
    labels: Sequence[str],
    intervals: Sequence[Sequence[float]],
    colours: Sequence[str],
) -> None:
    """From the top down, a row for each (value, lower, upper), and a line at no effect."""
    places, (values, lower, upper) = np.arange(len(labels)), np.array(intervals).T
    axes.hlines(places, lower, upper, colors=list(colours), linewidth=2)
    axes.scatter(values, places, c=list(colours), s=28, zorder=3)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.set_yticks(places, labels, **LITERAL)


def _as_polars(table: object) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        return table
    if not hasattr(table, "__arrow_c_stream__"):
        raise InputError(
            f"lifts draws the table of experiment or compare, not a {type(table).__name__}"
        )
    return pl.DataFrame(table)


def _chosen(rows: list[Finding], most: int) -> list[Finding]:
    """In the table's order."""
    clearest = np.argsort([-row.clarity for row in rows], kind="stable")[:most]
    return [rows[at] for at in sorted(clearest)]


def lifts(table: Any, most: int = 80, *, ax: Any = None) -> Figure:
    """Every lift in a `table` of `experiment`, or of `compare` with a control, with its interval.

    Of more than `most`, those that are clearest. Where no control is clear of zero there are no
    lifts, and the differences are drawn. `ax` is the Axes to draw on.
    """
    table, most = _as_polars(table), whole(most, "most", 1)
    compared = [row for row in findings(table) if row.interval("difference")]
    if not compared:
        raise UndefinedError("the table has no lift to draw: no arm is compared with a control")
    effect = "lift" if any(row.interval("lift") for row in compared) else "difference"
    factor, name = _EFFECTS[effect]
    every = [row for row in compared if row.interval(effect)]
    rows = _chosen(every, most)
    labels = [", ".join(shortened(part, 28) for part in row.labels) for row in rows]
    width = 5.2 + 0.08 * max(map(len, labels))
    figure, axes = panel(ax, (max(width, 6.4), 1.7 + 0.25 * len(rows)))
    intervals = factor * np.array([row.interval(effect) for row in rows])
    draw_effects(axes, labels, intervals.tolist(), [_VERDICTS[row.direction][0] for row in rows])
    block_starts = [at for at in range(1, len(rows)) if rows[at].key[0] != rows[at - 1].key[0]]
    if len(block_starts) < len(rows) - 1:
        for start in block_starts:
            axes.axhline(start - 0.5, color=PALE, linewidth=0.8)
    number_axis(axes.xaxis, name)
    marks = [(Line2D([], [], color=c, marker="o", markersize=5), x) for c, x in _VERDICTS.values()]
    legend(axes, marks, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    lacking = len(compared) - len(every)
    heading(
        axes,
        shortened(f"{effect}s by {', '.join(table.columns[: key_width(table)])}", 60),
        f"the {len(rows)} clearest of {len(every):,}" if len(rows) < len(every) else "",
        f"{lacking:,} left out, whose control is not clear of zero" if lacking else "",
    )
    return figure
