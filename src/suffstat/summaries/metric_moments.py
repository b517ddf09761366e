"""The summary of an experiment: three centred moments of each metric with its covariates."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement
from math import comb
from typing import Any, Self

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.keys.codes import Codes
from suffstat.runtime.gaps import INFINITE
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import run, slices
from suffstat.summaries.kernels.dispatch import chunks
from suffstat.summaries.kernels.metric_sums import FIRST_COVARIATE, block_states
from suffstat.summaries.kernels.states import MISSING, WEIGHT, state_size
from suffstat.summaries.moments import Moments
from suffstat.summaries.summary import Addend, Summary

_BLOCK_ROWS = 1 << 15  # A block's columns stay in the cache from one metric to the next.
_WAITING_FLOATS = 1 << 18  # Blocks' summaries are added several at a time, which is cheaper.


@cache
def _triples(dim: int) -> tuple[Array, Array, Array]:
    """The indices i ≥ j ≥ k of the third moments, in the order in which they are stored."""
    i, j, k = np.array(sorted(combinations_with_replacement(reversed(range(dim)), 3))).T
    return i, j, k


def _size(dim: int) -> int:
    return state_size(dim) + 1 + comb(dim + 2, 3)


class MetricMoments(Summary):
    """For each group and metric: `Moments` of the metric's variables, and their third moments.

    Each metric skips its own gaps alone. `kernels.metric_sums` lists the `dim` variables.
    """

    __slots__ = ("dim",)

    def __init__(self, state: Array, discounts: Array | None, dim: int) -> None:
        super().__init__(state, discounts)
        self.dim = dim

    def stored(self) -> dict[str, Any]:
        return {**super().stored(), "dim": self.dim}

    @classmethod
    def gather(
        cls, values: Array, groups: Codes, metrics: Array, covariates: Array, caps: Array
    ) -> Self:
        """From a batch. `metrics`, `covariates` and `caps` are as in `block_states`."""
        dim, count = FIRST_COVARIATE + 2 * len(covariates), len(groups.labels)
        shape, places = (count, len(metrics), _size(dim)), np.arange(count)
        floats = count * len(metrics) * _size(dim)
        check_room(floats, f"a summary of {count:,} groups and {len(covariates)} covariates", 12)
        step = max(_BLOCK_ROWS, min(floats, 8 * _BLOCK_ROWS))

        def of_block(rows: slice) -> Addend:
            states, block, ids = np.zeros(shape), values[rows], groups.ids[rows]
            if not block_states(block, ids, groups.low, metrics, covariates, caps, states):
                row, column = np.argwhere(np.isinf(block))[0]
                raise CellError(INFINITE, rows.start + int(row), int(column))
            return Addend(cls(states.reshape(count, -1), None, dim), places)

        def of_task(rows: slice) -> list[Addend]:
            waiting: list[Addend] = []
            for block in slices(rows.stop, step, rows.start):
                if len(waiting) * floats > _WAITING_FLOATS:
                    waiting = [Addend(cls._sum(waiting, count), places)]
                waiting.append(of_block(block))
            return waiting

        found = run(of_task, chunks(len(values), 2 * step, max(floats, _WAITING_FLOATS)))
        return cls._sum([addend for addends in found for addend in addends], count)

    @property
    def _by_metric(self) -> Array:
        return self._state.reshape(*self.batch_shape, -1, _size(self.dim))

    @property
    def n(self) -> Array:
        """The number of rows, with or without gaps."""
        return self._state[..., MISSING] + self._state[..., WEIGHT]

    def moments(self, metric: int) -> Moments:
        """The first two moments of one metric's variables."""
        return Moments(self._by_metric[..., metric, : state_size(self.dim)].copy())

    def is_yes_or_no(self, metric: int) -> bool:
        """Whether all of a metric's values are 0 or 1."""
        return not self._by_metric[..., metric, state_size(self.dim)].any()

    def cubes(self, metric: int, weights: Array) -> Array:
        """Σ (w · (z − z̄))³ over each group's rows z, for `weights` w of shape (groups, dim)."""
        i, j, k = _triples(self.dim)
        orders = np.array([6, 3, 1])[(i == j).astype(int) + (j == k)]
        third = self._by_metric[..., metric, state_size(self.dim) + 1 :]
        return (third * weights[:, i] * weights[:, j] * weights[:, k]) @ orders

    @classmethod
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        """About a mean that lies δ below its own, a part's third moment is (Pébay)

        Tᵢⱼₖ + δᵢ Sⱼₖ + δⱼ Sᵢₖ + δₖ Sᵢⱼ + n δᵢ δⱼ δₖ.
        """
        dim, metrics = addends[0].summary.dim, addends[0].summary._by_metric.shape[-2]
        first_two, (i, j, k) = state_size(dim), _triples(dim)
        states = np.concatenate([x.summary._state.reshape(-1, _size(dim)) for x in addends])
        places = np.concatenate([x.places for x in addends])
        places = (places[:, None] * metrics + np.arange(metrics)).ravel()
        parts = Moments(states[:, :first_two].copy())
        total = Moments.total([Addend(parts, places)], groups * metrics)
        whole, scatter = total[places], parts.scatter
        shift = parts.mean_minus(whole.origin) - whole.mean_minus(whole.origin)
        shift[parts.n == 0] = 0.0
        with np.errstate(all="ignore"):
            third = states[:, first_two + 1 :]
            third += shift[:, i] * (scatter[:, j, k] + parts.n[:, None] * shift[:, j] * shift[:, k])
            third += shift[:, j] * scatter[:, i, k] + shift[:, k] * scatter[:, i, j]
            rest = np.zeros((groups * metrics, _size(dim) - first_two))
            np.add.at(rest, places, states[:, first_two:])
        if not np.isfinite(rest).all():
            raise InputError("the values' cubes overflow float64; rescale them to below about 1e95")
        return cls(np.hstack([total._state, rest]).reshape(groups, -1), None, dim)

    def _fade(self, state: Array, factor: float) -> None:
        raise InputError("an experiment's rows cannot be discounted")

    def _is_sound(self) -> bool:
        return self._state.shape[-1] % _size(self.dim) == 0
