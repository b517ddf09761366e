"""Groups whose coefficients are drawn from one Normal, which is found by REML from their sums.

A group's rows reduce to a few: t ~ Normal(R b, σ² I), where RᵀR is its XᵀX. With the coefficients
b ~ Normal(β, σ² D), that is t ~ Normal(R β, σ² (I + R D Rᵀ)). Nothing inverts R or D, so a group of
one row and a variance of 0 need no care. The terms are first whitened over all the rows.
"""

from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.errors import InputError, UndefinedError
from suffstat.linalg.cholesky import Cholesky, diagonal
from suffstat.linalg.least_squares import eliminate
from suffstat.models.bayes_regression.penalties import pivot
from suffstat.models.bayes_regression.solution import Solution, Sums, least_squares, thinness
from suffstat.models.bayes_regression.terms import Terms
from suffstat.summaries.kernels.level_means import split_means

MOST_TERMS = 20  # The covariance between groups has the square of this many entries to learn.
_LEAST_NOISE = 1e-12  # Of the target's variance: less than this is rounding in the sums.


class Population(NamedTuple):
    """What the groups have in common.

    groups, common, newcomer: the lines of the groups, their mean, and that of a group not yet seen.
    prior: the mean and covariance of a group's coefficients, in the order that users see.
    """

    groups: Solution
    common: Solution
    newcomer: Solution
    prior: MultivariateNormal
    log_evidence: float


class _Profile(NamedTuple):
    """At one D, with β and σ² at their best."""

    cost: float  # −2 ln of the restricted likelihood.
    gradient: Array  # Of the cost, in D.
    mean: Array
    mean_cov: Array  # In units of σ².
    squares: float
    scores: Array  # Rᵀ (I + R D Rᵀ)⁻¹ (t − R β) of each group.


class _Reduced(NamedTuple):
    """[R, t] of each group; the squares that their own fits leave; the rows less the terms."""

    rows: Array
    squares: float
    dof: float

    def profile(self, root: Array) -> _Profile:
        """For D = root rootᵀ."""
        count, height, width = self.rows.shape
        spread = (self.rows.reshape(-1, width)[:, :-1] @ root).reshape(count, height, -1)
        factor = Cholesky(np.eye(height) + spread @ spread.mT, thin=0.0)
        white = factor.inverse @ self.rows
        flat, terms = white.reshape(-1, width), white[..., :-1]
        whole = Cholesky(flat[:, :-1].T @ flat[:, :-1], thin=0.0)
        mean_cov = whole.inverted()
        mean = mean_cov @ (flat[:, :-1].T @ flat[:, -1])
        residuals = flat @ np.r_[-mean, 1.0]
        squares = self.squares + residuals @ residuals
        scores = np.einsum("gij,gi->gj", terms, residuals.reshape(count, height))
        taken = ((flat[:, :-1] @ whole.inverse.T).reshape(terms.shape).mT @ terms).reshape(
            -1, width - 1
        )
        gradient = whole.matrix - taken.T @ taken - self.dof / squares * (scores.T @ scores)
        cost = factor.log_determinant.sum() + whole.log_determinant
        cost += self.dof * (1 + np.log(2 * np.pi * squares / self.dof))
        return _Profile(float(cost), gradient, mean, mean_cov, squares, scores)


def _root(matrix: Array, least: float = 0.0) -> Array:
    """Eigenvalues below `least` become 0."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.where(values > least, values, 0.0))


def _search(data: _Reduced, start: float, resolution: float) -> Array:
    """The root of the best D. `resolution` is about the least variance that one group can show.

    A few steps of EM find D's scale in each direction. BFGS then works on an unconstrained root in
    those units, where a variance of 0 is an ordinary minimum, and starts again if the scale moves.
    """
    from scipy.optimize import minimize

    count, size = len(data.rows), data.rows.shape[2] - 1
    floor, spread = resolution * np.eye(size), start * np.eye(size)
    for _ in range(3):
        spread = spread - spread @ data.profile(_root(spread)).gradient @ spread / count
    for _ in range(20):
        root = _root(spread)
        units = _root(root @ root.T + floor)

        def cost(flat: Array, units: Array = units) -> tuple[float, Array]:
            root = units @ flat.reshape(size, size)
            found = data.profile(root)
            return found.cost / count, (2 * units.T @ found.gradient @ root).ravel() / count

        first = np.linalg.solve(units, root)
        first = _root(first @ first.T + 0.01 * np.eye(size))
        options = {"gtol": 1e-8, "ftol": 1e-15, "maxcor": 30, "maxiter": 300}
        best = minimize(cost, first.ravel(), jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
        relative = best.x.reshape(size, size)
        root = units @ _root(relative @ relative.T, 1e-9)
        spread = root @ root.T
        moved = np.linalg.svd(np.linalg.solve(units, _root(spread + floor)), compute_uv=False)
        if moved.min() > 0.1 and moved.max() < 10 and best.nit < options["maxiter"]:
            break
    return root


def _reduced(
    sums: Sums, overall: Sums, terms: Terms, whitening: Array, unit: float
) -> tuple[_Reduced, float]:
    """Also the degrees of freedom that the groups' own fits leave."""
    own = eliminate(sums.scatter, thinness(terms.n_indicators, terms.size + 1))
    scales = 1 / np.sqrt(np.where(own.kept, own.residuals, np.inf))
    rows = ((own.relations * scales[..., None]) @ sums.scatter)[:, :-1]
    count, origin, remainder = split_means(sums.centres)
    if terms.has_intercept:
        _, centre, rest = split_means(overall.centres)
        rows = np.concatenate([((origin - centre) + (remainder - rest))[:, None], rows], axis=1)
        rows = np.concatenate([np.zeros((*rows.shape[:2], 1)), rows], axis=2)
        rows[:, 0, 0] = 1.0
        rows[:, 0] *= np.sqrt(count)[:, None]
    first = int(terms.has_intercept)
    parts = [rows[..., :first], rows[..., first:-1] @ whitening.T, rows[..., -1:] / unit]
    spare = np.maximum(sums.dof - own.kept[:, :-1].sum(axis=1), 0.0)
    total = float(sums.rows.sum())
    squares = max(own.residuals[spare > 0, -1].sum() / unit**2, _LEAST_NOISE * total)
    data = _Reduced(np.concatenate(parts, axis=2), squares, total - first - len(whitening))
    return data, float(spare.sum())


