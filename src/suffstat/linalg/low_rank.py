"""The Normal of probabilistic PCA, worked with through its few components and never as d × d."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.linalg.affine import Affine
from suffstat.linalg.cholesky import diagonal
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import NO_WEIGHTS, screen
from suffstat.runtime.threads import run_blas, slices

_BLOCK_CELLS = 1 << 17
_WIDEST_TRIANGLE = 384
_LOG_2PI = float(np.log(2 * np.pi))


class Factors(NamedTuple):
    """What the cells that each row has say of its hidden z, where row = z loadings + noise."""

    means: Array  # (n, k)
    roots: Array  # (n, k, k): each times its transpose is the covariance.
    log_densities: Array  # (n,): of those cells.


def factors_given(loadings: Array, noise: float, rows: Array, seen: Array) -> Factors:
    """For `loadings` (k, d), and centred `rows` that are 0 wherever they were not `seen`."""
    count = len(loadings)
    information = np.empty((len(rows), count, count))
    for some in slices(len(rows), _BLOCK_CELLS // loadings.size):
        used = (loadings * seen[some, None]).reshape(-1, loadings.shape[1])
        information[some] = (used @ loadings.T).reshape(-1, count, count)
    # By the Cholesky factor: a thin noise would magnify the rounding of the whole inverse.
    lower = np.linalg.cholesky(information / noise + np.eye(count))
    roots = np.linalg.inv(lower).mT
    means = (roots @ (roots.mT @ (rows @ loadings.T / noise)[:, :, None]))[:, :, 0]
    rest = rows - means @ loadings * seen
    squares = np.vecdot(rest, rest) / noise + np.vecdot(means, means)
    constants = seen.sum(axis=1) * (_LOG_2PI + np.log(noise)) + 2 * np.log(diagonal(lower)).sum(1)
    return Factors(means, roots, -(constants + squares) / 2)


class LowRank:
    """Of (x − mean) / scale: `variances` along the orthonormal `components`, `noise` elsewhere."""

    def __init__(
        self, mean: Array, scale: Array, components: Array, variances: Array, noise: float
    ) -> None:
        self.mean, self.scale, self.components, self.noise = mean, scale, components, noise
        self.variances = np.maximum(variances, noise)
        self.count, self.dim = components.shape
        self.full_rank = bool(noise > 0 or (self.count == self.dim and variances.all()))

    def _matrix(self, along: Array, elsewhere: float) -> Array:
        matrix = self.components.T * (along - elsewhere) @ self.components
        matrix[np.diag_indices(self.dim)] += elsewhere
        return (matrix + matrix.T) / 2

    def covariance(self) -> Array:
        return self._matrix(self.variances, self.noise) * np.outer(self.scale, self.scale)

    def precision(self) -> Array:
        inverse = self._matrix(1 / self.variances, self.noise and 1 / self.noise)
        return inverse / np.outer(self.scale, self.scale)

    @cached_property
    def log_constant(self) -> float:
        rest = (self.dim - self.count) * np.log(self.noise or 1.0)
        spread = np.log(self.variances).sum() + rest + 2 * np.log(self.scale).sum()
        return -(self.dim * _LOG_2PI + spread) / 2

    @cached_property
    def _triangle(self) -> Affine:
        """A triangular matrix that gives every vector its Mahalanobis length."""
        whitening = self.components / np.sqrt(self.variances)[:, None]
        if self.noise:
            away = np.eye(self.dim) - self.components.T @ self.components
            whitening = np.r_[away / np.sqrt(self.noise), whitening]
        return Affine(np.flip(np.linalg.qr(whitening[:, ::-1], mode="r")) / self.scale, self.mean)

    def log_density_of(self, scores: Array, errors: Array) -> Array:
        """From rows' scores on the components, and their squared distances from those."""
        squares = np.vecdot(scores / self.variances, scores)
        return self.log_constant - (squares + errors / self.noise if self.noise else squares) / 2

    def log_density(self, values: Array) -> Array:
        """Of each row; NaN if it has a gap."""
        if self.dim <= min(48 + 4 * self.count, _WIDEST_TRIANGLE):
            return self._triangle.squared_norms(values, -0.5, self.log_constant)
        out = np.empty(len(values))

        @np.errstate(all="ignore")
        def work(rows: slice) -> None:
            centred = values[rows] - self.mean
            centred /= self.scale
            scores = centred @ self.components.T
            centred -= scores @ self.components
            out[rows] = self.log_density_of(scores, np.vecdot(centred, centred))

        run_blas(work, slices(len(values), max(_BLOCK_CELLS // 2 // self.dim, 64)))
        return out

    @property
    def suits_gaps(self) -> bool:
        """Whether gaps are filled sooner by the k factors than by the d × d precision."""
        return self.noise > 0 and self.dim > max(64, min(8 * self.count, 1024))

    def _given(self, values: Array, start: int) -> tuple[Array, Array]:
        """Rows with their gaps filled, and the log densities of their other cells."""
        loadings = self.components * np.sqrt(self.variances - self.noise)[:, None]
        if np.isinf(values).any():
            screen(frozen(values), NO_WEIGHTS, start, None)  # Raises, naming the cell.
        seen, out, logs = ~np.isnan(values), np.array(values, float), np.full(len(values), np.nan)
        (at,) = np.nonzero(~seen.all(axis=1))
        centred = np.where(seen[at], (out[at] - self.mean) / self.scale, 0.0)
        found = factors_given(loadings, self.noise, centred, seen[at])
        out[at] = np.where(seen[at], out[at], self.mean + found.means @ loadings * self.scale)
        logs[at] = found.log_densities - seen[at] @ np.log(self.scale)
        return out, np.where(seen.any(axis=1), logs, np.nan)

    def _blocks(self, values: Array) -> list[slice]:
        return slices(len(values), max(_BLOCK_CELLS // max(self.dim, self.count**2), 4))

    def filled(self, values: Array) -> Array:
        """The rows, with each gap filled by its mean given the rest of its row."""
        out = np.empty(values.shape)

        def work(rows: slice) -> None:
            out[rows] = self._given(values[rows], rows.start)[0]

        run_blas(work, self._blocks(values))
        return out

    def score_gaps(self, values: Array, out: Array) -> None:
        """Where `out` is NaN, write the log density of the cells that the row has."""

        def work(rows: slice) -> None:
            if (gaps := np.isnan(out[rows])).any():
                np.copyto(out[rows], self._given(values[rows], rows.start)[1], where=gaps)

        run_blas(work, self._blocks(values))
