"""The weight of each category."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.errors import InputError, listing
from suffstat.keys.categories import declared, label_array, places, plain, union
from suffstat.keys.codes import Codes, encode
from suffstat.keys.label_columns import as_labels
from suffstat.keys.pandas_labels import is_pandas
from suffstat.runtime.arguments import checked
from suffstat.runtime.arrays import as_array
from suffstat.summaries.kernels.labels import add_at, check_counts_fit, count_labels
from suffstat.summaries.summary import Addend, Summary, row_groups, row_weights


class Counts(Summary):
    """How often each category came up. Adding two matches their categories by label.

    Make one with `from_data` or `from_counts`. The constructor takes what `stored` gives: `state`,
    `labels`, `closed` and `discounts`.

    >>> total = Counts.from_data(["b", "a", "b"]) + Counts.from_counts({"c": 4, "a": 1})
    >>> total.categories, total.counts
    (array(['a', 'b', 'c'], dtype='<U1'), array([2., 2., 4.]))
    """

    __slots__ = ("closed", "labels")

    def __init__(
        self,
        state: Array,
        labels: Sequence[Any],
        closed: bool = False,
        discounts: Array | None = None,
    ) -> None:
        super().__init__(state, discounts)
        self.labels = tuple(labels)
        self.closed = closed  # The categories were listed, not just met in the data.

    def stored(self) -> dict[str, Any]:
        labelled = {"state": self._state, "labels": self.labels, "closed": self.closed}
        return labelled | super().stored()

    @classmethod
    def from_data(
        cls, labels: Any, weights: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Count `labels` of any kind but null. `weights` and `groups` are as for `Moments`."""
        codes = encode(as_labels(labels))
        n = len(codes.ids)
        return cls.gather(codes, row_weights(weights, n), row_groups(groups, n))

    @classmethod
    def from_counts(cls, counts: Any, categories: Iterable[Any] | None = None) -> Self:
        """From counts (k,) or (groups, k), whose categories are 1 to k unless they are given.

        A mapping, a pandas Series or a frame brings its own labels.
        """
        allowed, labels = None if categories is None else declared(categories), None
        if isinstance(counts, Mapping):
            labels, counts = list(counts), list(counts.values())
        elif hasattr(counts, "columns") or is_pandas(counts):
            labels = list(counts.columns if hasattr(counts, "columns") else counts.index)
            is_range = allowed and labels == list(range(len(allowed)))
            if is_range and (places(labels, allowed or ()) < 0).any():
                labels = None  # The index of one that was given no labels.
        if labels is not None:
            named = cls.from_counts(as_array(counts), labels)
            return named.over(allowed or union(named.labels), True)
        table = checked(counts, "counts", "finite and not negative", ndim=1)
        size = table.shape[-1]
        names = allowed or tuple(range(1, size + 1))
        if table.ndim > 2 or size != len(names):
            raise InputError(f"expected {len(names)} counts, but their shape is {table.shape}")
        return cls(np.insert(table, 0, 0.0, axis=-1), names, True)

    @classmethod
    def gather(cls, labels: Codes, weights: Array | None, groups: Codes | None) -> Self:
        """From a batch's coded `labels`, its `weights` and its `groups`."""
        state, found = count_labels(labels, weights, groups), labels.labels
        seen = np.flatnonzero(state[:, 1:].any(axis=0))
        if len(seen) < len(found):
            state, found = state[:, np.concatenate([[0], 1 + seen])], found[seen]
        names = [plain(label) for label in found.to_list()]
        if labels.labels.dtype.is_temporal() and len(set(names)) < len(names):
            raise InputError("times that differ by under a microsecond cannot be categories")
        return cls(state[0] if groups is None else state, names).over(union(names), False)

    @property
    def n(self) -> Array:
        return self.counts.sum(axis=-1)

    @property
    def categories(self) -> Array:
        """The labels, shape (k,)."""
        return label_array(self.labels)

    @property
    def counts(self) -> Array:
        """Shape (k,), in the order of `categories`."""
        return self._state[..., 1:]

    def over(self, labels: tuple[Any, ...], closed: bool) -> Self:
        """The counts over these `labels`, which include its own. `closed` bars others."""
        if labels == self.labels:
            return type(self)(self._state, labels, closed, self._discounts)
        at = places(self.labels, labels)
        if (at < 0).any():
            unknown = listing(self.labels[j] for j in np.flatnonzero(at < 0))
            raise InputError(f"the categories are {listing(labels)}, but the data has {unknown}")
        groups = self._state.size // self._state.shape[-1]
        check_counts_fit(groups, len(labels))
        state = np.zeros((*self.batch_shape, 1 + len(labels)))
        np.add.at(state.T, np.concatenate([[0], 1 + at]), self._state.T)
        return self._replaced(state=state, labels=labels, closed=closed)

    def _is_sound(self) -> bool:
        sizes = {self._state.shape[-1] - 1, len(self.labels), len(union(self.labels))}
        return len(sizes) == 1 and bool((self._state >= 0).all())

    def _fade(self, state: Array, factor: float) -> None:
        state[..., 1:] *= factor

    @classmethod
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        lists = {part.labels: part.closed for part, _, _ in addends}
        labels = union(chain.from_iterable(lists))
        listed = [part.labels for part, _, _ in addends if part.closed]
        closed = [names for names in listed if len(names) == len(labels)]
        labels = closed[0] if closed else labels
        check_counts_fit(groups, len(labels))
        total = np.zeros((groups, 1 + len(labels)))
        for part, at, fade in addends:
            if fade != 1:
                total[at, 1:] *= fade
            add_at(total, at, np.atleast_2d(part.over(labels, False)._state))
        return cls(total, labels, bool(closed))

    def __repr__(self) -> str:
        return f"Counts({self._heading()}, categories={len(self.labels)})"
