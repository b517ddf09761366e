"""The parts of a biplot: rows in their classes' colours, and labelled arrows for the columns."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.batching import read
from suffstat.models.pca import PCA
from suffstat.plot.canvas import (
    COLOURS,
    GREY,
    LITERAL,
    PALE,
    cloud,
    legend,
    shortened,
)
from suffstat.plot.fonts import add_fonts
from suffstat.plot.inputs import request_for

_PAIRED = [to_hex(colormaps["tab20"](at)) for at in range(20)]
_MANY_COLOURS = _PAIRED[::2] + _PAIRED[1::2]
_BACKING = {"facecolor": "white", "alpha": 0.75, "edgecolor": "none", "pad": 0.6}


def scored_points(
    pca: PCA, data: Any, by: Any, shown: list[int]
) -> tuple[Array, Array, list[tuple[Any, ...]], str]:
    """The scores of the rows that have any, each one's class, the classes' keys, and their name."""
    points, classes, title = [], [], ""
    numbers: dict[tuple[Any, ...], int] = {}
    for batch in read(data, request_for(pca, data, None, by)._replace(on_host=True)):
        with batch.locating():
            found = pca.transform_batch(batch)[:, shown]
        usable = ~np.isnan(found[:, 0]) & (True if batch.weights is None else batch.weights > 0)
        points.append(found[usable])
        if batch.keys is not None:
            used, ids = np.unique(batch.keys.positions()[usable], return_inverse=True)
            keys, title = batch.keys.labels[used].rows(), ", ".join(batch.names.by or ())  # type: ignore[arg-type]
            classes.append(np.array([numbers.setdefault(x, len(numbers)) for x in keys], int)[ids])
    if not any(map(len, points)):
        raise InputError("there is nothing to draw: the data has no rows without a gap")
    return np.concatenate(points), np.concatenate(classes or [np.empty(0)]), list(numbers), title


def colour_by_class(ax: Axes, points: Array, classes: Array, keys: list[Any], title: str) -> str:
    """In a colour each, for as many of the largest classes as there are colours. Returns a note."""
    colours = COLOURS if len(keys) <= len(COLOURS) else _MANY_COLOURS
    largest = np.argsort(-np.bincount(classes), kind="stable")[: len(colours)]
    if (others := ~np.isin(classes, largest)).any():
        cloud(ax, points[others, 0], points[others, 1], PALE)
    in_order = sorted(largest, key=lambda at: [(x is None, type(x).__name__, x) for x in keys[at]])
    entries = []
    for at, colour in zip(in_order, colours, strict=False):
        cloud(ax, points[classes == at, 0], points[classes == at, 1], colour)
        mark = Line2D([], [], color=colour, marker="o", linestyle="", markersize=5)
        entries.append((mark, shortened(", ".join(map(str, keys[at])), 24)))
    legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    if box := ax.get_legend():
        box.set_title(shortened(title, 24))
        box.get_title().set(fontsize="small", **LITERAL)
    return f"in colour: the {len(largest)} largest of {len(keys):,} groups" * bool(others.any())


def spread_labels(ax: Axes, labels: list[Annotation]) -> None:
    """Move each label the least way that keeps it inside the panel and off those before it."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    add_fonts(figure)  # Text is measured in the font that it will have.
    figure.draw_without_rendering()
    point, inside = figure.dpi / 72, ax.get_window_extent()
    moves = sorted(product(range(-60, 61, 10), range(-120, 121, 4)), key=lambda x: np.hypot(*x))
    taken: list[Bbox] = []
    for label in labels:
        box, (x, y) = label.get_window_extent().padded(1.5 * point), label.get_position()
        for across, up in moves:
            moved = box.translated(across * point, up * point)
            if all(inside.contains(*at) for at in moved.corners()) and not moved.count_overlaps(
                taken
            ):
                break
        else:
            across, up, moved = 0, 0, box
        label.set_position((x + across, y + up))
        taken.append(moved)
        if np.hypot(across, up) > 6:
            line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1}
            ax.annotate(
                "", label.xy, label.get_position(), textcoords="offset points", arrowprops=line
            )


def loading_arrows(
    ax: Axes, pca: PCA, shown: list[int], points: Array, most: int, colour: str
) -> tuple[list[Annotation], str]:
    """The longest loadings, all stretched alike to the size of the scores; their labels; a note."""
    loadings, names = pca.components_[shown].T, pca.variables(pca.n_features_in_)
    longest = np.argsort(-np.hypot(*loadings.T), kind="stable")[:most]
    reach = np.abs(points).max(axis=0)
    reach[reach == 0] = reach.max() or 1
    stretch, labels = 0.8 / (np.abs(loadings[longest]) / reach).max(), []
    for at in longest:
        x, y = stretch * loadings[at]
        arrow = {"arrowstyle": "->", "color": colour, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (x, y), (0, 0), arrowprops=arrow)
        style: dict[str, Any] = LITERAL | {
            "ha": "left" if x >= 0 else "right",
            "va": "bottom" if y >= 0 else "top",
            "textcoords": "offset points",
            "fontsize": "small",
            "bbox": _BACKING,
            "zorder": 4,
        }
        offset = float(np.copysign(2, x)), float(np.copysign(1, y))
        labels.append(ax.annotate(shortened(names[at], 24), (x, y), offset, color=colour, **style))
        labels[-1].set_in_layout(False)
        ax.update_datalim([(0, 0), (1.3 * x, 1.1 * y)])
    ax.autoscale_view()
    which = f"the {most} longest of {len(names):,} loadings" if len(names) > most else "loadings"
    return labels, f"arrows: {which}, times {stretch:.3g}"
