"""When two labels are the same category, and the order of categories."""

import re
from collections.abc import Hashable, Iterable, Sequence
from datetime import date, datetime, time
from numbers import Real
from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.keys.codes import Codes
from suffstat.runtime.arrays import is_missing

PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,18})$"
MISSING, UNKNOWN = -1, -2
_plain_integer = re.compile(PLAIN_INTEGER).fullmatch


def identity(label: Any) -> Hashable:
    """The text "7" is the integer 7, so that files and frames agree; "07" is not."""
    return int(label) if isinstance(label, str) and _plain_integer(label) else label


def plain(label: Any) -> Any:
    """A Python value; 3.0 becomes 3, since a gap turns a column of integers into floats."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


def declared(categories: Iterable[Any], name: str = "categories") -> tuple[Any, ...]:
    """A user's list of categories, checked."""
    if isinstance(categories, str) or not isinstance(categories, Iterable):
        raise InputError(f"{name} must be a list of labels, not {categories!r}")
    labels, seen = tuple(map(plain, categories)), set()
    for label in labels:
        if is_missing(label) or not isinstance(label, Hashable) or identity(label) in seen:
            raise InputError(f"{name} must be distinct, hashable and not null, unlike {label!r}")
        seen.add(identity(label))
    if not labels:
        raise InputError(f"{name} must not be empty")
    return labels


def _spellings(label: Any) -> tuple[str, ...]:
    """How files write a label that is not text."""
    if isinstance(label, bool):
        return str(label), str(label).lower(), str(label).upper()
    if isinstance(label, datetime):
        whole_day = [label.date().isoformat()] * (label.time() == time())
        return str(label), label.isoformat(), label.isoformat(timespec="microseconds"), *whole_day
    return (
        (f"{label}.0",)
        if isinstance(label, int)
        else (str(label),) * isinstance(label, float | date)
    )


def union(labels: Iterable[Any]) -> tuple[Any, ...]:
    """The distinct labels, sorted; numbers come first where kinds are mixed."""
    distinct: dict[Hashable, Any] = {}
    for label in labels:
        distinct.setdefault(identity(label), label)
    if len({isinstance(label, str) for label in distinct}) > 1:
        for spelling in [text for label in distinct for text in _spellings(label)]:
            distinct.pop(spelling, None)
    try:
        return tuple(sorted(distinct.values()))
    except TypeError:
        numbers = sorted(x for x in distinct.values() if isinstance(x, Real))
        return (
            *numbers,
            *sorted((x for x in distinct.values() if not isinstance(x, Real)), key=repr),
        )


def places(labels: Iterable[Any], categories: Sequence[Any]) -> Array:
    """Each label's position among the categories, or MISSING for null, or UNKNOWN."""
    labels = list(map(identity, labels))
    known: dict[Hashable, int] = {identity(label): at for at, label in enumerate(categories)}
    known[None] = MISSING
    found = np.array([known.get(label, UNKNOWN) for label in labels], dtype=np.intp)
    if (found == UNKNOWN).any():
        known = {text: at for label, at in known.items() for text in _spellings(label)} | known
        for row in np.flatnonzero(found == UNKNOWN):
            forms = (labels[row], *_spellings(labels[row]))
            found[row] = next((known[form] for form in forms if form in known), UNKNOWN)
    return found


def first_row(codes: Codes, marked: Array) -> int | None:
    """The first row whose label is marked."""
    hits = marked[codes.positions()]
    return int(hits.argmax()) if hits.any() else None


def label_array(labels: Sequence[Any]) -> Array:
    """A read-only vector of the labels: of their own type if they share one, else of objects."""
    kinds = set(map(type, labels))
    simple = kinds <= {int, float} or kinds in ({str}, {bool})
    array = np.array(labels) if simple else np.fromiter(labels, dtype=object, count=len(labels))
    array.setflags(write=False)
    return array
