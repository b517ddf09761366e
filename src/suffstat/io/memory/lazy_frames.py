"""Tables that are computed on demand (Polars, Arrow datasets, DuckDB), a batch at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from suffstat.errors import InputError
from suffstat.io.memory.columns import ColumnType, arrow_index, choose_by_type, list_lengths
from suffstat.io.memory.frames import PolarsTable, first_value
from suffstat.io.request import Name, Names, Request
from suffstat.io.tables import Table

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa
    import pyarrow.dataset

BATCH_BYTES = 1 << 25
_LAZY_TYPES = {"polars": "LazyFrame", "duckdb": "DuckDBPyRelation", "pyarrow.dataset": "Dataset"}


def row_bytes(frame: pl.DataFrame) -> float:
    """Each cell counts for eight bytes at least, as it will once it is a float."""
    sizes = (column.estimated_size() / max(len(frame), 1) for column in frame)
    return sum(max(size, 8) for size in sizes)


def fill(frame: pl.DataFrame) -> float:
    """Frames are joined until this adds up to 1: half a batch, since the last may be large."""
    return 2 * row_bytes(frame) * len(frame) / BATCH_BYTES


def selected(scan: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    """By position, since Polars takes some names for patterns."""
    import polars as pl

    wanted = set(names)
    return scan.select(pl.nth([j for j, x in enumerate(scan.collect_schema()) if x in wanted]))


def _joined(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Small frames end to end, since each batch has a cost for each of its groups."""
    import polars as pl

    waiting, size = [], 0.0
    for frame in frames:
        waiting.append(frame)
        if (size := size + fill(frame)) > 0.5:  # The library's own reading ahead takes the rest.
            yield pl.concat(waiting, rechunk=False)
            waiting, size = [], 0.0
    if waiting:
        yield pl.concat(waiting, rechunk=False)


class LazySource(NamedTuple):
    types: Mapping[str, ColumnType]
    frames: Callable[[Sequence[str]], Iterable[pl.DataFrame]]  # Of these columns, in any number.

    def _first(self, name: Name) -> object:
        values = (first_value(frame.get_column(str(name))) for frame in self.frames([str(name)]))
        return next((value for value in values if value is not None), None)

    def read(
        self,
        request: Request,
        constants: Sequence[pl.Series] = (),
        hidden: Collection[Name] = (),
        only_numbers: bool = False,
    ) -> tuple[Names, Iterator[pl.DataFrame]]:
        """The columns that the call means, and one frame of them or more."""
        import polars as pl

        types: dict[Name, ColumnType] = {**self.types, **{x.name: x.dtype for x in constants}}  # type: ignore[dict-item]
        names = choose_by_type(request, types, self._first, hidden, None, only_numbers)
        used = {*names.used(request.kind), *list_lengths(names, types)}
        wanted = [x for x in self.types if request.keep or x in used] or list(self.types)[:1]

        def frames() -> Iterator[pl.DataFrame]:
            frame = None
            for frame in _joined(self.frames(wanted)):
                yield frame.hstack([key.new_from_index(0, len(frame)) for key in constants])
            if frame is None:
                kinds = {x: y if isinstance(y, pl.DataType) else pl.Null for x, y in types.items()}
                yield pl.DataFrame(schema=kinds)  # type: ignore[arg-type]

        return names, frames()


def _from_arrow(batch: pa.RecordBatch) -> pl.DataFrame:
    """Polars knows no time zone such as +05:30, so those instants are given in UTC."""
    import polars as pl
    import pyarrow as pa

    for j, field in enumerate(batch.schema):
        if pa.types.is_timestamp(field.type) and (field.type.tz or " ")[0] in "+-":
            in_utc = batch.column(j).cast(pa.timestamp(field.type.unit, "UTC"))
            batch = batch.set_column(j, field.name, in_utc)
    return pl.DataFrame(batch)


def of_dataset(dataset: pyarrow.dataset.Dataset) -> LazySource:
    import narwhals as nw
    import pyarrow.dataset as ds

    def frames(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        # Arrow reads ahead by a gigabyte and more, unless it is given one file at a time.
        options = {"columns": list(names), "batch_readahead": 0, "use_threads": False}
        if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
            options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(pre_buffer=False)
        try:
            scans = (x.to_batches(dataset.schema, **options) for x in dataset.get_fragments())
        except ValueError:  # A filtered dataset does not give up its files.
            scans = (x.to_batches(fragment_readahead=0, **options) for x in [dataset])
        return (_from_arrow(batch) for scan in scans for batch in scan)

    return LazySource(nw.from_native(dataset.schema.empty_table()).schema, frames)


def _of_relation(relation: Any) -> pl.LazyFrame:
    """With DuckDB's intervals as text: Polars cannot take a table that has one."""
    for name, kind in zip(relation.columns, relation.types, strict=True):
        if kind == "INTERVAL":
            quoted = '"{}"'.format(name.replace('"', '""'))
            relation = relation.project(f"* REPLACE ({quoted}::VARCHAR AS {quoted})")
    return relation.pl(lazy=True)


def lazy_library(data: object) -> str | None:
    """The module whose lazy table this is. None of them is imported to find out."""
    for module, kind in _LAZY_TYPES.items():
        if isinstance(data, getattr(sys.modules.get(module), kind, ())):
            return module
    return None


def lazy_tables(data: pl.LazyFrame | pyarrow.dataset.Dataset, request: Request) -> Iterator[Table]:
    from suffstat.runtime.polars_pool import need_pool

    need_pool("reading a lazy frame")
    if (library := lazy_library(data)) == "pyarrow.dataset":
        source = of_dataset(data)
    else:
        scan = _of_relation(data) if library == "duckdb" else data
        source = LazySource(
            scan.collect_schema(), lambda names: selected(scan, names).collect_batches(lazy=True)
        )
    if not source.types:
        raise InputError("the frame has no columns")
    names, frames = source.read(request, hidden=arrow_index(data))
    return (PolarsTable(frame, request.kind, names) for frame in frames)
