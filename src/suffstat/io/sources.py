"""What kind of source the data is, and the tables that it holds."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.files.paths import COMPRESSED, FORMATS
from suffstat.io.memory.array_table import ArrayTable
from suffstat.io.memory.frames import frame_table
from suffstat.io.memory.lazy_frames import lazy_library, lazy_tables
from suffstat.io.memory.sparse_table import SparseTable, is_sparse
from suffstat.io.request import Request, match
from suffstat.io.tables import Table
from suffstat.keys.pandas_labels import is_pandas

Reader = Callable[[Any, Request], Iterable[Table]]
_TABLES = (*FORMATS, *COMPRESSED)


def is_file(data: object) -> bool:
    return isinstance(data, str | os.PathLike | File)


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_stream(data: Any) -> bool:
    return isinstance(data, Iterator) or hasattr(data, "read_next_batch")


def is_collection(data: Any) -> bool:
    """Whether a list holds files or batches rather than rows."""
    if not isinstance(data, list | tuple) or not data:
        return False
    first = data[0]
    if isinstance(first, os.PathLike | File) or lazy_library(first):
        return True
    return len(getattr(first, "shape", ())) == 2


def can_reread(data: Any) -> bool:
    if is_collection(data):
        return all(map(can_reread, data))
    return File.of(data).can_reread() if is_file(data) else not is_stream(data)


def are_paths(data: Any, request: Request) -> bool:
    """Whether a list of text names files. As labels, only the names of tables that exist do."""
    if not isinstance(data, list | tuple) or not data or not isinstance(data[0], str):
        return False
    if request.kind != "label":
        return File(data[0]).exists() or os.path.isdir(data[0])
    return all(
        isinstance(x, str) and x.lower().endswith(_TABLES) and File(x).exists() for x in data
    )


def table_of(data: Any, request: Request) -> Table:
    if request.sparse and is_sparse(data):
        return SparseTable(data, request)
    if request.kind == "rows" and isinstance(data, list) and data and is_pandas(data[0]):
        data = sys.modules["pandas"].DataFrame(data)  # Rows of a frame, matched by their labels.
    if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        data = {key: [row.get(key) for row in data] for key in dict.fromkeys(chain(*data))}
    if (table := frame_table(data, request)) is not None:
        return table
    columns = request.known.columns
    if request.kind == "rows" and columns and is_pandas(data) and set(columns) & set(data.index):
        data = data[list(match(columns, list(data.index)))]  # A row of a frame.
    return ArrayTable(data, request)


def _following(items: Iterable[Any], request: Request, read: Reader) -> Iterator[Table]:
    """The tables of each item. Those after the first must have the columns that it had."""
    for item in items:
        for table in read(item, request):
            if request.known.columns is None:
                known = request.known._replace(columns=table.names.columns)
                if request.mixed:  # Its categories too.
                    known = table.names._replace(reading=known.reading)
                request = request._replace(known=known)
            yield table


def _of_files(sources: Iterable[Any], request: Request) -> Iterator[Table]:
    from suffstat.io.files.formats import expand, read_file
    from suffstat.io.files.joining import batched

    files = expand(map(File.of, sources), request)
    return batched(_following(files, request, read_file), request.kind)


def _of_item(item: Any, request: Request) -> Iterable[Table]:
    lone_label = request.kind == "label" and isinstance(item, str) and not File(item).exists()
    return tables([item] if lone_label else item, request)


def tables(data: Any, request: Request) -> Iterable[Table]:
    if is_file(data):
        return _of_files([data], request)
    if are_paths(data, request) or (is_collection(data) and all(map(is_file, data))):
        return _of_files(data, request)
    if isinstance(data, io.IOBase) and request.kind != "label":
        raise InputError("pass the path of a file, not the open file")
    if is_stream(data) or is_collection(data):
        return _following(data, request, _of_item)
    return lazy_tables(data, request) if lazy_library(data) else [table_of(data, request)]
