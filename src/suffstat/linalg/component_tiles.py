"""Kernels that measure a tile of rows against several Normal components, while it is in the cache.

Nothing here makes an array of all the rows by all the components, unless that is the result.
"""

from math import factorial
from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.linalg.tiles import TILE_ROWS, add_products, four_outputs, load_tile, new_tile
from suffstat.runtime.compiling import inlined, kernel, summing_kernel

# What `score_rows` writes: the first three for each component, the last two once a row.
SQUARED_DISTANCE, PROBABILITY, LOG_PROBABILITY, LIKELIEST, LOG_DENSITY = range(5)

_NEGLIGIBLE = 1e-20  # A smaller share of a row cannot change a component's sums.
_TAYLOR = tuple(1 / factorial(power) for power in range(12, -1, -1))
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in a float's last bits.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


class Metric(NamedTuple):
    """Component k has the log density log_peaks[k] − ‖Mₖ (x − centre) − images[k]‖² / 2.

    Mₖ is matrices[k]; or matrices[0], if there is only one; or diag(scales[k]), if there is none.
    """

    centre: Array  # (d,)
    matrices: Array  # (k or 1 or 0, r, d), padded with zeros to fours. Square ones are triangular.
    scales: Array  # (k, d), if there are no matrices.
    images: Array  # (k, r): of the means.
    log_peaks: Array  # (k,), with the components' weights.
    is_triangular: bool


@summing_kernel
def _series(x: float) -> float:
    total = 0.0
    for coefficient in _TAYLOR:
        total = total * x + coefficient
    return total


