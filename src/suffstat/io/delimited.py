"""CSV and its relatives, read a few megabytes at a time. No type is ever inferred."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
import polars as pl

from suffstat.errors import InputError
from suffstat.io.cells import Numbers, TextTable, is_short
from suffstat.io.file import File
from suffstat.io.header import find_layout
from suffstat.io.request import Request
from suffstat.numerics.records import find_records

CHUNK_BYTES = 1 << 23
LONGEST_ROW = 1 << 26
_SAMPLE_BYTES = 1 << 16


class Piece:
    """Whole records from the start of a text, checked, and without the empty ones."""

    def __init__(self, text: bytes, line: int, delimiter: str, newline: str, width: int) -> None:
        self._text, self._line, self._newline = text, line, newline.encode()
        ends, widths, self.lines, quoted, stray = find_records(text, ord(delimiter), ord(newline))
        self.size = int(ends[-1]) if len(ends) else 0
        self._starts = np.concatenate([[0], ends[:-1]])[: len(ends)]
        self.body = text[: self.size]
        if not self.body.isascii():
            self.body.decode()
        if (widths != width).any():
            for row in np.flatnonzero((widths != width) & (widths > 0))[:1]:
                hint = (
                    "; for decimal commas, say --decimal ,  or File(decimal=',')"
                    if width == 1
                    else ""
                )
                found = f"the header has {width} cells, but this row has {widths[row]}"
                raise InputError(f"{self.place(row)}: {found}{hint}")
            kept = np.repeat(widths > 0, ends - self._starts)
            self.body = np.frombuffer(self.body, np.uint8)[kept].tobytes()
            self._starts = self._starts[widths > 0]
        if quoted and stray >= 0:
            problem = 'a quote stands inside a cell; put that cell in quotes, with "" for each "'
            raise InputError(f"{self.line_of(stray)}: {problem}")
        self.n_rows = len(self._starts)
        self.options: dict[str, Any] = {
            "separator": delimiter,
            "eol_char": newline,
            "quote_char": '"' if quoted else None,
        }

    def line_of(self, offset: int) -> str:
        return f"line {self._line + self._text.count(self._newline, 0, offset)}"

    def place(self, row: int) -> str:
        return self.line_of(self._starts[row])


class Parser:
    """Parses the columns that a request needs from each piece of one file."""

    def __init__(self, file: File, request: Request, header: list[str], delimiter: str) -> None:
        self.file, self.request, self.names = file, request, request.resolve(header)
        # Semicolons come from places where 1.234 may be over a thousand.
        self.numbers = Numbers(file.decimal, presume_point=delimiter != ";")
        self.numeric = [str(name) for name in self.names.numbers(request.kind)]
        labels = self.names.labels(request.kind)
        if both := set(labels) & set(self.numeric):
            raise InputError(f"the column {both.pop()!r} cannot be both a label and a number")
        self.header = distinct(header)
        wanted = set(self.header if request.keep else [*self.numeric, *labels])
        self.columns = [j for j, name in enumerate(self.header) if name in wanted]
        self.quick = not request.keep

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
            **piece.options,
        )
        if len(frame) != piece.n_rows:
            raise pl.exceptions.ComputeError(f"{len(frame)} rows were read of {piece.n_rows}")
        return frame

    def table(self, piece: Piece) -> TextTable:
        def place(row: int) -> str:
            return f"{self.file}, {piece.place(row)}"

        if self.quick and self.numbers.plain:
            with suppress(pl.exceptions.PolarsError):
                frame = self._read(piece, self.numeric)
                if all(is_short(frame[name]) for name in self.numeric):
                    self.numbers.note_points([frame[name] for name in self.numeric])
                    return TextTable(frame, self.request, self.names, place)
            self.quick = False  # What needed a closer look here will come again.
        try:
            text = self._read(piece, [])
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise InputError(
                f"{piece.line_of(0)} or later: the quotes are malformed ({cause})"
            ) from None
        truths = self.names.columns or () if self.request.kind == "truth" else ()
        values = self.numbers.read(
            [text[name] for name in dict.fromkeys(self.numeric)], truths, piece.place
        )
        return TextTable(text.with_columns(values), self.request, self.names, place, text)


def distinct(header: list[str]) -> list[str]:
    """The names, with a number added to each repeat."""
    names: dict[str, None] = {}
    for position, name in enumerate(header):
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def utf8(stream: IO[bytes], file: File) -> IO[bytes] | codecs.StreamRecoder:
    as_is = codecs.lookup(file.encoding).name in ("utf-8", "utf-8-sig")
    return stream if as_is else codecs.EncodedFile(stream, "utf-8", file.encoding)


def _sample(text: bytes, whole: bool) -> str:
    """The first lines, enough to find the header in."""
    size = _SAMPLE_BYTES
    while size < len(text) and max(text.count(mark, 0, size) for mark in (b"\n", b"\r")) < 20:
        size *= 4
    if size < len(text) or not whole:
        size = max(text.rfind(b"\n", 0, size), text.rfind(b"\r", 0, size)) + 1
    sample = text[:size].decode()
    if "\0" in sample:
        raise UnicodeError  # UTF-16 with no byte order mark is valid UTF-8, full of zeros.
    if text and not sample:
        raise InputError(f"line 1 does not end within {CHUNK_BYTES >> 20} MB")
    return sample


def read_delimited(source: IO[bytes], file: File, request: Request) -> Iterator[TextTable]:
    stream = utf8(source, file)
    text = stream.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
    more = stream.read(CHUNK_BYTES)
    sample = _sample(text, whole=not more)
    delimiter, header = find_layout(sample, file, request.hints())
    parser = Parser(file, request, header.names, delimiter)
    above = b"".join(sample.encode().splitlines(keepends=True)[: header.last_line])
    newline = (
        "\r"
        if (above or text).endswith(b"\r")
        and b"\r\n" not in text[: len(above) + 1 if above else None]
        else "\n"
    )
    text, line = text[len(above) :], header.last_line + 1
    while True:
        if not more and not text.endswith(newline.encode()):
            text += newline.encode()
        piece = Piece(text, line, delimiter, newline, len(header.names))
        rest, line = text[piece.size :], line + piece.lines
        if len(rest) > (LONGEST_ROW if more else 0):
            limit = f"within {LONGEST_ROW >> 20} MB" if more else "before the file does"
            raise InputError(f"line {line}: this row does not end {limit}; is a quote left open?")
        yield parser.table(piece)
        if not more:
            return
        text, more = rest + more, stream.read(CHUNK_BYTES)
