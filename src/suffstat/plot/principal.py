"""Principal components: their variances, the scores on them, and their pictures."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from suffstat._types import Array
from suffstat.errors import InputError, UndefinedError
from suffstat.io.batching import read
from suffstat.io.memory.sparse_table import is_sparse
from suffstat.models.pca import PCA
from suffstat.plot.biplot import colour_by_class, loading_arrows, scored_points, spread_labels
from suffstat.plot.canvas import (
    BLUE,
    GREY,
    RED,
    cloud,
    heading,
    legend,
    name_axis,
    number_axis,
    panel,
    panels,
)
from suffstat.plot.inputs import request_for, require
from suffstat.runtime.arguments import whole

_MOST_BARS = 60
_MOST_NAMES = 30
_LARGEST_LOADINGS = 15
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


def _shown(pca: PCA, components: Sequence[int] | int | None) -> list[int]:
    if components is None:
        return [0, 1][: pca.n_components_]
    given = [components] if np.ndim(components) == 0 else list(components)  # type: ignore[arg-type]
    shown = [whole(x, "each of components, which count from 1,", 1) - 1 for x in given]
    if not 0 < len(set(shown)) == len(shown) <= 2 or max(shown) >= pca.n_components_:
        raise InputError(
            f"components must be one or two different numbers from 1 to {pca.n_components_}, "
            f"not {components!r}"
        )
    return shown


def scores(
    pca: PCA,
    data: Any,
    *,
    by: Any = None,
    components: Sequence[int] | int | None = None,
    loadings: int = 8,
    ax: Any = None,
) -> Figure:
    """The rows on two components, with arrows for the longest `loadings`.

    by: the classes to colour the rows by, as names of columns or as an array.
    components: which two, counting from 1 as PC1 does; the first two unless given. With only one,
        the scores are drawn in the order of the rows.
    """
    require(pca, "scores", PCA)
    most, shown = whole(loadings, "loadings"), _shown(pca, components)
    points, classes, keys, title = scored_points(pca, data, by, shown)
    figure, axes = panel(ax, (7.2 if keys else 6.4, 5.2))
    number_axis(axes.xaxis, _component_name(pca, shown[0]))
    if len(shown) == 1:
        points, most = np.c_[points, np.arange(len(points))], 0
        number_axis(axes.yaxis, "row", whole=True)
    else:
        number_axis(axes.yaxis, _component_name(pca, shown[1]))
    if keys:
        note = colour_by_class(axes, points, classes, keys, title)
    else:
        note = ""
        cloud(axes, points[:, 0], points[:, 1], BLUE)
    heading(axes, note)
    if most:
        labels, about = loading_arrows(axes, pca, shown, points, most, "#222222" if keys else RED)
        heading(axes, note, about)
        spread_labels(axes, labels)
    return figure


def _image_shape(pca: PCA, image_shape: Any) -> tuple[int, ...]:
    dim = pca.n_features_in_
    if not isinstance(image_shape, tuple | list) or len(image_shape) != 2:
        raise InputError(f"image_shape must be (height, width), not {image_shape!r}")
    shape = tuple(whole(side, "each side of image_shape", 1) for side in image_shape)
    if (pixels := shape[0] * shape[1]) != dim:
        raise InputError(f"image_shape {shape} has {pixels:,} pixels, but rows have {dim:,} values")
    return shape


def _image(ax: Axes, pixels: Array, colours: Colormap | str, low: float, high: float) -> None:
    ax.imshow(pixels, cmap=colours, vmin=low, vmax=high, interpolation="nearest")
    ax.set_xticks([])
    ax.set_yticks([])


def _bars(ax: Axes, loadings: Array, names: list[str], reach: float) -> None:
    ax.barh(range(len(names)), loadings, color=BLUE)
    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.set(xlim=(-1.05 * reach, 1.05 * reach), ylim=(len(names) - 0.4, -0.6), xlabel="loading")
    name_axis(ax.yaxis, names, "")


def components(
    pca: PCA, image_shape: tuple[int, int] | None = None, *, most: int = 12, ax: Any = None
) -> Figure:
    """The first `most` components as images, red above 0 and blue below, six to a row of `ax`.

    Without `image_shape`, each is drawn as bars for its loadings: of over 30 named columns, the 15
    largest, three to a row of `ax`. Many columns that have no names give a line.
    """
    require(pca, "components", PCA)
    shape = None if image_shape is None else _image_shape(pca, image_shape)
    shown, names = pca.components_[: whole(most, "most", 1)], pca.variables(pca.n_features_in_)
    is_named = any(isinstance(name, str) for name in pca.names.columns or ())
    own_names = not shape and is_named and len(names) > _MOST_NAMES
    across = min(len(shown), _ACROSS // 2 if own_names else _ACROSS)
    size = (1.7, 1.9) if shape else (4.0, 3.4) if own_names else (2.6, 3.2)
    if not shape and len(names) <= _MOST_NAMES:
        size = size[0] + 1.2 / across, max(size[1], 0.19 * len(names) + 0.8)
    figure, grid = panels(ax, -(-len(shown) // across), across, size)
    for axes in grid.flat[len(shown) :]:
        axes.set_axis_off()
    for at, (axes, component) in enumerate(zip(grid.flat, shown, strict=False)):
        heading(axes, _component_name(pca, at))
        reach = np.abs(component).max()
        if shape:
            _image(axes, component.reshape(shape), "RdBu_r", -reach, reach)
        elif own_names:
            largest = np.argsort(-np.abs(component), kind="stable")[:_LARGEST_LOADINGS]
            _bars(axes, component[largest], [names[j] for j in largest], reach)
            axes.set_xlabel(f"the {len(largest)} largest of {len(names):,} loadings")
        elif len(names) <= _MOST_NAMES:
            _bars(axes, component, [""] * len(names) if at % across else names, np.abs(shown).max())
        else:
            axes.plot(component, color=BLUE, linewidth=1)
            axes.set(xlabel="column", ylabel="loading")
    return figure


def _first_images(pca: PCA, data: Any, image_shape: Any, most: int) -> tuple[Array, Array, Any]:
    """The first rows that have scores, those scores, and the shape of an image."""
    shape = getattr(data, "shape", None)
    if isinstance(data, list | tuple) and data and np.size(data[0]) == pca.n_features_in_:
        data = np.asarray(data[:most])
        shape = data.shape
    is_array = shape is not None and not hasattr(data, "columns") and not is_sparse(data)
    if (
        shape
        and is_array
        and (len(shape) == 3 or (len(shape) == 2 and shape[1] != pca.n_features_in_ == prod(shape)))
    ):
        image_shape = image_shape or tuple(shape[-2:])
        data = data.reshape(-1, prod(shape[-2:]))
    if image_shape is None:
        raise InputError("pass image_shape=(height, width), or images of shape (n, height, width)")
    rows: list[Array] = []
    scores = []
    for batch in read(data, request_for(pca, data)._replace(on_host=True)):
        batch.values, batch.ndim = batch.values[: 64 * most], 2
        with batch.locating():
            found = pca.transform_batch(batch)
        for at in np.flatnonzero(~np.isnan(found[:, 0]))[: most - len(rows)]:
            row = batch.values[at : at + 1]
            rows.append(row.toarray()[0] if is_sparse(row) else row[0])
            scores.append(found[at])
        if len(rows) == most:
            break
    if not rows:
        raise InputError("there is nothing to draw: the data has no rows without a gap")
    return np.array(rows, dtype=np.float64), np.array(scores), _image_shape(pca, image_shape)


def reconstructions(
    pca: PCA,
    data: Any,
    image_shape: tuple[int, int] | None = None,
    *,
    most: int = 8,
    ax: Any = None,
) -> Figure:
    """The first `most` images, each above its reconstruction. `ax` has shape (2, images).

    `data` is one image or several, or rows that have the `image_shape`. A gap is drawn in colour.
    """
    require(pca, "reconstructions", PCA)
    rows, scores, shape = _first_images(pca, data, image_shape, whole(most, "most", 1))
    both = np.stack([rows, pca.inverse_transform(scores)])
    figure, grid = panels(ax, 2, len(rows), (1.4, 1.5))
    greys = colormaps["gray"].with_extremes(bad=RED)
    for at, axes in np.ndenumerate(grid):
        _image(axes, both[at].reshape(shape), greys, np.nanmin(rows), np.nanmax(rows))
    grid[0, 0].set_ylabel("original")
    grid[1, 0].set_ylabel(f"{pca.n_components_:,} component{'s' * (pca.n_components_ > 1)}")
    return figure
