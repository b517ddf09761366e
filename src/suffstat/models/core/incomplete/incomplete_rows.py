"""The rows that EM goes over at every pass: held in memory if they are few, or else read again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.io.sources import is_dask
from suffstat.linalg.centring import never_zero
from suffstat.linalg.imputation import BLOCK_CELLS
from suffstat.runtime.compiling import frozen, kernel
from suffstat.runtime.threads import run_blas, slices
from suffstat.summaries.kernels.states import check_range
from suffstat.summaries.moments import Moments

if TYPE_CHECKING:
    import polars as pl

HELD_FLOATS = 3 << 20  # Of data that is in memory already; four times as many of a file or stream.
_PARTS_FLOATS = 1 << 20  # The room for the partial results of all threads together.


class Block(NamedTuple):
    """Some rows, each of which has a value and a weight."""

    values: Array  # (n, d), float64.
    weights: Array
    groups: Array  # Positions among the keys; zeros without groups.

    def at(self, rows: Any) -> Block:
        return Block(*(part[rows] for part in self))


# Sums over a block's rows. Those of two blocks add, each to its like.
Summing = Callable[[Block], Sequence[Any]]


class _Sums(tuple[Any, ...]):
    def __add__(self, other: Any) -> _Sums:
        return _Sums(map(add, self, other))


@kernel
def _copy_usable(values: Array, weights: Array, fewest_gaps: int) -> tuple[Array, Array]:
    """The rows that have weight, a value and so many gaps, and their positions."""
    n, dim = values.shape
    out, positions, count = np.empty((n, dim)), np.empty(n, np.int64), 0
    for i in range(n):
        gaps = 0
        for j in range(dim):
            out[count, j] = values[i, j]
            gaps += np.isnan(values[i, j])
        positions[count] = i
        count += (fewest_gaps <= gaps) & (gaps < dim) & (weights[i] > 0)
    return out[:count], positions[:count]


def _usable(batch: Batch, groups: Array | None, fewest_gaps: int, rows: slice) -> Block:
    values = frozen(np.asarray(batch.values[rows, :], dtype=np.float64))
    weights = np.ones(len(values)) if batch.weights is None else batch.weights[rows].astype(float)
    values, at = _copy_usable(values, weights, fewest_gaps)
    return Block(values, weights[at], np.zeros_like(at) if groups is None else groups[rows][at])


def _total(
    function: Summing, block_at: Callable[[slice], Block], n: int, dim: int, floats: int
) -> _Sums:
    """Over n rows, for a total of so many floats. The threads have no effect on the result."""
    blocks = slices(n, max(BLOCK_CELLS // dim, min(floats // dim, n // 2 + 1), 64))
    shares = min(max(_PARTS_FLOATS // floats, 2), 16)

    def work(part: slice) -> _Sums:
        return reduce(add, (_Sums(function(block_at(rows))) for rows in blocks[part]))

    return reduce(add, run_blas(work, slices(len(blocks), -(-len(blocks) // shares))))


def _places(labels: pl.DataFrame, keys: pl.DataFrame) -> Array:
    from suffstat.keys.matching import find

    return find(labels, keys)


def total_of_batch(
    keys: pl.DataFrame | None,
    fewest_gaps: int,
    batch: Batch,
    function: Summing,
    floats: int,
) -> Sequence[Any]:
    codes, groups = batch.keys, None
    if codes is not None and keys is not None:
        groups = _places(codes.labels, keys)[codes.positions()]
    block_at = partial(_usable, batch, groups, fewest_gaps)
    return _total(function, block_at, batch.n_rows, batch.values.shape[1], floats)


class IncompleteRows:
    """The rows of a source that have a value, and `fewest_gaps` gaps or more.

    The first pass shows each batch to `see`.
    """

    def __init__(self, source: Source, fewest_gaps: int = 1) -> None:
        self.source, self._fewest_gaps = source, fewest_gaps
        self._keys: pl.DataFrame | None = None
        self._room = HELD_FLOATS * (1 if hasattr(source.data, "shape") else 4)
        self._fits = not is_dask(source.data)  # Its rows stay on the workers.
        self._held: Block | None = None
        self._count = 0
        self._labels: list[tuple[slice, pl.DataFrame]] = []  # What each batch's codes stand for.

    @classmethod
    def with_complete(cls, source: Source) -> IncompleteRows:
        """All the rows of a source without groups, which this reads once more."""
        rows = cls(source, 0)
        if rows._fits:
            source.reduce(lambda batch: rows.see(batch) or 0)  # type: ignore[func-returns-value]
        return rows

    def see(self, batch: Batch) -> None:
        codes, dim, first = batch.keys, batch.values.shape[1], self._count
        groups = codes.positions() if codes is not None and self._fits else None
        for rows in slices(batch.n_rows, BLOCK_CELLS // dim):
            if self._fits:
                self._hold(_usable(batch, groups, self._fewest_gaps, rows))
        if not self._fits and not self.source.can_reread:
            raise InputError(
                f"missing='em' needs several passes, and this stream has over "
                f"{8 * self._room >> 20} MB of rows with gaps; write it to a file, and fit that"
            )
        if self._held and codes is not None:
            ids = self._held.groups[first : self._count]
            used, ids[:] = np.unique(ids, return_inverse=True)
            self._labels.append((slice(first, self._count), codes.labels[used]))

    def _hold(self, block: Block) -> None:
        n, dim = block.values.shape
        most = self._room // (dim + 2)
        if self._count + n > most:
            self._fits, self._held, self._labels = False, None, []
            return
        # Memory that is never written to is never taken.
        self._held = self._held or Block(np.empty((most, dim)), np.empty(most), np.empty(most, int))
        if self._held.values.shape[1] == dim:  # Or else adding the summaries will fail.
            for whole, part in zip(self._held, block, strict=True):
                whole[self._count : self._count + n] = part
            self._count += n

    def match(self, keys: pl.DataFrame | None) -> None:
        """Once the first pass has found all the groups."""
        self._keys = keys
        if self._held and keys is not None:
            for rows, labels in self._labels:
                self._held.groups[rows] = _places(labels, keys)[self._held.groups[rows]]

    def total(self, function: Summing, floats: int) -> Sequence[Any]:
        """One pass, whose total has about so many `floats`."""
        if self._held is None:
            of_batch = partial(total_of_batch, self._keys, self._fewest_gaps)
            found = self.source.reduce(partial(of_batch, function=function, floats=floats))
            assert found is not None
            return found
        held = self._held.at(slice(self._count))
        return _total(function, held.at, max(self._count, 1), held.values.shape[1], floats)


@kernel
def _add_columns(values: Array, weights: Array, groups: Array, centres: Array, sums: Array) -> None:
    """To sums (3, g, d): the weights, and the deviations from `centres` and their squares.

    A centre that is NaN becomes the first value, so that a constant column has no deviations.
    """
    for i in range(len(values)):
        g = groups[i]
        for j in range(values.shape[1]):
            if not np.isnan(values[i, j]):
                if np.isnan(centres[g, j]):
                    centres[g, j] = values[i, j]
                deviation = values[i, j] - centres[g, j]
                sums[0, g, j] += weights[i]
                sums[1, g, j] += weights[i] * deviation
                sums[2, g, j] += never_zero(weights[i] * deviation * deviation, deviation)


@np.errstate(all="ignore")
def column_moments(block: Block, groups: int) -> Moments:
    """Of each column's own values, with a row for each column of each group."""
    centres = np.full((groups, block.values.shape[1]), np.nan)
    for _ in range(2):  # The second time, about the means.
        _add_columns(*block, centres, sums := np.zeros((3, *centres.shape)))
        centres += sums[1] / sums[0]
    means = np.where(sums[0] > 0, centres, 0.0).reshape(-1, 1)
    found = Moments.from_scatter(sums[0].ravel(), means, sums[2].ravel())
    return Moments(check_range(found.stored()["state"].copy(), 1))
