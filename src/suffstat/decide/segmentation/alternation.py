"""The changes of one series: its segments and its noise, each chosen in the light of the other."""

from contextlib import nullcontext
from math import exp, lgamma, log
from typing import NamedTuple

import numpy as np
from scipy.ndimage import correlate1d, maximum_filter1d

from suffstat._types import Array
from suffstat.decide.segmentation.kalman import VALUE, VARIANCE, Noise, Scale, new_bank
from suffstat.decide.segmentation.noise_fit import KNOWN, OWN, SHARED, NoiseFit, Series, fit_noise
from suffstat.decide.segmentation.partitioning import best_starts, split_evidence
from suffstat.runtime.threads import run, serial

_EVERY_POINT = 400  # In a longer series the search tries only the likely points.
_REACH = 4
_WORTH_THREADS = 4000
_ROUNDS = 5
# In log evidence for each segment: a gain too small to go on for, and the most that is hoped for.
_SETTLED, _FIRST_GAIN = 0.2, 3.0
_BLOCK = 256  # The points within which the weight of the tails is measured.
_FEWEST_STEPS, _HEAVIEST = 8, 8.0
_FREAK_RUNS = 5000
# Drifting noise is scored over all the paths that it may take, but a segmentation only at its best
# places. Each change after the first gets this much log evidence for the places nearby.
_LEEWAY = 1.5
# The noise is fitted to the changes that it then weighs, which overstates their odds. On generated
# series, the odds come true at this power.
_ODDS_POWER = 0.6


class Changes(NamedTuple):
    """The first point of each segment but the first, with its interval and its probability."""

    at: Array
    earliest: Array
    latest: Array
    probability: Array
    noise: Noise


class _Candidate(NamedTuple):
    edges: Array  # The first point of each segment, and then the number of points.
    fit: NoiseFit


def _changes_cost(changes: int, n: int) -> float:
    """Minus the log prior: k changes have the chance 1 / ((k + 1)(k + 2)), and fall anywhere."""
    places = lgamma(n) - lgamma(changes + 1) - lgamma(n - changes)
    return places + log((changes + 1) * (changes + 2) / 2)


def _may_start(values: Array) -> Array:
    """In a long series, where the few points ahead differ more from those behind than nearby."""
    if len(values) <= _EVERY_POINT:
        return np.ones(len(values), bool)
    contrasts = np.abs(correlate1d(values, np.repeat([-1.0, 1.0], _REACH), mode="nearest"))
    chosen = (contrasts == maximum_filter1d(contrasts, 2 * _REACH - 1)) & (contrasts > 0)
    chosen[:: 8 * _REACH] = True  # A smooth curve has no peaks.
    return chosen


