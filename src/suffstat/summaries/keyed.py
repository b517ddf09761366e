"""A summary with all that gives it meaning: its groups' keys, its columns' names, its files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from suffstat.errors import InputError, listing
from suffstat.keys.codes import Codes, encode_rows
from suffstat.keys.key_arguments import key_table
from suffstat.keys.label_columns import as_labels
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import BY, NO_NAMES, Name, Names, match
from suffstat.summaries.running_total import Entry, RunningTotal
from suffstat.summaries.summary import Addend, Summary

if TYPE_CHECKING:
    import polars as pl

S = TypeVar("S", bound=Summary)
MOST_FILES = 10_000  # Beyond this, the oldest are forgotten.


class SeenFile(NamedTuple):
    """A file whose rows are in a summary. The numbers are CRC-32 checksums."""

    name: str
    size: int
    digest: int  # Of its bytes.
    head: int  # Of its first bytes, by which to find it again once it has grown.
    selection: int  # Of what was taken from it: a sheet, a column, or a partition's keys.


class KeyedSummary(Generic[S]):
    """Immutable. Two add by matching their groups' keys, whatever type each source gave them."""

    __slots__ = ("_running", "files", "names")

    def __init__(
        self, running: RunningTotal, names: Names = NO_NAMES, files: tuple[SeenFile, ...] = ()
    ) -> None:
        self._running, self.names, self.files = running, names, files

    @classmethod
    def of(
        cls,
        summary: S,
        keys: pl.DataFrame | None = None,
        names: Names = NO_NAMES,
        files: tuple[SeenFile, ...] = (),
    ) -> KeyedSummary[S]:
        """With a distinct key for each group, in any order."""
        return cls(RunningTotal((Entry(summary, keys),)), names, files)

    @classmethod
    def grouped(cls, summary: S, codes: Codes) -> KeyedSummary[S]:
        """With a coded key for each group. Groups that share a key are added."""
        from suffstat.runtime.polars_pool import rows_of

        places = codes.positions()
        total = summary.total([Addend(summary, places)], len(codes.labels))
        if len(used := np.flatnonzero(np.bincount(places))) == len(codes.labels):
            return cls.of(total, codes.labels)
        return cls.of(total[used], rows_of(codes.labels, used))

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyedSummary, (self._running.settled(), self.names, self.files)

    def described(self, names: Names, files: tuple[SeenFile, ...]) -> KeyedSummary[S]:
        """The same sums, under other names and from other files."""
        return KeyedSummary(self._running, names, files)

    def settled(self) -> KeyedSummary[S]:
        """With any additions that were put off now made."""
        running = self._running.settled()
        return self if running is self._running else KeyedSummary(running, self.names, self.files)

    @property
    def summary(self) -> S:
        """With a row for each of `keys`."""
        return self._running.total.summary

    @property
    def keys(self) -> pl.DataFrame | None:
        """A row for each group, in order; None without groups."""
        return self._running.total.keys

    @property
    def unsorted(self) -> Entry:
        """The summary and its keys in no particular order, which spares sorting the keys."""
        return self._running.settled().first

    @property
    def prototype(self) -> S:
        """A summary with the columns of the total, at no cost."""
        return self._running.first.summary

    @property
    def key_width(self) -> int:
        keys = self._running.first.keys
        return 0 if keys is None else keys.width

    def plus(self, newer: KeyedSummary[S], discount: float = 1.0) -> KeyedSummary[S]:
        """The sum, after the groups that `newer` has are faded by `discount`."""
        if self.key_width != newer.key_width:
            had, has = (
                f"{width} key{'s' * (width > 1)}" if width else "no groups"
                for width in (self.key_width, newer.key_width)
            )
            raise InputError(f"the model has {had}, but the new data has {has}; check by=")
        summary, keys, _ = newer.unsorted
        self.prototype.check_like(summary)
        files = self.files
        if newer.files:
            files = tuple(dict.fromkeys(files + newer.files))[-MOST_FILES:]
        running = self._running
        for entry in _fading(summary, keys, discount):
            running = running.plus(entry)
        return KeyedSummary(running, self.names.updated(newer.names), files)

    __add__ = plus

    def in_order_of(self, names: Names) -> KeyedSummary[S]:
        """With its columns and its keys in the order of these `names`."""
        summary, keys, _ = self.unsorted
        if (order := column_order("columns", names.columns, self.names.columns)) is not None:
            summary = summary.select(order)
        if (order := column_order("by", names.by, self.names.by)) is not None and keys is not None:
            keys = keys[:, order]
        return self.of(summary, keys, names.updated(self.names), self.files)

    def select(self: KeyedSummary[Moments], positions: Sequence[int]) -> KeyedSummary[Moments]:
        """The summary of some of the columns."""
        (summary, keys, _), columns = self.unsorted, self.names.columns
        names = self.names._replace(columns=columns and tuple(columns[j] for j in positions))
        return self.of(summary.select(positions), keys, names, self.files)

    def rollup(self, by: Sequence[Name]) -> KeyedSummary[S]:
        """The groups added up over every key but those that `by` names."""
        summary, keys, _ = self.unsorted
        if keys is None:
            raise InputError("the model has no groups to roll up")
        kept = [str(name) for name in match([str(name) for name in by], keys.columns)]
        if len(set(kept)) < len(kept):
            raise InputError(f"a key is named twice in {listing(kept)}")
        names = self.names.without(BY)
        if not kept:
            total = summary.total([Addend(summary, np.zeros(len(keys), dtype=np.intp))], 1)
            return self.of(total[0], None, names, self.files)
        if self.names.by:
            columns = tuple(self.names.by[keys.columns.index(name)] for name in kept)
            names = names._replace(roles={**names.roles, BY: columns})
        codes = encode_rows({name: keys.get_column(name) for name in kept})
        return self.grouped(summary, codes).described(names, self.files)

    def position(self, key: Any) -> int | None:
        """Where among `keys` a key is: one value, or a tuple with one for each column."""
        parts, keys = tuple(key) if isinstance(key, tuple | list) else (key,), self.keys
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

    def part(self, groups: int | slice) -> KeyedSummary[S]:
        """Some of the groups, or one as a summary without any. It holds no whole file."""
        keys = self.keys[groups] if self.keys is not None and isinstance(groups, slice) else None
        names = self.names.without(BY) if keys is None else self.names
        return KeyedSummary(RunningTotal.of_total(Entry(self.summary[groups], keys)), names)


def _fading(summary: Summary, keys: pl.DataFrame | None, discount: float) -> list[Entry]:
    """A group whose new rows are all gaps has nothing to put in place of its old ones."""
    if discount == 1 or (has_rows := summary.n > 0).all():
        return [Entry(summary, keys, discount)]
    if keys is None or not has_rows.any():
        return [Entry(summary, keys)]
    from suffstat.runtime.polars_pool import rows_of

    parts = zip(map(np.flatnonzero, (has_rows, ~has_rows)), (discount, 1.0), strict=True)
    return [Entry(summary[at], rows_of(keys, at), fade) for at, fade in parts]


def column_order(
    word: str, wanted: tuple[Name, ...] | None, found: tuple[Name, ...] | None
) -> list[int] | None:
    """Where the wanted columns are among those found; None if they are in step."""
    if wanted is None or found is None or wanted == found:
        return None
    try:
        order = [found.index(name) for name in match(wanted, found)]
    except InputError:
        order = []
    if len(order) != len(found):
        raise InputError(
            f"cannot merge models that differ in {word}: {listing(wanted)} and {listing(found)}"
        )
    return order if order != sorted(order) else None
