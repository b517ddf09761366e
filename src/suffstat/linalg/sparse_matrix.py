"""Sparse rows, centred without being made dense.

A product with the centred rows is one with the sparse rows, less one with the mean. That cancels
only in a column whose mean is large beside its spread. Such a column has hardly any zeros, so it
is shifted first, which stores few cells more.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError, overflow
from suffstat.linalg.centring import MOST_PASSES, TOO_SMALL, minus, never_zero, tiny_columns
from suffstat.linalg.wide_kernels import mirror
from suffstat.runtime.compiling import frozen, summing_kernel
from suffstat.runtime.gaps import INFINITE, Gaps, checked_weights
from suffstat.runtime.threads import run

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    Sparse: TypeAlias = csr_array[Any, tuple[int, int]]

# Some rows of a CSR array: all its cells, their columns, and where each of these rows starts.
Stored: TypeAlias = tuple[Array, Array, Array]
_BLOCK_CELLS = 1 << 18
_MOST_CANCELLED = 16  # The squared mean over the variance: four bits.


@summing_kernel
def _column_sums(rows: Stored, weights: Array, centre: Array) -> Array:
    """(3, d), over the stored cells: the weight, and the sums of deviations and their squares."""
    cells, columns, starts = rows
    sums = np.zeros((3, len(centre)))
    for i in range(len(weights)):
        for at in range(starts[i], starts[i + 1] if weights[i] else 0):
            deviation = minus(cells[at], centre[columns[at]])
            sums[0, columns[at]] += weights[i]
            sums[1, columns[at]] += weights[i] * deviation
            sums[2, columns[at]] += never_zero(weights[i] * deviation * deviation, deviation)
    return sums


@summing_kernel
def _times(rows: Stored, matrix: Array, out: Array) -> None:
    """out (n, k) += rows matrix."""
    cells, columns, starts = rows
    for i in range(len(out)):
        span = range(np.uint64(starts[i]), np.uint64(starts[i + 1]))
        if matrix.shape[1] == 1:
            total = 0.0
            for at in span:
                total += cells[at] * matrix[np.uint64(columns[at]), 0]
            out[i, 0] += total
            continue
        for at in span:
            cell, column = cells[at], np.uint64(columns[at])
            for k in range(matrix.shape[1]):
                out[i, k] += cell * matrix[column, k]


@summing_kernel
def _combine(rows: Stored, coefficients: Array, dim: int) -> Array:
    """coefficients rows: (n,) to (d,)."""
    cells, columns, starts = rows
    out = np.zeros(dim)
    for i in range(len(coefficients)):
        coefficient = coefficients[i]
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            out[np.uint64(columns[at])] += coefficient * cells[at]
    return out


@summing_kernel
def _scatter_times(rows: Stored, weights: Array, vector: Array, shift: float) -> Array:
    """Σ t x, and last Σ t, for t = w (x · vector − shift). Each row is read from memory once."""
    cells, columns, starts = rows
    out = np.zeros(len(vector) + 1)
    for i in range(len(weights)):
        span, total = range(np.uint64(starts[i]), np.uint64(starts[i + 1])), 0.0
        for at in span:
            total += cells[at] * vector[np.uint64(columns[at])]
        total = (total - shift) * weights[i]
        for at in span:
            out[np.uint64(columns[at])] += total * cells[at]
        out[len(vector)] += total
    return out


@summing_kernel
def _add_products(rows: Stored, weights: Array, share: int, shares: int, out: Array) -> None:
    """Σ w x xᵀ, in the lower triangle of every `shares`-th row of `out`."""
    cells, columns, starts = rows
    for i in range(len(weights)):
        for at in range(starts[i], starts[i + 1]):
            if columns[at] % shares == share:
                weighted, line = weights[i] * cells[at], out[columns[at]]
                for other in range(np.uint64(starts[i]), np.uint64(at + 1)):
                    line[np.uint64(columns[other])] += weighted * cells[other]


def _stored(values: Sparse, rows: slice) -> Stored:
    starts = values.indptr[rows.start : rows.stop + 1]
    return frozen(values.data), frozen(values.indices), frozen(starts)


def _blocks(values: Sparse, count: int) -> list[slice]:
    """So many runs of rows at most, with about as many stored cells each."""
    cuts = np.searchsorted(values.indptr, np.linspace(0, values.nnz, max(count, 1) + 1)[1:-1])
    return [slice(*ends) for ends in pairwise(sorted({0, *cuts.tolist(), values.shape[0]}))]


def _shifted(values: Sparse, origin: Array) -> Sparse:
    """values − origin, where most of the origin is 0."""
    from scipy.sparse import csr_array

    if not origin.any():
        return values
    shifted: Any = values - csr_array(np.ones((values.shape[0], 1))) @ csr_array(origin[None])
    shifted.sort_indices()
    return shifted


def stored_gaps(
    values: Sparse, weights: Array | None, start: int = 0
) -> Iterator[tuple[Array, Array]]:
    """The rows and columns of the NaN cells in rows with weight. An infinite one is refused."""
    for first in range(0, values.nnz, _BLOCK_CELLS):
        at = first + np.flatnonzero(~np.isfinite(values.data[first : first + _BLOCK_CELLS]))
        rows = np.searchsorted(values.indptr, at.astype(values.indptr.dtype), side="right") - 1
        if weights is not None:
            at, rows = at[weights[rows] != 0], rows[weights[rows] != 0]
        for bad in np.flatnonzero(np.isinf(values.data[at])):
            raise CellError(INFINITE, start + int(rows[bad]), int(values.indices[at[bad]]))
        if len(at):
            yield rows, values.indices[at]


def map_centred(
    values: Sparse, centre: Array, sd: Array, matrix: Array, factors: Array | None = None
) -> tuple[Array, Array]:
    """(x − centre) matrix for a (d, k) matrix; with `factors`, also ‖(x − centre) factors‖².

    `sd` is the spread beside which a column's centre is judged to be large.
    """
    matrix, n = frozen(np.ascontiguousarray(matrix)), values.shape[0]
    out, squares = np.empty((n, matrix.shape[1])), np.empty(0 if factors is None else n)
    origin = np.where(centre**2 > _MOST_CANCELLED * sd**2, centre, 0.0)
    rest = centre - origin
    start = -rest @ matrix

    def work(rows: slice) -> None:
        block: Any = values[rows]
        list(stored_gaps(block, None, rows.start))
        block = _shifted(block, origin)
        out[rows] = start
        _times(_stored(block, slice(0, block.shape[0])), matrix, out[rows])
        if factors is not None:
            cells, at = block.data, block.indices
            block.data = cells * (cells - 2 * rest[at]) * factors[at] ** 2
            squares[rows] = block.sum(axis=1) + np.sum((rest * factors) ** 2)

    run(work, _blocks(values, values.nnz // _BLOCK_CELLS))
    return out, squares


class SparseCentred:
    """Z = √weights (values − mean) factors, without the rows that have a gap. As `Centred` is."""

    def __init__(self, values: Sparse, weights: Array | None, gaps: Gaps | None) -> None:
        n, dim = values.shape
        weights = np.ones(n) if weights is None else checked_weights(weights, slice(0, n))
        skipped, by_column, self.first_gap = np.isnan(weights), np.zeros(dim, np.int64), None
        for rows, columns in stored_gaps(values, weights):
            self.first_gap = self.first_gap or (int(rows[0]), int(columns[0]))
            skipped[rows] = True
            by_column += np.bincount(columns, minlength=dim)
        self.skipped = int(skipped.sum())
        if gaps is not None and by_column.any():
            gaps.add(self.skipped, by_column)
        if not (usable := ~skipped & (weights > 0)).all():
            values, weights = values[usable], weights[usable]
        self.shape, self.used, self.weight = values.shape, len(weights), float(weights.sum())
        self._weights, self._roots = frozen(weights), np.sqrt(weights)
        self.origin, self.factors = np.zeros(dim), np.ones(dim)
        with np.errstate(all="ignore"):
            for passes in range(1, MOST_PASSES + 1):
                self._values = _shifted(values, self.origin)
                self._parts = _blocks(
                    self._values, min(values.nnz // max(_BLOCK_CELLS, 8 * dim), 8)
                )
                self.remainder, self.squares = self._mean_and_squares()
                far = self.weight * self.remainder**2 > _MOST_CANCELLED * self.squares
                moved = self.origin + np.where(far, self.remainder, 0.0)
                if (moved == self.origin).all() or passes == MOST_PASSES:
                    break
                self.origin = moved
            if not np.isfinite(self.squares + self.weight).all():
                raise overflow()
        if self.squares[
            tiny_columns(self.weight, self.origin + self.remainder, self.squares)
        ].any():
            raise InputError(TOO_SMALL)

    def _total(self, function: Callable[[Stored, slice], Array]) -> Array:
        parts = self._parts or [slice(0, 0)]
        return reduce(np.add, run(lambda rows: function(_stored(self._values, rows), rows), parts))

    def _mean_and_squares(self) -> tuple[Array, Array]:
        def sums(centre: Array) -> Array:
            return self._total(
                lambda stored, rows: _column_sums(stored, self._weights[rows], centre)
            )

        mean = sums(np.zeros(self.shape[1]))[1] / (self.weight or 1.0)
        stored, _, squares = sums(mean)
        return mean, squares + np.maximum(self.weight - stored, 0.0) * mean**2

    @property
    def total(self) -> float:
        """The trace of ZᵀZ."""
        return float((self.squares * self.factors * self.factors).sum())

    def times(self, vector: Array) -> Array:
        """Z vector: (d,) to (n,)."""
        scaled = vector * self.factors
        out, column = (
            np.full((self.used, 1), -scaled @ self.remainder),
            frozen(scaled.reshape(-1, 1)),
        )
        run(lambda rows: _times(_stored(self._values, rows), column, out[rows]), self._parts)
        return out[:, 0] * self._roots

    def combine(self, coefficients: Array) -> Array:
        """coefficients Z: (n,) to (d,)."""
        scaled, dim = coefficients * self._roots, self.shape[1]
        total = self._total(lambda stored, rows: _combine(stored, scaled[rows], dim))
        return (total - scaled.sum() * self.remainder) * self.factors

    def scatter_times(self, vector: Array) -> Array:
        """ZᵀZ vector."""
        scaled = vector * self.factors
        shift = float(scaled @ self.remainder)
        total = self._total(lambda part, at: _scatter_times(part, self._weights[at], scaled, shift))
        return (total[:-1] - total[-1] * self.remainder) * self.factors

    def scatter(self, out: Array) -> None:
        """Σ w (x − mean)(x − mean)ᵀ, into (d, d) zeros."""
        shares, block = min(len(self._parts), 4), np.zeros(out.shape)
        # Sums of a few thousand rows at a time keep their rounding from piling up.
        for rows in _blocks(self._values, self._values.nnz // max(4 * _BLOCK_CELLS, out.size)):
            stored, weights = _stored(self._values, rows), self._weights[rows]
            run(lambda at: _add_products(stored, weights, at, shares, block), range(shares))  # noqa: B023
            out += block
            block[:] = 0
        out -= np.outer(self.weight * self.remainder, self.remainder, out=block)
        mirror(out)
        np.fill_diagonal(out, self.squares)
