"""The moments of a regression's rows: indicators of levels, then numbers, then the target.

The three are never joined in full. A block is joined when it is asked for, and where there are
many levels the indicators are only counted.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError
from suffstat.keys.codes import Codes
from suffstat.linalg.centring import recentre
from suffstat.linalg.tiles import TILE_ROWS, add_products, load_tile, new_tile
from suffstat.runtime.compiling import floats, frozen, kernel
from suffstat.runtime.devices import device_of, is_foreign
from suffstat.runtime.gaps import Gaps
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import run, slices
from suffstat.summaries.kernels.dense import MOST_LOST
from suffstat.summaries.kernels.dispatch import CHUNK_CELLS, chunks, gather_grouped
from suffstat.summaries.kernels.states import (
    MISSING,
    WEIGHT,
    check_range,
    split_state,
    state_size,
    sum_of_states,
    write_state,
)
from suffstat.summaries.moments import Moments

T = TypeVar("T")
_WIDEST_TILE = 640
_LEAST_SQUARES = 1e-280  # A smaller sum may have lost terms to underflow.


class Indicators(NamedTuple):
    """The columns of 0 and 1 that factors stand for. Only the places of the ones are kept."""

    factors: Sequence[tuple[Codes, Array]] = ()  # With each label's column; negative for none.
    width: int = 0

    def columns(self, rows: slice) -> Array:
        """Shape (factors, rows)."""
        found = [
            lookup[np.subtract(x.ids[rows], x.low, dtype=np.intp)] for x, lookup in self.factors
        ]
        return np.array(found, dtype=np.intp) if found else np.empty((0, 0), dtype=np.intp)


_NO_INDICATORS = Indicators()


@kernel
def _join(columns: Array, values: Array, target: Array, out: Array) -> None:
    dim = values.shape[1]
    first = np.uint64(out.shape[1] - dim - 1)
    for start in range(0, len(out), 256):
        top, end = np.uint64(start), np.uint64(min(start + 256, len(out)))
        if dim > 8 and values.strides[1] < values.strides[0]:
            for i in range(top, end):
                for j in range(np.uint64(dim)):
                    out[i, first + j] = values[i, j]
        else:  # A loop along a short row would spend its time on starting.
            for j in range(np.uint64(dim)):
                for i in range(top, end):
                    out[i, first + j] = values[i, j]
        for i in range(top, end):
            out[i, first + np.uint64(dim)] = target[i]
    for f in range(len(columns)):
        for i in range(len(out)):
            if columns[f, i] >= 0:
                out[i, columns[f, i]] = 1.0


class Blocks:
    """Stands in for an array of rows, of which only a block at a time is made."""

    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        raise NotImplementedError


class SeparateColumns(Blocks):
    """A frame's columns, left where they lie."""

    def __init__(self, vectors: Sequence[Array], n_rows: int) -> None:
        self._vectors, self.shape = vectors, (n_rows, len(vectors))

    def copy_into(self, out: Array, rows: slice | Array) -> Array:
        for j, vector in enumerate(self._vectors):
            out[:, j] = vector[rows]
        return out

    def __getitem__(self, rows: slice | Array) -> Array:
        count = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        return frozen(self.copy_into(np.empty((count, self.shape[1]), order="F"), rows))


class Joined(Blocks):
    """Indicators, values and a target, side by side."""

    def __init__(self, values: Any, target: Array, indicators: Indicators = _NO_INDICATORS) -> None:
        self.values, self.target, self.indicators = values, target, indicators
        self.shape = len(target), indicators.width + values.shape[1] + 1

    def __getitem__(self, rows: slice) -> Array:
        target = floats(self.target[rows])
        if is_foreign(self.values):
            with device_of(self.values) as on:
                block = on.centred(self.values, rows, on.put(np.zeros(self.shape[1] - 1)))
                return on.xp.concat([block, on.put(target[:, None])], axis=1)
        out = (np.zeros if self.indicators.width else np.empty)((len(target), self.shape[1]))
        if (
            isinstance(self.values, SeparateColumns)
            and self.shape[1] <= 4
            and not self.indicators.width
        ):
            out = out.reshape(self.shape[1], -1).T  # In column order, which is quicker to fill.
            self.values.copy_into(out, rows)[:, -1] = target
            return frozen(out)
        _join(self.indicators.columns(rows), frozen(self.values[rows]), target, out)
        return frozen(out)


@kernel
def _clean_moments(values: Array, target: Array, state: Array) -> bool:
    """The common case, read straight from the two arrays. False if the rows need more care."""
    n, dim = values.shape
    centre, remainder, squares = np.zeros(dim + 1), np.empty(dim + 1), np.empty(dim + 1)
    for step in range(32):
        i = step * n // 32
        centre[dim] += target[i] / 32
        for j in range(dim):
            centre[j] += values[i, j] / 32
    tile = new_tile(dim + 1, n)
    ones, sums = np.ones(tile.shape[1]), np.zeros(dim + 1)
    products = np.zeros((len(tile), len(tile)))
    for start in range(0, n, TILE_ROWS):
        rows, first, shift = min(TILE_ROWS, n - start), np.uint64(start), centre[dim]
        load_tile(values, start, rows, centre, tile)
        for i in range(np.uint64(rows)):
            tile[dim, i] = target[first + i] - shift
        add_products(tile, rows, ones, sums, products)
    for j in range(dim + 1):
        squares[j] = products[j, j]
        if not _LEAST_SQUARES < squares[j] < np.inf:
            return False
    if not recentre(np.float64(n), sums, squares, centre, remainder, MOST_LOST):
        return False
    write_state(state, np.float64(n), centre, remainder, sums, products)
    return True


