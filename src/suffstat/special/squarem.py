"""EM, sped up by extrapolating from each two steps (SQUAREM: Varadhan and Roland, 2008).

A jump is kept only if it is no worse than the plain step before it, so the objective never falls.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from suffstat._types import Array

P = TypeVar("P")
_STRETCH_GROWTH = 4.0
_PLATEAU = 25


class Problem(Protocol[P]):
    def step(self, point: P) -> tuple[float, P]:
        """One pass: the objective at `point`, and a point at which it is at least as high."""

    def flattened(self, point: P) -> Array:
        """As a vector whose entries are free of units."""

    def restored(self, vector: Array, like: P) -> P | None:
        """The point that a vector stands for, if there is one."""


class Ascent(NamedTuple, Generic[P]):
    point: P  # The best that was evaluated.
    history: list[float]  # After each pass, the objective at the point that was kept.
    converged: bool


def ascend(
    problem: Problem[P],
    start: P,
    tolerance: float,
    most_passes: int,
    report: Callable[[list[float]], None] | None = None,
    plateau: float = -np.inf,
) -> Ascent[P]:
    """Climb until the objective seems to be within `tolerance` of its peak.

    A small step alone proves little, since EM can crawl. So the last gain is multiplied by the
    number of steps that the extrapolation expects to be left. A ridge may be too flat for its peak
    ever to be found, so the climb also ends once 25 passes together gain less than `plateau`.
    """
    history: list[float] = []
    best, longest = start, _STRETCH_GROWTH

    def advance(point: P) -> P | None:
        """The next point, if this one is the best yet by more than rounding could decide."""
        nonlocal best
        objective, following = problem.step(point)
        best = point if not history or objective > history[-1] + tolerance / 1000 else best
        history.append(objective if best is point else history[-1])
        if report:
            report(history)
        return following if best is point else None

    path = [start]
    while len(history) < most_passes:
        if (following := advance(path[-1])) is None:  # A plain step gains until the very peak.
            return Ascent(best, history, True)
        path.append(following)
        if len(path) < 3:
            continue
        first, second, third = map(problem.flattened, path)
        step, bend = second - first, third - 2 * second + first
        steps_left = max(float(np.sqrt(step @ step / max(bend @ bend, 1e-300))), 1.0)
        recent_gain = history[-1] - history[max(len(history) - 4, 0)]
        last_gain = history[-1] - history[-2]
        if last_gain * steps_left <= tolerance and recent_gain <= 100 * tolerance:
            return Ascent(best, history, True)
        if len(history) > _PLATEAU and history[-1] - history[-1 - _PLATEAU] < plateau:
            return Ascent(best, history, True)
        stretch, landed = min(steps_left, longest), None
        if stretch > 1.5 and len(history) < most_passes:
            jump = problem.restored(first + 2 * stretch * step + stretch**2 * bend, following)
            landed = None if jump is None else advance(jump)
            if landed is None:
                longest = max(stretch / _STRETCH_GROWTH, 2.0)
            elif stretch == longest:
                longest *= _STRETCH_GROWTH
        path = [following if landed is None else landed]
    return Ascent(best, history, False)
