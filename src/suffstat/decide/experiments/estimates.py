"""One metric's mean in each arm, adjusted for the covariates, with its error and its skew."""

from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.decide.arms import Arms, of_means
from suffstat.decide.segments import Layout
from suffstat.distributions.student_t import StudentT
from suffstat.linalg.cholesky import diagonal, outer
from suffstat.summaries.kernels.metric_sums import DENOMINATOR, FIRST_COVARIATE, VALUE
from suffstat.summaries.metric_moments import MetricMoments
from suffstat.summaries.moments import Moments

_COVARIATES = slice(FIRST_COVARIATE, None)
_ROUNDING = 1e-12  # A sum of squares that has cancelled to this share of its terms is 0.
_ROWS_PER_SLOPE = 5  # With fewer, a slope adds more noise than its error shows.
_LEAST_VARIANCE = 0.04  # Of an arm that has missed the tail, as a share of its segment's.
_LEAST_ROWS = 10  # For any slope, and for a correction of skew.


class Slopes(NamedTuple):
    """Each group's regression on the covariates."""

    inverse: Array  # Of the covariates' scatter, along the directions in which they vary.
    rank: Array

    @classmethod
    def of(cls, scatter: Array) -> "Slopes":
        scatter = scatter[:, _COVARIATES, _COVARIATES]
        squares = diagonal(scatter)
        scales = outer(np.where(squares > 0, squares**-0.5, 0.0))
        values, vectors = np.linalg.eigh(scatter * scales)
        kept = values > 100 * _ROUNDING
        scaled = vectors * np.where(kept, 1 / values, 0.0)[:, None, :]
        return cls(scaled @ vectors.mT * scales, kept.sum(axis=1))

    def only(self, groups: Array) -> "Slopes":
        """With no slopes in the other groups."""
        return Slopes(self.inverse * groups[:, None, None], self.rank * groups)

    def are_supported(self, rows: Array) -> Array:
        """Whether so many informative rows suffice."""
        return (self.rank == 0) | (rows >= np.maximum(_ROWS_PER_SLOPE * self.rank, _LEAST_ROWS))


class Estimates(NamedTuple):
    """A value for each group."""

    means: Array
    origin: float
    centres: Array  # The means less the origin, which keeps the digits of their differences.
    variance: Array  # Of each mean.
    dof: Array
    skew: Array  # As `arms.of_means` takes it.
    row_variance: Array  # Of one row's residual, over all the arms of the segment.

    def arms(self, members: Array) -> Arms:
        """The distributions of these groups' means."""
        errors = StudentT(loc=0, scale=np.sqrt(self.variance[members]), dof=self.dof[members])
        first = self.centres[members[0]]
        centres = self.centres[members] - first
        return of_means(self.origin + first, centres, errors, self.skew[members])


def effective_rows(moments: Moments) -> Array:
    """(Σ d)² / Σ d² of the denominators: spend per order rests on the rows that have orders."""
    mean, squares = moments.origin[:, DENOMINATOR], moments.scatter[:, DENOMINATOR, DENOMINATOR]
    return np.nan_to_num(moments.n / (1 + squares / mean**2 / moments.n))


def _quadratic(matrices: Array, vectors: Array) -> Array:
    return np.einsum("gi,gij,gj->g", vectors, matrices, vectors)


def _skew(n: Array, usable: Array, layout: Layout, skewness: Array, spread_ratio: Array) -> Array:
    """The first term of Edgeworth's series for a t statistic is γ / 3√n.

    In a difference, the skews of two arms of one size cancel. So an arm keeps only what is left of
    its skew against the largest arm, and one outlier among equal arms moves nothing.

    A small arm seldom holds its share of the tail, so γ is that of all the arms. `spread_ratio`,
    their sd over the arm's own, raises it where the arm has missed the tail.
    """
    largest = np.zeros(layout.n_segments)
    np.maximum.at(largest, layout.segment, n * usable)
    left = 1 - (n / largest[layout.segment]) ** 2
    return np.where(n >= _LEAST_ROWS, left * skewness * np.sqrt(spread_ratio / n) / 3, 0.0)


