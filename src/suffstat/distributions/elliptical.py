"""What the multivariate Normal and t share: a centre, a matrix, and distances by its factor."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.distribution import Distribution, chosen_marginal, quietly
from suffstat.distributions.normal import Normal
from suffstat.distributions.student_t import StudentT
from suffstat.errors import InputError, UndefinedError
from suffstat.linalg.affine import Affine
from suffstat.linalg.cholesky import THIN, Cholesky, RowFactors, correlations, diagonal, outer
from suffstat.runtime.arguments import checked
from suffstat.runtime.threads import run, slices
from suffstat.special.draws import fill_normal
from suffstat.summaries.names import Name, match


def _stacked(values: list[Array], batch_shape: tuple[int, ...]) -> Array:
    """As points (..., k), for a batch of distributions."""
    shapes = [x.shape for x in values]
    try:
        np.broadcast_shapes(batch_shape, *shapes)
    except ValueError:
        others = f"a batch of {batch_shape}" if batch_shape else "each other"
        raise InputError(f"values of the shapes {shapes} do not fit {others}") from None
    return np.stack(np.broadcast_arrays(*values), -1)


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


def as_mapping(values: Any) -> dict[Any, Any]:
    """What is conditioned on: a mapping, or a pandas row."""
    if not hasattr(values, "keys"):
        raise InputError(f"expected {{column: value}}, not a {type(values).__name__}")
    return dict(values)


class Elliptical(Distribution):
    """A density that depends on x only through (x − centre)ᵀ matrix⁻¹ (x − centre)."""

    if TYPE_CHECKING:

        @property
        def cov(self) -> Array: ...

    @property
    def centre(self) -> Array:
        """The point (d,) about which the density is symmetric."""
        return getattr(self, next(iter(self._event_dims)))

    @property
    def matrix(self) -> Array:
        """The covariance or the scale matrix, (d, d)."""
        return getattr(self, list(self._event_dims)[1])

    @property
    def names(self) -> tuple[Name, ...] | None:
        """Of the coordinates: a model's columns, or the parameters' pandas labels."""
        return self._labelled or None

    def named(self, names: Sequence[Name] | None) -> Self:
        """The same distribution, whose coordinates have these `names`."""
        if names and not len(set(names)) == len(names) == self.dim:
            raise InputError(f"expected {self.dim} distinct names, not {names!r}")
        renamed = object.__new__(type(self))
        vars(renamed).update(vars(self), _labelled=tuple(names or ()))
        return renamed

    def _names_at(self, positions: Array) -> list[Name] | None:
        return [self.names[j] for j in positions] if self.names else None

    def _where(self, defined: Array) -> Self:
        return super()._where(defined).named(self.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_labelled": self._labelled}

    @cached_property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one draw."""
        return (self.centre.shape[-1],)

    @property
    def dim(self) -> int:
        """The number of coordinates, d."""
        return self.event_shape[0]

    @property
    def mode(self) -> Array:
        """The value with the highest density."""
        return self.centre

    @property
    def var(self) -> Array:
        """The variance of each coordinate."""
        return diagonal(self.cov)

    @property
    def sd(self) -> Array:
        """The standard deviation of each coordinate."""
        return np.sqrt(self.var)

    @property
    def _cells(self) -> int:
        """Without a batch, kernels take the rows and leave only a distance for each."""
        return self.dim if self.batch_shape else 2

    @cached_property
    def _precision(self) -> Array:
        return self.factor.inverted()

    @cached_property
    def factor(self) -> Cholesky:
        """The Cholesky factor of the matrix."""
        return Cholesky(self.matrix)

    def _check_rank(self) -> None:
        if not self.batch_shape and not self.factor.full_rank:
            raise UndefinedError(f"the covariance is singular: {self.factor.fault(self.names)}")

    @cached_property
    def _whitening(self) -> Affine:
        self._check_rank()
        return Affine(self.factor.inverse, self.centre)

    @cached_property
    def _unwhitening(self) -> Affine:
        return Affine(self.factor.root, shift=self.centre)

    def _squared_distance(self, x: Array, scale: float = 1.0, shift: Array | float = 0.0) -> Array:
        """shift + scale × the squared Mahalanobis distance."""
        if self.batch_shape:
            return shift + scale * self.factor.quadratic(x - self.centre)
        if x.ndim == 2:
            return self._whitening.squared_norms(x, scale, float(shift))
        rows = x.reshape(-1, x.shape[-1])
        return self._squared_distance(rows, scale, shift).reshape(x.shape[:-1])

    def _map(
        self, formula: Callable[[Self, Array], Array], x: Array, groups: Array | None = None
    ) -> Array:
        if type(x) is not np.ndarray:  # On a device, the distances are taken in its own blocks.
            return quietly(formula)(self, x)
        return super()._map(formula, x, groups)

    def _of_rows(self, groups: Array) -> Self:
        """Without the matrices: the formulas need only distances, which the factors give."""
        part, kept = object.__new__(type(self)), [*self._event_dims, "_log_constant"]
        for name in kept:
            if self._event_dims.get(name) != 2:
                vars(part)[name] = getattr(self, name).take(groups, axis=0)
        vars(part).update(batch_shape=groups.shape, factor=RowFactors(self.factor, groups))
        return part

    def _distance(self, x: Array) -> Array:
        return np.sqrt(self._squared_distance(x))

    @cached_property
    def _slopes(self) -> Array:
        return self._precision / np.sqrt(diagonal(self._precision))[..., None]

    @quietly
    def _oddest(self, x: Array, groups: Array | None) -> Array:
        """Of each row, the coordinate furthest, in conditional sds, from its prediction."""
        found, slopes = np.empty(len(x)), self._slopes

        def work(rows: slice) -> None:
            if groups is None:
                misses = Affine(slopes, self.centre)(x[rows])
            else:
                misses = np.einsum(
                    "nij,nj->ni", slopes[groups[rows]], x[rows] - self.centre[groups[rows]]
                )
            found[rows] = np.where(np.isfinite(misses[:, 0]), np.abs(misses).argmax(axis=1), np.nan)

        run(work, slices(len(x), (1 << 18) // self.dim ** (1 if groups is None else 2)))
        return found

    def _draw_normal(
        self, generator: np.random.Generator, out: Array, stretch: Array | None = None
    ) -> None:
        fill_normal(generator, out)
        if stretch is not None:
            out *= stretch[..., None]
        if self.batch_shape:
            out[...] = self.centre + np.einsum("...ij,...j->...i", self.factor.root, out)
        else:
            self._unwhitening(out, out)

    @abstractmethod
    def _tail(self, x: Array) -> Array: ...

    @abstractmethod
    def coordinates(self) -> Normal | StudentT:
        """The d marginals, as the last axis of a batch."""

    @abstractmethod
    def _given(
        self, centre: Array, matrix: Array, count: int, squared_distance: Array | float
    ) -> Self:
        """The conditional, from its centre and matrix and the `count` values that are given."""

    def _position(self, index: Name) -> int:
        """Text is a name, and an integer is a position."""
        if not isinstance(index, str):
            return index
        if not self.names:
            raise InputError(f"the coordinates have no names, so give a position for {index!r}")
        return self.names.index(match([index], self.names)[0])

    def _indices(self, indices: Iterable[Name]) -> Array:
        listed = indices if isinstance(indices, Iterable) else [indices]
        at = np.array([self._position(index) for index in listed])
        if (
            at.dtype.kind not in "iu"
            or at.ndim != 1
            or not ((-self.dim <= at) & (at < self.dim)).all()
            or len(set(at % self.dim)) < len(at)
        ):
            raise InputError(f"expected distinct positions among {self.dim}, not {indices!r}")
        return at % self.dim

    @overload
    def marginal(self, indices: int) -> Normal | StudentT: ...
    @overload
    def marginal(self, indices: str) -> Any: ...
    @overload
    def marginal(self, indices: Iterable[Name]) -> Self: ...
    def marginal(self, indices: Name | Iterable[Name]) -> Normal | StudentT | Self:
        """The distribution of the coordinates at `indices`, which are positions or `names`.

        That of one alone is a scalar distribution. As the posterior of a mean, this is its own
        marginal("mean").
        """
        if isinstance(indices, str) and (
            not self.names or (indices == "mean" and indices not in self.names)
        ):
            return chosen_marginal(indices, {"mean": lambda: self})
        if isinstance(indices, str | int | np.integer):
            (at,) = self._indices([indices])
            return self.coordinates()[(*[slice(None)] * len(self.batch_shape), at)]
        at = self._indices(indices)
        part = self._given(self.centre[..., at], self.matrix[..., at[:, None], at], 0, 0.0)
        return part.named(self._names_at(at))

    def condition(self, values: Mapping[Any, ArrayLike]) -> Self:
        """That of the other coordinates, in order, given `values` as {name or position: value}."""
        values = as_mapping(values)
        if not values:
            return self
        seen = self._indices(values)
        rest = np.setdiff1d(np.arange(self.dim), seen)
        if len(rest) == 0:
            raise InputError("every coordinate is given, so nothing is left to have a distribution")
        factor = Cholesky(self.matrix[..., seen[:, None], seen])
        if not self.batch_shape and not factor.full_rank:
            cause = factor.fault(self._names_at(seen) or seen.tolist())
            raise UndefinedError(f"cannot condition on these: {cause}")
        point = _stacked([checked(x, "a value") for x in values.values()], self.batch_shape)
        white = factor.whiten(point - self.centre[..., seen])
        slopes = factor.inverse @ self.matrix[..., seen[:, None], rest]
        centre = self.centre[..., rest] + np.einsum("...i,...ij->...j", white, slopes)
        before = self.matrix[..., rest[:, None], rest]
        matrix = before - slopes.mT @ slopes
        free = ~(diagonal(matrix) <= THIN * diagonal(before))  # The others are fixed exactly.
        given = self._given(centre, matrix * outer(free), len(seen), (white**2).sum(axis=-1))
        return given.named(self._names_at(rest))

    def mahalanobis(self, x: ArrayLike) -> Array:
        """The distance of x (..., d) from the centre, in units of the matrix; not its square."""
        return self._map(type(self)._distance, self._points(x))

    def tail_probability(self, x: ArrayLike) -> Array:
        """The chance of a larger Mahalanobis distance than that of x."""
        return self._map(type(self)._tail, self._points(x))
