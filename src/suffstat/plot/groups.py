"""The groups of a model of one column, side by side."""

import re
from typing import Any, Literal

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from suffstat._types import Array
from suffstat.decide.arms import of_posteriors
from suffstat.decide.comparison import compare_arms
from suffstat.distributions.distribution import quietly
from suffstat.errors import InputError, UndefinedError
from suffstat.models.core.family import centre
from suffstat.plot.canvas import (
    BLUE,
    COLOURS,
    GREY,
    LITERAL,
    RED,
    Entry,
    cloud,
    heading,
    legend,
    message,
    number_axis,
    panel,
    panels,
)
from suffstat.plot.curves import curve, finish
from suffstat.plot.effect_figures import draw_effects
from suffstat.plot.inputs import percent
from suffstat.plot.parameters import described, require_one_number
from suffstat.plot.selection import answered, group_names, key_name, largest
from suffstat.plot.spans import Span, frame, span, union
from suffstat.runtime.arguments import checked_level, whole

_DATE_OR_TIME = r"^(\d{4}-(\d\d|[QW]\d)|\d\d:\d\d)"  # The forms that sort as time does.
_NAME_OF_TIME = r"(^|[^a-z])(year|quarter|month|week|weekday|day|date|hour|minute|time)s?($|[^a-z])"
_MOST_IN_KEY_ORDER = 1000


def _is_time(key: pl.Series) -> bool:
    """Dates and times, also as text; and numbers that are named as times, or could be hours."""
    values = key.drop_nulls()
    if values.dtype.is_numeric():
        could_be_hours = values.dtype.is_integer() and values.is_between(0, 24).all()
        return could_be_hours or bool(re.search(_NAME_OF_TIME, key.name.lower()))
    if values.dtype == pl.String:
        return values.str.contains(_DATE_OR_TIME).all()
    return values.dtype.is_temporal()


