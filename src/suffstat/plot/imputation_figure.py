"""Filled gaps, among the values that were there."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.batching import read
from suffstat.models.bayes_multivariate_normal import BayesMultivariateNormal
from suffstat.models.core.filling import column_positions
from suffstat.models.gaussian import Gaussian
from suffstat.models.pca import PCA
from suffstat.plot.canvas import GREY, RED, cloud, heading, legend, number_axis, panels, shortened
from suffstat.plot.inputs import request_for, require
from suffstat.runtime.arguments import whole
from suffstat.summaries.names import BY

_MOST_CELLS = 1 << 21
_ACROSS = 3


def _filled_rows(model: Any, data: Any, by: Any) -> tuple[Array, Array, str]:
    """The first rows with their gaps filled, where those were, and a note if rows are left."""
    parts, gaps, cells, is_cut = [], [], 0, False
    for batch in read(data, request_for(model, data, None, by)._replace(on_host=True)):
        room = (_MOST_CELLS - cells) // batch.values.shape[1]
        if is_cut := batch.n_rows > room:
            batch.values, batch.n_rows = batch.values[:room], room
            if (keys := batch.keys) is not None:
                batch.roles = {BY: keys._replace(ids=keys.ids[:room])}
        with batch.locating():
            found = model.impute_batch(batch)
        answered = ~np.isnan(found).any(axis=1)
        parts.append(found[answered])
        gaps.append(np.isnan(batch.values[answered]))
        cells += found.size
        if is_cut:
            break
    if not any(map(len, parts)):
        raise InputError("there is nothing to draw: no gap was filled")
    return np.concatenate(parts), np.concatenate(gaps), "the first rows" * is_cut


def _partner(rows: Array, gaps: Array, at: int) -> int | None:
    """The other column that goes most closely with this one, in the rows that have this one."""
    centred = rows[~gaps[:, at]] if not gaps[:, at].all() else rows.copy()
    centred -= centred.mean(axis=0)
    with np.errstate(all="ignore"):
        closeness = np.abs(centred[:, at] @ centred) / np.linalg.norm(centred, axis=0)
    closeness[at] = np.nan
    return int(np.nanargmax(closeness)) if np.isfinite(closeness).any() else None


def imputations(
    model: Any, data: Any, *, columns: Any = None, most: int = 6, by: Any = None, ax: Any = None
) -> Figure:
    """The values that `impute` puts in the gaps of `data`, among those that were there.

    It shows `columns`, or the `most` with the most gaps, each against the column that goes most
    closely with it, three to a row of `ax`. `by` is as in `fit`. Filled values are means, so they
    spread less than real ones.
    """
    require(model, "imputations", Gaussian, PCA, BayesMultivariateNormal)
    most = whole(most, "most", 1)
    rows, gaps, note = _filled_rows(model, data, by)
    names, counts = model.variables(rows.shape[1]), gaps.sum(axis=0)
    shown = [int(j) for j in np.argsort(-counts, kind="stable")[:most] if counts[j]]
    if columns is not None:
        wanted = columns if isinstance(columns, list | tuple) else [columns]
        shown = column_positions(model, len(names), wanted)
    elif len(shown) < np.count_nonzero(counts):
        note = "; ".join(filter(None, [note, f"{most} of {np.count_nonzero(counts):,} columns"]))
    if not shown:
        raise InputError("there is nothing to draw: no gap was filled")
    across = min(len(shown), _ACROSS)
    figure, grid = panels(ax, -(-len(shown) // across), across, (3.9, 3.4))
    for axes in grid.flat[len(shown) :]:
        axes.set_axis_off()
    for axes, at in zip(grid.flat, shown, strict=False):
        partner, gap = _partner(rows, gaps, at), gaps[:, at]
        x = np.arange(len(rows)) if partner is None else rows[:, partner]
        seen = ~gap if partner is None else ~gap & ~gaps[:, partner]
        cloud(axes, x[seen], rows[seen, at], GREY)
        cloud(axes, x[gap], rows[gap, at], RED)
        number_axis(axes.xaxis, "row" if partner is None else shortened(names[partner]))
        number_axis(axes.yaxis, shortened(names[at]))
        heading(axes, note * (at == shown[0]), f"{counts[at]:,} of {len(rows):,} filled")
    marks = [Line2D([], [], color=x, marker="o", linestyle="", markersize=4) for x in (GREY, RED)]
    legend(grid[0, 0], zip(marks, ("observed", "filled"), strict=True))
    return figure
