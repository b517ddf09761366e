"""The Normal distribution, and the prior for a mean when the precision is known."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from suffstat._types import Array
from suffstat.distributions.distribution import Scalar, chosen_marginal, quietly, scratch_pair
from suffstat.distributions.elicit import ends_and_tail
from suffstat.errors import InputError
from suffstat.runtime.arguments import checked, positive
from suffstat.special.draws import fill_normal
from suffstat.special.log_gamma import LOG_2PI, log_growth, weighted_mean
from suffstat.summaries.moments import Moments


class Normal(Scalar):
    """Normal(mean=, sd=), or `var=` or `precision=` = 1 / var in place of `sd=`.

    >>> Normal(mean=1, precision=0.25).sd
    np.float64(2.0)
    """

    _event_dims: ClassVar = {"mean": 0, "sd": 0}
    mean: Array
    sd: Array
    var: Array
    precision: Array
    _spread: str

    def __init__(
        self,
        *,
        mean: ArrayLike,
        sd: ArrayLike | None = None,
        var: ArrayLike | None = None,
        precision: ArrayLike | None = None,
    ) -> None:
        spreads = {"sd": sd, "var": var, "precision": precision}
        given = {name: positive(x, name) for name, x in spreads.items() if x is not None}
        if len(given) != 1:
            raise InputError("a Normal takes exactly one of sd=, var= and precision=")
        self._assign(mean=checked(mean, "mean"), **given)

    @classmethod
    def from_interval(cls, lower: ArrayLike, upper: ArrayLike, level: float = 0.95) -> Self:
        """The Normal with `level` of its probability from `lower` to `upper`, in equal tails."""
        low, high, tail = ends_and_tail(lower, upper, level, "finite")
        return cls(mean=low / 2 + high / 2, sd=(low / 2 - high / 2) / special.ndtri(tail))

    @quietly
    def _assign(self, **parameters: ArrayLike) -> None:
        """Keep the spread as it was given, to the last digit, and derive the other two."""
        mean = parameters.pop("mean")
        ((name, x),) = parameters.items()
        x = np.asarray(x, dtype=np.float64)
        sd = x if name == "sd" else np.sqrt(x) if name == "var" else 1 / np.sqrt(x)
        var = x * x if name == "sd" else x if name == "var" else 1 / x
        super()._assign(mean=mean, **{"sd": sd, "var": var, "precision": 1 / var, name: x})
        vars(self)["_spread"] = name

    @property
    def parameters(self) -> dict[str, Any]:
        """The keyword arguments that would make this distribution again."""
        return {"mean": self.mean, self._spread: getattr(self, self._spread)}

    @property
    def mode(self) -> Array:
        """The value with the highest density."""
        return self.mean

    @cached_property
    def _log_constant(self) -> Array:
        return -np.log(self.sd) - LOG_2PI / 2

    def _log_pdf(self, x: Array) -> Array:
        z, result = scratch_pair(x, self.mean)
        np.divide(np.subtract(x, self.mean, out=z), self.sd, out=z)
        np.multiply(np.multiply(z, -0.5, out=result), z, out=result)
        return np.add(result, self._log_constant, out=result)

    def _cdf(self, x: Array) -> Array:
        return special.ndtr((x - self.mean) / self.sd)

    def _sf(self, x: Array) -> Array:
        return special.ndtr((self.mean - x) / self.sd)

    def _tail(self, x: Array) -> Array:
        return 2 * special.ndtr(-np.abs(x - self.mean) / self.sd)

    def _quantile(self, area: Array, upper: bool) -> Array:
        return self.mean + self.sd * (special.ndtri(area) * (-1 if upper else 1))

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        np.add(np.multiply(fill_normal(generator, out), self.sd, out=out), self.mean, out=out)

    def to_scipy(self) -> Any:
        """The same distribution as an object of `scipy.stats`."""
        from scipy import stats

        return stats.norm(self.mean, self.sd)

    def marginal(self, name: str) -> Self:
        """As the posterior of a mean, this is its own marginal, with the `name` "mean"."""
        return chosen_marginal(name, {"mean": lambda: self})

    @quietly
    def update(self, data: Moments, *, precision: float) -> Self:
        """The mean after `data` with a known `precision` λ: τ′ = τ + nλ, m′ = m + (x̄ − m) nλ/τ′."""
        information = data.n * precision
        gap = data.mean_minus(self.mean[..., None])[..., 0]
        mean = weighted_mean(self.mean, self.precision, data.origin[..., 0], gap, information)
        return self.unchecked(mean=mean, precision=self.precision + information)

    def predictive(self, *, precision: float) -> Self:
        """The next observation, given its known `precision` λ: Normal(m, variance 1/λ + 1/τ)."""
        return self.unchecked(mean=self.mean, var=1 / precision + self.var)

    @quietly
    def log_evidence(self, data: Moments, *, precision: float) -> Array:
        """log p(data) for a known `precision`, with the mean integrated out."""
        information = data.n * precision
        gap = data.mean_minus(self.mean[..., None])[..., 0]
        misfit = precision * data.scatter[..., 0, 0] + gap * gap / (1 / information + self.var)
        narrowing = log_growth(self.precision, information)
        return (data.n * (np.log(precision) - LOG_2PI) - narrowing - misfit) / 2
