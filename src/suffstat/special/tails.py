"""Tail areas and quantiles: SciPy's where it is right, mended where it is not."""

import math

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.runtime.compiling import kernel
from suffstat.special.log_gamma import LOG_2PI, deviance, log_gamma_step, log_peak, patched

_LARGE_SHAPE = 1e5  # Above this, SciPy cuts the series of the lower gamma tail short.
_LOG_NEGLIGIBLE = -40.0  # e to this power is lost beside 1.


def _far_gamma_tail(shape: Array, x: Array) -> Array:
    """The area beyond x, away from the mean: two terms of Temme's expansion (DLMF 8.12)."""
    drop, gap = deviance(shape, x), (x - shape) / shape
    eta = np.sign(gap) * np.sqrt(2 * drop / shape)
    first = 1 / gap - 1 / eta
    second = 1 / eta**3 - 1 / gap**3 - 1 / gap**2 - 1 / (12 * gap)
    rest = np.sign(gap) * (first + second / shape) / np.sqrt(2 * np.pi * shape)
    return np.exp(-drop) * (special.erfcx(np.sqrt(drop)) / 2 + rest)


def gamma_area(shape: Array | float, x: Array, upper: bool = False) -> Array:
    """P(X ≤ x), or P(X > x), for X ~ Gamma(shape, 1)."""
    x = np.maximum(x, 0.0)
    area = (special.gammaincc if upper else special.gammainc)(shape, x)
    if not np.any(shape > _LARGE_SHAPE):
        return area

    def mended(shape: Array, x: Array) -> Array:
        tail = _far_gamma_tail(shape, x)
        return np.where((x > shape) == upper, tail, 1 - tail)

    distance = np.abs(x - shape)
    far = (shape > _LARGE_SHAPE) & (distance > 4 * np.sqrt(shape)) & (distance < shape / 2)
    return patched(area, far, mended, shape, x)


@kernel
def _chi_square_tails(dof: int, half: Array, out: Array) -> None:
    """Each two degrees of freedom add one positive term (DLMF 8.4.10 and 8.4.14)."""
    for i in range(len(out)):
        x, shape = half[i], 1 - dof % 2 / 2
        total = math.erfc(np.sqrt(x)) if dof % 2 else np.exp(-x)
        term = np.exp(-x) * (2 * np.sqrt(x / np.pi) if dof % 2 else x)
        while shape < dof / 2:
            total, shape = total + term, shape + 1
            term *= x / shape
        out[i] = min(total, 1.0) if x == x else x


def chi_square_upper(dof: int, half: Array) -> Array:
    """P(χ² > 2 half)."""
    if dof > 64:
        return gamma_area(dof / 2, half, upper=True)
    area = np.empty(np.shape(half))
    _chi_square_tails(dof, np.array(half).reshape(-1), area.reshape(-1))
    return patched(area[()], half > 700, lambda x: gamma_area(dof / 2, x, upper=True), half)


def gamma_point(shape: Array, area: Array | float, upper: bool = False) -> Array:
    """The x at which `gamma_area` is `area`."""

    def solved(shape: Array, area: Array) -> Array:
        tail = np.minimum(area, 1 - area)
        sign = np.where((area < 0.5) == upper, 1.0, -1.0)
        z = -sign * special.ndtri(tail)
        x = shape * (1 - 1 / (9 * shape) + z / (3 * np.sqrt(shape))) ** 3
        for _ in range(3):  # Newton's steps on the log of the tail, from Wilson and Hilferty.
            found = _far_gamma_tail(shape, x)
            density = np.exp(log_peak(shape) - deviance(shape, x)) * shape / x
            x = x + np.nan_to_num(sign * np.log(found / tail) * found / density, posinf=0, neginf=0)
        return x

    point = (special.gammainccinv if upper else special.gammaincinv)(shape, area)
    far = (shape > _LARGE_SHAPE) & (np.abs(area - 0.5) > 0.4999) & (area > 0) & (area < 1)
    return patched(point, far, solved, shape, area)


def t_log_constant(dof: Array, dim: int = 1) -> Array:
    """The log density of a standard t in `dim` dimensions, at its centre."""
    return log_gamma_step(dof / 2, dim / 2) + dim / 2 * (np.log1p(dim / dof) - LOG_2PI)


def _t_log_power(dof: Array) -> Array:
    """Far out, P(T > t) = exp(this) (t / √dof)^−dof."""
    return t_log_constant(dof) - np.log(dof) / 2


def _sinh_series(terms: int) -> Array:
    """The coefficients of (sinh(s/2) / (s/2))^−½ in powers of s², by Miller's recurrence."""
    base, powers = [1 / (4**k * math.factorial(2 * k + 1)) for k in range(terms)], [1.0]
    for n in range(1, terms):
        powers.append(sum((k / 2 - n) * base[k] * powers[n - k] for k in range(1, n + 1)) / n)
    return np.array(powers)


