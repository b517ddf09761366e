"""The mean of each of very many levels, and rows less the mean of their level.

A level has a row of floats: [weight, origin (d), remainder (d)]. Its mean is origin + remainder.
"""

import numpy as np

from suffstat._types import Array
from suffstat.keys.codes import Codes
from suffstat.runtime.compiling import frozen, inlined, kernel
from suffstat.runtime.gaps import Gaps, checked_weights, screen
from suffstat.runtime.intrinsics import prefetch_row
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import run, slices
from suffstat.summaries.kernels.design import Blocks
from suffstat.summaries.kernels.dispatch import CHUNK_CELLS, chunks
from suffstat.summaries.kernels.states import blend

_AHEAD = 16  # Rows: about as long as a fetch from memory takes.


def split_means(means: Array) -> tuple[Array, Array, Array]:
    """Views of the weights, the origins and the remainders."""
    dim = means.shape[1] // 2
    return means[:, 0], means[:, 1 : 1 + dim], means[:, 1 + dim :]


@inlined
def _fetch(means: Array, levels: Array, row: int) -> None:
    prefetch_row(means, levels[min(row, len(levels) - 1)])


@kernel
def _add_to_levels(block: Array, weights: Array, levels: Array, sums: Array) -> int:
    """Sums about each level's first row, so a column that is constant there sums to exactly 0."""
    dim, skipped, one = np.uint64(block.shape[1]), 0, np.uint64(1)
    for i in range(len(block)):
        _fetch(sums, levels, i + _AHEAD)
        weight, k = weights[i] if len(weights) else 1.0, np.uint64(levels[i])
        check = weight
        for j in range(dim):
            check += block[i, j] * 0.0
        if not check > 0:
            skipped += weight != 0
            continue
        if sums[k, 0] == 0:
            for j in range(dim):
                sums[k, one + j] = block[i, j]
        sums[k, 0] += weight
        for j in range(dim):
            sums[k, one + dim + j] += weight * (block[i, j] - sums[k, one + j])
    return skipped


@kernel
def _sums_to_means(sums: Array) -> None:
    for k in range(len(sums)):
        for j in range(sums.shape[1] // 2 + 1, sums.shape[1] if sums[k, 0] else 0):
            sums[k, j] /= sums[k, 0]


@kernel
def add_means(target: Array, places: Array, source: Array) -> None:
    """Add the level source[i] to target[places[i]]."""
    dim = source.shape[1] // 2
    for i in range(len(source)):
        k, new = places[i], source[i, 0]
        old = target[k, 0]
        total = target[k, 0] = old + new
        for j in range(1, 1 + dim if new else 0):
            target[k, j], target[k, dim + j], _ = blend(
                target[k, j],
                target[k, dim + j],
                source[i, j],
                source[i, dim + j],
                new / total,
                old / total,
            )


def _positions(levels: Codes, rows: slice) -> Array:
    return np.subtract(levels.ids[rows], levels.low, dtype=np.intp)


def gather_means(rows: Blocks, weights: Array | None, levels: Codes) -> Array:
    """A row for each of the codes' labels. Rows with a gap are passed over."""
    (n, dim), count = rows.shape, len(levels.labels)
    check_room(count * (1 + 2 * dim), f"the means of {count:,} levels in {dim:,} terms")

    def work(task: slice) -> Array:
        sums = np.zeros((count, 1 + 2 * dim))
        for some in slices(task.stop, CHUNK_CELLS // 4 // dim + 64, task.start):
            block, block_weights = rows[some], checked_weights(weights, some)
            if _add_to_levels(block, block_weights, _positions(levels, some), sums):
                screen(block, block_weights, some.start, Gaps())  # Refuses an infinity.
        _sums_to_means(sums)
        return sums

    total, *others = run(work, chunks(n, max(CHUNK_CELLS // dim, 4 * count), count * (1 + 2 * dim)))
    for part in others:
        add_means(total, np.arange(count), frozen(part))
    return total


@kernel
def subtract_means(block: Array, levels: Array, means: Array, out: Array) -> None:
    """Each row less the mean of its level, in the leading columns that the block has."""
    dim, one = np.uint64(means.shape[1] // 2), np.uint64(1)
    for i in range(len(block)):
        _fetch(means, levels, i + _AHEAD)
        k = np.uint64(levels[i])
        for j in range(np.uint64(block.shape[1])):
            out[i, j] = (block[i, j] - means[k, one + j]) - means[k, one + dim + j]


class Deviations(Blocks):
    """Rows less the means of their levels."""

    def __init__(self, rows: Blocks, levels: Codes, means: Array) -> None:
        self._rows, self._levels, self._means, self.shape = rows, levels, frozen(means), rows.shape

    def __getitem__(self, rows: slice) -> Array:
        block = self._rows[rows]
        out = np.empty(block.shape)
        subtract_means(block, _positions(self._levels, rows), self._means, out)
        return frozen(out)
