"""What all distributions share: frozen parameters, a batch axis, and evaluation on threads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import prod
from types import EllipsisType
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Seed
from suffstat.errors import InputError, UndefinedError
from suffstat.keys.codes import distinct_rows
from suffstat.keys.pandas_labels import labels_of
from suffstat.runtime.arguments import checked
from suffstat.runtime.arrays import as_array, as_numbers
from suffstat.runtime.compiling import frozen
from suffstat.runtime.threads import run, slices
from suffstat.special.draws import draw

Family = TypeVar("Family", bound="Parameters")
_Part = TypeVar("_Part", bound="Distribution")
_Position: TypeAlias = int | np.integer | slice | list[int] | Array | None

_BLOCK_CELLS = 1 << 15  # Small enough that a formula's temporaries stay in the cache.
quietly = np.errstate(all="ignore")  # A decorator, for formulas whose infinities are meant.


class Parameters:
    """Named arrays that broadcast to one `batch_shape`, which holds a distribution a group."""

    _event_dims: ClassVar[dict[str, int]]  # Each parameter's dimensions, apart from the batch's.
    batch_shape: tuple[int, ...]

    _labelled: tuple[Any, ...] = ()  # The pandas labels that vectors and matrices came with.

    def _note_labels(self, *given: object) -> None:
        vars(self)["_labelled"] = labels_of(*given)

    def _assign(self, **parameters: ArrayLike) -> None:
        batches: dict[str, tuple[int, ...]] = {}
        sizes: set[int] = set()
        own = vars(self)
        for name, given in parameters.items():
            x, batches[name] = np.asarray(given, dtype=np.float64), ()
            own[name] = frozen(x) if x.ndim else x[()]
            if x.ndim:
                split = x.ndim - self._event_dims.get(name, 0)
                batches[name] = x.shape[:split]
                sizes.update(x.shape[split:])
        distinct = set(batches.values())
        try:
            batch = distinct.pop() if len(distinct) == 1 else np.broadcast_shapes(*distinct)
        except ValueError:
            batch = None
        if batch is None or len(sizes) > 1:
            shapes = ", ".join(f"{name} {own[name].shape}" for name in parameters)
            raise InputError(f"the shapes of the parameters do not agree: {shapes}")
        for name in batches if distinct else ():
            own[name] = np.broadcast_to(own[name], batch + own[name].shape[len(batches[name]) :])
        own["batch_shape"] = batch

    @classmethod
    def unchecked(cls, **parameters: ArrayLike) -> Self:
        """From `parameters` that are not checked: in a result, NaN marks a group that has none."""
        distribution = object.__new__(cls)
        distribution._assign(**parameters)
        return distribution

    @property
    def parameters(self) -> dict[str, Any]:
        """The keyword arguments that would make this distribution again."""
        return {name: getattr(self, name) for name in self._event_dims}

    def _where(self, defined: Array) -> Self:
        """With NaN for the groups that are not `defined`."""
        if np.all(defined):
            return self

        def masked(name: str, x: Array) -> Array:
            event_axes = (None,) * self._event_dims.get(name, 0)
            return np.where(np.asarray(defined)[..., *event_axes], x, np.nan)

        return self.unchecked(**{name: masked(name, x) for name, x in self.parameters.items()})

    def _defined(self, value: Array, exists: Array | np.bool_, what: str, needs: str) -> Array:
        """`value` where it exists. Elsewhere NaN in a batch, and an error otherwise."""
        if not self.batch_shape and not exists:
            raise UndefinedError(f"{self!r} has no {what}: that needs {needs}")
        extra = (1,) * (np.ndim(value) - np.ndim(exists))
        return np.where(np.reshape(exists, np.shape(exists) + extra), value, np.nan)[()]

    def __getitem__(self, index: _Position | tuple[_Position, ...]) -> Self:
        """Part of the batch, with its share of any constants that are cached already."""
        is_vector = isinstance(index, np.ndarray) and index.dtype.kind == "i" and index.ndim == 1
        if isinstance(index, np.ndarray) and is_vector and self.batch_shape:
            shape = (len(index), *self.batch_shape[1:])
        else:
            shape = np.broadcast_to(0, self.batch_shape)[index].shape
        if isinstance(index, tuple) and EllipsisType in map(type, index):
            raise IndexError("index a distribution's batch without an ellipsis")
        part = object.__new__(type(self))
        for name, value in vars(self).copy().items():
            if hasattr(value, "__getitem__") and not isinstance(value, tuple | str):
                is_plain = is_vector and isinstance(value, np.ndarray) and value.flags.c_contiguous
                value = value.take(index, axis=0) if is_plain else value[index]  # The faster way.
                if isinstance(value, np.ndarray):
                    value.setflags(write=False)
            vars(part)[name] = value
        vars(part)["batch_shape"] = shape
        return part

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; make a new one")

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self), self.parameters)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in self._event_dims
        )

    def __hash__(self) -> int:
        return hash((type(self), self.batch_shape))

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={shown(x)}" for name, x in self.parameters.items())
        return f"{type(self).__name__}({listed})"


def _rebuilt(family: type[Parameters], parameters: dict[str, Any]) -> Parameters:
    return family.unchecked(**parameters)


def shown(value: object) -> str:
    """A parameter on one short line."""
    array = np.asarray(value)
    if array.ndim == 0:
        return f"{array:.15g}" if array.dtype.kind == "f" else repr(array.item())
    if array.size > 9:
        return f"<{' x '.join(map(str, array.shape))} values>"
    return f"[{', '.join(map(shown, array))}]"


@quietly
def _applied(formula: Callable[[_Part, Array], Array], part: _Part, x: Array) -> Array:
    return formula(part, x if part.event_shape else x.astype(np.float64, copy=False))


class Distribution(Parameters, ABC):
    """A distribution over numbers, vectors or matrices."""

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one draw."""
        return ()

    @property
    def _cells(self) -> int:
        """The working space that one point needs."""
        return prod(self.event_shape)

    @abstractmethod
    def _log_pdf(self, x: Array) -> Array: ...

    @abstractmethod
    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        """Fill `out`, of shape (n, *batch_shape, *event_shape)."""

    @property
    def _draw_type(self) -> type:
        return np.float64

    def _of_rows(self, groups: Array) -> Self:
        """The batch, with an entry for each row that is to be scored."""
        return self[groups]

    def _points(self, x: ArrayLike) -> Array:
        points, event = as_numbers(as_array(x, "x"), exact=False), self.event_shape
        if points.shape[points.ndim - len(event) :] != event:
            raise InputError(f"x must end in shape {event}, but its shape is {points.shape}")
        return points

    def _map(
        self, formula: Callable[[Self, Array], Array], x: Array, groups: Array | None = None
    ) -> Array:
        """formula(distribution, x) in blocks, on threads. Row i of x may belong to groups[i]."""
        event, batch = self.event_shape, self.batch_shape
        shape = points = x.shape[: x.ndim - len(event)]
        if not (batch or points):
            return _applied(formula, self, x)[()]
        if batch and groups is None:
            try:
                shape = np.broadcast_shapes(points, batch)
            except ValueError:
                raise InputError(f"shape {x.shape} does not fit a batch of {batch}") from None
        cells = prod(shape[1:]) * self._cells
        if not shape or shape[0] * cells <= _BLOCK_CELLS:
            return _applied(formula, self if groups is None else self._of_rows(groups), x)[()]
        if groups is not None and len(groups) > batch[0]:
            # Work out each group's constants just once.
            _applied(formula, self, x[:1].repeat(batch[0], axis=0))
        out = np.empty(shape)
        cut_points = len(points) == len(shape) and points[0] > 1
        cut_batch = len(batch) == len(shape) and batch[0] > 1

        def work(rows: slice) -> None:
            if groups is None:
                part = self[rows] if cut_batch else self
            else:
                part = self._of_rows(groups[rows])
            out[rows] = _applied(formula, part, x[rows] if cut_points else x)

        run(work, slices(shape[0], _BLOCK_CELLS // cells))
        return out

    def log_pdf(self, x: ArrayLike) -> Array:
        """The log density at x, or the log mass; x broadcasts against the batch."""
        return self._map(type(self)._log_pdf, self._points(x))

    def pdf(self, x: ArrayLike) -> Array:
        """The density at x, or the mass."""
        return self._map(lambda part, x: np.exp(part._log_pdf(x)), self._points(x))

    def sample(self, n: int, rng: Seed = None) -> Array:
        """n draws, of shape (n, *batch_shape, *event_shape). `rng` is a seed or a Generator."""
        return draw(self._draw, n, self.batch_shape + self.event_shape, rng, self._draw_type)


class Scalar(Distribution):
    """A distribution over single numbers."""

    @abstractmethod
    def _cdf(self, x: Array) -> Array: ...

    @abstractmethod
    def _sf(self, x: Array) -> Array: ...

    @abstractmethod
    def _quantile(self, area: Array, upper: bool) -> Array:
        """The point with `area` below it, or above it."""

    @abstractmethod
    def to_scipy(self) -> Any:
        """The same distribution as an object of `scipy.stats`."""

    def _tail(self, x: Array) -> Array:
        return np.minimum(2 * np.minimum(self._cdf(x), self._sf(x)), 1.0)

    def cdf(self, x: ArrayLike) -> Array:
        """P(X ≤ x)."""
        return self._map(type(self)._cdf, self._points(x))

    def sf(self, x: ArrayLike) -> Array:
        """P(X > x), right where 1 − cdf would round to 0."""
        return self._map(type(self)._sf, self._points(x))

    def tail_probability(self, x: ArrayLike) -> Array:
        """The chance of a value as extreme as x: twice the smaller tail, x included."""
        return self._map(type(self)._tail, self._points(x))

    def _quantiles(self, area: Array, upper: bool) -> Array:
        return self._map(lambda part, area: part._quantile(area, upper), area)

    def quantile(self, q: ArrayLike) -> Array:
        """The least x with cdf(x) ≥ q."""
        return self._quantiles(checked(q, "q", "between 0 and 1"), upper=False)

    def interval(self, level: ArrayLike = 0.95) -> tuple[Array, Array]:
        """(lower, upper), holding `level` of the probability, with equal tails."""
        tail = np.asarray((1 - checked(level, "level", "strictly between 0 and 1")) / 2)
        return self._ends(tail)

    def _ends(self, tail: Array) -> tuple[Array, Array]:
        return self._quantiles(tail, upper=False), self._quantiles(tail, upper=True)


def chosen_marginal(name: str, known: Mapping[str, Callable[[], Family]]) -> Family:
    """The marginal that a user names, among functions that make the `known` ones."""
    if name not in known:
        raise InputError(f"the marginals are {', '.join(map(repr, known))}, not {name!r}")
    return known[name]()


def scratch_pair(x: Array, parameter: Array) -> tuple[Array, Array]:
    """Two arrays of their joint shape, for a formula to work in.

    With a new array for each step, the page faults can cost several times the arithmetic.
    """
    both = np.empty((2, *np.broadcast(x, parameter).shape))
    return both[0, ...], both[1, ...]


def once_each(function: Callable[..., Array], *shapes: Array, area: Array) -> Array:
    """function(*shapes, area), once for each distinct shape: a million groups have few sizes."""
    if shapes[0].size < 256 or np.ndim(area):
        return function(*shapes, area)
    flat = [np.ravel(shape) for shape in shapes]
    ids, firsts = distinct_rows(*flat)
    return function(*(shape[firsts] for shape in flat), area)[ids].reshape(shapes[0].shape)
