"""Small tables of files, end to end: each table has a cost for each of its groups."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

import polars as pl

from suffstat.io.files.text.text_table import TextTable
from suffstat.io.memory import lazy_frames
from suffstat.io.memory.frames import PolarsTable
from suffstat.io.request import Kind
from suffstat.io.tables import Table

_BATCH_CELLS, _BATCH_BYTES, _BATCH_PARTS = 3 << 20, 48 << 20, 1 << 10


class JoinedTable(PolarsTable):
    def __init__(self, parts: list[PolarsTable], kind: Kind) -> None:
        self._parts = parts
        super().__init__(pl.concat([x.frame for x in parts], rechunk=False), kind, parts[0].names)

    def place(self, row: int) -> str | None:
        starts = [0, *accumulate(part.n_rows for part in self._parts)]
        return self._parts[at := bisect_right(starts, row) - 1].place(row - starts[at])

    def cleaned(self, labels: pl.Series, are_keys: bool) -> pl.Series:
        return self._parts[0].cleaned(labels, are_keys)


def _form(table: Table) -> object:
    """What tables must share to be joined; None for one that cannot be."""
    if not isinstance(table, PolarsTable):
        return None
    gaps = [table.file.gaps] if isinstance(table, TextTable) else []
    return table.names, table.frame.columns, table.frame.dtypes, gaps


def _fill(table: PolarsTable) -> float:
    """The share of a batch that a table makes."""
    if isinstance(table, TextTable):
        return max(table.n_rows * table.frame.width / _BATCH_CELLS, table.size / _BATCH_BYTES)
    return lazy_frames.fill(table.frame)


def batched(tables: Iterable[Table], kind: Kind) -> Iterator[Table]:
    """Joined up to the size of a batch. The first stays small, for a caller that wants no more."""
    waiting: list[PolarsTable] = []
    told: set[str] = set()  # The spellings of gaps that this call has warned of.

    def flush() -> Iterator[Table]:
        if waiting:
            joined = JoinedTable(waiting.copy(), kind)
            waiting.clear()
            yield joined

    fill = 1.0
    for table in tables:
        if waiting and _form(table) != _form(waiting[0]):
            yield from flush()
        if not isinstance(table, PolarsTable):
            yield table
            continue
        if isinstance(table, TextTable):
            table.told = told
        waiting.append(table)
        if (fill := fill + max(_fill(table), 1 / _BATCH_PARTS)) >= 1:
            yield from flush()
            fill = 0.0
    yield from flush()
