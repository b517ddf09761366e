"""The evidence of one segment, gathered a point at a time by a Kalman filter.

Within a segment, value = level + slope × time + AR(1) noise + white noise, and the slope may
drift. Every variance is a multiple of the segment's own σ², whose prior is conjugate. So the
evidence depends only on the number of points, their scatter (the sum of the squared standardised
errors of prediction), and the product of the predictions' variances.

One filter waits on its own divisions, so `LANES` of them run side by side in about the same time.
"""

from math import log
from typing import NamedTuple, TypeAlias

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import kernel, summing_kernel

LANES = 16
# The columns of `points`: the time since the point before is in usual steps, and the variances are
# those of the white noise and of the AR(1) noise's innovation, relative to a typical point's.
VALUE, ELAPSED, VARIANCE, INNOVATION = range(4)

# A bank of filters is one flat array, with a run of LANES for each of these.
(
    _LEVEL, _SLOPE, _ECHO,  # The state's means. The echo is the AR(1) noise.
    _LL, _LS, _LE, _SS, _SE, _EE,  # Their covariances.
    _SCATTER, _PRODUCT, _EXPONENT,  # The product of variances is PRODUCT × _HUGE ** EXPONENT.
    _CORRELATION, _WHITE, _ECHO_VARIANCE, _DRIFT, _SLOPE_VARIANCE, _SIZE,
) = range(0, 18 * LANES, LANES)  # fmt: skip
_BANK = _SIZE
_HUGE = 2.0**300

Bank: TypeAlias = Array


class Noise(NamedTuple):
    """What a series does between its changes. The variances are multiples of σ²."""

    correlation: float = 0.0  # Of the AR(1) noise, from one step to the next.
    ratio: float = 0.0  # The variance of its innovations, over that of the white noise.
    slope: float = 0.0  # The prior variance of a segment's slope.
    drift: float = 0.0  # The variance that the slope gains in a step.


class Scale(NamedTuple):
    """The priors of a segment's level and σ²."""

    variance: float  # The typical σ²,
    dof: float  # which counts for so many points.
    floor: float  # The least σ² that is credible.
    level_cost: float  # Minus the log density of a segment's first value.


@kernel
def new_bank(noises: Array) -> Bank:
    """Filters for the `Noise` in each row of `noises`, which are repeated to fill the lanes."""
    bank = np.zeros(_BANK)
    for lane in range(LANES):
        row = lane % len(noises)
        correlation, ratio = noises[row, 0], noises[row, 1]
        bank[_CORRELATION + lane] = correlation
        bank[_WHITE + lane] = 1 / (1 + ratio)
        bank[_ECHO_VARIANCE + lane] = ratio / (1 + ratio) / (1 - correlation**2)
        bank[_SLOPE_VARIANCE + lane] = noises[row, 2]
        bank[_DRIFT + lane] = noises[row, 3]
    return bank


@kernel
def begin(bank: Bank, lane: int, value: float, variance: float) -> None:
    """Start a segment at its first point. The level's prior is flat, so the point sets it."""
    for field in range(0, _CORRELATION, LANES):
        bank[field + lane] = 0.0
    echo = bank[_ECHO_VARIANCE + lane]
    bank[_LEVEL + lane], bank[_PRODUCT + lane] = value, 1.0
    bank[_LL + lane] = echo + bank[_WHITE + lane] * variance
    bank[_LE + lane], bank[_EE + lane] = -echo, echo
    bank[_SS + lane] = bank[_SLOPE_VARIANCE + lane]


@summing_kernel
def absorb(bank: Bank, points: Array, now: int, later: int) -> None:
    """Add the point `now` to every lane. `later` is the later of it and the last one added."""
    value, variance = points[now, VALUE], points[now, VARIANCE]
    elapsed, innovation = points[later, ELAPSED], points[later, INNOVATION]
    beyond = max(elapsed - 1, 0.0)
    for j in range(LANES):
        # Like correlation ** elapsed, but without a call that would stop the lanes vectorising.
        kept = bank[_CORRELATION + j]
        if beyond > 0:
            kept /= 1 + (1 - kept) * beyond
        drift = bank[_DRIFT + j] * elapsed
        level, echo = bank[_LEVEL + j] + elapsed * bank[_SLOPE + j], kept * bank[_ECHO + j]
        ss, ls = bank[_SS + j], bank[_LS + j]
        ll = bank[_LL + j] + elapsed * (2 * ls + elapsed * (ss + drift * (1 / 3)))
        ls, ss = ls + elapsed * (ss + drift * 0.5), ss + drift
        le, se = kept * (bank[_LE + j] + elapsed * bank[_SE + j]), kept * bank[_SE + j]
        ee = kept**2 * bank[_EE + j] + (1 - kept**2) * bank[_ECHO_VARIANCE + j] * innovation

        # The covariance of each part of the state with the value, and the value's own variance.
        with_level, with_slope, with_echo = ll + le, ls + se, le + ee
        total = with_level + with_echo + bank[_WHITE + j] * variance
        precision, error = 1 / total, value - level - echo
        bank[_LEVEL + j] = level + with_level * precision * error
        bank[_SLOPE + j] += with_slope * precision * error
        bank[_ECHO + j] = echo + with_echo * precision * error
        bank[_LL + j] = ll - with_level * with_level * precision
        bank[_LS + j] = ls - with_level * with_slope * precision
        bank[_LE + j] = le - with_level * with_echo * precision
        bank[_SS + j] = ss - with_slope * with_slope * precision
        bank[_SE + j] = se - with_slope * with_echo * precision
        bank[_EE + j] = ee - with_echo * with_echo * precision
        bank[_SCATTER + j] += error * error * precision

        product = bank[_PRODUCT + j] * total
        is_huge, is_tiny = product > _HUGE, product < 1 / _HUGE
        bank[_PRODUCT + j] = product * (1 / _HUGE if is_huge else _HUGE if is_tiny else 1.0)
        bank[_EXPONENT + j] += 1.0 if is_huge else -1.0 if is_tiny else 0.0


@kernel
def sums(bank: Bank, lane: int) -> tuple[float, float]:
    """A lane's scatter, and the log of the product of its variances."""
    log_product = log(bank[_PRODUCT + lane]) + bank[_EXPONENT + lane] * log(_HUGE)
    return bank[_SCATTER + lane], log_product


@kernel
def log_evidence(count: int, scatter: float, log_product: float, scale: Scale) -> float:
    """Of a segment of `count` points, up to a constant for each point.

    This is the Normal-Gamma evidence, with Stirling's formula for its gamma functions.
    """
    prior_scatter, dof = scale.dof * scale.variance, scale.dof + count - 1
    variance = max((prior_scatter + scatter) / dof, scale.floor)
    misfit = dof * log(variance / scale.variance) + (prior_scatter + scatter) / variance - scale.dof
    # The first point is not predicted, so it is spared what the others pay.
    per_point = (count - 1) * log(scale.variance) + 1
    return -0.5 * (misfit + per_point + log_product + log(dof / scale.dof)) - scale.level_cost
