"""Which groups a figure shows, what they are called, and how it owns up to the rest."""

from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import UndefinedError
from suffstat.plot.canvas import COLOURS, shortened


def key_name(model: Any) -> str:
    return ", ".join(model.group_keys.columns)


def group_names(model: Any, positions: Array) -> list[str]:
    return [shortened(", ".join(map(str, key))) for key in model.group_keys[positions].rows()]


def answered(defined: Array) -> tuple[Array, str]:
    """The positions of the groups that have an answer, and a note on the others."""
    positions = np.flatnonzero(defined)
    if len(positions) == 0:
        raise UndefinedError("no group has an answer to draw; the notes of table() say why")
    lacking = len(defined) - len(positions)
    note = f"{lacking:,} group{'s' * (lacking > 1)} with no answer left out"
    return positions, note if lacking else ""


def largest(model: Any, defined: Array, first: int | None = None) -> tuple[Array, list[str]]:
    """As many groups as there are colours, those with most data and `first`, and notes."""
    positions, note = answered(defined)
    if len(positions) <= len(COLOURS):
        return positions, [note]
    sizes = np.where(positions == first, np.inf, model.n[positions])
    chosen = np.sort(positions[np.argsort(-sizes, kind="stable")[: len(COLOURS)]])
    which = f"the {len(chosen)}" if first is None else f"the control and the {len(chosen) - 1}"
    return chosen, [f"{which} largest of {len(positions):,} groups", note]
