"""Finding the header of a table that people have saved: its delimiter, and the titles above it."""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.files.text.cells import is_number
from suffstat.io.files.text.splitting import Dialect, Row, with_single_spaces
from suffstat.io.request import folded

SAMPLE_ROWS = 100
_DELIMITERS = ",\t;|"
_is_year = re.compile(r"(1[89]|2[01])[0-9][0-9]").fullmatch
_is_as_numpy_writes = re.compile(r"-?([0-9]\.[0-9]{18}e[-+][0-9]+|nan|inf)").fullmatch


class Header(NamedTuple):
    names: list[str]
    last_line: int  # The data starts after this line.
    sample: list[list[str]]  # The first rows of data that are as wide as the header.
    misfits: int  # How many of the first rows are not.
    has_hints: bool  # Whether it has the names that were asked for.
    is_data: bool  # Whether it looks like a row of data, so that the real header is in doubt.

    @property
    def rank(self) -> tuple[bool, int, bool]:
        """The higher, the likelier that the text was split by the right delimiter."""
        return self.has_hints, (len(self.sample) + 1) * (len(self.names) > 1), not self.is_data

    def checked(self) -> "Header":
        if self.is_data:
            raise InputError(
                f"line {self.last_line} holds data where the column names should be; say which "
                "line has the names with --header or File(header=), or 0 if none has"
            )
        return self


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _numbers(row: Row) -> list[str]:
    return list(filter(is_number, row.cells))


def _could_be_names(row: Row) -> bool:
    """The only numbers among names are years, or a count of the columns from 0."""
    numbers = _numbers(row)
    is_count = numbers == [str(j) for j in range(len(numbers))]
    if not numbers or (is_count and (len(numbers) > 1 or row.cells == ["", "0"])):
        return True
    return len(numbers) < _filled(row) and all(map(_is_year, numbers))


def _is_data(header: Row, below: list[Row]) -> bool:
    """north,2012 is not a header above south,2015; nor is heads above tails and heads."""
    if not _could_be_names(header):
        return True
    if not (places := [j for j, cell in enumerate(header.cells) if is_number(cell)]):
        return any(row.cells == header.cells for row in below) and not any(map(_numbers, below))
    rows = [[row.cells[j] for j in places] for row in below]
    own = _numbers(header)  # Nor is 0,1 a count of the columns above 1,1 and 0,0.
    repeats = [len(x) > 1 and (x == own or (len(x) < 4 and {*x} <= {*own})) for x in rows]
    alike = [all(map(_is_year, x)) or same for x, same in zip(rows, repeats, strict=True)]
    return 2 * sum(alike) > len(rows)


def _unaided(rows: list[Row]) -> Row:
    """The first row that is as wide and about as full as the data, unless it is data itself."""
    usual = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    fullest = max(map(_filled, rows))
    least = max(fullest / 2, min(fullest, 2))
    row = next((r for r in rows if len(r.cells) == usual and _filled(r) >= least), rows[0])
    is_header = not _numbers(row) or (_could_be_names(row) and _filled(rows[0]) < least)
    return row if is_header else rows[0]


def _numbered(row: Row) -> list[str]:
    return [f"x{j}" for j in range(len(row.cells))]


def _bare_numbers(rows: list[Row], spaced: bool, wanted: set[str]) -> Row | None:
    """The header of a matrix as `np.savetxt` writes it: a last comment "# a b", or else none."""
    at = next((j for j, row in enumerate(rows) if not row.cells[0].startswith("#")), 0)
    cells = rows[at].cells
    if not all(is_number(x) or x == "nan" for x in cells) or all(map(_is_year, cells)):
        return None
    first, *others = rows[at - 1].cells if at else [""]
    names = [*filter(None, [first.lstrip("# ")]), *others]
    has_names = len(names) == len(cells)
    if spaced or all(map(_is_as_numpy_writes, cells)) or (has_names and folded(names[0]) in wanted):
        return Row(rows[at].last_line - 1, names if has_names else _numbered(rows[at]))
    return None


