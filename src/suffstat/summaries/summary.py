"""What every summary shares: a group axis, addition and discounting."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.keys.codes import Codes
from suffstat.keys.label_columns import as_labels
from suffstat.runtime.arguments import single
from suffstat.runtime.arrays import as_array, as_floats
from suffstat.runtime.compiling import frozen
from suffstat.runtime.threads import slices


class Addend(NamedTuple):
    """A summary, where its groups go in a sum, and the discount on what is there before it."""

    summary: Any
    places: Array
    fade: float = 1.0


class Summary(ABC):
    """A row of floats for each group, the first of which counts the rows that were skipped."""

    __slots__ = ("_state",)

    def __init__(self, state: Array) -> None:
        state.setflags(write=False)
        self._state = state

    def _like(self, state: Array) -> Self:
        return type(self)(state)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._state,)

    @property
    @abstractmethod
    def n(self) -> Array:
        """The total weight: the number of rows, if they have no weights."""

    @classmethod
    @abstractmethod
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        """The addends, added in order into so many groups."""

    @abstractmethod
    def _fade(self, state: Array, factor: float) -> None:
        """Scale the weight of the data in a copy of the state."""

    def _saved(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"state": self._state}

    @abstractmethod
    def _is_sound(self) -> bool:
        """Whether the rows have a length and signs that this kind of summary can have."""

    def _checked(self) -> Self:
        """For a summary from a file: kernels trust a summary's shape."""
        is_table = self._state.ndim in (1, 2) and np.isfinite(self._state).all()
        if not (is_table and self._is_sound()):
            raise ValueError("its summary is not one that data can give")
        return self

    def _has_rows(self) -> bool:
        n = self.n
        return bool(n.any() if n.ndim else n)

    def _check_like(self, other: Self) -> None:
        """Raise if the two cannot be added."""
        return

    @property
    def n_missing(self) -> Array:
        """The number of rows skipped for a gap."""
        return self._state[..., 0].astype(np.int64)[()]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """(groups,), or () without groups."""
        return self._state.shape[:-1]

    def __getitem__(self, groups: Any) -> Self:
        if not self.batch_shape:
            raise InputError("this summary has no groups to index")
        if isinstance(groups, np.ndarray) and groups.dtype.kind in "iu":
            state = self._state.take(groups, axis=0)  # Several times as fast as indexing.
        else:
            state = self._state[groups, :]
        if state.ndim > 2:
            raise InputError("groups are chosen by an integer, a slice or a vector")
        return self._like(state.copy() if state.base is not None else state)

    def _blocks(self, floats: int) -> list[slice]:
        """The groups, in runs of about so many floats."""
        return slices(len(self._state), floats // self._state.shape[-1])

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        if other.batch_shape != self.batch_shape:
            shapes = f"{self.batch_shape} and {other.batch_shape}"
            raise InputError(f"cannot add summaries whose groups have the shapes {shapes}")
        places = np.arange(self.batch_shape[0] if self.batch_shape else 1)
        total = self._sum([Addend(self, places), Addend(other, places)], len(places))
        return total if self.batch_shape else total._like(total._state[0])

    def __radd__(self, zero: int) -> Self:
        return self if isinstance(zero, int) and zero == 0 else NotImplemented  # For `sum`.

    def discount(self, factor: float) -> Self:
        """The summary of the same rows with their weights times `factor`, in (0, 1]."""
        state = self._state.copy()
        self._fade(state, single(factor, "discount", "above 0 and at most 1"))
        return self._like(state)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        pairs = zip(self.__reduce__()[1], other.__reduce__()[1], strict=True)
        return all(np.array_equal(mine, theirs) for mine, theirs in pairs)

    def _heading(self) -> str:
        groups = f"groups={self.batch_shape[0]}, " if self.batch_shape else ""
        return f"{groups}n={np.sum(self.n):.15g}"


def row_weights(weights: object, n: int, name: str = "weights") -> Array | None:
    if weights is None:
        return None
    array = as_floats(weights, name)
    if array.shape != (n,):
        raise InputError(f"{name} must have shape ({n},), one for each row, not {array.shape}")
    return array


def row_groups(groups: object, n: int) -> Codes | None:
    """The codes of group numbers 0, 1, 2, ..., one for each row."""
    if groups is None:
        return None
    index = as_labels(as_array(groups, "groups"))
    if not isinstance(index, np.ndarray) or len(index) != n or index.min(initial=0) < 0:
        raise InputError(f"groups must be {n} integers of 0 or more, one for each row")
    index = index.astype(np.int64, copy=False)
    return Codes(frozen(index), 0, range(int(index.max(initial=-1)) + 1))
