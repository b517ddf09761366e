"""Priors on the coefficients. Each adds imaginary rows to the sums, which are then solved."""

from typing import Any

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.distributions.normal_inverse_gamma import NormalInverseGamma
from suffstat.errors import InputError, listing
from suffstat.linalg.cholesky import Cholesky, correlations, diagonal, outer
from suffstat.linalg.least_squares import eliminate
from suffstat.models.bayes_regression.solution import Solution, Sums, solved
from suffstat.models.bayes_regression.terms import Terms
from suffstat.runtime.compiling import frozen
from suffstat.summaries.kernels.level_means import add_means, split_means
from suffstat.summaries.subgroups import owners

# Ridge's penalty is sought between these multiples of each column's sum of squares.
WEAKEST, STRONGEST = 1e-10, 1e6
_THIN = 1e-15  # A prior has made every direction real, so only rounding can lose one.


def _solved(sums: Sums, added: Array, centres: Array | None = None) -> Solution:
    found = eliminate(sums.scatter + added, np.full(added.shape[-1], _THIN))
    solution = solved(sums, found, flat=False)
    return solution._replace(
        centres=sums.centres if centres is None else centres,
        squares=found.residuals[:, -1],
        cancelled=np.ones_like(solution.cancelled),
    )


def _log_roots(solution: Solution) -> Array:
    """−½ ln of the determinant of the slopes' posterior precision."""
    return np.log(np.where(solution.kept, solution.scales, 1.0)).sum(axis=1)


def _spectrum(correlation: Array, rows: Array) -> tuple[Array, Array]:
    """The eigenvalues of the terms' correlations, and the target's squared share along each."""
    size = correlation.shape[-1] - 1
    if len(correlation) == 1 and 0 < 2 * rows[0] < size:  # Wide: work in the span of the rows.
        from scipy.linalg import lapack

        upper, order, rank, _ = lapack.dpstrf(correlation[0], tol=1e-13)
        root = np.empty((rank, size + 1))
        root[:, order - 1] = np.triu(upper[:rank])
        values, vectors = np.linalg.eigh(root[:, :-1] @ root[:, :-1].T)
        values = np.maximum(values, 0.0)
        return values[None], values[None] * (root[:, -1] @ vectors)[None] ** 2
    values, vectors = np.linalg.eigh(correlation[:, :-1, :-1])
    return np.maximum(values, 0.0), np.einsum("gij,gi->gj", vectors, correlation[:, :-1, -1]) ** 2


def _best_strength(values: Array, shares: Array, dof: Array) -> Array:
    """The λ that minimises Σ ln(1 + s/λ) + dof × ln(1 − Σ share / (s + λ)): by a grid, since there
    may be several minima, and then by bisection on the slope."""

    def left_over(strength: Array) -> Array:
        return np.maximum(1 - (shares / (values + strength)).sum(axis=1), 1e-300)

    grid = np.linspace(np.log(WEAKEST), np.log(STRONGEST), 38)
    costs = [np.log1p(values / x).sum(axis=1) + dof * np.log(left_over(x)) for x in np.exp(grid)]
    best = len(grid) - 1 - np.argmin(costs[::-1], axis=0)
    low, high = grid[np.maximum(best - 1, 0)], grid[np.minimum(best + 1, len(grid) - 1)]
    for _ in range(42):
        strength = np.exp(middle := (low + high) / 2)[:, None]
        worsening = dof * (strength * shares / (values + strength) ** 2).sum(axis=1)
        rising = worsening / left_over(strength) > (values / (values + strength)).sum(axis=1)
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    return np.exp((low + high) / 2)


