"""EM for a mixture, over rows that are in memory or are read again for each pass."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from suffstat._types import Array
from suffstat.distributions.normal_mixture import Expected, NormalMixture
from suffstat.errors import UndefinedError
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.linalg.cholesky import outer
from suffstat.models.gaussian_mixture.component_prior import ComponentPrior

Pass: TypeAlias = Callable[[NormalMixture], Expected]


def pass_in_memory(values: Array, weights: Array | None) -> Pass:
    return lambda mixture: mixture.expected(values, weights, mixture.is_diagonal)


def _of_batch(mixture: NormalMixture, batch: Batch) -> Expected:
    return mixture.expected(batch.values, batch.weights, mixture.is_diagonal)


def pass_over(source: Source) -> Pass:
    def expected(mixture: NormalMixture) -> Expected:
        found = source.reduce(partial(_of_batch, mixture))
        assert found is not None
        return found

    return expected


class MixtureSteps:
    """The problem that `squarem.ascend` climbs: the log-likelihood plus the log prior."""

    def __init__(self, expected: Pass, prior: ComponentPrior) -> None:
        self._expected, self._prior = expected, prior
        self._sd, self._rank = prior.sd, np.count_nonzero(prior.variances)
        self._units = prior.sd**2 if prior.covariance == "diagonal" else outer(prior.sd)

    def _is_sound(self, point: NormalMixture) -> bool:
        return point.rank == self._rank and bool(np.isfinite(point.whitening[1]).all())

    def step(self, point: NormalMixture) -> tuple[float, NormalMixture]:
        if not self._is_sound(point):
            raise UndefinedError(
                "a component has collapsed, so the likelihood has no maximum; use prior='auto'"
            )
        found, (sizes, log_prior) = self._expected(point), self._prior.sizes(point)
        return found.log_likelihood + log_prior, self._prior.update(point, found, sizes)

    def flattened(self, point: NormalMixture) -> Array:
        parts = np.log(point.weights), point.offsets / self._sd, point.covariances / self._units
        return np.concatenate([part.ravel() for part in parts])

    def restored(self, vector: Array, like: NormalMixture) -> NormalMixture | None:
        count, end = like.count, like.count + like.offsets.size
        weights = np.exp(np.maximum(vector[:count] - vector[:count].max(), -50))
        offsets = vector[count:end].reshape(like.offsets.shape) * self._sd
        covariances = vector[end:].reshape(like.covariances.shape) * self._units
        point = self._prior.floored(weights / weights.sum(), like.centre, offsets, covariances)
        return point if self._is_sound(point) else None
