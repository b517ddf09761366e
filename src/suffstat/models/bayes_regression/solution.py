"""Least squares from a summary. Every array has a leading axis of groups, of length 1 without.

With u a row's terms less their centre, the fitted value is the centre's target plus slopes · u.
Its variance is σ² (1 / the centre's weight + ‖whitening u‖²).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.linalg.cholesky import THIN, diagonal
from suffstat.linalg.least_squares import Elimination, eliminate
from suffstat.summaries.design_moments import DesignMoments
from suffstat.summaries.kernels.level_means import split_means
from suffstat.summaries.moments import Moments
from suffstat.summaries.subgroups import owners

# Weights are added up a row at a time for indicators, which leaves more rounding than a tile's
# sums do. A real difference between indicators is at least a row, and so is far larger.
_THIN_INDICATOR = 1e-10


def centres_of(moments: Moments) -> Array:
    """The weights and means, as `split_means` reads them."""
    parts = moments.n[..., None], moments.origin, moments.mean_minus(moments.origin)
    return np.concatenate(parts, axis=-1).reshape(-1, 1 + 2 * moments.dim)


class Sums(NamedTuple):
    """What least squares needs of a summary, for the chosen columns, the last being the target.

    centres: of each group, or of each absorbed level. Without an intercept, all zeros.
    scatter: about those centres.
    rows: the weight of each group. Faded rows count as the whole rows that they are worth.
    dof: the rows less the intercepts.
    worth: the factor that took the weights to `rows`.
    costs: the degrees of freedom that each term takes: 1, or less for a level that has faded away.
    """

    centres: Array
    scatter: Array
    rows: Array
    dof: Array
    worth: Array
    costs: Array | float = 1.0

    @classmethod
    def of(cls, summary: DesignMoments, chosen: Array, centred: bool) -> Sums:
        (moments, spare), levels = summary.moments.effective(), summary.levels
        if len(chosen) < moments.dim:
            moments, levels = moments.select(list(chosen)), levels and levels.over(chosen)
        rows = np.atleast_1d(moments.n)
        worth = rows / np.where(rows > 0, summary.n, 1.0)
        costs: Array | float = 1.0
        if summary.is_discounted:
            weights = moments.origin.reshape(len(rows), -1)[:, :-1] * rows[:, None]
            is_faded = (chosen[:-1] < summary.n_indicators) & is_worn(worth)[:, None]
            costs = np.where(is_faded, np.clip(weights, 0.0, 1.0), 1.0)
        if levels:
            if summary.is_discounted:
                # A level's mean takes σ² × its freshness from the scatter. It is never surer than
                # its own rows make it, though they may be fresher than the rest.
                levels = levels.faded(worth)
                levels.means[:, 0] /= np.maximum(levels.fresh, 1.0)
            taken = np.bincount(owners(levels.keys), levels.freshness, len(rows))
            return cls(levels.means, levels.within, rows, rows + spare - taken, worth, costs)
        centres = centres_of(moments) * centred
        scatter = moments.scatter if centred else moments.scatter_about(0.0)
        stack = scatter.reshape(len(rows), moments.dim, moments.dim)
        return cls(centres, stack, rows, rows + spare - centred, worth, costs)


def is_worn(worth: Array) -> Array:
    """Which groups have been discounted, given their `Sums.worth`."""
    return worth > 1 + 1e-9


class Solution(NamedTuple):
    """A posterior in centred form, with what its standard errors need.

    relations: (groups, p, p). Row j gives term j less its regression on the kept terms before it.
    scales: 1 / the length of that, or 0 for a term that is left out as collinear.
    squares, dof: σ² is estimated as squares / dof.
    cancelled: the largest factor by which a sum of squares fell, so the digits that were lost.
    meat: if the `errors` are not classical, the covariance of the scores of [1, u], whitened.
    interval_meat, error_dof: what intervals use in place of `meat` and `dof`.
    term_dof: or those of each of [intercept, terms], where they differ.
    penalty: the strength that ridge chose.
    """

    centres: Array
    relations: Array
    scales: Array
    slopes: Array
    squares: Array
    dof: Array
    cancelled: Array
    errors: str = "classical"
    meat: Array | None = None
    interval_meat: Array | None = None
    error_dof: Array | None = None
    term_dof: Array | None = None
    penalty: Array | None = None
    log_evidence: Array | None = None

    @classmethod
    def restored(cls, fields: dict[str, Any], summary: DesignMoments, size: int) -> Solution:
        """Of `size` terms. The fields may be from a file, and kernels trust their shapes."""
        groups = summary.n_groups
        centres = len(summary.levels.keys) if summary.levels else groups
        shapes = {
            "centres": (centres, 3 + 2 * size),
            "relations": (groups, size, size),
            **dict.fromkeys(["scales", "slopes"], (groups, size)),
            **dict.fromkeys(["squares", "dof"], (groups,)),
        }
        if any(np.shape(fields.get(name, ())) != shape for name, shape in shapes.items()):
            raise InputError("the fit kept with this model does not suit its terms; fit it again")
        return cls(**fields)

    @property
    def kept(self) -> Array:
        return self.scales > 0

    @property
    def whitening(self) -> Array:
        return self.relations * self.scales[..., None]

    @property
    def variance(self) -> Array:
        """Of the noise; NaN where no rows are left to measure it."""
        return self.squares / np.where(self.dof > 1e-9, self.dof, np.nan)

    @property
    def widest_meat(self) -> Array | None:
        """That of the intervals."""
        return self.meat if self.interval_meat is None else self.interval_meat

    @property
    def shares(self) -> Array:
        """The variance of each centre's target, in units of σ²."""
        weights = self.centres[:, 0]
        return 1 / np.where(weights > 0, weights, np.inf)

    def intercepts(self, groups: Array | slice = slice(None)) -> Array:
        """Of each centre, given the group that each is in."""
        _, origin, remainder = split_means(self.centres)
        slopes = self.slopes[groups]
        small = remainder[:, -1] - np.einsum("kj,kj->k", slopes, remainder[:, :-1])
        return (origin[:, -1] - np.einsum("kj,kj->k", slopes, origin[:, :-1])) + small

    def loadings(self, absorbs: bool) -> Array:
        """B, such that the covariance of [intercept, slopes] is B meat Bᵀ, or σ² B Bᵀ."""
        (groups, size), whitening = self.slopes.shape, self.whitening
        found = np.zeros((groups, 1 + size, 1 + size))
        found[:, 1:, 1:] = whitening.mT
        if not absorbs:
            _, origin, remainder = split_means(self.centres)
            found[:, 0, 0] = np.sqrt(self.shares)
            found[:, 0, 1:] = -np.einsum("gij,gj->gi", whitening, (origin + remainder)[:, :-1])
        return found

    def of_groups(self, groups: Array, centres: Array) -> Solution:
        """Of the groups at these positions, whose centres are at those."""
        fields: dict[str, Any] = {
            name: x[centres if name == "centres" else groups] if isinstance(x, np.ndarray) else x
            for name, x in self._asdict().items()
        }
        return Solution(**fields)


