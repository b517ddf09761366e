"""Axes, colours, and text that is never read as mathematics."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from suffstat._types import Array
from suffstat.errors import InputError

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
BLUE, RED = COLOURS[:2]
GREY, PALE = "#666666", "#C8C8C8"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
Entry = tuple[Artist, str]  # One line of a legend.

_MOST_MARKERS = 5000
_CELLS = 200


class _ExactOffset(ScalarFormatter):
    """Matplotlib rounds an axis's offset to ten digits, which would misplace every tick."""

    def format_data(self, value: float) -> str:
        return self.fix_minus(f"{value:.15g}")

    def __call__(self, x: float, pos: int | None = None) -> str:
        # Rounding can leave the tick at the offset just below it, to be written as −0.
        text = super().__call__(x, pos)
        return text if text.strip("−-0.") else text.lstrip("−-")


def panels(
    ax: Any, rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 4.2)
) -> tuple[Figure, Array]:
    """The figure and its axes (rows, columns): those given, or new ones of `size` inches each."""
    if ax is None:
        from matplotlib import pyplot

        inches = (size[0] * columns, size[1] * rows)
        return pyplot.subplots(rows, columns, figsize=inches, squeeze=False, layout="constrained")
    grid, shape = np.asarray(ax, dtype=object), (rows, columns)
    wanted = "one Axes" if shape == (1, 1) else f"an array of Axes of shape {shape}"
    if not all(isinstance(each, Axes) for each in grid.flat):
        raise InputError(f"ax must be {wanted}, not a {type(ax).__name__} of other things")
    if grid.squeeze().shape != np.empty(shape).squeeze().shape:
        given = f"of shape {grid.shape}" if grid.ndim else "one Axes"
        raise InputError(f"ax must be {wanted}, but it is {given}")
    return grid.flat[0].figure.figure, grid.reshape(shape)  # The first may be a subfigure.


def panel(ax: Any, size: tuple[float, float] = (6.4, 4.2)) -> tuple[Figure, Axes]:
    figure, grid = panels(ax, size=size)
    return figure, grid[0, 0]


def shortened(name: object, most: int = 40) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= most else text[: most - 1] + "…"


def date_axis(ax: Axes, zone: str | None) -> None:
    """Tick the x axis with dates and times, on the wall clock of the `zone`."""
    locator = AutoDateLocator(tz=zone)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=zone))  # type: ignore[no-untyped-call]


def number_axis(axis: Axis, label: str, whole: bool = False) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))
    formatter = _ExactOffset()
    formatter.set_powerlimits((-3, 5))  # Longer numbers run into each other in a small panel.
    axis.set_major_formatter(formatter)
    axis.set_label_text(label, **LITERAL)


def name_axis(axis: Axis, names: Sequence[object], label: str) -> None:
    axis.set_ticks(range(len(names)), [shortened(name) for name in names], **LITERAL)
    axis.set_label_text(label, **LITERAL)


def heading(ax: Axes, *lines: str) -> None:
    """Write the lines that are not empty above a panel."""
    ax.set_title("\n".join(filter(None, lines)), loc="left", fontsize="medium", **LITERAL)


def message(ax: Axes, text: str) -> None:
    """Fill a panel with the reason that it has no picture."""
    ax.set_xticks([])
    ax.set_yticks([])
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes, **LITERAL)


def legend(ax: Axes, entries: Iterable[Entry], **options: Any) -> None:
    artists, labels = zip(*entries, strict=True)
    # Matplotlib drops a label that starts with an underscore, so the words go in afterwards.
    box = ax.legend(artists, ["-"] * len(labels), fontsize="small", **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def cloud(ax: Axes, x: Array, y: Array, colour: str = GREY) -> None:
    """Points. Very many become one small image, darker where they crowd, that loses no outlier."""
    if len(x) > _MOST_MARKERS:
        cells = _bins(y) * _CELLS + _bins(x)
        if np.ptp(x) and np.ptp(y):
            _crowd(ax, cells, (x.min(), x.max(), y.min(), y.max()), colour)
            return
        firsts = np.unique(cells, return_index=True)[1]  # A line has no area for an image.
        x, y = x[firsts], y[firsts]
    size = 4 if len(x) <= 500 else 2.5
    ax.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.6, zorder=1)


def _bins(values: Array) -> Array:
    shares = (values - values.min()) / (np.ptp(values) or 1)
    return np.minimum((shares * _CELLS).astype(np.intp), _CELLS - 1)


def _crowd(ax: Axes, cells: Array, extent: tuple[float, float, float, float], colour: str) -> None:
    crowding = np.log1p(np.bincount(cells, minlength=_CELLS**2)).reshape(_CELLS, _CELLS)
    image = np.empty((_CELLS, _CELLS, 4))
    image[..., :3] = to_rgb(colour)
    image[..., 3] = np.where(crowding > 0, 0.3 + 0.6 * crowding / crowding.max(), 0)
    ax.imshow(image, extent=extent, origin="lower", aspect="auto")
    ax.use_sticky_edges = False
    ax.autoscale()
