"""Each distribution against mpmath, from tiny to huge parameters.

The bound is 1e-11 relative (absolute for a log near zero), plus the effect of one rounding in each
argument.
"""

from itertools import product

import mpmath as mp
import numpy as np
import pytest

import suffstat as ss

SIZES = [1e-3, 0.5, 1, 2.5, 30, 1e4, 1e9, 1e15]
AREAS = [1e-300, 1e-20, 1e-6, 0.025, 0.3, 0.5 - 1e-9, 0.5, 0.7, 0.975, 1 - 1e-12]


@pytest.fixture(autouse=True)
def _digits():
    with mp.workdps(70):
        yield


def check(found, reference, *arguments, floor=1e-300):
    exact = [mp.mpf(float(x)) for x in arguments]
    expected = reference(*exact)
    allowed = 1e-11 * max(abs(expected), floor)
    if found == float(expected) or abs(found - expected) <= allowed:
        return
    for j in range(len(exact)):
        allowed += abs(
            reference(*exact[:j], exact[j] * (1 + mp.mpf(2) ** -53), *exact[j + 1 :]) - expected
        )
    assert abs(found - expected) <= allowed, (arguments, found, float(expected))


def log_t(x, dof):
    constant = mp.loggamma((dof + 1) / 2) - mp.loggamma(dof / 2) - mp.log(dof * mp.pi) / 2
    return constant - (dof + 1) / 2 * mp.log1p(x * x / dof)


def log_gamma(x, shape, rate):
    return shape * mp.log(rate) + (shape - 1) * mp.log(x) - rate * x - mp.loggamma(shape)


def tail(log_density, x, step):
    """The integral from x outward, on a density that falls about e-fold in each `step`."""
    top = log_density(x)
    cuts = [0, 1, 4, 12, 40, 120]
    with mp.workdps(45):
        return (
            mp.exp(top)
            * abs(step)
            * mp.quad(lambda u: mp.exp(log_density(x + u * step) - top), cuts)
        )


def t_cdf(x, dof):
    if x > 0:
        return 1 - t_cdf(-x, dof)
    if dof > 1e3:
        return tail(lambda u: log_t(u, dof), x, -1 / max(-x * dof / (dof + x * x), 1))
    return mp.betainc(dof / 2, 0.5, 0, dof / (dof + x * x), regularized=True) / 2


def gamma_cdf(x, shape):
    if shape <= 1e4:
        return mp.gammainc(shape, 0, x, regularized=True)
    step = mp.sqrt(shape) / max(abs(x - shape) / mp.sqrt(shape), 1)
    area = tail(lambda u: log_gamma(u, shape, 1), x, step if x > shape else -step)
    return 1 - area if x > shape else area


@pytest.mark.parametrize("dof", SIZES)
def test_student_t(dof):
    t = ss.StudentT(loc=0, scale=1, dof=dof)
    for x in [0, 1e-9, -0.5, 2, -30, -1e5, 1e100, -1e300]:
        check(t.log_pdf(x), log_t, x, dof, floor=1)
        if dof < 1e3 or abs(x) <= 30:
            check(t.cdf(x), t_cdf, x, dof)
            assert t.sf(-x) == t.cdf(x)
    for area, x in zip(AREAS, t.quantile(AREAS), strict=True):
        if np.isinf(x):
            assert t_cdf(-mp.mpf(1.7e308), mp.mpf(dof)) > min(area, 1 - area)
        else:
            check(min(area, 1 - area), t_cdf, -abs(x), dof)


@pytest.mark.parametrize("shape", [*SIZES, 2e5, 1e7])
def test_gamma(shape):
    unit = ss.Gamma(shape=shape, rate=1)
    for area, x in zip(AREAS, unit.quantile(AREAS), strict=True):
        if x > 1e-300:
            check(area, gamma_cdf, x, shape)
            check(unit.cdf(x), gamma_cdf, x, shape)
            check(unit.sf(x), lambda *at: 1 - gamma_cdf(*at), x, shape)
    for rate, relative in product([1e-100, 0.3, 1e100], [1e-150, 0.5, 1, 1 + 3 / shape**0.5, 1e50]):
        x = shape / rate * relative
        check(ss.Gamma(shape=shape, rate=rate).log_pdf(x), log_gamma, x, shape, rate, floor=1)


@pytest.mark.parametrize("shape", [1.01, 2.5, 30, 499, 501, 1e4, 1e9, 1e15])
def test_root_inverse_gamma(shape):
    def mean(shape):
        return mp.sqrt(3) * mp.exp(mp.loggamma(shape - 0.5) - mp.loggamma(shape))

    def log_density(x, shape, rate):
        return log_gamma(x**-2, shape, rate) + mp.log(2 / x**3)

    sd = ss.RootInverseGamma(shape=shape, rate=3)
    check(sd.mean, mean, shape)
    check(sd.var, lambda shape: 3 / (shape - 1) - mean(shape) ** 2, shape)
    for x in sd.quantile([1e-20, 0.5, 0.99]):
        check(sd.log_pdf(x), log_density, x, shape, 3, floor=1)


@pytest.mark.parametrize("sd", [1e-200, 1, 1e200])
def test_normal(sd):
    normal = ss.Normal(mean=0, sd=sd)
    for area, x in zip(AREAS, normal.quantile(AREAS), strict=True):
        check(area, lambda x, sd: mp.ncdf(x, 0, sd), x, sd)
        check(normal.sf(-x), lambda x, sd: mp.ncdf(x, 0, sd), x, sd)
        check(normal.log_pdf(x), lambda x, sd: mp.log(mp.npdf(x, 0, sd)), x, sd, floor=1)
