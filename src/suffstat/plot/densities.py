"""Distributions, a prior with its posterior, and a predictive over the data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suffstat._types import Array
from suffstat.distributions.categorical import Categorical
from suffstat.distributions.discrete import Discrete
from suffstat.distributions.distribution import Scalar
from suffstat.errors import InputError
from suffstat.models.bayes_categorical import BayesCategorical
from suffstat.models.bayes_multivariate_normal import BayesMultivariateNormal
from suffstat.models.dice import Dice
from suffstat.models.gaussian import Gaussian
from suffstat.plot.canvas import BLUE, COLOURS, GREY, PALE, Entry, panel, shortened
from suffstat.plot.curves import beyond, curve, data_span, finish, histogram, rows_beyond, shade
from suffstat.plot.inputs import Rows, column_name, read_rows, require
from suffstat.plot.label_bars import bars, categorical, categoricals
from suffstat.plot.layers import add_layer, next_colour
from suffstat.plot.parameters import described, require_one_number
from suffstat.plot.regions import ellipses
from suffstat.plot.spans import Span, frame, span, union
from suffstat.runtime.arguments import checked_level

_MOST_TOTALS = 200


def _members(d: Any, labels: Iterable[object] | None) -> tuple[list[tuple[Any, str]], list[str]]:
    """The distributions to draw, each with its name, and notes on those that are left out."""
    is_batch = isinstance(d, Scalar | Categorical) and len(d.batch_shape) == 1
    given: Any = d if is_batch or isinstance(d, list | tuple) else [d]
    count = d.batch_shape[0] if is_batch else len(given)
    names = None if labels is None else [labels] if isinstance(labels, str) else list(labels)
    if names is not None and len(names) != count:
        raise InputError(f"there are {len(names):,} labels for {count:,} distributions")
    members: list[tuple[Any, str]] = []
    undefined = 0
    for at in range(count):
        if not isinstance(one := given[at], Scalar | Categorical):
            raise InputError(
                f"distribution draws a distribution of one number, not a {type(one).__name__}; "
                "of a joint distribution, take a marginal"
            )
        if one.batch_shape:
            raise InputError(f"this is a batch of shape {one.batch_shape}; index it to choose some")
        if any(np.isnan(x).any() for name, x in one.parameters.items() if name != "categories"):
            undefined += 1
        elif len(members) < len(COLOURS):
            members.append((one, repr(one) if names is None else shortened(names[at])))
        else:
            return members, [f"the first {len(members)} of {count:,} distributions"]
    if not members:
        cause = "it is undefined, as for a group with no answer" if count else "the list is empty"
        raise InputError(f"there is no distribution to draw: {cause}")
    return members, [f"{undefined:,} with no answer left out"] * bool(undefined)


def distribution(
    d: Any, level: float = 0.95, *, labels: Iterable[object] | None = None, ax: Any = None
) -> Figure:
    """The density or the masses of a scalar distribution, with its interval shaded.

    `d` may be a list or a batch, of which the first 8 are overlaid; `labels` has a name for each.
    """
    level, (members, notes) = checked_level(level), _members(d, labels)
    if all(isinstance(one, Categorical) for one, _ in members):
        if len(members) == 1 and labels is None and not notes:
            return categorical(members[0][0], level, ax)
        return categoricals(members, notes, ax)
    if any(isinstance(one, Categorical) for one, _ in members):
        raise InputError("a Categorical is drawn as bars, and cannot share axes with a curve")
    window = union(span(one) for one, _ in members)
    whole = all(isinstance(one, Discrete) for one, _ in members)
    figure, axes = panel(ax)
    for one, name in members:
        colour = next_colour(axes)
        finish(axes, window, [curve(axes, one, window, colour)], "value", whole)
        off_axis = beyond(one, window, "probability" + f" of {name}" * (len(members) > 1))
        add_layer(axes, [shade(axes, one, window, level, colour)], [*notes, off_axis], name)
    return figure


def posterior(
    model: Any, level: float = 0.95, *, parameter: str | None = None, ax: Any = None
) -> Figure:
    """The prior and the posterior of a model's mean, precision, probability or rate.

    For a `BayesNormal`, `parameter` chooses among its unknown "mean", "precision" and "sd".
    """
    require_one_number(model, "posterior", grouped=False)
    level, after = checked_level(level), model.family.marginal(model.posterior, parameter)
    fitted = model.keyed is not None
    before = model.family.marginal(model.prior, parameter) if fitted and model.prior else None
    window = span(after)
    if before is not None:
        window = frame(window, union([window, span(before)]))
    figure, axes = panel(ax)
    drawn = curve(axes, after, window, colour := next_colour(axes))
    entries = [(drawn.artist, "posterior" if fitted else "prior")]
    entries.append(shade(axes, after, window, level, colour))
    notes = [f"n = {model.n:,.15g}", beyond(after, window, entries[0][1])]
    if before is not None:
        dashed = curve(axes, before, window, GREY if colour == BLUE else colour, linestyle="--")
        entries.insert(0, (dashed.artist, "prior"))
        notes.append(beyond(before, window, "prior"))
    elif fitted:
        notes.append("the prior is improper, so it has no density to draw")
    finish(axes, window, [drawn], described(model, parameter))
    add_layer(axes, entries, notes)
    return figure


def for_totals(model: Any, rows: Rows | None) -> tuple[Any, Array | None]:
    """The predictive for the rows' trials or exposure: if those differ, a batch and its shares."""
    if rows is None or (rows.totals == 1).all():
        return model.predictive, None
    totals, which = np.unique(rows.totals, return_inverse=True)
    if len(totals) == 1:
        return model.predictive_of(totals[0]), None
    shares = np.bincount(which, rows.weights) / rows.weights.sum()
    if len(totals) > _MOST_TOTALS:  # Evenly spaced quantiles stand for the rest.
        areas = (np.arange(_MOST_TOTALS) + 0.5) / _MOST_TOTALS
        totals = totals[np.searchsorted(shares.cumsum(), areas)]
        shares = np.full(_MOST_TOTALS, 1 / _MOST_TOTALS)
    return model.predictive_of(totals), shares


