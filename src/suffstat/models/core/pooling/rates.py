"""Pooling rates: a Gamma prior of shape exp(t) about a mean rate.

A precision is a rate too, with n/2 for the events and half the squares for the exposure.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from suffstat._types import Array
from suffstat.distributions.gamma import Gamma
from suffstat.models.core.pooling.profile import (
    LEAST_CONCENTRATION,
    MOST_STEPS,
    Mixture,
    Point,
    Profile,
    by_blocks,
    moments,
    total,
)

Evidence = Callable[[Gamma, Array, Array], Array]


def of_counts(prior: Gamma, events: Array, exposure: Array) -> Array:
    return prior.predictive_count().over(exposure)._log_mass_below_peak(events)


def of_squares(prior: Gamma, events: Array, exposure: Array) -> Array:
    return prior._log_evidence_of(2 * events, 2 * exposure)


def rate_slopes(shape: float, mean: float, events: Array, exposure: Array) -> tuple[Array, Array]:
    """The evidence's slope along ln(mean), and minus its curvature."""
    expected = mean * exposure
    kept = shape / (shape + expected)
    return kept @ (events - expected), (kept * kept) @ (expected * (1 + events / shape))


class Rates(Profile):
    def __init__(self, events: Array, exposure: Array, evidence: Evidence) -> None:
        super().__init__()
        self.data, self._evidence = (events, exposure), evidence
        self.bounds = np.log(LEAST_CONCENTRATION), np.log(max(events.sum(), 2.0))
        self._unseen = 0.5 * (not events.any())  # Half an event keeps the mean from being 0.

    def _of(self, *data: Array) -> Self:
        return type(self)(data[0], data[1], self._evidence)

    def _point(self, t: float, start: Any) -> Point:
        shape, (events, exposure) = np.exp(t), self.data
        mean = (events.sum() + 0.5) / exposure.sum() if start is None else start
        for _ in range(MOST_STEPS):
            slope, bend = total(
                lambda *data, mean=mean: rate_slopes(shape, mean, *data), *self.data
            )
            step = (slope + min(self._unseen, shape)) / bend
            mean *= np.exp(np.clip(step, -2, 2))
            if bend * step**2 < self._settled:
                break
        prior = Gamma.unchecked(shape=shape, rate=shape / mean)
        evidence = total(lambda *data: self._evidence(prior, *data).sum(), *self.data)
        return Point(t, float(evidence), -np.log(bend) / 2, mean, 1 / bend)


def prior_at(point: Point) -> Gamma:
    return Gamma.unchecked(shape=np.exp(point.t), rate=np.exp(point.t) / point.location)


def matched_rates(mixture: Mixture, events: Array, exposure: Array) -> Gamma:
    """Each group's posterior. Rates are scaled first, so that their squares cannot overflow."""
    unit = mixture[0][1].location

    def matched(events: Array, exposure: Array) -> Array:
        def given(point: Point) -> tuple[Array, Array]:
            shape = np.exp(point.t)
            rate = shape / point.location + exposure
            mean, pull = (shape + events) / (rate * unit), shape / point.location / rate
            return mean, mean * mean * (1 / (shape + events) + pull * pull * point.variance)

        mean, variance = moments(mixture, given)
        return np.array([mean * mean / variance, mean / variance / unit])

    shape, rate = np.concatenate(by_blocks(matched, events, exposure), axis=1)
    return Gamma.unchecked(shape=shape, rate=rate)


def pool_rates(
    events: Array, exposure: Array, used: Array, evidence: Evidence
) -> tuple[Gamma, Gamma]:
    """The prior that the `used` groups choose, and every group's posterior."""
    profile = Rates(events[used], exposure[used], evidence)
    peak = profile.peak()
    return prior_at(peak), matched_rates(profile.mixture(peak), events, exposure)