def pool(sums: Sums, overall: Sums, terms: Terms) -> Population:
    """From the sums of the groups, and those of all their rows together."""
    if len(terms.names) > MOST_TERMS:
        raise InputError(
            f"prior='empirical' lets every term vary between groups, and takes at most "
            f"{MOST_TERMS} terms, not {len(terms.names):,}"
        )
    flat, total = least_squares(overall, terms.n_indicators), float(overall.rows[0])
    kept, count, first = flat.kept[0], int(np.count_nonzero(sums.rows)), int(terms.has_intercept)
    if count < 2 or flat.dof[0] <= 0 or not first + kept.sum():
        raise UndefinedError(
            "prior='empirical' needs two groups or more, a term, and more rows than terms"
        )
    whitening = flat.whitening[0, kept] * np.sqrt(total)
    unit = float(np.sqrt(overall.scatter[0, -1, -1] / total)) or 1.0
    data, spare = _reduced(sums, overall, terms, whitening, unit)
    size = first + len(whitening)
    if sums.rows.max() <= 1:  # Nothing tells the spread between groups from the noise.
        root = np.zeros((size, size))
    else:
        start = flat.variance[0] / unit**2 / (data.squares / spare) if spare else 1.0
        root = _search(data, max(start, count / total), count / total)
    best = data.profile(root)

    # Each group's posterior, with the doubt about β that reaches it (Henderson's equations).
    spread, products = root @ root.T, data.rows[..., :-1].mT @ data.rows[..., :-1]
    given = root @ Cholesky(np.eye(size) + root.T @ products @ root, thin=0.0).inverted() @ root.T
    reach = np.eye(size) - given @ products
    covs = given + reach @ best.mean_cov @ reach.mT

    def line(means: Array, covs: Array, dof: float) -> Solution:
        found = _centred(flat, whitening, first, means * unit, covs)
        dofs = np.full(len(means), dof)
        return found._replace(squares=dofs * best.squares / data.dof * unit**2, dof=dofs)

    back = np.zeros((1 + terms.size, size))  # From these coordinates to [intercept, slopes].
    back[1:, first:], back[0, :first] = whitening.T, 1.0
    back[0, first:] = -whitening @ np.add(*split_means(flat.centres)[1:])[0, :-1]
    back = back[terms.shown] @ root * unit * np.sqrt(best.squares / data.dof)
    common = line(best.mean[None], best.mean_cov[None], count - 1)
    mean = np.r_[common.intercepts(), np.where(kept, common.slopes[0], np.nan)][terms.shown]
    cost = best.cost + 2 * (data.dof * np.log(unit) - np.log(diagonal(whitening[:, kept])).sum())
    return Population(
        line(best.mean + best.scores @ spread, covs, data.dof)._replace(
            error_dof=np.full(len(covs), count - 1.0)
        ),
        common,
        line(best.mean[None], (spread + best.mean_cov)[None], count - 1),
        MultivariateNormal.unchecked(mean=mean, cov=back @ back.T),
        -cost / 2,
    )


def _centred(flat: Solution, whitening: Array, first: int, means: Array, covs: Array) -> Solution:
    """Normal beliefs about [the line at the overall centre, whitened slopes], as solutions."""
    count, kept, size = len(means), flat.kept[0], len(whitening)
    shared = flat.of_groups(*[np.zeros(count, dtype=np.intp)] * 2)
    precision = np.zeros((count, 0, 0))
    if size:
        # Factored backwards, so that the root of the covariance is lower triangular as usual.
        factor = Cholesky(covs[:, first:, first:][:, ::-1, ::-1], thin=0.0)
        roots, precision = (
            factor.lower.mT[:, ::-1, ::-1] @ whitening,
            factor.inverted()[:, ::-1, ::-1],
        )
        shared.scales[:, kept] = diagonal(roots[:, :, kept])
        shared.relations[:, kept] = roots / shared.scales[:, kept, None]
    if first:
        point, share = pivot(covs, precision)
        weight, _, remainder = split_means(shared.centres)
        weight[:] = 1 / share
        remainder[:, np.flatnonzero(kept)] += np.linalg.solve(whitening[:, kept], point.T).T
        remainder[:, -1] += means[:, 0] + np.einsum("gi,gi->g", point, means[:, 1:])
    return shared._replace(
        slopes=means[:, first:] @ whitening, cancelled=np.ones_like(shared.cancelled)
    )
