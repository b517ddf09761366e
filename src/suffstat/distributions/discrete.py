"""What distributions over the whole numbers share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.distributions.distribution import Scalar
from suffstat.special.bisection import least_count


class Discrete(Scalar):
    """A subclass gives the formulas for 0 ≤ k ≤ `most`; this handles any other k, and quantiles."""

    @property
    def most(self) -> Array | float:
        """The largest count that is possible."""
        return np.inf

    if TYPE_CHECKING:  # A parameter in one subclass, and a property in another.

        @property
        def mean(self) -> Array: ...

    @property
    @abstractmethod
    def var(self) -> Array:
        """The variance."""

    @property
    def sd(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var)

    @property
    def _skewness(self) -> Array | float:
        """Only for a first guess at a quantile."""
        return 0.0

    @abstractmethod
    def _log_mass(self, k: Array) -> Array: ...

    @abstractmethod
    def _area(self, k: Array, upper: bool) -> Array:
        """P(X ≤ k) or P(X > k), for k below `most`."""

    @abstractmethod
    def _counts(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array: ...

    @abstractmethod
    def over(self, totals: Array) -> Self:
        """This predictive for one trial or unit of exposure, for `totals` of them instead."""

    def _map(
        self, formula: Callable[[Self, Array], Array], x: Array, groups: Array | None = None
    ) -> Array:
        def by_table(part: Self, k: Array) -> Array:
            """Many counts have few distinct values, so work each out once."""
            top = k.max()
            if k.min() >= 0 and top < k.size / 4 and ((whole := k.astype(np.intp)) == k).all():
                return formula(part, np.arange(top + 1))[whole]
            return formula(part, k)

        return super()._map(formula if self.batch_shape or x.size < 256 else by_table, x, groups)

    def _log_pdf(self, x: Array) -> Array:
        possible = (x >= 0) & (x <= self.most) & (x == np.floor(x)) & (x < np.inf)
        if possible.all():
            return self._log_mass(x)
        mass = self._log_mass(np.where(possible, x, 0.0))
        return np.where(possible, mass, np.where(np.isnan(x + mass), np.nan, -np.inf))

    def _side(self, x: Array, upper: bool) -> Array:
        inside = (x >= 0) & (x < self.most)
        area = self._area(np.where(inside, np.floor(x), 0.0), upper)
        return np.where(inside, area, np.where(np.isnan(x + self.mean), np.nan, (x < 0) == upper))

    def _cdf(self, x: Array) -> Array:
        return self._side(x, upper=False)

    def _sf(self, x: Array) -> Array:
        return self._side(x, upper=True)

    def _tail(self, x: Array) -> Array:
        return np.minimum(2 * np.minimum(self._cdf(x), self._sf(np.ceil(x) - 1)), 1.0)

    def _quantile(self, area: Array, upper: bool) -> Array:
        area, *values = np.broadcast_arrays(area, *self.parameters.values())
        flat = self.unchecked(
            **{name: x.ravel() for name, x in zip(self.parameters, values, strict=True)}
        )
        above = (area if upper else 1 - area).ravel()
        below = (1 - area if upper else area).ravel()

        def side(formula: Callable[[Discrete, Array], Array], cases: Array, k: Array) -> Array:
            return formula(flat[cases], k) if self.batch_shape else self._map(formula, k)

        def reached(cases: Array, k: Array) -> Array:
            """By the smaller tail, with room for rounding where the cdf is exactly the area."""
            yes, low = np.empty(len(k), dtype=bool), below[cases] <= 0.5
            left, right = cases[low], cases[~low]
            yes[low] = side(Discrete._cdf, left, k[low]) >= below[left] * (1 - 1e-13)
            yes[~low] = side(Discrete._sf, right, k[~low]) <= above[right] * (1 + 1e-13)
            return yes

        z = np.where(below <= 0.5, special.ndtri(below), -special.ndtri(above))
        z = np.clip(z, -40, 40)
        z += np.clip(np.nan_to_num(flat._skewness), -1, 1) * (z * z - 1) / 6  # Cornish and Fisher.
        guess = np.where(above > 0, np.minimum(flat.mean + flat.sd * z + 0.5, flat.most), np.nan)
        last = np.where(flat.mean > 0, flat.most, flat.mean)
        return np.where(above > 0, least_count(reached, guess), last).reshape(area.shape)

    @property
    def _draw_type(self) -> type:
        return np.float64 if np.isnan(self.mean).any() else np.int64

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        if out.dtype == np.int64:
            out[...] = self._counts(generator, out.shape)
            return
        defined = ~np.isnan(self.mean)  # NumPy's samplers refuse a batch that holds a NaN.
        out[...] = np.nan
        out[:, defined] = self[defined]._counts(generator, (len(out), int(defined.sum())))
