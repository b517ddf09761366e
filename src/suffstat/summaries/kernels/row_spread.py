"""How far counts stray from their group's rate, which tells whether they are overdispersed.

For counts x over trials or exposures e, at the rate r = Σx / Σe, a row of the spread holds
- Σx, Σe, Σ(x − re)², Σe(x − re) and Σe²: the scatter of (x, e), taken about the line x = re so
  that nothing cancels at large counts;
- for Pearson's statistic, over the rows with e > 0: their number, Σ(x − re)² / e, and Σ1 / e;
- the largest e.
"""

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import kernel, summing_kernel
from suffstat.runtime.intrinsics import MANY_GROUPS, prefetch_row

COUNTS, TOTALS, SQUARES, CROSS, TOTAL_SQUARES, ROWS, PEARSON, INVERSES, LARGEST = range(9)
SPREAD_SIZE = 9


@kernel
def _residual(count: float, total: float, rate: float) -> float:
    """In a kernel of its own, so that a caller that reorders its sums cannot reorder this."""
    return count - rate * total


@summing_kernel
def plain_spread(values: Array, totals: Array, out: Array) -> None:
    """Complete a spread that has its two sums, for rows with no weights or gaps."""
    rate = out[COUNTS] / out[TOTALS] if out[TOTALS] else 0.0
    squares = cross = total_squares = rows = pearson = inverses = 0.0
    if len(totals) == 0:
        for i in range(len(values)):
            squares += _residual(np.float64(values[i, 0]), 1.0, rate) ** 2
        out[SQUARES] = out[PEARSON] = squares
        out[TOTAL_SQUARES] = out[ROWS] = out[INVERSES] = len(values)
        out[LARGEST] = 1.0
        return
    largest = 0  # As bits, which order as the floats do: the greatest of floats does not vectorise.
    for i in range(len(values)):
        total = np.float64(totals[i])
        residual = _residual(np.float64(values[i, 0]), total, rate)
        squares += residual * residual
        cross += total * residual
        total_squares += total * total
        inverse = 1 / total if total > 0 else 0.0
        rows += total > 0
        pearson += residual * residual * inverse
        inverses += inverse
        largest = max(largest, np.float64(total).view(np.int64))  # type: ignore[assignment]
    out[SQUARES], out[CROSS], out[TOTAL_SQUARES] = squares, cross, total_squares
    out[ROWS], out[PEARSON], out[INVERSES] = rows, pearson, inverses
    out[LARGEST] = np.int64(largest).view(np.float64)


@kernel
def add_residuals(
    values: Array, totals: Array, weights: Array, ids: Array, low: int, rates: Array, out: Array
) -> None:
    """Add each usable row to its group's spread, but for the two sums."""
    for i in range(len(values)):
        if len(out) > MANY_GROUPS:
            prefetch_row(out, ids[min(i + 24, len(ids) - 1)] - low)
        g = np.uint64(ids[i] - low if len(ids) else 0)
        total, weight = totals[i] if len(totals) else 1.0, weights[i] if len(weights) else 1.0
        residual = np.float64(values[i, 0]) - rates[g] * total
        if weight > 0 and total > 0 and residual == residual:
            out[g, SQUARES] += weight * residual * residual
            out[g, CROSS] += weight * total * residual
            out[g, TOTAL_SQUARES] += weight * total * total
            inverse = weight / total
            out[g, ROWS] += weight
            out[g, PEARSON] += inverse * residual * residual
            out[g, INVERSES] += inverse
            out[g, LARGEST] = max(out[g, LARGEST], total)


@kernel
def add_spreads(target: Array, places: Array, source: Array, fade: float) -> None:
    """Fade target[places[i]], then add source[i] to it, with both moved to their common rate."""
    for i in range(len(source)):
        g = places[i]
        for j in range(LARGEST):
            target[g, j] *= fade
        if source[i, TOTALS] == 0:
            continue
        counts, totals = (
            target[g, COUNTS] + source[i, COUNTS],
            target[g, TOTALS] + source[i, TOTALS],
        )
        old = target[g, COUNTS] / target[g, TOTALS] - counts / totals if target[g, TOTALS] else 0.0
        new = source[i, COUNTS] / source[i, TOTALS] - counts / totals
        old_cross = target[g, CROSS] + old * target[g, TOTAL_SQUARES]
        new_cross = source[i, CROSS] + new * source[i, TOTAL_SQUARES]
        moved = old * (target[g, CROSS] + old_cross) + new * (source[i, CROSS] + new_cross)
        target[g, PEARSON] += old * old * target[g, TOTALS] + new * new * source[i, TOTALS]
        target[g, SQUARES] = max(target[g, SQUARES] + source[i, SQUARES] + moved, 0.0)
        target[g, COUNTS], target[g, TOTALS], target[g, CROSS] = (
            counts,
            totals,
            old_cross + new_cross,
        )
        for j in range(TOTAL_SQUARES, LARGEST):
            target[g, j] += source[i, j]
        target[g, LARGEST] = max(target[g, LARGEST], source[i, LARGEST])
