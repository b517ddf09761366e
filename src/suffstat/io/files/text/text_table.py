"""What the readers of text share: which columns are wanted, and the tables that they make."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import polars as pl

from suffstat._types import Array
from suffstat.errors import CellError, InputError, SkippedRowsWarning, listing, warn
from suffstat.io.files.file import File
from suffstat.io.files.fill_values import with_gaps
from suffstat.io.files.text import cells
from suffstat.io.files.text.totals import TotalRows
from suffstat.io.memory.columns import choose_columns, list_lengths, warn_of_choice
from suffstat.io.memory.frames import PolarsTable
from suffstat.io.request import Name, Request
from suffstat.runtime.limits import EXACT_INTEGERS


class Part(NamedTuple):
    """The rows of a chunk of text."""

    columns: dict[str, pl.Series]  # Text, or numbers that are read already.
    line: Callable[[int], int]  # Of a row.
    size: int = 0  # The bytes of that text.
    labelled_total: Callable[[bool], Array] | None = None  # As `TotalRows.add` takes it.


def _distinct(header: list[str]) -> list[str]:
    """The names, with a number added to each repeat."""
    names: dict[str, None] = {}
    taken = set(header)
    for position, name in enumerate(header):
        if name in names:
            while name in taken:
                name = f"{name}_{position}"
            taken.add(name)
        names[name] = None
    return list(names)


def spelled(cell: object) -> str:
    """A value of a workbook or of JSON, as a text file would have it."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_INTEGERS:
        return str(int(cell))
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


