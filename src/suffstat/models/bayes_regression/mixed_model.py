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
    roots: Array  # Of each group's H = Rᵀ (I + R D Rᵀ)⁻¹ R.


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
        return _Profile(float(cost), gradient, mean, mean_cov, squares, scores, terms)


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


def _doubt_about_spread(best: _Profile, reach: Array) -> Array:
    """What the error δ in D adds to each group's covariance: 2 (I − D H) E[δ H δ] (I − D H)ᵀ.

    Without it, intervals are too narrow just where D has come out too small (Prasad and Rao).
    """
    size, units = len(best.mean), np.linalg.cholesky(best.mean_cov)
    white = best.roots @ units
    flat = (white.mT @ white).reshape(-1, size**2)
    pairs = (flat.T @ flat).reshape((size,) * 4)
    information = (np.einsum("acbd->abcd", pairs) + np.einsum("adbc->abcd", pairs)) / 4
    cov = np.linalg.pinv(information.reshape(size**2, -1), rcond=1e-10, hermitian=True)
    mapping = np.einsum("abcd->bcad", cov.reshape((size,) * 4)).reshape(size**2, -1)
    reach = reach @ units
    return 2 * reach @ (flat @ mapping).reshape(-1, size, size) @ reach.mT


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

    wider = covs + _doubt_about_spread(best, reach)

    def line(means: Array, covs: Array, dof: float, wider: Array | None = None) -> Solution:
        found = _centred(flat, whitening, first, means * unit, covs, wider)
        variance, dofs = best.squares / data.dof * unit**2, np.full(len(means), dof)
        meat = None if found.interval_meat is None else found.interval_meat * variance
        return found._replace(squares=dofs * variance, dof=dofs, interval_meat=meat)

    back = np.zeros((1 + terms.size, size))  # From these coordinates to [intercept, slopes].
    back[1:, first:], back[0, :first] = whitening.T, 1.0
    back[0, first:] = -whitening @ np.add(*split_means(flat.centres)[1:])[0, :-1]
    back = back[terms.shown] @ root * unit * np.sqrt(best.squares / data.dof)
    common = line(best.mean[None], best.mean_cov[None], count - 1)
    mean = np.r_[common.intercepts(), np.where(kept, common.slopes[0], np.nan)][terms.shown]
    cost = best.cost + 2 * (data.dof * np.log(unit) - np.log(diagonal(whitening[:, kept])).sum())
    return Population(
        line(best.mean + best.scores @ spread, covs, data.dof, wider)._replace(
            error_dof=np.full(len(covs), count - 1.0)
        ),
        common,
        line(best.mean[None], (spread + best.mean_cov)[None], count - 1),
        MultivariateNormal.unchecked(mean=mean, cov=back @ back.T),
        -cost / 2,
    )


def _centred(
    flat: Solution, whitening: Array, first: int, means: Array, covs: Array, wider: Array | None
) -> Solution:
    """Normal beliefs about [the line at the overall centre, whitened slopes], as solutions.

    `wider` covariances, if given, become the meat of the intervals, in units of σ².
    """
    count, kept, size = len(means), flat.kept[0], len(whitening)
    found = flat.of_groups(*[np.zeros(count, dtype=np.intp)] * 2)
    precision, unmixing = np.zeros((count, 0, 0)), np.zeros((count, 1 + len(kept), first + size))
    if size:
        # Factored backwards, so that the root of the covariance is lower triangular as usual.
        factor = Cholesky(covs[:, first:, first:][:, ::-1, ::-1], thin=0.0)
        roots = factor.lower.mT[:, ::-1, ::-1] @ whitening
        precision = factor.inverted()[:, ::-1, ::-1]
        found.scales[:, kept] = diagonal(roots[:, :, kept])
        found.relations[:, kept] = roots / found.scales[:, kept, None]
        unmixing[:, 1 + np.flatnonzero(kept), first:] = factor.inverse[:, ::-1, ::-1]
    if first:
        point, share = pivot(covs, precision)
        weight, _, remainder = split_means(found.centres)
        weight[:] = 1 / share
        remainder[:, np.flatnonzero(kept)] += np.linalg.solve(whitening[:, kept], point.T).T
        remainder[:, -1] += means[:, 0] + np.einsum("gi,gi->g", point, means[:, 1:])
        unmixing[:, 0] = np.column_stack([np.ones(count), point]) / np.sqrt(share)[:, None]
    return found._replace(
        slopes=means[:, first:] @ whitening,
        cancelled=np.ones_like(found.cancelled),
        interval_meat=None if wider is None else unmixing @ wider @ unmixing.mT,
    )
