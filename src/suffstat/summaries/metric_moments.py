"""The summary of an experiment: three centred moments of each metric with its covariates."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations_with_replacement
from math import comb
from typing import Any, Self

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.keys.codes import Codes
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import INFINITE
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import run, slices
from suffstat.summaries.kernels.dispatch import chunks
from suffstat.summaries.kernels.group_runs import runs_by_group, take_rows
from suffstat.summaries.kernels.metric_sums import (
    FIRST_COVARIATE,
    add_metric_states,
    add_runs,
)
from suffstat.summaries.kernels.states import MISSING, WEIGHT, state_size
from suffstat.summaries.moments import Moments
from suffstat.summaries.summary import Addend, Summary

_RUN = 4096  # Rows of one group, which stay in the cache from one metric to the next.
_LEAST_RUN = 256  # A shorter run costs more to add to its total than to sum.
_STEP_ROWS = 1 << 18  # Read at a time, which is enough to hide the cost of asking for them.
_MOST_CELLS = 1 << 21
_LEAST_TASK_ROWS = 1 << 17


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
        cls,
        read_column: Callable[[int, slice], Array],
        groups: Codes,
        metrics: Array,
        covariates: Array,
        caps: Array,
    ) -> Self:
        """read_column(j, rows) gives numbers of any type. The rest are as `add_runs` takes them."""
        dim, count = FIRST_COVARIATE + 2 * len(covariates), len(groups.labels)
        shape, places = (count, len(metrics), _size(dim)), np.arange(count)
        floats = count * len(metrics) * _size(dim)
        check_room(floats, f"a summary of {count:,} groups and {len(covariates)} covariates", 12)
        step = min(max(_STEP_ROWS, _LEAST_RUN * count), max(_MOST_CELLS // len(caps), 1 << 12))

        def of_rows(rows: slice) -> Addend:
            states, by_group = (
                np.zeros(shape),
                np.empty((len(caps), min(step, rows.stop - rows.start))),
            )
            for some in slices(rows.stop, step, rows.start):
                order, edges = runs_by_group(groups.ids[some], groups.low, count, _RUN * count)
                for j, out in enumerate(by_group):
                    take_rows(frozen(read_column(j, some)), order, out)
                if not add_runs(by_group, edges, metrics, covariates, caps, states):
                    at, column = np.argwhere(np.isinf(by_group[:, : len(order)].T))[0]
                    raise CellError(INFINITE, some.start + int(order[at]), int(column))
            return Addend(cls(states.reshape(count, -1), None, dim), places)

        return cls._sum(run(of_rows, chunks(len(groups.ids), _LEAST_TASK_ROWS, floats)), count)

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
        first = addends[0].summary
        dim, shape = first.dim, first._by_metric.shape[-2:]
        totals = np.zeros((groups, *shape))
        for addend in addends:
            parts = addend.summary._state.copy().reshape(-1, *shape)
            add_metric_states(totals, frozen(addend.places.astype(np.intp)), parts, dim)
        if not np.isfinite(totals).all():
            raise InputError("the values' cubes overflow float64; rescale them to below about 1e95")
        return cls(totals.reshape(groups, -1), None, dim)

    def _fade(self, state: Array, factor: float) -> None:
        raise InputError("an experiment's rows cannot be discounted")

    def _is_sound(self) -> bool:
        return self._state.shape[-1] % _size(self.dim) == 0
