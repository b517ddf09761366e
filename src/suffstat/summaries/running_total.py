"""A running total of summaries, whose groups are matched by key only now and then."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from suffstat.summaries.summary import Addend

if TYPE_CHECKING:
    import polars as pl

_MOST_RECENT = 1024
_RECENT_FLOATS = 1 << 19


class Entry(NamedTuple):
    """A summary, the keys of its groups, and the discount that it puts on their older data."""

    summary: Any  # Of one type throughout a total.
    keys: pl.DataFrame | None = None
    fade: float = 1.0


def _added(entries: tuple[Entry, ...]) -> Entry:
    first = entries[0]
    if len(entries) == 1:
        return first
    if first.keys is None:
        return Entry(sum(entry.summary for entry in entries))
    from suffstat.keys.matching import align

    keys, places = align([entry.keys for entry in entries if entry.keys is not None])
    addends = [Addend(e.summary, at, e.fade) for e, at in zip(entries, places, strict=True)]
    return Entry(first.summary.total(addends, len(keys)), keys)


class RunningTotal:
    """A settled total, and recent additions that are kept apart from it for a while.

    Without groups, that keeps the rounding of a million small updates from piling up. With them,
    it makes the cost of an update follow the batch rather than the whole model.
    """

    __slots__ = ("_entries", "_floats", "_recent", "_total")

    def __init__(self, entries: tuple[Entry, ...], recent: int = 0, floats: int = 0) -> None:
        self._entries, self._recent, self._floats = entries, recent, floats
        self._total: Entry | None = None

    @classmethod
    def of_total(cls, entry: Entry) -> RunningTotal:
        """For an entry whose keys are known to be in order."""
        running = cls((entry,))
        running._total = entry
        return running

    @property
    def first(self) -> Entry:
        """An entry with the shape of all the others, at no cost."""
        return self._entries[0]

    def plus(self, entry: Entry) -> RunningTotal:
        entries: tuple[Entry, ...]
        if entry.keys is None:
            if entry.fade != 1:
                return RunningTotal(
                    (Entry(self.total.summary.discount(entry.fade) + entry.summary),)
                )
            settled, *recent = self._entries
            entries, floats = (settled, _added((*recent, entry))), 0
        else:
            base = self if self._total is None else RunningTotal((self._total,))
            is_alike = base.first.keys is not None and base.first.keys.dtypes == entry.keys.dtypes
            was_safe = len(base._entries) > 1 or base.first.summary.adds_safely
            if not (is_alike and was_safe and entry.summary.adds_safely):
                return RunningTotal((_added((*base._entries, entry)),))  # An error cannot wait.
            entries, floats = (*base._entries, entry), base._floats + entry.summary.size
        room = max(entries[0].summary.size, _RECENT_FLOATS)
        if self._recent >= _MOST_RECENT or floats >= room:
            return RunningTotal((_added(entries),))
        return RunningTotal(entries, self._recent + 1, floats)

    def settled(self) -> RunningTotal:
        """The same total, as one entry."""
        return (
            self
            if len(self._entries) == 1
            else RunningTotal((self._total or _added(self._entries),))
        )

    @property
    def total(self) -> Entry:
        """The total, with its groups in order of their keys."""
        if self._total is None:
            summary, keys, _ = _added(self._entries)
            if keys is not None:
                from suffstat.keys.ordering import key_order
                from suffstat.runtime.polars_pool import rows_of

                order = key_order(keys)
                if (order != np.arange(len(order))).any():
                    summary, keys = summary[order], rows_of(keys, order)
                self._entries = (Entry(summary, keys),)  # The same total, in less memory.
            self._total = Entry(summary, keys)
        return self._total
