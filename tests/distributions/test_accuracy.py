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


def log_b(*alpha):
    return sum(map(mp.loggamma, alpha)) - mp.loggamma(sum(alpha))


def log_beta(x, a, b):
    return (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_b(a, b) if 0 < x < 1 else -mp.inf


def beta_cdf(x, a, b):
    if min(a, b) <= 30 and max(a, b) <= 1e4:
        return mp.betainc(a, b, 0, x, regularized=True)
    if a <= 30:
        return (
            mp.exp(log_beta(x, a, b))
            * x
            * (1 - x)
            / a
            * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**5)
        )
    mean = a / (a + b)
    sd = mp.sqrt(mean * (1 - mean) / (a + b))
    step = sd / max(abs(x - mean) / sd, 1)
    area = tail(lambda u: log_beta(u, a, b), x, step if x > mean else -step)
    return 1 - area if x > mean else area


@pytest.mark.parametrize(("a", "b"), list(product(SIZES, SIZES)))
def test_beta_density(a, b):
    beta = ss.Beta(alpha=a, beta=b)
    for x in [1e-300, 1e-9, 0.3, 1 - 1e-15, *beta.quantile([0.01, 0.6])]:
        if 1e-305 < x < 1:
            check(beta.log_pdf(x), log_beta, x, a, b, floor=1)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (0.01, 0.02),
        (0.5, 30),
        (30, 0.5),
        (2.5, 1e15),
        (1e3, 1e15),
        (1e7, 3e7),
        (2e9, 5e9),
        (1e15, 1e15),
    ],
)
def test_beta_tails(a, b):
    beta, areas = ss.Beta(alpha=a, beta=b), [1e-100, 1e-6, 0.3, 0.49, 0.5, 0.975]
    for area, x in zip(areas, beta.quantile(areas), strict=True):
        if 1e-300 < x < 1:
            check(beta.cdf(x), beta_cdf, x, a, b)
            check(beta.sf(x), lambda *at: 1 - beta_cdf(*at), x, a, b)
            low, high = (
                beta_cdf(*map(mp.mpf, (min(x * f, 1), a, b))) for f in (1 - 1e-11, 1 + 1e-11)
            )
            assert low <= area <= high


def log_negative_binomial(k, shape, mean):
    ways = mp.loggamma(shape + k) - mp.loggamma(shape) - mp.loggamma(k + 1)
    return ways + k * mp.log(mean / (shape + mean)) - shape * mp.log1p(mean / shape)


def log_beta_binomial(k, m, a, b):
    return log_b(a + k, b + m) - log_b(a, b) - log_b(k + 1, m + 1) - mp.log(k + m + 1)


@pytest.mark.parametrize(("shape", "mean"), list(product(SIZES, SIZES)))
def test_negative_binomial(shape, mean):
    counts = ss.NegativeBinomial(shape=shape, mean=mean)
    for k in np.floor([0, 1, 7, mean, mean + 2 * counts.sd, 1e15]):
        check(counts.log_pdf(k), log_negative_binomial, k, shape, mean, floor=1)
    for area, k in zip([1e-9, 0.3, 1 - 1e-9], counts.quantile([1e-9, 0.3, 1 - 1e-9]), strict=True):
        assert counts.cdf(k) >= area * (1 - 1e-12)
        assert counts.cdf(min(k - 1, k * (1 - 1e-15))) <= area
    if mean <= 30:
        masses = [mp.exp(log_negative_binomial(k, mp.mpf(shape), mp.mpf(mean))) for k in range(41)]
        for k in (0, 3):
            check(counts.cdf(k), lambda k=k: sum(masses[: k + 1]))
            check(counts.sf(k), lambda k=k: 1 - sum(masses[: k + 1]))


@pytest.mark.parametrize(("a", "b"), list(product(SIZES, SIZES)))
def test_beta_binomial_mass(a, b):
    for n in (1, 40, 1e6, 1e15):
        counts = ss.BetaBinomial(trials=n, alpha=a, beta=b)
        for k in np.floor([0, 1, counts.mean, min(counts.mean + 2 * counts.sd, n), n]):
            check(counts.log_pdf(k), log_beta_binomial, k, n - k, a, b, floor=1)


@pytest.mark.parametrize(("a", "b"), [(1e-9, 2), (1e-9, 1e-9), (0.5, 0.3), (3, 40), (1e15, 3e15)])
def test_beta_binomial_tails(a, b):
    masses = [mp.exp(log_beta_binomial(k, 200 - k, mp.mpf(a), mp.mpf(b))) for k in range(201)]
    counts = ss.BetaBinomial(trials=200, alpha=a, beta=b)
    for k in (0, 1, 14, 50, 120, 199):
        check(counts.cdf(k), lambda k=k: sum(masses[: k + 1]))
        check(counts.sf(k), lambda k=k: sum(masses[k + 1 :]))


@pytest.mark.parametrize(("a", "b"), [(0.01, 2), (1, 1), (3, 40), (1e5, 2e5), (1e15, 2e15)])
def test_beta_binomial_tails_by_quadrature(a, b):
    counts = ss.BetaBinomial(trials=200_000, alpha=a, beta=b)
    masses = counts.pdf(np.arange(200_001))
    for k in counts.quantile([1e-30, 0.01, 0.5, 0.999, 1 - 1e-12]).astype(int):
        np.testing.assert_allclose(
            [counts.cdf(k), counts.sf(k)], [masses[: k + 1].sum(), masses[k + 1 :].sum()], 1e-11
        )
    uniform = ss.BetaBinomial(trials=1e15 - 1, alpha=1, beta=1)
    np.testing.assert_allclose(uniform.cdf(1e6 - 1), 1e-9, 1e-11)


