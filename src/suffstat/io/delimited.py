"""CSV and its relatives, read a few megabytes at a time. No type is ever inferred."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import IO, Any

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.cells import Numbers, TextTable, Totals, numeric_columns
from suffstat.io.file import File
from suffstat.io.header import Header, distinct, find_layout
from suffstat.io.request import Request
from suffstat.numerics.records import find_records, has_lone_return
from suffstat.numerics.threads import ahead

CHUNK_BYTES = 1 << 23
LONGEST_ROW = 1 << 26
_NEWLINE = b"\n"
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_SAMPLE_BYTES = 1 << 16


class Piece:
    """Whole records from the start of a text, checked, and without the empty ones."""

    def __init__(self, text: bytes, line: int, delimiter: str, width: int) -> None:
        self._text, self._line = text, line
        ends, widths, self.lines, irregular = find_records(text, ord(delimiter))
        self.size = int(ends[-1]) if len(ends) else 0
        self._starts = np.concatenate([[0], ends[:-1]])[: len(ends)]
        self.body = text[: self.size]
        if not self.body.isascii():
            self.body.decode()
        if (widths != width).any():
            for row in np.flatnonzero((widths != width) & (widths > 0))[:1]:
                hint = (
                    "; for decimal commas, say --decimal , or File(decimal=',')"
                    if width == 1
                    else ""
                )
                found = f"the header has {width} cells, but this row has {widths[row]}"
                raise InputError(f"{self.place(row)}: {found}{hint}")
            kept = np.repeat(widths > 0, ends - self._starts)
            self.body = np.frombuffer(self.body, np.uint8)[kept].tobytes()
            self._starts, ends = self._starts[widths > 0], ends[widths > 0]
        if irregular:
            self.body = self._requoted(ends, delimiter, width)
        self.n_rows = len(self._starts)

    def _requoted(self, ends: Array, delimiter: str, width: int) -> bytes:
        """Polars misreads 5" and a space before a quote. Python's reader takes them as meant."""
        out = io.StringIO()
        writer = csv.writer(out, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
        records = (
            self._text[start:end].decode() for start, end in zip(self._starts, ends, strict=True)
        )
        reader = csv.reader(records, delimiter=delimiter, skipinitialspace=delimiter != " ")
        try:
            for row, cells in enumerate(reader, 1):
                if len(cells) != width or row != reader.line_num:
                    raise csv.Error("it is not clear where its cells end")
                writer.writerow(cells)
        except csv.Error as error:
            raise InputError(
                f"{self.place(reader.line_num - 1)}: the quotes are malformed: {error}"
            ) from None
        return out.getvalue().encode()

    @property
    def last_row(self) -> str:
        return self.body[self.body.rfind(_NEWLINE, 0, -1) + 1 :].decode()

    def line_of(self, offset: int) -> str:
        return f"line {self._line + self._text.count(_NEWLINE, 0, offset)}"

    def place(self, row: int) -> str:
        return self.line_of(self._starts[row])


class Parser:
    """Parses the columns that a request needs from each piece of one file."""

    def __init__(self, file: File, request: Request, header: Header, delimiter: str) -> None:
        numeric = numeric_columns(header.names, header.sample, request.kind)
        self.file, self.request, self.delimiter = file, request, delimiter
        self.names = request.resolve(header.names, numeric=numeric)
        # Semicolons come from places where 1.234 may be over a thousand.
        self.numbers = Numbers(file.decimal, presume_point=delimiter != ";")
        self.numeric = [str(name) for name in self.names.numbers(request.kind)]
        self.header, labels = distinct(header.names), self.names.labels(request.kind)
        wanted = set(self.header if request.keep else [*self.numeric, *labels])
        self.columns = [j for j, name in enumerate(self.header) if name in wanted]
        self.totals = Totals(request, self.names)
        self.quick = set(labels).isdisjoint(self.numeric)

    def _read(self, piece: Piece, floats: list[str]) -> pl.DataFrame:
        schema = dict.fromkeys(self.header, pl.String()) | dict.fromkeys(floats, pl.Float64())
        if piece.n_rows == 0:
            return pl.DataFrame(schema=schema)[:, self.columns]
        gaps = dict.fromkeys(floats, "NA") or None
        frame = pl.read_csv(
            piece.body,
            has_header=False,
            schema=schema,
            columns=self.columns,
            null_values=gaps,
            decimal_comma=bool(floats) and self.numbers.mark == ",",
            separator=self.delimiter,
        )
        if len(frame) != piece.n_rows:
            raise pl.exceptions.ComputeError(f"{len(frame)} rows were read of {piece.n_rows}")
        return frame

    def _frame(self, piece: Piece) -> pl.DataFrame:
        mark = self.numbers.mark
        # Told of decimal commas, Polars still takes a point for one.
        if self.quick and (
            mark == "." or (mark == "," != self.delimiter and b"." not in piece.body)
        ):
            with suppress(pl.exceptions.PolarsError):
                frame = self._read(piece, self.numeric)
                if self.numbers.accepts(
                    [frame.get_column(name).alias("") for name in self.numeric]
                ):
                    return frame
            self.quick = False  # What needed a closer look here will come again.
        try:
            text = self._read(piece, [])
        except pl.exceptions.PolarsError as error:
            problem = f"the quotes are malformed ({str(error).splitlines()[0]})"
            raise InputError(f"{piece.line_of(0)} or later: {problem}") from None
        return self.numbers.read(text, self.request.kind, self.names, piece.place)

    def table(self, piece: Piece) -> TextTable:
        frame = self._frame(piece)
        self.totals.add(frame, piece.last_row, piece.place)
        return TextTable(frame, self.request, self.names, self.file, piece.place)


def utf8(stream: IO[bytes], file: File) -> IO[bytes] | codecs.StreamRecoder:
    as_is = codecs.lookup(file.encoding).name in ("utf-8", "utf-8-sig")
    return stream if as_is else codecs.EncodedFile(stream, "utf-8", file.encoding)


def _read_lines(stream: Any) -> bytes:
    """A chunk that, as a rule, ends with a line, so that none of it is copied to the next."""
    if type(stream) is io.BufferedReader and stream.seekable():  # Look ahead, to read it in one.
        start = stream.tell()
        stream.seek(start + CHUNK_BYTES)
        size = CHUNK_BYTES + len(stream.readline(_SAMPLE_BYTES))
        stream.seek(start)
        return stream.read(size)
    return bytes(stream.read(CHUNK_BYTES) + stream.readline(_SAMPLE_BYTES))


def _chunks(source: IO[bytes], file: File) -> Iterator[bytes]:
    """The text as UTF-8, in which every line, the last too, ends in LF or CRLF."""
    stream, last = utf8(source, file), _NEWLINE
    while chunk := _read_lines(stream):
        while chunk.endswith(b"\r") and (following := stream.read(1)):
            chunk += following
        if b"\r" in chunk and has_lone_return(chunk):
            chunk = _LONE_RETURN.sub(_NEWLINE, chunk)
        yield (last := chunk)
    if not last.endswith(_NEWLINE):
        yield _NEWLINE


def _sample(text: bytes) -> str:
    """The first lines, enough to find the header in."""
    size = _SAMPLE_BYTES
    while size < len(text) and text.count(_NEWLINE, 0, size) < 20:
        size *= 4
    sample = text[: text.rfind(_NEWLINE, 0, size) + 1].decode()
    if b"\0" in text[:100]:
        raise UnicodeError  # UTF-16 with no byte order mark is valid UTF-8, full of zeros.
    if text and not sample:
        raise InputError(f"line 1 does not end within {CHUNK_BYTES >> 20} MB")
    return sample


def _pieces(chunks: Iterable[bytes], line: int, delimiter: str, width: int) -> Iterator[Piece]:
    rest = b""
    for chunk in chunks:
        text = rest + chunk
        piece = Piece(text, line, delimiter, width)
        rest, line = text[piece.size :], line + piece.lines
        if len(rest) > LONGEST_ROW:
            limit = f"{LONGEST_ROW >> 20} MB"
            raise InputError(f"line {line}: this row does not end within {limit}; is a quote open?")
        yield piece
    if rest:
        raise InputError(f"line {line}: this row does not end; a quote is left open")


def read_delimited(source: IO[bytes], file: File, request: Request) -> Iterator[TextTable]:
    chunks = _chunks(source, file)
    start = next(chunks, b"")
    if len(start) < CHUNK_BYTES:  # The whole file, but perhaps for its last line break.
        start += next(chunks, b"")
    start = start.removeprefix(codecs.BOM_UTF8)
    delimiter, header = find_layout(_sample(start), file, request.hints())
    parser = Parser(file, request, header, delimiter)
    chunks = chain([start.split(_NEWLINE, header.last_line)[-1]], chunks)
    del start
    pieces = _pieces(chunks, header.last_line + 1, delimiter, len(header.names))
    if file.can_reread():
        with closing(ahead(pieces)) as early:  # Reading, parsing and summarising overlap.
            yield from ahead(map(parser.table, early))
    else:  # A pipe may block, so only the thread that Ctrl-C reaches reads it.
        yield from map(parser.table, pieces)
    parser.totals.check()
