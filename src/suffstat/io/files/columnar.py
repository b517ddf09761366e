"""Files that say what type each column has: Parquet, Arrow and NumPy's .npy."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.files.fill_values import with_gaps
from suffstat.io.memory import lazy_frames
from suffstat.io.memory.array_table import ArrayTable
from suffstat.io.memory.columns import stored_index
from suffstat.io.memory.frames import PolarsTable, as_polars
from suffstat.io.memory.lazy_frames import LazySource
from suffstat.io.request import Request
from suffstat.io.tables import Table
from suffstat.keys.matching import typed_if_all
from suffstat.runtime.threads import slices

_has_odd_zone = re.compile(rb"\x06\0\0\0[-+]\d\d:(?!00)\d\d\0").search  # +05:30 in an Arrow schema.


@contextmanager
def _readable(kind: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ImportError) as error:
        raise InputError(f"this is not a readable {kind} file: {error}") from None


def _sliced(scan: pl.LazyFrame, keep: bool) -> LazySource:
    """A file is read in slices, since Polars' own batches are row groups of any size."""

    def frames(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        some, start = lazy_frames.selected(scan, names), 0
        has_one_size = all(kind.is_numeric() for kind in some.collect_schema().dtypes())
        frame = some.clear().collect() if has_one_size else some.head(1024).collect()
        while True:
            step = max(int(lazy_frames.BATCH_BYTES / lazy_frames.row_bytes(frame)), 1)
            step = min(step, 1 << 17) if keep else step  # A column of text may be empty at first.
            if len(frame := some.slice(start, step).collect()):
                yield frame
            if len(frame) < step:
                return
            start += step

    return LazySource(dict(scan.collect_schema()), frames)


def _tables(
    source: LazySource, n_rows: int, file: File, request: Request, index: Sequence[str] = ()
) -> Iterator[Table]:
    keys = [
        typed_if_all(pl.Series([key], dtype=pl.String)).alias(name)
        for name, key in file.partition.items()
        if name not in source.types
    ]
    names, frames = source.read(request, keys, index, only_numbers=True)
    may_have_gaps, start = {*names.numbers(request.kind), *(names.columns or ())}, 0
    for frame in frames:
        if file.gaps:
            frame = pl.DataFrame(
                [with_gaps(x, file) if x.name in may_have_gaps else x for x in frame]
            )
        table = PolarsTable(frame, request.kind, names)
        table.origin, start = (str(file), start), start + len(frame)
        table.share = start / max(n_rows, 1)
        yield table


def _scanned(
    scan: pl.LazyFrame, file: File, request: Request, index: Sequence[str]
) -> Iterator[Table]:
    n_rows = scan.select(pl.len()).collect().item()
    return _tables(_sliced(scan, request.keep), n_rows, file, request, index)


def read_parquet(path: str, file: File, request: Request) -> Iterator[Table]:
    path = os.path.abspath(path)  # With no globbing, Polars takes it for no URL or pattern.
    with _readable("Parquet"):
        metadata = pl.read_parquet_metadata(path)
        index = stored_index(metadata.get("pandas", "").encode())
        if _has_odd_zone(base64.b64decode(metadata.get("ARROW:schema", ""))):
            import pyarrow.dataset  # Polars cannot open the file, even for its other columns.

            dataset = pyarrow.dataset.dataset(path)
            source = lazy_frames.of_dataset(dataset)
            yield from _tables(source, dataset.count_rows(), file, request, index)
        else:
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            yield from _scanned(scan, file, request, index)


def read_arrow(path: str, file: File, request: Request) -> Iterator[Table]:
    """Feather, or else Arrow's stream format, which is read whole."""
    with _readable("Arrow"), open(path, "rb") as stream:
        if (start := stream.read(1 << 20)).startswith(b"ARROW1"):
            scan = pl.scan_ipc(os.path.abspath(path), glob=False, hive_partitioning=False)
        elif (whole := Path(path).read_bytes()).endswith(b"\xff" * 4 + bytes(4)):
            scan = pl.read_ipc_stream(whole).lazy()
        else:
            raise InputError("this is not a whole Arrow file")
        yield from _scanned(scan, file, request, stored_index(start))


def read_npy(path: str, file: File, request: Request) -> Iterator[Table]:
    """Its columns are x0, x1, ... where names are asked for."""

    def mapped() -> np.ndarray:
        """A new map for each batch, so that the old pages can go."""
        try:
            array = np.atleast_1d(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, SyntaxError, OverflowError) as error:
            raise InputError(f"this is not a whole .npy file of numbers or text: {error}") from None
        return array[:, None] if array.ndim == 1 and not array.dtype.names else array

    whole = mapped()
    step = lazy_frames.BATCH_BYTES // max(8 * whole[:1].size, whole[:1].nbytes, 1)
    for rows in slices(len(whole), step) or [slice(0, 0)]:
        block = mapped()[rows].astype(whole.dtype.newbyteorder("="), subok=False)
        table: Table
        if whole.ndim <= 2 and (whole.dtype.names or request.hints() or file.gaps):
            frame = as_polars(
                block if block.dtype.names else {f"x{j}": x for j, x in enumerate(block.T)}
            )
            (table,) = _tables(_sliced(frame.lazy(), keep=False), 0, file, request)
            request = request._replace(known=request.known._replace(columns=table.names.columns))
        else:
            table = ArrayTable(block, request)
        table.origin, table.share = (str(file), rows.start), rows.stop / max(len(whole), 1)
        yield table
