"""Finding the header of a table that people have saved: its delimiter, and the titles above it."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.request import folded

SAMPLE_ROWS = 100
_DELIMITERS = ",\t;|"
is_number = re.compile(r"[-+−]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?").fullmatch


class Row(NamedTuple):
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def numbers(self) -> int:
        return sum(bool(is_number(cell)) for cell in self.cells)

    @property
    def could_be_names(self) -> bool:
        """Some names may be whole numbers, such as years; all only if they count the columns."""
        counted = [str(j) for j in range(len(self.cells))]
        if len(counted) > 1 and self.cells in (counted, ["", *counted[:-1]]):
            return True
        return self.numbers < self.filled and self.numbers == sum(map(str.isdigit, self.cells))


class Header(NamedTuple):
    names: list[str]
    last_line: int  # The data starts after this line.
    sample: list[list[str]]  # The first rows of data.
    # It has the names asked for; it is not numbers; so many rows fit it, if it has several cells.
    evidence: tuple[bool, bool, int]


def _unaided(rows: list[Row]) -> Row:
    """The first row that is as wide and about as full as the data, unless it is data itself."""
    usual = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    fullest = max(row.filled for row in rows)
    least = max(fullest / 2, min(fullest, 2))
    row = next((r for r in rows if len(r.cells) == usual and r.filled >= least), rows[0])
    return row if not row.numbers or (row.could_be_names and rows[0].filled < least) else rows[0]


def find_header(rows: list[Row], hints: list[str], line: int | None) -> Header:
    """The header among a table's first rows, given names that it holds, or else its line."""
    rows = [Row(row.last_line, list(map(str.strip, row.cells))) for row in rows]
    rows = [row for row in rows if any(row.cells) and row.last_line >= (line or 0)]
    if not rows:
        raise InputError("there are no rows" + (f" from line {line} on" if line else ""))
    wanted = set(map(folded, hints))
    naming = (row for row in rows if wanted and wanted <= set(map(folded, row.cells)))
    named = next(naming, None)
    if line is not None:
        header = rows[0] if line else Row(0, [f"x{j}" for j in range(len(rows[0].cells))])
    elif named and named.filled > 1:
        header = named
    elif named:  # A title may be a column's name, but then it stands alone.
        header = next((row for row in naming if row.filled > 1 and not row.numbers), named)
    else:
        header = _unaided(rows)
    width = len(header.cells)
    sample = [r.cells for r in rows if r.last_line > header.last_line and len(r.cells) == width]
    sure = line is not None or bool(named)
    evidence = sure, sure or header.could_be_names, (len(sample) + 1) * (width > 1)
    return Header(header.cells, header.last_line, sample, evidence)


def checked(header: Header) -> Header:
    if not header.evidence[1]:
        raise InputError(
            f"line {header.last_line} holds numbers where the column names should be; say which "
            "line has the names with --header or File(header=), or 0 if none has"
        )
    return header


def distinct(header: list[str]) -> list[str]:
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


def _rows(sample: str, delimiter: str, count: int) -> list[Row]:
    text = io.StringIO(sample, newline="")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows: list[Row] = []
    try:
        for cells in islice(reader, count):
            rows.append(Row(reader.line_num, cells))
    except csv.Error as error:  # A very long cell; the rows before it may do.
        if not rows:
            raise InputError(f"line 1: {error}") from None
    return rows


def find_layout(sample: str, file: File, hints: list[str]) -> tuple[str, Header]:
    """The delimiter under which the start of a text has the most convincing header."""
    found = []
    for delimiter in file.delimiter or [x for x in _DELIMITERS if x == "," or x in sample]:
        try:
            rows = _rows(sample, delimiter, SAMPLE_ROWS + (file.header or 0))
            found.append((delimiter, find_header(rows, hints, file.header)))
        except InputError as error:
            failure = error
    if not found:
        raise failure
    delimiter, header = max(found, key=lambda pair: pair[1].evidence)
    if len(header.names) == 1 and file.decimal == "," and not file.delimiter:
        delimiter = ";"
    return delimiter, checked(header)