@inlined
def _exp(x: float) -> float:
    """eˣ for x ≤ 0, to an ulp or two. Calling the C library would keep a loop from vectorising."""
    shifted = np.float64(x * 1.4426950408889634 + _ROUNDER)
    twos = shifted - _ROUNDER
    power = np.int64((shifted.view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < -708 else _series((x - twos * _LN2_HIGH) - twos * _LN2_LOW) * power


@summing_kernel
def _add_squares(four: Array, rows: int, images: Array, k: int, first: int, out: Array) -> None:
    a, b, c, d = images[k, first], images[k, first + 1], images[k, first + 2], images[k, first + 3]
    for i in range(rows):
        p, q, r, s = four[0, i] - a, four[1, i] - b, four[2, i] - c, four[3, i] - d
        out[k, i] += p * p + q * q + r * r + s * s


@summing_kernel
def _squared_distances(tile: Array, rows: int, metric: Metric, four: Array, out: Array) -> None:
    matrices, scales, images = metric.matrices, metric.scales, metric.images
    for k in range(len(images)):
        for i in range(rows):
            out[k, i] = 0.0
    for k in range(len(scales)):
        for j in range(scales.shape[1]):
            scale, image = scales[k, j], images[k, j]
            for i in range(rows):
                deviation = tile[j, i] * scale - image
                out[k, i] += deviation * deviation
    for m in range(len(matrices)):
        matrix = matrices[m]
        for first in range(0, len(matrix), 4):
            stop = first + 4 if metric.is_triangular else matrix.shape[1]
            four_outputs(tile, rows, matrix, first, stop, four)
            for k in range(m, len(images) if len(matrices) == 1 else m + 1):
                _add_squares(four, rows, images, k, first, out)


@kernel
def _log_joint(shares: Array, rows: int, log_peaks: Array, top: Array) -> None:
    """Turn squared distances into log densities, and find each row's largest. NaN propagates."""
    for k in range(len(log_peaks)):
        peak = log_peaks[k]
        for i in range(rows):
            value = shares[k, i] = peak - 0.5 * shares[k, i]
            top[i] = top[i] if (k > 0) & (top[i] >= value) else value


@kernel
def _exponentiate(logs: Array, rows: int, count: int, top: Array, out: Array, total: Array) -> None:
    """out = exp(logs − top), and its sum over the components."""
    for i in range(rows):
        total[i] = 0.0
    for k in range(count):
        for i in range(rows):
            share = out[k, i] = _exp(logs[k, i] - top[i])
            total[i] += share


@kernel
def score_rows(values: Array, metric: Metric, what: int, out: Array) -> None:
    """Write `what` into out (n, k) or (n, 1). A row that is not finite gives NaN or infinity."""
    (n, dim), count = values.shape, len(metric.log_peaks)
    tile, four = new_tile(dim, n), new_tile(4, n)
    logs, shares = new_tile(count, n), new_tile(count, n)
    top, total = np.empty(tile.shape[1]), np.empty(tile.shape[1])
    for start in range(0, n, TILE_ROWS):
        rows, first = min(TILE_ROWS, n - start), np.uint64(start)
        load_tile(values, start, rows, metric.centre, tile)
        _squared_distances(tile, rows, metric, four, logs)
        if what != SQUARED_DISTANCE:
            _log_joint(logs, rows, metric.log_peaks, top)
        if what == LIKELIEST:
            for i in range(rows):
                total[i] = 0.0
            for k in range(count - 1, -1, -1):
                for i in range(rows):
                    total[i] = k if logs[k, i] == top[i] else total[i]
        elif what != SQUARED_DISTANCE:
            _exponentiate(logs, rows, count, top, shares, total)
        for i in range(np.uint64(rows)):
            if what == LIKELIEST:
                out[first + i, 0] = total[i] + top[i] * 0.0
            elif what == LOG_DENSITY:
                out[first + i, 0] = top[i] + np.log(total[i])
            elif what == PROBABILITY:
                factor = 1 / total[i]
                for k in range(np.uint64(count)):
                    out[first + i, k] = shares[k, i] * factor
            else:
                high, rest = (top[i], np.log(total[i])) if what == LOG_PROBABILITY else (0.0, 0.0)
                for k in range(np.uint64(count)):
                    out[first + i, k] = (logs[k, i] - high) - rest


@summing_kernel
def _responsibilities(shares: Array, k: int, rows: int, factors: Array, roots: Array) -> float:
    """The roots of one component's shares of the rows' weights, and the sum of those shares."""
    weight = 0.0
    for i in range(rows):
        share = shares[k, i] * factors[i] if shares[k, i] > _NEGLIGIBLE else 0.0
        weight += share
        roots[i] = np.sqrt(share)
    return weight


@kernel
def _weighted_deviations(
    tile: Array, rows: int, mean: Array, roots: Array, chosen: Array, out: Array
) -> int:
    """out = roots (tile − mean). Returns its length: if most roots are 0, those rows go."""
    used = 0
    for i in range(rows):
        used += roots[i] > 0
    if used * (len(mean) + 8) + 4 * rows > rows * len(mean):  # Choosing would cost more.
        for j in range(len(mean)):
            centre = mean[j]
            for i in range(rows):
                out[j, i] = (tile[j, i] - centre) * roots[i]
        return rows
    kept = np.uint64(0)
    for i in range(rows):
        root = roots[i]
        chosen[kept], roots[kept] = i, root
        kept += np.uint64(root > 0)
    for j in range(len(mean)):
        centre = mean[j]
        for i in range(used):
            out[j, i] = (tile[j, chosen[i]] - centre) * roots[i]
    return used


@summing_kernel
def _add_columns(tile: Array, rows: int, roots: Array, sums: Array, squares: Array) -> None:
    for j in range(len(sums)):
        total = square = 0.0
        for i in range(rows):
            total += tile[j, i] * roots[i]
            square += tile[j, i] * tile[j, i]
        sums[j] += total
        squares[0, j] += square


@kernel
def add_expected(
    values: Array,
    weights: Array,
    metric: Metric,
    offsets: Array,
    counts: Array,
    sums: Array,
    products: Array,
) -> float:
    """Share each row among the components, and add to their weighted moments.

    The moments are about centre + offsets[k]. `products` is (k, d, d) padded to fours, and gets
    lower triangles; or (k, 1, d) for the squares alone. Empty `weights` stand for ones, and a row
    of weight 0 may hold anything. Returns the log-likelihood, which is NaN if another has a gap.
    """
    (n, dim), count = values.shape, len(counts)
    tile, four = new_tile(dim, n), new_tile(4, n)
    deviations, logs, shares = new_tile(dim, n), new_tile(count, n), new_tile(count, n)
    top, total, roots = np.empty(tile.shape[1]), np.empty(tile.shape[1]), np.empty(tile.shape[1])
    chosen, log_likelihood = np.empty(tile.shape[1], np.uint32), 0.0
    for start in range(0, n, TILE_ROWS):
        rows, first = min(TILE_ROWS, n - start), np.uint64(start)
        load_tile(values, start, rows, metric.centre, tile)
        for i in range(np.uint64(rows if len(weights) else 0)):
            for j in range(dim if weights[first + i] == 0 else 0):
                tile[j, i] = 0.0
        _squared_distances(tile, rows, metric, four, logs)
        _log_joint(logs, rows, metric.log_peaks, top)
        _exponentiate(logs, rows, count, top, shares, total)
        of_tile, product = 0.0, 1.0
        for i in range(np.uint64(rows)):
            if len(weights):
                of_tile += weights[first + i] * (top[i] + np.log(total[i]))
                total[i] = weights[first + i] / total[i]
                continue
            of_tile, product, total[i] = of_tile + top[i], product * total[i], 1 / total[i]
            if product > 1e200:  # Each total is from 1 to k, so one logarithm serves many rows.
                of_tile, product = of_tile + np.log(product), 1.0
        log_likelihood += of_tile + np.log(product)
        for k in range(count):
            counts[k] += _responsibilities(shares, k, rows, total, roots)
            used = _weighted_deviations(tile, rows, offsets[k], roots, chosen, deviations)
            if products.shape[1] == 1:
                _add_columns(deviations, used, roots, sums[k], products[k])
            else:
                add_products(deviations, used, roots, sums[k], products[k])
    return log_likelihood
