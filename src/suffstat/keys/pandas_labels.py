"""pandas objects carry labels. Reading one by position against its labels gives wrong numbers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from suffstat.errors import InputError, listing
from suffstat.keys.categories import places


def is_pandas(value: object) -> bool:
    return hasattr(value, "iloc") and not hasattr(value, "__dask_graph__")


def by_position(column: Any, rows: slice) -> Any:
    return getattr(column, "iloc", column)[rows]


def _positions(index: Any, labels: Sequence[Any], name: str) -> Any:
    at = places(labels, list(index))
    if len(index) == len(labels) and (at >= 0).all():
        return at
    if list(index) == list(range(len(index))):  # pandas' default index, so no labels.
        return slice(None)
    raise InputError(
        f"{name} is labelled {listing(index)}, not {listing(labels)}; .to_numpy() drops labels"
    )


def in_order(value: Any, labels: Sequence[Any] | None, name: str, square: bool = False) -> Any:
    """A Series, or a frame's columns (and rows, if `square`), in the order of a model's labels."""
    if labels is None or not is_pandas(value):
        return value
    if value.ndim == 2:
        value = value.iloc[:, _positions(value.columns, labels, name)]
    return value.iloc[_positions(value.index, labels, name)] if value.ndim == 1 or square else value


def are_several(by: object) -> bool:
    """Whether a list holds several columns, rather than the values of one."""
    return (
        isinstance(by, list | tuple)
        and bool(by)
        and not isinstance(by[0], tuple)
        and np.ndim(by[0]) == 1
    )


def _indexes(name: str, value: object) -> list[tuple[str, Any]]:
    """The named index of a pandas object, or of each in a dict or a list of columns."""
    if value is None or type(value) in (str, np.ndarray):
        return []
    parts: Iterable[tuple[str, Any]] = [(name, value)]
    if isinstance(value, Mapping):
        parts = ((f"{name}[{key!r}]", x) for key, x in value.items())
    elif isinstance(value, list | tuple) and are_several(value):
        parts = ((f"{name}[{j}]", x) for j, x in enumerate(value))
    return [(name, x.index) for name, x in parts if is_pandas(x)]


def check_in_step(**values: object) -> None:
    """Refuse pandas objects that are to be paired row by row, but whose indexes differ."""
    indexed = [found for name, value in values.items() for found in _indexes(name, value)]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise InputError(
                f"{name} and {indexed[0][0]} have different indexes; use .reindex() to pair them "
                "by label, or .to_numpy() to pair them by position"
            )


def labels_of(*values: Any) -> tuple[Any, ...]:
    """The labels of those vectors and matrices that have any, which must agree."""
    found = {tuple(x.axes[-1]) for x in values if is_pandas(x)}
    if len(found := {x for x in found if x != tuple(range(len(x)))}) > 1:
        raise InputError(f"the parameters' labels differ: {' and '.join(map(listing, found))}")
    return found.pop() if found else ()
