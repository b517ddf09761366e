"""The prior on each component's covariance, and the M step that follows from it.

A component's precision has a Wishart prior that is worth κ rows of covariance sΨ, so the update is
Σ = (S + κsΨ) / (n + κ). Ψ is the covariance of a typical component, which carries the units. The
size s is each component's own and is learned too, so a tight cluster is not blurred by wide ones:
only its shape is drawn toward Ψ. Shrinking far below the typical size has a price, which a
handful of rows cannot pay. Last, Σ is never thinner than the values are coarse.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from suffstat._types import Array
from suffstat.distributions.normal_mixture import Covariance, Expected, NormalMixture
from suffstat.linalg.cholesky import THIN, Cholesky, correlations, diagonal, outer

_SPARE_ROWS = 3  # κ is this, plus the columns that a covariance joins.
_FREE_SIZE = 0.5  # Down to this share of the typical variance, a size costs nothing.
_PRICE_ROWS = 3.0  # Below it, shrinking costs what so many identical rows would gain by it.
_LEAST_SIZE = 1e-4
_STRENGTHS = 1, 1 / 4, 1 / 16, 1 / 64, 1 / 256  # What κ may be tempered to.
_SIZE_ROUNDS = 4
_THINNEST = 1e-8  # Of the typical variance. Rounding would decide a thinner direction.
_ROUNDING = 1e-13  # Added to the squares, so that rounding cannot leave a variance negative.
_EMPTY = 1e-10  # The least count, in rows.


def scatters(found: Expected) -> tuple[Array, Array, Array]:
    """Each component's count, how far its mean moves, and its scatter about the new mean."""
    counts = np.maximum(found.counts, _EMPTY)
    moves = found.sums / counts[:, None]
    if found.products.ndim == 2:
        return counts, moves, found.products * (1 + _ROUNDING) - found.sums * moves
    products = found.products * (1 + _ROUNDING * np.eye(moves.shape[1]))
    return counts, moves, products - outer(moves) * counts[:, None, None]


def _traces(mixture: NormalMixture, matrices: Array) -> Array:
    """tr(Σ⁻¹ matrix) for each covariance Σ."""
    inverse = mixture.whitening[0]
    if mixture.is_diagonal:
        return (inverse * matrices * inverse).sum(axis=1)
    return np.einsum("kij,kij->k", inverse @ matrices, inverse)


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
        cls, covariance: Covariance, shape: Array, steps: Array, shares: Array
    ) -> ComponentPrior:
        """A value is as coarse as its column's step, or, if many rows share it, as their share.

        Spread evenly over a width h, it has the variance h²/12.
        """
        variances = shape if shape.ndim == 1 else diagonal(shape)
        floor = np.maximum(steps**2 / 12, np.maximum(shares**2 / 12, _THINNEST) * variances)
        rows = _SPARE_ROWS + (np.count_nonzero(variances) if shape.ndim == 2 else 1)
        return cls(covariance, shape, float(rows), floor)

    def flat(self) -> ComponentPrior:
        """No prior: the update is then that of maximum likelihood."""
        return replace(self, rows=0.0, floor=0 * self.floor)

    def tempered(self, mixture: NormalMixture, found: Expected) -> ComponentPrior:
        """With κ lowered until the rows do not contradict it, as components of unlike shapes do.

        Where a prior is right, it costs each of a covariance's parameters about κ / 2(n + κ) in
        log-likelihood. Components with too few rows to tell have no say.
        """
        counts, _, scatter = self._pooled(found)
        dim, heard = mixture.rank, counts > 2 * mixture.rank
        parameters = dim if mixture.is_diagonal else dim * (dim + 1) / 2

        def log_likelihood(prior: ComponentPrior) -> float:
            fitted = prior.update(mixture, found, np.full(1, _LEAST_SIZE))
            for _ in range(_SIZE_ROUNDS):
                fitted = prior.update(mixture, found, prior.sizes(fitted)[0])
            misfits = counts * fitted.whitening[1] + _traces(fitted, scatter)
            return -float(misfits[heard].sum()) / 2

        *priors, weakest = (replace(self, rows=self.rows * share) for share in _STRENGTHS)
        highest = log_likelihood(weakest)
        for prior in priors:
            allowed = 2 + parameters * prior.rows / (counts[heard] + prior.rows)
            if highest - log_likelihood(prior) <= allowed.sum():
                return prior
        return weakest

    @property
    def variances(self) -> Array:
        """Of a typical component."""
        return self.shape if self.shape.ndim == 1 else diagonal(self.shape)

    @cached_property
    def sd(self) -> Array:
        """Of a typical component; 1 for a constant column."""
        return np.sqrt(np.where(self.variances > 0, self.variances, 1.0))

    @cached_property
    def _log_determinant(self) -> float:
        origin = np.zeros((1, len(self.shape)))
        return float(NormalMixture(np.ones(1), origin[0], origin, self.shape[None]).whitening[1][0])

    def sizes(self, mixture: NormalMixture) -> tuple[Array, float]:
        """The likeliest size of each covariance, and the log prior density, up to a constant."""
        (inverse, log_determinants), dim, rows = mixture.whitening, mixture.rank, self.rows
        if rows == 0:
            return np.zeros(len(inverse)), 0.0
        harmonic = dim / _traces(mixture, self.shape)
        sizes = np.minimum(np.maximum(harmonic, _FREE_SIZE), (1 + _PRICE_ROWS / rows) * harmonic)
        logs = np.log(sizes := np.maximum(sizes, _LEAST_SIZE))
        misfit = log_determinants - self._log_determinant + dim * (sizes / harmonic - logs - 1)
        price = _PRICE_ROWS * dim * np.maximum(np.log(_FREE_SIZE) - logs, 0.0)
        return sizes, -float((rows * misfit + price).sum()) / 2

    def _pooled(self, found: Expected) -> tuple[Array, Array, Array]:
        """`scatters`, with one count and one scatter if the covariance is shared."""
        counts, moves, scatter = scatters(found)
        if self.covariance == "shared":
            return counts.sum(keepdims=True), moves, scatter.sum(axis=0, keepdims=True)
        return counts, moves, scatter

    def update(self, before: NormalMixture, found: Expected, sizes: Array) -> NormalMixture:
        """The M step, from what a pass found under the mixture `before`."""
        counts, moves, scatter = self._pooled(found)
        weights = np.maximum(found.counts, _EMPTY) / counts.sum()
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
        # In the basis that whitens Σ + floor, the floor has eigenvalues μ and Σ has 1 − μ. There
        # the thin directions keep their digits, however wide the others are.
        some = covariances[thin] * (1 + THIN * np.eye(len(root)))
        factor = Cholesky(some + np.diag(np.where(root > 0, self.floor, 1.0)), thin=0.0)
        if not factor.full_rank.all():  # Only an extrapolation can be so far from a covariance.
            return mixture
        relative = factor.inverse * root
        shares, vectors = np.linalg.eigh(relative @ relative.mT)
        raised = factor.lower @ (vectors * np.sqrt(np.maximum(2 * shares - 1, 0))[:, None, :])
        raised *= (root > 0)[:, None]
        covariances = covariances.copy()
        covariances[thin] = some + raised @ raised.mT
        return NormalMixture(weights, centre, offsets, covariances)
