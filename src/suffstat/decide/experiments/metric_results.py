"""One metric's columns of an experiment's table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from suffstat._types import Array, Notes
from suffstat.decide.arms import of_shares
from suffstat.decide.comparison import AGAINST_CONTROL, OF_EVERY_ARM, compare_arms
from suffstat.decide.experiments.estimates import Estimates, Slopes, effective_rows, estimate
from suffstat.decide.experiments.pooled_effects import PooledEffects
from suffstat.decide.segments import NO_KEY, Comparison, Layout, compare_each
from suffstat.distributions.beta import Beta
from suffstat.distributions.distribution import quietly
from suffstat.errors import InputError
from suffstat.linalg.cholesky import diagonal
from suffstat.summaries.kernels.metric_sums import FIRST_COVARIATE, VALUE
from suffstat.summaries.metric_moments import MetricMoments
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import Name

_JEFFREYS = 0.5  # A uniform prior would favour a small arm wherever successes are rare.
_SMALLEST = 1e-95
_MOST_ADDED_VARIANCE = 2.0  # Covariates that multiply the variance by more are not used.


class MetricPlan(NamedTuple):
    """One of the metrics of a summary, and how to judge it."""

    position: int
    is_ratio: bool
    larger_is_better: bool


def _check_scale(moments: Moments) -> None:
    spread = np.sqrt(diagonal(moments.scatter))
    sizes = np.nan_to_num(np.fmax(np.abs(moments.origin), spread)).max(axis=0)
    if ((sizes > 0) & (sizes < _SMALLEST)).any():
        raise InputError(f"the values' cubes underflow float64; rescale them to above {_SMALLEST}")


def _left_out(moments: Moments, layout: Layout) -> Notes:
    return [
        (~layout.is_arm[layout.arm], NO_KEY),
        (moments.n == 0, "no usable rows, so it is left out"),
        (moments.n == 1, "one row is too few, so it is left out"),
        (
            (moments.n > 1) & (effective_rows(moments) < 2),
            "its denominator is near 0, or rests on one row, so it is left out",
        ),
    ]


def _constant(moments: Moments, layout: Layout, usable: Array, names: Sequence[Name]) -> Notes:
    """The covariates that vary in no arm of a segment, not even by having gaps."""
    squares = diagonal(moments.scatter)[:, FIRST_COVARIATE:]
    totals = layout.total(squares * usable[:, None]).reshape(len(usable), 2, -1).sum(axis=1)
    return [
        (usable & (total == 0), f"{name!r} does not vary within the arms, so it is not used")
        for name, total in zip(names, totals.T, strict=True)
    ]


def _with_estimates(columns: dict[str, Array], difference: Array, base: Array) -> None:
    """Put the estimates in place of the posteriors' centres, so that a reader can check them.

    An arm with no successes then lies just outside its interval, which is widened to reach it.
    """
    for name, value in (("difference", difference), ("lift", difference / np.abs(base))):
        lower, upper = f"{name}_lower", f"{name}_upper"
        value = columns[name] = np.where(np.isfinite(columns[name] + value), value, np.nan)
        columns[lower] = np.minimum(columns[lower], value)
        columns[upper] = np.maximum(columns[upper], value)


def _narrowing(adjusted: Estimates, plain: Estimates, layout: Layout) -> Array:
    after, before = (x.variance + layout.of_control(x.variance) for x in (adjusted, plain))
    return 1 - np.sqrt(after / before)


@quietly
def metric_columns(
    summary: MetricMoments,
    metric: MetricPlan,
    layout: Layout,
    covariates: Sequence[Name],
    level: float,
) -> tuple[dict[str, Array], Notes]:
    """A value of each column for each group, and every note that applies."""
    moments = summary.moments(metric.position)
    _check_scale(moments)
    n, left_out = moments.n, _left_out(moments, layout)
    usable = ~np.logical_or.reduce([where for where, _ in left_out])
    is_yes_or_no = not metric.is_ratio and summary.is_yes_or_no(metric.position)
    successes = np.round(n * moments.origin[:, VALUE])

    slopes = Slopes.of(moments.scatter).only(usable)
    informative = np.minimum(successes, n - successes) if is_yes_or_no else effective_rows(moments)
    too_few = layout.total(~slopes.are_supported(informative)) > 0
    plain = estimate(summary, metric.position, layout, usable, slopes.only(np.zeros_like(usable)))
    slopes = slopes.only(~too_few)
    own = estimate(summary, metric.position, layout, usable, slopes) if covariates else plain
    # One arm's wild covariate has the others' regressions read far outside their rows.
    after, before = (layout.total(np.where(usable, x.variance, 0.0)) for x in (own, plain))
    if (too_uneven := after > _MOST_ADDED_VARIANCE * before).any():
        slopes = slopes.only(~too_uneven)
        own = estimate(summary, metric.position, layout, usable, slopes)
    as_shares = is_yes_or_no & (layout.total(slopes.rank) == 0)
    all_alike = layout.total(successes * usable) % layout.total(n * usable) == 0
    no_noise = usable & np.where(as_shares, all_alike, ~(own.row_variance > 0))
    usable = usable & ~no_noise
    pooled = PooledEffects.of(own, n, layout, usable)

    def compare_segment(members: Array, control: int | None) -> Comparison:
        if control is not None and pooled.is_pooled[members].any():
            return pooled.at(members).compare(control, level, metric.larger_is_better)
        if as_shares[members[0]]:
            counts = successes[members], (n - successes)[members]
            arms = of_shares(Beta(alpha=counts[0] + _JEFFREYS, beta=counts[1] + _JEFFREYS))
        else:
            arms = own.arms(members)
        return compare_arms(arms, control, level, metric.larger_is_better)

    compared, remarks = compare_each(
        layout, usable, OF_EVERY_ARM + AGAINST_CONTROL, compare_segment
    )
    mean = np.where((n > 0) & np.isfinite(own.means), own.means, np.nan)
    mean = np.where(as_shares, successes / n, mean)
    _with_estimates(compared, pooled.difference, layout.of_control(mean))
    is_compared = np.isfinite(compared["prob_best"])
    blank = 0 * compared["difference"]
    no_base = (layout.of_control(mean) == 0) & as_shares & (blank == 0)
    columns = {"n": n.astype(np.int64), "mean": mean, **compared, "n_missing": moments.n_missing}
    if covariates:
        columns["narrowing"] = _narrowing(own, plain, layout) + blank
    if layout.n_segments > 1:
        columns["raw_difference"] = own.centres - layout.of_control(own.centres) + blank
    return columns, [
        *left_out,
        (no_noise, "the metric does not vary by chance, so there is nothing to compare"),
        *remarks,
        (no_base, "the control has no successes, so there is no lift"),
        (too_few & is_compared, "an arm has too little data for the covariates, so none is used"),
        (too_uneven, "the covariates differ too much between the arms to help, so none is used"),
        *_constant(moments, layout, is_compared, covariates),
        (pooled.is_pooled, "the effect is pooled across the segments"),
    ]
