"""Log-gamma arithmetic that does not cancel.

A difference of log-gammas at 1e15 loses every digit. Here each log-gamma is split into Stirling's
formula, whose large terms are cancelled on paper, and a small error term. All functions broadcast.
"""

import math
from collections.abc import Callable
from functools import cache, wraps

import numpy as np
from scipy import special

from suffstat._types import Array

LOG_2PI = math.log(2 * math.pi)
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_ATANH = tuple(1 / odd for odd in range(15, 1, -2))
CANCELS = 1e3  # Subtracting terms up to this size costs under 1e-12.
_SPLIT = 2.0**27 + 1
_NORMAL_RANGE = 700.0  # Beyond e to this power, a ratio may have overflowed or lost digits.


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total *= x
        total += coefficient
    return total


def patched(
    values: Array, where: Array, function: Callable[..., Array | float], *arguments: Array | float
) -> Array:
    """`values`, with function(*arguments) at the rare places `where`, computed only there."""
    if not (where.any() if isinstance(where, np.ndarray) else where):  # `np.any` takes longer.
        return values
    values = np.array(values)
    where = np.broadcast_to(where, values.shape)
    at = np.nonzero(where) if where.ndim else where  # Faster than a mask for each argument.
    values[at] = function(*(np.broadcast_to(x, values.shape)[at] for x in arguments))
    return values[()]


