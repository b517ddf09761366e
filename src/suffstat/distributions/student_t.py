"""Student's t distribution."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.distribution import Scalar, once_each, quietly
from suffstat.runtime.arguments import checked, positive
from suffstat.special.draws import fill_normal
from suffstat.special.log_gamma import log_ratio, patched
from suffstat.special.tails import t_log_constant, t_point, t_upper


class StudentT(Scalar):
    """loc + scale × t, where t has `dof` degrees of freedom. The scale is not the sd.

    >>> StudentT(loc=0, scale=1, dof=4).var
    np.float64(2.0)
    """

    _event_dims: ClassVar = {"loc": 0, "scale": 0, "dof": 0}
    loc: Array
    scale: Array
    dof: Array

    def __init__(self, *, loc: ArrayLike, scale: ArrayLike, dof: ArrayLike) -> None:
        self._assign(
            loc=checked(loc, "loc"), scale=positive(scale, "scale"), dof=positive(dof, "dof")
        )

    @property
    def mean(self) -> Array:
        """The expected value."""
        return self._defined(self.loc, self.dof > 1, "mean", "dof above 1 (its centre is loc)")

    @property
    def mode(self) -> Array:
        """The value with the highest density."""
        return self.loc

    @property
    @quietly
    def var(self) -> Array:
        """The variance."""
        var = self.scale**2 * (self.dof / (self.dof - 2))
        return self._defined(var, self.dof > 2, "finite variance", "dof above 2")

    @property
    @quietly
    def sd(self) -> Array:
        """The standard deviation."""
        sd = self.scale * np.sqrt(self.dof / (self.dof - 2))
        return self._defined(sd, self.dof > 2, "finite sd", "dof above 2")

    @cached_property
    def _log_constant(self) -> Array:
        return t_log_constant(self.dof) - np.log(self.scale)

    def _log_pdf(self, x: Array) -> Array:
        width = self.scale * np.sqrt(self.dof)

        def far_out(x: Array, loc: Array, width: Array) -> Array:
            return 2 * log_ratio(np.abs(x - loc), width)

        drop = np.asarray(x - self.loc)  # All else is done in this one array.
        drop /= width
        np.log1p(np.square(drop, out=drop), out=drop)
        drop = patched(drop, drop == np.inf, far_out, x, self.loc, width)
        drop *= (self.dof + 1) / -2
        drop += self._log_constant
        return drop

    def _cdf(self, x: Array) -> Array:
        return t_upper(self.dof, (self.loc - x) / self.scale)

    def _sf(self, x: Array) -> Array:
        return t_upper(self.dof, (x - self.loc) / self.scale)

    def _tail(self, x: Array) -> Array:
        return 2 * t_upper(self.dof, np.abs(x - self.loc) / self.scale)

    def _quantile(self, area: Array, upper: bool) -> Array:
        step = self.scale * once_each(t_point, self.dof, area=area)
        return self.loc - step if upper else self.loc + step

    @quietly
    def _ends(self, tail: Array) -> tuple[Array, Array]:
        """The two are equally far from the centre."""
        half = self._map(lambda t, area: once_each(t_point, t.dof, area=area) * t.scale, tail)
        return self.loc + half, self.loc - half

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        root = generator.standard_gamma(self.dof / 2, out.shape)
        fill_normal(generator, out)
        out *= self.scale * np.sqrt(self.dof / 2)
        out /= np.sqrt(root, out=root)
        out += self.loc

    def to_scipy(self) -> Any:
        """The same distribution as an object of `scipy.stats`."""
        from scipy import stats

        return stats.t(self.dof, self.loc, self.scale)
