"""Priors, and what they become as the same data arrives."""

from collections.abc import Iterable
from itertools import chain
from textwrap import fill
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.errors import InputError, UndefinedError, listing
from suffstat.models.bayes_regression import BayesRegression
from suffstat.plot.canvas import BLUE, RED, heading, message, number_axis, panels
from suffstat.plot.curves import beyond, curve, finish
from suffstat.plot.densities import over_data, predictive_span
from suffstat.plot.inputs import Rows, read_rows
from suffstat.plot.learning_lines import learning_lines
from suffstat.plot.parameters import described, require_one_number
from suffstat.plot.spans import Span, frame, span, union
from suffstat.runtime.arguments import checked, whole

_CONTOURS = np.array([0.05, 0.25, 0.5, 0.75])  # Of the highest density.
_GRID = (np.arange(120) + 0.5) / 120  # Midpoints, since a density may be infinite at an edge.


class _Stage(NamedTuple):
    """One panel: a belief, a model whose predictive is drawn, or the reason that there is none."""

    shown: Any
    rows: Rows | None
    spans: dict[str, Span]  # By the name of what is on each axis.


def _stage(model: Any, rows: Rows | None, show: str) -> _Stage:
    if rows is None:
        if (belief := model.prior) is None:
            return _Stage("an improper prior has no density to draw", None, {})
        fitted = type(model)(**model.settings | {"prior": belief})
    else:
        fitted, role = type(model)(**model.settings), model.observations.totals
        totals = {role.word: rows.totals} if role else {}
        try:
            belief = fitted.partial_fit(rows.values[:, 0], weights=rows.weights, **totals).posterior
        except UndefinedError as error:
            return _Stage(f"the posterior is undefined: {str(error).split(';')[0]}", rows, {})
    if show == "predictive":
        return _Stage(fitted, rows, {"value": predictive_span(fitted, rows)})
    if isinstance(belief, NormalGamma):
        spans = {name: span(belief.marginal(name)) for name in ("mean", "precision")}
        return _Stage(belief, rows, spans)
    return _Stage(belief, rows, {model.family.unknown: span(belief)})


def _windows(stages: list[list[_Stage]], row: int, place: int) -> dict[str, Span]:
    """A model's posteriors always share their axes, so that a narrower one looks narrower. The
    other models, and then the priors, join them unless that would squash the widest of them."""
    windows = {}
    for name, own in stages[row][place].spans.items():
        mine, posteriors, everything = (
            [stage.spans[name] for stage in some if name in stage.spans]
            for some in ([x[place] for x in stages[1:]], chain(*stages[1:]), chain(*stages))
        )
        shared = frame(union(mine or [own]), *(union(x) for x in (everything, posteriors) if x))
        windows[name] = shared if row else frame(own, shared)
    return windows


def _contours(ax: Axes, stage: _Stage, windows: dict[str, Span]) -> None:
    mean, precision = (own.low + own.width * _GRID for own in stage.spans.values())
    density = stage.shown.pdf(mean[None, :], precision[:, None])
    if not 0 < (peak := density.max()) < np.inf:
        message(ax, "too diffuse to draw")
        return
    fills = [to_rgba(BLUE, alpha) for alpha in (0.15, 0.35, 0.6, 0.9)]
    ax.contourf(mean, precision, density, peak * np.r_[_CONTOURS, 1.001], colors=fills)
    ax.contour(mean, precision, density, peak * _CONTOURS, colors=BLUE, linewidths=0.6)
    ax.set(xlim=windows["mean"], ylim=windows["precision"])


def _draw(ax: Axes, model: Any, stage: _Stage, windows: dict[str, Span], column: str) -> list[str]:
    if isinstance(stage.shown, str):
        message(ax, fill(stage.shown, 26))
        return []
    if "value" in windows:
        return over_data(ax, stage.shown, stage.rows, windows["value"], column or "value", None)[1]
    label = described(model, column=column)
    if isinstance(stage.shown, NormalGamma):
        number_axis(ax.xaxis, label)
        number_axis(ax.yaxis, "precision")
        _contours(ax, stage, windows)
        return []
    (window,) = windows.values()
    finish(ax, window, [curve(ax, stage.shown, window)], label)
    return [beyond(stage.shown, window)]


