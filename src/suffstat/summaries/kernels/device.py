"""The moments of an array on a GPU or in another array library, gathered where it lies."""

from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import overflow
from suffstat.runtime.devices import Device, device_of, to_host
from suffstat.runtime.gaps import Gaps, checked_weights
from suffstat.runtime.threads import slices

_PANEL = 256  # Products are taken in panels this wide, to skip most of the upper triangle.


_CENTRINGS = 7


def _products(on: Device, values: Any, centre: Array, weights: Array | None) -> tuple[Array, Array]:
    """Σ w (x − centre), and the like for its products with itself."""
    xp, dim = on.xp, values.shape[1]
    panels, there = slices(dim, _PANEL), on.put(centre)
    roots = None if weights is None else on.put(np.sqrt(weights)[:, None])
    sums, parts = 0.0, [0.0] * len(panels)
    for rows in on.blocks(values):
        block = on.centred(values, rows, there)
        if roots is not None:
            block = xp.where(roots[rows, :] > 0, block * roots[rows, :], xp.zeros_like(there))
        sums = sums + xp.sum(block if roots is None else block * roots[rows, :], axis=0)
        parts = [
            part + block[:, panel].T @ block[:, : panel.stop]
            for part, panel in zip(parts, panels, strict=True)
        ]
    lower = np.zeros((dim, dim))
    for part, panel in zip(parts, panels, strict=True):
        lower[panel, : panel.stop] = to_host(part)
    return to_host(sums), np.where(np.tri(dim, dtype=bool), lower, lower.T)


def device_moments(values: Any, weights: Array | None, gaps: Gaps | None) -> Array:
    """The state row of values (n, d): sums about a guess, taken again if it was poor."""
    n, skipped = values.shape[0], None
    weights = None if weights is None else checked_weights(weights, slice(0, n)).copy()
    with device_of(values) as on:
        zeros = on.put(np.zeros(values.shape[1]))
        sample = to_host(on.centred(values[:: n // 256 + 1, :], slice(None), zeros))
        middles = (np.isfinite(sample).sum(axis=0) - 1) // 2
        centre = np.sort(sample, axis=0)[middles, range(sample.shape[1])]
        centre = np.where(np.isfinite(centre), centre, 0.0)
        for _ in range(_CENTRINGS):
            weight = n if weights is None else weights.sum()
            sums, products = _products(on, values, centre, weights)
            if not np.isfinite(np.diag(products) + weight).all():
                if skipped is not None:
                    raise overflow()
                weights, skipped = np.ones(n) if weights is None else weights, 0
                for rows in on.blocks(values):
                    at = on.gappy(values, rows, weights[rows], gaps)
                    weights[rows.start + at], skipped = 0.0, skipped + len(at)
                continue
            shift, before = sums / (weight or 1.0), centre
            centre = before + shift
            if (shift * sums <= 0.75 * np.diag(products)).all():
                break
    products -= np.outer(shift, shift) * weight
    return np.concatenate(
        [[skipped or 0, weight], centre, shift - (centre - before), products.ravel()]
    )
