"""Successes and failures, and how unevenly they fell among the rows."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from suffstat._types import Array
from suffstat.keys.codes import Codes
from suffstat.summaries.counts import Counts
from suffstat.summaries.kernels.count_sums import COUNT, MISSING, REST, sum_counts, sums_and_spread
from suffstat.summaries.kernels.labels import add_at
from suffstat.summaries.kernels.row_spread import LARGEST, SPREAD_SIZE, add_spreads
from suffstat.summaries.summary import Addend, Summary

_SPREAD = 3


class Trials(Summary):
    """The summary of `BayesBernoulli`. Rows of one trial each tell nothing of the spread.

    A model makes one; the constructor takes the `state` and `discounts` that `stored` gives.
    """

    __slots__ = ()

    @classmethod
    def _of(cls, sums: Array, spread: Array | None = None) -> Self:
        state = np.zeros((*sums.shape[:-1], _SPREAD + SPREAD_SIZE))
        state[..., :_SPREAD] = sums
        if spread is not None:
            state[..., _SPREAD:] = spread
        return cls(state)

    @classmethod
    def from_counts(cls, counts: Counts) -> Self:
        """From the `counts` of 0 and 1, which do not say how the trials fell among rows."""
        stored = counts.over((0, 1), closed=True).stored()
        return cls._of(stored["state"])._replaced(discounts=stored["discounts"])

    @classmethod
    def gather(
        cls, values: Array, trials: Array | None, weights: Array | None, groups: Codes | None
    ) -> Self:
        """From a batch's `values`, `trials`, `weights` and `groups`, as kernels read them."""
        if trials is None:
            sums, spread = sum_counts(values, None, weights, groups, "trials"), None
        else:
            sums, spread = sums_and_spread(values, trials, weights, groups, "trials")
        summary = cls._of(np.take(sums, [MISSING, REST, COUNT], axis=1), spread)
        return cls(summary._state[0]) if groups is None else summary

    @property
    def n(self) -> Array:
        """The number of trials."""
        return self._state[..., 1] + self._state[..., 2]

    @property
    def categories(self) -> Array:
        """The outcomes, 0 and 1."""
        return np.arange(2)

    @property
    def counts(self) -> Array:
        """The failures and the successes, shape (2,)."""
        return self._state[..., 1:_SPREAD]

    @property
    def spread(self) -> Array:
        """How far the rows stray from their rate, as `kernels.row_spread` lays it out."""
        return self._state[..., _SPREAD:]

    def divided(self, divisor: Array) -> Self:
        """With each group's counts divided by its `divisor`."""
        state = self._state.copy()
        state[..., 1:_SPREAD] /= divisor[..., None]
        return self._replaced(state=state)

    def _is_sound(self) -> bool:
        whole = self._state.shape[-1] == _SPREAD + SPREAD_SIZE
        return whole and bool((self._state[..., :_SPREAD] >= 0).all())

    def _fade(self, state: Array, factor: float) -> None:
        state[..., 1 : _SPREAD + LARGEST] *= factor

    @classmethod
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        total = np.zeros((groups, _SPREAD + SPREAD_SIZE))
        for summary, places, fade in addends:
            new = summary._state.reshape(-1, total.shape[1])
            if fade != 1:
                total[places, 1:_SPREAD] *= fade
            add_at(total, places, new[:, :_SPREAD])
            add_spreads(total[:, _SPREAD:], places, new[:, _SPREAD:], fade)
        return cls(total)

    def __repr__(self) -> str:
        return f"Trials({self._heading()}, successes={np.sum(self.counts[..., 1]):.15g})"
