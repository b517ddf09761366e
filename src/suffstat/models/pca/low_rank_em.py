"""Probabilistic PCA by EM, where there are too many columns for a full covariance.

A row is mean + z loadings + noise, with k hidden standard Normal factors z (Tipping and Bishop,
1999). Each pass finds every row's z from the cells that it has, and regresses each column on those.
The factors are then made standard again, which speeds it up (Liu, Rubin and Wu, 1998).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, UndefinedError
from suffstat.linalg.eigen import EPSILON, signed
from suffstat.linalg.imputation import THINNEST, from_eigen
from suffstat.linalg.low_rank import factors_given
from suffstat.models.core.incomplete.fixed_point import Step, settle, warn_unsettled
from suffstat.models.core.incomplete.incomplete_rows import Block, Summing, column_moments
from suffstat.models.pca.principal_axes import Axes
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import one_blas_thread, slices
from suffstat.summaries.names import Name

Pass = Callable[[Summing, int], Sequence[Any]]  # Over all the rows that have a value.
_TOLERANCE = 1e-8
_STARTING_PASSES = 8
_RESOLVED_VARIANCE = 1e4 * THINNEST  # A column's, in units of the mean of them all.


def _centred(block: Block, mean: Array, units: Array) -> tuple[Array, Array]:
    seen = ~np.isnan(block.values)
    return np.where(seen, (block.values - mean) / units, 0.0), seen


def _survey(block: Block) -> Sequence[Any]:
    return len(block.values), block.weights.sum(), column_moments(block, 1)


def _spare_cells(count: int, block: Block) -> Sequence[Any]:
    """Those that put the loadings to the test. A row's own factors can fit `count` of its cells."""
    return [np.maximum((~np.isnan(block.values)).sum(axis=1) - count, 0).sum()]


def _scatter_times(origin: Array, units: Array, vectors: Array, block: Block) -> Sequence[Any]:
    """With the gaps at their columns' means, which is good enough for a start."""
    rows, _ = _centred(block, origin, units)
    return [vectors @ rows.T * block.weights @ rows]


def _expect(
    origin: Array,
    units: Array,
    mean: Array,
    loadings: Array,
    noise: float,
    block: Block,
) -> Sequence[Any]:
    """With y = (z, 1): Σ y yᵀ over each column's rows and over all, Σ x y, Σ x², the likelihood."""
    rows, seen = _centred(block, origin, units)
    rows -= mean * seen
    found, weights = factors_given(loadings, noise, rows, seen), block.weights
    factors = np.c_[found.means, np.ones(len(rows))]
    products = factors[:, :, None] * factors[:, None, :]
    products[:, :-1, :-1] += found.roots @ found.roots.mT
    packed = products[:, *np.triu_indices(factors.shape[1])] * weights[:, None]
    return (
        seen.T.astype(np.float64) @ packed,
        np.tensordot(weights, products, 1),
        rows.T @ (factors * weights[:, None]),
        weights @ np.vecdot(rows, rows),
        weights @ found.log_densities,
    )


