"""Counts of events, and the exposure over which they were counted."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from suffstat._types import Array
from suffstat.keys.codes import Codes
from suffstat.special.log_gamma import deviance
from suffstat.summaries.kernels.count_sums import (
    COUNT,
    REST,
    WEIGHT,
    poisson_fit,
    rates_of,
    sums_and_spread,
)
from suffstat.summaries.kernels.labels import add_at
from suffstat.summaries.kernels.row_spread import LARGEST, SPREAD_SIZE, add_spreads
from suffstat.summaries.summary import Addend, Summary

_FIT, _SPREAD = 4, 5


class Events(Summary):
    """The summary of Poisson data: rows, events, exposure, and how well one rate fits them.

    The evidence needs Σ(x ln e − ln x!), which cancels against the events' total at large counts.
    So, like a scatter, it is kept centred: as the log likelihood at the best rate.

    A model makes one; the constructor takes the `state` and `discounts` that `stored` gives.
    """

    __slots__ = ()

    @classmethod
    def gather(
        cls, values: Array, exposure: Array | None, weights: Array | None, groups: Codes | None
    ) -> Self:
        """From a batch's `values`, `exposure`, `weights` and `groups`, as kernels read them."""
        sums, spread = sums_and_spread(values, exposure, weights, groups, "exposure")
        fit = poisson_fit(values, exposure, weights, groups, _rates(sums))
        state = np.concatenate([sums, fit[:, None], spread], axis=1)
        return cls(state[0] if groups is None else state)

    @property
    def n(self) -> Array:
        return self._state[..., WEIGHT][()]

    @property
    def events(self) -> Array:
        """The sum of the counts."""
        return self._state[..., COUNT][()]

    @property
    def exposure(self) -> Array:
        """The sum of the exposures."""
        return self._state[..., REST][()]

    @property
    def log_likelihood(self) -> Array:
        """Of the rows, at the rate events / exposure."""
        return self._state[..., _FIT][()]

    @property
    def spread(self) -> Array:
        """How far the rows stray from their rate, as `kernels.row_spread` lays it out."""
        return self._state[..., _SPREAD:]

    def divided(self, divisor: Array) -> Self:
        """With each group's events and exposure divided by its `divisor`."""
        state = self._state.copy()
        state[..., COUNT:_FIT] /= divisor[..., None]
        return self._replaced(state=state)

    def _is_sound(self) -> bool:
        whole = self._state.shape[-1] == _SPREAD + SPREAD_SIZE
        return whole and bool((self._state[..., :_FIT] >= 0).all())

    def _fade(self, state: Array, factor: float) -> None:
        state[..., WEIGHT : _SPREAD + LARGEST] *= factor

    @classmethod
    @np.errstate(all="ignore")
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        state = np.zeros((groups, _SPREAD + SPREAD_SIZE))
        total = state[:, :_SPREAD]
        for summary, places, fade in addends:
            rows = summary._state.reshape(-1, state.shape[1])
            touched = _distinct(places)
            add_spreads(state[:, _SPREAD:], places, rows[:, _SPREAD:], fade)
            total[touched, WEIGHT:] *= fade
            old, new = total[touched], rows[:, :_SPREAD]
            add_at(state, places, new)
            for part, at in ((old, touched), (new, places)):
                misfit = deviance(part[:, COUNT], part[:, REST] * _rates(total[at]))
                np.subtract.at(total[:, _FIT], at, misfit)
        return cls(state)

    def __repr__(self) -> str:
        totals = f"events={np.sum(self.events):.15g}, exposure={np.sum(self.exposure):.15g}"
        return f"Events({self._heading()}, {totals})"


def _distinct(places: Array) -> Array:
    """`np.unique` hashes, which takes many times as long."""
    ordered = np.sort(places)
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _rates(sums: Array) -> Array:
    return rates_of(sums[:, COUNT], sums[:, REST])
