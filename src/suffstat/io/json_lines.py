"""JSON Lines: one object a line. Values are read as text, so no type is ever inferred."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO

import polars as pl

from suffstat.errors import InputError
from suffstat.io.cells import Numbers, TextTable, numeric_columns
from suffstat.io.delimited import CHUNK_BYTES, LONGEST_ROW, utf8
from suffstat.io.file import File
from suffstat.io.header import SAMPLE_ROWS
from suffstat.io.request import Request, folded
from suffstat.numerics.threads import ahead


def _numbered(text: bytes, first: int) -> Iterator[tuple[int, bytes]]:
    return ((number, line) for number, line in enumerate(io.BytesIO(text), first) if line.strip())


def _objects(lines: Iterable[tuple[int, bytes]]) -> Iterator[dict[str, str | None]]:
    """Python's parser: slow, but it knows the NaN that Python writes, and the line of an error."""
    for number, line in lines:
        try:
            row = json.loads(line.decode(), parse_int=str, parse_float=str, parse_constant=str)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(
                f"line {number}: this is not JSON ({getattr(error, 'msg', 'too deep')})"
            ) from None
        if not isinstance(row, dict):
            raise InputError(f"line {number}: expected an object, not {line[:40].decode()}")
        yield {
            key: x if x is None or isinstance(x, str) else json.dumps(x) for key, x in row.items()
        }


def _pieces(source: IO[bytes], file: File) -> Iterator[tuple[bytes, int]]:
    stream, rest, line = utf8(source, file), b"", 1
    while more := stream.read(CHUNK_BYTES):
        text, end, rest = (rest + more).rpartition(b"\n")
        if len(rest) > LONGEST_ROW:
            raise InputError(f"line {line} does not end within {LONGEST_ROW >> 20} MB")
        if text.strip():
            yield text.removeprefix(codecs.BOM_UTF8), line
        line += text.count(b"\n") + len(end)
    if rest.strip():
        yield rest.removeprefix(codecs.BOM_UTF8), line


def read_json_lines(source: IO[bytes], file: File, request: Request) -> Iterator[TextTable]:
    tables = _tables(source, file, request)
    return ahead(tables) if file.can_reread() else tables


def _tables(source: IO[bytes], file: File, request: Request) -> Iterator[TextTable]:
    """The columns are the keys of the first rows, and any later key that is asked for by name."""
    names, numbers = None, Numbers(file.decimal)
    for text, first in _pieces(source, file):
        if b"\0" in text[:100]:
            raise UnicodeError
        if names is None:
            if text.lstrip().startswith(b"["):
                raise InputError("this is a JSON array; JSON Lines, one object a line, is needed")
            sample = list(_objects(islice(_numbered(text, first), SAMPLE_ROWS)))
            header = list(dict.fromkeys(key for row in sample for key in row))
            late = [x for x in request.hints() if folded(x) not in map(folded, header)]
            header += [name for name in late if json.dumps(name).encode() in text]
            cells = [[row.get(name) or "" for name in header] for row in sample]
            names = request.resolve(header, numeric=numeric_columns(header, cells, request.kind))
            needed = {*names.numbers(request.kind), *names.labels(request.kind)}
            schema = {name: pl.String for name in header if request.keep or name in needed}
        try:
            frame = pl.read_ndjson(text, schema=schema)
        except pl.exceptions.PolarsError:
            frame = pl.DataFrame(list(_objects(_numbered(text, first))), schema=schema)

        def place(row: int, text: bytes = text, first: int = first) -> str:
            return f"line {next(islice(_numbered(text, first), row, None))[0]}"

        yield TextTable(
            numbers.read(frame, request.kind, names, place), request, names, file, place
        )
    if names is None:
        raise InputError("there are no rows")
