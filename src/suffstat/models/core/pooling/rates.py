"""Pooling rates: a Gamma prior of shape exp(t), whose mean is the location.

A precision is a rate too, with n/2 for the events and half the squares for the exposure.
"""

import numpy as np

from suffstat._types import Array
from suffstat.models.core.pooling.interface import BROADER, LEAST_SHAPE, Groups, Location
from suffstat.special.log_gamma import deviance, log_growth, stirling_error


def log_width(shape: Array, events: Array) -> Array:
    """ln Γ(shape + events) − ln Γ(shape), less the terms x ln x − x that would cancel."""
    return stirling_error(shape + events) - stirling_error(shape) - log_growth(shape, events) / 2


def gamma_evidence(shape: Array, rate: Array, events: Array, exposure: Array) -> Array:
    """ln[Γ(a + x) bᵃ / (Γ(a) (b + e)ᵃ⁺ˣ)], less the greatest log likelihood, x ln(x/e) − x."""
    mean = (shape + events) / (rate + exposure)
    misfit = deviance(shape, rate * mean) + deviance(events, exposure * mean)
    return log_width(shape, events) - misfit


def distance(events: Array, expected: Array) -> Array:
    """About the relative variance of the Gamma prior that best explains these events."""
    ratio = (events + 0.5) / (expected + 0.5)
    return 2 * (ratio - 1 - np.log(ratio))


def shape_hyperprior(log_shape: Array) -> Array:
    """The log density of ln(shape), where 1 / (1 + shape) is uniform."""
    return log_shape - 2 * np.logaddexp(0, log_shape)


class Rates(Groups):
    """The data is (events, exposure). Slopes are along the log of the location."""

    own_events = 0.5  # Jeffreys's prior, as with prior=None.

    def _overall(self) -> Array:
        return (self.totals[0] + 0.5) / self.totals[1]

    def start(self) -> Array:
        events, exposure = self.data
        return np.median((events + 0.5) / (exposure + 0.5 / self._overall()), keepdims=True)

    def limits(self) -> tuple[float, float]:
        return np.log(LEAST_SHAPE), np.log(self.totals[0] + 1)

    def log_hyperprior(self, t: Array) -> Array:
        return shape_hyperprior(t)

    def log_evidence(self, t: Array, location: Array) -> Array:
        shape = np.exp(t)
        return gamma_evidence(shape, shape / location[0], *self.data)

    def broad(self, t: Array, location: Array) -> Array:
        events, expected = self.data[0], location[0] * self.data[1]
        return -np.log(BROADER * (np.exp(-t) + 1 / expected) + distance(events, expected))

    def slopes(self, t: Array, location: Array) -> tuple[Array, Array]:
        shape, events, expected = np.exp(t), self.data[0], location * self.data[1]
        pull = shape / (shape + expected)
        return pull * (events - expected), pull * pull * expected * (1 + events / shape)

    def step(self, location: Array, slope: Array, bend: Array, with_prior: bool) -> Location:
        # Half an event, which fades far above the overall rate so that the posterior is proper.
        half = 0.5 * (with_prior or self.totals[0] == 0)
        fade = location / (location + 10 * self._overall())
        slope, bend = slope + half * (1 - fade), bend + half * fade * (1 - fade)
        location = location * np.exp(np.clip(slope / bend, -1, 1))
        log_volume = half * np.log(fade) - np.log(bend) / 2
        return Location(location, 1 / bend, log_volume[0], slope * slope / bend)

    def moments(self, t: Array, location: Location) -> tuple[Array, Array]:
        shape, (events, exposure) = np.exp(t), self.data
        rate = shape / location.value + exposure
        mean, pull = (shape + events) / rate, shape / location.value / rate
        return mean, mean * mean * (1 / (shape + events) + pull * pull * location.variance)

    def own_moments(self) -> tuple[Array, Array]:
        mean = (self.data[:1] + self.own_events) / self.data[1]
        return mean, mean / self.data[1]


class Precisions(Rates):
    own_events = 0.0
