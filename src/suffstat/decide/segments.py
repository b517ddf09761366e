"""Which of a summary's groups are the arms of one comparison, and which is their control."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from suffstat._types import Array, Notes
from suffstat.errors import InputError, UndefinedError, UnknownGroupError, listing
from suffstat.keys.codes import encode_rows
from suffstat.summaries.keyed import KeyedSummary
from suffstat.summaries.names import Name, match

if TYPE_CHECKING:
    import polars as pl

MOST_ARMS = 500
MOST_GROUPS = 10_000
NO_KEY = "its key is missing, so it is left out"
OneOrMore = Name | Sequence[Name]


def listed_names(given: OneOrMore | None, word: str) -> tuple[Name, ...]:
    """The columns that the argument `word` names."""
    if given is None:
        return ()
    names = tuple(given) if np.iterable(given) and not isinstance(given, str) else (given,)
    if len(names) > 10_000 or not all(isinstance(name, str | int) for name in names):
        raise InputError(f"{word}= takes the names of columns")
    return names


class Comparison(NamedTuple):
    """Columns with a value for each arm, and a remark on them all."""

    columns: dict[str, Array]
    remark: str = ""


class Layout(NamedTuple):
    """Each group is one arm within one segment."""

    segment: Array  # Of each group, numbered from 0.
    arm: Array  # Of each group, as a position in `arms`.
    arms: KeyedSummary[Any]  # Added up over the segments.
    control: int | None = None  # A position in `arms`.

    @classmethod
    def of(cls, keyed: KeyedSummary[Any], within: Sequence[Name]) -> Layout:
        """The keys that `within` names tell the segment, and the others the arm."""
        keys = keyed.keys
        assert keys is not None
        if not within:
            return cls(np.zeros(len(keys), dtype=np.intp), np.arange(len(keys)), keyed)
        from suffstat.keys.matching import find

        names = [str(name) for name in match([str(name) for name in within], keys.columns)]
        others = [j for j, name in enumerate(keys.columns) if name not in names]
        if not others:
            raise InputError(
                f"within= must leave a key for the arms; the keys are {listing(keys.columns)}"
            )
        arms = keyed.rollup([keys.columns[j] for j in others])
        assert arms.keys is not None
        codes = encode_rows({name: keys.get_column(name) for name in names}).positions()
        return cls(np.unique(codes, return_inverse=True)[1], find(keys[:, others], arms.keys), arms)

    @property
    def arm_keys(self) -> pl.DataFrame:
        assert self.arms.keys is not None
        return self.arms.keys

    @property
    def n_segments(self) -> int:
        return int(self.segment.max()) + 1

    def position(self, key: object) -> int:
        """Where in `arms` the arm with this key is."""
        if (position := self.arms.position(key)) is None:
            known = (row[0] if len(row) == 1 else row for row in self.arm_keys.iter_rows())
            key = key[0] if isinstance(key, tuple) and len(key) == 1 else key
            message = f"there is no group {key!r}; the arms are {listing(known, 6)}"
            if self.arm_keys.width > 1 and not isinstance(key, tuple | list):
                message += "; if a key names segments, pass it as within= (--within)"
            raise UnknownGroupError(message)
        return position

    @property
    def is_arm(self) -> Array:
        """For each of `arms`. Rows with no key are strays, unless they are named as the control."""
        has_gap = np.logical_or.reduce([column.is_null().to_numpy() for column in self.arm_keys])
        return ~has_gap | (np.arange(len(has_gap)) == self.control)

    def total(self, values: Array) -> Array:
        """For each group, the sum of `values` over its segment."""
        sums = np.zeros((self.n_segments, *values.shape[1:]))
        np.add.at(sums, self.segment, values)
        return sums[self.segment]

    def of_control(self, values: Array) -> Array:
        """For each group, the value of its segment's control; NaN where there is none."""
        found = np.full(self.n_segments, np.nan)
        found[self.segment[self.arm == self.control]] = values[self.arm == self.control]
        return found[self.segment]

    def check_size(self, advice: str) -> None:
        """Refuse more comparing than could be waited for."""
        if (arms := len(self.arm_keys)) > MOST_ARMS:
            raise InputError(f"at most {MOST_ARMS} arms can be compared, not {arms:,}; {advice}")
        if (groups := len(self.arm)) > MOST_GROUPS:
            raise InputError(
                f"the segments may have at most {MOST_GROUPS:,} arms in all, not {groups:,}"
            )


def compare_each(
    layout: Layout,
    usable: Array,
    names: Sequence[str],
    compare: Callable[[Array, int | None], Comparison],
) -> tuple[dict[str, Array], Notes]:
    """The columns `names` for all groups, from compare(a segment's groups, its control's place)."""
    columns = {name: np.full(len(usable), np.nan) for name in names}
    remarks = np.full(len(usable), "", dtype=object)
    for segment in np.unique(layout.segment[usable]):
        members = np.flatnonzero(usable & (layout.segment == segment))
        controls = np.flatnonzero(layout.arm[members] == layout.control)
        if len(members) < 2:
            remarks[members] = "there is no other arm to compare it with"
            continue
        try:
            found, remark = compare(members, int(controls[0]) if len(controls) else None)
        except UndefinedError as error:
            found, remark = {}, str(error)
        if layout.control is not None and not len(controls):
            remark = "there is no control to compare it with"
        remarks[members] = remark
        for name, values in found.items():
            columns[name][members] = values
    return columns, [(remarks == text, text) for text in sorted(set(remarks) - {""})]
