"""Pooling probabilities: a Dirichlet prior of concentration exp(t) about mean shares."""

from typing import Any, Self

import numpy as np
from scipy.special import digamma

from suffstat._types import Array
from suffstat.keys.codes import distinct_rows
from suffstat.models.core.pooling.profile import (
    LEAST_CONCENTRATION,
    MOST_STEPS,
    Point,
    Profile,
    by_blocks,
    moments,
    need_groups,
    total,
)
from suffstat.special.log_gamma import log_sequence, others, row_sums


class Shares(Profile):
    def __init__(self, counts: Array, copies: Array) -> None:
        super().__init__()
        self.data, self._sums = (counts, copies), copies @ counts
        self.bounds = np.log(LEAST_CONCENTRATION), np.log(max(self._sums.sum(), 2.0))
        self._unseen = 0.5 * (self._sums == 0)  # Half a count keeps such a share from being 0.

    def _of(self, *data: Array) -> Self:
        return type(self)(*data)

    def _point(self, t: float, start: Any) -> Point:
        size = np.exp(t)
        shares = (self._sums + 0.5) / (self._sums + 0.5).sum() if start is None else start

        def slopes(counts: Array, copies: Array) -> Array:
            alpha = size * shares
            after = alpha + counts
            # Newton's steps need only a rough trigamma: 1/x² + 1/(x + ½).
            squares = (alpha + after) / (alpha * after) ** 2
            bend = counts * (squares + 1 / ((alpha + 0.5) * (after + 0.5)))
            return np.array(
                [size * copies @ (digamma(after) - digamma(alpha)), size * size * copies @ bend]
            )

        for _ in range(MOST_STEPS):
            slope, bend = total(slopes, *self.data) + self._unseen / np.array([shares, shares**2])
            step = (slope - (slope / bend).sum() / (1 / bend).sum()) / bend
            shares = np.maximum(shares + step, shares / 4)
            shares = shares / shares.sum()
            if bend @ step**2 < self._settled:
                break
        evidence = total(
            lambda counts, copies: copies @ log_sequence(size * shares, counts), *self.data
        )
        volume = -(np.log(bend).sum() + np.log((1 / bend).sum())) / 2
        return Point(t, float(evidence), volume, shares, others(1 / bend) / (1 / bend).sum() / bend)


def pool_shares(counts: Array) -> tuple[Array, Array]:
    """The prior's concentrations (k,), and each posterior's (groups, k)."""
    need_groups(int((row_sums(counts) > 1).sum()), "of more than one row")
    ids, firsts = distinct_rows(*counts.T)
    profile = Shares(counts[firsts], np.bincount(ids).astype(np.float64))
    peak = profile.peak()
    mixture = profile.mixture(peak)

    def matched(counts: Array) -> Array:
        n, rest = row_sums(counts)[:, None], others(counts)

        def given(point: Point) -> tuple[Array, Array]:
            size = np.exp(point.t)
            each = 1 / (size + n)
            mean = (size * point.location + counts) * each
            within = mean * (size * others(point.location) + rest) * (each / (size + n + 1))
            return mean, within + (size * each) ** 2 * point.variance

        mean, variance = moments(mixture, given)
        size = row_sums(mean * others(mean)) / row_sums(variance) - 1
        return mean * np.fmax(size[:, None], n + LEAST_CONCENTRATION)

    return np.exp(peak.t) * peak.location, np.concatenate(by_blocks(matched, counts[firsts]))[ids]