def _tail_weight(series: Series, edges: Array) -> float:
    """How many times a Normal's the variance of the squared noise is: (kurtosis − 1) / 2.

    Heavy tails overstate the evidence of a change of variance by that factor. The excess kurtosis
    of the steps between points is half that of the noise.
    """
    points = series.points
    steps = np.diff(points[:, VALUE]) / np.sqrt(points[1:, VARIANCE] + points[:-1, VARIANCE])
    # A change may take a point or two to complete.
    steps = np.delete(steps, (edges[1:-1, None] - np.arange(3)).ravel())
    if len(steps) < _FEWEST_STEPS:
        return 1.0
    size = len(steps) // max(len(steps) // _BLOCK, 1)
    blocks = steps[: len(steps) // size * size].reshape(-1, size)
    squares = (blocks - blocks.mean(axis=1, keepdims=True)) ** 2
    variances = np.maximum(squares.mean(axis=1, keepdims=True), series.floor)
    excess = float(np.mean((squares / variances) ** 2)) - 3
    return min(1 + max(excess - (24 / len(steps)) ** 0.5, 0.0), _HEAVIEST)


class _Alternation:
    def __init__(self, series: Series) -> None:
        self.series, self.n = series, len(series.points)
        self.may_start = _may_start(series.points[:, VALUE])
        self.tail_weight = 1.0

    def caution(self, dof: float) -> float:
        """What the evidence of a change is divided by, under this prior of the variance.

        Heavy tails matter less to a mean, unless the series is long enough to hold freak runs.
        """
        power = min(max(log(self.n) / log(_FREAK_RUNS), 0.5), 1.0)
        return self.tail_weight if dof == OWN else self.tail_weight**power

    def penalty(self, changes: int) -> float:
        """The cost of the last of so many changes."""
        changes = max(changes, 1)
        return max(_changes_cost(changes, self.n) - _changes_cost(changes - 1, self.n), 2.0)

    def edges(self, noise: Noise, scale: Scale, changes: int) -> Array:
        """The best segmentation, if about so many changes are expected."""
        penalty = self.caution(scale.dof) * self.penalty(changes)
        bank, shortest = new_bank(np.array([noise])), self.series.shortest
        previous = best_starts(self.series.points, self.may_start, bank, scale, penalty, shortest)
        found = [self.n]
        while found[-1]:
            found.append(int(previous[found[-1]]))
        return np.array(found[::-1])

    def fitted(self, edges: Array) -> _Candidate:
        changes = len(edges) - 2
        cost = _changes_cost(changes, self.n) - _LEEWAY * max(changes - 1, 0)
        dofs = [KNOWN] if self.series.is_known else [OWN, SHARED]
        priors = np.array([(dof, cost * self.caution(dof)) for dof in dofs])
        return _Candidate(edges, fit_noise(self.series, edges, priors))

    def alternate(self, edges: Array, met: list[_Candidate]) -> None:
        """Fit the noise and the segments in turn, while that may lead past the best of `met`."""
        previous = None
        for rounds_left in range(_ROUNDS, 0, -1):
            if any(np.array_equal(edges, other.edges) for other in met):
                return
            rival = max(met, key=_score, default=None)
            met.append(self.fitted(edges))
            fit = met[-1].fit
            is_settled = previous and fit.score < previous.score + max(1, _SETTLED * len(edges))
            gain = fit.score - previous.score if previous else _FIRST_GAIN * len(edges) + 10
            if rounds_left == 1 or is_settled or (rival and fit.score + gain < _score(rival)):
                return
            if rival and not previous and _are_alike(edges, rival.edges):
                return
            edges, previous = self.edges(fit.noise, fit.scale, len(edges) - 2), fit

    def candidates(self) -> list[_Candidate]:
        """The segmentations that were met, the best first. One of them has no change.

        Noise that is taken as white finds too many changes, and noise that is fitted with no change
        hides some. So the search starts from both sides.
        """
        series, white = self.series, Noise()
        many = self.edges(white, series.scale(series.roughness, SHARED, white), 0)
        if not series.is_known:
            self.tail_weight = _tail_weight(series, many)
        met: list[_Candidate] = []
        unchanged: list[_Candidate] = []
        few: list[Array] = []

        def from_many() -> None:
            if len(many) > 2:
                self.alternate(many, met)

        def from_none() -> None:
            unchanged.append(self.fitted(np.array([0, self.n])))
            noise, scale, _ = unchanged[0].fit
            few.append(self.edges(noise, series.scale(scale.variance, OWN, noise), 0))
            # Where that found none, a common variance may be enough to show a slight change.
            if noise != white and scale.dof == SHARED and len(few[0]) == 2:
                few.append(self.edges(noise, scale, 0))

        with serial() if self.n < _WORTH_THREADS else nullcontext():
            run(lambda side: side(), [from_many, from_none])
        met = unchanged + [candidate for candidate in met if len(candidate.edges) > 2]
        for edges in few:
            self.alternate(edges, met)
        edges, (noise, scale, _) = max(met, key=_score)
        if len(edges) > 2 and scale.dof == SHARED:  # Is there a change of spread among them?
            self.alternate(self.edges(noise, scale._replace(dof=OWN), len(edges) - 2), met)
        return sorted(met, key=_score, reverse=True)


def _are_alike(edges: Array, others: Array) -> bool:
    """Whether two segmentations with many changes have nearly all of them in common."""
    shared = len(np.intersect1d(edges, others, assume_unique=True))
    return shared > 20 and shared > 0.9 * max(len(edges), len(others))


def _score(candidate: _Candidate) -> float:
    return candidate.fit.score


def _doubt(candidates: list[_Candidate], earliest: Array, latest: Array, caution: float) -> Array:
    """The odds against each change from the rivals that explain the series without it."""
    odds = np.zeros(len(earliest))
    for edges, fit in candidates[1:]:
        lacks = np.searchsorted(edges[1:-1], earliest) == np.searchsorted(edges[1:-1], latest + 1)
        odds = np.maximum(odds, lacks * exp((fit.score - _score(candidates[0])) / caution))
    return odds


def find_changes(series: Series, level: float) -> Changes:
    """Each change is then moved to its best place between its neighbours, and weighed there."""
    search = _Alternation(series)
    candidates = search.candidates()
    edges, (noise, scale, _) = candidates[0]
    bank, caution = new_bank(np.array([noise])), search.caution(scale.dof)
    penalty, start = search.penalty(len(edges) - 2), 0
    shares = np.array([1 - level, 1 + level, 0.01, 1.99]) / 2
    places, log_odds = [], []
    for stop in edges[2:]:
        evidence = split_evidence(series.points[start:stop], bank, scale, series.shortest)
        by_place = (evidence[1:] - evidence[0]) / caution - penalty
        peak = int(by_place.argmax())
        below = np.exp(by_place - by_place[peak]).cumsum()
        if (total := by_place[peak] + log(below[-1])) > 0:
            places.append(start + 1 + np.append(peak, np.searchsorted(below, below[-1] * shares)))
            log_odds.append(total)
            start += 1 + peak
    at, earliest, latest, *widest = np.array(places, int).reshape(-1, 5).T
    near = widest[0] - _REACH, widest[1] + _REACH
    against = np.maximum(np.exp(-np.array(log_odds)), _doubt(candidates, *near, caution))
    probability = 1 / (1 + against**_ODDS_POWER)
    return Changes(at, np.minimum(earliest, at), np.maximum(latest, at), probability, noise)
