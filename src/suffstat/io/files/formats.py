"""Local files: which ones a path means, and which reader takes each."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from isal import igzip, isal_zlib

from suffstat.errors import InputError
from suffstat.io.files.columnar import read_npy, read_parquet
from suffstat.io.files.delimited import read_delimited
from suffstat.io.files.file import STANDARD_INPUT, File
from suffstat.io.files.json_lines import read_json_lines
from suffstat.io.files.workbook import read_workbook
from suffstat.io.request import Request
from suffstat.io.tables import Table
from suffstat.runtime.polars_pool import need_pool

_BY_PATH = {".parquet": read_parquet, ".pq": read_parquet, ".npy": read_npy}
_BY_PATH |= dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook)
_UNREADABLE: tuple[Any, ...] = (OSError, EOFError, isal_zlib.error)
_gunzipped: Callable[[Any], Any] = igzip.open
_JSON_LINES = (".jsonl", ".ndjson", ".json")

# Told the file and the share of it that is read, or None where its length is not known.
progress: ContextVar[Callable[[File, float | None], None] | None] = ContextVar(
    "progress", default=None
)


def expand(file: File) -> list[File]:
    if file.path == STANDARD_INPUT:
        return [file]
    if paths := file.matches():
        return [replace(file, path=path) for path in paths]
    hint = "; only local files are read" if "://" in str(file) else ""
    raise InputError(f"there is no file {str(file)!r}{hint}")


def _tables(file: File, request: Request) -> Iterator[Table]:
    name = str(file).lower()
    if reader := _BY_PATH.get(os.path.splitext(name)[1]):
        yield from reader(file, request)
        return
    with ExitStack() as stack:
        raw = (
            sys.stdin.buffer
            if file.path == STANDARD_INPUT
            else stack.enter_context(open(file.path, "rb"))
        )
        stream: Any = stack.enter_context(_gunzipped(raw)) if name.endswith(".gz") else raw
        size = os.path.getsize(file.path) if file.can_reread() else 0
        is_json = name.removesuffix(".gz").endswith(_JSON_LINES)
        for table in (read_json_lines if is_json else read_delimited)(stream, file, request):
            table.share = raw.tell() / size if size else None
            yield table


def read_file(file: File, request: Request) -> Iterator[Table]:
    """The tables of one file, a piece at a time. Every error names the file."""
    need_pool("reading a file")
    try:
        for table in _tables(file, request):
            if report := progress.get():
                report(file, table.share)
            yield table
    except UnicodeError:
        raise InputError(
            f"{file}: this is not {file.encoding} text; name its encoding with --encoding "
            "or File(encoding=), for example cp1252, cp932 or utf-16"
        ) from None
    except _UNREADABLE as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or error}") from None
    except InputError as error:
        told = str(error).startswith("line ")
        raise InputError(f"{file}{', ' if told else ': '}{error}") from None
