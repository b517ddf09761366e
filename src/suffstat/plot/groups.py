"""The groups of a model of one column, side by side."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from suffstat.distributions.distribution import quietly
from suffstat.errors import InputError
from suffstat.models.core.family import centre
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
)
from suffstat.plot.curves import curve, finish
from suffstat.plot.inputs import percent
from suffstat.plot.parameters import described, require_one_number
from suffstat.plot.selection import answered, group_names, key_name, largest
from suffstat.plot.spans import Span, frame, span, union
from suffstat.runtime.arguments import checked_level, whole


def intervals(model: Any, level: float = 0.95, most: int = 30, *, ax: Any = None) -> Figure:
    """Each group's posterior mean and interval, sorted; of more than `most`, the extremes."""
    require_one_number(model, "intervals", grouped=True)
    level, most = checked_level(level), whole(most, "most", 2)
    beliefs = model.family.marginal(model.posterior)
    means = centre(beliefs)
    positions, lacking = answered(np.isfinite(means))
    order = positions[np.argsort(means[positions], kind="stable")]
    lowest, highest, omitted = most // 2, most - most // 2, ""
    if len(order) > most:
        omitted = f"the {highest} highest and {lowest} lowest of {len(order):,} groups"
        order = np.r_[order[:lowest], order[-highest:]]
    lower, upper = beliefs[order].interval(level)
    figure, axes = panel(ax, (6.4, 1.6 + 0.22 * len(order)))
    places = np.arange(len(order))
    # The interval of a very vague posterior may be infinite, and would take the axis with it.
    reach = union(span(beliefs[at]) for at in order)
    ends = np.clip([lower, upper], reach.low - reach.width, reach.high + reach.width)
    clipped = "the widest intervals are cut short" if (ends != [lower, upper]).any() else ""
    axes.hlines(places, ends[0], ends[1], color=BLUE)
    axes.plot(means[order], places, "o", color=BLUE, markersize=5)
    if omitted:
        axes.axhline(lowest - 0.5, color=GREY, linestyle=":")
    axes.set_ylim(-0.7, len(order) - 0.3)
    name_axis(axes.yaxis, group_names(model, order), key_name(model))
    number_axis(axes.xaxis, described(model))
    heading(axes, f"posterior means and {percent(level)} intervals", omitted, lacking, clipped)
    return figure


def pooling(model: Any, *, ax: Any = None) -> Figure:
    """Each group's raw estimate against its posterior mean: how far the prior has moved it."""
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


def comparison(model: Any, control: Any = None, *, ax: Any = None) -> Figure:
    """The groups' posteriors overlaid, with the `control` group's marked; of many, the largest."""
    require_one_number(model, "comparison", grouped=True)
    beliefs, first = model.family.marginal(model.posterior), None
    defined = np.isfinite(centre(beliefs))
    if control is not None and not defined[first := model.position(control)]:
        raise InputError(f"the control {control!r} has no answer; its note in table() says why")
    positions, notes = largest(model, defined, first)
    window = union(span(beliefs[at]) for at in positions)
    figure, axes = panel(ax)
    drawn, entries = [], []
    for at, name, colour in zip(positions, group_names(model, positions), COLOURS, strict=False):
        style: dict[str, Any] = {"linestyle": "--", "linewidth": 2.5} if at == first else {}
        drawn.append(curve(axes, beliefs[at], window, colour, **style))
        entries.append((drawn[-1].artist, f"{name} (control)" if at == first else name))
    finish(axes, window, drawn, described(model))
    legend(axes, entries)
    heading(axes, f"posteriors by {key_name(model)}", *notes)
    return figure
