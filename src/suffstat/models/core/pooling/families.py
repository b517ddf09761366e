"""The pooling of each family: its groups' summaries in, their prior and posteriors out."""

from typing import Generic, NamedTuple, TypeVar

from suffstat._types import Array, Notes
from suffstat.distributions.dirichlet import Dirichlet
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.normal import Normal
from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.models.core.pooling import means, rates, shares
from suffstat.models.core.pooling.profile import need_groups
from suffstat.summaries.moments import Moments

Belief = TypeVar("Belief")
_STUCK = "no spread, so it had no part in choosing the prior"
_APART = "too far from the others for its mean to be pooled with theirs"


class Pooled(NamedTuple, Generic[Belief]):
    prior: Belief
    posterior: Belief  # A batch, with an entry for each group.
    notes: Notes


def _rounding(data: Moments) -> Array:
    return data.n * (2e-15 * data.origin[..., 0]) ** 2


def pool_shares(counts: Array) -> Pooled[Dirichlet]:
    """From counts (groups, categories), which need not be whole."""
    prior, posterior = (Dirichlet.unchecked(concentration=x) for x in shares.pool_shares(counts))
    return Pooled(prior, posterior, [])


def pool_rates(events: Array, exposure: Array) -> Pooled[Gamma]:
    """From each group's events, which need not be whole, and its exposure."""
    used = exposure > 0
    need_groups(int(used.sum()), "with exposure")
    return Pooled(*rates.pool_rates(events, exposure, used, rates.of_counts), [])


def pool_means(data: Moments, precision: float) -> Pooled[Normal]:
    prior, posterior = means.pool_means(data, precision)
    return Pooled(prior, posterior, [(posterior.precision == data.n * precision, _APART)])


def pool_precisions(data: Moments, mean: float) -> Pooled[Gamma]:
    squares = data.scatter_about(mean)[:, 0, 0]
    stuck = (data.n > 0) & (squares <= _rounding(data))
    used = (data.n > 0) & ~stuck
    need_groups(int(used.sum()), "whose values vary")
    found = rates.pool_rates(data.n / 2, squares / 2, used, rates.of_squares)
    return Pooled(*found, [(stuck, _STUCK)])


def pool_means_and_precisions(data: Moments) -> Pooled[NormalGamma]:
    stuck = (data.n > 1) & (data.scatter[..., 0, 0] <= _rounding(data))
    prior, posterior = means.pool_means_and_precisions(data, (data.n > 0) & ~stuck)
    return Pooled(prior, posterior, [(stuck, _STUCK), (posterior.count == data.n, _APART)])
