"""Finding the header of a table that people have saved: its delimiter, and the titles above it."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from suffstat.errors import InputError
from suffstat.io.file import File
from suffstat.io.request import folded

SAMPLE_ROWS = 100
_DELIMITERS = ",\t;|"
_is_number = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?").fullmatch


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


class Header(NamedTuple):
    names: list[str]
    last_line: int  # The data starts after this line.
    # It has the names asked for; it is not numbers; it has several cells; so many rows fit it.
    evidence: tuple[bool, bool, bool, int]


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _numbers(row: Row) -> int:
    return sum(bool(_is_number(cell)) for cell in row.cells)


def _looks_like_names(row: Row) -> bool:
    counted = [str(j) for j in range(len(row.cells))]  # What pandas writes for unnamed columns.
    unnamed = len(counted) > 1 and row.cells in (counted, ["", *counted[:-1]])
    return unnamed or (
        not any(_is_number(cell) and not cell.isdigit() for cell in row.cells)
        and _numbers(row) < _filled(row)
    )


def find_header(rows: list[Row], hints: list[str], line: int | None) -> Header:
    """The header among a table's first rows, given names that it holds, or else its line."""
    rows = [row._replace(cells=[cell.strip() for cell in row.cells]) for row in rows]
    rows = [row for row in rows if _filled(row) and row.last_line >= (line or 0)]
    if not rows:
        raise InputError("there are no rows" + (f" from line {line} on" if line else ""))
    widths = Counter(len(row.cells) for row in reversed(rows))
    if line is not None:
        row, width = rows[0], len(rows[0].cells)
        names = row.cells if line else [f"x{j}" for j in range(width)]
        return Header(names, row.last_line if line else 0, (True, True, width > 1, widths[width]))
    wanted = set(map(folded, hints))
    named = [row for row in rows if wanted and wanted <= set(map(folded, row.cells))]
    if named:  # A title may repeat a column's name, but it fills fewer cells.
        row = next((r for r in named if _filled(r) > 1 and not _numbers(r)), named[0])
        row = named[0] if _filled(named[0]) > 1 else row
    else:
        usual = widths.most_common(1)[0][0]
        full = max(map(_filled, rows))
        fitting = (
            r
            for r in rows
            if len(r.cells) >= usual and (_filled(r) > 1 or full < 2) and 2 * _filled(r) >= full
        )
        row = next(fitting, rows[0])
        row = (
            rows[0]
            if (_numbers(row) and _numbers(row) + 1 < _filled(row)) or not _looks_like_names(row)
            else row
        )
    width = len(row.cells)
    evidence = bool(named), bool(named) or _looks_like_names(row), width > 1, widths[width]
    return Header(row.cells, row.last_line, evidence)


def checked(header: Header) -> Header:
    if not header.evidence[1]:
        raise InputError(
            f"line {header.last_line} holds numbers where the column names should be; say which "
            "line has the names with --header or File(header=), or 0 if none has"
        )
    return header


def _rows(sample: str, delimiter: str, count: int) -> list[Row]:
    reader = csv.reader(
        io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=delimiter != " "
    )
    rows, line = [], 0
    try:
        for cells in islice(reader, count):
            rows.append(Row(line + 1, reader.line_num, cells))
            line = reader.line_num
    except csv.Error as error:  # A very long cell; the rows before it may do.
        if not rows:
            raise InputError(f"line {line + 1}: {error}") from None
    return rows


def find_layout(sample: str, file: File, hints: list[str]) -> tuple[str, Header]:
    """The delimiter under which the start of a text has the most convincing header."""
    found = []
    for delimiter in file.delimiter or _DELIMITERS:
        try:
            rows = _rows(sample, delimiter, SAMPLE_ROWS + (file.header or 0))
            found.append((delimiter, find_header(rows, hints, file.header)))
        except InputError as error:
            failure = error
    if not found:
        raise failure
    delimiter, header = max(
        found,
        key=lambda pair: (pair[1].evidence[:3], pair[1].evidence[3] if pair[1].evidence[2] else 0),
    )
    if len(header.names) == 1 and file.decimal == "," and not file.delimiter:
        delimiter = ";"
    return delimiter, checked(header)
