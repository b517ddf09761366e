"""A weighted sum of multivariate Normals: a mixture's components, or a classifier's classes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import log_softmax

from suffstat._types import Array, Seed
from suffstat.errors import overflow
from suffstat.linalg import component_tiles as tiles
from suffstat.linalg.affine import Affine
from suffstat.linalg.cholesky import Cholesky, diagonal
from suffstat.linalg.component_tiles import Metric
from suffstat.runtime.arguments import generator, whole
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import checked_weights, refuse_infinite, screen
from suffstat.runtime.threads import run, slices
from suffstat.special.draws import draw_positions, fill_normal
from suffstat.special.log_gamma import LOG_2PI
from suffstat.summaries.kernels.dispatch import chunks

Covariance: TypeAlias = Literal["full", "shared", "diagonal"]
_BLOCK_CELLS = 1 << 18
_TASK_STEPS = 1 << 22  # About so many multiplications are worth a thread's while.
_NO_MATRICES, _NO_SCALES = np.empty((0, 0, 0)), np.empty((0, 0))


def _padded(array: Array, axes: int) -> Array:
    """A copy whose last `axes` are filled up to fours with zeros."""
    padded = np.zeros((*array.shape[:-axes], *(x + -x % 4 for x in array.shape[-axes:])))
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _as_float64(block: Array) -> Array:
    """Beside the work on a block this costs little, and it spares compiling for each type."""
    return frozen(block.astype(np.float64, copy=False))


@dataclass(frozen=True)
class Expected:
    """What a pass finds: each component's share of the rows, as moments about its mean."""

    log_likelihood: float
    counts: Array  # (k,)
    sums: Array  # (k, d)
    products: Array  # (k, d, d), or their diagonals (k, d).

    def __add__(self, other: Expected) -> Expected:
        return Expected(*map(add, vars(self).values(), vars(other).values()))


