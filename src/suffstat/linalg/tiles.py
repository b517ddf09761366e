"""Kernels that work on a tile: a few hundred centred rows, in column order, in the cache.

Whatever the input's type and layout, the loops over a tile run along its rows and vectorise.
Columns go four at a time, so that sixteen products come from eight loads.
"""

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import kernel, summing_kernel
from suffstat.runtime.intrinsics import prefetch

TILE_ROWS = 256


@kernel
def new_tile(columns: int, rows: int) -> Array:
    """Zeros, with columns padded to fours, each starting a cache line."""
    # Eight spare rows keep the columns from competing for the same sets of the cache.
    columns, rows = (columns + 3) // 4 * 4, (min(rows, TILE_ROWS) + 15) // 8 * 8
    raw = np.zeros(columns * rows + 8)
    skip = 8 - np.int64(raw.ctypes.data) // 8 % 8
    return raw[skip : skip + columns * rows].reshape((columns, rows))


@kernel
def load_tile(values: Array, start: int, rows: int, centre: Array, tile: Array) -> None:
    """Copy `rows` rows from `start`, less the centre, into the tile."""
    first, done, eight = np.uint64(start), np.uint64(0), np.uint64(8)
    down, across = values.strides
    address = np.int64(values.ctypes.data) + start * down
    if values.shape[1] > 40 and across < down:
        # Eight rows at a time: going down a whole column of long rows would empty the cache.
        for top in range(0, rows - 7, 8):
            for j in range(values.shape[1]):
                prefetch(np.uint64(address + (top + 16) * down + 8 * j * across))
                for i in range(eight):
                    tile[j, done + i] = values[first + done + i, j] - centre[j]
            done += eight
    # The processor cannot foresee these reads, so each column fetches a share of the next tile.
    coming = address + rows * down
    share = rows * down if down < across else rows * down // values.shape[1]
    step = across if down < across else share
    for j in range(values.shape[1]):
        shift = centre[j]
        for offset in range(0, share if done == 0 and share <= 32 * rows else 0, 64):
            prefetch(np.uint64(coming + j * step + offset))
        for i in range(done, np.uint64(rows)):
            tile[j, i] = values[first + i, j] - shift


@kernel
def weigh_tile(tile: Array, dim: int, rows: int, weights: Array, start: int, roots: Array) -> None:
    """Scale rows by the roots of their weights. Weight 0 clears a row, NaN and all."""
    first = np.uint64(start)
    for i in range(np.uint64(rows)):
        roots[i] = np.sqrt(weights[first + i])
    for j in range(dim):
        for i in range(rows):
            tile[j, i] = tile[j, i] * roots[i] if roots[i] > 0 else 0.0


@summing_kernel
def add_products(tile: Array, rows: int, roots: Array, sums: Array, products: Array) -> None:
    """Add the tile's weighted column sums, and the lower triangle of its cross products."""
    dim = len(sums)
    for j in range(dim):
        total = 0.0
        for i in range(rows):
            total += tile[j, i] * roots[i]
        sums[j] += total
    if dim < 4:
        for j in range(dim):
            for k in range(j + 1):
                total = 0.0
                for i in range(rows):
                    total += tile[j, i] * tile[k, i]
                products[j, k] += total
        return
    for j in range(0, dim, 4):
        for k in range(0, j + 1, 4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
            for i in range(rows):
                a, b, c, d = tile[j, i], tile[j + 1, i], tile[j + 2, i], tile[j + 3, i]
                p, q, r, s = tile[k, i], tile[k + 1, i], tile[k + 2, i], tile[k + 3, i]
                a0, a1, a2, a3 = a0 + a * p, a1 + a * q, a2 + a * r, a3 + a * s
                b0, b1, b2, b3 = b0 + b * p, b1 + b * q, b2 + b * r, b3 + b * s
                c0, c1, c2, c3 = c0 + c * p, c1 + c * q, c2 + c * r, c3 + c * s
                d0, d1, d2, d3 = d0 + d * p, d1 + d * q, d2 + d * r, d3 + d * s
            block = (a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3, d0, d1, d2, d3)
            for m in range(16):
                products[j + m // 4, k + m % 4] += block[m]


@summing_kernel
def four_outputs(tile: Array, rows: int, matrix: Array, k: int, stop: int, out: Array) -> None:
    """out[m] = Σ matrix[k + m, j] tile[j] over j < stop, for m in 0..3."""
    for m in range(4):
        for i in range(rows):
            out[m, i] = 0.0
    for j in range(0, stop, 4):
        a0, a1, a2, a3 = matrix[k, j], matrix[k, j + 1], matrix[k, j + 2], matrix[k, j + 3]
        m = k + 1
        b0, b1, b2, b3 = matrix[m, j], matrix[m, j + 1], matrix[m, j + 2], matrix[m, j + 3]
        m = k + 2
        c0, c1, c2, c3 = matrix[m, j], matrix[m, j + 1], matrix[m, j + 2], matrix[m, j + 3]
        m = k + 3
        d0, d1, d2, d3 = matrix[m, j], matrix[m, j + 1], matrix[m, j + 2], matrix[m, j + 3]
        for i in range(rows):
            p, q, r, s = tile[j, i], tile[j + 1, i], tile[j + 2, i], tile[j + 3, i]
            out[0, i] += a0 * p + a1 * q + a2 * r + a3 * s
            out[1, i] += b0 * p + b1 * q + b2 * r + b3 * s
            out[2, i] += c0 * p + c1 * q + c2 * r + c3 * s
            out[3, i] += d0 * p + d1 * q + d2 * r + d3 * s


@kernel
def tile_norms(
    values: Array, centre: Array, lower: Array, scale: float, shift: float, out: Array
) -> None:
    """out = shift + scale ‖lower (row − centre)‖², for a triangular matrix padded to fours."""
    n, dim = values.shape
    tile, four = new_tile(dim, n), new_tile(4, n)
    squares = np.empty(tile.shape[1])
    for start in range(0, n, TILE_ROWS):
        rows, first = min(TILE_ROWS, n - start), np.uint64(start)
        load_tile(values, start, rows, centre, tile)
        for k in range(0, dim, 4):
            four_outputs(tile, rows, lower, k, k + 4, four)
            for i in range(rows):
                added = four[0, i] ** 2 + four[1, i] ** 2 + four[2, i] ** 2 + four[3, i] ** 2
                squares[i] = squares[i] + added if k else added
        for i in range(np.uint64(rows)):
            out[first + i] = shift + scale * squares[i]


@kernel
def tile_map(values: Array, centre: Array, matrix: Array, shift: Array, out: Array) -> None:
    """out = shift + matrix (row − centre), for a matrix padded to fours. `out` may be `values`."""
    n, dim = values.shape
    tile, four = new_tile(dim, n), new_tile(4, n)
    for start in range(0, n, TILE_ROWS):
        rows, first = min(TILE_ROWS, n - start), np.uint64(start)
        load_tile(values, start, rows, centre, tile)
        for k in range(0, len(shift), 4):
            four_outputs(tile, rows, matrix, k, dim, four)
            for m in range(min(4, len(shift) - k)):
                column, added = np.uint64(k + m), shift[k + m]
                for i in range(np.uint64(rows)):
                    out[first + i, column] = four[m, i] + added
