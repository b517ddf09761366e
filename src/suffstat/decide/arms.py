"""The posteriors of a comparison's arms, each put on an axis where it is smooth."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.decide.quadrature import LOG, LOGIT, PLAIN, Panels, tabulate
from suffstat.distributions.beta import Beta
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.student_t import StudentT
from suffstat.special.log_gamma import deviance, log_odds_density, log_peak

_LEAST_DOF = 1.1  # Below this a t has no mean, or one that rests on tails beyond float64.


class Arms(NamedTuple):
    panels: Panels
    axis: int
    origin: float  # On the PLAIN axis, u = x − origin.
    centres: Array  # The means less the origin.
    spreads: Array  # The sd, or a t's scale.
    has_mean: Array


def _tabulated(
    axis: int, density: Callable[[Array, Array], Array], modes: Array, widths: Array, belief: Any
) -> Arms:
    panels = tabulate(density, modes, np.minimum(widths, 1.0), np.zeros(len(modes)))
    return Arms(panels, axis, 0.0, belief.mean, belief.sd, np.ones(len(modes), dtype=bool))


def arms_of(belief: Any, centres_from: Callable[[float], Array]) -> Arms:
    """`belief` is a batch of Beta, Gamma, Normal or StudentT.

    For the last two, centres_from(origin) gives the centres less an origin, to all their digits.
    """
    if isinstance(belief, Beta):
        a, b = belief.alpha, belief.beta
        return _tabulated(
            LOGIT,
            lambda j, step: log_odds_density(a[j], b[j], step)[0],
            np.log(a / b),
            np.sqrt(1 / a + 1 / b),
            belief,
        )
    if isinstance(belief, Gamma):
        shape, peak = belief.shape, log_peak(belief.shape) + np.log(belief.shape)

        def log_density(j: Array, step: Array) -> Array:
            mean, gap = shape[j] * np.exp(step), shape[j] * np.expm1(step)
            return peak[j] - deviance(shape[j], mean, step, gap)

        return _tabulated(LOG, log_density, np.log(belief.mean), shape**-0.5, belief)
    is_t = isinstance(belief, StudentT)
    spreads = np.array(belief.scale if is_t else belief.sd)
    has_mean = belief.dof >= _LEAST_DOF if is_t else np.ones(len(spreads), dtype=bool)
    origin = float(belief.mode[spreads.argmin()])
    centres = centres_from(origin)
    at_zero = belief.unchecked(**belief.parameters | {"loc" if is_t else "mean": 0.0})
    panels = tabulate(
        lambda j, step: at_zero[j]._log_pdf(step), centres, spreads, has_mean & has_mean.all()
    )
    return Arms(panels, PLAIN, origin, centres, spreads, has_mean)
