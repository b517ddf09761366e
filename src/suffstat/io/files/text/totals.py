"""A report's rows of totals, which would pass for huge observations."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.files.fill_values import ends

_WORDS = "(sub-?)?tota(l|ls|le|les|al)|sum|(gesamt|zwischen)?summe|(ins)?gesamt|somme|suma|soma"
SAYS_TOTAL = (
    rf'(?i)(?-u:\b)({_WORDS})(?-u:\b)|[合小総总][計计]|합계|итого|(?m)(^|[,;\t"])all($|[,;\t"])'
)
_MOST_COLUMNS = 32
_MOST_KEPT = 100  # Rows from each end of a batch; more that say "total" are prose or a key.


def _sum(column: pl.Series) -> float:
    return total if math.isfinite(total := float(column.sum())) else float(column.drop_nans().sum())


def _tame(values: Array) -> Array:
    """With 0 for gaps, and for what would overflow."""
    return np.where(np.abs(values) < 1e200, values, 0.0)


def _largest(columns: list[pl.Series]) -> Array:
    return np.abs(_tame(np.array([*map(ends, columns)]))).max(axis=1)


class TotalRows:
    """Refuses rows labelled as totals that hold the sum of the rows that they close or open."""

    def __init__(self) -> None:
        self._plain: Array | float = 0.0  # Each column's sum over the other rows, and their count.
        self._largest: Array | None = None
        self._lines: list[int] = []
        self._values: list[Array] = []
        self._above: list[Array] = []  # What `_plain` was at each labelled row.
        self._labelled: Array | float = 0.0  # The sums over all the labelled rows.

    def _stands_out(self, columns: list[pl.Series]) -> bool:
        """Whether a value is twice as large as any before, as a total of many rows would be."""
        if self._largest is None:
            self._largest = _largest([column[:_MOST_KEPT] for column in columns])
        before, self._largest = self._largest, np.fmax(self._largest, _largest(columns))
        return bool(np.any(self._largest / 2 > before))

    def add(
        self, columns: list[pl.Series], search: Callable[[bool], Array], line: Callable[[int], int]
    ) -> None:
        """A batch's numbers. `search` finds its labelled rows, and is told if any are likely."""
        columns = columns[:_MOST_COLUMNS]
        rows = search(self._stands_out(columns) or bool(self._lines))
        if len(rows) == 0:
            self._plain = self._plain + _tame(np.array([*map(_sum, columns), len(columns[0])]))
            return
        values = np.column_stack([*(x.to_numpy() for x in columns), np.ones(len(columns[0]))])
        values = _tame(values)
        kept = np.union1d(rows[:_MOST_KEPT], rows[-_MOST_KEPT:])
        self._lines += map(line, kept.tolist())
        self._values.append(values[kept])
        self._labelled, values[rows] = self._labelled + values[rows].sum(axis=0), 0
        sums = self._plain + values.cumsum(axis=0)
        self._above.append(sums[kept])
        self._plain = sums[-1]

    def check(self) -> None:
        if not self._lines:
            return
        values, above = np.concatenate(self._values), np.concatenate(self._above)

        def holds(sums: Array | float, least_rows: int, rtol: float = 1e-3) -> Array:
            sums = np.broadcast_to(sums, values.shape)
            equal = np.isclose(values, sums, rtol=rtol, atol=0) & (values != 0)
            return equal[:, :-1].any(axis=1) & (sums[:, -1] >= least_rows)

        runs = np.diff(above, axis=0, prepend=0, append=np.atleast_2d(self._plain))
        grand = holds(self._plain, 1) | holds(self._plain + self._labelled - values, 1)
        if len(values) == 1:  # A report rounds its rows, and its total apart from them.
            grand |= holds(self._plain, 3, rtol=0.02)
        # Among many rows of a firm named Total, one may equal the sum before it by chance.
        least = 1 if len(values) > 2 else 2
        partial = holds(runs[:-1], least) | holds(runs[1:], least) | holds(above, 2)
        if (found := grand | (partial & (2 * partial.sum() >= len(partial)))).any():
            raise InputError(
                f"line {self._lines[found.argmax()]}: this row holds the totals of others; remove "
                "it, or skip the lines that start as it does with --comment or File(comment=)"
            )
