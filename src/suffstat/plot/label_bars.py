"""The probabilities of labels, as bars."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suffstat._types import Array
from suffstat.distributions.categorical import Categorical
from suffstat.errors import InputError
from suffstat.io.batching import read
from suffstat.keys.categories import places
from suffstat.models.bayes_categorical import BayesCategorical
from suffstat.models.dice import Dice
from suffstat.plot.canvas import (
    COLOURS,
    RED,
    Entry,
    heading,
    legend,
    name_axis,
    number_axis,
    panel,
    shortened,
)
from suffstat.plot.inputs import column_name, percent, request_for, require
from suffstat.plot.selection import group_names, key_name, largest
from suffstat.runtime.arguments import checked_level, whole
from suffstat.summaries.counts import Counts

_MOST = 30


def _likeliest(prob: Array, most: int) -> tuple[Array, str]:
    """The categories to show of prob (groups, k), and a note if they are not all."""
    count = prob.shape[1]
    if count <= most:
        return np.arange(count), ""
    order = np.argsort(-prob.mean(axis=0), kind="stable")[:most]
    return order, f"the {most} likeliest of {count:,} categories"


def _clustered(
    ax: Any, prob: Array, labels: Sequence[Any], name: str
) -> tuple[Figure, Axes, Array, list[Any]]:
    """Bars across for prob (groups, k). Returns their places (groups, k) and each group's bars."""
    series, count = prob.shape
    figure, axes = panel(ax, (6.4, 1.8 + count * (0.14 + 0.08 * series)))
    thickness = 0.8 / series
    spots = np.arange(count) + thickness * (np.arange(series)[:, None] - (series - 1) / 2)
    drawn = [
        axes.barh(spot, each, thickness, color=colour, alpha=0.75)
        for spot, each, colour in zip(spots, prob, COLOURS, strict=False)
    ]
    axes.set_ylim(count - 0.4, -0.6)
    name_axis(axes.yaxis, labels, name)
    number_axis(axes.xaxis, "probability")
    return figure, axes, spots, drawn


def _observed(model: Any, data: Any, labels: Sequence[Any]) -> Array:
    """The share of the rows of `data` that has each of these labels."""
    counts, total = np.zeros(len(labels)), 0.0
    for batch in read(data, request_for(model, data)):
        with batch.locating():
            seen = Counts.gather(batch.values, batch.weights, None)
        at = places(seen.labels, labels)
        counts[at[at >= 0]] += seen.counts[at >= 0]
        total += float(seen.n)
    if total == 0:
        raise InputError("there is nothing to draw: the data has no rows without a gap")
    return counts / total


def categorical(distribution: Categorical, level: float, ax: Any) -> Figure:
    """A Categorical's bars. If its labels are numbers, those outside its interval are pale."""
    shown, note = _likeliest(distribution.prob[None], _MOST)
    labels, interval = [distribution.labels[at] for at in shown], ""
    figure, axes, _, (drawn,) = _clustered(ax, distribution.prob[None, shown], labels, "category")
    if all(isinstance(label, Real) for label in distribution.labels):
        lower, upper = distribution.interval(level)
        interval = f"{percent(level)} interval: {lower:.15g} to {upper:.15g}"
        for bar, label in zip(drawn, labels, strict=True):
            bar.set_alpha(0.75 if lower <= label <= upper else 0.25)
    heading(axes, interval, note)
    return figure


def categoricals(members: Sequence[tuple[Categorical, str]], notes: list[str], ax: Any) -> Figure:
    """The bars of several named Categoricals, side by side for each label that any of them has."""
    labels = list(dict.fromkeys(label for one, _ in members for label in one.labels))
    shares = [dict(zip(one.labels, one.prob, strict=True)) for one, _ in members]
    prob = np.array([[each.get(label, 0.0) for label in labels] for each in shares])
    shown, note = _likeliest(prob, _MOST)
    figure, axes, _, drawn = _clustered(ax, prob[:, shown], [labels[x] for x in shown], "category")
    entries = [(each[0], shortened(name)) for each, (_, name) in zip(drawn, members, strict=True)]
    legend(axes, entries, loc="upper left", bbox_to_anchor=(1, 1))
    heading(axes, *notes, note)
    return figure


def bars(
    model: Any, data: Any = None, *, level: float = 0.95, most: int = _MOST, ax: Any = None
) -> Figure:
    """The probability of each category, with its interval for a `BayesCategorical`.

    Of more than `most` categories it shows the likeliest, and of many groups the largest.
    Without groups, the shares of `data` are marked beside the bars.
    """
    require(model, "bars", Dice, BayesCategorical)
    if data is not None:
        require(model, "bars with data", Dice, BayesCategorical, grouped=False)
    level, most, next_one = checked_level(level), whole(most, "most", 1), model.next_row
    prob, positions, notes = np.atleast_2d(next_one.prob), np.array([0]), list[str]()
    if model.group_keys is not None:
        positions, notes = largest(model, np.isfinite(prob).all(axis=1))
        notes.insert(0, f"by {key_name(model)}")
    shown, omitted = _likeliest(prob[positions], most)
    labels = [next_one.labels[at] for at in shown]
    shares = None if data is None else _observed(model, data, labels)
    name = column_name(model, "face" if isinstance(model, Dice) else "category")
    figure, axes, spots, drawn = _clustered(ax, prob[positions][:, shown], labels, name)
    entries: list[Entry] = []
    if model.group_keys is not None:
        entries += zip((each[0] for each in drawn), group_names(model, positions), strict=True)
    if isinstance(model, BayesCategorical) and prob.shape[1] > 1:
        belief = model.posterior[None] if model.group_keys is None else model.posterior[positions]
        lower, upper = belief.marginals[:, shown].interval(level)
        axes.hlines(spots.ravel(), lower.ravel(), upper.ravel(), color="black", linewidth=1.2)
        notes.insert(0, f"posterior means and {percent(level)} intervals")
    if shares is not None:
        entries.append((axes.plot(shares, spots[0], "D", color=RED, markersize=5)[0], "data"))
    if entries:
        legend(axes, entries, loc="upper left", bbox_to_anchor=(1, 1))
    heading(axes, *notes, omitted)
    return figure
