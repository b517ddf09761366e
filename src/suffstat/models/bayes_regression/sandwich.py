"""Standard errors that do not assume independent noise of one variance: White's, and by cluster."""

import numpy as np

from suffstat._types import Array
from suffstat.keys.codes import encode_rows
from suffstat.linalg.cholesky import diagonal
from suffstat.linalg.least_squares import times
from suffstat.models.bayes_regression.solution import Solution, Sums, is_worn
from suffstat.models.bayes_regression.terms import BASE, Terms
from suffstat.runtime.compiling import frozen
from suffstat.summaries.design_moments import DesignMoments
from suffstat.summaries.kernels.level_means import split_means, subtract_means
from suffstat.summaries.moments import Moments
from suffstat.summaries.subgroups import GROUP, numbered, owners

CLASSICAL, ROBUST, CLUSTERED = "classical", "robust", "clustered"


def whitened_products(
    weight: Array, steps: Array, scatter: Array, shares: Array, whitening: Array
) -> Array:
    """Σ w v vᵀ for v = [√share, whitening u], from the weight, mean and scatter of the u."""
    means = np.column_stack([np.sqrt(shares), np.einsum("gij,gj->gi", whitening, steps)])
    products = weight[:, None, None] * means[:, :, None] * means[:, None, :]
    products[:, 1:, 1:] += whitening @ scatter @ whitening.mT
    return products


def group_shares(solution: Solution, absorbs: bool) -> Array:
    """Absorbed levels leave a group no intercept of its own."""
    return np.zeros(len(solution.dof)) if absorbs else solution.shares


def prior_part(sums: Sums, solution: Solution, absorbs: bool) -> Array:
    """What a prior adds to the meat: σ² times the share of the precision that is not the data's."""
    steps = np.zeros(solution.slopes.shape)
    if not absorbs:
        (_, origin, remainder), (_, own, rest) = map(split_means, (sums.centres, solution.centres))
        steps = ((origin - own) + (remainder - rest))[:, :-1]
    shares, scatter = group_shares(solution, absorbs), sums.scatter[:, :-1, :-1]
    data = whitened_products(sums.rows, steps, scatter, shares, solution.whitening)
    return np.nan_to_num(solution.variance)[:, None, None] * (np.eye(data.shape[-1]) - data)


def cluster_meat(summary: DesignMoments, chosen: Array, solution: Solution) -> Array:
    """Σ s sᵀ over the clusters, where s = Σ w e [√share, whitening u] over a cluster's rows."""
    from suffstat.keys.matching import find

    assert summary.clusters is not None
    keys, parts, levels = summary.clusters.keys, summary.clusters.moments, summary.levels
    groups = owners(keys)
    centres = find(keys[:, :2], levels.keys) if levels else groups
    steps = np.empty((len(keys), len(chosen)))
    origin = frozen(np.ascontiguousarray(parts.origin[:, chosen]))
    subtract_means(
        origin, centres.astype(np.intp), frozen(np.ascontiguousarray(solution.centres)), steps
    )
    steps += parts.mean_minus(parts.origin)[:, chosen]
    weights = np.zeros((len(keys), parts.dim))
    weights[:, chosen[:-1]], weights[:, -1] = -solution.slopes[groups], 1.0
    totals = parts.n * np.einsum("cj,cj->c", weights[:, chosen], steps)
    scores = np.einsum("cij,cj->ci", parts.scatter, weights)[:, chosen] + totals[:, None] * steps
    shares = group_shares(solution, bool(levels))[groups]
    scores = np.column_stack(
        [np.sqrt(shares) * totals, times(solution.whitening, groups, scores[:, :-1])]
    )
    if levels:  # A cluster comes in a part for each level that it meets.
        codes = encode_rows({name: keys.get_column(name) for name in (GROUP, "cluster")})
        at, groups = codes.positions(), owners(codes.labels)
        scores = np.column_stack([np.bincount(at, x, len(groups)) for x in scores.T])
    count = summary.n_groups
    found = Moments.gather(frozen(scores), None, numbered(groups, count) if count > 1 else None)
    return found.scatter_about(0.0).reshape(count, len(chosen), len(chosen))


def _rest_on_one_cluster(summary: DesignMoments, terms: Terms, at: Array, groups: Array) -> Array:
    """For each group, which of [intercept, terms] compare rows that all lie in one cluster: those
    of a level, or of one side of a column of 0 and 1. Their residuals sum to 0, hiding the noise.

    at, groups: the cluster of each of the summary's parts, and the group of each cluster.
    """
    assert summary.clusters is not None
    parts = summary.clusters.moments
    varies = diagonal(parts.scatter) > 0

    def alone(column: int, usual: int) -> Array:
        differs = np.zeros(len(groups), dtype=bool)
        differs[at[varies[:, column] | (parts.origin[:, column] != usual)]] = True
        return np.bincount(groups[differs], minlength=summary.n_groups) == 1

    found = np.zeros((summary.n_groups, 1 + terms.size), dtype=bool)
    for term, column in enumerate(terms.chosen[:-1], 1):
        found[:, term] = alone(column, 0)
        if terms.centred and column >= summary.n_indicators:
            found[:, [0, term]] |= alone(column, 1)[:, None]
    for start, stop in zip(terms.spans, terms.spans[1:], strict=False):
        columns = terms.columns[start:stop]
        for base in np.flatnonzero(columns == BASE):
            found[:, np.r_[0, 1 + columns[columns >= 0]]] |= alone(start + base, 0)[:, None]
    return found


def clustered(
    summary: DesignMoments, terms: Terms, sums: Sums, solution: Solution, meat: Array
) -> Solution:
    """With the usual factor c/(c − 1) × (n − 1)/(n − k), and c − 1 degrees of freedom.

    Absorbed levels that each lie within one cluster count as one among the k, not as many.
    After a discount, clusters count by their weights (Kish), so that faded ones drop out.
    """
    assert summary.clusters is not None
    keys, dof, count = summary.clusters.keys, solution.dof, summary.n_groups
    at, groups, weights = np.arange(len(keys)), owners(keys), summary.clusters.moments.n
    if summary.levels:
        levels = np.bincount(owners(summary.levels.keys), minlength=count)
        is_nested = np.bincount(groups, minlength=count) == levels
        dof = np.where(is_nested, dof + (sums.rows - sums.dof) - 1, dof)
        codes = encode_rows({name: keys.get_column(name) for name in (GROUP, "cluster")})
        used, at = np.unique(codes.positions(), return_inverse=True)
        groups, weights = owners(codes.labels)[used], np.bincount(at, weights)
    clusters = np.bincount(groups, minlength=count)
    if summary.is_discounted:
        totals, squares = (np.bincount(groups, x, count) for x in (weights, weights**2))
        effective = totals**2 / np.where(squares > 0, squares, 1.0)
        clusters = np.where(is_worn(sums.worth) & (clusters > 1), effective, clusters)
    enough = (clusters > 1) & (solution.dof > 1e-9)
    factor = clusters * (sums.rows - 1) / np.where(enough, (clusters - 1) * dof, np.inf)
    meat = meat * (factor * sums.worth**2)[:, None, None]
    dof, is_alone = (clusters - 1.0) * enough, _rest_on_one_cluster(summary, terms, at, groups)
    term_dof = dof[:, None] * ~is_alone if is_alone.any() else None
    return solution._replace(errors=CLUSTERED, meat=meat, error_dof=dof, term_dof=term_dof)