def predictive_span(model: Any, rows: Rows | None) -> Span:
    own = span(for_totals(model, rows)[0])
    if rows is None:
        return own
    low, high = data_span(rows.values[:, 0], own)
    return (
        Span(np.floor(low), np.ceil(high))
        if isinstance(model.predictive, Discrete)
        else Span(low, high)
    )


def over_data(
    ax: Axes, model: Any, rows: Rows | None, window: Span, label: str, level: float | None
) -> tuple[list[Entry], list[str]]:
    """Draw a predictive over a histogram, and return the legend's entries and any notes."""
    whole, (each, shares) = isinstance(model.predictive, Discrete), for_totals(model, rows)
    drawn = [curve(ax, each, window, colour := next_colour(ax), shares=shares)]
    entries = [(drawn[0].artist, "predictive")]
    notes = [beyond(each, window) if shares is None else "averaged over rows of unequal size"]
    if level is not None and shares is None:
        entries.append(shade(ax, each, window, level, colour))
    if rows is not None:
        fill = PALE if colour == BLUE else colour
        drawn.append(histogram(ax, rows.values[:, 0], rows.weights, window, whole, fill))
        entries.append((drawn[1].artist, "data"))
        notes.append(rows_beyond(rows.values[:, 0], window))
    finish(ax, window, drawn, label, whole)
    return entries, notes


def predictive(model: Any, data: Any = None, level: float = 0.95, *, ax: Any = None) -> Figure:
    """The distribution of the next observation, over a histogram of `data` if there is any.

    Models of several columns or of labels give their `ellipses` or `bars`.
    """
    labelled, joint = (Dice, BayesCategorical), (Gaussian, BayesMultivariateNormal)
    if not isinstance(model, (*labelled, *joint)):
        require_one_number(model, "predictive")
    require(model, "predictive", type(model), grouped=False)
    level = checked_level(level)
    if isinstance(model, labelled):
        return bars(model, data, level=level, ax=ax)
    if isinstance(model, joint):
        return ellipses(model, data, level=level, ax=ax)
    rows = None if data is None else read_rows(model, data)
    window = predictive_span(model, rows)
    figure, axes = panel(ax)
    entries, notes = over_data(axes, model, rows, window, column_name(model, "value"), level)
    add_layer(axes, entries, notes)
    return figure
