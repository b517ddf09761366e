"""What the multivariate Normal and t share: a centre, a matrix, and distances by its factor."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.base import Distribution
from suffstat.errors import InputError, UndefinedError
from suffstat.numerics.affine import Affine
from suffstat.numerics.arrays import checked
from suffstat.numerics.cholesky import THIN, Cholesky, correlations, diagonal
from suffstat.numerics.draws import fill_normal


def covariance(data: ArrayLike, name: str, full_rank: bool = False) -> Array:
    """A symmetric, positive semidefinite matrix (..., d, d), judged without regard to units."""
    matrix = checked(data, name, ndim=2)
    if matrix.shape[-1] != matrix.shape[-2]:
        raise InputError(f"{name} must be square, but its shape is {matrix.shape}")
    if (diagonal(matrix) < 0).any():
        raise InputError(f"{name} has a negative variance, {diagonal(matrix).min():g}")
    sd, correlation = correlations(matrix)
    rounding = 1e-6 if getattr(data, "dtype", None) == np.float32 else 1e-9
    for *batch, i, j in np.argwhere(np.abs(correlation - correlation.mT) > rounding)[:1]:
        pair = f"[{i}, {j}] is {matrix[*batch, i, j]:g} and [{j}, {i}] is {matrix[*batch, j, i]:g}"
        raise InputError(f"{name} must be symmetric, but {pair}")
    matrix = np.where(matrix == matrix.mT, matrix, matrix / 2 + matrix.mT / 2)
    singular = ~Cholesky(matrix).full_rank
    if singular.any():
        if matrix[sd == 0].any() or np.linalg.eigvalsh(correlation[singular]).min() < -THIN:
            raise InputError(f"{name} is not positive semidefinite: it has a negative eigenvalue")
        if full_rank:
            raise InputError(
                f"{name} must have full rank, but {Cholesky(matrix[singular][0]).fault()}"
            )
    return matrix


class Elliptical(Distribution):
    """A density that depends on x only through (x − centre)ᵀ matrix⁻¹ (x − centre)."""

    @property
    def _centre(self) -> Array:
        return getattr(self, next(iter(self._event_dims)))

    @property
    def _matrix(self) -> Array:
        return getattr(self, list(self._event_dims)[1])

    @cached_property
    def event_shape(self) -> tuple[int, ...]:
        return (self._centre.shape[-1],)

    @property
    def dim(self) -> int:
        return self.event_shape[0]

    @property
    def mode(self) -> Array:
        return self._centre

    @cached_property
    def _factor(self) -> Cholesky:
        return Cholesky(self._matrix)

    def _check_rank(self) -> None:
        if not self.batch_shape and not self._factor.full_rank:
            raise UndefinedError(f"the covariance is singular: {self._factor.fault()}")

    @cached_property
    def _whitening(self) -> Affine:
        self._check_rank()
        return Affine(self._factor.inverse, self._centre)

    @cached_property
    def _colouring(self) -> Affine:
        return Affine(self._factor.root, shift=self._centre)

    def _squared_distance(self, x: Array, scale: float = 1.0, shift: Array = 0.0) -> Array:
        """shift + scale × the squared Mahalanobis distance."""
        if self.batch_shape:
            return shift + scale * self._factor.quadratic(x - self._centre)
        return self._whitening.squared_norms(
            x.reshape(-1, x.shape[-1]), scale, float(shift)
        ).reshape(x.shape[:-1])

    def _distance(self, x: Array) -> Array:
        return np.sqrt(self._squared_distance(x))

    def _draw_normal(
        self, generator: np.random.Generator, out: Array, stretch: Array | None = None
    ) -> None:
        fill_normal(generator, out)
        if stretch is not None:
            out *= stretch[..., None]
        if self.batch_shape:
            out[...] = self._centre + np.einsum("...ij,...j->...i", self._factor.root, out)
        else:
            self._colouring(out, out)

    def _tail(self, x: Array) -> Array:
        raise NotImplementedError

    def mahalanobis(self, x: ArrayLike) -> Array:
        """The distance of x (..., d) from the centre, in units of the matrix; not its square."""
        return self._map(type(self)._distance, self._points(x))

    def tail_probability(self, x: ArrayLike) -> Array:
        """The chance of a larger Mahalanobis distance than that of x."""
        return self._map(type(self)._tail, self._points(x))
