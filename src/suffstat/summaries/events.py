"""Counts of events, and the exposure over which they were counted."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from suffstat._types import Array
from suffstat.keys.codes import Codes
from suffstat.special.log_gamma import deviance
from suffstat.summaries.kernels.count_sums import COUNT, REST, WEIGHT, poisson_fit, sum_counts
from suffstat.summaries.summary import Addend, Summary

_FIT = 4


class Events(Summary):
    """The summary of Poisson data: rows, events, exposure, and how well one rate fits them.

    The evidence needs Σ(x ln e − ln x!), which cancels against the events' total at large counts.
    So, like a scatter, it is kept centred: as the log likelihood at the best rate.
    """

    __slots__ = ()

    @classmethod
    def gather(
        cls, values: Array, exposure: Array | None, weights: Array | None, groups: Codes | None
    ) -> Self:
        sums = sum_counts(values, exposure, weights, groups, "exposure")
        state = np.c_[sums, poisson_fit(values, exposure, weights, groups, _rates(sums))]
        return cls(state[0] if groups is None else state)

    @property
    def n(self) -> Array:
        return self._state[..., WEIGHT][()]

    @property
    def events(self) -> Array:
        return self._state[..., COUNT][()]

    @property
    def exposure(self) -> Array:
        return self._state[..., REST][()]

    @property
    def log_likelihood(self) -> Array:
        """Of the rows, at the rate events / exposure."""
        return self._state[..., _FIT][()]

    def _is_sound(self) -> bool:
        return self._state.shape[-1] == _FIT + 1 and bool((self._state[..., :_FIT] >= 0).all())

    def _fade(self, state: Array, factor: float) -> None:
        state[..., WEIGHT:] *= factor

    @classmethod
    @np.errstate(all="ignore")
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        total = np.zeros((groups, _FIT + 1))
        for summary, places, fade in addends:
            new, touched = summary._state.reshape(-1, _FIT + 1), np.unique(places)
            total[touched, WEIGHT:] *= fade
            old = total[touched]
            np.add.at(total, places, new)
            for part, at in ((old, touched), (new, places)):
                misfit = deviance(part[:, COUNT], part[:, REST] * _rates(total[at]))
                np.subtract.at(total[:, _FIT], at, misfit)
        return cls(total)

    def __repr__(self) -> str:
        totals = f"events={np.sum(self.events):.15g}, exposure={np.sum(self.exposure):.15g}"
        return f"Events({self._heading()}, {totals})"


def _rates(sums: Array) -> Array:
    return sums[:, COUNT] / np.where(sums[:, REST] > 0, sums[:, REST], 1.0)
