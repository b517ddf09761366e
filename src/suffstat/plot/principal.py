"""Principal components: their variances, the scores on them, and their pictures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suffstat._types import Array
from suffstat.errors import InputError, UndefinedError
from suffstat.models.pca import PCA
from suffstat.plot.canvas import (
    BLUE,
    LITERAL,
    RED,
    cloud,
    heading,
    legend,
    name_axis,
    number_axis,
    panel,
    panels,
    shortened,
)
from suffstat.plot.inputs import read_rows, require
from suffstat.runtime.arguments import whole

_MOST_BARS = 60
_ACROSS = 6


def explained_variance(pca: PCA, *, ax: Any = None) -> Figure:
    """Each component's share of the total variance, and the running total."""
    require(pca, "explained_variance", PCA)
    ratio = pca.explained_variance_ratio_
    numbers = np.arange(1, len(ratio) + 1)
    figure, axes = panel(ax)
    few = len(ratio) <= _MOST_BARS
    each = (
        axes.bar(numbers, ratio, color=BLUE)[0]
        if few
        else axes.stairs(ratio, np.r_[0, numbers] + 0.5, fill=True, color=BLUE)
    )
    (total,) = axes.plot(numbers, ratio.cumsum(), "o-" if few else "-", color=RED, markersize=4)
    axes.set_ylim(0, 1.04)
    number_axis(axes.xaxis, "component", whole=True)
    number_axis(axes.yaxis, "share of the variance")
    legend(axes, [(each, "each"), (total, "cumulative")], loc="center right")
    heading(axes, f"{len(ratio):,} of {pca.n_features_in_:,} components: {ratio.sum():.1%}")
    return figure


def _component_name(pca: PCA, at: int) -> str:
    try:
        return f"PC{at + 1} ({pca.explained_variance_ratio_[at]:.1%})"
    except UndefinedError:  # Components set by hand may have no variances.
        return f"PC{at + 1}"


def _arrows(ax: Axes, pca: PCA, points: Array, most: int) -> str:
    """The longest loadings, all stretched alike to the size of the scores. Returns a note."""
    loadings, names = pca.components_[:2].T, pca.variables(pca.n_features_in_)
    lengths = np.hypot(*loadings.T)
    longest = np.argsort(-lengths, kind="stable")[:most]
    reach = np.abs(points).max(axis=0)
    reach[reach == 0] = reach.max() or 1
    stretch = 0.8 / (np.abs(loadings[longest]) / reach).max()
    for at in longest:
        x, y = stretch * loadings[at]
        ax.annotate("", (x, y), (0, 0), arrowprops={"arrowstyle": "->", "color": RED, "shrinkA": 0})
        style: dict[str, Any] = LITERAL | {
            "ha": "left" if x >= 0 else "right",
            "va": "bottom" if y >= 0 else "top",
        }
        ax.text(x, y, shortened(names[at], 24), color=RED, fontsize="small", **style)
        ax.update_datalim([(0, 0), (1.3 * x, 1.1 * y)])
    ax.autoscale_view()
    which = f"the {most} longest of {len(names):,} loadings" if len(names) > most else "loadings"
    return f"arrows: {which}, times {stretch:.3g}"


def scores(pca: PCA, data: Any, *, loadings: int = 8, ax: Any = None) -> Figure:
    """The rows on the first two components, with arrows for the longest `loadings`.

    With one component, the scores are drawn in the order of the rows.
    """
    require(pca, "scores", PCA)
    most = whole(loadings, "loadings")
    points = pca.transform(read_rows(pca, data, dim=pca.n_features_in_).values)[:, :2]
    figure, axes = panel(ax, (6.4, 5.2))
    number_axis(axes.xaxis, _component_name(pca, 0))
    if pca.n_components_ == 1:
        cloud(axes, points[:, 0], np.arange(len(points)), BLUE)
        number_axis(axes.yaxis, "row", whole=True)
        return figure
    cloud(axes, points[:, 0], points[:, 1], BLUE)
    number_axis(axes.yaxis, _component_name(pca, 1))
    if most:
        heading(axes, _arrows(axes, pca, points, most))
    return figure


def _image_shape(pca: PCA, image_shape: Any) -> tuple[int, ...]:
    dim = pca.n_features_in_
    if not isinstance(image_shape, tuple | list) or len(image_shape) != 2:
        raise InputError(f"image_shape must be (height, width), not {image_shape!r}")
    shape = tuple(whole(side, "each side of image_shape", 1) for side in image_shape)
    if (pixels := shape[0] * shape[1]) != dim:
        raise InputError(f"image_shape {shape} has {pixels:,} pixels, but rows have {dim:,} values")
    return shape


def _image(ax: Axes, pixels: Array, colours: str, low: float, high: float) -> None:
    ax.imshow(pixels, cmap=colours, vmin=low, vmax=high, interpolation="nearest")
    ax.set_xticks([])
    ax.set_yticks([])


def components(
    pca: PCA, image_shape: tuple[int, int] | None = None, *, most: int = 12, ax: Any = None
) -> Figure:
    """The first `most` components as images, red above 0 and blue below, six to a row of `ax`.

    Without `image_shape`, each is drawn as its loadings on the columns.
    """
    require(pca, "components", PCA)
    shape = None if image_shape is None else _image_shape(pca, image_shape)
    shown, names = pca.components_[: whole(most, "most", 1)], pca.variables(pca.n_features_in_)
    across = min(len(shown), _ACROSS)
    size = (1.7, 1.9) if shape else (2.6, 3.2)
    figure, grid = panels(ax, -(-len(shown) // across), across, size)
    for axes in grid.flat[len(shown) :]:
        axes.set_axis_off()
    for at, (axes, component) in enumerate(zip(grid.flat, shown, strict=False)):
        heading(axes, _component_name(pca, at))
        reach = np.abs(component).max()
        if shape:
            _image(axes, component.reshape(shape), "RdBu_r", -reach, reach)
        elif len(names) <= _MOST_BARS // 3:
            axes.barh(range(len(names)), component, color=BLUE)
            axes.set(xlim=(-1, 1), ylim=(len(names) - 0.4, -0.6), xlabel="loading")
            name_axis(axes.yaxis, [""] * len(names) if at % across else names, "")
        else:
            axes.plot(component, color=BLUE, linewidth=1)
            axes.set(xlabel="column", ylabel="loading")
    return figure


def reconstructions(
    pca: PCA, data: Any, image_shape: tuple[int, int], *, most: int = 8, ax: Any = None
) -> Figure:
    """The first `most` rows as images, each above its reconstruction. `ax` has shape (2, rows)."""
    require(pca, "reconstructions", PCA)
    shape = _image_shape(pca, image_shape)
    rows = read_rows(pca, data, dim=pca.n_features_in_, most=whole(most, "most", 1)).values
    both = np.stack([rows, pca.inverse_transform(pca.transform(rows))])
    figure, grid = panels(ax, 2, len(rows), (1.4, 1.5))
    for at, axes in np.ndenumerate(grid):
        _image(axes, both[at].reshape(shape), "gray", rows.min(), rows.max())
    grid[0, 0].set_ylabel("original")
    grid[1, 0].set_ylabel(f"{pca.n_components_:,} component{'s' * (pca.n_components_ > 1)}")
    return figure
