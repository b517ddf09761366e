"""The stretch of an axis over which a distribution is worth drawing."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from suffstat.distributions.beta import Beta
from suffstat.distributions.discrete import Discrete
from suffstat.distributions.distribution import quietly
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.root_inverse_gamma import RootInverseGamma
from suffstat.distributions.student_t import StudentT

_COVERED = 0.999
_FAINTEST = 1 / 250  # Of the peak: a lower density cannot be told from the axis.
_NARROWEST = 1 / 15  # Of a panel: a narrower curve would look like a spike.


class Span(NamedTuple):
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def within(self, other: "Span") -> "Span":
        """The part inside `other`; where they do not meet, a point of it."""
        return Span(*np.clip(self, *other))


def union(spans: Iterable[Span]) -> Span:
    lows, highs = zip(*spans, strict=True)
    return Span(min(lows), max(highs))


def frame(own: Span, *choices: Span) -> Span:
    """The first choice that holds `own` and leaves it readable, or else `own` itself."""
    for choice in choices:
        if own.within(choice) == own and own.width >= _NARROWEST * choice.width:
            return choice
    return own


def support(distribution: Any) -> Span:
    if isinstance(distribution, Beta):
        return Span(0.0, 1.0)
    if isinstance(distribution, Discrete):
        return Span(0.0, float(np.max(distribution.most)))
    return Span(0.0 if isinstance(distribution, Gamma | RootInverseGamma) else -np.inf, np.inf)


def _visible(distribution: Any) -> Span:
    """Where the density is above `_FAINTEST` of its peak."""
    mode = distribution.mode
    peak = distribution.pdf(mode)
    steps = np.geomspace(1e-9, 1 / _FAINTEST, 1000) / peak  # Any further would hold more than 1.
    points = mode + np.r_[-steps, 0, steps]
    seen = points[distribution.pdf(points) >= _FAINTEST * peak]
    return Span(seen.min(), seen.max())


@quietly
def span(distribution: Any) -> Span:
    """Nearly all of the probability, short of tails too faint to see. Counts may be a batch."""
    lower, upper = distribution.interval(_COVERED)
    low, high, edges = np.min(lower), np.max(upper), support(distribution)
    if isinstance(distribution, Discrete):
        # A vague prior puts nearly all its mass on 0, and the rest very far out.
        high = min(high, max(3 * np.max(distribution.quantile(0.975)), 10))
        return Span(max(low - 1, 0), min(high + 1, edges.high))
    if isinstance(distribution, StudentT | RootInverseGamma):
        seen = _visible(distribution)
        low, high = np.fmax(low, seen.low), np.fmin(high, seen.high)
        low, high = (low, high) if low < high else seen
    elif high - low < distribution.sd:  # The quantiles have all sunk into an infinite edge.
        low, high = low - distribution.sd, high + distribution.sd
    least = 256 * np.spacing(max(abs(low), abs(high)))  # Matplotlib cannot draw a finer axis.
    if high - low < least:
        low, high = low - least, high + least
    near = (high - low) / 10
    return Span(
        edges.low if low - edges.low < near else low,
        edges.high if edges.high - high < near else high,
    )
