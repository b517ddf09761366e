"""Pooling estimates with known errors: a Normal prior about the location."""

import numpy as np

from suffstat._types import Array
from suffstat.models.core.pooling.hierarchy import Fit
from suffstat.models.core.pooling.interface import BROADER, Groups, Location


class Effects(Groups):
    """The data is (estimate, its precision, scale), and the prior's variance is scale / exp(t).

    A group without an estimate has 0 for the first two.
    """

    def start(self) -> Array:
        return np.median(self.data[0], keepdims=True)

    def limits(self) -> tuple[float, float]:
        estimate, precision, scale = self.data
        widest = (((estimate - self.start()) ** 2 + 1 / precision) / scale).max()
        return -np.log(1000 * widest), np.log((self.weights * precision * scale).sum())

    def log_hyperprior(self, t: Array) -> Array:
        """Flat in the variance between groups."""
        return -t

    def _variance(self, t: Array) -> Array:
        """Of an estimate about the location."""
        return np.exp(-t) * self.data[2] + 1 / self.data[1]

    def log_evidence(self, t: Array, location: Array) -> Array:
        variance = self._variance(t)
        return -(np.log(variance) + (self.data[0] - location[0]) ** 2 / variance) / 2

    def broad(self, t: Array, location: Array) -> Array:
        variance = BROADER * self._variance(t) + (self.data[0] - location[0]) ** 2
        return np.log(self.data[2] / variance)

    def slopes(self, t: Array, location: Array) -> tuple[Array, Array]:
        weight = 1 / self._variance(t)[None]
        return weight * (self.data[0] - location), weight

    def step(self, location: Array, slope: Array, bend: Array, with_prior: bool) -> Location:
        step = slope / bend  # The location's prior is flat.
        return Location(location + step, 1 / bend, -np.log(bend[0]) / 2, slope * step)

    def moments(self, t: Array, location: Location) -> tuple[Array, Array]:
        estimate, precision, scale = self.data
        variance = 1 / (np.exp(t) / scale + precision)
        pull = np.exp(t) / scale * variance
        return estimate + pull * (location.value - estimate), variance + pull**2 * location.variance

    def own_moments(self) -> tuple[Array, Array]:
        return self.data[:1], 1 / self.data[1:2]


def balanced(fit: Fit, groups: Effects, weights: Array, extent: float = 1.0) -> Fit:
    """Return what pooling took from the weighted total, to each group as far as it was pooled."""
    estimate, precision, _ = groups.data
    lost = extent * (weights * (estimate - fit.mean)).sum()
    doubt = np.maximum(1 - fit.variance * precision, 0) * np.nan_to_num(weights / precision)
    shift = doubt * lost / ((weights * doubt).sum() or np.inf)
    return fit._replace(mean=fit.mean + shift, variance=fit.variance + shift**2)
