"""The mean and covariance that make the cells that are there most likely.

Each pass replaces a gap by its mean given the rest of its row, and adds its covariance to the
scatter (Dempster, Laird and Rubin, 1977). The result is a summary like any other. The work is done
in units of each column's sd about its mean, so neither offsets nor units matter.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.errors import ConvergenceWarning, InputError, SkippedRowsWarning, warn
from suffstat.keys.codes import Codes
from suffstat.linalg.cholesky import diagonal, outer
from suffstat.linalg.imputation import THINNEST, Extras, fill, from_eigen
from suffstat.models.core.incomplete.fixed_point import Settled, Step, settle, warn_unsettled
from suffstat.models.core.incomplete.incomplete_rows import Block, IncompleteRows, column_moments
from suffstat.runtime.compiling import frozen, kernel
from suffstat.runtime.threads import one_blas_thread
from suffstat.special.log_gamma import LOG_2PI
from suffstat.summaries.kernels.states import MISSING, split_state
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import Name

_COLLAPSED = 1e-7  # A variance, in units of the columns' own, that may be on its way to 0.
_TOLERANCE = 1e-10
_EPSILON = float(np.finfo(np.float64).eps)


def _moments(values: Array, block: Block, groups: int) -> Moments:
    """With an axis for the groups, even if there is one. The values are within a few sds of 0."""
    weights = None if (block.weights == 1).all() else block.weights
    if groups > 1:
        return Moments.gather(
            frozen(values), weights, Codes(frozen(block.groups), 0, range(groups))
        )
    n = block.weights.sum(keepdims=True)
    mean = block.weights @ values / (n[0] or 1.0)
    rooted = values if weights is None else values * np.sqrt(weights)[:, None]
    return Moments.from_scatter(n, mean[None], rooted.T @ rooted - n * outer(mean))


def _with_group_axis(summary: Moments) -> Moments:
    return summary if summary.batch_shape else Moments(summary.stored()["state"][None])


class Survey(NamedTuple):
    """What is there in the rows with gaps."""

    rows: Array  # (g,): their number, whatever their weights.
    weight: Array
    together: Array  # (g, d, d): the weight of those that have both columns.
    columns: Moments  # As from `column_moments`.


def _survey(groups: int, block: Block) -> Survey:
    seen = _moments(1.0 - np.isnan(block.values), block, groups)
    return Survey(
        np.bincount(block.groups, minlength=groups),
        seen.n,
        seen.scatter + seen.n[:, None, None] * outer(seen.origin),
        column_moments(block, groups),
    )


class _Normal(NamedTuple):
    """The groups that a pass is for, and their present estimates."""

    places: Array  # Of each of all the groups, its position among these, or −1.
    origins: Array
    scales: Array
    means: Array
    precisions: Array


class _Expected(NamedTuple):
    """Sums over filled rows."""

    moments: Moments
    spreads: Array  # The gaps' covariances, in the lower triangle.
    log_determinants: Array


@kernel
def _standardized(values: Array, groups: Array, origins: Array, factors: Array) -> Array:
    out = np.empty(values.shape)
    for i in range(len(values)):
        origin, factor = origins[groups[i]], factors[groups[i]]
        for j in range(values.shape[1]):
            out[i, j] = (values[i, j] - origin[j]) * factor[j]
    return out


def _expect(normal: _Normal, block: Block) -> _Expected:
    block, groups = block._replace(groups=normal.places[block.groups]), len(normal.means)
    if groups < len(normal.places):
        block = block.at(block.groups >= 0)
    rows = _standardized(block.values, block.groups, normal.origins, 1 / normal.scales)
    logs, spreads = np.zeros(len(rows)), np.zeros(normal.precisions.shape)
    extras = Extras(logs, spreads=spreads, weights=np.array(block.weights))
    fill(rows, normal.means, normal.precisions, block.groups, extras)
    sums = np.bincount(block.groups, logs * block.weights, minlength=groups)
    return _Expected(_moments(rows, block, groups), spreads, sums)


def _count_constraints(places: Array, involved: Array, planes: Array, block: Block) -> list[Array]:
    """How many times the rows put a group's planes to the test. Each gap in them spares one."""
    block = block.at(places[block.groups] >= 0)
    at = places[block.groups]
    tests = np.maximum(planes[at] - (np.isnan(block.values) & involved[at]).sum(axis=1), 0)
    return [np.bincount(at, tests, minlength=len(planes))]


class _Estimate(NamedTuple):
    """What a pass gives, with a row for each of its groups."""

    n: Array
    mean: Array
    cov: Array
    values: Array  # The covariance's eigenvalues, least first; 1 for a constant column.
    vectors: Array
    log_likelihood: Array  # Of the point that the pass started from.
    rounding: Array  # The relative error of working with that point's precision.


