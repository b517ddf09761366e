"""A text file, a few megabytes of UTF-8 at a time."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, Any

from suffstat.io.files.file import File

CHUNK_BYTES = 1 << 21
LONGEST_ROW = 1 << 26
_USUAL_LINE = 1 << 16


def _read_lines(stream: Any, size: int) -> bytes:
    """A chunk that, as a rule, ends with a line, so that none of it is copied to the next."""
    if type(stream) is io.BufferedReader and stream.seekable():  # Look ahead, to read it in one.
        start = stream.tell()
        stream.seek(start + size)
        size += len(stream.readline(_USUAL_LINE))
        stream.seek(start)
        return stream.read(size)
    return bytes(stream.read(size) + stream.readline(_USUAL_LINE))


def read_chunks(source: IO[bytes], file: File, times: int = 1) -> Iterator[bytes]:
    """The last line is given an end. The first chunk is small, so that work starts soon."""
    as_is = codecs.lookup(file.encoding).name in ("utf-8", "utf-8-sig")
    stream = source if as_is else codecs.EncodedFile(source, "utf-8", file.encoding)
    chunk, ended = _read_lines(stream, CHUNK_BYTES // 2 + 3).removeprefix(codecs.BOM_UTF8), True
    if b"\0" in chunk[:100]:
        raise UnicodeError  # UTF-16 with no byte order mark is valid UTF-8, full of zeros.
    while chunk:
        while chunk.endswith(b"\r") and (following := stream.read(1)):
            chunk += following
        ended = chunk.endswith(b"\n")
        yield chunk
        chunk = _read_lines(stream, times * CHUNK_BYTES)
    if not ended:
        yield b"\n"
