"""CSV and its relatives, read a few megabytes at a time. No type is ever inferred."""

import re
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.files.text.cells import is_number, is_short
from suffstat.io.files.text.chunks import LONGEST_ROW, count_byte, read_chunks
from suffstat.io.files.text.header import SAMPLE_ROWS, Header, find_layout, lines_to_sample
from suffstat.io.files.text.splitting import Dialect, Row, lines_of, with_single_spaces
from suffstat.io.files.text.text_table import ColumnReader, Part, TextTable
from suffstat.io.files.text.totals import SAYS_TOTAL
from suffstat.io.request import Request
from suffstat.runtime.threads import ahead

_SAMPLE_BYTES, _END_BYTES = 1 << 16, 1 << 14
_CELLS_AT_ONCE = 1 << 18  # As Python's strings, which are large.
_NO_QUOTE = "; if quotes are plain characters, say --quote none or File(quote=None)"
_is_plain = re.compile(r"[-+]?[0-9]*(?:[.,][0-9]*)?(?:[eE][-+]?[0-9]+)?").fullmatch


class Parsed(NamedTuple):
    """What Polars made of a chunk, on the guess that the chunk starts with a row."""

    text: bytes
    columns: list[pl.Series] | None  # None if it is irregular.
    lines: Array | None = None  # Of the rows, from 0, if some lines were left out.


def _has_totals(text: bytes, search_all: bool = False) -> bool:
    """Searching all the text takes a third as long as parsing it, so as a rule its ends do."""
    text = text if search_all else text[:_END_BYTES] + text[-_END_BYTES:]
    return bool(pl.Series([text.decode(errors="replace")]).str.contains(SAYS_TOTAL)[0])


def _labelled_total(text: bytes, lines: Array | None, is_likely: bool) -> Array:
    if not _has_totals(text, is_likely):
        return np.empty(0, np.intp)
    says = lines_of(text).str.contains(SAYS_TOTAL).to_numpy()
    return np.flatnonzero(says if lines is None else says[lines])


