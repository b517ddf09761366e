"""The half of every model that takes in data and holds what was learned, group by group."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Self,
    TypedDict,
    Unpack,
)

import numpy as np

from suffstat._types import Array, Column, Data
from suffstat.errors import (
    InputError,
    NotFittedError,
    UnknownGroupError,
    WrongTypeError,
    listing,
)
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.models.core import learning
from suffstat.models.core.observations import Observations
from suffstat.models.core.state import BLANK, State
from suffstat.runtime.arguments import single
from suffstat.summaries.keyed import KeyedSummary, S
from suffstat.summaries.names import BY, WEIGHTS, Name, Names, Role

if TYPE_CHECKING:
    import polars as pl


class Totals(TypedDict, total=False):
    """What lies behind each count: a column's name, an array, or one number for every row."""

    trials: Column  # For BayesBernoulli.
    exposure: Column  # For BayesPoisson.


class Learner(ABC, Generic[S]):
    """Settings and a keyed summary, and the verbs that change the summary."""

    parameters_type: ClassVar[Any] = None  # The NamedTuple type of `State.parameters`.
    missing_choices: ClassVar[tuple[str, ...]] = ("skip", "error")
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

    def _accept(self, summary: S) -> S:
        """A new summary, once it is checked against the settings."""
        return summary

    def _check_addable(self, merging: bool) -> None:
        """Raise if more data cannot be added to what the model has learned."""
        return

    def _assumptions(self) -> dict[str, Any]:
        """The settings that two models must share to be merged."""
        return self.settings

    @property
    def counts_rows(self) -> bool:
        """Whether the results depend on the total weight, and not only on its shares."""
        return True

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
        totals: `trials=` or `exposure=`, which lie behind each count in the models of counts.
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
        """Add `data`. Names that were given to `fit` are remembered.

        columns, by, weights, totals: as in `fit`.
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
