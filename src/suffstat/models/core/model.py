"""The verbs of every model, written once."""

from __future__ import annotations

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Self,
    TypedDict,
    Unpack,
    overload,
)

import numpy as np

import suffstat
from suffstat._types import Array, Backend, Column, Data, Notes
from suffstat.errors import (
    InputError,
    NotFittedError,
    UndefinedError,
    UnknownGroupError,
    WrongTypeError,
    listing,
)
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.io.sources import is_dask
from suffstat.models.core import learning
from suffstat.models.core.observations import Observations
from suffstat.models.core.state import BLANK, State, result
from suffstat.runtime.arguments import checked_level, single
from suffstat.runtime.threads import run
from suffstat.summaries.keyed import KeyedSummary, S
from suffstat.summaries.names import BY, NO_NAMES, WEIGHTS, Name, Names, Role

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


class Totals(TypedDict, total=False):
    """What lies behind each count: a column's name, an array, or one number for every row."""

    trials: Column  # For BayesBernoulli.
    exposure: Column  # For BayesPoisson.


class TableColumns(NamedTuple):
    """The results that `table` shows. With `labels`, a group has a row for each label."""

    columns: Mapping[str, Any]  # Each broadcasts to (groups,) or (groups, labels).
    labels: Mapping[str, Sequence[Any]] = {}


