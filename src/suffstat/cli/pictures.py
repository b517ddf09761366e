"""A figure as the bytes of a file, drawn with no display."""

import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import suffstat as ss
from suffstat.cli.options import Contest

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def rendered(path: str, draw: Callable[[], "Figure"]) -> bytes:
    """The figure that `draw` makes, in the format that the ending of `path` names."""
    form = os.path.splitext(path)[1].lower().removeprefix(".")
    if form not in ("png", "svg", "pdf"):
        raise ss.InputError(f"a figure's name must end in .png, .svg or .pdf, unlike {path}")
    import matplotlib

    matplotlib.use("agg")
    draw().savefig(buffer := io.BytesIO(), format=form, dpi=150)
    return buffer.getvalue()


def drawn(model: Any, path: str, level: float, contest: Contest | None = None) -> bytes:
    if contest is None:
        return rendered(path, lambda: model.plot(level=level))
    control = contest.control and tuple(contest.control)
    if contest.within:
        larger = not contest.smaller_is_better
        table = ss.compare(model, control, level, larger, within=contest.within)
        return rendered(path, lambda: ss.plot.lifts(table))
    return rendered(path, lambda: ss.plot.comparison(model, control, level))
