"""A classifier's classes and a mixture's clusters: their ellipses, with the rows among them."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from suffstat._types import Array
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.distributions.normal_mixture import NormalMixture
from suffstat.errors import InputError
from suffstat.io.batching import read
from suffstat.io.request import match
from suffstat.keys.matching import find
from suffstat.linalg.component_tiles import LIKELIEST
from suffstat.models.gaussian_classifier import GaussianClassifier
from suffstat.models.gaussian_classifier.labelled_rows import CLASS
from suffstat.models.gaussian_mixture import GaussianMixture
from suffstat.plot.canvas import (
    COLOURS,
    GREY,
    PALE,
    Entry,
    cloud,
    heading,
    legend,
    number_axis,
    panel,
    shortened,
)
from suffstat.plot.inputs import percent, request_for, require
from suffstat.plot.natural import draw
from suffstat.plot.regions import _outline
from suffstat.runtime.arguments import checked_level
from suffstat.runtime.gaps import refuse_infinite
from suffstat.summaries.names import WEIGHTS

_MOST_ROWS = 200_000
_GRID = 300


class _View(NamedTuple):
    """One or two directions through the model: x is drawn at (x − origin) @ axes."""

    origin: Array
    axes: Array
    labels: list[str]
    note: str = ""


class _Points(NamedTuple):
    places: Array  # In the view.
    weights: Array
    predicted: Array
    actual: Array  # The same as `predicted` without labels; −1 for a label that is no class.


def _view(model: GaussianClassifier | GaussianMixture, columns: Any, word: str) -> _View:
    mixture = model.distribution
    names, note = model.variables(mixture.dim), ""
    shown = np.flatnonzero(mixture.varying)[:2].tolist()
    if columns is not None:
        wanted = columns if isinstance(columns, list | tuple) else [columns]
        shown = [names.index(str(name)) for name in match([str(name) for name in wanted], names)]
        if not 0 < len(set(shown)) == len(shown) <= 2 or not mixture.varying[shown].all():
            raise InputError(f"columns must name one or two columns that vary, not {columns!r}")
    elif mixture.rank > 2:
        axes, variances = mixture.discriminants()
        note = f"the first 2 of {mixture.rank:,} columns"
        if variances.any():
            count = min(len(variances), 2)
            share = variances[:count].sum() / variances.sum()
            note = (
                f"{mixture.dim:,} columns; this view has {share:.0%} of the variance between {word}"
            )
            labels = [f"discriminant {j + 1}" for j in range(count)]
            origin = mixture.centre + mixture.weights @ mixture.offsets
            return _View(origin, axes[:, :count], labels, note)
    axes = 1.0 * (np.arange(mixture.dim)[:, None] == shown)
    return _View(np.zeros(mixture.dim), axes, [names[j] for j in shown], note)


def _seen_in(view: _View, mixture: NormalMixture) -> NormalMixture:
    stretched = (
        mixture.covariances[..., None] * view.axes
        if mixture.is_diagonal
        else mixture.covariances @ view.axes
    )
    centre, offsets = (mixture.centre - view.origin) @ view.axes, mixture.offsets @ view.axes
    covariances = np.broadcast_to(view.axes.T @ stretched, (mixture.count, *[len(centre)] * 2))
    return NormalMixture(mixture.weights, centre, offsets, covariances)


def _points(model: Any, data: Any, y: Any, view: _View) -> tuple[_Points, str]:
    """The first rows that have no gap, and a note if there are more."""
    request = request_for(model, data)._replace(optional=[WEIGHTS, CLASS])
    request = request._replace(roles={} if y is None else {CLASS: y})
    mixture, parts, room, note = model.distribution, [], _MOST_ROWS, ""
    for batch in (batch for batch in read(data, request) if batch.n_rows):
        batch.need_matrix()
        if (width := batch.values.shape[1]) != mixture.dim:
            raise InputError(f"the model is for {mixture.dim} columns, but the data has {width}")
        values, weights = batch.values[:room], np.ones(min(room, batch.n_rows))
        with batch.locating():
            refuse_infinite(values, values)
        weights = weights if batch.weights is None else batch.weights[:room]
        actual = predicted = mixture.memberships(values, LIKELIEST)[:, 0]
        if (codes := batch.roles.get(CLASS)) is not None:
            actual = find(codes.labels, model.class_keys)[codes.positions()[:room]]
        usable = ~np.isnan(values).any(axis=1) & (weights > 0)
        found = (values - view.origin) @ view.axes, weights, predicted, actual
        parts.append([part[usable] for part in found])
        if (room := room - batch.n_rows) < 0:
            note = f"the first {_MOST_ROWS:,} rows"
            break
    if not any(len(part[0]) for part in parts):
        raise InputError("there is nothing to draw: the data has no rows without a gap")
    return _Points(*map(np.concatenate, zip(*parts, strict=True))), note


def _colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)] if k >= 0 else PALE


def _on_a_line(ax: Axes, seen: NormalMixture, points: _Points | None) -> list[Entry]:
    """Each weighted density and their sum, over the rows' histogram."""
    means, sds = seen.means[:, 0], np.sqrt(seen.variances[:, 0])
    own = means[:, None] + sds[:, None] * np.linspace(-4, 4, 161)
    grid = np.union1d(own, np.linspace(own.min(), own.max(), _GRID))
    if points is not None:
        parts = np.unique(points.actual)
        rows = [points.actual == k for k in parts]
        ax.hist(
            [points.places[some, 0] for some in rows],
            int(np.clip(2 * np.sqrt(len(points.places)), 10, 100)),
            weights=[points.weights[some] for some in rows],
            color=list(map(_colour, parts)),
            density=True,
            stacked=True,
            alpha=0.3,
        )
    for k, (x, mean, sd) in enumerate(zip(own, means, sds, strict=True)):
        height = seen.weights[k] / (sd * np.sqrt(2 * np.pi))
        ax.plot(x, height * np.exp(-(((x - mean) / sd) ** 2) / 2), color=_colour(k))
    (total,) = ax.plot(grid, np.exp(seen.log_pdf(grid[:, None])), color=GREY, linestyle=":")
    number_axis(ax.yaxis, "density")
    return [(total, "all together")]


