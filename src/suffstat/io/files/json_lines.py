"""JSON Lines, with one object a line, and JSON arrays of objects. No type is ever inferred."""

import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO, NamedTuple

import polars as pl

from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.files.text.cells import is_short
from suffstat.io.files.text.chunks import count_byte, read_chunks
from suffstat.io.files.text.header import SAMPLE_ROWS
from suffstat.io.files.text.text_table import ColumnReader, Part, TextTable
from suffstat.io.request import Request, folded
from suffstat.runtime.threads import ahead

Record = dict[str, object]


def _parsed(text: bytes, line: int) -> object:
    """Python's parser: slow, but it knows the NaN that Python writes, and an error's line."""
    try:
        return json.loads(text.decode().rstrip())
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {line + error.lineno - 1}: this is not JSON ({error.msg})"
        ) from None
    except RecursionError:
        raise InputError(f"line {line}: this is not JSON (too deep)") from None


def _record(value: object, line: int) -> Record:
    if not isinstance(value, dict):
        raise InputError(f"line {line}: expected an object, not {json.dumps(value)[:40]}")
    return value


class Lines(NamedTuple):
    text: bytes
    first: int
    total: int

    def numbered(self) -> Iterator[tuple[int, bytes]]:
        lines = enumerate(io.BytesIO(self.text), self.first)
        return ((number, line) for number, line in lines if line.strip())

    def records(self) -> Iterator[Record]:
        return (_record(_parsed(line, number), number) for number, line in self.numbered())

    def line_finder(self, n_rows: int) -> Callable[[int], int]:
        if n_rows == self.total:
            return self.first.__add__
        return [number for number, _ in self.numbered()].__getitem__


def _refuse_document(text: bytes, file: File) -> None:
    """A table in one object, as pandas writes by default, would pass for one wide row."""
    first, _, rest = text.strip().partition(b"\n")
    is_one = first.strip() == b"{"
    if not (is_one or rest or re.search(r"\.(jsonl|ndjson)\b", os.path.basename(file.path))):
        kinds = {*map(type, _record(_parsed(first, 1), 1).values())}
        is_one = bool(kinds) and kinds <= {list, dict}
    if is_one:
        raise InputError(
            "this is not an array of objects, nor one object a line; "
            "from pandas, write it with to_json(orient='records')"
        )


def _numbered(chunks: Iterator[bytes], file: File) -> Iterator[Lines]:
    """An array is read whole, and each of its items counts as a line."""
    line = 1
    for text in chunks:
        if line == 1 and text.lstrip().startswith(b"["):
            items = _parsed(b"".join([text, *chunks]), 1)
            assert isinstance(items, list)
            text = "".join(f"{json.dumps(item)}\n" for item in items).encode()
        elif line == 1 and text.lstrip().startswith(b"{"):
            _refuse_document(text, file)
        yield (lines := Lines(text, line, count_byte(text, "\n")))
        line += lines.total


class JsonParser:
    def __init__(self, start: list[Lines], file: File, request: Request) -> None:
        """The columns are the keys of the first rows, and any later key that is asked for."""
        if not (sample := list(islice(chain(*map(Lines.records, start)), SAMPLE_ROWS))):
            raise InputError("there are no rows")
        header = list(dict.fromkeys(key for row in sample for key in row))
        late = [x for x in dict.fromkeys(request.hints()) if folded(x) not in map(folded, header)]
        header += [name for name in late if any(json.dumps(name).encode() in x.text for x in start)]
        reader = ColumnReader(file, request, header, [list(map(row.get, header)) for row in sample])
        self.reader, self.is_quick = reader, True
        self.schema = pl.Schema(dict.fromkeys(reader.wanted or header[:1], pl.String))
        for name in reader.lists:
            self.schema[str(name)] = pl.List(pl.Float64)
        for name in {*reader.numeric}.intersection(header):
            kinds = {type(row.get(name)) for row in sample} - {type(None)}
            # Polars' text of a true number has a point, whatever mark the file's texts have.
            if kinds != {bool} and (kinds != {str} or reader.numbers.mark != "."):
                self.schema[name] = pl.Float64()

    def parse(self, lines: Lines) -> Part | Lines:
        """Polars' own reading, which refuses any value but a number or null. It runs ahead."""
        if self.is_quick:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_ndjson(lines.text, schema=self.schema)
                if all(is_short(column) for column in frame if column.dtype == pl.Float64):
                    return Part(frame.to_dict(), lines.line_finder(len(frame)), len(lines.text))
            self.is_quick = False  # What was in the way here will come again.
        return lines

    def _column(self, name: str, values: Sequence[object], line: Callable[[int], int]) -> pl.Series:
        if name not in self.reader.lists:
            values = [json.dumps(x) if isinstance(x, list | dict) else x for x in values]
            return self.reader.column_of(name, values, line)
        for row, items in enumerate(values):
            kinds = {*map(type, items)} if isinstance(items, list) else {type(items)}
            if items is not None and not (
                type(items) is list and kinds <= {int, float, type(None)}
            ):
                raise InputError(
                    f"line {line(row)}, column {name!r}: this is not a list of numbers"
                )
        return pl.Series(values, dtype=pl.List(pl.Float64), strict=False)

    def closely(self, lines: Lines) -> Part:
        rows = [[record.get(name) for name in self.schema] for record in lines.records()]
        line = lines.line_finder(len(rows))
        columns = {
            x: self._column(x, [row[j] for row in rows], line) for j, x in enumerate(self.schema)
        }
        return Part(columns, line, len(lines.text))

    def parts(self, chunks: Iterable[Lines]) -> Iterator[Part]:
        return (x if isinstance(x, Part) else self.closely(x) for x in ahead(self.parse, chunks))


def read_json_lines(source: IO[bytes], file: File, request: Request) -> Iterator[TextTable]:
    chunks = _numbered(read_chunks(source, file), file)
    parser = JsonParser(start := list(islice(chunks, 2)), file, request)
    return parser.reader.tables(parser.parts(chain(start, chunks)))