def summed(function: Callable[[slice], T], n: int, width: int, size: int) -> T:
    """The sum of `function` over blocks of n rows of `width` cells. A result has `size` floats."""
    step = min(max(CHUNK_CELLS, 8 * size), 4 * CHUNK_CELLS + size // 2) // width + 256

    def work(task: slice) -> T:
        return reduce(add, map(function, slices(task.stop, step, task.start)))

    return reduce(add, run(work, chunks(n, 4 * step, size)))


def moments_of(
    rows: Blocks, weights: Array | None, groups: Codes | None, gaps: Gaps | None = None
) -> Moments:
    """As `Moments.gather`."""
    n, dim = rows.shape
    lazy: Any = rows
    if groups is not None:
        return Moments(gather_grouped(lazy, weights, groups, gaps))
    check_room(size := state_size(dim), f"the covariance of {dim:,} columns")

    def of_block(block: slice) -> Moments:
        try:
            return Moments.gather(
                rows[block], None if weights is None else weights[block], None, gaps
            )
        except CellError as error:
            raise CellError(error.problem, block.start + error.row, error.column) from None

    if not isinstance(rows, Joined) or rows.indicators.width:
        return summed(of_block, n, dim, size)
    values, target = rows.values, rows.target
    if is_foreign(values) or dim > _WIDEST_TILE:  # Each block is threaded within.
        cells = 1 << (24 if is_foreign(values) else 21)
        return reduce(add, map(of_block, slices(n, max(cells // dim, 1024))))
    if weights is not None or dim == 1 or n * dim <= CHUNK_CELLS:
        return summed(of_block, n, dim, size)

    tasks = chunks(n, max(CHUNK_CELLS // dim, 4096), size)
    states = np.zeros((len(tasks), 1, size))

    def work(index: int) -> None:
        rows, state = tasks[index], states[index, 0]
        if not _clean_moments(frozen(values[rows]), floats(target[rows]), state):
            blocks = slices(rows.stop, CHUNK_CELLS // dim, rows.start)
            state[:] = reduce(add, map(of_block, blocks)).stored()["state"]

    run(work, range(len(tasks)))
    return Moments(check_range(sum_of_states(states, dim)[0], dim))


@kernel
def _count_levels(
    columns: Array, numbers: Array, weights: Array, groups: Array, dim: int, states: Array
) -> None:
    """Add, to the indicators' rows of each scatter, the raw products with indicators and with
    numbers less their origin. The weight is summed alongside, so that it rounds as they do."""
    width, at_origin = dim - numbers.shape[1], WEIGHT + 1
    at_scatter = states.shape[1] - dim * dim
    for i in range(len(numbers)):
        weight, g = weights[i] if len(weights) else 1.0, groups[i] if len(groups) else 0
        for j in range(numbers.shape[1]):
            weight += numbers[i, j] * 0.0
        if not weight > 0:
            continue
        states[g, WEIGHT] += weight
        for f in range(len(columns)):
            row = at_scatter + columns[f, i] * dim
            for other in range(len(columns)):
                states[g, row + columns[other, i]] += weight
            for j in range(numbers.shape[1]):
                deviation = numbers[i, j] - states[g, at_origin + width + j]
                states[g, row + width + j] += weight * deviation


def with_indicators(
    numbers: Joined, known: Moments, levels: Indicators, weights: Array | None, groups: Codes | None
) -> Moments:
    """The moments of `levels` and `numbers`, given those of the numbers alone.

    Every usable row must have a column in each factor. The work is rows × factors².
    """
    width, dim = levels.width, levels.width + known.dim
    count = known.batch_shape[0] if known.batch_shape else 1
    check_room(count * state_size(dim), f"a summary of {count:,} groups of {dim:,} terms")
    states = np.zeros((count, state_size(dim)))
    origin, remainder, scatter = split_state(states, dim)
    origin[:, width:], remainder[:, width:] = known.origin, known.mean_minus(known.origin)
    for rows in slices(len(numbers), CHUNK_CELLS // 4 // (known.dim + len(levels.factors)) + 64):
        block_weights = floats(np.empty(0) if weights is None else weights[rows])
        ids = (
            np.empty(0, np.intp)
            if groups is None
            else groups.ids[rows].astype(np.intp) - groups.low
        )
        _count_levels(levels.columns(rows), numbers[rows], block_weights, ids, dim, states)
    counts = scatter.diagonal(axis1=1, axis2=2)[:, :width].copy()
    origin[:, :width] = counts / np.where(states[:, WEIGHT] > 0, states[:, WEIGHT], 1.0)[:, None]
    means = np.hstack([origin[:, :width], remainder[:, width:]])
    scatter[:, :width] -= counts[:, :, None] * means[:, None, :]
    scatter[:, width:, :width] = scatter[:, :width, width:].mT
    scatter[:, width:, width:] = known.scatter
    # A level that fills its group is a constant, whatever rounding has left of its products.
    varies = np.hstack([origin[:, :width] < 1, np.ones((count, known.dim), dtype=bool)])
    scatter *= varies[:, :, None] & varies[:, None, :]
    states[:, MISSING], states[:, WEIGHT] = known.n_missing, known.n
    return Moments(states if known.batch_shape else states[0])