@pytest.mark.parametrize("size", SIZES)
def test_dirichlet(size):
    def reference(x, y, z, *alpha):
        total = x + y + z
        return sum(
            (a - 1) * mp.log(p / total) for a, p in zip(alpha, (x, y, z), strict=True)
        ) - log_b(*alpha)

    for alpha in ([size, size, 2 * size], [size, 2, 0.5]):
        dirichlet = ss.Dirichlet(concentration=alpha)
        for x in [[0.2, 0.3, 0.5], dirichlet.mean, *dirichlet.sample(2, rng=0)]:
            if min(x) > 1e-300:
                check(dirichlet.log_pdf(x), reference, *x, *alpha, floor=1)


@pytest.mark.parametrize("dof", SIZES)
def test_multivariate_t(dof):
    def reference(x, y, dof):
        squares = (x * x - x * y + 2 * y * y) / 1.75
        return -mp.log(2 * mp.pi) - mp.log(1.75) / 2 - (dof / 2 + 1) * mp.log1p(squares / dof)

    t = ss.MultivariateT(loc=[0, 0], scale_matrix=[[2, 0.5], [0.5, 1]], dof=dof)
    for x in ([0, 0], [2, 1], [-1e5, 3], [1e200, 1e200]):
        check(t.log_pdf(x), reference, *x, dof, floor=1)


@pytest.mark.parametrize("dof", [1.001, 2.5, 30, 1e4, 1e9, 1e15])
def test_wishart_and_normal_wishart(dof):
    def reference(a, b, c, dof, p, q, r):
        gammas = mp.log(mp.pi) / 2 + mp.loggamma(dof / 2) + mp.loggamma((dof - 1) / 2)
        kernel = (dof - 3) / 2 * mp.log(a * c - b * b) - (p * a + 2 * q * b + r * c) / 2
        return kernel + dof / 2 * mp.log((p * r - q * q) / 4) - gammas

    def joint(a, b, c, *rest):
        return (
            reference(a, b, c, *rest)
            + mp.log(9 * (a * c - b * b)) / 2
            - mp.log(2 * mp.pi)
            - 3 * a / 2
        )

    both = ss.NormalWishart(mean=[0, 0], count=3, dof=dof, scatter=[[2, 0.5], [0.5, 1]])
    wishart = both.marginal("precision")
    for x in [np.eye(2), wishart.mean, *wishart.sample(2 * (dof > 2), rng=0)]:
        arguments = x[0, 0], x[1, 0], x[1, 1], dof, 2, 0.5, 1
        check(wishart.log_pdf(x), reference, *arguments, floor=1)
        check(both.log_pdf([1, 0], x), joint, *arguments, floor=1)


@pytest.mark.parametrize(("size", "n"), list(product(SIZES, [1, 1000, 1e15])))
def test_evidence_of_counts(size, n):
    def sequence(a, b, hits, misses):
        return log_b(a + hits, b + misses) - log_b(a, b)

    def poisson(shape, rate, x, y):
        return log_negative_binomial(x, shape, shape / rate) + log_negative_binomial(
            y, shape + x, 3 * (shape + x) / (rate + 1)
        )

    for other, hits in product([1, 3 * size], [0, n // 4, n]):
        found = ss.BayesBernoulli(ss.Beta(alpha=size, beta=other)).fit(hits, trials=n).log_evidence
        check(found, sequence, size, other, hits, n - hits, floor=1)
    later = np.floor(3 * n + n**0.5)
    for rate in (1, size / n):
        model = ss.BayesPoisson(ss.Gamma(shape=size, rate=rate))
        check(
            model.fit([n, later], exposure=[1, 3]).log_evidence,
            poisson,
            size,
            rate,
            n,
            later,
            floor=1,
        )
        check(
            model.fit(n).partial_fit(later, exposure=3).log_evidence,
            poisson,
            size,
            rate,
            n,
            later,
            floor=1,
        )


@pytest.mark.parametrize("dof", [1.5, 1e4, 1e15])
def test_multivariate_evidence_at_any_dof(dof):
    prior = ss.NormalWishart(
        mean=[0, 0], count=2, dof=dof, scatter=dof * np.array([[2, 0.5], [0.5, 1]])
    )
    model = ss.BayesMultivariateNormal(prior)
    first = model.log_pdf([1, 2])
    second = model.fit([[1, 2]]).log_pdf([-1, 0.5])
    np.testing.assert_allclose(model.partial_fit([[-1, 0.5]]).log_evidence, first + second, 1e-12)


def test_t_tails_at_few_degrees_of_freedom_in_one_batch():
    dof, t = np.array(list(product([1, 1.002, 2, 3, 7.5, 15, 15.9, 16], [1e-9, 0.3, 1.7, 4, 7]))).T
    for found, x, n in zip(ss.StudentT(loc=0, scale=1, dof=dof).sf(t), t, dof, strict=True):
        check(found, t_cdf, -x, n)


@pytest.mark.parametrize("dim", [1, 2, 3, 8, 13, 64, 65])
def test_the_tail_of_a_mahalanobis_distance(dim):
    distances = [0, 1e-8, 0.5, 3, 9, 37, 38.5, 1e200, np.nan]
    normal = ss.MultivariateNormal(mean=np.zeros(dim), cov=np.eye(dim))
    found = normal.tail_probability(np.outer(distances, np.eye(dim)[0]))
    exact = [mp.gammainc(dim / 2, mp.mpf(x) ** 2 / 2, regularized=True) for x in distances[:-2]]
    expected = [*map(float, exact), 0, np.nan]
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-307)
