"""Tail areas of the Beta and beta-binomial distributions, at any size."""

from functools import partial

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.runtime.compiling import kernel
from suffstat.special.bisection import least_float
from suffstat.special.log_gamma import beta_drop, log_odds_density, patched

_LARGE = 1e9  # With both parameters above this, SciPy is slow and at times wrong.
_ROUGH = 30.0
_MOST_SUMMED = 20_000
_GRID = np.linspace(0, 1, 513)


def _saddlepoint(a: Array, b: Array, x: Array, y: Array, upper: Array) -> Array:
    """Lugannani and Rice's formula, whose relative error is of the order min(a, b)^−3/2."""
    drop, gap = beta_drop(a, b, x, y)
    spread, sign = np.sqrt(a * (b / (a + b))), np.where(upper, -1.0, 1.0)
    root = np.sign(gap) * np.sqrt(2 * drop)
    skew = np.where(np.abs(root) < 1e-3, (b - a) / (a + b) / (3 * spread), 1 / root - spread / gap)
    return special.ndtr(sign * root) + sign * skew * np.exp(-drop) / np.sqrt(2 * np.pi)


def beta_area(a: Array | float, b: Array | float, x: Array, y: Array, upper: bool = False) -> Array:
    """P(X ≤ x), or P(X > x), for X ~ Beta(a, b). y = 1 − x, which may have more digits than x."""
    a, b, x, y = np.broadcast_arrays(a, b, np.clip(x, 0, 1), np.clip(y, 0, 1))
    large, area = np.minimum(a, b) > _LARGE, np.full(a.shape, np.nan)
    # For two whole numbers SciPy sums a binomial with (1 − x)ⁿ, which rounds. One ulp avoids that.
    a, b = (np.where((z > 1e4) & (w < 40), z * (1 + 2.0**-52), z) for z, w in ((a, b), (b, a)))
    # The complement is slower, so it is used only where 1 − x has lost digits that matter.
    if upper:
        a, b, x, y = b, a, y, x
    rounded = (x > 0.5) & ((y < 1e-3 * b / (a + b)) | (a + b > 1e3))
    special.betainc(a, b, x, out=area, where=~large & ~rounded)
    special.betaincc(b, a, y, out=area, where=~large & rounded)
    return patched(area[()], large, _saddlepoint, a, b, x, y, False)


def beta_area_beside(a: Array, b: Array, x: Array, y: Array, upper: bool, limit: Array) -> Array:
    """For vectors: `beta_area`, or a quicker value that lies on the same side of `limit`."""
    least = np.minimum(a, b)
    rough = patched(np.full(len(a), np.nan), least > _ROUGH, _saddlepoint, a, b, x, y, upper)
    is_clear = np.abs(rough - limit) > limit * (1 / least + 1e-9)  # Several times its error.
    return patched(rough, ~is_clear, partial(beta_area, upper=upper), a, b, x, y)


def beta_point(a: Array, b: Array, area: Array, upper: bool = False) -> Array:
    """The x at which `beta_area` is `area`."""

    def confirmed(a: Array, b: Array, area: Array, x: Array) -> Array:
        def passed(a: Array, b: Array, area: Array, x: Array) -> Array:
            found = beta_area(a, b, x, 1 - x, upper)
            return found <= area if upper else found >= area

        def searched(a: Array, b: Array, area: Array) -> Array:
            return least_float(lambda x: passed(a, b, area, x), np.zeros(len(a)), np.ones(len(a)))

        margin = 1e-12 / np.sqrt(1 + np.minimum(a, b)) + 4e-16
        right = passed(a, b, area, x * (1 + margin)) & ~passed(a, b, area, x * (1 - margin))
        return patched(x, ~right, searched, a, b, area)

    if np.any(area > 0.5):  # The other tail is the smaller, and 1 − area is exact.
        near = beta_point(a, b, np.where(area > 0.5, 0.0, area), upper)
        return patched(
            near, area > 0.5, lambda a, b, area: beta_point(a, b, 1 - area, not upper), a, b, area
        )
    point = (special.betainccinv if upper else special.betaincinv)(a, b, area)
    # Far from ordinary parameters, SciPy's inverse can be wrong by a factor of thousands.
    doubtful = ((a + b > 1e5) | (np.minimum(a, b) < 0.1) | (area < 1e-15)) & (area > 0)
    return patched(point, doubtful, confirmed, a, b, area, point)


@kernel
def _sum_down(k: Array, n: Array, a: Array, b: Array, out: Array) -> None:
    """The beta-binomial masses at k, k − 1, ..., 0, summed, as a multiple of the first."""
    for i in range(len(out)):
        term, total, j = 1.0, 1.0, k[i]
        while j > 0 and term * j > 1e-17 * total:
            term *= j * (b[i] + (n[i] - j)) / ((n[i] - j + 1) * (a[i] + (j - 1)))
            total += term
            j -= 1
        out[i] = total


def _chance_below(a: float, b: float, c: float, d: float) -> float:
    """P(Beta(a, b) < Beta(c, d)): one's density times the other's tail, over the log odds.

    The integrand is log-concave, so a grid can close in on it; then the trapezoid rule is exact
    to rounding, as long as the density is the narrower of the two.
    """
    upper = 1 / a + 1 / b < 1 / c + 1 / d
    (a, b), (c, d) = ((a, b), (c, d)) if upper else ((c, d), (a, b))
    width = np.sqrt(1 / a + 1 / b)
    low, high = -40 * width - 760 / a, 40 * width + 760 / b
    for _ in range(3):
        odds = low + (high - low) * _GRID
        density, x, y = log_odds_density(np.asarray(a), np.asarray(b), odds)
        values = np.exp(density) * beta_area(c, d, x, y, upper)
        (kept,) = np.nonzero(values > 1e-19 * values.max())
        if len(kept) == 0:
            return 0.0
        low, high = odds[max(kept[0] - 1, 0)], odds[min(kept[-1] + 1, len(odds) - 1)]
    return float(values.sum() * (odds[-1] - odds[0]) / (len(odds) - 1))


def beta_binomial_below(k: Array, n: Array, a: Array, b: Array, mass: Array) -> Array:
    """P(X ≤ k) for vectors with 0 ≤ k < n, given P(X = k). Meant for the smaller tail."""
    summed, area = k <= _MOST_SUMMED, np.empty(len(k))
    _sum_down(np.where(summed, k, 0.0), n, a, b, area)
    area *= mass
    for i in np.flatnonzero(~summed):  # X ≤ k if the rate is below the (k + 1)th of n uniforms.
        area[i] = _chance_below(a[i], b[i], k[i] + 1, n[i] - k[i])
    return np.minimum(area, 1.0)
