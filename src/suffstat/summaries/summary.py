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

    summary: Any  # Of the type that is being summed.
    places: Array
    fade: float = 1.0


class Summary(ABC):
    """A row of floats for each group, the first of which counts the rows that were skipped."""

    __slots__ = ("_discounts", "_state")

    def __init__(self, state: Array, discounts: Array | None = None) -> None:
        state.setflags(write=False)
        self._state = state
        # Once rows have been faded by factors f: Σ w f² and Σ w f³, beside the weight n = Σ w f.
        # Without these, faded rows could not be told from fewer rows.
        self._discounts = discounts

    def stored(self) -> dict[str, Any]:
        """The constructor's arguments, which are what a model file holds."""
        return {"state": self._state, "discounts": self._discounts}

    def _replaced(self, **changes: Any) -> Self:
        return type(self)(**self.stored() | changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.stored().values())

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        """From what a file has `stored`, and so checked: kernels trust a summary's shape."""
        summary = cls(**stored)
        state, discounts = summary._state, summary._discounts
        sound = state.ndim in (1, 2) and np.isfinite(state).all() and summary._is_sound()
        if sound and discounts is not None:
            sound = discounts.shape == (*summary.batch_shape, 2) and bool((discounts >= 0).all())
        if not sound:
            raise ValueError("its summary is not one that data can give")
        return summary

    @property
    @abstractmethod
    def n(self) -> Array:
        """The total weight: the number of rows, if they have no weights."""

    @classmethod
    @abstractmethod
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        """The addends, added in order into so many groups."""

    @classmethod
    def total(cls, addends: Sequence[Addend], groups: int) -> Self:
        """The sum of `addends`, in order, as a summary of so many groups."""
        total = cls._sum(addends, groups)
        if any(part.fade != 1 or part.summary.is_discounted for part in addends):
            total._discounts = np.zeros((groups, 2))
            for summary, places, fade in addends:
                total._discounts[places] *= fade**2, fade**3
                np.add.at(total._discounts, places, summary._discount_sums())
        return total

    @abstractmethod
    def _fade(self, state: Array, factor: float) -> None:
        """Scale the weight of the data in a copy of the state."""

    @abstractmethod
    def _is_sound(self) -> bool:
        """Whether the rows have a length and signs that this kind of summary can have."""

    def check_like(self, other: Self) -> None:
        """Raise if `other` cannot be added to this."""
        return

    @property
    def adds_safely(self) -> bool:
        """Whether a sum of such summaries cannot fail, and so may be put off."""
        return True

    @property
    def is_discounted(self) -> bool:
        """Whether any of the rows have been faded."""
        return self._discounts is not None

    def _discount_sums(self) -> Array:
        return np.stack([self.n] * 2, axis=-1) if self._discounts is None else self._discounts

    @property
    def size(self) -> int:
        """The number of floats that it holds."""
        return self._state.size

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
        return self._replaced(
            state=state.copy() if state.base is not None else state,
            discounts=None if self._discounts is None else self._discounts[groups, :].copy(),
        )

    def blocks(self, floats: int) -> list[slice]:
        """The groups, in blocks of about so many `floats`."""
        return slices(len(self._state), floats // self._state.shape[-1])

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        if other.batch_shape != self.batch_shape:
            shapes = f"{self.batch_shape} and {other.batch_shape}"
            raise InputError(f"cannot add summaries whose groups have the shapes {shapes}")
        places = np.arange(self.batch_shape[0] if self.batch_shape else 1)
        total = self.total([Addend(self, places), Addend(other, places)], len(places))
        return total if self.batch_shape else total[0]

    def __radd__(self, zero: int) -> Self:
        return self if isinstance(zero, int) and zero == 0 else NotImplemented  # For `sum`.

    def discount(self, factor: float) -> Self:
        """The summary of the same rows with their weights times `factor`, in (0, 1]."""
        state = self._state.copy()
        factor = single(factor, "discount", "above 0 and at most 1")
        if factor == 1:
            return self
        self._fade(state, factor)
        return self._replaced(state=state, discounts=self._discount_sums() * [factor**2, factor**3])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Summary) or type(other) is not type(self):
            return NotImplemented
        return all(
            np.array_equal(mine, theirs) if isinstance(mine, np.ndarray) else mine == theirs
            for mine, theirs in zip(self.stored().values(), other.stored().values(), strict=True)
        )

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