def ridge(sums: Sums, levels: Any) -> Solution:
    """The standardized slopes are Normal(0, σ² / penalty), with the penalty of most evidence.

    The intercepts have a flat prior and σ² has 1/σ², so the evidence lacks a constant factor.
    """
    dof = np.maximum(sums.dof, 0.0)
    strength = _best_strength(*_spectrum(correlations(sums.scatter)[1], sums.rows), dof)
    penalties = strength[:, None] * diagonal(sums.scatter)
    penalties[:, -1] = 0.0
    solution = _solved(sums, penalties[:, :, None] * np.eye(penalties.shape[1]))
    log_weights = np.log(np.where(sums.centres[:, 0] > 0, sums.centres[:, 0], 1.0))
    if levels:
        log_weights = np.bincount(owners(levels.keys), log_weights, len(dof))
    log_penalties = np.log(np.where(solution.kept, penalties[:, :-1], 1.0)).sum(axis=1)
    evidence = _log_roots(solution) + (log_penalties - log_weights) / 2
    evidence += special.gammaln(np.where(dof > 0, dof / 2, 1.0))
    evidence -= dof / 2 * np.log(np.pi * np.where(solution.squares > 0, solution.squares, 1.0))
    return solution._replace(penalty=strength * sums.rows, log_evidence=evidence)


def for_terms(prior: NormalGamma | NormalInverseGamma, names: list[str]) -> NormalInverseGamma:
    """A NormalGamma stands for the same belief about each coefficient."""
    if isinstance(prior, NormalGamma):
        mean, cov = np.full(len(names), prior.mean), np.eye(len(names)) / prior.count
        return NormalInverseGamma.unchecked(mean=mean, cov=cov, shape=prior.shape, rate=prior.rate)
    if len(prior.mean) != len(names):
        raise InputError(
            f"the prior has {len(prior.mean)} coefficients, but there are {len(names)} terms: "
            f"{listing(names)}"
        )
    return prior


def pivot(cov: Array, slopes_precision: Array) -> tuple[Array, Array]:
    """From the covariance of [intercept, slopes]: the point at which the line is independent of
    the slopes, and its variance there."""
    point = -np.einsum("...ij,...j->...i", slopes_precision, cov[..., 1:, 0])
    return point, cov[..., 0, 0] + np.einsum("...i,...i->...", point, cov[..., 1:, 0])


def conjugate(sums: Sums, prior: NormalInverseGamma, terms: Terms) -> Solution:
    """The prior is worth some rows at its pivot, with the scatter that its precision gives."""
    inner, first = np.argsort(terms.shown), int(terms.has_intercept)
    mean, cov = prior.mean[inner], prior.cov[np.ix_(inner, inner)]
    precision, log_determinant = np.zeros((0, 0)), 0.0
    if terms.size:
        factor = Cholesky(cov[first:, first:])
        precision, log_determinant = factor.inverted(), float(factor.log_determinant)
    line = np.column_stack([np.eye(terms.size), mean[first:]])
    added, centres = line.T @ precision @ line, sums.centres
    if terms.has_intercept:
        point, share = pivot(cov, precision)
        imagined = np.r_[1 / share, point, mean[0] + point @ mean[1:], np.zeros(terms.size + 1)]
        count, origin, remainder = split_means(sums.centres)
        steps = (origin - imagined[1 : terms.size + 2]) + remainder
        added = added + outer(steps) * (count / (1 + count * share))[:, None, None]
        centres, places = sums.centres.copy(), np.arange(len(count))
        add_means(centres, places, frozen(np.tile(imagined, (len(count), 1))))
        log_determinant += np.log1p(count * share)
    solution = _solved(sums, added, centres)
    shape = prior.shape + (sums.dof + terms.has_intercept) / 2
    rate = prior.rate + solution.squares / 2
    evidence = _log_roots(solution) - (log_determinant + sums.rows * np.log(2 * np.pi)) / 2
    evidence += special.gammaln(shape) - special.gammaln(prior.shape)
    evidence += prior.shape * np.log(prior.rate) - shape * np.log(rate)
    return solution._replace(
        squares=2 * rate, dof=2 * shape, log_evidence=None if terms.absorbs else evidence
    )
