"""JSON Lines: one object a line. No type is ever inferred."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, product
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.files.text.cells import are_short, row_by_row
from suffstat.io.files.text.chunks import LONGEST_ROW, read_chunks
from suffstat.io.files.text.header import SAMPLE_ROWS
from suffstat.io.files.text.records import count_lines
from suffstat.io.files.text.text_table import Part, Reading, TextTable
from suffstat.io.request import Request, folded
from suffstat.runtime.threads import ahead


class _Number(str):
    """The text of what JSON itself calls a number, whose decimal mark is always a point."""


class Lines(NamedTuple):
    text: bytes
    first: int
    total: int

    def numbered(self) -> Iterator[tuple[int, bytes]]:
        lines = enumerate(io.BytesIO(self.text), self.first)
        return ((number, line) for number, line in lines if line.strip())

    def line(self, row: int) -> int:
        return next(islice(self.numbered(), row, None))[0]

    def objects(self) -> Iterator[dict[str, str | None]]:
        """Python's parser: slow, but it knows the NaN that Python writes, and an error's line."""
        for number, line in self.numbered():
            try:
                row = json.loads(
                    line.decode(), parse_int=str, parse_float=_Number, parse_constant=str
                )
            except (json.JSONDecodeError, RecursionError) as error:
                cause = getattr(error, "msg", "too deep")
                raise InputError(f"line {number}: this is not JSON ({cause})") from None
            if not isinstance(row, dict):
                shown = line.decode()[:40]
                raise InputError(f"line {number}: expected an object, not {shown}")
            yield {key: x if isinstance(x, str | None) else json.dumps(x) for key, x in row.items()}


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[Lines]:
    rest, line = b"", 1
    for chunk in chunks:
        text = rest + chunk
        end = text.rfind(b"\n") + 1
        text, rest = text[:end], text[end:]
        if len(rest) > LONGEST_ROW:
            raise InputError(f"line {line} does not end within {LONGEST_ROW >> 20} MB")
        lines = Lines(text, line, count_lines(text))
        if text and not text.isspace():
            yield lines
        line += lines.total


def _reading(start: list[Lines], file: File, request: Request) -> Reading:
    """The columns are the keys of the first rows, and any later key that is asked for by name."""
    if not start:
        raise InputError("there are no rows")
    if start[0].text.lstrip().startswith(b"["):
        raise InputError("this is a JSON array; JSON Lines, one object a line, is needed")
    sample = list(islice(chain.from_iterable(map(Lines.objects, start)), SAMPLE_ROWS))
    header = list(dict.fromkeys(key for row in sample for key in row))
    late = [x for x in dict.fromkeys(request.hints()) if folded(x) not in map(folded, header)]
    header += [name for name in late if any(json.dumps(name).encode() in x.text for x in start)]
    return Reading(file, request, header, [[row.get(x) or "" for x in header] for row in sample])


class Parser:
    def __init__(self, reading: Reading) -> None:
        self.reading, self.numeric, self.quick = reading, reading.numeric, True
        self.schema: Any = dict.fromkeys([*reading.numeric, *reading.others], pl.String)

    def _part(self, lines: Lines, frame: pl.DataFrame, values: Array) -> Part:
        rows = values.reshape(len(frame), len(self.numeric))
        line: Callable[[int], int] = lines.line
        if len(frame) == lines.total:  # Then the text need not be kept.
            line = range(lines.first, lines.first + lines.total).__getitem__
        return Part(rows, frame.get_columns()[len(self.numeric) :], line, len(lines.text))

    def draft(self, lines: Lines) -> Part | Lines:
        """Polars' own reading, which refuses any value but a number or null."""
        if self.quick:
            with suppress(pl.exceptions.PolarsError):
                schema = self.schema | dict.fromkeys(self.numeric, pl.Float64)
                frame = pl.read_ndjson(lines.text, schema=schema)
                columns = [x.to_numpy() for x in frame.get_columns()[: len(self.numeric)]]
                if are_short(values := np.array(columns).T):
                    return self._part(lines, frame, values)
            self.quick = False  # What was in the way here will come again.
        return lines

    def _texts(self, lines: Lines, commas: bool) -> pl.DataFrame:
        if not commas:
            with suppress(pl.exceptions.PolarsError):
                texts = pl.read_ndjson(lines.text, schema=self.schema)
                # Polars spells 1e23 out in full, as if it were an integer that cannot be held.
                numbers = row_by_row(texts.get_columns()[: len(self.numeric)])
                if not numbers.str.contains("^-?[0-9]{16,}$").any():
                    return texts
        rows = list(lines.objects())
        for row, name in product(rows, self.numeric * commas):
            if isinstance(cell := row.get(name), _Number):
                row[name] = cell.replace(".", ",")
        return pl.DataFrame(rows, self.schema)

    def closely(self, lines: Lines) -> Part:
        """From text. Where that has decimal commas, JSON's own numbers are given them too."""
        commas = self.reading.numbers.mark == ","
        frame = self._texts(lines, commas)
        cells = row_by_row(frame.get_columns()[: len(self.numeric)])
        values = self.reading.values(cells, np.arange(len(cells)), lines.line)
        if not commas and self.reading.numbers.mark == ",":
            return self.closely(lines)
        return self._part(lines, frame, values)


def read_json_lines(source: IO[bytes], file: File, request: Request) -> Iterator[TextTable]:
    # The chunks are large because Polars shares each among its own threads.
    pieces = _whole_lines(read_chunks(source, file, times=4))
    start = list(islice(pieces, 2))
    parser = Parser(_reading(start, file, request))
    drafts = ahead(parser.draft, chain(start, pieces))
    return parser.reading.tables(x if isinstance(x, Part) else parser.closely(x) for x in drafts)
