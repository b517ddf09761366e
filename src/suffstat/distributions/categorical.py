"""The distribution of one label among several."""

from collections.abc import Callable, Iterable
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Seed
from suffstat.distributions.distribution import Parameters, quietly
from suffstat.errors import InputError, UndefinedError
from suffstat.keys.categories import UNKNOWN, declared, label_array, places
from suffstat.keys.codes import Codes, encode
from suffstat.keys.label_columns import as_labels
from suffstat.runtime.arguments import checked
from suffstat.runtime.arrays import as_floats
from suffstat.runtime.threads import run, slices
from suffstat.special.draws import draw, draw_positions

SUM_TOLERANCE = 1e-6  # Wide enough for probabilities that were rounded to float32.


def probabilities(data: ArrayLike, name: str) -> Array:
    prob = checked(data, name, "between 0 and 1", ndim=1)
    total = prob.sum(axis=-1, keepdims=True)
    error = np.abs(total - 1)
    if (error > SUM_TOLERANCE).any():
        raise InputError(f"{name} must sum to 1, not {total.flat[error.argmax()]:.9g}")
    return np.where(error > 1e-15, prob / total, prob)


class Categorical(Parameters):
    """Category j has probability prob[j]. Without `categories`, they are 0 to k − 1.

    Moments, `cdf` and quantiles need categories that are numbers.

    >>> Categorical(prob=[0.25, 0.75], categories=["no", "yes"]).pdf("yes")
    np.float64(0.75)
    """

    _event_dims: ClassVar = {"prob": 1}
    prob: Array
    labels: tuple[Any, ...]

    def __init__(self, *, prob: ArrayLike, categories: Iterable[object] | None = None) -> None:
        labels = None if categories is None else declared(categories)
        self._assign(prob=probabilities(prob, "prob"), categories=labels)
        if len(self.labels) != self.prob.shape[-1]:
            raise InputError(f"{len(self.labels)} categories, but prob has shape {self.prob.shape}")

    def _assign(self, categories: Any = None, **parameters: ArrayLike) -> None:
        super()._assign(**parameters)
        labels = range(self.prob.shape[-1]) if categories is None else categories
        vars(self)["labels"] = tuple(labels)

    @property
    def parameters(self) -> dict[str, Any]:
        """The keyword arguments that would make this distribution again."""
        return {"prob": self.prob, "categories": self.labels}

    def _where(self, defined: Array) -> Self:
        prob = np.where(np.asarray(defined)[..., None], self.prob, np.nan)
        return self.unchecked(prob=prob, categories=self.labels)

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self.labels == getattr(other, "labels", None)

    __hash__ = Parameters.__hash__

    @property
    def categories(self) -> Array:
        """The labels, in the order of `prob`."""
        return label_array(self.labels)

    @property
    def mode(self) -> Any:
        """The likeliest category; the first, in a tie."""
        return self.categories[self.prob.argmax(axis=-1)]

    @cached_property
    @quietly
    def _log_prob(self) -> Array:
        rest = np.where(self.prob > 0.5, 0.0, self.prob).sum(axis=-1, keepdims=True)
        return np.where(self.prob > 0.5, np.log1p(-rest), np.log(self.prob))

    @cached_property
    def _tail_prob(self) -> Array:
        order = np.argsort(self.prob, axis=-1)
        rising = np.take_along_axis(self.prob, order, axis=-1)
        totals = np.minimum(rising.cumsum(axis=-1), 1.0)
        totals[..., :-1][rising[..., :-1] >= rising[..., 1:] * (1 - 1e-12)] = np.inf  # Ties.
        totals = np.minimum.accumulate(totals[..., ::-1], axis=-1)[..., ::-1]
        return np.take_along_axis(totals, np.argsort(order, axis=-1), axis=-1)

    def _look_up(
        self, table: Array, codes: Codes, unknown: float, groups: Array | None = None
    ) -> Array:
        """table[group, label] for each row; NaN for a null label, `unknown` for an unknown one."""
        at = places(codes.labels.to_list(), self.labels)
        fallback, known = np.where(at == UNKNOWN, unknown, np.nan), at >= 0
        if not known.any():
            return fallback[codes.positions()]
        at = np.maximum(at, 0)
        out = np.empty(len(codes.ids))
        by_label = np.where(known, table[at], fallback) if groups is None else None

        def work(rows: slice) -> None:
            labels = codes.ids[rows].astype(np.intp) - codes.low
            if by_label is not None:
                np.take(by_label, labels, out=out[rows], mode="clip")
            elif groups is not None:
                found = table[groups[rows], at[labels]]
                out[rows] = np.where(known[labels], found, fallback[labels])

        run(work, slices(len(out), 1 << 16))
        return out

    def _at(self, table: Array, x: Any, unknown: float) -> Array:
        listed = isinstance(x, list | tuple | range)
        shape = (len(x),) if listed else np.shape(x)
        codes = encode(as_labels(x.ravel() if isinstance(x, np.ndarray) else x))
        if not self.batch_shape:
            return self._look_up(table, codes, unknown).reshape(shape)[()]
        groups = np.arange(table.size // table.shape[-1]).reshape(self.batch_shape)
        index, groups = np.broadcast_arrays(codes.ids.reshape(shape), groups)
        flat = table.reshape(-1, table.shape[-1])
        found = self._look_up(flat, codes._replace(ids=index.ravel()), unknown, groups.ravel())
        return found.reshape(index.shape)

    def log_pdf(self, x: object) -> Array:
        """The log probability of each label in x."""
        return self._at(self._log_prob, x, -np.inf)

    def pdf(self, x: object) -> Array:
        """The probability of each label in x."""
        return self._at(self.prob, x, 0.0)

    def tail_probability(self, x: object) -> Array:
        """The total probability of the categories that are no likelier than x."""
        return self._at(self._tail_prob, x, 0.0)

    def sample(self, n: int, rng: Seed = None) -> Array:
        """n labels, of shape (n, *batch_shape). `rng` is a seed or a Generator."""
        cumulative = self.prob.cumsum(axis=-1).reshape(-1, self.prob.shape[-1])
        undefined, categories = np.isnan(self.prob[..., 0]), self.categories

        def fill(source: np.random.Generator, out: Array) -> None:
            out[...] = categories[draw_positions(source, cumulative, len(out)).reshape(out.shape)]

        labels = draw(fill, n, self.batch_shape, rng, categories.dtype)
        return np.where(undefined, np.array(None), labels) if undefined.any() else labels

    @property
    def _values(self) -> Array:
        if not all(isinstance(label, Real) for label in self.labels):
            raise UndefinedError("moments, cdf and quantiles need categories that are numbers")
        return np.array(self.labels, dtype=np.float64)

    @property
    def mean(self) -> Array:
        """The expected value."""
        return self._values[0] + self.prob @ (self._values - self._values[0])

    @property
    def var(self) -> Array:
        """The variance."""
        return (self.prob * (self._values - self.mean[..., None]) ** 2).sum(axis=-1)

    @property
    def sd(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var)

    def _mass(self, x: ArrayLike, side: Callable[[Array, Array], Array]) -> Array:
        x = as_floats(x, "x")
        mass = (self.prob * side(self._values, x[..., None])).sum(axis=-1)
        return np.where(np.isnan(x), np.nan, np.minimum(mass, 1.0))[()]

    def cdf(self, x: ArrayLike) -> Array:
        """P(X ≤ x)."""
        return self._mass(x, np.less_equal)

    def sf(self, x: ArrayLike) -> Array:
        """P(X > x)."""
        return self._mass(x, np.greater)

    def quantile(self, q: ArrayLike) -> Array:
        """The least category with cdf ≥ q."""
        area, order = checked(q, "q", "between 0 and 1"), np.argsort(self._values)
        prob = self.prob[..., order]
        reached = (prob.cumsum(axis=-1) >= area[..., None] * (1 - 1e-14)) & (prob > 0)
        least = self._values[order][reached.argmax(axis=-1)]
        return np.where(reached.any(axis=-1), least, np.nan)[()]

    def interval(self, level: ArrayLike = 0.95) -> tuple[Array, Array]:
        """(lower, upper), holding at least `level` of the probability, with equal tails."""
        tail = (1 - checked(level, "level", "strictly between 0 and 1")) / 2
        return self.quantile(tail), self.quantile(1 - tail)

    def to_scipy(self) -> Any:
        """The same distribution as an object of `scipy.stats`."""
        from scipy import stats

        if self.batch_shape:
            raise InputError("SciPy has no batch of categorical distributions; index this one")
        return stats.rv_discrete(values=(self._values, self.prob))