_SINH_SERIES = _sinh_series(12)


@kernel
def _t_series(dof: float, s: float) -> float:
    """P(T > t) for dof ≥ 16, where s = ln(1 + t²/dof) is below 1.45.

    The density of s is exp(−Ts) s^−½ times the series above, T = dof/2 − ¼, whose terms integrate
    to incomplete gamma functions (DiDonato and Morris, 1992).
    """
    inverse = 1 / (dof / 2 - 0.25)
    tail = math.erfc(np.sqrt(s / inverse))
    edge = np.exp(-s / inverse) * np.sqrt(s * inverse / np.pi)
    whole, top, bottom = 1.0, tail, 1.0
    for n in range(1, len(_SINH_SERIES)):
        first, second = (2 * n - 1.5) * inverse, (2 * n - 0.5) * inverse
        tail = second * (first * tail + edge) + edge * s
        whole, edge = whole * first * second, edge * s * s
        top, bottom = top + _SINH_SERIES[n] * tail, bottom + _SINH_SERIES[n] * whole
        if abs(_SINH_SERIES[n]) * tail <= 1e-16 * top:
            break
    return float(top / bottom / 2)


@kernel
def _t_tails(dof: Array, ratio: Array, out: Array) -> None:
    """P(T > ratio √dof) for the usual cases, several times as fast as SciPy; NaN for the others.

    Fewer dof are raised by twos: each step leaves one positive term of the tail (DLMF 8.17.20).
    """
    known = factor = np.nan
    for i in range(len(out)):
        out[i], degrees, square = np.nan, dof[i], ratio[i] ** 2
        if not (degrees >= 1 and ratio[i] < 1.8):
            continue
        s, steps = np.log1p(square), 0.0
        if degrees < 16:
            if degrees != known:
                known = degrees
                factor = math.gamma(degrees / 2 + 0.5) / math.gamma(degrees / 2) / np.sqrt(np.pi)
            term = factor / degrees * ratio[i] * np.exp(-s * (degrees + 1) / 2)
            while degrees < 16:
                steps, degrees = steps + term, degrees + 2
                term *= (degrees - 1) / (degrees * (1 + square))
        out[i] = steps + _t_series(degrees, s)


def _other_t_tails(dof: Array, size: Array) -> Array:
    ratio = size / np.sqrt(dof)
    area = patched(
        special.stdtr(dof, -size),
        size < 1e-2,  # SciPy loses digits near the centre.
        lambda dof, r: 0.5 - special.betainc(0.5, dof / 2, r * r / (1 + r * r)) / 2,
        dof,
        ratio,
    )
    return patched(
        area,
        ratio > 1e9,  # Further out, its t² overflows.
        lambda dof, size: np.exp(_t_log_power(dof) - dof * (np.log(size) - np.log(dof) / 2)),
        dof,
        size,
    )


def t_upper(dof: Array, t: Array) -> Array:
    """P(T > t) for a standard Student t."""
    size = np.abs(t)
    ratio = np.asarray(size / np.sqrt(dof))
    area = np.empty(ratio.shape)
    _t_tails(np.broadcast_to(dof, ratio.shape).flatten(), ratio.flatten(), area.reshape(-1))
    area = patched(area, np.isnan(area), _other_t_tails, dof, size)
    return np.where(t < 0, 1 - area, area)[()]


def _awkward_t_point(dof: Array, tail: Array) -> Array:
    """The t with P(T > t) = tail ≤ ½, for any dof."""
    log_ratio = (_t_log_power(dof) - np.log(tail)) / dof
    outer = special.betaincinv(dof / 2, 0.5, 2 * tail)  # dof / (dof + t²)
    inner = special.betainccinv(0.5, dof / 2, 2 * tail)  # t² / (dof + t²)
    point = np.sqrt(dof * np.where(outer < 0.5, (1 - outer) / outer, inner / (1 - inner)))
    z = -special.ndtri(tail)
    point = np.where(dof > 1e10, z * (1 + (z * z + 1) / (4 * dof)), point)
    return np.where(-2 * log_ratio < _LOG_NEGLIGIBLE, np.exp(log_ratio + np.log(dof) / 2), point)


def t_point(dof: Array, area: Array) -> Array:
    """The t with P(T ≤ t) = area."""
    tail = np.minimum(area, 1 - area)
    awkward = (dof < 1) | (tail < 1e-10) | (tail > 0.45)
    size = patched(-special.stdtrit(dof, tail), awkward, _awkward_t_point, dof, tail)
    return np.where(area < 0.5, -size, size)[()]