def _padded(header: Row, below: list[Row], may_have_row_names: bool) -> list[str]:
    """With a name for a delimiter that ends each row, or for the row names that R writes."""
    if 2 * sum(len(row.cells) == len(header.cells) + 1 for row in below) > max(len(below), 2):
        if not any(row.cells[-1] for row in below):
            return [*header.cells, ""]
        if may_have_row_names and len({row.cells[0] for row in below}) == len(below):
            return ["", *header.cells]
    return header.cells


def find_header(
    rows: list[Row], hints: list[str], file: File, spaced: bool = False, row_names: bool = False
) -> Header:
    """The header among a table's first rows, given names that it holds, or else its line."""
    line, wanted = file.header, set(map(folded, hints)) - set(map(folded, file.partition))
    rows = [row._replace(cells=list(map(str.strip, row.cells))) for row in rows]
    rows = [row for row in rows if any(row.cells) and row.last_line >= (line or 0)]
    bare = _bare_numbers(rows, spaced, wanted) if rows and line != 0 else None
    rows = [row for row in rows if not row.is_comment or row.last_line == line]
    if not rows:
        raise InputError("there are no rows" + (f" from line {line} on" if line else ""))
    naming = (row for row in rows if wanted and wanted <= set(map(folded, row.cells)))
    if bare and line in (None, bare.last_line):
        header = bare
    elif line is not None:
        first = next((row for row in rows if row.last_line > file.skip), rows[0])
        header = rows[0] if line else Row(first.last_line - 1 - file.skip, _numbered(first))
    elif (named := next(naming, None)) is None:
        header = _unaided(rows)
    else:  # A title may be a column's name, but then it stands alone.
        wider = (row for row in naming if _filled(row) > 1 and not _numbers(row))
        header = named if _filled(named) > 1 else next(wider, named)
    below = [row for row in rows if row.last_line > header.last_line + file.skip]
    names = _padded(header, below, row_names)
    fitting = [row for row in below if len(row.cells) == len(names)]
    has_hints = bool(wanted) and line != 0 and wanted <= set(map(folded, names))
    is_data = not (has_hints or bare or line is not None) and _is_data(header, fitting)
    sample, last_line = [row.cells for row in fitting], header.last_line + file.skip * (not is_data)
    return Header(names, last_line, sample, len(below) - len(fitting), has_hints, is_data)


def lines_to_sample(text: bytes, file: File) -> int:
    comments = text.count(file.comment.encode()) if file.comment else 0
    return SAMPLE_ROWS + (file.header or 0) + file.skip + min(comments, 10 * SAMPLE_ROWS)


def find_layout(sample: bytes, file: File, hints: list[str]) -> tuple[Dialect, Header]:
    """The delimiter under which the start of a text has the most convincing header."""

    def split_by(delimiter: str) -> tuple[Dialect, Header]:
        dialect, spaced = Dialect(delimiter, file.quote, file.comment), delimiter == " "
        lines = (with_single_spaces(sample) if spaced else sample).decode().split("\n")
        rows = list(islice(dialect.rows(lines), lines_to_sample(sample, file)))
        # Unless R's quotes show otherwise, "y / 1,5" and "y / 1 500" are one column.
        row_names = sample.startswith(b'"') or delimiter not in ", "
        row_names |= spaced and " " in lines[0]
        return dialect, find_header(rows, hints, file, spaced, row_names)

    if file.delimiter:
        dialect, header = split_by(file.delimiter)
        return dialect, header.checked()
    found = [split_by(x) for x in _DELIMITERS if x == "," or x.encode() in sample]
    dialect, header = max(found, key=lambda pair: pair[1].rank)
    is_poor = len(header.names) == 1 or header.misfits > len(header.sample)
    if not header.has_hints and (is_poor or hints) and b" " in sample:
        by_spaces, aligned = split_by(" ")
        with_numbers = sum(any(map(is_number, cells)) for cells in aligned.sample)
        is_table = len(aligned.names) > 1 and with_numbers > aligned.misfits
        if is_table and (aligned.has_hints or is_poor):
            dialect, header = by_spaces, aligned
    if len(header.names) == 1 and file.decimal == ",":
        dialect, header = split_by(";")
    return dialect, header.checked()
