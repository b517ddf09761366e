import mpmath
import numpy as np
import pytest
from catalogue import NORMAL_GAMMA
from helpers import close
from scipy import integrate, stats

import suffstat as ss

DATA = np.array([1.2, 3.4, 0.7, 2.9, 5.1])


def likelihood(mean, precision):
    return np.prod([stats.norm.pdf(x, mean, precision**-0.5) for x in DATA], axis=0)


@pytest.mark.parametrize(
    ("model", "grid", "joint"),
    [
        (
            ss.BayesNormal(ss.Normal(mean=1, sd=3), precision=0.3),
            np.linspace(-8, 12, 2001),
            lambda x: stats.norm.pdf(x, 1, 3) * likelihood(x, 0.3),
        ),
        (
            ss.BayesNormal(ss.Gamma(shape=2, rate=5), mean=2),
            np.linspace(1e-9, 5, 20001),
            lambda x: stats.gamma.pdf(x, 2, scale=0.2) * likelihood(2, x),
        ),
    ],
)
def test_one_unknown_against_quadrature(model, grid, joint):
    evidence = integrate.simpson(joint(grid), x=grid)
    close(model.fit(DATA).log_evidence, np.log(evidence), 1e-10)
    close(model.posterior.pdf(grid), joint(grid) / evidence, 1e-9)


def test_both_unknown_against_quadrature():
    means, precisions = np.linspace(-60, 60, 2401), np.linspace(1e-9, 6, 1201)
    mean, precision = np.meshgrid(means, precisions)
    joint = stats.gamma.pdf(precision, 3, scale=1 / 4) * stats.norm.pdf(
        mean, 1, (2 * precision) ** -0.5
    )
    joint *= likelihood(mean, precision)
    evidence = integrate.simpson(integrate.simpson(joint, x=means), x=precisions)
    model, joint = ss.BayesNormal(NORMAL_GAMMA).fit(DATA), joint / evidence
    close(model.log_evidence, np.log(evidence), 1e-8)
    close(model.posterior.pdf(mean, precision), joint, 1e-7, 1e-200)
    close(
        model.posterior.marginal("mean").pdf(means),
        integrate.simpson(joint, x=precisions, axis=0),
        0,
        1e-7,
    )
    close(
        model.posterior.marginal("precision").pdf(precisions),
        integrate.simpson(joint, x=means),
        0,
        1e-7,
    )
    weighted = joint * stats.norm.pdf(4.0, mean, precision**-0.5)
    close(
        model.predictive.pdf(4.0),
        integrate.simpson(integrate.simpson(weighted, x=means), x=precisions),
        1e-7,
    )


def test_the_reference_prior_gives_the_classical_intervals():
    posterior = ss.BayesNormal().fit(DATA).posterior
    close(
        posterior.marginal("mean").interval(0.9),
        stats.ttest_1samp(DATA, 0).confidence_interval(0.9),
    )
    close(
        posterior.marginal("sd").interval(0.9),
        np.sqrt(5 * DATA.var() / stats.chi2.isf([0.05, 0.95], 4)),
    )
    known = ss.BayesNormal(precision=4).fit(DATA).posterior.marginal("mean")
    close(known.interval(0.9), stats.norm.interval(0.9, DATA.mean(), 0.5 / 5**0.5))


def test_reported_statistics_in_place_of_rows():
    summary = ss.Moments.from_stats(n=5, mean=DATA.mean(), sd=DATA.std(ddof=1))
    close(*(ss.BayesNormal(NORMAL_GAMMA).fit(x).log_evidence for x in (summary, DATA)))


def test_a_vague_prior_far_from_the_data_costs_no_digits():
    prior = ss.NormalGamma(mean=1e12, count=1e-30, shape=1, rate=1)
    close(ss.BayesNormal(prior).fit(DATA).posterior.mean, DATA.mean(), 1e-15)


@pytest.mark.parametrize("shape", [1e-3, 1, 1e6, 1e15])
@pytest.mark.parametrize("n", [2, 1e6, 1e15])
def test_evidence_at_any_size(shape, n):
    model = ss.BayesNormal(ss.NormalGamma(mean=0, count=3, shape=shape, rate=2 * shape))
    with mpmath.workdps(60):
        a, n_, log = mpmath.mpf(shape), mpmath.mpf(n), mpmath.log
        rate = 2 * a + ((n_ - 1) * 4 + 3 * n_ / (3 + n_)) / 2
        expected = (
            mpmath.loggamma(a + n_ / 2)
            - mpmath.loggamma(a)
            + a * log(2 * a)
            - (a + n_ / 2) * log(rate)
        )
        expected += log(3 / (3 + n_)) / 2 - n_ / 2 * log(2 * mpmath.pi)
    close(model.fit(ss.Moments.from_stats(n=n, mean=1, sd=2)).log_evidence, float(expected), 1e-13)


@pytest.mark.parametrize(
    ("settings", "data", "cause"),
    [
        ({}, [1], "one row"),
        ({}, [2, 2], "all values are equal"),
        ({"mean": 2}, [2], "equals the known"),
    ],
)
def test_an_improper_posterior_is_an_error_until_more_data_comes(settings, data, cause):
    model = ss.BayesNormal(**settings).fit(data)
    for ask in (lambda: model.posterior, lambda: model.log_pdf(1), model.table):
        with pytest.raises(ss.UndefinedError, match=cause + ".*prior="):
            ask()
    assert np.isfinite(model.partial_fit([5]).log_pdf(1))
    with pytest.raises(ss.UndefinedError, match="improper"):
        _ = model.log_evidence


@pytest.mark.parametrize(
    "settings",
    [
        {"prior": ss.Normal(mean=0, sd=1)},
        {"prior": NORMAL_GAMMA, "mean": 0},
        {"prior": ss.Gamma(shape=[1, 2], rate=1), "mean": 0},
        {"mean": 0, "precision": 1},
        {"precision": 0},
        {"missing": "drop"},
    ],
)
def test_settings_that_do_not_go_together(settings):
    with pytest.raises(ss.InputError):
        ss.BayesNormal(**settings)


def test_merging_needs_the_same_assumptions():
    with pytest.raises(ss.InputError, match="differ in prior"):
        ss.BayesNormal().merge(ss.BayesNormal(NORMAL_GAMMA))
    with pytest.raises(ss.InputError, match="differ in precision"):
        ss.BayesNormal(precision=1).merge(ss.BayesNormal(precision=2))
