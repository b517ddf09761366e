"""Several calls that draw curves on one axes: each has its colour, and all stay in sight."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from suffstat.plot.canvas import COLOURS, Entry, heading, legend
from suffstat.plot.spans import Span, union

_NOTE = "_suffstat_layer"  # Kept on the layer's curve, so that clearing the axes forgets it.


class _CurveLayer(NamedTuple):
    across: Span
    top: float
    entries: Sequence[Entry]
    notes: Sequence[str]
    title: str | None


def _layers(ax: Axes) -> list[_CurveLayer]:
    return [vars(line)[_NOTE] for line in ax.lines if _NOTE in vars(line)]


def next_colour(ax: Axes) -> str:
    return COLOURS[len(_layers(ax)) % len(COLOURS)]


def add_layer(
    ax: Axes, entries: Sequence[Entry], notes: Sequence[str], title: str | None = None
) -> None:
    """Join what was just drawn, with the limits that it set, to what the axes held before.

    A `title` moves into the legend once there are several.
    """
    layer = _CurveLayer(Span(*ax.get_xlim()), ax.get_ylim()[1], entries, notes, title)
    vars(ax.lines[-1])[_NOTE] = layer
    layers = _layers(ax)
    ax.set_xlim(*union(each.across for each in layers))
    ax.set_ylim(0, max(each.top for each in layers))
    is_alone = len(layers) == 1
    listed = [
        (artist, words if is_alone or each.title is None else f"{each.title}\n{words}")
        for each in layers
        for artist, words in each.entries
    ]
    # A long legend would hide the curves, but only a layout engine makes room for it beside them.
    is_beside = (len(listed) > 3 or len(layers) > 2) and ax.figure.figure.get_layout_engine()
    legend(ax, listed, **({"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_beside else {}))
    notes = [*dict.fromkeys(note for each in layers for note in each.notes)]
    heading(ax, (title or "") * is_alone, *notes)
