"""What the readers of text share: which columns are wanted, and the tables that they make."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.io import cells
from suffstat.io.file import File
from suffstat.io.header import distinct
from suffstat.io.request import Name, Request
from suffstat.io.tables import Table

_BATCH_CELLS, _BATCH_BYTES = 1 << 22, 48 << 20
_says_total = re.compile(r"\b(totals?|totale|sum|summe|gesamt|somme)\b|合計|合计", re.I).search


class Part(NamedTuple):
    """The rows of a piece of text."""

    numbers: Array  # (rows, numeric columns)
    texts: list[pl.Series]
    line: Callable[[int], int]  # Of a row.
    size: int = 0  # The bytes of that text.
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
        self.names = request.resolve(
            header, numeric=cells.numeric_columns(header, sample, request.kind)
        )
        self.numeric = [str(name) for name in dict.fromkeys(self.names.numbers(request.kind))]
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
        """Text is parsed fastest in small pieces, but each table has a cost for each group.

        The first is small all the same, for a caller that wants no more.
        """
        waiting: list[Part] = []
        count = size = 0
        for index, part in enumerate(self._without_totals(parts)):
            if index == 1 or count >= _BATCH_CELLS or size >= _BATCH_BYTES:
                yield TextTable(self, waiting)
                waiting, count, size = [], 0, 0
            waiting.append(part)
            count, size = count + part.numbers.size + sum(map(len, part.texts)), size + part.size
        yield TextTable(self, waiting)

    def _without_totals(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Refuse a spreadsheet's last row of totals, which would pass for one huge observation."""
        total, last = 0.0, None
        for part in parts:
            if part.numbers.size and not self.request.keep:
                with np.errstate(all="ignore"):
                    column = part.numbers[:, 0]
                    total += plain if math.isfinite(plain := column.sum()) else np.nansum(column)
                last = part
            yield part
        if last and _says_total(last.last_row):
            value = last.numbers[-1, 0]
            if value and math.isclose(value, total / 2, rel_tol=1e-3):
                line = last.line(len(last.numbers) - 1)
                raise InputError(
                    f"line {line}: this row holds the totals of those above; remove it"
                )


class TextTable(Table):
    """Some parts of a file, end to end."""

    def __init__(self, reading: Reading, parts: list[Part]) -> None:
        self.names, self._header = reading.names, reading.header
        self._numbers = np.concatenate([part.numbers for part in parts])
        self._places: dict[Name, int] = {name: j for j, name in enumerate(reading.numeric)}
        texts = map(pl.concat, zip(*(part.texts for part in parts), strict=True))
        self._texts: dict[Name | None, pl.Series] = dict(zip(reading.others, texts, strict=True))
        self.n_rows, self.width = len(self._numbers), len(self.names.columns or ())
        lines = [part.line for part in parts]
        starts = [0, *accumulate(len(part.numbers) for part in parts)]

        def locate(row: int) -> str:
            at = bisect_right(starts, row) - 1
            return f"{reading.file}, line {lines[at](row - starts[at])}"

        self.locate = locate

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        return np.ascontiguousarray(self._numbers[:, : self.width][block])

    def numbers(self, name: Name, rows: slice) -> Array:
        return np.ascontiguousarray(self._numbers[rows, self._places[name]])

    def labels(self, name: Name | None, rows: slice) -> pl.Series:
        return self._texts[name][rows]

    def original(self, rows: slice) -> pl.DataFrame:
        return pl.DataFrame(
            {
                name: self.labels(name, rows)
                if name in self._texts
                else pl.Series(self.numbers(name, rows), nan_to_null=True)
                for name in self._header
            }
        )

    def cleaned(self, labels: pl.Series, are_keys: bool) -> pl.Series:
        return cells.cleaned(labels, are_keys)
