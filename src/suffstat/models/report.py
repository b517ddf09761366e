"""Results, laid out as a frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError


def beside(frame: pl.DataFrame | None, columns: dict[str, pl.Series]) -> pl.DataFrame:
    """The user's columns, then ours. Where a name is taken, ours gains an underscore."""
    joined = {} if frame is None else frame.to_dict()
    for name, column in columns.items():
        while name in joined:
            name += "_"
        joined[name] = column
    return pl.DataFrame(joined)


def numbers(values: Array) -> pl.Series:
    return pl.Series(values=np.ravel(values), nan_to_null=True)


def notes_column(notes: Sequence[tuple[Array, str]], size: int) -> pl.Series:
    """For each row the first note that applies, or null."""
    which = np.zeros(size, dtype=np.uint32)
    for position, (applies, _) in reversed(list(enumerate(notes, 1))):
        which[np.broadcast_to(applies, size)] = position
    return pl.Series([None, *(text for _, text in notes)], dtype=pl.String).gather(which)


def labels_column(labels: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, labels))
    if kinds == {int, float}:
        return pl.Series(labels, dtype=pl.Float64)
    simple = len(kinds) == 1 and kinds.pop().__module__ in ("builtins", "datetime", "decimal")
    return pl.Series(
        labels
        if simple and not isinstance(labels[0], tuple | frozenset)
        else list(map(str, labels))
    )


def results_table(
    keys: pl.DataFrame | None,
    labels: dict[str, Sequence[Any]],
    counts: dict[str, Array],
    columns: dict[str, Array],
    notes: Sequence[tuple[Array, str]],
) -> pl.DataFrame:
    """A row for each group, or for each label of each group: `columns` are (groups, labels)."""
    groups = 1 if keys is None else len(keys)
    each = len(next(iter(labels.values()))) if labels else 1
    group, label = np.divmod(np.arange(groups * each), each) if labels else (None, None)

    def repeated(column: Any) -> Any:
        return column if group is None or column is None else column[group]

    shape = (groups, each) if labels else (groups,)
    ours = {name: labels_column(values)[label] for name, values in labels.items()}  # type: ignore[index]
    ours |= {name: repeated(numbers(values)) for name, values in counts.items()}
    ours |= {name: numbers(np.broadcast_to(values, shape)) for name, values in columns.items()}
    return beside(repeated(keys), ours | {"note": repeated(notes_column(notes, groups))})


def exported(frame: pl.DataFrame, backend: str) -> Any:
    if backend not in ("polars", "pandas", "pyarrow"):
        raise InputError(f"backend must be 'polars', 'pandas' or 'pyarrow', not {backend!r}")
    if backend == "pandas":
        return frame.to_pandas()
    return frame.to_arrow() if backend == "pyarrow" else frame
