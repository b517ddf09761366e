"""Finding a good mixture for a sample of the rows, and the number of its components.

EM finds the nearest peak. So it starts from several k-means partitions, under several metrics, and
the best of these is improved by moving a component from where it is least needed to where it gains
most.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from suffstat._types import Array
from suffstat.distributions.normal_mixture import Covariance, NormalMixture
from suffstat.models.gaussian_mixture.component_prior import (
    ComponentPrior,
    coarseness,
    scatters,
    typical,
)
from suffstat.models.gaussian_mixture.em_steps import MixtureSteps, pass_in_memory
from suffstat.models.gaussian_mixture.k_means import TooFewRowsError, k_means, sharpened
from suffstat.models.gaussian_mixture.moves import Moves, halved
from suffstat.runtime.threads import run
from suffstat.special.squarem import ascend

T = TypeVar("T")
MOST_COMPONENTS = 40  # Of those that "auto" tries.
_STARTS = 12
_SCREENING, _REFINING = (1e-3, 12), (1e-5, 60)  # A tolerance for each row, and the most passes.
_FINALISTS = 3
_MERGES, _SPLITS = 2, 2
_LEAST_GAIN = 1e-4  # For each row. A move that gains less has only climbed the same peak further.
_THREADED_CELLS = 1 << 16  # With fewer, most of the time is Python's, and threads only wait.


class Candidate(NamedTuple):
    objective: float
    mixture: NormalMixture


def _best(candidates: Sequence[Candidate], count: int = 1) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -candidate.objective)[:count]


def parameter_count(mixture: NormalMixture) -> int:
    """How many numbers a mixture is free to choose."""
    dim = mixture.rank
    each = dim if mixture.is_diagonal else dim * (dim + 1) // 2
    return mixture.count * (dim + 1) - 1 + len(mixture.covariances) * each


class Search:
    """values, weights: the sample. centre, variances: of all the rows."""

    def __init__(
        self,
        values: Array,
        weights: Array | None,
        centre: Array,
        variances: Array,
        covariance: Covariance,
        rng: np.random.Generator,
        report: Callable[[str], None],
    ) -> None:
        self._values, self._weights, self._expected = (
            values,
            weights,
            pass_in_memory(values, weights),
        )
        self._centre, self._variances, self._covariance = centre, variances, covariance
        self._rng, self._report = rng, report
        self._each = np.ones(len(values)) if weights is None else weights
        self._n, self._coarseness = float(self._each.sum()), coarseness(values, weights)
        self._standardised = self._metric(variances)
        self.prior = self._prior_of_partition(self._standardised)
        self._sphered = self._metric(self.prior.shape)

    def _metric(self, covariance: Array) -> NormalMixture:
        return NormalMixture(np.ones(1), self._centre, 0 * self._centre[None], covariance[None])

    def _map(
        self, function: Callable[[T], Candidate], tasks: Sequence[T], k: int
    ) -> list[Candidate]:
        is_large = self._values.size * k >= _THREADED_CELLS
        return run(function, tasks) if is_large else list(map(function, tasks))

    # The prior.

    def _prior_like(self, counts: Array, covariances: Array, least: Array) -> ComponentPrior:
        steps, shares = self._coarseness
        least = np.maximum(least, steps**2 / 48)
        shape = typical(counts, covariances, least, self._variances)
        return ComponentPrior.of(self._covariance, shape, steps, shares)

    def _prior_of_partition(self, partition: NormalMixture) -> ComponentPrior:
        found = partition.expected(self._values, self._weights, self._covariance == "diagonal")
        counts, _, scatter = scatters(found)
        return self._prior_like(counts, (scatter.T / counts).T, 1e-24 * self._variances)

    def _learn_prior(self, best: Candidate) -> Candidate:
        """Take the typical component from a fit, which knows it better than k-means does."""
        mixture = best.mixture
        counts = self._n * (mixture.weights if len(mixture.covariances) > 1 else np.ones(1))
        # One that rests on the floor has no say, or the floor would sink with each round.
        prior = self._prior_like(counts, mixture.covariances, 2 * self.prior.floor)
        self.prior = prior.tempered(mixture, self._expected(mixture))
        return self._climb(self._allowed(mixture), _REFINING)

    def _allowed(self, m: NormalMixture) -> NormalMixture:
        return self.prior.floored(m.weights / m.weights.sum(), m.centre, m.offsets, m.covariances)

    # Starts.

    def _climb(self, start: NormalMixture, limits: tuple[float, int]) -> Candidate:
        self._report(f"searching with {start.count} components, on {len(self._values):,} rows")
        steps = MixtureSteps(self._expected, self.prior)
        found = ascend(steps, start, limits[0] * self._n, limits[1])
        return Candidate(found.history[-1], found.point)

    def _of_partition(self, partition: NormalMixture) -> NormalMixture:
        found = partition.expected(self._values, self._weights, self._covariance == "diagonal")
        return self.prior.update(partition, found, np.ones(1))

    def _k_means(self, metric: NormalMixture, k: int, rng: np.random.Generator) -> NormalMixture:
        return k_means(self._values, self._weights, metric, k, rng)

    def _started(self, k: int, metrics: Sequence[NormalMixture]) -> list[Candidate]:
        def attempt(task: tuple[NormalMixture, int]) -> Candidate:
            partition = self._k_means(task[0], k, np.random.default_rng(task[1]))
            return self._climb(self._of_partition(partition), _SCREENING)

        seeds = self._rng.integers(1 << 62, size=len(metrics))
        return self._map(attempt, list(zip(metrics, seeds, strict=True)), k)

    def _refined(self, candidates: Sequence[Candidate], count: int) -> Candidate:
        distinct: list[Candidate] = []
        for each in _best(candidates, len(candidates)):
            if not distinct or distinct[-1].objective - each.objective > 1e-7 * self._n:
                distinct.append(each)
        k = distinct[0].mixture.count
        return _best(self._map(lambda x: self._climb(x.mixture, _REFINING), distinct[:count], k))[0]

    def _screened(self, starts: Sequence[NormalMixture]) -> list[Candidate]:
        return self._map(lambda start: self._climb(start, _SCREENING), starts, starts[0].count)

    def _moves(self, mixture: NormalMixture) -> Moves:
        halves = self._climb(halved(mixture, self.prior), _SCREENING).mixture
        return Moves(mixture, halves, self.prior, (self._values, self._each), self._rng)

    def _moved(self, best: Candidate) -> Candidate:
        moves = self._moves(best.mixture)
        pairs = product(moves.additions(_SPLITS), moves.removals(_MERGES))
        starts = [moves.made(*pair) for pair in pairs if not {*pair[0].gone} & {*pair[1].gone}]
        return self._refined(self._screened(starts), 2)

    # The whole search.

    def from_means(self, means: Array) -> NormalMixture:
        """Give each row to the nearest of the `means`, in units of the columns' sds."""
        offsets = (means - self._centre) * (self._variances > 0)
        partition = sharpened(self._values, self._standardised, offsets)
        self.prior = self._prior_of_partition(partition)
        return self._learn_prior(self._climb(self._of_partition(partition), _SCREENING)).mixture

    def of_size(self, k: int, rival: NormalMixture | None = None) -> NormalMixture:
        """The best mixture of k components that can be found."""
        self.prior = self._prior_of_partition(self._k_means(self._standardised, k, self._rng))
        if k == 1:
            return self._of_partition(self._standardised)
        metrics = [self._standardised, self._sphered, self._metric(self.prior.shape)]
        tried = self._started(k, metrics * (_STARTS // 4))
        tried += [self._climb(self._allowed(rival), _SCREENING)] if rival else []
        best = self._learn_prior(self._refined(tried, _FINALISTS))
        tried = self._started(k, [self._metric(self.prior.shape)] * (_STARTS // 4))
        best = _best([best, self._refined(tried, 1)])[0]
        for _ in range(4 + k // 4):
            moved = self._moved(best)
            if moved.objective - best.objective <= _LEAST_GAIN * self._n:
                break
            best = moved
        return self._learn_prior(best).mixture

    def _bic(self, mixture: NormalMixture) -> float:
        fit = self._expected(mixture).log_likelihood
        return float(parameter_count(mixture) * np.log(max(self._n, 2)) - 2 * fit)

    def _grown(self, smaller: NormalMixture) -> NormalMixture:
        """A quick search for one more component; or for several, if each clearly pays its way."""
        moves, count = self._moves(smaller), smaller.count
        price = parameter_count(smaller) / count * np.log(self._n) / 2
        more = max(min(moves.splits_gaining(2 * price), count // 3, MOST_COMPONENTS - count), 1)
        metrics = [self._standardised, self._sphered, self._metric(self.prior.shape)]
        tried = self._started(count + more, metrics)
        if more == 1:
            tried += self._screened(list(map(moves.made, moves.additions(_SPLITS))))
        else:
            tried += self._screened([moves.made(*moves.additions(more)[:more])])
        return self._learn_prior(_best(tried)[0]).mixture

    def of_best_size(self) -> NormalMixture:
        """By BIC. Adding components ends once several in a row have failed to lower it."""
        latest = best = self.of_size(1)
        least = self._bic(best)
        with suppress(TooFewRowsError):
            while latest.count < min(best.count + max(4, best.count // 2), MOST_COMPONENTS):
                latest = self._grown(latest)
                if (bic := self._bic(latest)) < least:
                    best, least = latest, bic
        return self.of_size(best.count, best)
