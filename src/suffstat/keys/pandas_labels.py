"""pandas objects carry labels. Reading one by position against its labels gives wrong numbers."""

from collections.abc import Sequence
from typing import Any

from suffstat.errors import InputError, listing
from suffstat.keys.categories import places, plain


def is_pandas(value: object) -> bool:
    return hasattr(value, "iloc") and not hasattr(value, "__dask_graph__")


def by_position(column: Any, rows: slice) -> Any:
    return getattr(column, "iloc", column)[rows]


def _positions(index: Any, labels: Sequence[Any], name: str) -> Any:
    at = places(labels, list(map(plain, index)))
    if len(index) == len(labels) and (at >= 0).all():
        return at
    if list(index) == list(range(len(index))):  # The index of one that was given no labels.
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


def check_in_step(**values: Any) -> None:
    """Refuse pandas objects that are to be paired row by row, but whose indexes differ."""
    flat = [
        (name, x)
        for name, value in values.items()
        for x in (value if isinstance(value, list | tuple) and len(value) < 9 else [value])
    ]
    indexed = [(name, x.index) for name, x in flat if is_pandas(x)]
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
