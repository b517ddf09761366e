"""Filling gaps with conditional means, with one factorisation for each pattern of gaps.

With the precision Λ, a row's gaps given its other cells have the covariance Λ[gaps, gaps]⁻¹. So a
row costs the cube of its number of gaps, not of its number of columns.
"""

from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.linalg.cholesky import Cholesky, correlations, factor_corner, outer
from suffstat.runtime.compiling import frozen, inlined, kernel, summing_kernel
from suffstat.runtime.gaps import NO_WEIGHTS, screen
from suffstat.runtime.threads import run, slices

BLOCK_CELLS = 1 << 17
# The least variance that a direction is given, in units of the columns' own. The precision's
# rounding is about 1e-16 over this, and the bias is about this.
THINNEST = 1e-10


class Extras(NamedTuple):
    """Where `fill` puts what else it can find. It spends no time on those that are empty."""

    log_determinants: Array = np.empty(0)  # (n,): ln|Λ[gaps, gaps]| of each row with a gap.
    oddest: Array = np.empty(0)  # (n,): the cell that the row's other cells predict worst.
    spreads: Array = np.empty((0, 0, 0))  # (g, d, d): gains weight × the gaps' covariance.
    weights: Array = np.empty(0)  # (n,): for the spreads.


def from_eigen(values: Array, vectors: Array) -> Array:
    """The symmetric matrices that have these eigenvalues, and these vectors as columns."""
    return vectors * values[..., None, :] @ vectors.mT


def filling_precision(factor: Cholesky, may_be_singular: Array | bool) -> Array:
    """The inverse of a covariance, or where that `may_be_singular` and is, of one very near it.

    A constant column is then filled with its value, and a total with the sum of its parts.
    """
    precision = factor.inverted()
    singular = ~factor.full_rank & may_be_singular & np.isfinite(factor.matrix).all(axis=(-2, -1))
    if singular.any():
        sd, correlation = correlations(factor.matrix[singular])
        varies, unit = outer(sd > 0), np.eye(sd.shape[-1])
        values, vectors = np.linalg.eigh(np.where(varies, correlation, unit))
        inverse = from_eigen(1 / np.maximum(values, THINNEST), vectors)
        precision[singular] = np.where(varies, inverse, unit) / outer(np.where(sd > 0, sd, 1.0))
    return precision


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


@inlined
def _dot(first: Array, a: int, second: Array, b: int, start: int, stop: int) -> float:
    """Of part of the rows first[a] and second[b]. Unsigned indices let the loop vectorise."""
    total = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        total += first[a, k] * second[b, k]
    return total


@inlined
def _add_inverse(lower: Array, gaps: Array, weight: float, work: Array, spread: Array) -> None:
    """spread[gaps, gaps] += weight (lower lowerᵀ)⁻¹, in the lower triangle."""
    count = len(gaps)
    for a in range(count):  # Row a of `work` is column a of lower⁻¹.
        work[a, a] = 1 / lower[a, a]
        for b in range(a + 1, count):
            work[a, b] = -_dot(lower, b, work, a, a, b) / lower[b, b]
        for b in range(a + 1):
            spread[gaps[a], gaps[b]] += weight * _dot(work, a, work, b, a, count)


@summing_kernel
def _oddest(centred: Array, precision: Array, lower: Array, gaps: Array, work: Array) -> float:
    """The cell of a filled row furthest, in sds, from its mean given the other seen cells."""
    best, found, passed = -1.0, np.nan, 0
    for j in range(len(precision)):
        if passed < len(gaps) and gaps[passed] == j:
            passed += 1
            continue
        own = precision[j, j]  # With the gaps integrated out, it is less by ‖lower⁻¹ Λ[gaps, j]‖².
        for a in range(len(gaps)):
            work[0, a] = (precision[j, gaps[a]] - _dot(lower, a, work, 0, 0, a)) / lower[a, a]
            own -= work[0, a] ** 2
        size = _dot(precision, j, centred, 0, 0, len(precision)) ** 2 / own
        if size > best:
            best, found = size, j
    return found


