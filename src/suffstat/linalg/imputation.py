"""Filling gaps with conditional means, with one factorisation for each pattern of gaps."""

import numpy as np

from suffstat._types import Array
from suffstat.linalg.cholesky import factor_corner
from suffstat.runtime.compiling import frozen, kernel, summing_kernel
from suffstat.runtime.gaps import NO_WEIGHTS, screen
from suffstat.runtime.threads import run, slices

_BLOCK_CELLS = 1 << 17


@kernel
def _patterns(rows: Array, groups: Array, found: Array) -> int:
    """List the rows to fill as (hash of group and gaps, row) in one integer; −1 for an infinity."""
    count, infinite = 0, False
    for i in range(len(rows)):
        mixed, gaps = np.uint64(groups[i] + 1), False
        for j in range(rows.shape[1]):
            gap = np.isnan(rows[i, j])
            mixed = (mixed + np.uint64(gap)) * np.uint64(0x9E3779B97F4A7C15)
            gaps |= gap
            infinite |= np.isinf(rows[i, j])
        found[count] = mixed >> np.uint64(32) << np.uint64(32) | np.uint64(i)
        count += gaps & (groups[i] >= 0)
    return -1 if infinite else count


@summing_kernel
def _fill(rows: Array, order: Array, groups: Array, means: Array, precisions: Array) -> None:
    """Solve Λ[gaps, gaps] (x[gaps] − μ[gaps]) = −Λ[gaps, seen] (x[seen] − μ[seen])."""
    dim = rows.shape[1]
    gaps = np.zeros(dim + 1, np.int64)
    lower = np.empty((dim, dim))
    centred = np.empty(dim)
    solved = np.empty(dim)
    last_count, last_group = 0, -1
    for i in order:
        g, count = groups[i], 0
        same = g == last_group
        for j in range(dim):
            centred[j] = rows[i, j] - means[g, j]
            if np.isnan(rows[i, j]):
                same &= gaps[count] == j
                gaps[count], centred[j] = j, 0.0
                count += 1
        if not same or count != last_count:
            for a in range(count):
                for b in range(a + 1):
                    lower[a, b] = precisions[g, gaps[a], gaps[b]]
            factor_corner(lower, count, lower)
        last_count, last_group = count, g
        for a in range(count):
            rest = 0.0
            for j in range(dim):
                rest -= precisions[g, gaps[a], j] * centred[j]
            for b in range(a):
                rest -= lower[a, b] * solved[b]
            solved[a] = rest / lower[a, a]
        for a in range(count - 1, -1, -1):
            for b in range(a + 1, count):
                solved[a] -= lower[b, a] * solved[b]
            solved[a] /= lower[a, a]
            rows[i, gaps[a]] = means[g, gaps[a]] + solved[a]


def imputed(values: Array, means: Array, precisions: Array, groups: Array | None) -> Array:
    """A copy of values (n, d) with its gaps filled, under means (g, d) and precisions (g, d, d).

    Rows of the group −1 are left as they are.
    """
    out = np.empty(values.shape)
    means, precisions = np.array(means, order="C"), np.array(precisions, order="C")

    def work(rows: slice) -> None:
        out[rows] = values[rows]
        ids = np.zeros(rows.stop - rows.start, np.int32) if groups is None else groups[rows]
        found = np.empty(len(ids), dtype=np.uint64)
        if (count := _patterns(out[rows], ids, found)) < 0:
            screen(frozen(out[rows]), NO_WEIGHTS, rows.start, None)  # Raises, naming the cell.
        _fill(out[rows], np.sort(found[:count]).astype(np.uint32), ids, means, precisions)

    run(work, slices(len(values), max(_BLOCK_CELLS // values.shape[1], 1024)))
    return out
