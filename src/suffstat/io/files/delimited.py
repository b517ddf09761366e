"""CSV and its relatives, read a few megabytes at a time. No type is ever inferred."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.files.text.cells import has_point, plain_floats, plain_truths
from suffstat.io.files.text.chunks import LONGEST_ROW, read_chunks
from suffstat.io.files.text.header import SAMPLE_ROWS, find_layout
from suffstat.io.files.text.pieces import Piece, line_breaks
from suffstat.io.files.text.records import count_lines
from suffstat.io.files.text.text_table import Part, Reading, TextTable
from suffstat.io.request import Request
from suffstat.runtime.threads import ahead

_SAMPLE_BYTES = 1 << 16
_LONGEST_HEADER = 1 << 23
_NONE = np.empty(0, np.uint32)


class Draft(NamedTuple):
    """A text read on a guess: that it starts with a record, and that this is the decimal mark."""

    text: bytes
    mark: str | None
    piece: Piece
    values: Array
    unread: Array  # The places of the values that need a closer look.
    marked: bool  # Whether one of the others had the mark.
    texts: list[pl.Series]


class Parser:
    def __init__(self, reading: Reading, delimiter: str) -> None:
        self.reading, self.numbers, self.delimiter = reading, reading.numbers, delimiter
        self.numeric, self.others = map(reading.positions, (reading.numeric, reading.others))

    def _values(self, piece: Piece, mark: str | None) -> tuple[Array, Array, bool]:
        """Those that can be read quickly, the places of the rest, and whether the mark was met."""
        values, unread, marked = piece.decimals(self.numeric, mark)
        if len(unread) == 0:
            return values, unread, marked
        everywhere = len(unread) == len(values)
        cells, found = piece.strings(self.numeric, None if everywhere else unread), None
        if self.reading.request.kind == "truth" and len(self.numeric) == 1:
            found = plain_truths(cells)
        if found is None and mark and (found := plain_floats(cells, mark)) is not None:
            marked |= self.numbers.mark is None and has_point(cells)
        if found is None:
            return values, unread, marked
        if everywhere:
            return found, _NONE, marked
        values[unread] = found
        return values, _NONE, marked

    def draft(self, text: bytes) -> Draft:
        """This runs ahead on other threads, so it changes nothing and refuses nothing."""
        piece, mark = Piece(text, self.delimiter, len(self.reading.header)), self.numbers.guess
        if not piece.is_utf8:
            return Draft(text, mark, piece, None, None, False, [])
        texts = list(map(piece.strings, self.others[:, None]))
        return Draft(text, mark, piece, *self._values(piece, mark), texts)

    def _part(self, draft: Draft, first_line: int) -> Part:
        _, mark, piece, values, unread, marked, texts = draft
        piece.check(first_line)
        line = piece.line_finder(first_line)
        if mark != self.numbers.guess or (len(unread) and mark != self.numbers.mark):
            # The guess was wrong; or it is in doubt, and all the fractions must be seen together.
            values, unread, marked = self._values(piece, self.numbers.mark)
        if marked:
            self.numbers.note_point()
        if len(unread):
            values[unread] = self.reading.values(piece.strings(self.numeric, unread), unread, line)
        rows = values.reshape(piece.n_rows, len(self.numeric))
        return Part(rows, texts, line, piece.size, piece.last_row)

    def parts(self, chunks: Iterable[bytes], line: int) -> Iterator[Part]:
        rest = b""
        for draft in ahead(self.draft, chunks):
            draft = self.draft(rest + draft.text) if rest else draft
            yield self._part(draft, line)
            rest, line = draft.text[draft.piece.size :], line + draft.piece.lines
            if len(rest) > LONGEST_ROW:
                limit = f"{LONGEST_ROW >> 20} MB"
                raise InputError(
                    f"line {line}: this row does not end within {limit}; is a quote open?"
                )
        if rest:
            raise InputError(f"line {line}: this row does not end; a quote is left open")


def _start(chunks: Iterator[bytes], lines: int) -> bytes:
    """The first chunks, until they have so many lines."""
    start = b""
    for chunk in chunks:
        start += line_breaks(chunk)
        if len(start) > _LONGEST_HEADER or count_lines(start) > lines:
            break
    return start


def _sample(text: bytes) -> str:
    """The first lines, enough to find the header in."""
    size = _SAMPLE_BYTES
    while size < len(text) and count_lines(text, size) < 20:
        size *= 4
    sample = text[: text.rfind(b"\n", 0, size) + 1].decode()
    if text and not sample:
        raise InputError(f"line 1 does not end within {_LONGEST_HEADER >> 20} MB")
    return sample


def read_delimited(source: IO[bytes], file: File, request: Request) -> Iterator[TextTable]:
    chunks = read_chunks(source, file)
    start = _start(chunks, SAMPLE_ROWS + (file.header or 0))
    delimiter, header = find_layout(_sample(start), file, request.hints())
    # Semicolons come from places where 1.234 may be over a thousand.
    reading = Reading(file, request, header.names, header.sample, presume_point=delimiter != ";")
    parser = Parser(reading, delimiter)
    if reading.numbers.guess is None:
        cells = [row[j] for row in header.sample for j in parser.numeric[:8]]
        reading.numbers.learn(pl.Series(cells, dtype=pl.String))
    chunks = chain([start.split(b"\n", header.last_line)[-1]], chunks)
    return reading.tables(parser.parts(chunks, header.last_line + 1))
