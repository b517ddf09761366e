"""The changes of one series: its segments and its noise, each chosen in the light of the other."""

from math import lgamma, log
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from suffstat._types import Array
from suffstat.decide.segmentation.kalman import VALUE, VARIANCE, Noise, Scale, new_bank
from suffstat.decide.segmentation.noise_fit import OWN, NoiseFit, Series, fit_noise, parameter_cost
from suffstat.decide.segmentation.search import best_starts, split_evidence

_EVERY_POINT = 4000  # In a longer series the search tries one point in each _STRIDE.
_STRIDE = 4
_ROUNDS = 4
_BLOCK = 64
CREDIT = 1.5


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
    """Minus the log prior of a segmentation: 1 / ((k + 1)(k + 2)) for k changes, placed anywhere."""
    places = lgamma(n) - lgamma(changes + 1) - lgamma(n - changes)
    return places + log((changes + 1) * (changes + 2) / 2)


def _may_start(values: Array) -> Array:
    """In a long series, the point of each stride that is furthest from the one before it."""
    if len(values) <= _EVERY_POINT:
        return np.ones(len(values), bool)
    jumps = np.abs(np.diff(values, prepend=values[0]))[: len(values) // _STRIDE * _STRIDE]
    chosen = np.zeros(len(values), bool)
    chosen[jumps.reshape(-1, _STRIDE).argmax(axis=1) + np.arange(0, len(jumps), _STRIDE)] = True
    return chosen


def _tail_weight(points: Array, edges: Array) -> float:
    """How many times a Normal's the variance of the squared noise is: (kurtosis − 1) / 2.

    Heavy tails overstate the evidence of a change of variance by that factor. The excess kurtosis
    of the steps between points is half that of the noise.
    """
    steps = np.diff(points[:, VALUE]) / np.sqrt(points[1:, VARIANCE] + points[:-1, VARIANCE])
    steps = np.delete(steps, edges[1:-1] - 1)
    size = len(steps) // max(len(steps) // _BLOCK, 1)
    blocks = steps[: len(steps) // size * size].reshape(-1, size)
    squares = (blocks - blocks.mean(axis=1, keepdims=True)) ** 2
    variances = squares.mean(axis=1, keepdims=True)
    if not (varied := variances[:, 0] > 0).any():
        return 1.0
    excess = float(np.mean((squares[varied] / variances[varied]) ** 2)) - 3
    return 1 + max(excess - (24 / len(steps)) ** 0.5, 0.0)


class _Search:
    def __init__(self, series: Series) -> None:
        self.series, self.n = series, len(series.points)
        self.may_start = _may_start(series.points[:, VALUE])
        self.tail_weight = 1.0
        self.seen: dict[bytes, _Candidate] = {}

    def caution(self, scale: Scale) -> float:
        """What the evidence of a change is divided by. Heavy tails matter less to a mean."""
        return self.tail_weight if scale.dof == OWN else self.tail_weight**0.5

    def penalty(self, changes: int) -> float:
        """The cost of the last of so many changes."""
        changes = max(changes, 1)
        return max(_changes_cost(changes, self.n) - _changes_cost(changes - 1, self.n), 2.0)

    def edges(self, noise: Noise, scale: Scale, changes: int) -> Array:
        """The best segmentation, if about so many changes are expected."""
        penalty = self.caution(scale) * self.penalty(changes)
        bank, shortest = new_bank(np.array([noise])), self.series.shortest
        previous = best_starts(self.series.points, self.may_start, bank, scale, penalty, shortest)
        found = [self.n]
        while found[-1]:
            found.append(int(previous[found[-1]]))
        return np.array(found[::-1])

    def fitted(self, edges: Array) -> _Candidate:
        if (key := edges.tobytes()) not in self.seen:
            changes = len(edges) - 2
            cost = _changes_cost(changes, self.n) - CREDIT * changes
            costs = cost * self.tail_weight ** np.array([1, 0.5])
            self.seen[key] = _Candidate(edges, fit_noise(self.series, edges, costs))
        return self.seen[key]

    def alternate(self, edges: Array) -> None:
        """Fit the noise and the segments in turn, until nothing new or better comes of it."""
        score = -np.inf
        for _ in range(_ROUNDS):
            if edges.tobytes() in self.seen:
                return
            fit = self.fitted(edges).fit
            if fit.score < score + 1:
                return
            edges, score = self.edges(fit.noise, fit.scale, len(edges) - 2), fit.score

    def best(self) -> tuple[_Candidate, _Candidate]:
        """The best segmentation, and that with no change.

        Noise that is taken as white finds too many changes, and noise that is fitted with no change
        hides some. So the search starts from both sides.
        """
        series, white = self.series, Noise()
        rough = series.scale(series.roughness, OWN, white)
        many = self.edges(white, rough, 0)
        if not series.is_known:
            self.tail_weight = _tail_weight(series.points, many)
        if self.tail_weight > 1.2 and len(many) > 2:
            many = self.edges(white, rough, 0)
        none = self.fitted(np.array([0, self.n]))
        self.alternate(many)
        noise, scale, _ = none.fit
        self.alternate(self.edges(noise, scale, 0))
        if noise != white:
            self.alternate(self.edges(noise, series.scale(scale.variance, OWN, noise), 0))
        return max(self.seen.values(), key=lambda candidate: candidate.fit.score), none


def find_changes(series: Series, level: float) -> Changes:
    """Each change is then moved to its best place between its neighbours, and weighed there."""
    search = _Search(series)
    (edges, (noise, scale, _)), none = search.best()
    bank, caution = new_bank(np.array([noise])), search.caution(scale)
    penalty, kept = search.penalty(len(edges) - 2), [0]
    rows = []
    for stop in edges[2:]:
        start = kept[-1]
        evidence = split_evidence(series.points[start:stop], bank, scale, series.shortest)
        log_odds = (evidence[1:] - evidence[0]) / caution - penalty
        peak = int(log_odds.argmax())
        shares = np.exp(log_odds - log_odds[peak]).cumsum()
        total = log_odds[peak] + log(shares[-1])
        if total > 0:
            ends = np.searchsorted(shares, shares[-1] * np.array([1 - level, 1 + level]) / 2)
            kept.append(start + 1 + peak)
            rows.append((start + 1 + min(ends[0], peak), start + 1 + max(ends[1], peak), total))
    earliest, latest, log_odds = np.reshape(rows, (-1, 3)).T
    return Changes(np.array(kept[1:], int), earliest.astype(int), latest.astype(int), expit(log_odds), noise)
