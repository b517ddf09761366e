"""Kernels for wide data, whose loops run along the rows as they lie in memory."""

import numpy as np

from suffstat._types import Array
from suffstat.linalg.centring import minus, never_zero
from suffstat.runtime.compiling import kernel, summing_kernel


@summing_kernel
def column_sums(values: Array, origin: Array, weights: Array) -> Array:
    """(2, d): the weighted sums of the deviations and of their squares. Weight 0 skips a row."""
    n, dim = values.shape
    sums = np.zeros((2, dim))
    if values.strides[1] <= values.strides[0]:
        for i in range(n):
            weight = weights[i]
            for j in range(dim if weight != 0 else 0):
                deviation = minus(values[i, j], origin[j])
                sums[0, j] += weight * deviation
                sums[1, j] += never_zero(weight * deviation * deviation, deviation)
        return sums
    for j in range(dim):
        total = squares = 0.0
        for i in range(n):
            deviation = minus(values[i, j], origin[j]) if weights[i] != 0 else 0.0
            total += weights[i] * deviation
            squares += never_zero(weights[i] * deviation * deviation, deviation)
        sums[0, j], sums[1, j] = total, squares
    return sums


@kernel
def centre_into(
    values: Array, origin: Array, remainder: Array, factors: Array, roots: Array, out: Array
) -> None:
    """out = (values − mean) × column factors × row roots; a root of 0 clears the row."""
    n, dim = values.shape
    if values.strides[1] > values.strides[0]:
        for j in range(dim):
            for i in range(n):
                deviation = (values[i, j] - origin[j]) - remainder[j]
                out[i, j] = deviation * factors[j] * roots[i] if roots[i] > 0 else 0.0
        return
    for i in range(n):
        # For some columns of a wider array this is no copy, but it lets the loop vectorise.
        row, root = np.ascontiguousarray(values[i]), roots[i]
        for j in range(dim):
            deviation = (row[j] - origin[j]) - remainder[j]
            out[i, j] = deviation * factors[j] * root if root > 0 else 0.0


@summing_kernel
def scatter_times(values: Array, origin: Array, weights: Array, vectors: Array) -> Array:
    """vectors Σ w (x − origin)(x − origin)ᵀ, four rows and four vectors at a time."""
    used, out = np.flatnonzero(weights), np.zeros(vectors.shape)
    last = len(used) - 1
    for i in range(0, len(used), 4):
        ia = used[i]
        ib = used[min(i + 1, last)]
        ic = used[min(i + 2, last)]
        id_ = used[min(i + 3, last)]
        wa, wb = weights[ia], weights[ib] * (i + 1 <= last)
        wc, wd = weights[ic] * (i + 2 <= last), weights[id_] * (i + 3 <= last)
        for k in range(0, len(vectors), 4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
            for j in range(len(origin)):
                a, b = minus(values[ia, j], origin[j]), minus(values[ib, j], origin[j])
                c, d = minus(values[ic, j], origin[j]), minus(values[id_, j], origin[j])
                p, q, r, s = vectors[k, j], vectors[k + 1, j], vectors[k + 2, j], vectors[k + 3, j]
                a0, a1, a2, a3 = a0 + a * p, a1 + a * q, a2 + a * r, a3 + a * s
                b0, b1, b2, b3 = b0 + b * p, b1 + b * q, b2 + b * r, b3 + b * s
                c0, c1, c2, c3 = c0 + c * p, c1 + c * q, c2 + c * r, c3 + c * s
                d0, d1, d2, d3 = d0 + d * p, d1 + d * q, d2 + d * r, d3 + d * s
            for j in range(len(origin)):
                a, b = minus(values[ia, j], origin[j]) * wa, minus(values[ib, j], origin[j]) * wb
                c, d = minus(values[ic, j], origin[j]) * wc, minus(values[id_, j], origin[j]) * wd
                out[k, j] += a * a0 + b * b0 + c * c0 + d * d0
                out[k + 1, j] += a * a1 + b * b1 + c * c1 + d * d1
                out[k + 2, j] += a * a2 + b * b2 + c * c2 + d * d2
                out[k + 3, j] += a * a3 + b * b3 + c * c3 + d * d3
    return out


@kernel
def mirror(matrix: Array) -> None:
    """Copy the lower triangle to the upper, in squares that fit the cache."""
    for top in range(0, len(matrix), 32):
        for left in range(0, top + 1, 32):
            for i in range(top, min(top + 32, len(matrix))):
                for j in range(left, min(left + 32, i)):
                    matrix[j, i] = matrix[i, j]
