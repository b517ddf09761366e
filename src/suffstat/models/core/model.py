"""The verbs of every model, written once: fit, partial_fit, merge, table and repr."""

from __future__ import annotations

import copy
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

import suffstat
from suffstat._types import Array
from suffstat.errors import InputError, NotFittedError, UndefinedError, UnknownGroupError, listing
from suffstat.io.batches import Batch
from suffstat.io.request import Kind, Names, Request, match
from suffstat.keys.key_arguments import key_table
from suffstat.keys.label_columns import as_labels
from suffstat.models.core.learning import gather
from suffstat.models.core.state import BLANK, State
from suffstat.runtime.arguments import checked_level, single
from suffstat.runtime.gaps import Gaps
from suffstat.runtime.threads import run
from suffstat.summaries.ledger import Entry, Ledger
from suffstat.summaries.moments import Moments
from suffstat.summaries.summary import Summary

if TYPE_CHECKING:
    import polars as pl

Missing = Literal["skip", "error"]
Backend = Literal["polars", "pandas", "pyarrow"]
Faults = list[tuple[Array, str]]  # Where there is no answer, and why; the first that holds is told.


class Model(ABC):
    """Settings and a summary. A subclass says what follows from the two."""

    _kind: ClassVar[Kind]
    _summary_type: ClassVar[type[Summary]] = Moments
    _table_floats = 1 << 18  # A larger summary is tabled in blocks, on threads and in the cache.
    _state = BLANK
    missing: Missing

    # What a model provides.

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""

    @abstractmethod
    def _columns(self, level: float) -> tuple[dict[str, Any], dict[str, Array]]:
        """For `table`: the labels of a group's rows, if it has several, and the results."""

    def _summarise(self, batch: Batch, gaps: Gaps) -> Any:
        return Moments.gather(batch.values, batch.weights, batch.keys, gaps)

    def _accept(self, summary: Any) -> Any:
        """A new summary as this model keeps it, once it is checked against the settings."""
        return summary

    def _assumptions(self) -> dict[str, Any]:
        """The settings that two models must share to be merged."""
        return self._settings()

    def _faults(self) -> Faults:
        return [(self.summary.n == 0, "no usable rows")]

    def _remarks(self) -> Faults:
        """Notes on groups that do have an answer."""
        return []

    # Learning.

    def fit(self, data: Any, *, columns: Any = None, by: Any = None, weights: Any = None) -> Self:
        """Start afresh from `data`: an array, list, frame, path, iterator of those, or summary.

        `columns`, `by` (the keys of groups) and `weights` (frequencies) name columns; the last
        two may instead be arrays as long as the data.
        """
        return self._fit(data, Request(self._kind, columns, by, weights))

    def partial_fit(
        self,
        data: Any,
        *,
        columns: Any = None,
        by: Any = None,
        weights: Any = None,
        discount: float = 1.0,
    ) -> Self:
        """Add `data`. A `discount` below 1 first fades the older data of the groups in it."""
        return self._add(
            data, Request(self._kind, columns, by, weights, None, self._state.names), discount
        )

    def _fit(self, data: Any, request: Request) -> Self:
        entry, names = gather(self, data, request)
        if entry is None or not entry.summary._has_rows():
            skipped = 0 if entry is None else np.sum(entry.summary.n_missing)
            if skipped:
                raise InputError(f"there is nothing to fit: all {skipped:,} rows have a gap")
            raise InputError("there is nothing to fit: there are no rows, or none with weight")
        self._state = State(Ledger((entry,)), names)
        return self

    def _add(self, data: Any, request: Request, discount: float) -> Self:
        fade = 1.0 if discount == 1 else single(discount, "discount", "above 0 and at most 1")
        self._check_summary()
        entry, names = gather(self, data, request)
        if entry is not None:
            if not isinstance(data, Summary):
                request.check_remembered(names)
            self._state = self._plus(Entry(entry.summary, entry.keys, fade), names, fade != 1)
        return self

    def _check_summary(self) -> None:
        """Raise if the summary does not hold all that the model was fitted on."""
        return

    def _check_width(self, width: int, dim: int) -> None:
        if width != dim:
            name = type(self).__name__
            raise InputError(
                f"X has {width} features, but {name} is expecting {dim} features as input"
            )

    def _plus(self, entry: Entry, names: Names, faded: bool) -> State:
        state = self._state
        if state.ledger is None:
            return State(Ledger((entry._replace(fade=1.0),)), names, faded and entry.fade == 1)
        widths = [
            0 if keys is None else keys.width for keys in (state.ledger.first.keys, entry.keys)
        ]
        if widths[0] != widths[1]:
            had, has = (
                f"{width} key{'s' * (width > 1)}" if width else "no groups" for width in widths
            )
            raise InputError(f"the model has {had}, but the new data has {has}; check by=")
        if isinstance(entry.summary, Moments):
            self._check_width(entry.summary.dim, state.ledger.first.summary.dim)
        if names != state.names:
            kept = {part: old for part, old in state.names._asdict().items() if old is not None}
            names = names._replace(**kept)
        return State(state.ledger.plus(entry), names, state.faded or faded)

    def merge(self, other: Self) -> Self:
        """A new model, as if fitted on the data of both. The prior counts once."""
        if type(other) is not type(self):
            raise InputError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        others = other._assumptions()
        for name, mine in self._assumptions().items():
            is_array = isinstance(mine, np.ndarray) or isinstance(others[name], np.ndarray)
            if not (np.array_equal(mine, others[name]) if is_array else mine == others[name]):
                found = f"{mine!r} and {others[name]!r}"
                raise InputError(f"cannot merge models that differ in {name}: {found}")
        for model in (self, other):
            model._check_summary()
            if model._state.given.keys() - {"spectrum"}:
                raise InputError("cannot merge a model with a parameter set by hand; fit it again")
        merged, theirs = copy.copy(self), other._state
        if theirs.ledger is not None:
            summary, keys, _ = theirs.ledger.settled().first
            if (order := self._order("columns", theirs.names.columns)) is not None:
                summary = summary._reordered(order)
            if (order := self._order("by", theirs.names.by)) is not None and keys is not None:
                keys = keys[:, order]
            merged._state = self._plus(
                Entry(self._accept(summary), keys), theirs.names, theirs.faded
            )
        return merged

    def _order(self, role: str, theirs: tuple[Any, ...] | None) -> list[int] | None:
        """Where this model's columns are among another's; None if they are in step."""
        mine = getattr(self._state.names, role)
        if mine is None or theirs is None or mine == theirs:
            return None
        try:
            order = [theirs.index(name) for name in match(mine, theirs)]
        except InputError:
            order = []
        if len(order) != len(theirs):
            raise InputError(
                f"cannot merge models that differ in {role}: {listing(mine)} and {listing(theirs)}"
            )
        return order if order != sorted(order) else None

    # What it has learned.

    @property
    def _total(self) -> Entry:
        if self._state.ledger is None:
            raise NotFittedError(f"this {type(self).__name__} has seen no data; call fit first")
        return self._state.ledger.total

    @property
    def summary(self) -> Any:
        """The immutable summary of all the data, with a row for each of `groups`."""
        return self._total.summary

    @property
    def n(self) -> Array:
        """The total weight of the rows used; for each group, if there are groups."""
        return self.summary.n if self._state.ledger else 0.0

    @property
    def n_missing(self) -> Array:
        """The number of rows skipped for a gap; for each group, if there are groups."""
        return self.summary.n_missing if self._state.ledger else 0

    @property
    def _keys(self) -> pl.DataFrame | None:
        return self._total.keys if self._state.ledger else None

    @property
    def groups(self) -> list[Any] | None:
        """The keys in order, as tuples if there are several; None without groups."""
        if (keys := self._keys) is None:
            return None
        return keys.rows() if keys.width > 1 else keys.to_series().to_list()

    def _position(self, key: Any) -> int | None:
        parts, keys = tuple(key) if isinstance(key, tuple | list) else (key,), self._keys
        if keys is None or len(parts) != keys.width:
            return None
        from suffstat.keys.matching import find, search

        if (position := search(parts, keys)) is not None:
            return position
        with suppress(InputError):  # It may be there in another type, such as a date for its text.
            wanted = key_table({f"{j}": as_labels(x) for j, x in enumerate(parts)}).labels
            if (position := int(find(wanted, keys)[0])) >= 0:
                return position
        return None

    def __contains__(self, key: Any) -> bool:
        return self._position(key) is not None

    __iter__ = None  # Or Python would iterate by trying the keys 0, 1, 2, ...

    def __getitem__(self, key: Any) -> Self:
        """One group, as a model without groups."""
        if (position := self._position(key)) is None:
            known = (
                f"the groups are {listing(self.groups, 6)}" if self.groups else "the model has none"
            )
            raise UnknownGroupError(f"there is no group {key!r}; {known}")
        return self._part(position)

    def _prepare_parts(self) -> None:
        """Work out, before threads ask for it, what the parts take from the whole."""
        return

    def _part(self, groups: int | slice) -> Self:
        model, state = copy.copy(self), self._state
        keys = self._keys[groups] if self._keys is not None and isinstance(groups, slice) else None
        names = state.names._replace(by=None) if keys is None else state.names
        model._state = State(Ledger.of_total(Entry(self.summary[groups], keys)), names, state.faded)
        return model

    def _answered(self) -> Array:
        """Which groups have an answer. Without groups, having none is an error."""
        defined: Array = np.True_
        for faulty, reason in self._faults():
            if self._keys is None and faulty:
                raise UndefinedError(reason)
            defined = defined & ~faulty
        return defined

    def _variables(self, dim: int) -> list[str]:
        return [str(name) for name in self._state.names.columns or (f"x{j}" for j in range(dim))]

    def table(self, level: float = 0.95, backend: Backend = "polars") -> Any:
        """The results as a frame, with intervals at `level`. A group with no answer is null."""
        from suffstat.models.core.report import exported
        from suffstat.runtime.polars_pool import stacked

        level = checked_level(level)
        size = 0 if self._keys is None else self.summary._state.size
        if size <= self._table_floats:
            return exported(self._table(level), backend)
        self._prepare_parts()
        blocks = self.summary._blocks(self._table_floats)
        return exported(
            stacked(run(lambda groups: self._part(groups)._table(level), blocks)), backend
        )

    def _table(self, level: float) -> pl.DataFrame:
        from suffstat.models.core.report import results_table

        labels, columns = self._columns(level)
        counts = {"n": self.n, "n_missing": self.n_missing}
        notes = [] if self._keys is None else [*self._faults(), *self._remarks()]
        return results_table(self._keys, labels, counts, columns, notes)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """The natural picture of this model: `suffstat.plot.model`, which lists the options."""
        return suffstat.plot.model(self, ax=ax, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, all or nothing. `suffstat.load` reads it."""
        from suffstat.models.core.saving import save

        save(self, path)

    def _repr_html_(self) -> str:
        from suffstat.models.core.report import as_html

        return as_html(self)

    def _described(self) -> dict[str, Any]:
        return {name: value for name, value in self._settings().items() if value is not None}

    def __repr__(self) -> str:
        from suffstat.distributions.distribution import shown

        parts = {
            name: shown(x) if isinstance(x, list | tuple | np.ndarray | float) else x
            for name, x in self._described().items()
        }
        if self._keys is not None:
            parts["groups"] = len(self._keys)
        parts["n"] = f"{np.sum(self.n):.15g}"
        if skipped := np.sum(self.n_missing):
            parts["n_missing"] = skipped
        return f"{type(self).__name__}({', '.join(f'{name}={x}' for name, x in parts.items())})"
