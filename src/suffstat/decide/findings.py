"""A table of `compare` or `experiment`, read back for the sentences and figures that tell it."""

from __future__ import annotations

from typing import Any, NamedTuple

import polars as pl

from suffstat.errors import InputError

_FIRST_RESULTS = ["n", "mean", "prob_best", "expected_loss"]


class Finding(NamedTuple):
    """One row. Its results have their usual names, even one that a key's name had displaced."""

    key: tuple[Any, ...]
    results: dict[str, Any]
    labels: tuple[str, ...]  # Of the key: text as it is, and any other value with its column.

    def interval(self, name: str) -> tuple[float, float, float] | None:
        """The "difference" or the "lift" with its lower and upper ends, if there is one."""
        value, lower, upper = (self.results.get(name + end) for end in ("", "_lower", "_upper"))
        return None if value is None or lower is None or upper is None else (value, lower, upper)

    @property
    def direction(self) -> int:
        """1 if it is clearly better than its control, −1 if clearly worse, and otherwise 0."""
        difference = self.interval("difference")
        if difference is None or difference[1] <= 0 <= difference[2]:
            return 0
        return 1 if self.results["prob_beats_control"] > 0.5 else -1

    @property
    def clarity(self) -> float:
        """The size of its difference, in widths of its interval."""
        value, lower, upper = self.interval("difference") or (0, 0, 1)
        return abs(value) / (upper - lower) if upper > lower else 0.0


def key_width(table: pl.DataFrame) -> int:
    """How many columns name the rows; 0 if this is no comparison."""
    usual = [name.rstrip("_") for name in table.columns]
    starts = [j for j in range(len(usual)) if usual[j : j + len(_FIRST_RESULTS)] == _FIRST_RESULTS]
    return starts[-1] if starts else 0


def _label(column: str, value: object) -> str:
    return value if isinstance(value, str) else f"{column}={value}"


def findings(table: pl.DataFrame) -> list[Finding]:
    """One for each row."""
    if not (width := key_width(table)):
        raise InputError("this is not a table of compare or experiment, with all its columns")
    names = [name.rstrip("_") for name in table.columns[width:]]
    keys = table.columns[:width]
    return [
        Finding(
            row[:width], dict(zip(names, row[width:], strict=True)), tuple(map(_label, keys, row))
        )
        for row in table.rows()
    ]


def control_of(rows: list[Finding]) -> Finding | None:
    """The row that the others of its comparison were measured against, if any was."""
    if not any(row.interval("difference") for row in rows):
        return None
    compared = (row for row in rows if row.results["prob_best"] is not None)
    return next((row for row in compared if row.results["prob_beats_control"] is None), None)
