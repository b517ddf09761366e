"""A regression's line, as its posterior narrows with more rows."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suffstat._types import Array
from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.distributions.normal_inverse_gamma import NormalInverseGamma
from suffstat.errors import InputError, UndefinedError
from suffstat.io.batching import read
from suffstat.models.bayes_regression import BayesRegression
from suffstat.models.bayes_regression.penalties import for_terms
from suffstat.models.bayes_regression.regression_rows import RegressionRows
from suffstat.plot.canvas import BLUE, RED, cloud, heading, message, number_axis, panels
from suffstat.plot.regression_figures import band, target_name
from suffstat.runtime.arguments import checked
from suffstat.runtime.devices import to_host

_DRAWS = 20


def _first_rows(model: BayesRegression, data: Any, count: int, **names: Any) -> tuple[Array, str]:
    """Shape (count, 2), and the name of the first column."""
    parts, name = [np.empty((0, 2))], "x"
    for batch in read(data, model.request(**names)):
        rows = RegressionRows.of(batch)
        if rows.target is None:
            raise InputError("a line needs its target: pass y=")
        if rows.values.shape[1] != 1 or rows.factors or rows.keys:
            raise InputError("learning draws a line against one number; choose it with columns=")
        pairs = np.column_stack([to_host(rows.values), rows.target])
        parts.append(pairs[~np.isnan(pairs).any(axis=1)][:count])
        name = str((batch.names.columns or [name])[0])
        if sum(map(len, parts)) >= count:
            break
    if (found := sum(map(len, parts))) < count:
        raise InputError(f"sizes goes up to {count:,}, but the data has {found:,} usable rows")
    return checked(np.concatenate(parts)[:count], "the data"), name


def _fitted(model: BayesRegression, rows: Array) -> BayesRegression | str:
    """A new model of these rows, or why it has nothing to draw."""
    settings = model.settings
    if isinstance(prior := settings["prior"], NormalGamma | NormalInverseGamma):
        settings["prior"] = for_terms(prior, ["intercept", "x"][not model.intercept :])
    elif len(rows) == 0:
        return "an improper prior has no lines to draw"
    fitted = BayesRegression(**settings)
    try:
        posterior = (fitted.fit(rows[:, :1], rows[:, 1]) if len(rows) else fitted).posterior
    except UndefinedError as error:
        return f"the posterior is undefined: {str(error).split(';')[0]}"
    return "the number has not varied yet" if np.isnan(posterior.mean).any() else fitted


def _draw_lines(ax: Axes, model: BayesRegression, grid: Array) -> None:
    """Each is drawn by its heights at the two ends, which stay apart at any offset."""
    line = model.along(0, np.array([grid[0], grid.mean(), grid[-1]]))[0]
    first, middle, last = line.scale**2
    shared = 2 * middle - (first + last) / 2
    values, vectors = np.linalg.eigh([[first, shared], [shared, last]])
    rng = np.random.default_rng(0)
    steps = rng.standard_normal((_DRAWS, 2)) @ (vectors * np.sqrt(np.maximum(values, 0.0))).T
    steps /= np.sqrt(np.maximum(rng.chisquare(line.dof[0], (_DRAWS, 1)), 1e-12) / line.dof[0])
    ax.plot(grid[[0, -1]], (line.loc[[0, -1]] + steps).T, color=BLUE, alpha=0.3, linewidth=0.8)


def learning_lines(
    models: list[BayesRegression],
    data: Any,
    counts: list[int],
    show: str,
    truth: Any,
    columns: Any,
    y: Any,
    ax: Any,
) -> Figure:
    """`learning`, for regressions on one number. All the panels have the same axes."""
    reader = next((model for model in models if model.names.columns), models[0])
    rows, name = _first_rows(reader, data, counts[-1], columns=columns, y=y)
    true_line = None if truth is None else np.atleast_1d(checked(truth, "truth"))
    if true_line is not None and true_line.shape != (1 + bool(reader.intercept),):
        raise InputError("truth takes the line's coefficients: its intercept, if any, and slope")
    stages = [[_fitted(model, rows[:count]) for model in models] for count in (0, *counts)]
    margins = np.array([0.1, 0.4]) * np.where(np.ptp(rows, axis=0), np.ptp(rows, axis=0), 1.0)
    across, up = np.transpose([rows.min(axis=0) - margins, rows.max(axis=0) + margins])
    grid = np.linspace(across[0], across[1], 101)
    figure, panel_grid = panels(ax, len(stages), len(models), (3.6, 2.3))
    for (row, place), axes in np.ndenumerate(panel_grid):
        fitted, count, prior = (
            stages[row][place],
            (0, *counts)[row],
            models[place].settings["prior"],
        )
        kind = (
            "flat" if prior is None else prior if isinstance(prior, str) else type(prior).__name__
        )
        title = f"after {count:,} row{'s' * (count > 1)}" if row else f"prior: {kind}"
        is_marked = true_line is not None and (row, place) == (len(counts), 0)
        heading(axes, title, "dashed: the truth" * is_marked)
        if isinstance(fitted, str):
            message(axes, fill(fitted, 26))
            continue
        line, next_row = fitted.along(0, grid)
        axes.plot(grid, line.loc, color=BLUE)
        band(axes, grid, line if show == "posterior" else next_row, 0.95, BLUE, 0.15)
        if show == "posterior":
            _draw_lines(axes, fitted, grid)
        if true_line is not None:
            heights = true_line[:-1].sum() + true_line[-1] * grid
            axes.plot(grid, heights, color=RED, linestyle="--", linewidth=1)
        if count:
            cloud(axes, rows[:count, 0], rows[:count, 1], "black")
        axes.set(xlim=across, ylim=up)
        number_axis(axes.xaxis, name)
        number_axis(axes.yaxis, target_name(reader, y))
    return figure