@summing_kernel
def _fill(
    rows: Array, order: Array, groups: Array, means: Array, precisions: Array, extras: Extras
) -> None:
    """Solve Λ[gaps, gaps] (x[gaps] − μ[gaps]) = −Λ[gaps, seen] (x[seen] − μ[seen])."""
    log_determinants, oddest, spreads, weights = extras
    dim = rows.shape[1]
    gaps = np.zeros(dim + 1, np.int64)
    lower, work = np.empty((dim, dim)), np.empty((dim, dim))
    centred, solved = np.empty((1, dim)), np.empty((1, dim))
    at = 0
    while at < len(order):
        g, count = groups[order[at]], 0
        for j in range(dim):
            gaps[count] = j
            count += np.isnan(rows[order[at], j])
        for a in range(count):
            for b in range(a + 1):
                lower[a, b] = precisions[g, gaps[a], gaps[b]]
        factor_corner(lower, count, lower)
        log_determinant = weight = 0.0
        for a in range(count if len(log_determinants) else 0):
            log_determinant += 2 * np.log(lower[a, a])
        while at < len(order) and groups[order[at]] == g:  # The rows with this pattern.
            i, found, shared = order[at], 0, 0
            for j in range(dim):
                gap = np.isnan(rows[i, j])
                centred[0, j] = 0.0 if gap else rows[i, j] - means[g, j]
                found += gap
            for a in range(count):
                shared += np.isnan(rows[i, gaps[a]])
            if found != count or shared != count:
                break
            for a in range(count):
                rest = 0.0
                for j in range(dim):
                    rest -= precisions[g, gaps[a], j] * centred[0, j]
                solved[0, a] = (rest - _dot(lower, a, solved, 0, 0, a)) / lower[a, a]
            for a in range(count - 1, -1, -1):
                for b in range(a + 1, count):
                    solved[0, a] -= lower[b, a] * solved[0, b]
                centred[0, gaps[a]] = solved[0, a] = solved[0, a] / lower[a, a]
                rows[i, gaps[a]] = means[g, gaps[a]] + solved[0, a]
            if len(log_determinants):
                log_determinants[i] = log_determinant
            if len(oddest):
                oddest[i] = _oddest(centred, precisions[g], lower, gaps[:count], work)
            if len(spreads):
                weight += weights[i]
            at += 1
        if len(spreads):
            _add_inverse(lower, gaps[:count], weight, work, spreads[g])


_NO_EXTRAS = Extras()


def fill(
    rows: Array,
    means: Array,
    precisions: Array,
    groups: Array | None,
    extras: Extras = _NO_EXTRAS,
    start: int = 0,
) -> None:
    """Fill the gaps of rows (n, d) in place, under means (g, d) and precisions (g, d, d).

    Rows of the group −1 are left as they are. `start` is the first row's number, for errors.
    """
    ids = np.zeros(len(rows), np.int32) if groups is None else groups.astype(np.int32)
    found = np.empty(len(ids), dtype=np.uint64)
    if (count := _patterns(rows, ids, found)) < 0:
        screen(frozen(rows), NO_WEIGHTS, start, None)  # Raises, naming the cell.
    means, precisions = (frozen(np.ascontiguousarray(x)) for x in (means, precisions))
    _fill(rows, np.sort(found[:count]).astype(np.uint32), ids, means, precisions, extras)


def row_blocks(n: int, dim: int) -> list[slice]:
    return slices(n, max(BLOCK_CELLS // dim, 256))


def imputed(values: Array, means: Array, precisions: Array, groups: Array | None) -> Array:
    """A copy of `values` with its gaps filled, as by `fill`."""
    out = np.empty(values.shape)

    def work(rows: slice) -> None:
        out[rows] = values[rows]
        ids = None if groups is None else groups[rows]
        fill(out[rows], means, precisions, ids, start=rows.start)

    run(work, row_blocks(*values.shape))
    return out