def thinness(n_indicators: int, dim: int) -> Array:
    return np.where(np.arange(dim) < n_indicators, _THIN_INDICATOR, THIN)


def solved(sums: Sums, found: Elimination, flat: bool = True) -> Solution:
    """With a `flat` prior, each slope takes a degree of freedom."""
    kept = found.kept[:, :-1]
    scales = 1 / np.sqrt(np.where(kept, found.residuals[:, :-1], np.inf))
    dof = sums.dof - flat * (kept * sums.costs).sum(axis=1)
    cancelled = found.magnitudes / np.maximum(found.residuals, 1e-17 * found.magnitudes + 5e-324)
    cancelled[dof <= 0] = 1.0  # Too few rows explain everything, and no second pass would help.
    return Solution(
        sums.centres,
        found.relations[:, :-1, :-1],
        scales,
        0.0 - found.relations[:, -1, :-1],
        np.where(dof > 1e-9, found.residuals[:, -1], 0.0),
        dof,
        cancelled,
    )


def least_squares(sums: Sums, n_indicators: int, floors: Array | None = None) -> Solution:
    """The posterior under the prior 1/σ², flat in the coefficients."""
    thin = thinness(n_indicators, sums.scatter.shape[-1])
    return solved(sums, eliminate(sums.scatter, thin, floors))


def residual_squares(sums: Sums, solution: Solution, absorbs: bool) -> Array:
    """Σ w (y − fitted)², for a solution that need not be that of least squares."""
    weights = np.column_stack([-solution.slopes, np.ones(len(sums.rows))])
    squares = np.einsum("gi,gij,gj->g", weights, sums.scatter, weights)
    if not absorbs:
        count, origin, remainder = split_means(sums.centres)
        _, own_origin, own_remainder = split_means(solution.centres)
        steps = (origin - own_origin) + (remainder - own_remainder)
        squares = squares + count * np.einsum("gi,gi->g", weights, steps) ** 2
    return np.maximum(squares, 0.0)


def spreads(sums: Sums) -> Array:
    """The length of each centred column."""
    return np.sqrt(diagonal(sums.scatter))
