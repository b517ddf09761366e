"""The prior on each component's covariance, and the M step that follows from it.

A component's precision has a Wishart prior that is worth κ rows of covariance sΨ, so the update is
Σ = (S + κsΨ) / (n + κ). Ψ is the covariance of a typical component, which carries the units. The
size s is each component's own and is learned too, so a tight cluster is not blurred by wide ones:
only its shape is drawn toward Ψ. Shrinking far below the typical size has a price, which a
handful of rows cannot pay. Last, Σ is never thinner than the values are coarse.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from suffstat._types import Array
from suffstat.distributions.normal_mixture import Covariance, Expected, NormalMixture
from suffstat.linalg.cholesky import correlations, diagonal, outer

_SPARE_ROWS = 0
_FREE_SIZE = 0.25  # Down to this share of the typical variance, a size costs nothing.
_PRICE_ROWS = 3.0  # Below it, shrinking costs what so many identical rows would gain by it.
_LEAST_SIZE = 1e-4
_THINNEST = 1e-8  # Of the typical variance. Rounding would decide a thinner direction.
_EMPTY = 1e-10  # The least count, in rows.


def scatters(found: Expected) -> tuple[Array, Array, Array]:
    """Each component's count, how far its mean moves, and its scatter about the new mean."""
    counts = np.maximum(found.counts, _EMPTY)
    moves = found.sums / counts[:, None]
    if found.products.ndim == 2:
        return counts, moves, found.products - found.sums * moves
    return counts, moves, found.products - outer(moves) * counts[:, None, None]


def coarseness(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """Of each column, the step between its values, and the share of the rows on its commonest."""
    steps, shares = np.zeros((2, values.shape[1]))
    for j, column in enumerate(values.T):
        if weights is None:
            distinct, counts = np.unique(column, return_counts=True)
        else:
            distinct, which = np.unique(column, return_inverse=True)
            counts = np.bincount(which, weights)
        if gaps := len(distinct) - 1:
            steps[j] = np.partition(np.diff(distinct), gaps // 4)[gaps // 4]
            shares[j] = max(counts.max() - 1, 0) / counts.sum()
    return steps, shares


def typical(counts: Array, covariances: Array, least: Array, overall: Array) -> Array:
    """The geometric mean of the variances above `least`, with the mean of the correlations.

    Unlike the pooled covariance, it is not carried off by a few far outliers. A column that is
    flat in every component takes its `overall` variance.
    """
    is_diagonal = covariances.ndim == 2
    variances = covariances if is_diagonal else diagonal(covariances)
    has_spread = (variances > least) & (overall > 0)
    votes = counts[:, None] * has_spread
    logs = (votes * np.log(np.where(has_spread, variances, 1.0))).sum(axis=0)
    total = votes.sum(axis=0)
    variance = np.where(total > 0, np.exp(logs / np.maximum(total, 1e-300)), overall)
    if is_diagonal:
        return variance
    dim, n = len(variance), counts.sum()
    correlation = np.tensordot(counts / n, correlations(covariances * outer(has_spread))[1], 1)
    correlation *= 1 - np.clip((dim / n) ** 2, 1e-6, 1)  # Of full rank, however few the rows.
    np.fill_diagonal(correlation, 1.0)
    return correlation * outer(np.sqrt(variance))


@dataclass(frozen=True)
class ComponentPrior:
    """shape: Ψ, (d, d) or its diagonal. rows: κ. floor: the least variance of each column."""

    covariance: Covariance
    shape: Array
    rows: float
    floor: Array

    @classmethod
    def of(
        cls, covariance: Covariance, shape: Array, steps: Array, shares: Array, overall: Array
    ) -> ComponentPrior:
        """A value is as coarse as its column's step, or, if many rows share it, as their share.

        Spread evenly over a width h, it has the variance h²/12.
        """
        variances = shape if shape.ndim == 1 else diagonal(shape)
        rounding = np.minimum(steps**2 / 12, overall / 3)
        floor = np.maximum(rounding, np.maximum(shares**2 / 12, _THINNEST) * variances)
        rows = _SPARE_ROWS + (np.count_nonzero(variances) if shape.ndim == 2 else 1)
        return cls(covariance, shape, float(rows), floor)

    def flat(self) -> ComponentPrior:
        """No prior: the update is then that of maximum likelihood."""
        return ComponentPrior(self.covariance, self.shape, 0.0, 0 * self.floor)

    @cached_property
    def sd(self) -> Array:
        """Of a typical component; 1 for a constant column."""
        sd = np.sqrt(self.shape if self.shape.ndim == 1 else diagonal(self.shape))
        return np.where(sd > 0, sd, 1.0)

    @cached_property
    def _log_determinant(self) -> float:
        origin = np.zeros((1, len(self.shape)))
        return float(NormalMixture(np.ones(1), origin[0], origin, self.shape[None]).whitening[1][0])

    def sizes(self, mixture: NormalMixture) -> tuple[Array, float]:
        """The likeliest size of each covariance, and the log prior density, up to a constant."""
        (inverse, log_determinants), dim, rows = mixture.whitening, mixture.rank, self.rows
        if rows == 0:
            return np.zeros(len(inverse)), 0.0
        if mixture.is_diagonal:
            harmonic = dim / (inverse**2 @ self.shape)
        else:
            harmonic = dim / np.einsum("kij,kij->k", inverse @ self.shape, inverse)
        sizes = np.minimum(np.maximum(harmonic, _FREE_SIZE), (1 + _PRICE_ROWS / rows) * harmonic)
        logs = np.log(sizes := np.maximum(sizes, _LEAST_SIZE))
        misfit = log_determinants - self._log_determinant + dim * (sizes / harmonic - logs - 1)
        price = _PRICE_ROWS * dim * np.maximum(np.log(_FREE_SIZE) - logs, 0.0)
        return sizes, -float((rows * misfit + price).sum()) / 2

    def update(self, before: NormalMixture, found: Expected, sizes: Array) -> NormalMixture:
        """The M step, from what a pass found under the mixture `before`."""
        counts, moves, scatter = scatters(found)
        weights = counts / counts.sum()
        if self.covariance == "shared":
            counts, scatter = counts.sum(keepdims=True), scatter.sum(axis=0, keepdims=True)
        each = (-1, *[1] * self.shape.ndim)
        scatter = scatter + self.rows * sizes.reshape(each) * self.shape
        covariances = scatter / (counts + self.rows).reshape(each)
        return self.floored(weights, before.centre, before.offsets + moves, covariances)

    def floored(
        self, weights: Array, centre: Array, offsets: Array, covariances: Array
    ) -> NormalMixture:
        """With each eigenvalue under the floor raised to it: the best that the floor allows."""
        if covariances.ndim == 2:
            return NormalMixture(weights, centre, offsets, np.maximum(covariances, self.floor))
        mixture = NormalMixture(weights, centre, offsets, covariances)
        if not self.rows:
            return mixture
        root = np.sqrt(self.floor)
        relative = mixture.whitening[0] * root
        thin = ~(np.einsum("kij,kij->k", relative, relative) <= 1)
        if not thin.any():
            return mixture
        values, vectors = np.linalg.eigh(covariances[thin] / outer(np.where(root > 0, root, 1.0)))
        lacking = np.maximum(np.maximum(1e-14 * values[:, -1:], 1.0) - values, 0.0)
        raised = vectors * np.sqrt(lacking)[:, None, :] * root[:, None]
        covariances = covariances.copy()
        covariances[thin] += raised @ raised.mT
        return NormalMixture(weights, centre, offsets, covariances)
