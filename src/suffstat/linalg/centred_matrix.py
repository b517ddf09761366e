"""A wide matrix, centred and weighted a block at a time, so that it is never copied whole."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Protocol

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, overflow
from suffstat.linalg import wide_kernels
from suffstat.linalg.centring import MOST_PASSES, TOO_SMALL, recentre, tiny_columns
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import Gaps, checked_weights, screen
from suffstat.runtime.threads import run_blas, slices

_CACHED_CELLS = 1 << 18  # A block that stays in the cache between two uses.
_UPDATE_CELLS = 1 << 22  # A block large enough for BLAS to share among threads.
_ALL = slice(None)


class Matrix(Protocol):
    """An array, or anything that gives blocks of itself as arrays."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, block: tuple[slice, slice], /) -> Array: ...


def _sum_of_squares(blocks: Iterable[Array], out: Array) -> Array:
    """Add blockᵀ block of each block to `out`, a C-ordered square of zeros."""
    from scipy.linalg.blas import dsyrk

    for block in blocks:
        in_columns = block.flags.f_contiguous
        dsyrk(1.0, block if in_columns else block.T, 1.0, out.T, int(in_columns), overwrite_c=1)
        del block  # Or two would be alive while the next is made.
    wide_kernels.mirror(out)
    return out


def _total(function: Callable[[slice], Array], blocks: list[slice], shares: int = 8) -> Array:
    """The sum of function(block), grouped in a way that does not depend on the threads."""
    parts = [blocks[part] for part in slices(len(blocks), -(-len(blocks) // shares))]
    return reduce(np.add, run_blas(lambda part: reduce(np.add, map(function, part)), parts))


class Centred:
    """Z = √weights (values − mean) factors, with the rows that have a gap set to zero."""

    def __init__(self, values: Matrix, weights: Array | None, gaps: Gaps | None) -> None:
        self.values, self._gaps = values, gaps
        n, dim = self.shape = values.shape
        self._weights = (
            np.ones(n) if weights is None else checked_weights(weights, slice(0, n)).copy()
        )
        self._skips: list[int] = []
        self.origin, self.remainder, self.squares = np.zeros((3, dim))
        self.factors = np.ones(dim)
        first = frozen(values[0 : min(n, 16), _ALL])
        self._in_rows = first.flags.c_contiguous
        # Columns are read faster in long runs, and a frame has a cost for each block.
        self._rows = slices(n, max(_CACHED_CELLS * (1 if self._in_rows else 4) // dim, 8))
        with np.errstate(all="ignore"):
            guess = first[0] + (first - first[0].astype(np.float64)).mean(axis=0)
            self.origin = np.where(np.isfinite(guess), guess, 0.0)
            for _ in range(MOST_PASSES):
                if self._centre():
                    break
        if not np.isfinite(self.squares + self.weight).all():
            raise overflow()
        if self.squares[tiny_columns(self.weight, self.origin, self.squares)].any():
            raise InputError(TOO_SMALL)
        self.skipped, self.used = sum(self._skips), int(np.count_nonzero(self._weights))
        self._roots = np.sqrt(self._weights)

    def _sums(self, rows: slice) -> Array:
        block = frozen(self.values[rows, _ALL])
        sums = wide_kernels.column_sums(block, self.origin, self._weights[rows])
        if np.isfinite(sums[1]).all():
            return sums
        self._weights[rows], skipped = screen(block, self._weights[rows], rows.start, self._gaps)
        self._skips.append(skipped)
        return wide_kernels.column_sums(block, self.origin, self._weights[rows])

    def _centre(self) -> bool:
        """Move the origin to the mean. True if it was near enough for the sums to be right."""
        total, squares = _total(self._sums, self._rows)
        self.weight = float(self._weights.sum())
        self.squares = squares - total * (total / (self.weight or 1.0))
        # These sums only scale the columns, so they can spare more digits than a scatter could.
        return recentre(self.weight, total, squares, self.origin, self.remainder, 0.99)

    @property
    def total(self) -> float:
        """The trace of ZᵀZ."""
        return float((self.squares * self.factors * self.factors).sum())

    def block(self, rows: slice = _ALL, columns: slice = _ALL) -> Array:
        values = frozen(self.values[rows, columns])
        out = np.empty(values.shape, order="C" if values.strides[1] <= values.strides[0] else "F")
        centre = self.origin[columns], self.remainder[columns], self.factors[columns]
        wide_kernels.centre_into(values, *centre, self._roots[rows], out)
        return out

    def scatter(self, out: Array) -> Array:
        """ZᵀZ, into (d, d) zeros."""
        n, dim = self.shape
        return _sum_of_squares(map(self.block, slices(n, _UPDATE_CELLS // dim)), out)

    def scatter_times(self, vectors: Array) -> Array:
        """vectors ZᵀZ, for a multiple of four vectors as rows, in one pass over the values."""
        scaled = vectors * self.factors

        def by_kernel(rows: slice) -> Array:
            block = frozen(self.values[rows, _ALL])
            return wide_kernels.scatter_times(block, self.origin, self._weights[rows], scaled)

        def by_blas(rows: slice) -> Array:
            block = self.block(rows)
            return vectors @ block.T @ block

        if not self._in_rows or len(vectors) > 24:
            return _total(by_blas, self._rows)
        blocks = slices(self.shape[0], 4 * self._rows[0].stop)
        drift = self.weight * np.outer(scaled @ self.remainder, self.remainder)
        return (_total(by_kernel, blocks) - drift) * self.factors

    def gram(self, rotation: Array | None = None) -> Array:
        """ZZᵀ, or that of rotation Z: (n, n)."""
        n, dim = self.shape

        def block(columns: slice) -> Array:
            centred = self.block(columns=columns)
            return centred if rotation is None else rotation @ centred

        def square(columns: slice) -> Array:
            part = block(columns)
            return part @ part.T

        if n * n <= 2 * _CACHED_CELLS:  # Each thread can afford a result of its own.
            return _total(square, slices(dim, min(2 * _CACHED_CELLS // n, -(-dim // 4))), shares=4)
        blocks = (block(columns).T for columns in slices(dim, _UPDATE_CELLS // 2 // n))
        return _sum_of_squares(blocks, np.zeros((n, n)))

    def combine_rows(self, coefficients: Array) -> Array:
        """coefficients Z: (k, n) to (k, d)."""
        n, dim = self.shape
        out = np.empty((len(coefficients), dim))

        def work(columns: slice) -> None:
            out[:, columns] = coefficients @ self.block(columns=columns)

        run_blas(work, slices(dim, max(_CACHED_CELLS // 2 // n, 64)))
        return out
