"""Pooling means: a prior worth exp(t) rows about a grand mean."""

from typing import Any, Self

import numpy as np

from suffstat._types import Array
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.normal import Normal
from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.models.core.pooling.profile import (
    MANY,
    MOST_STEPS,
    Mixture,
    Point,
    Profile,
    by_blocks,
    moments,
    need_groups,
    total,
)
from suffstat.models.core.pooling.rates import (
    Rates,
    matched_rates,
    of_squares,
    prior_at,
    rate_slopes,
)
from suffstat.special.log_gamma import log_growth, patched
from suffstat.special.tails import t_upper
from suffstat.summaries.moments import Moments

_KNOWN = 1e30  # As the shape of a Gamma, this fixes the precision.


def _halves(
    count: float, centre: float, n: Array, means: Array, scatter: Array
) -> tuple[Array, Array]:
    """What each group adds to the shape and to the rate of the precision's Gamma."""
    return n / 2, (scatter + (means - centre) ** 2 * (count * n / (count + n))) / 2


class Means(Profile):
    """The location is (grand mean, mean precision), for a Gamma of the given shape."""

    def __init__(
        self, n: Array, means: Array, scatter: Array, shape: float, precision: float
    ) -> None:
        super().__init__()
        self.data, self._shape, self._precision = (n, means, scatter), shape, precision
        widest = 1 + precision * np.ptp(means) ** 2
        self.bounds = -np.log(widest) - 7, np.log(n.sum())

    def _of(self, *data: Array) -> Self:
        return type(self)(data[0], data[1], data[2], self._shape, self._precision)

    def _log_hyperprior(self, t: float) -> float:
        """Flat in the variance of the groups' means."""
        return -t

    def _point(self, t: float, start: Any) -> Point:
        count, shape = np.exp(t), self._shape
        centre, precision = (0.0, self._precision) if start is None else start

        def slopes(n: Array, means: Array, scatter: Array) -> list[Array]:
            events, exposure = _halves(count, centre, n, means, scatter)
            weights = count * n / (count + n) * (shape + events) / (shape / precision + exposure)
            return [
                weights @ (means - centre),
                weights.sum(),
                *rate_slopes(shape, precision, events, exposure),
            ]

        def evidence(n: Array, means: Array, scatter: Array) -> Array:
            """Less the terms that depend on neither the count nor the location."""
            events, exposure = _halves(count, centre, n, means, scatter)
            misfit = (shape + events) * np.log1p(exposure * (precision / shape))
            return (
                events.sum() * np.log(precision / self._precision)
                - (misfit + log_growth(count, n) / 2).sum()
            )

        for _ in range(MOST_STEPS):
            pull, weight, slope, bend = total(slopes, *self.data)
            step = slope / bend if shape < _KNOWN else 0.0
            centre, precision = centre + pull / weight, precision * np.exp(np.clip(step, -2, 2))
            if pull * pull / weight + bend * step**2 < self._settled:
                break
        return Point(
            t,
            float(total(evidence, *self.data)),
            -np.log(weight) / 2,
            (centre, precision),
            1 / weight,
        )

    def matched(self, mixture: Mixture, n: Array, means: Array, scatter: Array) -> Array:
        """The centre and the squared scale of each group's mean."""

        def block(n: Array, means: Array, scatter: Array) -> tuple[Array, Array]:
            def given(point: Point) -> tuple[Array, Array]:
                count, (centre, precision) = np.exp(point.t), point.location
                events, exposure = _halves(count, centre, n, means, scatter)
                noise = (self._shape / precision + exposure) / (self._shape + events)
                pull = count / (count + n)
                variance = noise / (count + n) + pull * pull * point.variance
                return means + pull * (centre - means), variance

            return moments(mixture, given)

        return np.concatenate(by_blocks(block, n, means, scatter), axis=1)


def _about_median(data: Moments, used: Array) -> tuple[float, tuple[Array, Array, Array]]:
    origin = float(np.median(data.origin[used, 0]))
    means = np.where(data.n > 0, data.mean_minus(origin)[:, 0], 0.0)
    return origin, (data.n.copy(), means, data.scatter[:, 0, 0].copy())


def _refuted(shift: Array, precision: Array, dof: Array | float) -> Array:
    """Where pooling moves a mean further than its own error could be, but once in a million.

    A Normal prior has no room for one group far from many alike. Such a group keeps its own mean.
    """
    errors = np.abs(shift) * np.sqrt(precision)
    return patched(errors > 4.8, errors > 4.8, lambda dof, t: t_upper(dof, t) < 5e-7, dof, errors)


def pool_means(data: Moments, precision: float) -> tuple[Normal, Normal]:
    """The prior and the posteriors, where the rows' precision is known."""
    used = data.n > 0
    need_groups(int(used.sum()), "with rows")
    origin, (n, means, scatter) = _about_median(data, used)
    profile = Means(n[used], means[used], 0 * scatter[used], _KNOWN, precision)
    peak = profile.peak()
    mean, variance = profile.matched(profile.mixture(peak), n, means, scatter)
    prior = Normal.unchecked(mean=origin + peak.location[0], precision=np.exp(peak.t) * precision)
    apart = _refuted(mean - means, n * precision, _KNOWN)
    precisions = np.where(apart, n * precision, 1 / variance)
    return prior, Normal.unchecked(mean=origin + np.where(apart, means, mean), precision=precisions)


def pool_means_and_precisions(data: Moments, used: Array) -> tuple[NormalGamma, NormalGamma]:
    """The means and the precisions each have a concentration; they are found by turns."""
    varied = used & (data.scatter[:, 0, 0] > 0)
    need_groups(int((varied & (data.n > 1)).sum()), "whose values vary")
    origin, everyone = _about_median(data, used)
    chosen, within = [x[used] for x in everyone], np.flatnonzero(varied & (data.n > 1))
    within = within[:: len(within) // MANY + 1]
    spread = Rates((everyone[0][within] - 1) / 2, everyone[2][within] / 2, of_squares).peak()
    alone = prior_at(spread)  # The precisions, as the spread within the groups tells of them.
    centre: Point | None = None
    for _ in range(50 if len(chosen[0]) <= MANY else 2):
        means = Means(chosen[0], chosen[1], chosen[2], np.exp(spread.t), spread.location)
        centre = means.peak(centre)
        rates = Rates(*_halves(np.exp(centre.t), centre.location[0], *chosen), of_squares)
        before, spread = spread, rates.peak(spread._replace(location=centre.location[1]))
        gain = spread.evidence - rates.at(before.t).evidence
        if gain < (1e-10 if len(chosen[0]) <= MANY else 100):
            break
    assert centre is not None
    count, grand_mean = np.exp(centre.t), centre.location[0]
    mean, variance = means.matched(means.mixture(centre), *everyone)
    precision: Gamma = matched_rates(rates.mixture(spread), *_halves(count, grand_mean, *everyone))
    prior = NormalGamma.unchecked(
        mean=origin + grand_mean, count=count, **prior_at(spread).parameters
    )
    n, own, scatter = everyone
    shape, rate = alone.shape + np.maximum(n - 1, 0) / 2, alone.rate + scatter / 2
    apart = _refuted(mean - own, n * shape / rate, 2 * shape)
    return prior, NormalGamma.unchecked(
        mean=origin + np.where(apart, own, mean),
        count=np.where(apart, n, 1 / (precision.mean * variance)),
        shape=np.where(apart, shape, precision.shape),
        rate=np.where(apart, rate, precision.rate),
    )
