"""Local files: which ones a call means, how each is opened, and which reader takes it."""

import bz2
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from typing import IO, Any

from isal import igzip, isal_zlib

from suffstat.errors import InputError, listing
from suffstat.io.files import paths
from suffstat.io.files.columnar import read_arrow, read_npy, read_parquet
from suffstat.io.files.delimited import read_delimited
from suffstat.io.files.file import STANDARD_INPUT, File
from suffstat.io.files.fill_values import FillValues
from suffstat.io.files.json_lines import read_json_lines
from suffstat.io.files.workbook import read_workbook
from suffstat.io.request import Request, folded
from suffstat.io.tables import Table
from suffstat.runtime.polars_pool import need_pool

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_BY_STREAM = {"text": read_delimited, "json": read_json_lines}
_BY_PATH = {
    "parquet": read_parquet,
    "arrow": read_arrow,
    "npy": read_npy,
    "workbook": read_workbook,
}
_SIGNATURES = {b"PAR1\x15": read_parquet, b"ARROW1\0": read_arrow}
_DECOMPRESS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": igzip.open, ".gzip": igzip.open}
_DECOMPRESS |= {".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}
_UNREADABLE: tuple[Any, ...] = (OSError, EOFError, isal_zlib.error, zlib.error)
_UNREADABLE += (lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)

# Told the file and the share of it that is read, or None where its length is not known.
progress: ContextVar[Callable[[File, float | None], None] | None] = ContextVar(
    "progress", default=None
)


def expand(sources: Iterable[File], request: Request) -> list[File]:
    """Each file of these paths, globs and folders once, however many ways lead to it."""
    files: dict[tuple[str, str | None], File] = {}
    named = set(map(folded, request.hints()))
    for source in sources:
        pattern = os.path.expanduser(source.path)
        if not (found := [pattern] if pattern == STANDARD_INPUT else source.matches()):
            hint = "; only local files are read" if "://" in pattern else ""
            where = "in " * os.path.isdir(pattern)
            raise InputError(f"there is no file {where}{str(source)!r}{hint}")
        if found != [pattern]:
            paths.refuse_versioned_tables(found)
        start = paths.fixed_parts(pattern)
        for path in found:
            keys = {x: key for x, key in paths.partition_keys(path).items() if folded(x) in named}
            keys |= paths.partition_keys(path, start) if request.keep or request.mixed else {}
            same = os.path.realpath(path), source.sheet
            # Of day=3/ and a link to it named latest/, the first has the key.
            if same not in files or path.count("=") > str(files[same]).count("="):
                files[same] = source.at(path, keys, request.known.reading or {})
    return list(files.values())


def _unpacked(raw: IO[bytes], name: str) -> tuple[IO[bytes], str]:
    """The contents of a file that may be compressed, and their name."""
    ending = os.path.splitext(name.lower())[1]
    if ending != ".zip":
        return _DECOMPRESS[ending](raw) if ending in _DECOMPRESS else raw, name
    archive = zipfile.ZipFile(raw)
    names = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX" not in x]
    if len(names) != 1:
        raise InputError(f"a ZIP archive must hold one file, not {listing(names) or 'none'}")
    try:
        return archive.open(names[0]), names[0]
    except RuntimeError as error:  # It has a password, or an unknown method of compression.
        raise InputError(str(error)) from None


def _tables(file: File, request: Request) -> Iterator[Table]:
    path, size = os.fspath(file.path), os.path.getsize(file.path) if file.can_reread() else 0
    with ExitStack() as stack:
        raw = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(open(path, "rb"))
        if size:  # Hive's files have no ending, and a .parquet.gzip is compressed only inside.
            start, _ = raw.read(8), raw.seek(0)
            for signature in filter(start.startswith, _SIGNATURES):
                yield from _SIGNATURES[signature](path, file, request)
                return
        stream, name = _unpacked(raw, path)
        if (kind := paths.format_of(name)) in _BY_STREAM:
            for table in _BY_STREAM[kind](stream, file, request):
                table.share = raw.tell() / size if size else None
                yield table
            return
        if stream is not raw:  # These readers need a file in which they can seek.
            path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "unpacked")
            with open(path, "wb") as copy:
                shutil.copyfileobj(stream, copy)
        yield from _BY_PATH[kind](path, file, request)


def read_file(file: File, request: Request) -> Iterator[Table]:
    """The tables of one file, a batch at a time. Every error names the file."""
    need_pool("reading a file")
    fill_values, untold = FillValues(file), request.on_file
    try:
        for table in _tables(file, request):
            if report := progress.get():
                report(file, table.share)
            if untold and table.n_rows:
                untold(file, table.names)
                untold = None
            if not request.keep:
                fill_values.watch(table, request.kind)
            yield table
    except UnicodeError:
        raise InputError(
            f"{file}: this is not {file.encoding} text; if it is text, name its encoding with "
            "--encoding or File(encoding=), for example cp1252, cp932 or utf-16"
        ) from None
    except _UNREADABLE as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or error}") from None
    except InputError as error:
        told = str(error).startswith("line ")
        raise InputError(f"{file}{', ' if told else ': '}{error}") from None
    fill_values.check()