class NormalEM:
    """The fit of each group, from the summary of its `complete` rows and its other `rows`."""

    def __init__(self, complete: Moments, rows: IncompleteRows) -> None:
        self._grouped, self._rows = bool(complete.batch_shape), rows
        self._complete = whole = _with_group_axis(complete)
        (groups,), dim = whole.batch_shape, whole.dim
        self.survey = survey = Survey(*rows.total(partial(_survey, groups), whole.size))
        columns = survey.columns + Moments.from_scatter(
            np.repeat(whole.n, dim), whole.origin.reshape(-1, 1), diagonal(whole.scatter).ravel()
        )
        self.counts = columns.n.reshape(groups, dim)  # Of each column's values.
        self.together = survey.together + whole.n[:, None, None]
        self._origins, squares = columns.origin.reshape(-1, dim), columns.scatter.reshape(-1, dim)
        # The weight of one row, which is less than 1 if the weights are shares.
        self._row = np.minimum(np.where(survey.rows, survey.weight, 1) / survey.rows.clip(1), 1.0)
        self._varies, self._prior_rows = squares > 0, np.zeros(groups)
        self._scales = np.sqrt(
            np.divide(squares, self.counts, np.ones_like(squares), where=squares > 0)
        )

    def _faults(self) -> tuple[Array, Array, Array]:
        """The empty columns, the pairs never seen together, and the columns with too few values."""
        most = self.counts.max(axis=1, keepdims=True)
        apart = (self.together <= 1e-12 * most[:, None]) & outer(self._varies)
        # With no more values than coefficients, the other columns predict a column exactly.
        few = self.counts <= (self._varies.sum(axis=1) * self._row)[:, None]
        has_gaps = self.counts < (self._complete.n + self.survey.weight)[:, None] * (1 - 1e-12)
        return self.counts == 0, apart, few & has_gaps

    def _check(self, names: list[Name], advice: str | None) -> None:
        empty, apart, few = (found[0] for found in self._faults())
        for j in np.flatnonzero(empty):
            raise InputError(f"column {names[j]!r} has no values; leave it out")
        for j, k in np.argwhere(apart):
            raise InputError(
                f"no row has both {names[j]!r} and {names[k]!r}, so nothing shows their "
                "covariance; leave one out"
            )
        for j in np.flatnonzero(few & bool(advice)):
            count = round(self.counts[0, j] / self._row[0])
            raise InputError(
                f"column {names[j]!r} has {count:,} value{'s' * (count != 1)}, too few "
                f"to show its covariance with {len(names) - 1:,} other columns; "
                f"leave it out, or {advice}"
            )

    def _places(self, which: Array) -> Array:
        places = np.full(len(self.counts), -1)
        places[which] = range(len(which))
        return places

    def _expected(self, points: Array, which: Array) -> _Estimate:
        """One pass. A point is a mean and the logarithm of a covariance, so every one is valid."""
        dim, varies = self._complete.dim, self._varies[which]
        prior = (self._prior_rows * self._row)[which]
        origins, scales, both = self._origins[which], self._scales[which], outer(varies)
        logs, vectors = np.linalg.eigh(points[:, dim:].reshape(-1, dim, dim) * both)
        logs, means = np.maximum(logs, np.log(THINNEST)), points[:, :dim] * varies
        precisions = np.where(both, from_eigen(np.exp(-logs), vectors), np.eye(dim))
        normal = _Normal(self._places(which), origins, scales, means, precisions)
        whole = self._complete[which]
        found = _Expected(*self._rows.total(partial(_expect, normal), whole.size))
        shift = np.where(whole.n[:, None] > 0, whole.mean_minus(origins) / scales, 0.0)
        data = found.moments + Moments.from_scatter(whole.n, shift, whole.scatter / outer(scales))
        ridge = prior[:, None, None] * np.eye(dim) * both
        deviance = (
            (self.counts[which] * varies * (LOG_2PI + 2 * np.log(scales))).sum(axis=1)
            + (data.n + prior) * logs.sum(axis=1)
            + found.log_determinants
            + (precisions * (data.scatter_about(means) + ridge)).sum(axis=(1, 2))
        )
        spreads = (found.spreads + np.tril(found.spreads, -1).mT) * both
        cov = (data.scatter + spreads + ridge) / (data.n + prior)[:, None, None]
        values, vectors = np.linalg.eigh(np.where(both, cov, np.eye(dim)))
        rounding = _EPSILON * values[:, -1] / np.exp(logs[:, 0])
        return _Estimate(data.n, data.origin, cov, values, vectors, -deviance / 2, rounding)

    def _step(self, chosen: Array, points: Array, rows: Array) -> Step:
        n, mean, _, values, vectors, likelihood, rounding = self._expected(points, chosen[rows])
        logarithm = from_eigen(np.log(np.maximum(values, THINNEST)), vectors)
        image = np.hstack([mean, logarithm.reshape(len(n), -1)])
        slack = n * rounding + 16 * _EPSILON * np.abs(likelihood)
        return Step(image, likelihood, slack, _TOLERANCE + 4 * rounding)

    def _fit(self, chosen: Array) -> tuple[_Estimate, Settled]:
        dim = self._complete.dim
        settled = settle(partial(self._step, chosen), np.zeros((len(chosen), dim * (dim + 1))))
        return self._expected(settled.points, chosen), settled

    def _has_collapsed(self, chosen: Array, found: _Estimate, settled: Settled) -> Array:
        """Which fits are heading for a singular covariance that the rows do not bear out.

        With few complete rows, some plane passes through them all, and the likelihood grows without
        bound toward it. A real relation, such as a total, is met by more cells than it could fit.
        """
        complete = (self._complete.n / self._row)[chosen]
        at_risk = complete <= self._varies[chosen].sum(axis=1)
        is_thin = found.values < _COLLAPSED
        collapsed, planes = at_risk & (settled.moves > 0), is_thin.sum(axis=1)
        if (doubtful := at_risk & (planes > 0)).any():
            involved = diagonal(from_eigen(1.0 * is_thin, found.vectors)) > 1e-5
            counting = partial(_count_constraints, self._places(chosen), involved, planes)
            (met,) = self._rows.total(counting, involved.size)
            free = planes * (involved.sum(axis=1) - planes + 1)
            collapsed |= doubtful & (met + planes * complete <= 2 * free)
        return collapsed

    def run(self, names: list[Name], advice: str | None) -> tuple[Moments, list[float]]:
        """The summary, and the log-likelihood after each pass.

        Without groups, estimates that the cells cannot settle are an error. A group like that keeps
        only its complete rows. `advice` ends the error for too few values. Without it, the caller
        shrinks the result, so a prior may make up for those, and need not be remarked on.
        """
        if not self._grouped:
            self._check(names, advice)
        empty, apart, few = self._faults()
        has_gaps, state = self.survey.rows > 0, self._complete.stored()["state"].copy()
        failed = (empty | apart.any(axis=1) | few & bool(advice)).any(axis=1) & has_gaps
        if count := int(failed.sum()):
            warn(
                f"skipped {self.survey.rows[failed].sum():,} rows with gaps, in {count:,} "
                f"group{'s' * (count > 1)} with too few values to show a covariance",
                SkippedRowsWarning,
            )
        history: list[float] = []
        if len(chosen := np.flatnonzero(has_gaps & ~failed)):
            self._prior_rows[few.any(axis=1)] = 1.0
            with one_blas_thread:
                found, history = self._fit_or_steady(chosen, bool(advice))
            skipped = state[chosen, MISSING] - self.survey.rows[chosen]
            state[chosen] = self._states(chosen, found)
            state[chosen, MISSING] = skipped
        return Moments(state if self._grouped else state[0]), history

    def _fit_or_steady(self, chosen: Array, remark: bool) -> tuple[_Estimate, list[float]]:
        """Where the likelihood has no maximum, fit again with a ridge prior (Schafer, 1997)."""
        found, settled = self._fit(chosen)
        moves, history = settled.moves, settled.history
        if (again := self._has_collapsed(chosen, found, settled)).any():
            self._prior_rows[chosen[again]] = 1.0
            steadied, settled = self._fit(chosen[again])
            history = [x + float(found.log_likelihood[~again].sum()) for x in settled.history]
            found = _Estimate(*map(np.array, found))  # Copies, which can be written to.
            for whole, part in zip(found, steadied, strict=True):
                whole[again] = part
            moves[again] = settled.moves
            if remark:
                where = f" in {again.sum():,} of the groups" * self._grouped
                warn(
                    f"so few rows are complete that the likelihood has no maximum{where}; a prior "
                    "worth one row of uncorrelated columns was added, to give it one",
                    ConvergenceWarning,
                )
        warn_unsettled(moves)
        return found, history

    def _states(self, which: Array, found: _Estimate) -> Array:
        """In the data's units. A variance that only the floor held up is 0."""
        n, mean, cov, values, vectors, *_ = found
        cov = cov - from_eigen(np.where(values < THINNEST, values, 0.0), vectors)
        origins, scales = self._origins[which], self._scales[which]
        scatter = (cov + cov.mT) / 2 * outer(scales * self._varies[which]) * n[:, None, None]
        shift = mean * scales
        states = Moments.from_scatter(n, origins + shift, scatter).stored()["state"].copy()
        rounded, remainders, _ = split_state(states, mean.shape[1])
        remainders[:] = shift - (rounded - origins)
        return states
