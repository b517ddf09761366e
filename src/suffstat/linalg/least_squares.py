"""Least squares from the scatter of [X, y], passing over each column that earlier ones explain."""

from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.linalg.cholesky import Cholesky, diagonal
from suffstat.runtime.compiling import frozen, summing_kernel
from suffstat.runtime.threads import run, slices

_WIDEST_KERNEL = 160


class Elimination(NamedTuple):
    """Each column less its regression on the kept columns before it, for a stack of scatters S.

    relations: (groups, d, d), lower triangular with a unit diagonal. Row j holds the weights r.
    residuals: (groups, d), the sum of squares rᵀ S r that is left of each column.
    magnitudes: Σ r² diag(S), the size of what cancelled. Rounding is about 1e-16 of it.
    kept: whether enough is left of the column for it to count as a new direction.
    """

    relations: Array
    residuals: Array
    magnitudes: Array
    kept: Array


@summing_kernel
def _eliminate(
    scatters: Array,
    thin: Array,
    floors: Array,
    relations: Array,
    residuals: Array,
    magnitudes: Array,
    kept: Array,
) -> None:
    """Cholesky's method a row at a time, with the inverse of the factor built alongside."""
    dim = np.uint64(scatters.shape[1])
    lower, scales = np.zeros(scatters.shape[1:]), np.zeros(scatters.shape[1])
    lengths = np.zeros(scatters.shape[1])
    for g in range(len(scatters)):
        for j in range(dim):
            left = magnitude = scatters[g, j, j]
            relations[g, j, j], lengths[j] = 1.0, np.sqrt(left)
            for k in range(j):
                rest = scatters[g, j, k]
                for m in range(k):
                    rest -= lower[j, m] * lower[k, m]
                lower[j, k] = rest = rest * scales[k]
                left -= rest * rest
                slope = rest * scales[k]
                for m in range(k + np.uint64(1)):
                    relations[g, j, m] -= slope * relations[g, k, m]
            for m in range(j):
                magnitude += (relations[g, j, m] * lengths[m]) ** 2
            kept[g, j] = left > thin[j] * magnitude + (floors[g, j] if len(floors) else 0.0)
            scales[j] = 1 / np.sqrt(left) if kept[g, j] else 0.0
            residuals[g, j], magnitudes[g, j] = max(left, 0.0), magnitude


def _by_lapack(scatter: Array, thin: Array, floors: Array | float) -> Elimination | None:
    """One wide matrix, unless some column must be passed over."""
    factor = Cholesky(scatter[0], thin=0.0)
    roots = diagonal(factor.lower)
    relations = factor.inverse * roots[:, None]
    magnitudes = np.square(relations * np.sqrt(diagonal(scatter[0]))).sum(axis=1)
    kept = roots**2 > thin * magnitudes + floors
    found = Elimination(relations[None], roots[None] ** 2, magnitudes[None], kept.reshape(1, -1))
    return found if kept.all() else None


def eliminate(scatters: Array, thin: Array, floors: Array | None = None) -> Elimination:
    """A column is kept if its residual is above `thin` (d,) of its magnitude, plus its floor."""
    groups, dim, _ = scatters.shape
    is_wide = groups == 1 and dim > _WIDEST_KERNEL
    if is_wide and (whole := _by_lapack(scatters, thin, 0.0 if floors is None else floors)):
        return whole
    residuals, magnitudes = np.empty((2, groups, dim))
    found = Elimination(
        np.zeros(scatters.shape), residuals, magnitudes, np.empty((groups, dim), bool)
    )
    least = np.empty((0, dim)) if floors is None else np.ascontiguousarray(floors)

    def work(some: slice) -> None:
        block = frozen(np.ascontiguousarray(scatters[some]))
        _eliminate(block, thin, least[some], *(part[some] for part in found))

    run(work, slices(groups, (1 << 17) // dim**2))
    return found


@summing_kernel
def _map_rows(matrices: Array, groups: Array, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        g = np.uint64(groups[i])
        for j in range(np.uint64(out.shape[1])):
            total = 0.0
            for k in range(np.uint64(rows.shape[1])):
                total += matrices[g, j, k] * rows[i, k]
            out[i, j] = total


def times(matrices: Array, groups: Array, rows: Array) -> Array:
    """matrices[groups[i]] @ rows[i] for each row, with no copy of a matrix for each."""
    if len(matrices) == 1:
        return rows @ matrices[0].T
    out = np.empty((len(rows), matrices.shape[1]))
    matrices, rows = (frozen(np.ascontiguousarray(x)) for x in (matrices, rows))
    _map_rows(matrices, frozen(groups.astype(np.intp, copy=False)), rows, out)
    return out
