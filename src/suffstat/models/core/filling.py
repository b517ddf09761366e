"""Rows with gaps under a model of several Normal columns: filling them, and scoring them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Column, Data
from suffstat.distributions.elliptical import Elliptical, as_mapping
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.errors import InputError, listing
from suffstat.io.batch import Batch
from suffstat.io.batching import read
from suffstat.io.memory.columns import item_of
from suffstat.io.memory.lazy_frames import lazy_library
from suffstat.io.memory.sparse_table import is_sparse
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.io.sources import is_dask
from suffstat.keys.pandas_labels import is_pandas
from suffstat.linalg.imputation import Extras, fill, imputed, row_blocks
from suffstat.models.core.model import Model
from suffstat.models.core.observations import VECTORS, Formula, distance, log_density, tail_area
from suffstat.runtime.threads import run_blas
from suffstat.special.log_gamma import LOG_2PI
from suffstat.special.tails import gamma_area
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import Name, match

if TYPE_CHECKING:
    import polars as pl

Joint = TypeVar("Joint", bound=Elliptical)


def _stacked(normal: Elliptical, precision: Array | None = None) -> tuple[Array, Array]:
    precision = normal._precision if precision is None else precision
    return normal.centre.reshape(-1, normal.dim), precision.reshape(-1, normal.dim, normal.dim)


def filled(
    normal: Elliptical, values: Array, groups: Array | None, precision: Array | None = None
) -> Array:
    """The rows, with each gap filled by its mean given the rest of its row."""
    return imputed(values, *_stacked(normal, precision), groups)


def column_positions(model: Model[Moments], dim: int, wanted: Iterable[Name]) -> list[int]:
    """Of columns given by name, or by position if the model has no such names."""
    names, wanted = list(model.names.columns or model.variables(dim)), list(wanted)
    are_positions = all(isinstance(x, int | np.integer) and x not in names for x in wanted)
    if are_positions and all(-dim <= int(x) < dim for x in wanted):
        return [int(x) % dim for x in wanted]
    return [names.index(name) for name in match(wanted, names)]


def conditioned(model: Model[Moments], joint: Joint, values: Mapping[Any, ArrayLike]) -> Joint:
    given = as_mapping(values)
    at = column_positions(model, joint.dim, given)
    if len(set(at)) < len(at):
        raise InputError(f"a column is given twice in {listing(given)}")
    return joint.condition(dict(zip(at, given.values(), strict=True)))


def rows_with_gaps(scores: Array, dim: int) -> list[Array]:
    """The numbers of the rows that have no score, in blocks."""
    blocks = (
        rows.start + np.flatnonzero(np.isnan(scores[rows])) for rows in row_blocks(len(scores), dim)
    )
    return [rows for rows in blocks if len(rows)]


def score_gaps(
    normal: MultivariateNormal, formula: Formula, values: Array, groups: Array | None, out: Array
) -> None:
    """Where `out` is NaN, write the formula under the distribution of the cells that the row has.

    Their distance is that of the filled row, and their ln|Σ| is ln|Σ| + ln|Λ[gaps, gaps]|.
    """
    means, precisions = _stacked(normal)

    def work(at: Array) -> None:
        rows, ids = np.array(values[at], float, order="C"), None if groups is None else groups[at]
        gaps, logs = np.isnan(rows).sum(axis=1), np.zeros(len(rows))
        fill(rows, means, precisions, ids, Extras(log_determinants=logs))
        whole = distance if formula is tail_area else formula
        scores = VECTORS.score(normal, whole, Batch(rows, len(rows), 2), ids)
        if formula is log_density:
            scores += (gaps * LOG_2PI - logs) / 2
        elif formula is tail_area:
            scores = gamma_area((normal.dim - gaps) / 2, scores**2 / 2, upper=True)
        out[at] = np.where(gaps < normal.dim, scores, np.nan)

    run_blas(work, rows_with_gaps(out, normal.dim))


def oddest_cells(normal: MultivariateNormal, values: Array, groups: Array | None) -> Array:
    """Of each row with a gap, the column that its others predict worst. NaN for other rows."""
    (means, precisions), found = _stacked(normal), np.full(len(values), np.nan)
    for rows in row_blocks(*values.shape):
        block, ids = (
            np.array(values[rows], float, order="C"),
            None if groups is None else groups[rows],
        )
        fill(block, means, precisions, ids, Extras(oddest=found[rows]))
    return found


def _spent_lists(header: Any, columns: dict[Name, Any]) -> list[str]:
    """The columns of lists whose items are among `columns`."""
    items = (item_of(str(name)) for name in columns if name not in header)
    return list({item[1] for item in items if item})


def _polars_with(frame: pl.DataFrame, columns: dict[Name, Array]) -> pl.DataFrame:
    from suffstat.models.core.result_frames import numbers

    frame = frame.drop(_spent_lists(frame.columns, columns))
    return frame.with_columns(numbers(x).alias(str(name)) for name, x in columns.items())


def _frame_with(frame: Any, columns: dict[Name, Array]) -> Any:
    """A pandas, Polars or Arrow frame with these columns in place of its own."""
    if is_pandas(frame):
        import pandas as pd

        frame = frame.drop(columns=_spent_lists(frame.columns, columns))
        for name, values in columns.items():
            frame[name] = pd.Series(values, frame.index, copy=False)
        return frame
    if not hasattr(frame, "column_names"):
        return _polars_with(frame, columns)
    import pyarrow as pa

    frame = frame.drop_columns(_spent_lists(frame.column_names, columns))
    for name, values in columns.items():
        at, column = frame.schema.get_field_index(name), pa.array(values, from_pandas=True)
        frame = frame.append_column(name, column) if at < 0 else frame.set_column(at, name, column)
    return frame


def _is_frame(data: Data) -> bool:
    library = type(data).__module__.partition(".")[0]
    return len(getattr(data, "shape", ())) == 2 and (
        is_pandas(data) or library in ("polars", "pyarrow")
    )


class Filling(Model[Moments]):
    """A model that can fill gaps. A subclass gives `_filled`."""

    @abstractmethod
    def _filled(self, batch: Batch) -> Array:
        """A copy of the values, of which there are some, with their gaps filled."""

    def impute_batch(self, batch: Batch) -> Array:
        """`impute` as an array, for a `batch` that was read by the model's `request`."""
        if is_sparse(batch.values):
            raise InputError("impute gives dense rows; pass a sparse matrix as .toarray()")
        return self._filled(batch) if batch.n_rows else np.empty(batch.values.shape)

    def _filled_frame(self, batch: Batch) -> pl.DataFrame:
        rows = self.impute_batch(batch)
        names = batch.names.columns or [f"x{j}" for j in range(rows.shape[1])]
        return _polars_with(batch.original(), dict(zip(names, rows.T, strict=True)))

    def _in_frame(self, every_column: bool, frame: Any, request: Request) -> Any:
        """Without `every_column`, one that has no gap is left as it is, with its type."""
        columns: dict[Name, Array] = {}
        has_gaps: Any = every_column
        for batch in read(frame, request):
            with batch.locating():
                rows = self.impute_batch(batch)
            columns = columns or {name: np.empty(len(frame)) for name in batch.names.columns or ()}
            has_gaps = has_gaps | np.isnan(batch.values).any(axis=0)
            for column, values in zip(columns.values(), rows.T, strict=True):
                column[batch.rows] = values
        own = set(getattr(frame, "column_names", None) or frame.columns)
        changed = (x for x, gaps in zip(columns, has_gaps, strict=True) if gaps or x not in own)
        return _frame_with(frame, {name: columns[name] for name in changed})

    def impute(self, data: Data, *, columns: Column = None, by: Column = None) -> Any:
        """`data` with each gap filled by its mean given the rest of its row.

        A frame gives a frame of its own library, with its index and all its other columns.
        Anything else gives an array (n, d). The gaps of a group that has no answer stay.

        `columns` and `by` are as in `fit`.
        """
        request = self.request(columns, by)._replace(on_host=True)
        if type(data) is np.ndarray:
            return self._for_rows(data, request, Filling.impute_batch)
        if is_dask(data) and hasattr(data, "columns"):
            from suffstat.io.dask import map_partitions

            in_frame = partial(self._pinned(data)._in_frame, True)
            return map_partitions(data, request._replace(keep=True), in_frame)
        if lazy_library(data) == "polars":
            return Source(data, request).map_frames(self._filled_frame)
        if not is_dask(data) and _is_frame(data):
            return self._in_frame(False, data, request)
        return self._for_rows(data, request, Filling.impute_batch)

    def impute_frames(
        self, data: Data, *, columns: Column = None, by: Column = None
    ) -> Iterator[pl.DataFrame]:
        """`impute` a batch of `data` at a time, as Polars frames that have all its columns.

        `columns` and `by` are as in `fit`.
        """
        return Source(data, self.request(columns, by)).frames(self._filled_frame)
