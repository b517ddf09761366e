"""Models of several Normal columns: the ellipses that hold their probability."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from suffstat._types import Array
from suffstat.distributions.distribution import quietly
from suffstat.distributions.multivariate_t import MultivariateT
from suffstat.errors import InputError
from suffstat.io.request import match
from suffstat.linalg.cholesky import correlations
from suffstat.models.bayes_multivariate_normal import BayesMultivariateNormal
from suffstat.models.gaussian import Gaussian
from suffstat.plot.canvas import COLOURS, GREY, Entry, cloud, heading, legend, number_axis, panels
from suffstat.plot.curves import (
    Drawn,
    beyond,
    curve,
    data_span,
    finish,
    histogram,
    rows_beyond,
    shade,
)
from suffstat.plot.inputs import Rows, percent, read_rows, require
from suffstat.plot.selection import group_names, key_name, largest
from suffstat.plot.spans import Span, span, union
from suffstat.runtime.arguments import checked_level, whole

_ANGLES = np.linspace(0, 2 * np.pi, 241)


class _Layer(NamedTuple):
    """One group's distribution and rows."""

    distribution: Any
    rows: Rows | None
    colour: str
    name: str


@quietly
def _outline(pair: Any, share: float) -> Array:
    """The ellipse (2, points) that holds `share` of a distribution of two coordinates."""
    squared = -2 * np.log1p(-share)  # The quantile of χ² with 2 dof; for a t, twice that of F.
    if isinstance(pair, MultivariateT):
        squared = min(pair.dof * np.expm1(squared / pair.dof), 1e200)
    sd, correlation = correlations(pair.matrix)
    lag = np.arccos(np.clip(correlation[0, 1], -1, 1))
    return pair.centre[:, None] + np.sqrt(squared) * sd[:, None] * np.cos([_ANGLES, _ANGLES - lag])


def _pair(ax: Axes, layers: list[_Layer], x: int, y: int, styles: dict[float, Any]) -> None:
    for distribution, rows, colour, name in layers:
        if rows is not None:
            cloud(ax, rows.values[:, x], rows.values[:, y], colour if name else GREY)
        pair = distribution.marginal([x, y])
        for share, style in styles.items():
            ax.plot(*_outline(pair, share), color=colour, linestyle=style)
        ax.plot(*pair.centre, "+", color=colour)


def _densities(ax: Axes, layers: list[_Layer], at: int, label: str, level: float) -> list[str]:
    """One column. A constant one has no density, and is marked by a line."""
    marginals = []
    for layer in layers:
        varies = layer.distribution.matrix[at, at] > 0
        marginals.append(layer.distribution.marginal([at]).marginal(0) if varies else None)
    centres = [float(layer.distribution.centre[at]) for layer in layers]
    window = union(
        Span(x - max(abs(x) / 100, 1), x + max(abs(x) / 100, 1)) if each is None else span(each)
        for each, x in zip(marginals, centres, strict=True)
    )
    columns = [layer.rows.values[:, at] for layer in layers if layer.rows is not None]
    notes, entries, drawn = [], [], []
    if columns:
        window = data_span(values := np.concatenate(columns), window)
        notes.append(rows_beyond(values, window))
    for (_, rows, colour, name), each, x in zip(layers, marginals, centres, strict=True):
        if each is None:
            drawn.append(Drawn(ax.axvline(x, color=colour), 0))
        else:
            drawn.append(curve(ax, each, window, colour))
        entries.append((drawn[-1].artist, name or "model"))
        if each is not None and not name:
            entries.append(shade(ax, each, window, level))
            notes.append(beyond(each, window))
        if rows is not None:
            tint = colour if name else GREY
            drawn.append(histogram(ax, rows.values[:, at], rows.weights, window, False, tint))
    finish(ax, window, drawn, label)
    legend(ax, entries)
    return notes


def _layers(model: Any, data: Any, by: Any) -> tuple[list[_Layer], list[str]]:
    fitted, grouped = model.distribution, model.group_keys is not None
    rows = None if data is None else read_rows(model, data, dim=fitted.dim, by=by, grouped=grouped)
    if not grouped:
        return [_Layer(fitted, rows, COLOURS[0], "")], []
    positions, notes = largest(model, np.isfinite(fitted.centre).all(axis=-1))
    layers = []
    for at, name, colour in zip(positions, group_names(model, positions), COLOURS, strict=False):
        own = None if rows is None or at not in rows.groups else rows.at(rows.groups == at)
        layers.append(_Layer(fitted[at], own, colour, name or '""'))
    return layers, [f"by {key_name(model)}", *notes]


def ellipses(
    model: Any,
    data: Any = None,
    *,
    level: float = 0.95,
    columns: Any = None,
    most: int = 5,
    by: Any = None,
    ax: Any = None,
) -> Figure:
    """`data` with the ellipses that hold 50% and `level` of the fitted or predictive distribution.

    It shows the model's `columns`, or its first `most`, pair by pair: for k of them, `ax` has
    shape (k − 1, k − 1). One column gives a density. Of many groups it shows the largest.
    """
    require(model, "ellipses", Gaussian, BayesMultivariateNormal)
    level, most = checked_level(level), whole(most, "most", 1)
    layers, notes = _layers(model, data, by)
    names = model.variables(layers[0].distribution.dim)
    shown = list(range(min(len(names), most)))
    if columns is not None:
        wanted = columns if isinstance(columns, list | tuple) else [columns]
        shown = [names.index(name) for name in match([str(name) for name in wanted], names)]
        if not shown or len(set(shown)) < len(shown):
            raise InputError(f"columns must name distinct columns of the model, not {columns!r}")
    elif len(names) > most:
        notes.append(f"the first {most} of {len(names):,} columns")
    if not all(layer.distribution.factor.full_rank for layer in layers):
        notes.append("a covariance is singular, so it has no density")
    side = max(len(shown) - 1, 1)
    figure, grid = panels(ax, side, side, (6.0, 4.8) if side == 1 else (2.9, 2.6))
    if len(shown) == 1:
        notes += _densities(grid[0, 0], layers, shown[0], names[shown[0]], level)
        heading(grid[0, 0], *notes)
        return figure
    styles: dict[float, Any] = {0.5: "-", level: "--"}
    for (row, place), axes in np.ndenumerate(grid):
        if place > row:
            axes.set_axis_off()
            continue
        x, y = shown[place], shown[row + 1]
        _pair(axes, layers, x, y, styles)
        number_axis(axes.xaxis, names[x] if row == side - 1 else "")
        number_axis(axes.yaxis, names[y] if place == 0 else "")
    entries: list[Entry] = [
        (Line2D([], [], color=layer.colour), layer.name) for layer in layers if layer.name
    ]
    colour = GREY if entries else COLOURS[0]
    for share, style in styles.items():
        entries.append((Line2D([], [], color=colour, linestyle=style), f"holds {percent(share)}"))
    legend(grid[0, -1], entries, loc="upper left" if side == 1 else "upper right")
    heading(grid[0, 0], *notes)
    return figure
