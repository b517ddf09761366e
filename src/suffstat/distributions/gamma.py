"""The Gamma distribution, and the prior for a precision when the mean is known."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from suffstat._types import Array
from suffstat.distributions.base import Scalar, chosen_marginal, quietly
from suffstat.distributions.root_inverse_gamma import RootInverseGamma
from suffstat.distributions.student_t import StudentT
from suffstat.numerics.arrays import positive
from suffstat.numerics.special import (
    LOG_2PI,
    deviance,
    log_gamma_step,
    log_growth,
    log_peak,
    log_ratio,
    patched,
)
from suffstat.numerics.tails import gamma_area, gamma_point, once_each
from suffstat.summaries.moments import Moments


class Gamma(Scalar):
    """The density rate^shape x^(shape − 1) exp(−rate x) / Γ(shape). It takes a rate, not a scale.

    >>> Gamma(shape=3, rate=2).mean
    np.float64(1.5)
    """

    _event_dims: ClassVar = {"shape": 0, "rate": 0}
    shape: Array
    rate: Array

    def __init__(self, *, shape: ArrayLike, rate: ArrayLike) -> None:
        self._assign(shape=positive(shape, "shape"), rate=positive(rate, "rate"))

    @property
    def mean(self) -> Array:
        return self.shape / self.rate

    @property
    def var(self) -> Array:
        return self.mean / self.rate

    @property
    def sd(self) -> Array:
        return np.sqrt(self.shape) / self.rate

    @property
    def mode(self) -> Array:
        return np.maximum(self.shape - 1, 0.0) / self.rate

    @cached_property
    def _log_constant(self) -> Array:
        return log_peak(self.shape) + np.log(self.rate)

    def _log_pdf(self, x: Array) -> Array:
        relative = log_ratio(x, self.mean)
        result = self._log_constant - deviance(self.shape, self.rate * x, relative) - relative

        def at_edge(x: Array, shape: Array, rate: Array) -> Array:
            return np.where(x == 0, special.xlogy(shape - 1, 0.0) + np.log(rate), -np.inf)

        return patched(result, (x <= 0) | (x == np.inf), at_edge, x, self.shape, self.rate)

    def _cdf(self, x: Array) -> Array:
        return gamma_area(self.shape, self.rate * x)

    def _sf(self, x: Array) -> Array:
        return gamma_area(self.shape, self.rate * x, upper=True)

    def _quantile(self, area: Array, upper: bool) -> Array:
        return once_each(lambda a, p: gamma_point(a, p, upper), self.shape, area) / self.rate

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        np.divide(generator.standard_gamma(self.shape, out=out), self.rate, out=out)

    def to_scipy(self) -> Any:
        from scipy import stats

        return stats.gamma(self.shape, scale=1 / self.rate)

    def marginal(self, name: str) -> Any:
        """As the posterior of a precision: "precision" is itself, "sd" is 1 / √precision."""
        known = {"precision": lambda: self, "sd": lambda: RootInverseGamma._of(**self.parameters)}
        return chosen_marginal(name, known)

    def update(self, data: Moments, *, mean: float) -> Self:
        """The posterior of the precision: a′ = a + n/2, b′ = b + Σ(x − μ)²/2."""
        return self._of(shape=self.shape + data.n / 2, rate=self.rate + _squares(data, mean) / 2)

    def predictive(self, *, mean: float) -> StudentT:
        """The next observation: t(loc μ, scale² b/a, dof 2a)."""
        return StudentT._of(
            loc=mean, scale=np.sqrt(self.rate) / np.sqrt(self.shape), dof=2 * self.shape
        )

    def log_evidence(self, data: Moments, *, mean: float) -> Array:
        """log p(data), with the precision integrated out."""
        return self._log_evidence_of(data.n, _squares(data, mean))

    @quietly
    def _log_evidence_of(self, n: Array, squares: Array) -> Array:
        """ln Γ(a′) − ln Γ(a) + a ln b − a′ ln b′ − (n/2) ln 2π, arranged not to cancel."""
        precision = log_ratio(self.shape + n / 2, self.rate + squares / 2)
        misfit = self.shape * log_growth(self.rate, squares / 2)
        return log_gamma_step(self.shape, n / 2) + n / 2 * (precision - LOG_2PI) - misfit


def _squares(data: Moments, mean: float) -> Array:
    """Σ(x − μ)² = S + n(x̄ − μ)²."""
    gap = data.mean_minus(mean)[..., 0]
    return data.scatter[..., 0, 0] + data.n * gap * gap
