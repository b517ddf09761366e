"""The moments of rows without groups."""

import numpy as np

from suffstat._types import Array
from suffstat.linalg.centring import MOST_PASSES, minus, never_zero, recentre
from suffstat.linalg.tiles import TILE_ROWS, add_products, load_tile, new_tile, weigh_tile
from suffstat.runtime.compiling import kernel, summing_kernel
from suffstat.summaries.kernels.states import MISSING, write_state

MOST_LOST = 0.75  # Two bits.


@summing_kernel
def _absolute_sum(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += abs(values[i])
    return total


@summing_kernel
def _column_sums(values: Array, weights: Array, centre: float) -> tuple[float, float, float, float]:
    """One column needs no tile, and goes at the speed of memory, gaps and all.

    Returns the rows skipped, the weight, and the sums of the deviations and of their squares.
    """
    skipped = weight = total = squares = sizes = 0.0
    if len(weights) == 0:
        for i in range(len(values)):
            deviation = minus(values[i, 0], centre)
            skipped += deviation != deviation
            deviation = deviation if deviation == deviation else 0.0
            total += deviation
            squares += deviation * deviation
            sizes += abs(deviation)
        return skipped, len(values) - skipped, total, never_zero(squares, sizes)
    for i in range(len(values)):
        deviation, each = minus(values[i, 0], centre), weights[i]
        usable = (deviation == deviation) & (each > 0)
        skipped += (each != 0) & (not usable)
        # An infinite value must show in the sums, also where its weight is missing.
        deviation = deviation if usable | ((each != 0) & (abs(deviation) == np.inf)) else 0.0
        each = each if usable else 0.0
        weight += each
        total += each * deviation
        squares += each * deviation * deviation
        sizes += abs(deviation)
    return skipped, weight, total, never_zero(squares, sizes)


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
def block_moments(values: Array, weights: Array, state: Array) -> bool:
    """Write the moments of `values` into a zeroed state row. False if they are not finite.

    Only a single column may have gaps. Empty `weights` stand for ones.
    """
    n, dim = values.shape
    weighted = len(weights) > 0
    weight = _absolute_sum(weights) if weighted and dim > 1 else np.float64(n)
    if weight == 0:
        return True
    tile = new_tile(dim, n)
    roots = np.ones(tile.shape[1])
    centre, remainder, squares = np.empty(dim), np.empty(dim), np.empty(dim)
    _guess_centre(values, weights, centre)
    if not abs(centre[0]) < np.inf:  # Every deviation from it would pass for a gap.
        return False
    step = 8 * TILE_ROWS if dim == 1 else TILE_ROWS
    for _ in range(MOST_PASSES):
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
                if dim > 1 and products[j, j] == 0:
                    products[j, j] = never_zero(0.0, _absolute_sum(tile[j, :rows]))
                squares[j] = products[j, j]
                if not squares[j] < np.inf:
                    return False
        if recentre(weight, sums, squares, centre, remainder, MOST_LOST):
            break
    state[MISSING] = skipped
    write_state(state, weight, centre, remainder, sums, products)
    return weight < np.inf