def _in_a_plane(ax: Axes, seen: NormalMixture, points: _Points | None, level: float) -> list[Entry]:
    styles: dict[float, Any] = {0.5: "-", level: "--"}
    for k, (mean, covariance) in enumerate(zip(seen.means, seen.covariances, strict=True)):
        pair = MultivariateNormal.unchecked(mean=mean, cov=covariance)
        for share, style in styles.items():
            ax.plot(*_outline(pair, share), color=_colour(k), linestyle=style, linewidth=1.2)
        ax.plot(*mean, "+", color=_colour(k))
    entries: list[Entry] = [
        (Line2D([], [], color=GREY, linestyle=style), f"holds {percent(share)}")
        for share, style in styles.items()
    ]
    if points is not None:
        for k in np.unique(points.actual):
            x, y = points.places[points.actual == k].T
            cloud(ax, x, y, _colour(k))
        wrong = points.places[(points.actual != points.predicted) & (points.actual >= 0)]
        if 0 < len(wrong) <= 500:
            (marks,) = ax.plot(*wrong.T, "x", color="black", markersize=5, markeredgewidth=0.8)
            entries.append((marks, "predicted wrongly"))
    return entries


def _shade_decisions(ax: Axes, seen: NormalMixture) -> None:
    across, up = ax.get_xlim(), ax.get_ylim()
    grid = np.stack(np.meshgrid(np.linspace(*across, _GRID), np.linspace(*up, _GRID)), axis=-1)
    winners = seen.memberships(grid.reshape(-1, 2), LIKELIEST).reshape(_GRID, _GRID)
    colours = ListedColormap([_colour(k) for k in range(seen.count)])
    shades = colours(winners, alpha=0.1)
    ax.imshow(shades, extent=(*across, *up), origin="lower", aspect="auto", zorder=-1)
    ax.set(xlim=across, ylim=up)


def _figure(
    model: Any, data: Any, y: Any, names: list[str], level: float, columns: Any, ax: Any
) -> Figure:
    mixture, is_classifier = model.distribution, isinstance(model, GaussianClassifier)
    level, view = (
        checked_level(level),
        _view(model, columns, "classes" if is_classifier else "clusters"),
    )
    points, note = (None, "") if data is None else _points(model, data, y, view)
    seen, notes = _seen_in(view, mixture), [view.note, note]
    figure, axes = panel(ax, (7.6, 4.8))
    if seen.dim == 1:
        entries = _on_a_line(axes, seen, points)
    else:
        entries = _in_a_plane(axes, seen, points, level)
        number_axis(axes.yaxis, view.labels[1])
        # Only then does a row's place in the view settle its class.
        is_whole = columns is None and len(mixture.covariances) == 1 and mixture.count == 3
        if is_classifier and (mixture.rank == 2 or is_whole):
            _shade_decisions(axes, seen)
    number_axis(axes.xaxis, view.labels[0])
    if points is not None and (wrong := np.count_nonzero(points.actual != points.predicted)):
        unknown = np.count_nonzero(points.actual < 0)
        notes.append(f"{wrong - unknown:,} of {len(points.actual) - unknown:,} predicted wrongly")
    if len(names) <= len(COLOURS):
        entries[:0] = [(Line2D([], [], color=_colour(k)), name) for k, name in enumerate(names)]
    else:  # The colours repeat, so each is named where it lies.
        for name, mean in zip(names[:100], seen.means, strict=False):
            place = mean[0], mean[1] if seen.dim == 2 else 0
            axes.text(*place, name, fontweight="bold", ha="center", va="bottom", parse_math=False)
    legend(axes, entries, loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0)
    heading(axes, *notes)
    return figure


def classes(
    model: Any,
    data: Any = None,
    y: Any = None,
    *,
    level: float = 0.95,
    columns: Any = None,
    ax: Any = None,
) -> Figure:
    """A classifier's ellipses that hold 50% and `level` of each class, on the axes `ax`.

    It shows one or two `columns`; of a model with more, the first two discriminants. The rows of
    `data` are coloured by `y` or the remembered column of classes, or else by their predictions.
    """
    require(model, "classes", GaussianClassifier)
    return _figure(model, data, y, list(map(shortened, model.classes_)), level, columns, ax)


def clusters(
    model: Any, data: Any = None, *, level: float = 0.95, columns: Any = None, ax: Any = None
) -> Figure:
    """A mixture's ellipses that hold 50% and `level` of each component, on the axes `ax`.

    It shows one or two `columns`; of a model with more, the two directions that part the
    components best. The rows of `data` are coloured by their likeliest component.
    """
    require(model, "clusters", GaussianMixture)
    is_few = model.n_components_ <= len(COLOURS)
    names = [f"{k}: {share:.0%}" if is_few else str(k) for k, share in enumerate(model.weights_)]
    return _figure(model, data, None, names, level, columns, ax)


@draw.register
def _draw_classes(model: GaussianClassifier, data: Any, level: float, **options: Any) -> Figure:
    return classes(model, data, level=level, **options)


@draw.register
def _draw_clusters(model: GaussianMixture, data: Any, level: float, **options: Any) -> Figure:
    return clusters(model, data, level=level, **options)
