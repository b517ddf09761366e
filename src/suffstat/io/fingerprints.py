"""Recognising a file that a model has already taken in, under any name, or after it has grown."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import BinaryIO

from isal.isal_zlib import crc32

from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.summaries.keyed import SeenFile
from suffstat.summaries.names import Name, folded

_BLOCK = 1 << 16
_MOST_BLOCKS = 128  # A file of over 8 MB is sampled evenly, so that its digest takes a few ms.
# A shorter file may be the start of another by chance, so it must also have that one's name.
_TELLING_SIZE = 256
_REMEDY = "To count its rows again, pass again=True (--again)"


def _digest(stream: BinaryIO, size: int) -> int:
    """Of the first `size` bytes. The last block is always among those read."""
    checksum, blocks = 0, -(-size // _BLOCK)
    for step in range(sampled := min(blocks, _MOST_BLOCKS)):
        start = _BLOCK * (step * (blocks - 1) // max(sampled - 1, 1))
        stream.seek(start)
        checksum = crc32(stream.read(min(_BLOCK, size - start)), checksum)
    return checksum


def _heads(stream: BinaryIO) -> list[int]:
    """The checksums of the first 1, 2, 4, ... bytes, up to a block."""
    stream.seek(0)
    start = memoryview(stream.read(_BLOCK))
    return [crc32(start[: 1 << power]) for power in range(len(start).bit_length())]


def _is_start_of(stream: BinaryIO, seen: SeenFile) -> bool:
    return seen.size <= stream.seek(0, os.SEEK_END) and _digest(stream, seen.size) == seen.digest


class FileHistory:
    """The files of one call, each checked against those of `earlier` calls."""

    def __init__(self, earlier: Sequence[SeenFile] = ()) -> None:
        self.files: list[SeenFile] = []
        self._earlier: dict[tuple[int, int], list[SeenFile]] = {}
        for seen in earlier:
            self._earlier.setdefault((seen.selection, seen.head), []).append(seen)

    def add(self, file: File, column: Name | None) -> None:
        """`column` is the one that a model of one column takes; another holds other data."""
        if not file.can_reread():  # A pipe has nothing to know it by.
            return
        partition = [part for part in PurePath(file.path).parent.parts if "=" in part]
        selection = crc32(ascii([file.sheet, folded(column), partition]).encode())
        with open(file.path, "rb") as stream:
            size, heads = stream.seek(0, os.SEEK_END), _heads(stream)
            for seen in (x for head in heads for x in self._earlier.get((selection, head), ())):
                same_name = os.path.basename(seen.name) == os.path.basename(file.path)
                is_telling = same_name or seen.size == size or seen.size >= _TELLING_SIZE
                if is_telling and _is_start_of(stream, seen):
                    raise InputError(_taken_in(str(file), size, seen))
            self.files.append(
                SeenFile(str(file), size, _digest(stream, size), heads[-1], selection)
            )


def _taken_in(name: str, size: int, seen: SeenFile) -> str:
    alias = "" if name == seen.name else f", as {seen.name}"
    if size == seen.size:
        return f"the model has already taken in this file{alias}. {_REMEDY}"
    return (
        f"the model has already taken in the first {seen.size:,} bytes of this "
        f"file{alias}; pass only the rows that are new. {_REMEDY}"
    )


def _has_grown(first: SeenFile, second: SeenFile) -> bool:
    """Whether both are earlier states of the file that is now under their name."""
    if first.selection == second.selection and os.path.isfile(first.name):
        with suppress(OSError), open(first.name, "rb") as stream:
            return _is_start_of(stream, first) and _is_start_of(stream, second)
    return False


def check_disjoint(first: Sequence[SeenFile], second: Sequence[SeenFile]) -> None:
    """Refuse to merge two models that share a file."""
    contents = {seen._replace(name="") for seen in first}
    shared = [seen for seen in second if seen._replace(name="") in contents]
    latest = {seen.name: seen for seen in first}, {seen.name: seen for seen in second}
    for name in latest[0].keys() & latest[1].keys():
        shared += [latest[0][name]] * _has_grown(latest[0][name], latest[1][name])
    if shared:
        raise InputError(f"both models have taken in the file {shared[0].name}. {_REMEDY}")
