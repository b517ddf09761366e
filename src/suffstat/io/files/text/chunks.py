"""A text file, a few megabytes of whole lines of UTF-8 at a time."""

import codecs
import io
import os
import re
import time
from collections.abc import Iterator
from typing import IO

import numpy as np

from suffstat.errors import InputError
from suffstat.io.files.file import File

CHUNK_BYTES = 1 << 23
LONGEST_ROW = 1 << 26
_USUAL_LINE = 1 << 16
_STILL_SECONDS = 0.05  # A file that has not changed for so long is taken to be complete.


def count_byte(text: bytes, byte: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(byte)))


def _read_lines(stream: IO[bytes] | codecs.StreamRecoder, size: int) -> bytes:
    """A chunk that, as a rule, ends with a line, so that none of it is copied to the next."""
    if type(stream) is io.BufferedReader and stream.seekable():  # Look ahead, to read it in one.
        start = stream.tell()
        stream.seek(start + size)
        size += len(stream.readline(_USUAL_LINE))
        stream.seek(start)
        chunk = stream.read(size)
    else:
        chunk = stream.read(size) + stream.readline(_USUAL_LINE)
    while chunk.endswith(b"\r") and (following := stream.read(1)):
        chunk += following
    return chunk


def _with_line_feeds(text: bytes) -> bytes:
    """With LF for each CR that ends a line alone, and for the CR CR LF of a careless writer."""
    if b"\r" not in text:
        return text
    data = np.frombuffer(text, np.uint8)
    if text.endswith(b"\r") or np.any((data[:-1] == ord("\r")) & (data[1:] != ord("\n"))):
        return re.sub(rb"\r\r?\n|\r", b"\n", text)
    return text


def _has_grown(file: File, size: int) -> bool:
    time.sleep(
        min(max(os.path.getmtime(file.path) + _STILL_SECONDS - time.time(), 0), _STILL_SECONDS)
    )
    return os.path.getsize(file.path) > size


def read_chunks(source: IO[bytes], file: File) -> Iterator[bytes]:
    """The first is small, so that work starts soon. Empty lines at the file's end are left out.

    So is a last line with no ending, if the file is still growing: it may stop in mid-number.
    """
    size = os.path.getsize(file.path) if file.can_reread() else None
    as_is = codecs.lookup(file.encoding).name in ("utf-8", "utf-8-sig")
    stream = source if as_is else codecs.EncodedFile(source, "utf-8", file.encoding)
    chunk, rest = _read_lines(stream, CHUNK_BYTES // 8 + 3).removeprefix(codecs.BOM_UTF8), b""
    if b"\0" in chunk[:100]:
        raise UnicodeError  # UTF-16 with no byte order mark is valid UTF-8, full of zeros.
    while chunk:
        text = _with_line_feeds(rest + chunk)
        end = text.rfind(b"\n") + 1
        if text[text.rfind(b"\n", 0, max(end - 1, 0)) + 1 : end].isspace():
            filled = len(text[:end].rstrip())
            end = filled and text.index(b"\n", filled) + 1
        if len(rest := text[end:]) > LONGEST_ROW:
            raise InputError(f"a line does not end within {LONGEST_ROW >> 20} MB")
        if end:
            yield text[:end]
        chunk = _read_lines(stream, CHUNK_BYTES)
    if rest.strip() and (size is None or not _has_grown(file, size)):
        yield rest + b"\n"
