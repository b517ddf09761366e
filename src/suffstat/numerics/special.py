"""Log-gamma arithmetic that does not cancel.

A difference of log-gammas at 1e15 loses every digit. Here each log-gamma is split into Stirling's
formula, whose large terms are cancelled on paper, and a small error term. All functions broadcast.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from suffstat._types import Array

LOG_2PI = math.log(2 * math.pi)
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_ATANH = tuple(1 / odd for odd in range(15, 1, -2))
_NORMAL_RANGE = 700.0  # Beyond e to this power, a ratio may have overflowed or lost digits.


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total *= x
        total += coefficient
    return total


def patched(
    values: Array, where: Array, function: Callable[..., Array | float], *arguments: Array
) -> Array:
    """`values`, with function(*arguments) at the rare places `where`, computed only there."""
    if not where.any():
        return values
    values = np.array(values)
    where = np.broadcast_to(where, values.shape)
    values[where] = function(*(np.broadcast_to(x, values.shape)[where] for x in arguments))
    return values[()]


def stirling_error(x: Array) -> Array:
    """ln Γ(x) − [(x − ½) ln x − x + ½ ln 2π], about 1 / 12x."""
    inverse = 1 / np.maximum(x, 10.0)
    series = _polynomial(_STIRLING, inverse * inverse) * inverse
    return patched(
        series,
        np.less(x, 10),
        lambda x: special.gammaln(x + 1) - (x + 0.5) * np.log(x) + x - LOG_2PI / 2,
        x,
    )


def log_ratio(top: Array, bottom: Array) -> Array:
    """ln(top / bottom), also where the ratio is out of float64's range."""
    result = np.log(top / bottom)
    extreme = np.abs(result) > _NORMAL_RANGE
    return patched(result, extreme, lambda a, b: np.log(a) - np.log(b), top, bottom)


def log_growth(base: Array, added: Array) -> Array:
    """ln((base + added) / base), for `added` of any size."""
    result = np.log1p(added / base)
    return patched(result, result == np.inf, log_ratio, added, base)


def deviance(x: Array, mean: Array, log_mean_over_x: Array | None = None) -> Array:
    """x ln(x / mean) + mean − x, for x ≥ 0: how far a Poisson log mass lies below its peak."""
    gap = mean - x
    logarithm = log_ratio(mean, x) if log_mean_over_x is None else log_mean_over_x
    result = patched(gap - x * logarithm, np.equal(x, 0), lambda mean: mean, mean)
    if not np.any(x > 1e3):  # The cancellation costs about x × 1e-16.
        return result
    ratio = gap / (mean + x)
    square = ratio * ratio
    series = ratio * (gap - 2 * x * square * _polynomial(_ATANH, square))
    return np.where(square < 0.01, series, result)[()]


def log_gamma_step(base: Array, step: Array) -> Array:
    """ln Γ(base + step) − ln Γ(base) − step ln(base + step), which is small for a large base."""
    correction = stirling_error(base + step) - stirling_error(base)
    return (base - 0.5) * log_growth(base, step) - step + correction


def log_peak(x: Array) -> Array:
    """x ln x − x − ln Γ(x + 1): the log mass of Poisson(x) at x. It is 0 at 0."""
    result = -stirling_error(x) - (np.log(x) + LOG_2PI) / 2
    return patched(result, np.equal(x, 0), lambda: 0.0)


def weighted_mean(
    start: Array, start_weight: Array, end: Array, gap: Array, weight: Array
) -> Array:
    """The mean of `start` and `end` = start + gap, reached from the heavier of the two."""
    total = start_weight + weight
    near_end = weight > start_weight
    return np.where(near_end, end - gap * (start_weight / total), start + gap * (weight / total))