class Model(ABC, Generic[S]):
    """Settings and a keyed summary. A subclass says what follows from the two."""

    parameters_type: ClassVar[Any] = None  # The NamedTuple type of `State.parameters`.
    missing_choices: ClassVar[tuple[str, ...]] = ("skip", "error")
    has_target: ClassVar[bool] = False  # Whether it learns to predict a column, `y`.
    _table_floats = 1 << 18  # A larger summary is tabled in blocks, on threads and in the cache.
    _gap_advice = ""  # The end of the warning about skipped rows.
    _state = BLANK
    missing: str

    # What a model provides.

    @property
    @abstractmethod
    def observations(self) -> Observations[S]:
        """What one row holds."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""

    @abstractmethod
    def _table_columns(self, level: float) -> TableColumns: ...

    @abstractmethod
    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Notes]:
        """What `score_table` adds to a batch, and the notes on its rows."""

    def _accept(self, summary: S) -> S:
        """A new summary, once it is checked against the settings."""
        return summary

    def _check_addable(self, merging: bool) -> None:
        """Raise if more data cannot be added to what the model has learned."""
        return

    def _assumptions(self) -> dict[str, Any]:
        """The settings that two models must share to be merged."""
        return self.settings

    def _described(self) -> dict[str, Any]:
        """What the repr shows before the counts."""
        return {name: value for name, value in self.settings.items() if value is not None}

    @property
    def counts_rows(self) -> bool:
        """Whether the results depend on the total weight, and not only on its shares."""
        return True

    def undefined(self) -> Notes:
        """The groups that have no answer, and why."""
        return [(self.summary.n == 0, "no usable rows")]

    def _remarks(self) -> Notes:
        """Notes on groups that do have an answer."""
        return []

    # Learning.

    def _roles(self, by: Column, weights: Column, totals: Mapping[str, Any]) -> dict[Role, Column]:
        given = {BY: by, WEIGHTS: weights}
        for word, value in totals.items():
            if (role := self.observations.totals) is None or word != role.word:
                raise WrongTypeError(f"{word}= does not apply to a {type(self).__name__}")
            given[role] = value
        return {role: value for role, value in given.items() if value is not None}

    def fit(
        self,
        data: Data,
        *,
        columns: Column = None,
        by: Column = None,
        weights: Column = None,
        **totals: Unpack[Totals],
    ) -> Self:
        """Start afresh from `data`: an array, list, frame, path, iterator of those, or summary.

        columns: the names of the values.
        by: the keys of groups, as names or as arrays as long as the data.
        weights: frequencies, as a name or an array.
        trials, exposure: what lies behind each count, for the models of counts.
        """
        roles = self._roles(by, weights, totals)
        request = Request(self.observations.kind, columns, roles)
        return self._fit(Source(data, request, gap_advice=self._gap_advice))

    def _fit(self, source: Source) -> Self:
        self._state = State(learning.first_summary(self, source))
        return self

    def partial_fit(
        self,
        data: Data,
        *,
        columns: Column = None,
        by: Column = None,
        weights: Column = None,
        discount: float = 1.0,
        again: bool = False,
        **totals: Unpack[Totals],
    ) -> Self:
        """Add `data`. The arguments are those of `fit`; names that were given there are remembered.

        discount: below 1, first fade the older data of the groups in `data` by this factor.
        again: take a file even if the model has already taken it in.
        """
        roles = self._roles(by, weights, totals)
        return self._add(
            data, Request(self.observations.kind, columns, roles, self.names), discount, again
        )

    def _add(self, data: Data, request: Request, discount: float, again: bool) -> Self:
        fade = 1.0 if discount == 1 else single(discount, "discount", "above 0 and at most 1")
        self._check_addable(merging=False)
        taken_in = () if again or not self.keyed else self.keyed.files
        return self._add_source(Source(data, request, taken_in, self._gap_advice), fade)

    def _add_source(self, source: Source, fade: float) -> Self:
        if (newer := learning.summary_of(self, source)) is not None:
            self._state = State(learning.added(self, newer, fade))
        return self

    def merge(self, other: Self, *, again: bool = False) -> Self:
        """A new model, as if fitted on the data of this and `other`. The prior counts once.

        again: merge them even if they have taken in the same file.
        """
        if type(other) is not type(self):
            raise InputError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        learning.check_same_settings(self._assumptions(), other._assumptions())
        for model in (self, other):
            model._check_addable(merging=True)
        if other.keyed is None:
            return copy.copy(self)
        return self._with(State(learning.merged(self, other.keyed, again)))

    def _with(self, state: State) -> Self:
        model = copy.copy(self)
        model._state = state
        return model

    def rollup(self, by: Name | Sequence[Name] = ()) -> Self:
        """The same model over fewer keys: those that `by` names, or none."""
        keyed = self._fitted.rollup([by] if isinstance(by, str | int) else by)
        self._accept(keyed.prototype)
        return self._with(State(keyed))

    # What it has learned.

    @property
    def keyed(self) -> KeyedSummary[S] | None:
        """The summary with its keys, names and files; None before any data."""
        return self._state.keyed

    @property
    def _fitted(self) -> KeyedSummary[S]:
        if self._state.keyed is None:
            raise NotFittedError(f"this {type(self).__name__} has seen no data; call fit first")
        return self._state.keyed

    @property
    def names(self) -> Names:
        """The columns that the model remembers."""
        return self._state.names

    @property
    def files(self) -> list[str]:
        """The names of the files that it has taken in, oldest first; of very many, the latest."""
        return [seen.name for seen in self.keyed.files] if self.keyed else []

    @property
    def summary(self) -> S:
        """The immutable summary of all the data, with a row for each of `groups`."""
        return self._fitted.summary

    @property
    def n(self) -> Array:
        """The total weight of the rows used; for each group, if there are groups."""
        return self.summary.n if self.keyed else np.zeros(())[()]

    @property
    def n_missing(self) -> Array:
        """The number of rows skipped for a gap; for each group, if there are groups."""
        return self.summary.n_missing if self.keyed else np.zeros((), np.int64)[()]

    @property
    def group_keys(self) -> pl.DataFrame | None:
        """The keys as a frame, with a row for each of `groups`; None without groups."""
        return None if self._state.keyed is None else self._state.keyed.keys

    @property
    def groups(self) -> list[Any] | None:
        """The keys in order, as tuples if there are several; None without groups."""
        if (keys := self.group_keys) is None:
            return None
        return keys.rows() if keys.width > 1 else keys.to_series().to_list()

    def position(self, key: Any) -> int:
        """Where among `groups` the group with this `key` is."""
        if (position := self.keyed.position(key) if self.keyed else None) is None:
            known = (
                f"the groups are {listing(self.groups, 6)}" if self.groups else "the model has none"
            )
            raise UnknownGroupError(f"there is no group {key!r}; {known}")
        return position

    def __contains__(self, key: Any) -> bool:
        return self.keyed is not None and self.keyed.position(key) is not None

    __iter__ = None  # Or Python would iterate by trying the keys 0, 1, 2, ...

    def __getitem__(self, key: Any) -> Self:
        """One group, as a model without groups."""
        return self._part(self.position(key))

    def _part(self, groups: int | slice) -> Self:
        return self._with(State(self._fitted.part(groups)))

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
        """How the model reads new rows: by the names given, or else by those that it remembers."""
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

    def _scored(self, batch: Batch) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        from suffstat.models.core.result_frames import scored_rows

        return scored_rows(batch.original(), *self._score_columns(batch))

    def score_frames(
        self, data: Data, request: Request
    ) -> Iterator[tuple[pl.DataFrame, dict[str, pl.Series]]]:
        """`score_table` a batch at a time, each with its scores by their usual names."""
        return Source(data, request).frames(self._scored)

    @overload
    def score_table(
        self,
        data: Data,
        *,
        columns: Column = ...,
        by: Column = ...,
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
        backend: Backend,
        **totals: Unpack[Totals],
    ) -> Any: ...
    def score_table(
        self,
        data: Data,
        *,
        columns: Column = None,
        by: Column = None,
        backend: Backend = "polars",
        **totals: Unpack[Totals],
    ) -> Any:
        """The rows of `data` with all their columns, their scores, and a note on any lack.

        `columns`, `by` and the totals are as in `fit`, and `backend` as in `table`.
        """
        return self._score_table(data, self.request(columns, by, **totals), backend)

    def _score_table(self, data: Data, request: Request, backend: Backend) -> Any:
        from suffstat.models.core.result_frames import exported

        model = self._pinned(data)
        frame = Source(data, request).map_frames(lambda batch: model._scored(batch)[0])
        return frame if is_dask(data) else exported(frame, backend)

    # Showing and keeping it.

    def plot(self, ax: Any = None, **options: Any) -> Figure:
        """The natural picture of this model, on the axes `ax`; see `suffstat.plot.model`."""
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
