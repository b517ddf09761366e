"""What distributions over the whole numbers share."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.distributions.distribution import Scalar
from suffstat.runtime.compiling import frozen, kernel
from suffstat.runtime.threads import run, slices
from suffstat.special.bisection import least_count

_ROUNDING = 1e-13


def _both_sides(area: Array, upper: bool) -> tuple[Array, Array]:
    """The areas below and above a quantile."""
    return (1 - area, area) if upper else (area, 1 - area)


@kernel
def _look_up(table: Array, counts: Array, out: Array) -> bool:
    """Whether any of the counts is not in the table, and so is given NaN."""
    missed = False
    for i in range(len(out)):
        count = counts[i]
        if 0 <= count < len(table) and np.int64(count) == count:
            out[i] = table[np.uint64(count)]
        else:
            out[i], missed = np.nan, True
    return missed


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
        """Many counts have few distinct values, so each is worked out once."""
        directly = partial(super()._map, formula)
        if self.batch_shape or x.size < 256:
            return directly(x, groups)
        counts = frozen(x.reshape(-1))
        sample = counts[:: len(counts) // 128]
        top = 2 * float(np.fmax.reduce(sample)) + 16
        if not 0 < top < len(counts) / 4 or (sample > np.floor(sample)).any():
            return directly(x, groups)
        table, out = directly(np.arange(top)), np.empty(len(counts))

        def work(rows: slice) -> None:
            if _look_up(table, counts[rows], out[rows]):
                (missed,) = np.nonzero(np.isnan(out[rows]))
                out[rows][missed] = directly(counts[rows][missed])

        run(work, slices(len(out), 1 << 18))
        return out.reshape(x.shape)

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

    def _side_beside(self, k: Array, upper: bool, limit: Array) -> Array:
        """`_side` at whole numbers, or any value that compares with `limit` as it does."""
        return self._side(k, upper)

    def _cdf(self, x: Array) -> Array:
        return self._side(x, upper=False)

    def _sf(self, x: Array) -> Array:
        return self._side(x, upper=True)

    def _tail(self, x: Array) -> Array:
        return np.minimum(2 * np.minimum(self._cdf(x), self._sf(np.ceil(x) - 1)), 1.0)

    def _quantiles(self, area: Array, upper: bool) -> Array:
        """Many quantiles of one distribution are searched for in a table of its tail areas."""
        directly = partial(super()._quantiles, upper=upper)
        if self.batch_shape or area.size < 256 or not 0 < area.min() <= area.max() < 1:
            return directly(area)
        first, last = np.sort(directly(np.array([area.min(), area.max()])))
        if not last - first < area.size / 4 or last > 2.0**52:
            return directly(area)
        counts, areas, out = np.arange(first, last + 1), area.reshape(-1), np.empty(area.size)
        rising, falling = self.cdf(counts), self.sf(counts)

        def work(rows: slice) -> None:
            below, above = _both_sides(areas[rows], upper)
            low = below <= 0.5
            out[rows][low] = first + rising.searchsorted(below[low] * (1 - _ROUNDING))
            out[rows][~low] = first + (-falling).searchsorted(above[~low] * -(1 + _ROUNDING))

        run(work, slices(len(out), 1 << 15))
        return out.reshape(area.shape)

    def _quantile(self, area: Array, upper: bool) -> Array:
        area, *values = np.broadcast_arrays(area, *self.parameters.values())
        flat = self.unchecked(
            **{name: x.ravel() for name, x in zip(self.parameters, values, strict=True)}
        )
        below, above = _both_sides(area.ravel(), upper)

        def reached(cases: Array, k: Array) -> Array:
            """By the smaller tail, with room for rounding where the cdf is exactly the area."""
            yes, low = np.empty(len(k), dtype=bool), below[cases] <= 0.5
            left, right = cases[low], cases[~low]
            least, most = below[left] * (1 - _ROUNDING), above[right] * (1 + _ROUNDING)
            yes[low] = flat[left]._side_beside(k[low], False, least) >= least
            yes[~low] = flat[right]._side_beside(k[~low], True, most) <= most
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