def _imbalance(moments: Moments, means: Array, weight: Array, layout: Layout) -> Array:
    """How far each arm's covariates, and then their shares of gaps, lie from its segment's.

    `means` may have any origin. A gap counts as the mean of its arm, so only the rest can differ.
    """

    def of_segment(values: Array, weights: Array) -> Array:
        return layout.total(weights * values) / np.maximum(layout.total(weights), 0.5)

    values, _ = np.hsplit(means[:, _COVARIATES], 2)
    _, gaps = np.hsplit(moments.origin[:, _COVARIATES], 2)
    all_gaps = of_segment(gaps, weight[:, None])
    middle = of_segment(values, weight[:, None] * (1 - gaps))
    return np.hstack([(values - middle) * (1 - all_gaps) * (gaps < 1), gaps - all_gaps])


def estimate(
    summary: MetricMoments, metric: int, layout: Layout, usable: Array, slopes: Slopes
) -> Estimates:
    """Each arm's regression, read at the mean covariates of its segment's `usable` arms (Lin).

    Every metric is a ratio, if only to 1. Its error is that of (value − ratio × denominator) over
    the mean denominator: the delta method.
    """
    moments = summary.moments(metric)
    n, scatter, weight = moments.n, moments.scatter, moments.n * usable
    reference = moments.origin[weight.argmax()]
    means = moments.mean_minus(reference)
    rows, imbalance = layout.total(weight), _imbalance(moments, means, weight, layout)
    coefficients = slopes.inverse @ scatter[:, _COVARIATES, :FIRST_COVARIATE]
    adjustment = np.einsum("gi,gij->gj", imbalance, coefficients)
    moved = means[:, :FIRST_COVARIATE] - adjustment
    origin = reference[VALUE] / reference[DENOMINATOR] if reference[DENOMINATOR] else 0.0
    denominator = reference[DENOMINATOR] + moved[:, DENOMINATOR]
    remainder = reference[VALUE] - origin * reference[DENOMINATOR]
    centres = (remainder + moved[:, VALUE] - origin * moved[:, DENOMINATOR]) / denominator

    gradient = np.stack([np.ones(len(n)), -(origin + centres)], axis=1) / denominator[:, None]
    gradient[~usable] = 0.0
    trend = np.einsum("gij,gj->gi", coefficients, gradient)
    residual = np.hstack([gradient, -trend])
    squares, effective = _quadratic(scatter, residual), effective_rows(moments)
    dof = effective - 1 - slopes.rank
    divisor = np.where(usable, dof * (n / effective), 0.0)
    squares[squares <= _ROUNDING * (residual**2 * diagonal(scatter)).sum(axis=1)] = 0.0
    all_squares, all_cubes = layout.total(squares), layout.total(summary.cubes(metric, residual))
    row_variance = all_squares / layout.total(divisor)
    skewness = all_cubes / all_squares / np.sqrt(all_squares / rows)
    # An arm in which nobody bought has a mean of 0, but is not sure of it.
    own_variance = np.where(squares > 0, squares / divisor, row_variance)
    # Nor is one whose only buyer spent little. About n / γ² of its rows are in the tail.
    own_variance = np.fmax(own_variance, _LEAST_VARIANCE * row_variance / (1 + n / skewness**2))
    variance = own_variance * (1 / n + _quadratic(slopes.inverse, imbalance))

    # Where an arm's slopes differ from the control's, its effect depends on who was sampled.
    is_control = (layout.arm == layout.control) & usable
    excess = trend - layout.total(trend * is_control[:, None])
    covariance = layout.total(scatter[:, _COVARIATES, _COVARIATES] * usable[:, None, None])
    variance += _quadratic(covariance, excess) / rows**2
    # With long tails a few rows set an arm's slopes, which err by more than its residuals show.
    common = layout.total(trend * weight[:, None]) / rows[:, None]
    variance += np.einsum("gi,gi->g", imbalance, trend - common) ** 2
    skew = _skew(n, usable, layout, skewness, np.sqrt(row_variance / own_variance))
    above, below = (moments.origin[:, :FIRST_COVARIATE] - adjustment).T
    return Estimates(above / below, float(origin), centres, variance, dof, skew, row_variance)
