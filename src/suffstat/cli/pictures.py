"""A model's figure as the bytes of a file, drawn with no display."""

import io
import os
from typing import Any

import suffstat as ss
from suffstat.cli.options import Contest


def drawn(model: Any, path: str, level: float, contest: Contest | None = None) -> bytes:
    form = os.path.splitext(path)[1].lower().removeprefix(".")
    if form not in ("png", "svg", "pdf"):
        raise ss.InputError(f"a figure's name must end in .png, .svg or .pdf, unlike {path}")
    import matplotlib

    matplotlib.use("agg")
    figure = (
        ss.plot.comparison(model, contest.control and tuple(contest.control))
        if contest
        else model.plot(level=level)
    )
    figure.savefig(buffer := io.BytesIO(), format=form, dpi=150)
    return buffer.getvalue()
