"""The pooling of each family: its groups' summaries in, their prior and posteriors out.

Data goes in on a scale near 1, and each posterior comes out as the member of its family that has
the right mean and variance.
"""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from suffstat._types import Array, Notes
from suffstat.distributions.dirichlet import Dirichlet
from suffstat.distributions.distribution import quietly
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.normal import Normal
from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.errors import UndefinedError
from suffstat.models.core.pooling.effects import Effects, balanced
from suffstat.models.core.pooling.hierarchy import DETACHED, Fit, pool
from suffstat.models.core.pooling.interface import LEAST_SHAPE
from suffstat.models.core.pooling.noise import pool_noisy_means
from suffstat.models.core.pooling.rates import Precisions, Rates
from suffstat.models.core.pooling.shares import Shares, pool_categories, rest
from suffstat.summaries.moments import Moments

Belief = TypeVar("Belief")

_LEAST_GROUPS = 5
_LEAST_TAIL = 1.25  # As a precision's shape: a Student t has a variance only above 1.
_STUCK = "no spread, so it had no part in choosing the prior for the spread"


class Pooled(NamedTuple, Generic[Belief]):
    prior: Belief
    posterior: Belief  # A batch, with an entry for each group.
    notes: Notes


def _need_groups(telling: Array, which: str) -> None:
    if (count := int(telling.sum())) < _LEAST_GROUPS:
        raise UndefinedError(
            f"prior='empirical' needs at least {_LEAST_GROUPS} groups {which}, not {count}; "
            "with fewer, pass a prior of your own"
        )


def _notes(fit: Fit, what: str) -> Notes:
    return [
        (fit.apart > DETACHED, f"too far from the others for its {what} to be pooled with theirs")
    ]


@quietly
def pool_shares(counts: Array) -> Pooled[Dirichlet]:
    """From counts (groups, categories), which need not be whole."""
    data = np.ascontiguousarray(counts.T)
    n = data.sum(axis=0)
    _need_groups(n > 1, "of more than one row")
    fit = pool_categories(Shares(data, (n > 0) * 1.0))
    # A Dirichlet has one concentration; that of the most doubtful category covers them all.
    size = 1 / (fit.variance / (fit.mean * rest(fit.mean))).max(axis=0) - 1
    return Pooled(
        Dirichlet.unchecked(concentration=np.exp(fit.bulk.t) * fit.bulk.location),
        Dirichlet.unchecked(
            concentration=np.ascontiguousarray((fit.mean * np.maximum(size, LEAST_SHAPE)).T)
        ),
        _notes(fit, "probabilities"),
    )


def _pool_gamma(
    family: type[Rates], events: Array, exposure: Array, used: Array, what: str
) -> Pooled[Gamma]:
    unit = np.median(exposure[used])
    fit = pool(family(np.array([events, exposure / unit]), used * 1.0))
    shape, rate = np.exp(fit.bulk.t), fit.mean[0] / fit.variance[0]
    return Pooled(
        Gamma.unchecked(shape=shape, rate=shape / fit.bulk.location[0] * unit),
        Gamma.unchecked(shape=fit.mean[0] * rate, rate=rate * unit),
        _notes(fit, what),
    )


@quietly
def pool_rates(events: Array, exposure: Array) -> Pooled[Gamma]:
    """From each group's events, which need not be whole, and its exposure."""
    _need_groups(exposure > 0, "with exposure")
    return _pool_gamma(Rates, events, exposure, exposure > 0, "rate")


@quietly
def pool_effects(estimates: Array, errors: Array) -> Pooled[Normal]:
    """From independent estimates and their standard errors, which must be positive.

    An estimate whose error is infinite or NaN is ignored, and gets what the others predict.
    """
    used = errors < np.inf
    _need_groups(used, "with an estimate")
    origin, unit = np.median(estimates[used]), np.median(errors[used])
    scaled = np.where(used, [(estimates - origin) / unit, (unit / errors) ** 2], 0.0)
    groups = Effects(np.array([*scaled, np.ones(len(used))]), used * 1.0)
    fit = balanced(pool(groups), groups, scaled[1])
    return Pooled(
        Normal.unchecked(
            mean=origin + unit * fit.bulk.location[0], precision=np.exp(fit.bulk.t) / unit**2
        ),
        Normal.unchecked(mean=origin + unit * fit.mean[0], precision=1 / fit.variance[0] / unit**2),
        _notes(fit, "mean"),
    )


@quietly
def pool_means(data: Moments, precision: float) -> Pooled[Normal]:
    """From the moments of rows whose precision is known."""
    return pool_effects(data.origin[:, 0], (data.n * precision) ** -0.5)


def _pool_squares(data: Moments, dof: Array, squares: Array) -> Pooled[Gamma]:
    """Rows with no spread beyond rounding have an unbounded likelihood, so they get no say."""
    stuck = (dof > 0) & (squares <= data.n * (2e-15 * data.origin[:, 0]) ** 2)
    used = (dof > 0) & ~stuck
    _need_groups(used, "whose values vary")
    prior, posterior, notes = _pool_gamma(Precisions, dof / 2, squares / 2, used, "spread")
    # A mixture of far precisions can match a shape near 0, whose tails neither part of it has.
    shape = np.maximum(posterior.shape, np.minimum(prior.shape + dof / 2, _LEAST_TAIL))
    posterior = Gamma.unchecked(shape=shape, rate=posterior.rate * (shape / posterior.shape))
    return Pooled(prior, posterior, [(stuck, _STUCK), *notes])


@quietly
def pool_precisions(data: Moments, mean: float) -> Pooled[Gamma]:
    """From the moments of rows whose mean is known."""
    return _pool_squares(data, data.n, data.scatter_about(mean)[:, 0, 0])


def _row_variance(precision: Gamma) -> Array:
    """A Student t's variance to first order in 1/shape, which is finite at any shape."""
    return (1 + 1 / precision.shape) / precision.mean


@quietly
def pool_means_and_precisions(data: Moments) -> Pooled[NormalGamma]:
    """The precisions are pooled from the scatter within groups, and then the means."""
    n = np.ascontiguousarray(data.n)
    scatter = np.where(n > 1, data.scatter[:, 0, 0], 0.0)
    prior, posterior, notes = _pool_squares(data, np.maximum(n - 1, 0), scatter)
    origin, unit = np.median(data.origin[n > 0, 0]), _row_variance(prior)
    means = np.where(n > 0, data.mean_minus(origin)[:, 0], 0.0) / np.sqrt(unit)
    variances = _row_variance(posterior) / unit
    fit = pool_noisy_means(n, means, scatter / unit, variances)

    def joint(mean: Array, count: Array, precision: Gamma) -> NormalGamma:
        mean = origin + np.sqrt(unit) * mean
        return NormalGamma.unchecked(mean=mean, count=count, **precision.parameters)

    return Pooled(
        joint(fit.bulk.location[0], np.exp(fit.bulk.t), prior),
        joint(fit.mean[0], variances / fit.variance[0], posterior),
        _notes(fit, "mean") + notes,
    )
