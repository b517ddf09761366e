"""The Dirichlet distribution, and the prior for the probabilities of categories."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from suffstat._types import Array
from suffstat.distributions.beta import Beta
from suffstat.distributions.categorical import SUM_TOLERANCE, Categorical
from suffstat.distributions.distribution import Distribution, quietly
from suffstat.errors import InputError
from suffstat.keys.pandas_labels import in_order, is_pandas
from suffstat.runtime.arguments import positive
from suffstat.runtime.arrays import as_floats
from suffstat.special.log_gamma import (
    CANCELS,
    deviance,
    log_dirichlet_peak,
    log_ratio,
    log_sequence,
    others,
    row_sums,
)
from suffstat.summaries.counts import Counts


class Dirichlet(Distribution):
    """Probabilities (k,) that sum to 1, with a density in proportion to Π x^(concentration − 1).

    As a prior, one concentration alone stands for that value in every category.

    >>> Dirichlet(concentration=[1, 2, 5]).marginal(1)
    Beta(alpha=2, beta=6)
    """

    _event_dims: ClassVar = {"concentration": 1}
    concentration: Array

    def __init__(self, *, concentration: ArrayLike) -> None:
        if is_pandas(concentration):
            positions = range(np.shape(concentration)[-1])
            concentration = in_order(concentration, positions, "concentration")
        values = np.atleast_1d(as_floats(concentration, "concentration"))
        self._assign(concentration=positive(values, "concentration", ndim=1))

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one draw."""
        return (self.concentration.shape[-1],)

    @property
    def marginals(self) -> Beta:
        """Each category's probability, as the last axis of a batch."""
        return Beta.unchecked(alpha=self.concentration, beta=others(self.concentration))

    def marginal(self, index: int) -> Beta:
        """The distribution of the probability of the category at position `index`."""
        (size,) = self.event_shape
        if not isinstance(index, int | np.integer) or not -size <= index < size or size < 2:
            raise InputError(
                f"index must be the position of one of {size} categories, not {index!r}"
            )
        return self.marginals[(slice(None),) * len(self.batch_shape) + (index,)]

    @property
    def mean(self) -> Array:
        """The expected probability of each category."""
        return self.marginals.mean

    @property
    def var(self) -> Array:
        """The variance of each category's probability."""
        return self.marginals.var

    @property
    def sd(self) -> Array:
        """The standard deviation of each category's probability."""
        return self.marginals.sd

    @property
    @quietly
    def mode(self) -> Array:
        """The value with the highest density."""
        excess = self.concentration - 1
        single = (excess >= 0).all(axis=-1) & excess.any(axis=-1)
        mode = excess / excess.sum(axis=-1, keepdims=True)
        return self._defined(
            mode, single, "single mode", "every concentration at least 1, and one above"
        )

    @cached_property
    def _log_constant(self) -> Array:
        return log_dirichlet_peak(self.concentration)

    @cached_property
    def _log_beta(self) -> Array:
        alpha = self.concentration
        return row_sums(special.gammaln(alpha)) - special.gammaln(row_sums(alpha))

    def _log_pdf(self, x: Array) -> Array:
        alpha, total = self.concentration, row_sums(x)
        size = alpha.sum(axis=-1, keepdims=True)
        outside, is_inside = np.abs(total - 1) > SUM_TOLERANCE, x.min(initial=1.0) > 0
        if is_inside and np.all(size <= CANCELS):  # The textbook formula's terms do not cancel.
            logs = np.einsum("...j,...j->...", np.log(x, dtype=np.float64), alpha - 1)
            excess = size[..., 0] * (total - 1)  # As below, where x sums to 1 only roughly.
            return np.where(outside, -np.inf, logs - excess - self._log_beta)
        relative = log_ratio(x, alpha / size)
        terms = deviance(alpha, size * x, relative) + relative + np.log(alpha / size)
        if not is_inside:
            terms = np.where(x == 0, -np.log(size) - 1 - special.xlogy(alpha - 1, 0.0), terms)
            outside |= (x < 0).any(axis=-1)
        return np.where(outside, -np.inf, self._log_constant - row_sums(terms))

    def _draw(self, generator: np.random.Generator, out: Array) -> None:
        alpha = self.concentration
        if alpha.min() >= 0.1 and not self.batch_shape:
            out[...] = generator.dirichlet(alpha, len(out))
            return
        if alpha.min() >= 0.1:
            generator.standard_gamma(alpha, out=out)
        else:  # Such Gamma draws underflow, so take their logs: G(α) = G(α + 1) U^(1/α).
            logs = np.log(generator.standard_gamma(alpha + 1, out=out))
            logs -= generator.standard_exponential(out.shape) / alpha
            np.exp(logs - logs.max(axis=-1, keepdims=True), out=out)
        out /= row_sums(out)[..., None]

    def update(self, data: Counts) -> Self:
        """The posterior after `data`, the counts of the categories: α + counts."""
        return self.unchecked(concentration=self.concentration + data.counts)

    def predictive(self) -> Categorical:
        """The position of the next observation's category."""
        return Categorical.unchecked(prob=self.mean)

    @quietly
    def log_evidence(self, data: Counts) -> Array:
        """log p(data) = ln B(α′) − ln B(α), for the observations in their order."""
        return log_sequence(*np.broadcast_arrays(self.concentration, data.counts))