class ColumnReader:
    """The columns that a request takes from one file: `numeric` ones, `lists`, and text."""

    def __init__(
        self,
        file: File,
        request: Request,
        header: list[str],
        sample: Sequence[Sequence[object]],
        presume_point: bool = True,
        has_totals: bool = False,
    ) -> None:
        self.file, self.request, self.header = file, request, _distinct(header)
        self.numbers, kind = cells.Numbers(file, presume_point), request.kind
        self._keys = {name: key for name, key in file.partition.items() if name not in header}
        header, distinct = [*header, *self._keys], [*self.header, *self._keys]
        texts = self._as_text(sample) | {name: [key or ""] for name, key in self._keys.items()}
        is_named = request.columns is not None or request.known.columns is not None
        truths, numeric = kind == "truth" or request.mixed, None
        if not is_named or request.mixed or has_totals:
            found = zip(header, texts.values(), strict=True)
            numeric = [name for name, x in found if self.numbers.are_numbers(x, truths)]
        if numeric and kind == "rows" and not request.mixed:  # An empty column would void each row.
            filled = {name for name, x in texts.items() if self.numbers.filled(x)}
            numeric = [name for name in numeric if name in filled] or numeric
        found_lists = zip(self.header, zip(*sample, strict=True), strict=False)
        lists: dict[Name, object] = {
            x: next(filter(None, y)) for x, y in found_lists if list in map(type, y)
        }
        self.names = choose_columns(request, header, numeric, lists)
        self.lists = list_lengths(self.names, header)
        self.numeric = [str(x) for x in dict.fromkeys(self.names.numbers(kind)) if x in texts]
        labels, taken = self.names.labels(kind), {*self.numeric, *self.lists}
        if both := taken.intersection(labels):
            raise InputError(f"the column {both.pop()!r} cannot be both a label and a number")
        if not is_named:
            unused = (x for x, own in zip(distinct, header, strict=True) if own and x not in taken)
            warn_of_choice(
                request,
                self.names,
                (x for x in unused if self.numbers.are_nearly_numbers(texts[x])),
            )
        # A total beside a rate shows only in a column that is not used.
        self._witnesses = [x for x in numeric or () if has_totals and x not in taken and x]
        taken |= {*self.names.used(kind), *self._witnesses}
        self.wanted = [x for x in self.header if request.keep or x in taken]
        self._totals, self._is_first = TotalRows(), True
        self.survey(sample)

    def _as_text(self, rows: Sequence[Sequence[object]]) -> dict[str, Sequence[str]]:
        """By column. A stored number becomes 0: it says nothing of how the text is written."""
        columns = zip(*rows, strict=True) if rows else [()] * len(self.header)
        return {
            name: [
                x.strip() if type(x) is str else "0" if type(x) in (int, float) else spelled(x)
                for x in column
            ]
            for name, column in zip(self.header, columns, strict=True)
        }

    def survey(self, rows: Sequence[Sequence[object]]) -> None:
        texts = self._as_text(rows)
        used = {name: texts.pop(name) for name in self.numeric if name in texts}
        self.numbers.survey(used, list(texts.values()))

    def _read(self, name: str, text: pl.Series, line: Callable[[int], int]) -> pl.Series:
        is_value = name in (self.names.columns or ())
        truths = self.request.mixed or (self.request.kind == "truth" and is_value)
        try:
            return self.numbers.read(name, text, truths)
        except CellError as error:
            units = "; if this row holds units, say --skip 1 or File(skip=1)"
            advice = units * (self._is_first and error.row == 0 and not cells.is_number(text[0]))
            raise InputError(
                f"line {line(error.row)}, column {name!r}: {error.problem}{advice}"
            ) from None

    def column_of(
        self, name: str, values: Sequence[object], line: Callable[[int], int]
    ) -> pl.Series:
        """Of Python's values. A stored number is exact as it is; only text has a mark to settle."""
        if name not in self.numeric:
            texts = [x if x is None or type(x) is str else spelled(x) for x in values]
            return pl.Series(texts, dtype=pl.String)
        if {*map(type, values)} <= {float, type(None)}:
            return pl.Series(values, dtype=pl.Float64)
        texts = [None if type(x) is float else spelled(x) for x in values]
        stored = pl.Series([x if type(x) is float else None for x in values], dtype=pl.Float64)
        return stored.zip_with(stored.is_not_null(), self._read(name, pl.Series(texts), line))

    def _table(self, part: Part) -> "TextTable":
        n_rows = len(next(iter(part.columns.values())))
        columns = part.columns | {
            name: pl.Series([key], dtype=pl.String).new_from_index(0, n_rows)
            for name, key in self._keys.items()
        }
        for name in self.numeric:
            if (column := columns[name]).dtype == pl.String:
                column = self._read(name, column, part.line)
            columns[name] = with_gaps(column, self.file)
        if part.labelled_total and n_rows and not self.request.keep:
            numbers = [columns[name] for name in self.numeric]
            numbers += [self.numbers.parse(columns[name]) for name in self._witnesses]
            if numbers:
                self._totals.add(numbers, part.labelled_total, part.line)
        self._is_first &= n_rows == 0
        if self.request.keep:  # These rows are written out again, where a gap is an empty cell.
            columns |= {name: columns[name].fill_nan(None) for name in self.numeric}
        return TextTable(pl.DataFrame(columns), self, part)

    def tables(self, parts: Iterable[Part]) -> Iterator["TextTable"]:
        """One for each part, or one with no rows."""
        parts = iter(parts)
        types = {x: pl.List(pl.Float64) if x in self.lists else pl.String for x in self.wanted}
        empty = Part({name: pl.Series(dtype=kind) for name, kind in types.items()}, int)
        yield from map(self._table, chain([next(parts, empty)], parts))
        self._totals.check()


class TextTable(PolarsTable):
    """A part whose numbers have been read."""

    def __init__(self, frame: pl.DataFrame, reader: ColumnReader, part: Part) -> None:
        self.file, self.size, self._line = reader.file, part.size, part.line
        self._kind = reader.request.kind
        self.told: set[str] = set()  # The spellings of gaps that have been warned of.
        super().__init__(frame, self._kind, reader.names)

    def place(self, row: int) -> str:
        return f"{self.file}, line {self._line(row)}"

    def cleaned(self, labels: pl.Series, are_keys: bool) -> pl.Series:
        """A key spelled NA is a key (it may be Namibia); a category spelled so is a gap."""
        file = self.file
        if are_keys or file.gaps is not None:
            return cells.cleaned(labels, [] if are_keys else list(map(spelled, file.gaps or ())))
        found = labels.filter(labels.str.strip_chars().is_in(cells.GAPS))
        if self._kind == "label" and (new := {*found} - self.told):
            self.told |= new
            warn(
                f"{file}: took {listing(sorted(new))} as a gap; for a category so spelled, say "
                "--no-gaps or File(gaps=[])",
                SkippedRowsWarning,
            )
        return cells.cleaned(labels, cells.GAPS)
