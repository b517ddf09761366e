"""The posteriors of a comparison's arms, each put on an axis where it is smooth."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.decide.quadrature import LOG, LOGIT, PLAIN, Panels, tabulate
from suffstat.distributions.beta import Beta
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.normal import Normal
from suffstat.distributions.student_t import StudentT
from suffstat.special.log_gamma import deviance, log_odds_density, log_peak

_LEAST_DOF = 1.1  # Below this a t has no mean, or one that rests on tails beyond float64.
# The most skew that the long and the short side of a mean's distribution take. The expansion that
# gives the skew fails beyond these, which were chosen by A/A tests on heavy-tailed amounts.
_MOST_STRETCH, _MOST_SQUEEZE = 0.6, 0.25


class Arms(NamedTuple):
    panels: Panels
    axis: int
    origin: float  # On the PLAIN axis, u = x − origin.
    centres: Array  # The means less the origin.
    spreads: Array  # The sd, or a t's scale.
    has_mean: Array


def _tabulated(
    axis: int,
    density: Callable[[Array, Array], Array],
    modes: Array,
    widths: Array,
    belief: Beta | Gamma,
) -> Arms:
    panels = tabulate(density, modes, np.minimum(widths, 1.0), np.zeros(len(modes)))
    return Arms(panels, axis, 0.0, belief.mean, belief.sd, np.ones(len(modes), dtype=bool))


def of_shares(belief: Beta) -> Arms:
    """On the axis of log odds."""
    a, b = belief.alpha, belief.beta

    def log_density(j: Array, step: Array) -> Array:
        return log_odds_density(a[j], b[j], step)[0]

    return _tabulated(LOGIT, log_density, np.log(a / b), np.sqrt(1 / a + 1 / b), belief)


def of_rates(belief: Gamma) -> Arms:
    """On the axis of logarithms."""
    shape, peak = belief.shape, log_peak(belief.shape) + np.log(belief.shape)

    def log_density(j: Array, step: Array) -> Array:
        mean, gap = shape[j] * np.exp(step), shape[j] * np.expm1(step)
        return peak[j] - deviance(shape[j], mean, step, gap)

    return _tabulated(LOG, log_density, np.log(belief.mean), shape**-0.5, belief)


def of_means(
    origin: float, centres: Array, errors: Normal | StudentT, skew: Array | None = None
) -> Arms:
    """Each mean is origin + its centre + its error, where `errors` are centred on 0.

    With a `skew` a, an error's variance grows with the mean as in Wilson's interval: it lies u
    standard errors out as often as it would otherwise lie u / √(1 + 2au) out.
    """
    spreads = np.array(errors.scale if isinstance(errors, StudentT) else errors.sd)
    has_mean = (
        errors.dof >= _LEAST_DOF if isinstance(errors, StudentT) else np.ones(len(spreads), bool)
    )

    def log_density(j: Array, step: Array) -> Array:
        if skew is None:
            return errors[j].log_pdf(step)
        most = np.where(skew[j] * step > 0, _MOST_STRETCH, _MOST_SQUEEZE)
        bend = np.clip(skew[j], -most, most) * step / spreads[j]
        growth = np.where(bend > -0.5, 1 + 2 * bend, 1.0)
        log_slope = np.log((1 + growth) / 2) - 1.5 * np.log(growth)
        return np.where(bend > -0.5, errors[j].log_pdf(step / np.sqrt(growth)) + log_slope, -np.inf)

    panels = tabulate(log_density, centres, spreads, has_mean & has_mean.all())
    return Arms(panels, PLAIN, origin, centres, spreads, has_mean)


def of_posteriors(
    belief: Beta | Gamma | Normal | StudentT, centres_from: Callable[[float], Array]
) -> Arms:
    """For means, centres_from(origin) gives the centres less an origin, to all their digits."""
    if isinstance(belief, Beta):
        return of_shares(belief)
    if isinstance(belief, Gamma):
        return of_rates(belief)
    spreads, location = (
        (belief.scale, "loc") if isinstance(belief, StudentT) else (belief.sd, "mean")
    )
    origin = float(belief.mode[spreads.argmin()])
    errors = belief.unchecked(**belief.parameters | {location: 0.0})
    return of_means(origin, centres_from(origin), errors)
