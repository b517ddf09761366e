"""Results, laid out as a frame."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from suffstat._types import Array, Notes
from suffstat.errors import InputError, SuffstatError


def beside(frame: Iterable[pl.Series] | None, columns: dict[str, pl.Series]) -> pl.DataFrame:
    """The user's columns, then ours. Where a name is taken, ours gains an underscore."""
    joined = {} if frame is None else {column.name: column for column in frame}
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


def sides(values: Array, expected: Array) -> pl.Series:
    """Whether each value is "high" or "low"; null if it is neither."""
    return notes_column([(values > expected, "high"), (values < expected, "low")], len(values))


def labels_column(labels: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, labels)) - {type(None)}
    if kinds == {int, float}:
        return pl.Series(labels, dtype=pl.Float64)
    simple = len(kinds) == 1 and kinds.pop().__module__ in ("builtins", "datetime", "decimal")
    return pl.Series(
        labels
        if simple and not any(isinstance(x, tuple | frozenset) for x in labels)
        else [None if x is None else str(x) for x in labels]
    )


def results_table(
    keys: pl.DataFrame | None,
    labels: Mapping[str, Sequence[Any]],
    counts: Mapping[str, Array],
    columns: Mapping[str, Any],
    notes: Sequence[tuple[Array, str]],
) -> pl.DataFrame:
    """A row for each group, or for each label of each group: `columns` are (groups, labels)."""
    groups = 1 if keys is None else len(keys)
    each = len(next(iter(labels.values()))) if labels else 1
    group, label = np.divmod(np.arange(groups * each), each) if labels else (None, None)

    def repeated(column: Any) -> Any:
        return column if group is None else column[group]

    shape = (groups, each) if labels else (groups,)
    ours = {name: labels_column(values)[label] for name, values in labels.items()}  # type: ignore[index]
    ours |= {name: repeated(numbers(values)) for name, values in counts.items()}
    ours |= {name: numbers(np.broadcast_to(values, shape)) for name, values in columns.items()}
    return beside(
        None if keys is None else map(repeated, keys),
        ours | {"note": repeated(notes_column(notes, groups))},
    )


def scored_rows(
    rows: pl.DataFrame, scores: dict[str, Any], notes: Notes
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """The rows with their scores and notes beside them, and those added columns alone."""
    added = {name: x if isinstance(x, pl.Series) else numbers(x) for name, x in scores.items()}
    unscored = next(iter(added.values())).is_null().to_numpy()
    added["note"] = notes_column([*notes, (unscored, "a value is missing")], len(rows))
    return beside(rows, added), added


def exported(frame: pl.DataFrame, backend: str) -> Any:
    if backend not in ("polars", "pandas", "pyarrow"):
        raise InputError(f"backend must be 'polars', 'pandas' or 'pyarrow', not {backend!r}")
    if backend == "pandas":
        return frame.to_pandas()
    return frame.to_arrow() if backend == "pyarrow" else frame


def as_html(heading: str, make_table: Callable[[], pl.DataFrame]) -> str:
    """For a notebook: the repr above the top of the table, all escaped."""

    def cells(tag: str, values: Sequence[Any]) -> str:
        texts = (
            "" if x is None else f"{x:.10g}" if isinstance(x, float) else str(x) for x in values
        )
        return "<tr>" + "".join(f"<{tag}>{escaped(text)}</{tag}>" for text in texts) + "</tr>"

    def escaped(text: str) -> str:
        """MathJax would typeset what lies between two dollar signs, unless tags part them."""
        return html.escape(text).replace("$", "<span>$</span>")

    title = f"<p><code>{escaped(heading)}</code></p>"
    try:
        table = make_table()
    except SuffstatError as error:
        return f"{title}<p>{escaped(str(error))}</p>"
    top = table[:10, :14]
    rows = cells("th", top.columns) + "".join(cells("td", row) for row in top.rows())
    size = f"{len(table):,} rows, {table.width:,} columns"
    more = "" if top.shape == table.shape else f"<p>{size} in table()</p>"
    return f"{title}<table>{rows}</table>{more}"
