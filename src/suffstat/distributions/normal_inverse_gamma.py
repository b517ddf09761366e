"""The joint prior for a regression's coefficients and the variance of its noise."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Seed
from suffstat.distributions.distribution import Parameters, chosen_marginal, quietly
from suffstat.distributions.elliptical import covariance
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.distributions.multivariate_t import MultivariateT
from suffstat.runtime.arguments import checked, generator, positive
from suffstat.runtime.arrays import as_floats
from suffstat.special.log_gamma import LOG_2PI


class CoefficientsAndVariance(NamedTuple):
    """A value of a NormalInverseGamma: the `coefficients`, and the `variance` of the noise."""

    coefficients: Array
    variance: Array


class NormalInverseGamma(Parameters):
    """1/σ² ~ Gamma(shape, rate), and β given σ² ~ Normal(mean, σ² × cov).

    A value is the pair (β, σ²). `mean` is (d,), and `cov` is (d, d), in units of σ².

    >>> NormalInverseGamma(mean=[0], cov=[[1]], shape=2, rate=8).marginal("coefficients")
    MultivariateT(loc=[0], scale_matrix=[[4]], dof=4)
    """

    _event_dims: ClassVar = {"mean": 1, "cov": 2, "shape": 0, "rate": 0}
    mean: Array
    cov: Array
    shape: Array
    rate: Array

    def __init__(
        self, *, mean: ArrayLike, cov: ArrayLike, shape: ArrayLike, rate: ArrayLike
    ) -> None:
        self._assign(
            mean=checked(mean, "mean", ndim=1),
            cov=covariance(cov, "cov"),
            shape=positive(shape, "shape"),
            rate=positive(rate, "rate"),
        )

    @property
    def _precision(self) -> Gamma:
        return Gamma.unchecked(shape=self.shape, rate=self.rate)

    def _coefficients(self) -> MultivariateT:
        matrix = self.cov * (self.rate / self.shape)[..., None, None]
        return MultivariateT.unchecked(loc=self.mean, scale_matrix=matrix, dof=2 * self.shape)

    def marginal(self, name: str) -> Any:
        """The distribution with this `name`: "coefficients", or the noise's "precision" or "sd"."""
        known: dict[str, Callable[[], Parameters]] = {
            "coefficients": self._coefficients,
            "precision": lambda: self._precision,
            "sd": lambda: self._precision.marginal("sd"),
        }
        return chosen_marginal(name, known)

    @quietly
    def log_pdf(self, coefficients: ArrayLike, variance: ArrayLike) -> Array:
        """The joint log density at (`coefficients`, `variance`)."""
        variance = as_floats(variance, "variance")
        unit = MultivariateNormal.unchecked(mean=self.mean, cov=self.cov)
        spread = unit.factor.log_determinant + unit.dim * (LOG_2PI + np.log(variance))
        given = -(spread + unit.mahalanobis(coefficients) ** 2 / variance) / 2
        joint = self._precision.log_pdf(1 / variance) - 2 * np.log(variance) + given
        return np.where((variance <= 0) | (variance == np.inf), -np.inf, joint)[()]

    def pdf(self, coefficients: ArrayLike, variance: ArrayLike) -> Array:
        """The joint density at (`coefficients`, `variance`)."""
        return np.exp(self.log_pdf(coefficients, variance))

    @quietly
    def sample(self, n: int, rng: Seed = None) -> CoefficientsAndVariance:
        """n draws of the coefficients, with their variances. `rng` is a seed or a Generator."""
        source = generator(rng)
        variance = 1 / self._precision.sample(n, source)
        noise = MultivariateNormal.unchecked(mean=0 * self.mean, cov=self.cov).sample(n, source)
        return CoefficientsAndVariance(self.mean + noise * np.sqrt(variance)[..., None], variance)
