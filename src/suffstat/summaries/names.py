"""The parts that a table's columns play in a fit, and the names of the columns that played them."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from suffstat.errors import InputError, listing

Name: TypeAlias = str | int
# What a row's values are: several numbers; one number; one that may be spelled yes or no; a label.
Kind: TypeAlias = Literal["rows", "number", "truth", "label"]


class Role(NamedTuple):
    """A part that columns play beside the values. Any model may declare roles of its own.

    word: the keyword by which a user names the columns, or passes an array in their place.
    holds: how a batch has it. "numbers" is one column, as a vector. "keys" is one or more, coded
        together. "categories" is a dict of columns, each coded by itself, in which a gap is null.
        "raw" is one column as it came, a Series or a vector of integers.
    """

    word: str
    holds: Literal["numbers", "keys", "categories", "raw"]


BY = Role("by", "keys")
WEIGHTS = Role("weights", "numbers")
TRIALS = Role("trials", "numbers")
EXPOSURE = Role("exposure", "numbers")
TARGET = Role("y", "numbers")
TIME = Role("time", "raw")
CATEGORIES = Role("categories", "categories")


class Names(NamedTuple):
    """The columns of the values, and those of each role that was not played by an array."""

    columns: tuple[Name, ...] | None = None
    roles: Mapping[Role, tuple[Name, ...]] = {}
    reading: Mapping[str, Any] | None = None  # The options with which files were read.

    @property
    def by(self) -> tuple[Name, ...] | None:
        return self.roles.get(BY)

    def without(self, *roles: Role) -> "Names":
        kept = {role: names for role, names in self.roles.items() if role not in roles}
        return self._replace(roles=kept)

    def updated(self, newer: "Names") -> "Names":
        """These names, and those of `newer` where these have none. The newest options hold."""
        if newer == self:
            return self
        reading = self.reading if newer.reading is None else newer.reading
        return Names(self.columns or newer.columns, {**newer.roles, **self.roles}, reading)

    def numbers(self, kind: Kind) -> list[Name]:
        """The columns that must hold numbers, the values first."""
        others = [x for role, names in self.roles.items() if role.holds == "numbers" for x in names]
        return [*(() if kind == "label" else self.columns or ()), *others]

    def labels(self, kind: Kind) -> list[Name]:
        """The columns that are not read as numbers."""
        others = [x for role, names in self.roles.items() if role.holds != "numbers" for x in names]
        return [*others, *(self.columns or () if kind == "label" else ())]

    def used(self, kind: Kind) -> list[Name]:
        return list(dict.fromkeys([*self.numbers(kind), *self.labels(kind)]))


NO_NAMES = Names()


def folded(name: object) -> str:
    """A name without the differences that retyping a header brings."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def match(wanted: Sequence[Name], header: Sequence[Name]) -> tuple[Name, ...]:
    """The header's own spelling of each name. Case and spaces count only to break a tie."""
    exact = set(header)
    if len(exact) == len(header) and exact.issuperset(wanted):
        return tuple(wanted)
    alike: dict[str, list[Name]] = {}
    for name in header:
        alike.setdefault(folded(name), []).append(name)
    found = []
    for name in wanted:
        near = alike.get(folded(name), [])
        near = [other for other in near if other == name] or near
        if not near:
            raise InputError(f"there is no column {name!r}; the columns are {listing(header, 40)}")
        if len(near) > 1:
            raise InputError(f"{len(near)} columns are named {name!r}; rename all but one")
        found += near
    return tuple(found)
