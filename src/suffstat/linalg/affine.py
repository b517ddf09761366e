"""x -> shift + matrix (x − centre), applied to many rows at once."""

from functools import cached_property

import numpy as np

from suffstat._types import Array
from suffstat.linalg.tiles import tile_map, tile_norms
from suffstat.runtime import devices as device
from suffstat.runtime.compiling import frozen
from suffstat.runtime.threads import run, run_blas, slices

_BLOCK_CELLS = 1 << 18
_WIDEST_NORMS = 384  # Tiles skip the zeros of a triangle, and so beat BLAS for longer.
_WIDEST_MAP = 48


class Affine:
    """The map of a (k, d) matrix. Rows are centred first, so that an offset costs no digits."""

    def __init__(
        self, matrix: Array, centre: Array | float = 0.0, shift: Array | float = 0.0
    ) -> None:
        self.matrix = matrix
        self.centre = np.full(matrix.shape[1], centre, dtype=np.float64)
        self.shift = np.full(matrix.shape[0], shift, dtype=np.float64)
        self._width = max(matrix.shape)

    @cached_property
    def _padded(self) -> Array:
        rows, columns = self.matrix.shape
        padded = np.zeros((rows + -rows % 4, columns + -columns % 4))
        padded[:rows, :columns] = self.matrix
        return padded

    def _blocks(self, values: Array) -> list[slice]:
        return slices(len(values), max(_BLOCK_CELLS // self._width, 256))

    def _product(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return (values - self.centre) @ self.matrix.T

    def __call__(self, values: Array, out: Array | None = None) -> Array:
        """(n, d) to (n, k). `out` may be `values`."""
        if type(values) is not np.ndarray:
            return device.mapped(values, self.centre, self.matrix, lambda _, rows: rows, self.shift)
        result = np.empty((len(values), len(self.shift))) if out is None else out
        values = frozen(values)
        if self._width > _WIDEST_MAP:
            run_blas(
                lambda rows: np.add(self._product(values[rows]), self.shift, out=result[rows]),
                self._blocks(values),
            )
        else:
            run(
                lambda r: tile_map(values[r], self.centre, self._padded, self.shift, result[r]),
                self._blocks(values),
            )
        return result

    def squared_norms(self, values: Array, scale: float = 1.0, shift: float = 0.0) -> Array:
        """shift + scale ‖matrix (x − centre)‖² of each row, for a lower-triangular matrix."""
        if type(values) is not np.ndarray:
            norms = device.mapped(
                values, self.centre, self.matrix, lambda xp, z: xp.sum(z * z, axis=1), self.shift
            )
            return shift + scale * device.to_host(norms)
        out, values = np.empty(len(values)), frozen(values)

        @np.errstate(all="ignore")
        def by_blas(rows: slice) -> None:
            centred, squares = values[rows] - self.centre, 0.0
            for some in slices(self._width, 256):  # Right of these rows, the matrix is zero.
                mapped = centred[:, : some.stop] @ self.matrix[some, : some.stop].T
                squares = squares + np.einsum("ij,ij->i", mapped, mapped)
            out[rows] = shift + scale * squares

        if self._width > _WIDEST_NORMS:
            run_blas(by_blas, self._blocks(values))
        elif values.size <= _BLOCK_CELLS:
            tile_norms(values, self.centre, self._padded, scale, shift, out)
        else:
            run(
                lambda r: tile_norms(values[r], self.centre, self._padded, scale, shift, out[r]),
                self._blocks(values),
            )
        return out


class Residuals:
    """Of each row, the squared distance of (x − centre) / scale from the span of some rows."""

    def __init__(self, orthonormal: Array, centre: Array, scale: Array) -> None:
        self._rows, self._centre, self._factors = orthonormal, centre, 1 / scale
        count, dim = orthonormal.shape
        self._triangle = None
        if dim <= min(48 + 4 * count, _WIDEST_NORMS):  # Narrow enough for the tile kernels.
            # A triangular matrix that gives every vector the length that `away` does.
            away = np.eye(dim) - orthonormal.T @ orthonormal
            lower = np.flip(np.linalg.qr(away[:, ::-1], mode="r"))
            self._triangle = Affine(lower / scale, centre)

    def __call__(self, values: Array) -> Array:
        if self._triangle:
            return self._triangle.squared_norms(values)
        out = np.empty(len(values))

        @np.errstate(all="ignore")
        def work(rows: slice) -> None:
            centred = values[rows] - self._centre
            centred *= self._factors
            centred -= centred @ self._rows.T @ self._rows
            out[rows] = np.vecdot(centred, centred)

        run_blas(work, slices(len(values), max((1 << 16) // len(self._centre), 64)))
        return out
