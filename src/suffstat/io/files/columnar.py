"""Files that say what type each column has: Parquet and NumPy's .npy."""

import os
from collections.abc import Iterator

import numpy as np
import polars as pl

from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.memory.array_table import ArrayTable
from suffstat.io.memory.frames import PolarsTable
from suffstat.io.request import Request
from suffstat.io.tables import Table
from suffstat.runtime.threads import slices

_PIECE_CELLS = 1 << 22


def _placed(table: Table, file: File, rows: slice, n_rows: int) -> Table:
    table.origin = str(file), rows.start
    table.share = rows.stop / max(n_rows, 1)
    return table


def read_parquet(file: File, request: Request) -> Iterator[Table]:
    # An absolute path and no globbing, so that Polars takes nothing for a URL or a pattern.
    scan = pl.scan_parquet(os.path.abspath(file.path), glob=False, hive_partitioning=False)
    try:
        schema, n_rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
        usable = [
            n
            for n, t in schema.items()
            if t.is_numeric() or (t == pl.Boolean and request.kind == "truth")
        ]
        names = request.resolve(schema.names(), numeric=usable)
        needed = set(names.used(request.kind))
        wanted = [pl.nth(j) for j, name in enumerate(schema) if request.keep or name in needed]
        for rows in slices(n_rows, _PIECE_CELLS // len(wanted)) or [slice(0, 0)]:
            frame = scan.select(wanted)[rows].collect()
            yield _placed(PolarsTable(frame, request.kind, names), file, rows, n_rows)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"this is not a readable Parquet file: {error}") from None


def _mapped(file: File) -> np.memmap:
    try:
        return np.lib.format.open_memmap(file.path, mode="r")
    except (ValueError, SyntaxError, OverflowError) as error:
        raise InputError(f"this is not a whole .npy file of numbers or text: {error}") from None


def read_npy(file: File, request: Request) -> Iterator[Table]:
    """Its columns are x0, x1, ... where names are asked for."""
    whole = np.atleast_1d(_mapped(file))
    named = whole.ndim <= 2 and (whole.dtype.names or request.hints())
    for rows in slices(len(whole), _PIECE_CELLS // max(whole[:1].size, 1)) or [slice(0, 0)]:
        piece = np.array(np.atleast_1d(_mapped(file))[rows])  # A new map, so the old pages can go.
        piece = piece[:, None] if piece.ndim == 1 and not piece.dtype.names else piece
        table: Table
        if named:
            fields = piece.dtype.names
            columns = (
                {name: piece[name] for name in fields}
                if fields
                else {f"x{j}": x for j, x in enumerate(piece.T)}
            )
            frame = pl.DataFrame(
                {n: x.astype(x.dtype.newbyteorder("=")) for n, x in columns.items()}
            )
            table = PolarsTable(frame, request.kind, request.resolve(frame.columns))
        else:
            table = ArrayTable(piece, request)
        yield _placed(table, file, rows, len(whole))
