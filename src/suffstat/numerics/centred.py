"""A wide matrix, centred and weighted a block at a time, so that it is never copied whole."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from suffstat._types import Array
from suffstat.errors import overflow
from suffstat.numerics.gaps import Gaps, checked_weights, screen
from suffstat.numerics.jit import frozen, kernel
from suffstat.numerics.threads import run, run_blas, spans

_CACHED_CELLS = 1 << 19  # A block that stays in the cache between two products.
_UPDATE_CELLS = 1 << 22  # A block large enough for BLAS to share among threads.
_ALL = slice(None)


class Matrix(Protocol):
    """An array, or anything that gives blocks of itself as arrays."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, block: tuple[slice, slice], /) -> Any: ...


@kernel
def centre_into(
    values: Array, origin: Array, remainder: Array, factors: Array, roots: Array, out: Array
) -> None:
    """out = (values − mean) × column factors × row roots; a root of 0 clears the row."""
    n, dim = values.shape
    if values.strides[1] <= values.strides[0]:
        for i in range(n):
            root = roots[i]
            for j in range(dim):
                deviation = (values[i, j] - origin[j]) - remainder[j]
                out[i, j] = deviation * factors[j] * root if root > 0 else 0.0
    else:
        for j in range(dim):
            for i in range(n):
                deviation = (values[i, j] - origin[j]) - remainder[j]
                out[i, j] = deviation * factors[j] * roots[i] if roots[i] > 0 else 0.0


@kernel
def _mirror(matrix: Array) -> None:
    """Copy the lower triangle to the upper, in squares that fit the cache."""
    for top in range(0, len(matrix), 32):
        for left in range(0, top + 1, 32):
            for i in range(top, min(top + 32, len(matrix))):
                for j in range(left, min(left + 32, i)):
                    matrix[j, i] = matrix[i, j]


def _sum_of_squares(blocks: Iterable[Array], out: Array) -> Array:
    """Add blockᵀ block of each block to `out`, a C-ordered square of zeros."""
    from scipy.linalg.blas import dsyrk

    for block in blocks:
        in_columns = block.flags.f_contiguous
        dsyrk(1.0, block if in_columns else block.T, 1.0, out.T, int(in_columns), overwrite_c=1)
    _mirror(out)
    return out


class Centred:
    """Z = √weights (values − mean) factors, with the rows that have a gap set to zero."""

    def __init__(self, values: Matrix, weights: Array | None, gaps: Gaps | None) -> None:
        self.values = values
        n, dim = self.shape = values.shape
        self._rows = spans(n, max(_CACHED_CELLS // dim, 8))
        usable = np.empty(n)

        def find_gaps(rows: slice) -> int:
            block = frozen(values[rows, _ALL])
            usable[rows], skipped = screen(block, checked_weights(weights, rows), rows.start, gaps)
            return skipped

        self.skipped = sum(run(find_gaps, self._rows))
        self.weight, self.used = float(usable.sum()), int(np.count_nonzero(usable))
        self.roots, self.factors = np.sqrt(usable), np.ones(dim)
        self.origin, self.remainder, self.squares = np.zeros((3, dim))
        if self.used:
            heaviest = int(usable.argmax())
            self.origin = values[heaviest : heaviest + 1, _ALL][0].astype(np.float64)
            with np.errstate(all="ignore"):
                self._find_mean()
            if not np.isfinite(self.squares).all():
                raise overflow()

    def _find_mean(self) -> None:
        def sums(rows: slice, block: Array) -> Array:
            return np.array([self.roots[rows] @ block, np.einsum("ij,ij->j", block, block)])

        self.origin = self.origin + self.total(lambda rows, z: self.roots[rows] @ z) / self.weight
        total, squares = self.total(sums)
        self.remainder = total / self.weight
        self.squares = squares - total * self.remainder

    def block(self, rows: slice = _ALL, columns: slice = _ALL) -> Array:
        values = frozen(self.values[rows, columns])
        out = np.empty(values.shape, order="C" if values.strides[1] <= values.strides[0] else "F")
        centre = self.origin[columns], self.remainder[columns], self.factors[columns]
        centre_into(values, *centre, self.roots[rows], out)
        return out

    def total(self, function: Callable[[slice, Array], Array]) -> Array:
        """The sum of function(rows, Z[rows]) over blocks of rows."""
        shares = [self._rows[part] for part in spans(len(self._rows), -(-len(self._rows) // 8))]
        return sum(run_blas(lambda share: sum(function(r, self.block(r)) for r in share), shares))

    def scatter(self, out: Array) -> Array:
        """ZᵀZ, into (d, d) zeros."""
        n, dim = self.shape
        return _sum_of_squares(map(self.block, spans(n, _UPDATE_CELLS // dim)), out)

    def gram(self, rotation: Array | None = None) -> Array:
        """ZZᵀ, or that of rotation Z: (n, n)."""
        n, dim = self.shape
        blocks = (self.block(columns=part) for part in spans(dim, _UPDATE_CELLS // 2 // n))
        if rotation is not None:
            blocks = (rotation @ block for block in blocks)
        size = n if rotation is None else len(rotation)
        return _sum_of_squares((block.T for block in blocks), np.zeros((size, size)))

    def combine_rows(self, coefficients: Array) -> Array:
        """coefficients Z: (k, n) to (k, d)."""
        n, dim = self.shape
        out = np.empty((len(coefficients), dim))

        def work(columns: slice) -> None:
            out[:, columns] = coefficients @ self.block(columns=columns)

        run_blas(work, spans(dim, max(_CACHED_CELLS // n, 64)))
        return out
