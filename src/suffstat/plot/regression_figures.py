"""A regression's coefficients, its line over the data, and its residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suffstat._types import Array
from suffstat.errors import InputError, UndefinedError
from suffstat.models.bayes_regression import BayesRegression
from suffstat.plot.canvas import (
    BLUE,
    COLOURS,
    GREY,
    RED,
    Entry,
    cloud,
    heading,
    legend,
    name_axis,
    number_axis,
    panel,
    panels,
)
from suffstat.plot.inputs import percent, require
from suffstat.plot.natural import draw
from suffstat.plot.selection import answered, group_names, key_name, largest
from suffstat.runtime.arguments import checked_level, whole
from suffstat.summaries.names import TARGET, match

_MOST_PANELS = 4
_POINTS = 100


def target_name(model: BayesRegression, y: Any = None) -> str:
    return y if isinstance(y, str) else str(model.names.roles.get(TARGET, ["y"])[0])


def _forest(ax: Axes, mean: Array, lower: Array, upper: Array) -> None:
    """From the top down."""
    places = np.arange(len(mean))
    ax.hlines(places, lower, upper, color=BLUE)
    ax.plot(mean, places, "o", color=BLUE, markersize=5)
    ax.set_ylim(len(mean) - 0.3, -0.7)


def coefficients(model: Any, level: float = 0.95, most: int = 30, *, ax: Any = None) -> Figure:
    """A regression `model`'s slopes, with intervals at `level`; of more than `most`, the surest.

    With groups, the first terms get a panel each, which shows the `most` largest groups. `ax` is
    then a row of axes.
    """
    require(model, "coefficients", BayesRegression)
    level, most = checked_level(level), whole(most, "most", 1)
    table, names = model.table(level), model.terms
    mean, sd, lower, upper = table[:, -6:-2].to_numpy().T.reshape(4, -1, len(names))
    title = f"coefficients and {percent(level)} intervals, with {table[0, -2]} errors"
    if model.group_keys is not None:
        return _of_groups(model, np.array([mean, lower, upper]), title, most, ax)
    slopes = np.arange(len(names) - len(model.coef_) if len(model.coef_) else 0, len(names))
    shown = slopes[~np.isnan(mean[0, slopes])]
    if len(shown) == 0:
        raise UndefinedError("no term has a coefficient to draw; the notes of table() say why")
    lacking = len(slopes) - len(shown)
    notes = [f"{lacking:,} collinear term{'s' * (lacking > 1)} left out" * bool(lacking)]
    if len(shown) > most:
        notes.append(f"the {most} furthest from 0, in standard errors, of {len(shown):,} terms")
        with np.errstate(all="ignore"):
            shown = np.sort(shown[np.argsort(-np.abs(mean / sd)[0, shown], kind="stable")[:most]])
    figure, axes = panel(ax, (6.4, 1.6 + 0.25 * len(shown)))
    _forest(axes, mean[0, shown], lower[0, shown], upper[0, shown])
    if len(model.coef_):
        axes.axvline(0, color=GREY, linewidth=1, zorder=0)
    name_axis(axes.yaxis, [names[at] for at in shown], "")
    unit = "change in {}, for one unit of the term" if len(model.coef_) else "mean of {}"
    number_axis(axes.xaxis, unit.format(target_name(model)))
    heading(axes, title, *notes)
    return figure


def _of_groups(model: BayesRegression, estimates: Array, title: str, most: int, ax: Any) -> Figure:
    names = model.terms[:_MOST_PANELS]
    shown, lacking = answered(~np.isnan(estimates[0]).all(axis=1))
    notes = [title, lacking]
    if len(shown) > most:
        notes.append(f"the {most} largest of {len(shown):,} groups")
        shown = shown[np.argsort(-model.n[shown], kind="stable")[:most]]
    if len(names) < len(model.terms):
        notes.append(f"the first {len(names)} of {len(model.terms):,} terms")
    shown = shown[np.argsort(-estimates[0, shown, min(1, len(names) - 1)], kind="stable")]
    size = (max(3.0, 6.4 / len(names)), 1.8 + 0.22 * len(shown))
    figure, (row,) = panels(ax, 1, len(names), size)
    for term, axes in enumerate(row):
        _forest(axes, *estimates[:, shown, term])
        if model.pools:
            axes.axvline(model.prior.mean[term], color=RED, linestyle="--", linewidth=1)
        axes.set_yticks([])
        number_axis(axes.xaxis, names[term])
    name_axis(row[0].yaxis, group_names(model, shown), key_name(model))
    heading(row[0], *notes, "dashed: the common coefficient" * model.pools)
    return figure


def _points(model: BayesRegression, data: Any, column: int | None, **names: Any) -> Array:
    """The four columns of `model.points`, for the rows that have a residual."""
    if data is None:
        raise InputError("this figure needs rows of data")
    points = model.points(data, model.request(**names), column).reshape(-1, 4)
    points = points[~np.isnan(points[:, 1])]
    if len(points) == 0:
        raise InputError("there is nothing to draw: no row has both a target and a prediction")
    return points.T


def band(ax: Axes, x: Array, belief: Any, level: float, colour: str, alpha: float) -> Any:
    """Shade the interval of a batch of Student t."""
    return ax.fill_between(x, *belief.interval(level), color=colour, alpha=alpha, linewidth=0)


def line(
    model: Any,
    data: Any,
    x: str | None = None,
    level: float = 0.95,
    *,
    y: Any = None,
    columns: Any = None,
    by: Any = None,
    absorb: Any = None,
    ax: Any = None,
) -> Figure:
    """A regression `model`'s line over the rows of `data`, with bands at `level` for the line
    itself and for new rows. With groups, the lines of the largest.

    x: the column of numbers to draw against; the first, unless it is named. Any other terms are
        held at their means, and their effect is taken out of each row's target.
    y, columns, by, absorb: as in `fit`.
    ax: the axes to draw on.
    """
    require(model, "line", BayesRegression)
    level, summary = checked_level(level), model.summary
    if not (numbers := model.variables(summary.n_numbers)):
        raise InputError("a line needs a column of numbers; draw the coefficients instead")
    column = 0 if x is None else numbers.index(str(match([x], numbers)[0]))
    across, misses, _, groups = _points(
        model, data, column, y=y, columns=columns, by=by, absorb=absorb
    )
    parts = [(model, np.ones(len(across), dtype=bool), "")]
    notes: list[str] = []
    if model.group_keys is not None:
        shown, notes = largest(model, np.isin(np.arange(len(model.n)), groups))
        keys, labels = model.group_keys[shown].rows(), group_names(model, shown)
        parts = [
            (model[key], groups == at, name)
            for key, at, name in zip(keys, shown, labels, strict=True)
        ]
    figure, axes = panel(ax)
    entries: list[Entry] = []
    for (part, rows, name), colour in zip(parts, COLOURS, strict=False):
        values = across[rows]
        cloud(
            axes, values, part.along(column, values)[0].loc + misses[rows], colour if name else GREY
        )
        grid = np.linspace(values.min(), values.max(), _POINTS)
        mean, next_row = part.along(column, grid)
        entries.append((axes.plot(grid, mean.loc, color=colour)[0], name or "the fitted line"))
        narrow = band(axes, grid, mean, level, colour, 0.15 if name else 0.35)
        if not name:
            wide = band(axes, grid, next_row, level, colour, 0.1)
            entries += [
                (narrow, f"the line, {percent(level)}"),
                (wide, f"new rows, {percent(level)}"),
            ]
    is_adjusted = len(numbers) > 1 or bool(summary.factors) or summary.levels is not None
    number_axis(axes.xaxis, numbers[column])
    number_axis(axes.yaxis, target_name(model, y) + ", adjusted for the other terms" * is_adjusted)
    legend(axes, entries)
    title = f"{target_name(model, y)} against {numbers[column]}"
    if model.group_keys is not None:
        title += f" by {key_name(model)}, with {percent(level)} bands"
    heading(axes, title, *notes)
    return figure


def residuals(
    model: Any,
    data: Any,
    level: float = 0.95,
    *,
    y: Any = None,
    columns: Any = None,
    by: Any = None,
    absorb: Any = None,
    ax: Any = None,
) -> Figure:
    """The residuals of the rows of `data` against a regression `model`'s predictions.

    Rows outside their predictive interval at `level` are marked. A bend in the running mean shows
    a missing term, and a fan shows noise that depends on the terms.

    y, columns, by, absorb: as in `fit`.
    ax: the axes to draw on.
    """
    require(model, "residuals", BayesRegression)
    level = checked_level(level)
    fitted, misses, tails, _ = _points(
        model, data, None, y=y, columns=columns, by=by, absorb=absorb
    )
    figure, axes = panel(ax)
    outside = tails < 1 - level
    for rows, colour in ((~outside, GREY), (outside, RED)):
        if rows.any():
            cloud(axes, fitted[rows], misses[rows], colour)
    axes.axhline(0, color="black", linewidth=0.8)
    if (count := min(len(fitted) // 25, 20)) > 1:
        edges = np.unique(np.quantile(fitted, np.linspace(0, 1, count + 1)[1:-1]))
        bins = np.unique(np.searchsorted(edges, fitted), return_inverse=True)[1]
        x, mean, square = (
            np.bincount(bins, v) / np.bincount(bins) for v in (fitted, misses, misses**2)
        )
        sd = np.sqrt(np.maximum(square - mean**2, 0.0))
        centre = axes.plot(x, mean, color=BLUE)[0]
        sides = axes.plot(x, np.c_[mean - sd, mean + sd], color=BLUE, linestyle=":")[0]
        legend(axes, [(centre, "running mean"), (sides, "one sd either side")])
    number_axis(axes.xaxis, f"predicted {target_name(model, y)}")
    number_axis(axes.yaxis, "residual")
    share = f"{outside.sum():,} of {len(outside):,} rows ({outside.mean():.1%})"
    heading(axes, f"{share} are outside their {percent(level)} interval")
    return figure


@draw.register
def _draw_regression(model: BayesRegression, data: Any, level: float, **options: Any) -> Figure:
    if data is None:
        return coefficients(model, level, **options)
    if model.summary.n_numbers == 1 or "x" in options:
        return line(model, data, level=level, **options)
    return residuals(model, data, level, **options)
