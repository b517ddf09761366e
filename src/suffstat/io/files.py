"""Local files: which ones a path means, and which reader takes each."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from suffstat.errors import InputError
from suffstat.io.delimited import read_delimited
from suffstat.io.file import STANDARD_INPUT, File
from suffstat.io.request import Request
from suffstat.io.tables import Table


def expand(file: File) -> list[File]:
    if file.path == STANDARD_INPUT:
        return [file]
    if paths := file.matches():
        return [replace(file, path=path) for path in paths]
    hint = "; only local files are read" if "://" in str(file) else ""
    raise InputError(f"there is no file {str(file)!r}{hint}")


def _opened(file: File) -> AbstractContextManager[Any]:
    if file.path == STANDARD_INPUT:
        return nullcontext(sys.stdin.buffer)
    return gzip.open(file.path) if str(file).lower().endswith(".gz") else open(file.path, "rb")


def read_file(file: File, request: Request) -> Iterator[Table]:
    """The tables of one file, a piece at a time. Every error names the file."""
    try:
        with _opened(file) as stream:
            yield from read_delimited(stream, file, request)
    except UnicodeError:
        raise InputError(
            f"{file}: this is not {file.encoding} text; name its encoding with --encoding "
            "or File(encoding=), for example cp1252, cp932 or utf-16"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or error}") from None
    except InputError as error:
        told = str(error).startswith("line ")
        raise InputError(f"{file}{', ' if told else ': '}{error}") from None
