"""Polars operations in the forms that do not use its thread pool.

That pool does not survive a fork: in the child, whatever waits on it waits for ever. Data in
memory is handled without it. Files need it, so there a dead pool is an error rather than a hang.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from operator import is_

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import SuffstatError
from suffstat.runtime import threads


def each_column(function: Callable[[pl.Series], pl.Series], frame: pl.DataFrame) -> pl.DataFrame:
    """`function` of each column; the very same frame, if none changes."""
    # They go in unnamed, because Polars takes a name such as "*" for a pattern.
    old = [column.alias("") for column in frame.get_columns()]
    new = list(map(function, old))
    return (
        frame
        if all(map(is_, old, new))
        else pl.DataFrame(dict(zip(frame.columns, new, strict=True)))
    )


def rows_of(frame: pl.DataFrame, rows: Array) -> pl.DataFrame:
    return each_column(lambda column: column[rows], frame)


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames of one schema, end to end."""
    return pl.DataFrame([pl.concat(columns) for columns in zip(*frames, strict=True)])


def sort_order(keys: pl.DataFrame) -> Array:
    """The rows in order of their values, nulls last."""
    if threads.forked:
        rows = [[(x is None, x) for x in row] for row in keys.rows()]
        return np.array(sorted(range(len(rows)), key=rows.__getitem__), dtype=np.intp)
    if keys.width == 1:
        return keys.to_series().alias("").arg_sort(nulls_last=True).to_numpy()
    keys = keys.rename({name: str(j) for j, name in enumerate(keys.columns)})
    return keys.select(pl.arg_sort_by(keys.columns, nulls_last=True)).to_series().to_numpy()


@cache
def _pool_answers(process: int) -> bool:
    probe = threading.Thread(target=pl.read_csv, args=(b"a\n1\n",), daemon=True)
    probe.start()
    probe.join(2)
    return not probe.is_alive()


def need_pool(what: str) -> None:
    """Refuse `what`, some work that uses the pool, if it would hang."""
    if threads.forked and not _pool_answers(threads.forked):
        raise SuffstatError(
            f"{what} needs Polars' threads, which do not survive a fork; "
            "start this process with multiprocessing's 'spawn' or 'forkserver' method"
        )
