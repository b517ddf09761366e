"""What the readers of text share: which columns are wanted, and the tables that they make."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.io.files.file import File
from suffstat.io.files.text import cells
from suffstat.io.files.text.header import distinct
from suffstat.io.request import Name, Request
from suffstat.io.tables import Table

_BATCH_CELLS, _BATCH_BYTES, _BATCH_PARTS = 3 << 20, 48 << 20, 1 << 10
_says_total = re.compile(r"\b(totals?|totale|sum|summe|gesamt|somme)\b|合計|合计", re.I).search


class Part(NamedTuple):
    """The rows of a piece of text."""

    numbers: Array  # (rows, numeric columns)
    texts: list[pl.Series]
    line: Callable[[int], int]  # Of a row.
    size: int = 0  # The bytes of that text, which long labels keep alive.
    last_row: str = ""


class Reading:
    """The columns that a request takes from one file: `numeric` ones, and `others` as text."""

    def __init__(
        self,
        file: File,
        request: Request,
        header: list[str],
        sample: list[list[str]],
        presume_point: bool = True,
    ) -> None:
        self.file, self.request, self.header = file, request, distinct(header)
        is_named = request.columns is not None or request.known.columns is not None
        numeric = None if is_named else cells.numeric_columns(header, sample, request.kind)
        self.names = request.resolve(header, numeric=numeric)
        self.numeric = [str(name) for name in dict.fromkeys(self.names.numbers(request.kind))]
        self.places: dict[Name, int] = {name: j for j, name in enumerate(self.numeric)}
        labels, taken = self.names.labels(request.kind), set(self.numeric)
        if both := taken.intersection(labels):
            raise InputError(f"the column {both.pop()!r} cannot be both a label and a number")
        self.others = [x for x in self.header if x in labels or (request.keep and x not in taken)]
        self.numbers = cells.Numbers(file.decimal, presume_point)

    def positions(self, names: list[str]) -> Array:
        at = {name: j for j, name in enumerate(self.header)}
        return np.array([at[name] for name in names], np.uint32)

    def values(self, texts: pl.Series, places: Array, line: Callable[[int], int]) -> Array:
        """The numbers in some cells, whose places count through the numeric columns row by row."""
        width = len(self.numeric)
        try:
            return self.numbers.read(
                texts, places % width == 0 if self.request.kind == "truth" else None
            )
        except CellError as error:
            row, column = divmod(int(places[error.row]), width)
            place = f"line {line(row)}, column {self.numeric[column]!r}"
            raise InputError(f"{place}: {error.problem}") from None

    def tables(self, parts: Iterable[Part]) -> Iterator["TextTable"]:
        """A spreadsheet's last row of totals is refused: it would pass for one huge observation."""
        total, last = 0.0, None
        for part in parts:
            if part.numbers.size and not self.request.keep:
                with np.errstate(all="ignore"):
                    column = part.numbers[:, 0]
                    total += plain if math.isfinite(plain := column.sum()) else np.nansum(column)
                last = part
            yield TextTable([(self, part)])
        if last and _says_total(last.last_row):
            value = last.numbers[-1, 0]
            if value and math.isclose(value, total / 2, rel_tol=1e-3):
                line = last.line(len(last.numbers) - 1)
                raise InputError(
                    f"line {line}: this row holds the totals of those above; remove it"
                )


class TextTable(Table):
    """Parts of files that have the same columns, end to end."""

    def __init__(self, parts: list[tuple[Reading, Part]]) -> None:
        self._parts, self._reading = parts, parts[0][0]
        self._starts = [0, *accumulate(len(part.numbers) for _, part in parts)]
        self.names = self._reading.names
        self.n_rows, self.width = self._starts[-1], len(self.names.columns or ())

    @property
    def fill(self) -> float:
        """The share of a batch that this makes."""
        count = self.n_rows * (len(self._reading.numeric) + len(self._reading.others))
        size = sum(part.size for _, part in self._parts)
        return max(count / _BATCH_CELLS, size / _BATCH_BYTES, len(self._parts) / _BATCH_PARTS)

    def is_like(self, other: "TextTable") -> bool:
        return self.names == other.names and self._reading.header == other._reading.header

    def place(self, row: int) -> str:
        at = bisect_right(self._starts, row) - 1
        reading, part = self._parts[at]
        return f"{reading.file}, line {part.line(row - self._starts[at])}"

    @cached_property
    def _numbers(self) -> Array:
        return np.concatenate([part.numbers for _, part in self._parts])

    @cached_property
    def _texts(self) -> dict[Name | None, pl.Series]:
        columns = zip(*(part.texts for _, part in self._parts), strict=True)
        return dict(zip(self._reading.others, map(pl.concat, columns), strict=True))

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        return np.ascontiguousarray(self._numbers[:, : self.width][block])

    def numbers(self, name: Name, rows: slice) -> Array:
        return np.ascontiguousarray(self._numbers[rows, self._reading.places[name]])

    def labels(self, name: Name | None, rows: slice) -> pl.Series:
        return self._texts[name][rows]

    def original(self, rows: slice) -> pl.DataFrame:
        return pl.DataFrame(
            {
                name: self.labels(name, rows)
                if name in self._texts
                else pl.Series(self.numbers(name, rows), nan_to_null=True)
                for name in self._reading.header
            }
        )

    def cleaned(self, labels: pl.Series, are_keys: bool) -> pl.Series:
        return cells.cleaned(labels, are_keys)


def batched(tables: Iterable[Table]) -> Iterator[Table]:
    """Text is parsed fastest in small pieces, but each table has a cost for each of its groups.

    The first stays small all the same, for a caller that wants no more.
    """
    waiting: list[TextTable] = []

    def flush() -> Iterator[Table]:
        if waiting:
            joined = TextTable([part for table in waiting for part in table._parts])
            waiting.clear()
            yield joined

    fill = 1.0
    for table in tables:
        if waiting and not (isinstance(table, TextTable) and table.is_like(waiting[0])):
            yield from flush()
        if not isinstance(table, TextTable):
            yield table
            continue
        waiting.append(table)
        if (fill := fill + table.fill) >= 1:
            yield from flush()
            fill = 0.0
    yield from flush()
