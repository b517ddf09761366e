"""Effects pooled across many segments, so that the luckiest does not pass for a finding."""

from typing import NamedTuple

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.decide.arms import of_means
from suffstat.decide.comparison import CLEAR_OF_ZERO, NO_LIFT, compare_arms
from suffstat.decide.experiments.estimates import Estimates
from suffstat.decide.segments import Comparison, Layout
from suffstat.distributions.normal import Normal
from suffstat.models.core.pooling.families import pool_effects

LEAST_SEGMENTS = 5
_BORROWED_ROWS = 4  # The weight of the common spread in a segment's, which 3 rows cannot tell.
_MOST_BORROWED = 100  # A segment whose variance is this far below the common one is simply calmer.


class _Segments(NamedTuple):
    """One arm against the control, in each segment."""

    difference: Array
    variance: Array  # Of the difference, from each arm's own spread.
    inverse_sizes: Array  # 1 / the arm's rows + 1 / the control's.
    mean: Array  # This and the rest are of all the segment's arms together.
    row_variance: Array
    rows: Array


def _pooled(segments: _Segments) -> tuple[Array, Array, Array]:
    """The posterior mean and variance of each difference, and the weight of its own estimate.

    Where every segment's mean is positive, the effects are pooled as shares of those means: one
    that converts 1% is not expected to gain as many points as one that converts 30%.
    """
    is_relative = (segments.mean > 0).all()
    unit, rows = segments.mean if is_relative else 1.0, segments.rows
    effects, own_noise = segments.difference / unit, segments.variance / unit**2
    spread = segments.row_variance / unit**2
    common = np.minimum(np.average(spread, weights=rows), _MOST_BORROWED * spread)
    # An arm that missed the rare large values has a low mean and also looks precise. So the
    # weights come from the spread of the whole segment, and only their scale from the arms' own.
    noise = segments.inverse_sizes * (spread + (common - spread) * _BORROWED_ROWS / (rows + 2))
    noise *= np.average(own_noise / noise, weights=1 / noise)
    posterior = pool_effects(effects, np.sqrt(noise)).posterior
    mean, variance = posterior.mean, posterior.sd**2
    weight = np.minimum(variance / noise, 1)
    variance = variance + weight**2 * np.maximum(own_noise - noise, 0)
    if is_relative:  # What comes from other segments is only as sure as this segment's mean.
        borrowed = (mean - weight * effects) ** 2 + (1 - weight) * variance
        variance += borrowed * np.maximum(spread, common) / rows
    return mean * unit, variance * unit**2, weight


class PooledEffects(NamedTuple):
    """For each group, the Normal posterior of its difference from its segment's control."""

    is_pooled: Array
    difference: Array
    variance: Array
    own_weight: Array  # How much of the group's own estimate is in the difference.
    control_mean: Array
    control_variance: Array

    @classmethod
    def of(cls, own: Estimates, n: Array, layout: Layout, usable: Array) -> "PooledEffects":
        """An arm that is in too few segments keeps its own estimates."""
        centre, control_variance, control_n = (
            layout.of_control(np.where(usable, x, np.nan)) for x in (own.centres, own.variance, n)
        )
        difference, variance = own.centres - centre, own.variance + control_variance
        is_pooled = usable & (layout.arm != layout.control) & (variance > 0)
        is_pooled &= own.row_variance > 0
        is_pooled &= np.bincount(layout.arm, is_pooled)[layout.arm] >= LEAST_SEGMENTS
        rows, own_weight = layout.total(n * usable), np.ones(len(n))
        level = layout.total(np.where(usable, n * own.means, 0.0)) / rows
        segments = _Segments(
            difference, variance, 1 / n + 1 / control_n, level, own.row_variance, rows
        )
        for arm in np.unique(layout.arm[is_pooled]):
            at = is_pooled & (layout.arm == arm)
            difference[at], variance[at], own_weight[at] = _pooled(
                _Segments(*(values[at] for values in segments))
            )
        control_mean = own.origin + centre
        return cls(is_pooled, difference, variance, own_weight, control_mean, control_variance)

    def at(self, members: Array) -> "PooledEffects":
        return PooledEffects(*(values[members] for values in self))

    def compare(self, control: int, level: float, larger_is_better: bool) -> Comparison:
        """Of one segment. The best is found among independent arms that have these differences."""
        is_control = np.arange(len(self.variance)) == control
        shared = self.own_weight * self.control_variance
        shared = np.minimum(shared, 0.999 * self.variance)[~is_control].min()
        variances = np.where(is_control, shared, self.variance - shared)
        arms = of_means(0.0, self.difference, Normal(mean=0, precision=1 / variances))
        columns = compare_arms(arms, None, level, larger_is_better).columns
        for name, values in self._against_control(level, larger_is_better).items():
            columns[name] = np.where(is_control, np.nan, values)
        return Comparison(columns, NO_LIFT if np.isnan(columns["lift"]).all() else "")

    def _against_control(self, level: float, larger_is_better: bool) -> dict[str, Array]:
        """The columns AGAINST_CONTROL. The lift's interval is Fieller's."""
        z, gap, sd = -special.ndtri((1 - level) / 2), self.difference, np.sqrt(self.variance)
        size, doubt = np.abs(self.control_mean), self.control_variance
        size = np.where(size > -special.ndtri(CLEAR_OF_ZERO) * np.sqrt(doubt), size, np.nan)
        covariance = -np.sign(self.control_mean) * self.own_weight * doubt
        # The ends are the roots of (gap − lift × size)² = z² var(gap − lift × size).
        square, linear = size**2 - z**2 * doubt, gap * size - z**2 * covariance
        square = np.where(square > 0, square, np.nan)
        reach = np.sqrt(linear**2 - square * (gap**2 - z**2 * self.variance))
        return {
            "prob_beats_control": special.ndtr((gap if larger_is_better else -gap) / sd),
            "difference": gap,
            "difference_lower": gap - z * sd,
            "difference_upper": gap + z * sd,
            "lift": gap / size,
            "lift_lower": (linear - reach) / square,
            "lift_upper": (linear + reach) / square,
        }
