"""The half of every model that gives results: its table, scores for new rows, its picture."""

from __future__ import annotations

import copy
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    Unpack,
    overload,
)

import numpy as np

import suffstat
from suffstat._types import Array, Backend, Column, Data, Notes
from suffstat.errors import (
    InputError,
    UndefinedError,
)
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.io.sources import is_dask
from suffstat.models.core.learner import Learner, Totals
from suffstat.models.core.state import result
from suffstat.runtime.arguments import checked_level
from suffstat.runtime.threads import run
from suffstat.summaries.keyed import S
from suffstat.summaries.names import NO_NAMES, WEIGHTS

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


__all__ = ["Model", "TableColumns", "Totals"]


class TableColumns(NamedTuple):
    """The results that `table` shows. With `labels`, a group has a row for each label."""

    columns: Mapping[str, Any]  # Each broadcasts to (groups,) or (groups, labels).
    labels: Mapping[str, Sequence[Any]] = {}


class Model(Learner[S]):
    """A subclass says what follows from its settings and its summary."""

    has_target: ClassVar[bool] = False  # Whether it learns to predict a column, `y`.
    _table_floats = 1 << 18  # A larger summary is tabled in blocks, on threads and in the cache.
    # What a model provides.

    @abstractmethod
    def _table_columns(self, level: float) -> TableColumns: ...

    @abstractmethod
    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Notes]:
        """What `score_table` adds to a batch, and the notes on its rows."""

    def _range_columns(self, batch: Batch, level: float) -> dict[str, Any]:
        """What `score_table` adds at a `level`: the values expected, and each row's `side`."""
        return {}

    def _described(self) -> dict[str, Any]:
        """What the repr shows before the counts."""
        return {name: value for name, value in self.settings.items() if value is not None}

    def undefined(self) -> Notes:
        """The groups that have no answer, and why."""
        return [(self.summary.n == 0, "no usable rows")]

    def _remarks(self) -> Notes:
        """Notes on groups that do have an answer."""
        return []

    # Results.

    def answered(self) -> Array:
        """Which groups have an answer. Without groups, having none is an error."""
        defined = np.array(True)
        for lacking, reason in self.undefined():
            if self.group_keys is None and lacking:
                raise UndefinedError(reason)
            defined = defined & ~lacking
        return defined

    def variables(self, dim: int) -> list[str]:
        """The names of the `dim` columns, or x0, x1, ... if they have none."""
        return [str(name) for name in self.names.columns or (f"x{j}" for j in range(dim))]

    @overload
    def table(self, level: float = ..., backend: Literal["polars"] = ...) -> pl.DataFrame: ...
    @overload
    def table(self, level: float = ..., backend: Backend = ...) -> Any: ...
    def table(self, level: float = 0.95, backend: Backend = "polars") -> Any:
        """The results as a frame of the `backend`, with intervals at `level`.

        A group with no answer is null, and its `note` says why.
        """
        from suffstat.models.core.result_frames import exported
        from suffstat.runtime.polars_pool import stacked

        level = checked_level(level)
        if self.group_keys is None or self.summary.size <= self._table_floats:
            return exported(self._table(level), backend)
        self._part(slice(0))  # What the parts take from the whole is worked out before threads ask.
        blocks = self.summary.blocks(self._table_floats)
        return exported(
            stacked(run(lambda groups: self._part(groups)._table(level), blocks)), backend
        )

    def _table(self, level: float) -> pl.DataFrame:
        from suffstat.models.core.result_frames import results_table

        columns, labels = self._table_columns(level)
        counts = {"n": self.n, "n_missing": self.n_missing}
        notes = [] if self.group_keys is None else [*self.undefined(), *self._remarks()]
        return results_table(self.group_keys, labels, counts, columns, notes)

    # New rows.

    @result
    def _plain_request(self) -> Request:
        known = self.names.without(WEIGHTS) if self.keyed or self.names.columns else NO_NAMES
        return Request(self.observations.kind, known=known)

    def request(
        self, columns: Column = None, by: Column = None, **totals: Unpack[Totals]
    ) -> Request:
        """How the model reads new rows: by these `columns`, `by` and `totals`, or as it was fit."""
        if columns is None and by is None and not totals:
            return self._plain_request
        return self._plain_request._replace(columns=columns, roles=self._roles(by, None, totals))

    def groups_of(self, batch: Batch) -> Array | None:
        """The position of each row's group in a `batch`, or −1 if the model has not seen it."""
        keys, codes = self.group_keys, batch.keys
        if keys is None and codes is None:
            return None
        if keys is None:
            raise InputError("by= was given, but the model has no groups")
        if codes is None or codes.labels.width != keys.width:
            raise InputError(
                f"the model has groups, so each row needs its key: pass by= for {keys.columns}"
            )
        from suffstat.keys.matching import find

        return find(codes.labels, keys).astype(np.int32)[codes.positions()]

    def _pinned(self, data: Data) -> Self:
        """A lazy result must be that of the model as it is now, whatever it is fitted on later."""
        return copy.copy(self) if type(data) is not np.ndarray and is_dask(data) else self

    def _for_rows(
        self, data: Data, request: Request, compute: Callable[[Self, Batch], Array]
    ) -> Array:
        """compute(model, batch) for all the rows."""
        return Source(data, request).map_rows(partial(compute, self._pinned(data)))

    def _scored(
        self, batch: Batch, level: float | None = None
    ) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        from suffstat.models.core.result_frames import scored_rows

        scores, notes = self._score_columns(batch)
        if level is not None:
            scores |= self._range_columns(batch, checked_level(level))
        return scored_rows(batch.original(), scores, notes)

    def score_frames(
        self, data: Data, request: Request, level: float | None = None
    ) -> Iterator[tuple[pl.DataFrame, dict[str, pl.Series]]]:
        """`score_table` of `data` at a `level`, a batch at a time, read as the `request` says.

        Each batch comes with its scores by their usual names.
        """
        return Source(data, request).frames(partial(self._scored, level=level))

    @overload
    def score_table(
        self,
        data: Data,
        *,
        columns: Column = ...,
        by: Column = ...,
        level: float | None = ...,
        backend: Literal["polars"] = ...,
        **totals: Unpack[Totals],
    ) -> pl.DataFrame: ...
    @overload
    def score_table(
        self,
        data: Data,
        *,
        columns: Column = ...,
        by: Column = ...,
        level: float | None = ...,
        backend: Backend,
        **totals: Unpack[Totals],
    ) -> Any: ...
    def score_table(
        self,
        data: Data,
        *,
        columns: Column = None,
        by: Column = None,
        level: float | None = None,
        backend: Backend = "polars",
        **totals: Unpack[Totals],
    ) -> Any:
        """The rows of `data` with all their columns, their scores, and a note on any lack.

        `columns`, `by` and the totals are as in `fit`, and `backend` as in `table`.
        level: for one number a row, add the value expected, and the range that holds this share.
        """
        return self._score_table(data, self.request(columns, by, **totals), backend, level)

    def _score_table(
        self, data: Data, request: Request, backend: Backend, level: float | None = None
    ) -> Any:
        from suffstat.models.core.result_frames import exported

        model = self._pinned(data)
        frame = Source(data, request).map_frames(lambda batch: model._scored(batch, level)[0])
        return frame if is_dask(data) else exported(frame, backend)

    # Showing and keeping it.

    def plot(self, ax: Any = None, **options: Any) -> Figure:
        """The natural picture of this model, on the axes `ax`, with `plot.model`'s `options`."""
        return suffstat.plot.model(self, ax=ax, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file at `path`, all or nothing. `suffstat.load` reads it."""
        from suffstat.models.core.saving import save

        save(self, path)

    def _repr_html_(self) -> str:
        from suffstat.models.core.result_frames import as_html

        return as_html(repr(self), self.table)

    def __repr__(self) -> str:
        from suffstat.distributions.distribution import shown

        parts = {
            name: shown(x) if isinstance(x, list | tuple | np.ndarray | float) else x
            for name, x in self._described().items()
        }
        if self.group_keys is not None:
            parts["groups"] = len(self.group_keys)
        parts["n"] = f"{np.sum(self.n):.15g}"
        if skipped := np.sum(self.n_missing):
            parts["n_missing"] = skipped
        return f"{type(self).__name__}({', '.join(f'{name}={x}' for name, x in parts.items())})"
