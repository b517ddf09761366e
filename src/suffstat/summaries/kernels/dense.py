"""The moments of rows without groups."""

import numpy as np

from suffstat._types import Array
from suffstat.linalg.block_kernels import TILE_ROWS, add_products, load_tile, new_tile, weigh_tile
from suffstat.runtime.compiling import kernel, summing_kernel

_CENTRINGS = 6  # Each gains up to 16 digits; a second is rare.


@summing_kernel
def _sum(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def _deviation(value: float, centre: float) -> float:
    """In a kernel of its own, so that a caller that reorders its sums cannot reorder this."""
    return value - centre


@summing_kernel
def _column_sums(values: Array, weights: Array, centre: float) -> tuple[float, float, float, float]:
    """One column needs no tile, and goes at the speed of memory, gaps and all.

    Returns the rows skipped, the weight, and the sums of the deviations and of their squares.
    """
    skipped = weight = total = squares = 0.0
    if len(weights) == 0:
        for i in range(len(values)):
            deviation = _deviation(values[i, 0], centre)
            skipped += deviation != deviation
            deviation = deviation if deviation == deviation else 0.0
            total += deviation
            squares += deviation * deviation
        return skipped, len(values) - skipped, total, squares
    for i in range(len(values)):
        deviation, each = _deviation(values[i, 0], centre), weights[i]
        usable = (deviation == deviation) & (each > 0)
        skipped += (each != 0) & (not usable)
        # An infinite value must show in the sums, also where its weight is missing.
        deviation = deviation if usable | ((each != 0) & (abs(deviation) == np.inf)) else 0.0
        each = each if usable else 0.0
        weight += each
        total += each * deviation
        squares += each * deviation * deviation
    return skipped, weight, total, squares


@kernel
def _is_usable(values: Array, weights: Array, row: int) -> bool:
    return bool((len(weights) == 0 or weights[row] > 0) and values[row, 0] == values[row, 0])


@kernel
def _guess_centre(values: Array, weights: Array, centre: Array) -> None:
    """The mean of a few rows. It is exact for a constant column, and for small integers."""
    n, dim = values.shape
    first, count = 0, 1
    while first < n and not _is_usable(values, weights, first):
        first += 1
    if first == n:
        centre[:] = 0.0
        return
    while count < 64 and count * 8 <= n:
        count *= 2
    for j in range(dim):
        base, total = np.float64(values[first, j]), 0.0
        for i in range(n // count // 2, n, n // count):
            if _is_usable(values, weights, i):
                total += values[i, j] - base
        centre[j] = base + total / count


@kernel
def tile_moments(values: Array, weights: Array, state: Array) -> bool:
    """Write the moments of `values` into a zeroed state row. False if they are not finite.

    Only a single column may have gaps. Empty `weights` stand for ones. Sums are taken about a guess
    of the mean; where it was poor enough to cost two bits, they are taken again about the mean.
    """
    n, dim = values.shape
    weighted = len(weights) > 0
    weight = _sum(weights) if weighted and dim > 1 else np.float64(n)
    if weight == 0:
        return True
    tile = new_tile(dim, n)
    roots, centre = np.ones(tile.shape[1]), np.empty(dim)
    _guess_centre(values, weights, centre)
    if not abs(centre[0]) < np.inf:  # Every deviation from it would pass for a gap.
        return False
    step = 8 * TILE_ROWS if dim == 1 else TILE_ROWS
    for _ in range(_CENTRINGS):
        sums, products = np.zeros(dim), np.zeros((len(tile), len(tile)))
        skipped, weight = 0.0, 0.0 if dim == 1 else weight
        for start in range(0, n, step):
            rows = min(step, n - start)
            if dim == 1:
                some = slice(start, start + rows)
                found = _column_sums(values[some], weights[some], centre[0])
                skipped, weight = skipped + found[0], weight + found[1]
                sums[0] += found[2]
                products[0, 0] += found[3]
            else:
                load_tile(values, start, rows, centre, tile)
                if weighted:
                    weigh_tile(tile, dim, rows, weights, start, roots)
                add_products(tile, rows, roots, sums, products)
            for j in range(dim):
                if not products[j, j] < np.inf:
                    return False
        state[0], centred = skipped, True
        if weight == 0:
            return True
        for j in range(dim):
            shift = sums[j] / weight
            centred &= shift * sums[j] <= 0.75 * products[j, j]
            mean = centre[j] + shift
            state[2 + j], state[2 + dim + j] = mean, shift - (mean - centre[j])
            centre[j] = mean
            for k in range(j + 1):
                scatter = products[j, k] - shift * sums[k]
                state[2 + (2 + j) * dim + k] = state[2 + (2 + k) * dim + j] = scatter
        if centred:
            break
    state[1] = weight
    return weight < np.inf