class NormalMixture:
    """p(x) = Σ weights[k] Normal(x; centre + offsets[k], covariances[k]), unchecked.

    covariances: (k, d, d); or (1, d, d) if they share one; or (k, d) if they are diagonal. A column
        whose variance is 0 must be so in every component, and is left out of every score.
    """

    def __init__(self, weights: Array, centre: Array, offsets: Array, covariances: Array) -> None:
        self.weights, self.centre, self.offsets = weights, centre, offsets
        self.covariances, self.is_diagonal = covariances, covariances.ndim == 2
        self.count, self.dim = offsets.shape
        self.variances = covariances if self.is_diagonal else diagonal(covariances)
        self.varying = self.variances[0] != 0
        self.rank = int(np.count_nonzero(self.varying))

    @property
    def means(self) -> Array:
        """Shape (k, d)."""
        return self.centre + self.offsets

    def moved(self, offsets: Array) -> NormalMixture:
        """Equally likely components at these `offsets`, all with this one's first covariance."""
        count = len(offsets)
        first = np.zeros(count if self.is_diagonal else 1, dtype=np.intp)
        moved = NormalMixture(
            np.full(count, 1 / count), self.centre, offsets, self.covariances[first]
        )
        moved.whitening = self.whitening[0][first], self.whitening[1][first]
        return moved

    @cached_property
    def whitening(self) -> tuple[Array, Array]:
        """The inverse Cholesky factors (or 1/sd), and the log determinants. NaN if singular."""
        if self.is_diagonal:
            with np.errstate(invalid="ignore", divide="ignore"):
                variances = self.covariances + ~self.varying
                return self.varying / np.sqrt(variances), np.log(variances).sum(axis=1)
        if self.rank == self.dim:
            factor = Cholesky(self.covariances, thin=0.0)
            return factor.inverse, factor.log_determinant
        factor = Cholesky(self.covariances + np.diag(~self.varying), thin=0.0)
        return factor.inverse * self.varying, factor.log_determinant

    @cached_property
    def _metric(self) -> Metric:
        inverse, log_determinants = self.whitening
        peaks = np.log(self.weights) - (self.rank * LOG_2PI + log_determinants) / 2
        centre = np.array(self.centre)
        if self.is_diagonal:
            scales, images = map(np.ascontiguousarray, (inverse, inverse * self.offsets))
            return Metric(centre, _NO_MATRICES, scales, images, peaks, False)
        images = _padded((inverse @ self.offsets[..., None])[..., 0], 1)
        return Metric(centre, _padded(inverse, 2), _NO_SCALES, images, peaks, True)

    @cached_property
    def _contrast(self) -> Metric:
        """Under a shared covariance, only the directions in which the means differ matter."""
        metric, inverse = self._metric, self.whitening[0]
        if len(metric.matrices) != 1 or 2 * self.count > self.dim + 4:
            return metric
        images = metric.images[:, : self.dim]
        basis = np.linalg.qr((images - images[-1]).T)[0]
        return metric._replace(
            matrices=_padded(basis.T @ inverse, 2),
            images=_padded(images @ basis, 1),
            is_triangular=False,
        )

    def discriminants(self) -> tuple[Array, Array]:
        """Fisher's axes (d, r), r < k, and the variance of the means along each, largest first.

        Along each, the weighted mean of the covariances is 1, and the largest loading is positive.
        """
        within = self.covariances
        within = within if len(within) == 1 else np.tensordot(self.weights, within, 1)[None]
        pooled = NormalMixture(np.ones(1), self.centre, self.offsets[:1], within)
        inverse, offsets = pooled.whitening[0][0], self.offsets - self.weights @ self.offsets
        white = offsets * inverse if self.is_diagonal else offsets @ inverse.T
        _, lengths, rows = np.linalg.svd(
            white * np.sqrt(self.weights)[:, None], full_matrices=False
        )
        count = min(self.count - 1, self.rank)
        axes = rows[:count] * inverse if self.is_diagonal else rows[:count] @ inverse
        largest = np.abs(axes * np.sqrt(pooled.variances)).argmax(axis=1)
        return axes.T * np.where(axes[range(count), largest] < 0, -1, 1), lengths[:count] ** 2

    @property
    def _task_rows(self) -> int:
        steps = self.count * (32 + self.dim * (4 if self.is_diagonal else self.dim))
        return max(_TASK_STEPS // steps, 1024)

    def _scores(self, values: Array, metric: Metric, what: int) -> tuple[Array, Array]:
        """The scores, and the positions of the rows that have a gap, whose scores are NaN."""
        out = np.empty((len(values), self.count if what < tiles.LIKELIEST else 1))

        def work(rows: slice) -> Array:
            tiles.score_rows(_as_float64(values[rows]), metric, what, out[rows])
            return rows.start + np.flatnonzero(~np.isfinite(out[rows, 0]))

        blocks = slices(len(values), max(self._task_rows, _BLOCK_CELLS // (self.dim + self.count)))
        lacking = np.concatenate(run(work, blocks or [slice(0, 0)]))
        if len(lacking):
            refuse_infinite(values, out[:, 0])
            for some in slices(len(lacking), _BLOCK_CELLS // self.dim):
                if not np.isnan(values[lacking[some]]).any(axis=1).all():
                    raise overflow()
        return out, lacking

    def squared_distances(self, values: Array) -> Array:
        """The squared Mahalanobis distance of rows (n, d) from each component, (n, k)."""
        return self._scores(values, self._metric, tiles.SQUARED_DISTANCE)[0]

    def log_pdf(self, values: Array) -> Array:
        """The log density of rows (n, d)."""
        return self._scores(values, self._metric, tiles.LOG_DENSITY)[0][:, 0]

    def memberships(self, values: Array, what: int) -> Array:
        """PROBABILITY or LOG_PROBABILITY (n, k), or LIKELIEST (n, 1), from the cells present."""
        out, gappy = self._scores(values, self._contrast, what)
        for some in slices(len(gappy), _BLOCK_CELLS // (self.dim + self.count)):
            logs = log_softmax(self._marginal_log_joint(values[gappy[some]]), axis=1)
            if what == tiles.LIKELIEST:
                logs = logs.argmax(axis=1, keepdims=True)
            out[gappy[some]] = np.exp(logs) if what == tiles.PROBABILITY else logs
        return out.astype(np.int64) if what == tiles.LIKELIEST else out

    def _marginal_log_joint(self, values: Array) -> Array:
        """Up to a constant, log wₖ p(the cells present | k), for rows with gaps.

        With precision P, deviations v that are 0 in the gaps g, and u = Pv, the squared distance
        is vᵀu − u[g]ᵀ P[g, g]⁻¹ u[g], and the log determinant grows by ln|P[g, g]|.
        """
        gaps, centred = np.isnan(values), values - self.centre
        logs, (inverses, _) = np.empty((len(values), self.count)), self.whitening
        relevant = gaps & self.varying
        counts = relevant.sum(axis=1)
        for k in range(self.count):
            deviations = np.where(gaps, 0.0, centred - self.offsets[k])
            inverse = inverses[k % len(inverses)]
            if self.is_diagonal:
                misfit = ((deviations * inverse) ** 2).sum(axis=1)
                misfit += 2 * relevant @ np.log(inverse + ~self.varying)
            else:
                precision = inverse.T @ inverse
                pulls = deviations @ precision
                misfit = np.vecdot(pulls, deviations)
                for size in np.unique(counts[counts > 0]):
                    alike = np.flatnonzero(counts == size)
                    for rows in (alike[x] for x in slices(len(alike), _BLOCK_CELLS // size**2)):
                        at = np.nonzero(relevant[rows])[1].reshape(-1, size)
                        factor = Cholesky(precision[at[:, :, None], at[:, None, :]], thin=0.0)
                        explained = factor.quadratic(pulls[rows[:, None], at])
                        misfit[rows] += factor.log_determinant - explained
            logs[:, k] = self._metric.log_peaks[k] - misfit / 2
        return logs

    def expected(self, values: Array, weights: Array | None, squares_only: bool) -> Expected:
        """The E step of EM over rows (n, d). Those with a gap are skipped."""
        metric, dim, offsets = self._metric, self.dim, np.ascontiguousarray(self.offsets)
        shape = (self.count, 1, dim) if squares_only else (self.count, *[dim + -dim % 4] * 2)

        step = max(4 * _BLOCK_CELLS // (dim + 4), 1024)

        def gathered(block: Array, each: Array) -> Expected:
            found = np.zeros(self.count), np.zeros((self.count, dim)), np.zeros(shape)
            return Expected(tiles.add_expected(block, each, metric, offsets, *found), *found)

        def work(rows: slice) -> Expected:
            block, given = _as_float64(values[rows]), checked_weights(weights, rows)
            if np.isfinite((found := gathered(block, given)).log_likelihood):
                return found
            return gathered(block, screen(block, given, rows.start, None)[0])

        def in_blocks(task: slice) -> Expected:
            return reduce(add, map(work, slices(task.stop, step, task.start)))

        tasks = chunks(len(values), self._task_rows, shape[0] * shape[1] * shape[2])
        total = reduce(add, run(in_blocks, tasks))
        if squares_only:
            products = total.products[:, 0]
        else:
            lower = total.products[:, :dim, :dim]
            products = np.where(np.tri(dim, dtype=bool), lower, lower.mT)
        return Expected(total.log_likelihood, total.counts, total.sums, products)

    def sample(self, n: int, rng: Seed = None) -> Array:
        """`n` rows (n, d), in no order, from the seed or Generator `rng`."""
        source = generator(rng)
        chosen = draw_positions(source, np.cumsum(self.weights)[None], whole(n, "n"))[:, 0]
        rows, means = fill_normal(source, np.empty((n, self.dim))), self.means
        if self.is_diagonal:
            rows *= np.sqrt(self.covariances)[chosen]
            return np.add(rows, means[chosen], out=rows)
        lower = Cholesky(self.covariances + np.diag(~self.varying), thin=0.0).lower * self.varying
        for k, mean in enumerate(means):
            at = np.flatnonzero(chosen == k)
            rows[at] = Affine(lower[k % len(lower)], shift=mean)(rows[at])
        return rows