def _enlarge(ax: Axes, model: Any, stage: _Stage, windows: dict[str, Span]) -> list[Axes]:
    """An inset on the emptier side, if the belief is too narrow to read on the shared axes."""
    if "value" in windows or all(
        frame(x, windows[name]) != x or x == windows[name] for name, x in stage.spans.items()
    ):
        return []
    own, window = next(iter(stage.spans.values())), next(iter(windows.values()))
    on_left = sum(own) > sum(window)
    inset = ax.inset_axes((0.04 if on_left else 0.62, 0.42, 0.34, 0.44))
    _draw(inset, model, stage, stage.spans, "")
    inset.set(xlabel="", ylabel="", yticks=[])
    inset.locator_params(axis="x", nbins=3, min_n_ticks=2)
    inset.tick_params(labelsize="x-small")
    inset.set_title("enlarged", fontsize="x-small", pad=2)
    return [inset]


def _true_values(truth: Any, names: list[str]) -> list[float]:
    if truth is None:
        return []
    values = np.atleast_1d(checked(truth, "truth"))
    if values.ndim > 1 or not 0 < len(values) <= max(len(names), 1):
        raise InputError(f"truth takes a value for each axis: {listing(names)}")
    return values.tolist()


def _prior_name(model: Any) -> str:
    known = [f"known {name} {value:.12g}" for name, value in model.family.known.items()]
    if model.prior is None:
        name = f"{model.family.default_name} prior"
    else:
        listed = ", ".join(f"{name}={x:.10g}" for name, x in model.prior.parameters.items())
        name = f"prior: {type(model.prior).__name__}({listed})"
    return "\n".join([fill(name, 32), *known])


def learning(
    models: Any,
    data: Any,
    sizes: Iterable[int] = (3, 10, 50),
    show: Literal["posterior", "predictive"] = "posterior",
    *,
    truth: Any = None,
    columns: Any = None,
    y: Any = None,
    ax: Any = None,
) -> Figure:
    """A column for each of `models`: its prior, then its posterior after the first `sizes` rows
    of `data`. The posteriors share their axes, and one too narrow to read is enlarged in an inset.

    A joint posterior has contours at 5%, 25%, 50% and 75% of its highest density. That of a
    regression on one number is shown as lines drawn from it, over the rows so far.

    show: "predictive" draws the predictive over those rows instead.
    truth: a known value to mark; (mean, precision) for a joint posterior, or a line's coefficients.
    columns, y: as in `fit`.
    ax: axes of shape (1 + sizes, models).
    """
    listed = list(models) if isinstance(models, Iterable) else [models]
    counts = sizes if isinstance(sizes, Iterable) else [sizes]
    counts = sorted({whole(size, "each size", 1) for size in counts})
    if not listed or not counts:
        raise InputError("learning needs at least one model and one size")
    if show not in ("posterior", "predictive"):
        raise InputError(f"show must be 'posterior' or 'predictive', not {show!r}")
    if all(isinstance(model, BayesRegression) for model in listed):
        return learning_lines(listed, data, counts, show, truth, columns, y, ax)
    if y is not None:
        raise InputError("y= is for a BayesRegression")
    for model in listed:
        require_one_number(model, "learning")
    if len({type(model) for model in listed}) > 1:
        raise InputError("the models must be of one class, since they share the data")
    reader = next((model for model in listed if model.names.columns), listed[0])
    rows = read_rows(reader, data, columns=columns, most=counts[-1])
    if len(rows.values) < counts[-1]:
        raise InputError(
            f"sizes goes up to {counts[-1]:,}, but the data has {len(rows.values):,} usable rows"
        )
    seen = [None, *(rows.at(slice(count)) for count in counts)]
    stages = [[_stage(model, part, show) for model in listed] for part in seen]
    marks = _true_values(truth, max((list(x.spans) for x in chain(*stages)), key=len))
    figure, grid = panels(ax, len(seen), len(listed), (3.6, 2.3))
    column = str(rows.names[0]) if rows.names else ""
    for (row, place), axes in np.ndenumerate(grid):
        model, stage = listed[place], stages[row][place]
        windows = _windows(stages, row, place)
        notes = _draw(axes, model, stage, windows, column)
        if row == 0 and windows and _windows(stages, -1, place) not in ({}, windows):
            notes.append("on a scale of its own")
        for each in [axes, *_enlarge(axes, model, stage, windows)] if windows else []:
            limits = {"xlim": each.get_xlim(), "ylim": each.get_ylim()}
            for rule, value in zip(
                (each.axvline, each.axhline)[: len(windows)], marks, strict=False
            ):
                rule(value, color=RED, linestyle="--", linewidth=1)
            each.set(**limits)
        if marks and (row, place) == (len(seen) - 1, 0):
            notes.append("dashed: the truth")
        title = f"after {counts[row - 1]:,} row{'s' * (counts[row - 1] > 1)}"
        heading(axes, title if row else _prior_name(model), *notes)
    return figure