def _evenly(count: int, most: int) -> Array:
    """At most `most` positions below `count`, at equal steps."""
    return np.arange(0, count, -(-count // most))


def intervals(
    model: Any,
    level: float = 0.95,
    most: int = 30,
    *,
    order: Literal["auto", "key", "mean"] = "auto",
    ax: Any = None,
) -> Figure:
    """The posterior mean and `level` interval of each group of a `model`, on the Axes `ax`.

    In `order` of the "mean", only the extremes of more than `most` groups are drawn. In order of
    the "key", all are drawn and at most `most` are named. "auto" is "key" for dates and times.
    """
    require_one_number(model, "intervals", grouped=True)
    level, most = checked_level(level), whole(most, "most", 2)
    if order not in ("auto", "key", "mean"):
        raise InputError(f"order must be 'auto', 'key' or 'mean', not {order!r}")
    by_key = order == "key" or (order == "auto" and any(map(_is_time, model.group_keys)))
    beliefs = model.family.marginal(model.posterior)
    means = centre(beliefs)
    positions, lacking = answered(np.isfinite(means))
    lowest, highest, omitted = most // 2, most - most // 2, ""
    if by_key:
        shown = positions[_evenly(len(positions), max(most, _MOST_IN_KEY_ORDER))]
        omitted = f"{len(shown):,} at equal steps" * (len(shown) < len(positions))
    else:
        shown = positions[np.argsort(means[positions], kind="stable")]
        if len(shown) > most:
            omitted = f"the {highest} highest and {lowest} lowest"
            shown = np.r_[shown[:lowest], shown[-highest:]]
    places, named = np.arange(len(shown)), _evenly(len(shown), most)
    lower, upper = beliefs[shown].interval(level)
    figure, axes = panel(ax, (6.4, 1.6 + 0.22 * min(len(shown), most)))
    # The interval of a very vague posterior may be infinite, and would take the axis with it.
    extremes = shown[[means[shown].argmin(), means[shown].argmax()]]
    reach = union(span(beliefs[at]) for at in [*shown[named], *extremes])
    ends = np.clip([lower, upper], reach.low - reach.width, reach.high + reach.width)
    clipped = "the widest intervals are cut short" if (ends != [lower, upper]).any() else ""
    crowded = len(named) < len(shown)
    axes.hlines(places, ends[0], ends[1], color=BLUE, linewidth=0.6 if crowded else 1.5)
    axes.plot(means[shown], places, "o", color=BLUE, markersize=2 if crowded else 5)
    if omitted and not by_key:
        axes.axhline(lowest - 0.5, color=GREY, linestyle=":")
    limits = (-0.7, len(shown) - 0.3)
    axes.set_ylim(limits[::-1] if by_key else limits)  # Time runs down the page.
    axes.set_yticks(named, group_names(model, shown[named]), **LITERAL)
    axes.set_ylabel(key_name(model), **LITERAL)
    number_axis(axes.xaxis, described(model))
    omitted = omitted and f"{omitted} of {len(positions):,} groups"
    heading(axes, f"posterior means and {percent(level)} intervals", omitted, lacking, clipped)
    return figure


def pooling(model: Any, *, ax: Any = None) -> Figure:
    """Each group's raw estimate against its posterior mean: how far the prior has moved it.

    `model` has groups, and `ax` is the Axes to draw on.
    """
    require_one_number(model, "pooling", grouped=True)
    raw, means = (
        quietly(model.family.raw_estimate)(model.summary),
        centre(model.family.marginal(model.posterior)),
    )
    positions, lacking = answered(np.isfinite(raw) & np.isfinite(means))
    raw, means = raw[positions], means[positions]
    figure, axes = panel(ax, (5.6, 4.8))
    cloud(axes, raw, means, BLUE)
    ends = union(Span(values.min(), values.max()) for values in (raw, means))
    entries: list[Entry] = [
        (Line2D([], [], color=BLUE, marker="o", markersize=4, linestyle="none"), "a group"),
        (axes.plot(ends, ends, color=GREY, linewidth=1)[0], "no pooling"),
    ]
    if model.prior is not None:
        target = float(centre(model.family.marginal(model.prior)))
        wider = union([ends, Span(target, target)])
        if frame(ends, wider) == wider:  # A distant prior would flatten the picture.
            line = axes.plot(ends, [target] * 2, color=RED, linestyle="--", linewidth=1)[0]
            entries.append((line, "the prior's mean"))
    number_axis(axes.xaxis, f"raw {described(model)}")
    number_axis(axes.yaxis, "posterior mean")
    legend(axes, entries, loc="upper left")
    heading(axes, f"{len(positions):,} groups by {key_name(model)}", lacking)
    return figure


@quietly
def _differences(axes: Axes, model: Any, positions: Array, control: int, level: float) -> None:
    """Of the groups at `positions`, from the one that is at `control` among them."""
    arms = of_posteriors(
        model.family.marginal(model.posterior)[positions],
        lambda origin: model.family.centre_minus(model, origin)[positions],
    )
    try:
        found = compare_arms(arms, control, level, larger_is_better=True).columns
    except UndefinedError:
        message(axes, "a posterior is too vague for a difference")
        return
    names, others = group_names(model, positions), np.delete(np.arange(len(positions)), control)
    ends = np.column_stack([found[f"difference{end}"] for end in ("", "_lower", "_upper")])
    draw_effects(
        axes, [names[j] for j in others], ends[others].tolist(), [COLOURS[j] for j in others]
    )
    number_axis(axes.xaxis, f"difference from {names[control]}")
    heading(axes, f"differences and {percent(level)} intervals")


def comparison(model: Any, control: Any = None, level: float = 0.95, *, ax: Any = None) -> Figure:
    """A `model`'s posteriors overlaid, and beneath them each one's difference from the `control`.

    Of many groups, the largest. The control is the first unless given, and `level` is that of the
    differences' intervals. `ax` is a pair of Axes, or one for the posteriors alone.
    """
    require_one_number(model, "comparison", grouped=True)
    level, beliefs, first = checked_level(level), model.family.marginal(model.posterior), None
    defined = np.isfinite(centre(beliefs))
    if control is not None and not defined[first := model.position(control)]:
        raise InputError(f"the control {control!r} has no answer; its note in table() says why")
    has_rows = (model.n > 0) | (np.arange(len(defined)) == first)
    positions, notes = largest(model, defined & has_rows, first)
    window = union(span(beliefs[at]) for at in positions)
    rows = 1 if isinstance(ax, Axes) or (ax is None and len(positions) < 2) else 2
    figure, grid = panels(ax, rows, size=(6.4, 4.2 if rows == 1 else 2.6 + 0.1 * len(positions)))
    axes, drawn, entries = grid[0, 0], [], []
    for at, name, colour in zip(positions, group_names(model, positions), COLOURS, strict=False):
        style: dict[str, Any] = {"linestyle": "--", "linewidth": 2.5} if at == first else {}
        drawn.append(curve(axes, beliefs[at], window, colour, **style))
        entries.append((drawn[-1].artist, f"{name} (control)" if at == first else name))
    finish(axes, window, drawn, described(model))
    legend(axes, entries)
    heading(axes, f"posteriors by {key_name(model)}", *notes)
    if rows == 2 and len(positions) > 1:
        _differences(grid[1, 0], model, positions, int((positions == first).argmax()), level)
        if ax is None:
            axes.get_gridspec().set_height_ratios([3, 0.3 + 0.25 * len(positions)])
    return figure
