"""The total evidence along the log concentration t, with the location at its best for each t."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import ceil, floor, sqrt
from typing import Any, NamedTuple, Self

import numpy as np

from suffstat._types import Array
from suffstat.distributions.distribution import quietly
from suffstat.errors import UndefinedError
from suffstat.runtime.threads import run, slices

LEAST_GROUPS = 5
MOST_STEPS = 200
MANY = 10_000  # With more groups, the search starts from that of a sample of them.
LEAST_CONCENTRATION = 1e-3
_BLOCK = 1 << 15
_FAINT = 7.0  # A point this far below the heaviest, in log weight, ends the average.


class Point(NamedTuple):
    t: float
    evidence: float
    volume: float  # The log of the location's uncertainty, by which to integrate it out.
    location: Any
    variance: Array | float  # Of the location.


Mixture = list[tuple[float, Point]]


def need_groups(count: int, which: str) -> None:
    if count < LEAST_GROUPS:
        raise UndefinedError(
            f"prior='empirical' needs at least {LEAST_GROUPS} groups {which}, not {count}; "
            "with fewer, pass a prior of your own"
        )


def by_blocks(function: Callable[..., Any], *arrays: Array) -> list[Any]:
    """function of each block of the arrays' rows, on threads."""
    blocks = slices(len(arrays[0]), _BLOCK * len(arrays[0]) // max(arrays[0].size, 1))
    return run(quietly(lambda rows: function(*(x[rows] for x in arrays))), blocks)


def total(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.sum(by_blocks(function, *arrays), axis=0)


def moments(mixture: Mixture, given: Callable[[Point], tuple[Array, Array]]) -> tuple[Array, Array]:
    """The mean and variance over a mixture, from those at each of its points."""
    base: Array = None
    shift = squares = 0.0
    for weight, point in mixture:
        mean, variance = given(point)
        base = mean if base is None else base
        shift = shift + weight * (mean - base)
        squares = squares + weight * (variance + (mean - base) ** 2)
    return base + shift, squares - shift * shift


class Profile(ABC):
    """Subclasses hold the groups' statistics in `data`, as arrays with a row for each group."""

    data: tuple[Array, ...]
    # Beyond the upper bound, the prior would claim to know the location better than all the data.
    bounds: tuple[float, float]

    @abstractmethod
    def _point(self, t: float, start: Any) -> Point:
        """`start` is the location at a t nearby, if one is known."""

    @abstractmethod
    def _of(self, *data: Array) -> Self:
        """The same profile, of other groups."""

    def _log_hyperprior(self, t: float) -> float:
        """Flat in the groups' relative variance, 1 / (1 + concentration).

        Flat in their sd would pool more, and its 95% intervals cover as little as 91%.
        """
        return float(t - 2 * np.logaddexp(0, t))

    @property
    def _settled(self) -> float:
        """A step of the location that gains less evidence than this is the last."""
        return 1e-12 if len(self.data[0]) <= MANY else 4.0

    def __init__(self) -> None:
        self._points: dict[float, Point] = {}
        self._curvature = 0.0

    @property
    def _step(self) -> float:
        """About one and a half sd of t, once `peak` has found the curvature."""
        return min(1.5 / sqrt(max(self._curvature, 1e-9)), 1.0)

    def at(self, t: float) -> Point:
        t = min(max(t, self.bounds[0]), self.bounds[1])
        if t not in self._points:
            near = min(self._points.values(), key=lambda point: abs(point.t - t), default=None)
            self._points[t] = self._point(t, near and near.location)
        return self._points[t]

    def peak(self, start: Point | None = None) -> Point:
        """The point of greatest evidence."""
        from scipy.optimize import minimize_scalar

        count = len(self.data[0])
        if start is None and count > MANY:
            chosen = np.random.default_rng(0).choice(count, MANY, replace=False)
            start = self._of(*(x[chosen] for x in self.data)).peak()
        if start is None:
            whole = range(ceil(self.bounds[1]), floor(self.bounds[0]) - 1, -1)
            best = max(map(self.at, whole), key=lambda point: point.evidence)
        else:
            t = min(max(start.t, self.bounds[0]), self.bounds[1])
            best = self._points.setdefault(t, self._point(t, start.location))
        for step in (-1, 1):
            while (beside := self.at(best.t + step)).evidence > best.evidence:
                best = beside
        low, high = self.at(best.t - 1), self.at(best.t + 1)
        self._curvature = 2 * best.evidence - low.evidence - high.evidence
        if count > MANY and self._curvature > 1e3:  # So sharp a peak is a parabola.
            for _ in range(MOST_STEPS):
                left, right = (self.at(best.t + x * self._step).evidence for x in (-1, 1))
                bend = 2 * best.evidence - left - right
                move = min(max((right - left) / max(2 * bend, 1e-3), -100), 100)
                beside = best if abs(move) < 0.1 else self.at(best.t + move * self._step)
                if beside.evidence <= best.evidence:
                    break
                best = beside
        elif count <= MANY or self._curvature > 0.1:
            near = 1e-7 if count <= MANY else min(0.3 / np.sqrt(self._curvature), 0.3)
            minimize_scalar(
                lambda t: -self.at(t).evidence, bounds=(low.t, high.t), options={"xatol": near}
            )
        return max(self._points.values(), key=lambda point: point.evidence)

    def mixture(self, peak: Point) -> Mixture:
        """Points and their posterior weights, by the trapezoid rule outward from `peak()`."""
        step = self._step

        def log_weight(point: Point) -> float:
            # The last point also stands for all beyond it, where only the hyperprior changes.
            rest = -np.log1p(-np.exp(-step)) if point.t == self.bounds[1] else 0.0
            prior = self._log_hyperprior(point.t) + rest
            return float(point.evidence - peak.evidence + point.volume + prior)

        logs = {peak.t: log_weight(peak)}
        for direction, end in zip((-step, step), self.bounds, strict=True):
            t = peak.t
            while t != end and logs[t] > max(logs.values()) - _FAINT:
                point = self.at(t + direction)
                t, logs[point.t] = point.t, log_weight(point)
        weights = np.exp(np.array(list(logs.values())) - max(logs.values()))
        return [
            (w, self._points[t])
            for w, t in zip(weights / weights.sum(), logs, strict=True)
            if w > 1e-5
        ]
