"""Lists of categories: checking, joining and ordering them, and finding labels in them."""

from collections.abc import Hashable, Iterable, Sequence
from datetime import date
from numbers import Real
from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.keys.codes import Codes
from suffstat.keys.identity import identities, identity, preference, python_value, trimmed
from suffstat.runtime.arrays import is_missing

MISSING, UNKNOWN = -1, -2


def plain(label: object) -> Hashable:
    """A label as a model shows it. 3.0 becomes 3, since a gap turns integers into floats."""
    if type(label) is int:
        return label
    if isinstance(label, str):
        return trimmed(str(label) if isinstance(label, np.str_) else label)
    label = python_value(label)
    return int(label) if isinstance(label, float) and label.is_integer() else label


def declared(categories: Iterable[object], name: str = "categories") -> tuple[Any, ...]:
    """A user's list of categories, checked."""
    if isinstance(categories, str) or not isinstance(categories, Iterable):
        raise InputError(f"{name} must be a list of labels, not {categories!r}")
    labels, seen = tuple(map(plain, categories)), set()
    for label, same in zip(labels, identities(labels), strict=True):
        if is_missing(label) or not isinstance(label, Hashable) or same in seen:
            raise InputError(f"{name} must be distinct, hashable and not null, unlike {label!r}")
        seen.add(same)
    if not labels:
        raise InputError(f"{name} must not be empty")
    return labels


def _by_kind(label: object) -> tuple[int, object]:
    if isinstance(label, Real):
        return 0, label
    return (1, identity(label)) if isinstance(label, date) else (2, repr(label))


def union(labels: Iterable[object]) -> tuple[Any, ...]:
    """The distinct labels, sorted. Where kinds are mixed, numbers come first, and then dates."""
    labels = list(labels)
    distinct: dict[Hashable, Any] = {}
    for label, same in zip(labels, identities(labels), strict=True):
        known = distinct.setdefault(same, label)
        if known is not label and (type(known) is not type(label) or known != label):
            distinct[same] = min(known, label, key=preference)
    try:
        return tuple(sorted(distinct.values()))
    except TypeError:
        return tuple(sorted(distinct.values(), key=_by_kind))


def places(labels: Iterable[object], categories: Sequence[object]) -> Array:
    """Each label's position among the categories, or MISSING for null, or UNKNOWN."""
    found, count = identities([*categories, *labels]), len(categories)
    known = dict(zip(found[:count], range(count), strict=True)) | {None: MISSING}
    return np.array([known.get(same, UNKNOWN) for same in found[count:]], dtype=np.intp)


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