def _regressions(packed: Array, crosses: Array) -> Array:
    size = crosses.shape[1]
    first, second = np.triu_indices(size)
    places = np.empty((size, size), dtype=np.intp)
    places[first, second] = places[second, first] = range(len(first))
    out = np.empty(crosses.shape)
    for some in slices(len(out), (1 << 18) // size**2):
        out[some] = np.linalg.solve(packed[some][:, places], crosses[some, :, None])[..., 0]
    return out


class LowRankEM:
    """`count` components of the rows that `over` passes over."""

    def __init__(
        self, over: Pass, dim: int, count: int, standardize: bool, names: tuple[Name, ...] | None
    ) -> None:
        check_room(dim * count**2, f"EM for {count:,} components of {dim:,} columns")
        self._pass, self._floats = over, dim * min(max(count**2, 16), 256)
        self.rows, self.weight, columns = self._over(_survey)
        self._counts, self._origin = columns.n, columns.origin[:, 0]
        for j in np.flatnonzero(self._counts == 0):
            raise InputError(f"column {(names or range(dim))[j]!r} has no values; leave it out")
        if min(self.rows, self.weight) <= count + 1:
            raise InputError(f"with gaps, {count:,} components need more than {count + 1:,} rows")
        variances = columns.scatter[:, 0, 0] / self._counts
        if not variances.any():
            raise UndefinedError("every column is constant, so there are no components")
        sd = np.sqrt(variances * self.weight / (self.weight - 1))
        self._scale = np.where(bool(standardize) & (sd > 0), sd, 1.0)
        self._unit = float(np.sqrt((variances / self._scale**2).mean()))
        self._units, self._count = self._scale * self._unit, count
        self._least_variance = (variances / self._units**2)[variances > 0].min()

    def _over(self, function: Summing) -> Sequence[Any]:
        return self._pass(function, self._floats)

    def _start(self) -> Array:
        """Near the components of the mean-filled rows, by a few steps of subspace iteration."""
        dim, count = len(self._origin), self._count
        images = np.random.default_rng(0).standard_normal((min(2 * count + 8, dim), dim))
        for _ in range(_STARTING_PASSES):
            vectors = np.linalg.qr(images.T)[0].T
            (images,) = self._over(partial(_scatter_times, self._origin, self._units, vectors))
        values, mixes = np.linalg.eigh(images @ vectors.T / self._counts.mean())
        values, mixes = np.maximum(values[::-1][:count], THINNEST), mixes.T[::-1][:count]
        noise = max((dim - values.sum()) / (dim - count), 1e-3)
        return np.r_[
            np.log(noise), np.zeros(dim), (mixes @ vectors * np.sqrt(values)[:, None]).flat
        ]

    def _parameters(self, point: Array) -> tuple[Array, Array, float]:
        """A point holds the noise's logarithm, the mean and the loadings."""
        rows = point[1:].reshape(self._count + 1, -1)
        return rows[0], rows[1:], max(float(np.exp(point[0])), THINNEST)

    def _step(self, points: Array, _: Array) -> Step:
        mean, loadings, noise = self._parameters(points[0])
        packed, products, crosses, squares, likelihood = self._over(
            partial(_expect, self._origin, self._units, mean, loadings, noise)
        )
        slopes, cells = _regressions(packed, crosses), self._counts.sum()
        new_noise = max((squares - np.vdot(slopes, crosses)) / cells, THINNEST)
        centre = products[-1] / self.weight
        values, vectors = np.linalg.eigh(
            (products / self.weight - np.outer(centre, centre))[:-1, :-1]
        )
        standard = from_eigen(np.sqrt(values), vectors) @ slopes.T[:-1]
        image = np.r_[np.log(new_noise), mean + slopes @ centre, standard.ravel()]
        likelihood -= self._counts @ np.log(self._units)
        slack = 64 * EPSILON * (abs(likelihood) + cells / np.sqrt(noise))
        numbers = likelihood, slack, _TOLERANCE + 64 * EPSILON / new_noise
        return Step(image[None], *np.array(numbers)[:, None])

    def _check_no_noise(self) -> None:
        """A fit that leaves no noise is right only if the rows do lie in its components."""
        count, dim = self._count, len(self._origin)
        if self._least_variance < _RESOLVED_VARIANCE:
            raise UndefinedError(
                "with gaps in these rows, the narrowest columns are lost in the rounding of the "
                "widest; use standardize=True, or put the columns in like units"
            )
        if self._over(partial(_spare_cells, count))[0] <= (count + 1) * (dim - count):
            raise UndefinedError(
                f"the cells are so few that {count:,} components could fit any values exactly, "
                "and say nothing of the gaps; keep fewer"
            )

    def run(self) -> tuple[dict[str, Any], tuple[float, ...]]:
        """The fields of `Axes`, and the log-likelihood at each pass."""
        with one_blas_thread:
            points, moves, history = settle(self._step, self._start()[None])
        mean, loadings, noise = self._parameters(points[0])
        if noise < 2 * THINNEST:
            self._check_no_noise()
        warn_unsettled(moves)
        _, lengths, components = np.linalg.svd(loadings, full_matrices=False)
        to_sample = self._unit**2 * self.weight / (self.weight - 1)
        total = float(lengths @ lengths + len(mean) * noise) * to_sample
        variances = (lengths**2 + noise) * to_sample
        centre = self._origin + mean * self._units
        axes = Axes(centre, self._scale, signed(components), variances, total)
        return axes._asdict(), tuple(history)