def _unrepeated(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Evaluate a parameter that was broadcast from one value just once."""

    @wraps(function)
    def evaluate(x: Array) -> Array:
        if isinstance(x, np.ndarray) and x.size > 1 and not any(x.strides):
            return np.broadcast_to(function(x.flat[0]), x.shape)
        return function(x)

    return evaluate


@_unrepeated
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


def log_growth(base: Array, added: Array | float) -> Array:
    """ln((base + added) / base), for `added` of any size."""
    result = np.log1p(added / base)
    return patched(result, result == np.inf, log_ratio, added, base)


def deviance(
    x: Array, mean: Array, logarithm: Array | None = None, gap: Array | None = None
) -> Array:
    """x ln(x / mean) + mean − x, for x ≥ 0: how far a Poisson log mass lies below its peak.

    A caller that has ln(mean / x) or mean − x to more digits than `mean` gives may pass them.
    """
    gap = mean - x if gap is None else gap
    if logarithm is None:
        zero = np.equal(x, 0)
        logarithm = log_ratio(mean + zero, x + zero) if zero.any() else log_ratio(mean, x)
    result = gap - x * logarithm
    if not np.any(x > CANCELS):
        return result
    ratio = gap / (mean + x)
    square = ratio * ratio
    series = ratio * (gap - 2 * x * square * _polynomial(_ATANH, square))
    return np.where(square < 0.01, series, result)[()]


def cross(a: Array, b: Array, c: Array, d: Array) -> Array:
    """ab − cd, with the products' rounding errors put back (Dekker) where they are large."""

    def error(x: Array, y: Array, product: Array) -> Array:
        x_high, y_high = (_SPLIT * z - (_SPLIT * z - z) for z in (x, y))
        x_low, y_low = x - x_high, y - y_high
        return ((x_high * y_high - product) + x_high * y_low + x_low * y_high) + x_low * y_low

    first, second = a * b, c * d
    if not np.any(first > CANCELS**2):
        return first - second
    return (first - second) + np.nan_to_num(error(a, b, first) - error(c, d, second))


def log_gamma_step(base: Array, step: Array | float) -> Array:
    """ln Γ(base + step) − ln Γ(base) − step ln(base + step), which is small for a large base."""
    correction = stirling_error(base + step) - stirling_error(base)
    return (base - 0.5) * log_growth(base, step) - step + correction


@_unrepeated
def log_peak(x: Array) -> Array:
    """x ln x − x − ln Γ(x + 1): the log mass of Poisson(x) at x. It is 0 at 0."""
    result = -stirling_error(x) - (np.log(x) + LOG_2PI) / 2
    return patched(result, np.equal(x, 0), lambda: 0.0)


@cache
def _peaks() -> Array:
    with np.errstate(all="ignore"):
        return log_peak(np.arange(4096.0))


def log_peak_of_counts(counts: Array) -> Array:
    """`log_peak` of whole numbers or NaN, from a table where they are small."""
    table = _peaks()
    peaks = table.take(counts.astype(np.intp), mode="clip")
    return patched(peaks, ~(counts < len(table)), log_peak, counts)


def log_ways(shape: Array, counts: Array) -> Array | None:
    """ln[Γ(shape + k) / (Γ(shape) k!)] for many counts k and one shape, from a table.

    None unless that is the case, and these terms are small enough not to cancel in a sum.
    """
    if counts.size < 1024 or any(np.asarray(shape).strides) or not counts.max() < counts.size / 4:
        return None
    k, one = np.arange(counts.max() + 1), np.asarray(shape).flat[0]
    table = log_gamma_step(one, k) + k * np.log1p(one / np.maximum(k, 1)) + k + log_peak(k)
    if not np.abs(table).max() < CANCELS / 10 or len(k) > 4 * CANCELS:
        return None
    return table[counts.astype(np.intp)]


@_unrepeated
def _log_gamma_peak(x: Array) -> Array:
    """x ln x − x − ln Γ(x)."""
    return (np.log(x) - LOG_2PI) / 2 - stirling_error(x)


def log_beta_peak(a: Array, b: Array) -> Array:
    """ln[xᵃ (1 − x)ᵇ / B(a, b)] at its peak, x = a / (a + b)."""
    return _log_gamma_peak(a) + _log_gamma_peak(b) - _log_gamma_peak(a + b)


def beta_drop(a: Array, b: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """How far ln[xᵃ yᵇ] lies below its peak, for y = 1 − x; and (a + b) x − a."""
    gap, size = cross(b, x, a, y), a + b
    return deviance(a, size * x, log_ratio(x, a / size), gap) + deviance(b, size * y, gap=-gap), gap


def log_odds_density(a: Array, b: Array, step: Array) -> tuple[Array, Array, Array]:
    """The log density of a Beta's log odds at ln(a / b) + step; and x and 1 − x there."""
    odds = np.log(a / b) + step
    x, y = special.expit(odds), special.expit(-odds)
    gap = np.where(step > 0, -b * x, a * y) * np.expm1(-np.abs(step))
    up = special.log_expit(odds) + log_growth(a, b)
    down = special.log_expit(-odds) + log_growth(b, a)
    drop = deviance(a, (a + b) * x, up, gap) + deviance(b, (a + b) * y, down, -gap)
    return log_beta_peak(a, b) - drop, x, y


def row_sums(x: Array) -> Array:
    """The sum over the last axis. For a short one, this is several times as fast as `sum`."""
    return np.einsum("...j->...", x)


def others(x: Array) -> Array:
    """For each entry, the sum of the others along the last axis, which a subtraction would lose."""
    total = row_sums(x)[..., None]
    leads = x > total / 2
    return np.where(leads, row_sums(np.where(leads, 0.0, x))[..., None], total - x)


def log_dirichlet_peak(alpha: Array) -> Array:
    """`log_beta_peak` for any number of categories, along the last axis."""
    return row_sums(_log_gamma_peak(alpha)) - _log_gamma_peak(row_sums(alpha))


def log_sequence(alpha: Array, counts: Array) -> Array:
    """ln B(α + counts) − ln B(α): likelihood × prior / posterior, at the posterior mean."""
    after = alpha + counts
    log_share = -log_growth(after, others(after))
    size = row_sums(alpha)[..., None]
    drop = row_sums(deviance(alpha, size * (after / row_sums(after)[..., None])))
    return (
        row_sums(counts * log_share)
        - drop
        + (log_dirichlet_peak(alpha) - log_dirichlet_peak(after))
    )


def weighted_mean(
    start: Array, start_weight: Array, end: Array, gap: Array, weight: Array
) -> Array:
    """The mean of `start` and `end` = start + gap, reached from the heavier of the two."""
    total = start_weight + weight
    near_end = weight > start_weight
    return np.where(near_end, end - gap * (start_weight / total), start + gap * (weight / total))
