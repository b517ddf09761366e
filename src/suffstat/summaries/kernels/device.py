"""The moments of an array on a GPU or in another array library, gathered where it lies."""

from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import overflow
from suffstat.linalg.centring import LEAST_FLOAT, MOST_PASSES, recentre, tiny_columns
from suffstat.runtime.devices import Device, device_of, to_host
from suffstat.runtime.gaps import Gaps, checked_weights
from suffstat.runtime.threads import slices
from suffstat.summaries.kernels.dense import MOST_LOST
from suffstat.summaries.kernels.states import MISSING, state_size, write_state

_COLUMNS = 256  # Products are taken for so many columns at a time, to skip the upper triangle.


def _products(on: Device, values: Any, centre: Array, weights: Array | None) -> tuple[Array, Array]:
    """Σ w (x − centre), and the lower triangle of Σ w (x − centre)(x − centre)ᵀ."""
    xp, dim = on.xp, values.shape[1]
    ranges, there = slices(dim, _COLUMNS), on.put(centre)
    roots = None if weights is None else on.put(np.sqrt(weights)[:, None])
    sums, parts = 0.0, [0.0] * len(ranges)
    for rows in on.blocks(values):
        block = on.centred(values, rows, there)
        if roots is not None:
            block = xp.where(roots[rows, :] > 0, block * roots[rows, :], xp.zeros_like(there))
        sums = sums + xp.sum(block if roots is None else block * roots[rows, :], axis=0)
        parts = [
            part + block[:, columns].T @ block[:, : columns.stop]
            for part, columns in zip(parts, ranges, strict=True)
        ]
    lower = np.zeros((dim, dim))
    for part, columns in zip(parts, ranges, strict=True):
        lower[columns, : columns.stop] = to_host(part)
    return to_host(sums).copy(), lower


def _varies(on: Device, values: Any, columns: Array, centre: Array, weights: Array) -> Array:
    """Whether each of these columns differs from its centre in a row that has weight."""
    xp, found = on.xp, np.zeros(len(columns), dtype=bool)
    at, there = xp.asarray(columns, device=on.device), on.put(centre[columns])
    for rows in on.blocks(values):
        differs = xp.take(values[rows, ...], at, axis=1) != there
        found |= to_host(xp.any(differs & (on.put(weights[rows, None]) > 0), axis=0))
    return found


def device_moments(values: Any, weights: Array | None, gaps: Gaps | None) -> Array:
    """The state of values (n, d): sums about a sample's median, taken again if that was far off."""
    (n, dim), skipped = values.shape, None
    weights = None if weights is None else checked_weights(weights, slice(0, n)).copy()
    with device_of(values) as on:
        sample = to_host(on.centred(values[:: n // 256 + 1, :], slice(None), on.put(np.zeros(dim))))
        middles = (np.isfinite(sample).sum(axis=0) - 1) // 2
        centre, remainder = np.sort(sample, axis=0)[middles, range(dim)], np.zeros(dim)
        centre = np.where(np.isfinite(centre), centre, 0.0)
        for _ in range(1 + MOST_PASSES):  # The first may only find that there are gaps.
            weight = float(n if weights is None else weights.sum())
            sums, products = _products(on, values, centre, weights)
            squares = products.diagonal().copy()
            if not np.isfinite(squares + weight).all():
                if skipped is not None:
                    raise overflow()
                weights, skipped = np.ones(n) if weights is None else weights, 0
                for rows in on.blocks(values):
                    at = on.gappy(values, rows, weights[rows], gaps)
                    weights[rows.start + at], skipped = 0.0, skipped + len(at)
            elif recentre(weight, sums, squares, centre, remainder, MOST_LOST):
                break
        (tiny,) = np.nonzero(tiny_columns(weight, centre, squares))
        if len(tiny) and values.dtype == on.xp.float64:  # No other type can underflow float64.
            used = np.ones(n) if weights is None else weights
            products[tiny, tiny] += LEAST_FLOAT * _varies(on, values, tiny, centre, used)
    state = np.zeros(state_size(dim))
    state[MISSING] = skipped or 0
    write_state(state, weight, centre, remainder, sums, products)
    return state
