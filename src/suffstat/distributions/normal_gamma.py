"""The joint prior for the mean and the precision of a Normal."""

from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Seed
from suffstat.distributions.distribution import Parameters, chosen_marginal, quietly
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.normal import Normal
from suffstat.distributions.root_inverse_gamma import RootInverseGamma
from suffstat.distributions.student_t import StudentT
from suffstat.runtime.arguments import checked, generator, positive
from suffstat.runtime.arrays import as_floats
from suffstat.special.log_gamma import log_growth, weighted_mean
from suffstat.summaries.moments import Moments


class MeanAndPrecision(NamedTuple):
    """A value of a NormalGamma or a NormalWishart: a `mean` and its `precision`."""

    mean: Array
    precision: Array


class NormalGamma(Parameters):
    """λ ~ Gamma(shape, rate), and μ given λ ~ Normal(mean, precision count × λ).

    A value is the pair (μ, λ). For the moments and intervals of one of them, take its `marginal`.

    >>> NormalGamma(mean=0, count=1, shape=2, rate=8).marginal("mean")
    StudentT(loc=0, scale=2, dof=4)
    """

    _event_dims: ClassVar = {"mean": 0, "count": 0, "shape": 0, "rate": 0}
    mean: Array
    count: Array
    shape: Array
    rate: Array

    def __init__(
        self, *, mean: ArrayLike, count: ArrayLike, shape: ArrayLike, rate: ArrayLike
    ) -> None:
        self._assign(
            mean=checked(mean, "mean"),
            count=positive(count, "count"),
            shape=positive(shape, "shape"),
            rate=positive(rate, "rate"),
        )

    @classmethod
    def from_guess(cls, *, mean: ArrayLike, sd: ArrayLike, count: ArrayLike) -> Self:
        """The belief after `count` observations with this mean and sd, and nothing before them.

        They give the sd count − 1 degrees of freedom. Fewer than two observations could show no
        spread, so there the guess at it is worth one degree of freedom, or `count` if that is less.
        """
        rows = positive(count, "count")
        shape = np.maximum(rows - 1, np.minimum(rows, 1)) / 2
        return cls(mean=mean, count=rows, shape=shape, rate=shape * positive(sd, "sd") ** 2)

    @property
    def _precision(self) -> Gamma:
        return Gamma.unchecked(shape=self.shape, rate=self.rate)

    def _t(self, variance_factor: Array) -> StudentT:
        scale = np.sqrt(self.rate) * np.sqrt(variance_factor / self.shape)
        return StudentT.unchecked(loc=self.mean, scale=scale, dof=2 * self.shape)

    @overload
    def marginal(self, name: Literal["mean"]) -> StudentT: ...
    @overload
    def marginal(self, name: Literal["precision"]) -> Gamma: ...
    @overload
    def marginal(self, name: Literal["sd"]) -> RootInverseGamma: ...
    @overload
    def marginal(self, name: str) -> StudentT | Gamma | RootInverseGamma: ...
    def marginal(self, name: str) -> StudentT | Gamma | RootInverseGamma:
        """The distribution of the parameter with this `name`: "mean", "precision" or "sd"."""
        known: dict[str, Callable[[], StudentT | Gamma | RootInverseGamma]] = {
            "mean": lambda: self._t(1 / self.count),
            "precision": lambda: self._precision,
            "sd": lambda: self._precision.marginal("sd"),
        }
        return chosen_marginal(name, known)

    @property
    def mode(self) -> MeanAndPrecision:
        """The pair (mean, precision) with the highest density."""
        return MeanAndPrecision(self.mean, np.maximum(self.shape - 0.5, 0.0) / self.rate)

    @quietly
    def log_pdf(self, mean: ArrayLike, precision: ArrayLike) -> Array:
        """The joint log density at (mean, precision)."""
        precision = as_floats(precision, "precision")
        given = Normal.unchecked(mean=self.mean, precision=self.count * precision)
        joint = self._precision.log_pdf(precision) + given.log_pdf(mean)
        return np.where((precision <= 0) | (precision == np.inf), -np.inf, joint)[()]

    def pdf(self, mean: ArrayLike, precision: ArrayLike) -> Array:
        """The joint density at (`mean`, `precision`)."""
        return np.exp(self.log_pdf(mean, precision))

    @quietly
    def sample(self, n: int, rng: Seed = None) -> MeanAndPrecision:
        """n draws of the mean, with their precisions. `rng` is a seed or a Generator."""
        source = generator(rng)
        precision = self._precision.sample(n, source)
        noise = Normal.unchecked(mean=0, precision=self.count).sample(n, source)
        return MeanAndPrecision(self.mean + noise / np.sqrt(precision), precision)

    def _squares(self, data: Moments) -> Array:
        return data.scatter_about(self.mean[..., None], self.count)[..., 0, 0]

    @quietly
    def update(self, data: Moments) -> Self:
        """The posterior after `data`, whose weight, mean and scatter are n, x̄ and S.

        κ′ = κ + n, m′ = m + (x̄ − m) n/κ′, a′ = a + n/2, b′ = b + (S + (x̄ − m)² κn/κ′)/2.
        """
        gap = data.mean_minus(self.mean[..., None])[..., 0]
        return self.unchecked(
            mean=weighted_mean(self.mean, self.count, data.origin[..., 0], gap, data.n),
            count=self.count + data.n,
            shape=self.shape + data.n / 2,
            rate=self.rate + self._squares(data) / 2,
        )

    def predictive(self) -> StudentT:
        """The next observation: t(loc m, scale² b(κ + 1)/(aκ), dof 2a)."""
        return self._t(1 + 1 / self.count)

    @quietly
    def log_evidence(self, data: Moments) -> Array:
        """log p(data): that of a known mean, plus ½ ln(κ/κ′)."""
        squares = self._squares(data)
        return (
            self._precision._log_evidence_of(data.n, squares) - log_growth(self.count, data.n) / 2
        )
