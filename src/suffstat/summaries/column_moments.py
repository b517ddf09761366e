"""The count, mean and sum of squares of each column: `Moments` without the cross products."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, overflow
from suffstat.keys.codes import NO_GROUPS, Codes
from suffstat.linalg.centring import never_zero
from suffstat.runtime.compiling import frozen, kernel
from suffstat.runtime.gaps import Gaps, checked_weights, screen
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import run, slices
from suffstat.summaries.kernels.dispatch import CHUNK_CELLS, chunks
from suffstat.summaries.kernels.states import (
    MISSING,
    ORIGIN,
    WEIGHT,
    add_states,
    check_range,
    state_size,
    sum_of_states,
    two_sum,
)
from suffstat.summaries.summary import Addend, Summary

_SIZE = state_size(1)
_REMAINDER, _SQUARES = ORIGIN + 1, ORIGIN + 2
_BLOCK_CELLS = 1 << 16  # A block is read twice, so it should stay in the cache.


@kernel
def _block_states(values: Array, weights: Array, codes: Array, states: Array) -> bool:
    """Write states (groups, d, size), by one pass for the means and one for the squares.

    Empty `weights` stand for ones, and empty `codes` for one group. False if a sum is not finite.
    """
    groups, dim = states.shape[:2]
    weight, centres = np.zeros(groups), np.zeros((groups, dim))
    sums, squares = np.zeros((groups, dim)), np.zeros((groups, dim))
    for i in range(len(values)):
        g, each = codes[i] if len(codes) else 0, weights[i] if len(weights) else 1.0
        for j in range(dim if weight[g] == 0 else 0):  # About a row, a constant column is exact.
            centres[g, j] = values[i, j] if each != 0 else 0.0
        weight[g] += each
        for j in range(dim if each != 0 else 0):
            sums[g, j] += each * (values[i, j] - centres[g, j])
    for g in range(groups):
        for j in range(dim if weight[g] != 0 else 0):
            centres[g, j] += sums[g, j] / weight[g]
            sums[g, j] = 0.0
    for i in range(len(values)):
        g, each = codes[i] if len(codes) else 0, weights[i] if len(weights) else 1.0
        for j in range(dim if each != 0 else 0):
            deviation = values[i, j] - centres[g, j]
            sums[g, j] += each * deviation
            squares[g, j] += never_zero(each * deviation * deviation, deviation)
    check = 0.0
    for g in range(groups):
        for j in range(dim):
            shift = sums[g, j] / weight[g] if weight[g] != 0 else 0.0
            states[g, j, WEIGHT] = weight[g]
            states[g, j, ORIGIN], states[g, j, _REMAINDER] = two_sum(centres[g, j], shift)
            states[g, j, _SQUARES] = never_zero(squares[g, j] - shift * sums[g, j], squares[g, j])
            check += states[g, j, _SQUARES] * 0.0
    return check == 0


class ColumnMoments(Summary):
    """The weight n, mean x̄ and squares Σ w (x − x̄)² of d columns, in memory that grows as d.

    Its state is that of a one-column `Moments` for each column, end to end, and adds as those do.
    """

    __slots__ = ()

    @classmethod
    def gather(
        cls, values: Array, weights: Array | None, groups: Codes | None, gaps: Gaps | None = None
    ) -> Self:
        """From a batch's arrays. A row with a gap in any column is skipped in all of them."""
        n, dim = values.shape
        count, ids, low = (len(groups.labels), *groups[:2]) if groups else (1, NO_GROUPS, 0)
        check_room(count * dim * _SIZE, f"a summary of {count:,} groups of {dim:,} columns")
        step = max(_BLOCK_CELLS // dim, 32 * count)
        tasks = chunks(n, max(CHUNK_CELLS // dim, step), count * dim * _SIZE)
        parts, places = np.zeros((max(len(tasks), 1), count * dim, _SIZE)), np.arange(count * dim)

        def work(index: int) -> None:
            for rows in slices(tasks[index].stop, step, tasks[index].start):
                block = frozen(np.ascontiguousarray(values[rows], dtype=np.float64))
                given, codes = checked_weights(weights, rows), ids[rows].astype(np.intp) - low
                states = np.zeros((count, dim, _SIZE))
                if not _block_states(block, given, codes, states):
                    usable, _ = screen(block, given, rows.start, gaps)
                    if not _block_states(block, usable, codes, states):
                        raise overflow()
                    skipped = (usable == 0) & (given != 0 if len(given) else True)
                    at = codes[skipped] if groups else np.zeros(skipped.sum(), np.intp)
                    states[..., MISSING] = np.bincount(at, minlength=count)[:, None]
                if not add_states(parts[index], places, states.reshape(-1, _SIZE), 1, 1.0):
                    raise overflow()

        run(work, range(len(tasks)))
        total = check_range(sum_of_states(parts, 1), 1, to_add_later=True)
        return cls(total.reshape((count, -1) if groups else -1))

    def _field(self, position: int) -> Array:
        return self._state[..., position::_SIZE]

    @property
    def dim(self) -> int:
        """The number of columns, d."""
        return self._state.shape[-1] // _SIZE

    @property
    def n(self) -> Array:
        return self._state[..., WEIGHT][()]

    @property
    def mean(self) -> Array:
        """Shape (d,); NaN where there are no rows."""
        return frozen(np.where(self._field(WEIGHT) > 0, self._field(ORIGIN), np.nan))

    @property
    def squares(self) -> Array:
        """Shape (d,). Divide by n or n − 1 for the variances."""
        return self._field(_SQUARES)

    def mean_minus(self, point: Array) -> Array:
        """x̄ − point, right even where x̄ itself has more digits than one float can hold."""
        return (self._field(ORIGIN) - point) + self._field(_REMAINDER)

    def effective(self) -> tuple[Self, float]:
        """The summary of as many whole rows as these faded ones are worth, as `Moments` has it."""
        if self._discounts is None:
            return self, 0.0
        squares, state = self._discounts[..., :1], self._state.copy()
        scale = self.n[..., None] / np.where(squares > 0, squares, 1.0)
        state[..., WEIGHT::_SIZE] *= scale
        state[..., _SQUARES::_SIZE] *= scale
        return type(self)(state), 0.0

    def select(self, order: Sequence[int]) -> Self:
        """The summary of the columns at the positions `order`."""
        index = (_SIZE * np.array(order)[:, None] + np.arange(_SIZE)).ravel()
        return self._replaced(state=np.take(self._state, index, axis=-1))

    def _is_sound(self) -> bool:
        whole = self.dim > 0 and self._state.shape[-1] % _SIZE == 0
        return whole and all((self._field(x) >= 0).all() for x in (MISSING, WEIGHT, _SQUARES))

    def check_like(self, other: Self) -> None:
        if other.dim != self.dim:
            raise InputError(f"cannot add data of {other.dim} columns to data of {self.dim}")

    def _fade(self, state: Array, factor: float) -> None:
        state[..., WEIGHT::_SIZE] *= factor
        state[..., _SQUARES::_SIZE] *= factor

    @classmethod
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        dim = addends[0].summary.dim
        check_room(groups * dim * _SIZE, f"a summary of {groups:,} groups of {dim:,} columns")
        total = np.zeros((groups * dim, _SIZE))
        for summary, places, fade in addends:
            addends[0].summary.check_like(summary)
            each = (places[:, None].astype(np.intp) * dim + np.arange(dim)).ravel()
            if not add_states(total, each, summary._state.reshape(-1, _SIZE), 1, fade):
                raise overflow()
        return cls(total.reshape(groups, -1))

    def __repr__(self) -> str:
        return f"ColumnMoments({self._heading()}, dim={self.dim})"
