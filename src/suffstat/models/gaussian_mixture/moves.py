"""Ways off a lesser peak: split a component or start one where rows are ill served; merge, or drop.

After Ueda, Nakano, Ghahramani and Hinton (2000), and Verbeek, Vlassis and Kröse (2003).
"""

from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.distributions.normal_mixture import NormalMixture
from suffstat.linalg.cholesky import correlations, outer
from suffstat.linalg.component_tiles import PROBABILITY
from suffstat.models.gaussian_mixture.component_prior import ComponentPrior
from suffstat.runtime.threads import slices

_SITES = 24  # The rows at which a new component is tried.
_ILL_SERVED = 0.03  # They are drawn from this share of the rows, those of the lowest density.
_NEW_WEIGHT = 0.005


def halved(mixture: NormalMixture, prior: ComponentPrior) -> NormalMixture:
    """Each component as two, 2k and 2k + 1, parted along its longest axis for a typical one."""
    covariances, sd = mixture.covariances, prior.sd
    if mixture.is_diagonal:
        longest = np.argmax(covariances / sd**2, axis=1)
        steps = np.sqrt(covariances) * (np.arange(mixture.dim) == longest[:, None])
    else:
        values, vectors = np.linalg.eigh(covariances / outer(sd))
        steps = vectors[..., -1] * np.sqrt(values[:, -1:]) * sd * mixture.varying
    steps = np.sqrt(2 / np.pi) * steps  # The mean of half a Normal.
    if prior.covariance != "shared":
        narrower = covariances - (steps**2 if mixture.is_diagonal else outer(steps))
        covariances = np.repeat(narrower, 2, axis=0)
    offsets = np.stack([mixture.offsets - steps, mixture.offsets + steps], axis=1)
    weights = np.repeat(mixture.weights / 2, 2)
    return prior.floored(weights, mixture.centre, offsets.reshape(-1, mixture.dim), covariances)


class Change(NamedTuple):
    """The components that go, and those that come."""

    gone: tuple[int, ...]
    weights: Array
    offsets: Array
    covariances: Array


class Moves:
    """The likeliest changes to a `mixture` of the weighted rows, given its fitted `halves`."""

    def __init__(
        self,
        mixture: NormalMixture,
        halves: NormalMixture,
        prior: ComponentPrior,
        rows: tuple[Array, Array],
        rng: np.random.Generator,
    ) -> None:
        self._mixture, self._halves, self._prior = mixture, halves, prior
        self._values, self._weights = values, weights = rows
        count, densities = mixture.count, mixture.log_pdf(values)
        gains = weights * (halves.log_pdf(values) - densities)
        worst = np.flatnonzero(densities <= np.quantile(densities, _ILL_SERVED))
        typical = NormalMixture(np.ones(1), mixture.centre, mixture.offsets[:1], prior.shape[None])
        sites = typical.moved(values[rng.permutation(worst)[:_SITES]] - mixture.centre)
        odds = typical.log_pdf(typical.means)[0] + np.log(_NEW_WEIGHT) - densities
        self._gains, of_sites = np.zeros(count), np.zeros(sites.count)
        self._losses = weights.sum() * np.log1p(1e-12 - mixture.weights)
        self._overlaps = np.zeros((count, count))
        for some in slices(len(values), (1 << 17) // max(count, _SITES)):
            shares = mixture.memberships(values[some], PROBABILITY)
            self._gains += gains[some] @ shares
            self._losses -= weights[some] @ np.log1p(1e-12 - shares)
            self._overlaps += (shares.T * weights[some]) @ shares
            ratios = odds[some, None] - sites.squared_distances(values[some]) / 2
            of_sites += weights[some] @ np.log1p(np.exp(np.clip(ratios, -40, 40)))
        site = sites.offsets[[np.argmax(of_sites)]]
        self._newcomer = Change((), np.array([_NEW_WEIGHT]), site, typical.covariances)

    def _covariances(self, mixture: NormalMixture, chosen: Array) -> Array:
        return mixture.covariances[chosen % len(mixture.covariances)]

    def _split(self, k: int) -> Change:
        halves, pair = self._halves, np.array([2 * k, 2 * k + 1])
        weights = halves.weights[pair] * self._mixture.weights[k] / halves.weights[pair].sum()
        return Change((k,), weights, halves.offsets[pair], self._covariances(halves, pair))

    def _drop(self, k: int) -> Change:
        old = self._mixture
        return Change((k,), old.weights[:0], old.offsets[:0], old.covariances[:0])

    def _merge(self, pair: Array) -> Change:
        """One component with the moments of the two."""
        old = self._mixture
        weight = old.weights[pair].sum(keepdims=True)
        shares, gap = old.weights[pair] / weight, np.diff(old.offsets[pair], axis=0)
        within = np.tensordot(shares, self._covariances(old, pair), 1)
        between = shares.prod() * (gap**2 if old.is_diagonal else outer(gap))
        return Change(tuple(pair), weight, shares[None] @ old.offsets[pair], within + between)

    def splits_gaining(self, least: float) -> int:
        """How many of the components would gain this much log-likelihood by a split."""
        return int(np.count_nonzero(self._gains > least))

    def additions(self, splits: int) -> list[Change]:
        """So many of the best splits, and a newcomer."""
        return [*map(self._split, np.argsort(-self._gains)[:splits]), self._newcomer]

    def removals(self, merges: int) -> list[Change]:
        """So many merges of the components that overlap most, and the drop that costs least."""
        overlaps = correlations(self._overlaps)[1]
        pairs = np.stack(np.triu_indices(len(overlaps), 1), axis=1)
        closest = pairs[np.argsort(-overlaps[*pairs.T], kind="stable")[: 2 * merges]]
        changes = list(map(self._merge, closest))
        changes.sort(key=lambda x: -self._weights @ self.made(x).log_pdf(self._values))
        return [*changes[:merges], self._drop(int(np.argmin(self._losses)))]

    def made(self, *changes: Change) -> NormalMixture:
        """The mixture after `changes`, of which no two take away the same component."""
        old = self._mixture
        kept = np.setdiff1d(np.arange(old.count), [k for x in changes for k in x.gone])
        rest = Change((), old.weights[kept], old.offsets[kept], self._covariances(old, kept))
        _, *parts = zip(rest, *changes, strict=True)
        weights, offsets, covariances = map(np.concatenate, parts)
        covariances = old.covariances if self._prior.covariance == "shared" else covariances
        return self._prior.floored(weights / weights.sum(), old.centre, offsets, covariances)