class DelimitedParser:
    def __init__(self, reader: ColumnReader, dialect: Dialect, header: Header) -> None:
        self.reader, self.dialect, self.width = reader, dialect, len(header.names)
        at = {name: j for j, name in enumerate(reader.header)}
        self.names = reader.wanted or reader.header[:1]
        self.as_text = {at[name]: pl.String for name in self.names}
        self.numeric = [at[name] for name in reader.numeric if name in at]
        plain = (j for j in self.numeric if all(_is_plain(row[j]) for row in header.sample[:20]))
        self.as_numbers = self.as_text | dict.fromkeys(plain, pl.Float64)

    def _columns(self, text: bytes) -> list[pl.Series] | None:
        """Polars converts the numbers too, unless a point could mean something else."""
        mark = self.reader.numbers.mark
        if self.as_numbers != self.as_text and (mark == "." or b"." not in text):
            columns = self.dialect.columns(text, self.width, self.as_numbers, mark == ",")
            if columns and all(is_short(x) for x in columns if x.dtype == pl.Float64):
                return columns
        return self.dialect.columns(text, self.width, self.as_text, False)

    def parse(self, text: bytes) -> Parsed:
        """This runs ahead on other threads, so it changes nothing."""
        text = with_single_spaces(text) if self.dialect.delimiter == " " else text
        comment = self.dialect.comment
        if not (comment and comment.encode() in text) and (columns := self._columns(text)):
            return Parsed(text, columns)
        filled, lines = self.dialect.filled_lines(text, self.width)
        may_do = len(lines) and (comment or len(filled) < len(text))
        return Parsed(text, self._columns(filled) if may_do else None, lines)

    def _is_whole_row(self, line: str) -> bool:
        cells = [x.strip(f" \r{self.dialect.quote}") for x in line.split(self.dialect.delimiter)]
        if not 1 < len(cells) == self.width:
            return False
        return all(map(is_number, self.reader.numbers.filled([cells[j] for j in self.numeric])))

    def _check(self, row: Row, first_line: int, lines: list[str]) -> None:
        if len(lines) > 1:
            holds_rows = all(map(self._is_whole_row, [*filter(str.strip, lines)][:2]))
            if self.dialect.ends_badly(lines) or (
                holds_rows and "quote" not in self.reader.file.options()
            ):
                raise InputError(
                    f"line {first_line}: a quote is left open here, and takes in other rows"
                    f"{_NO_QUOTE}, and if this is one cell, name the quote"
                )
        if len(row.cells) != self.width:
            problem = f"the header has {self.width} cells, but this row has {len(row.cells)}"
            if self.width == 1:
                problem += "; for decimal commas, say --decimal , or File(decimal=',')"
            elif lines[0].lstrip().startswith(("#", "//", "%")):
                problem += "; to skip such lines, use --comment or File(comment=)"
            raise InputError(f"line {first_line}: {problem}")

    def _irregular(self, text: bytes, line: int) -> Generator[Part, None, bytes]:
        """By Python's reader. Returns the text of a last row whose quote is still open."""
        lines, start = text.decode().split("\n")[:-1], 0
        rows = self.dialect.rows(lines, line)
        while batch := list(islice(rows, max(_CELLS_AT_ONCE // self.width, 1))):
            kept, starts = [], []
            for row in batch:
                if (stop := row.last_line - line + 1) > len(lines):
                    break
                if not row.is_comment and (self.width == 1 or "".join(row.cells).strip()):
                    row = row if row.cells else row._replace(cells=[""])
                    if stop > start + 1 or len(row.cells) != self.width:
                        self._check(row, line + start, lines[start:stop])
                    kept.append(row.cells)
                    starts.append(start)
                start = stop
            columns = [
                pl.Series([x[j] or None for x in kept], dtype=pl.String) for j in self.as_text
            ]
            some = "\n".join([*(lines[j] for j in starts), ""]).encode()
            yield self._part(Parsed(some, columns), line)._replace(
                line=(line + np.array(starts)).item
            )
        return "\n".join([*lines[start:], ""]).encode()

    def _part(self, parsed: Parsed, line: int) -> Part:
        columns, lines = dict(zip(self.names, parsed.columns or (), strict=True)), parsed.lines
        of_row = line.__add__ if lines is None else (line + lines).item
        return Part(columns, of_row, len(parsed.text), partial(_labelled_total, parsed.text, lines))

    def parts(self, chunks: Iterable[bytes], line: int) -> Iterator[Part]:
        rest = b""
        for parsed in ahead(self.parse, filter(None, chunks)):
            if parsed.columns and not rest:
                yield self._part(parsed, line)
                line += (
                    len(parsed.columns[0])
                    if parsed.lines is None
                    else count_byte(parsed.text, "\n")
                )
                continue
            text = rest + parsed.text
            rest = yield from self._irregular(text, line)
            line += count_byte(text, "\n") - count_byte(rest, "\n")
            if len(rest) > LONGEST_ROW:
                break
        if rest:
            raise InputError(f"line {line}: this row does not end; a quote is left open{_NO_QUOTE}")


def _start(chunks: Iterator[bytes], file: File) -> tuple[bytes, bytes]:
    """The first chunks, and enough of their lines to find the header in."""
    start, size = b"", _SAMPLE_BYTES
    for chunk in chunks:
        start += chunk
        if count_byte(start, "\n") > lines_to_sample(start, file) or len(start) > LONGEST_ROW >> 3:
            break
    least = lines_to_sample(start[:size], file) - SAMPLE_ROWS + 20
    while size < len(start) and start.count(b"\n", 0, size) < least:
        size *= 4
    return start, start[: start.rfind(b"\n", 0, size) + 1]


def read_delimited(source: IO[bytes], file: File, request: Request) -> Iterator[TextTable]:
    chunks = read_chunks(source, file)
    start, sample = _start(chunks, file)
    dialect, header = find_layout(sample, file, request.hints())
    start = start.split(b"\n", header.last_line)[-1]
    # Semicolons come from places where 1.234 may be over a thousand.
    presume_point, has_totals = dialect.delimiter != ";", not request.keep and _has_totals(start)
    reader = ColumnReader(file, request, header.names, header.sample, presume_point, has_totals)
    in_doubt = reader.numbers.mark is None and dialect.delimiter in "\t;|" and reader.numeric
    if in_doubt and b"," in start and re.search(rb"[.,][0-9]{3}(?![0-9.,])", start):
        rows = dialect.rows(start.decode().split("\n"))
        reader.survey([row.cells for row in rows if len(row.cells) == len(header.names)])
    parser = DelimitedParser(reader, dialect, header)
    count = 1 + min(parser.width // 300, 2)  # A chunk has a cost for each column, so join some.
    joined = iter(lambda: b"".join(islice(chunks, count)), b"")
    return reader.tables(parser.parts(chain([start], joined), header.last_line + 1))
