"""BayesBernoulli, BayesPoisson and BayesCategorical."""

import numpy as np
import polars as pl
import pytest
from helpers import close
from scipy import integrate, stats

import suffstat as ss


def agrees_with_quadrature(model, grid, joint):
    evidence = integrate.simpson(joint, x=grid)
    close(model.log_evidence, np.log(evidence), 1e-10)
    close(model.posterior.pdf(grid), joint / evidence, 1e-9)


def test_bernoulli_against_quadrature():
    p, model = np.linspace(0, 1, 4001), ss.BayesBernoulli(ss.Beta(alpha=2, beta=3))
    joint = stats.beta.pdf(p, 2, 3) * p**4 * (1 - p) ** 6
    agrees_with_quadrature(model.fit([3, 1], trials=[4, 6]), p, joint)
    agrees_with_quadrature(model.fit([True] * 4 + [False] * 6), p, joint)
    expected = integrate.simpson(model.posterior.pdf(p) * stats.binom.pmf(2, 5, p), x=p)
    close(model.predictive_for(trials=5).pdf(2), expected, 1e-10)
    close(np.exp(model.log_pdf([2], trials=[5])), expected, 1e-10)


def test_poisson_against_quadrature():
    rate, counts, exposure = np.linspace(0, 20, 8001), np.array([3, 0, 9]), np.array([1, 0.5, 4])
    joint = stats.gamma.pdf(rate, 2, scale=2) * stats.poisson.pmf(
        counts, rate[:, None] * exposure
    ).prod(axis=1)
    model = ss.BayesPoisson(ss.Gamma(shape=2, rate=0.5))
    agrees_with_quadrature(model.fit(counts, exposure=exposure), rate, joint)
    agrees_with_quadrature(
        model.fit([*counts, 0, np.nan], exposure=[*exposure, np.nan, 1]), rate, joint
    )
    assert model.n_missing == 2


def test_categorical_against_quadrature():
    def joint(y, x):
        z = max(1 - x - y, 0)
        return 120 * x * z**2 / 2 * (x**2 * y * z**3)

    evidence = integrate.dblquad(joint, 0, 1, 0, lambda x: 1 - x, epsabs=1e-16)[0]
    model = ss.BayesCategorical(ss.Dirichlet(concentration=[2, 1, 3])).fit_counts([2, 1, 3])
    close(model.log_evidence, np.log(evidence), 1e-10)
    close(model.posterior.pdf([0.2, 0.3, 0.5]), joint(0.3, 0.2) / evidence, 1e-9)


@pytest.mark.parametrize("dtype", ["u1", "i8", "f8"])
@pytest.mark.parametrize("grouped", [False, True])
def test_many_counts(dtype, grouped):
    rng, n = np.random.default_rng(0), 600_001
    counts, by = rng.poisson(3, n).astype(dtype), np.zeros(n, int) if grouped else None
    for exposure in (None, rng.uniform(1, 2, n)):
        each = np.ones(n) if exposure is None else exposure
        summary = ss.BayesPoisson().fit(counts, exposure=exposure, by=by).summary
        close(summary.events, counts.sum())
        close(
            summary.log_likelihood,
            stats.poisson.logpmf(counts.astype(int), each * counts.sum() / each.sum()).sum(),
        )
    close(
        ss.BayesBernoulli().fit(counts, trials=50, by=by).summary.counts.ravel(),
        [50 * n - counts.sum(), counts.sum()],
    )


def test_totals_are_remembered_by_name():
    frame = pl.DataFrame({"arm": ["a", "b", "a"], "hits": [1, 2, 3], "shown": [5, 6, 7]})
    model = ss.BayesBernoulli().fit(frame, trials="shown", by="arm").partial_fit(frame)
    assert model.table()["arm", "n", "successes"].rows() == [("a", 24, 8), ("b", 12, 4)]
    close(model.log_pdf(frame)[1], model["b"].predictive_for(trials=6).log_pdf(2))
    with pytest.raises(ss.InputError, match="expected 0 or 1, not 2; for counts of successes"):
        ss.BayesBernoulli().fit(frame, columns="hits")


def test_labels_may_first_appear_later():
    model = ss.BayesCategorical().fit(["b"]).partial_fit(["a", "b"])
    model = model.merge(ss.BayesCategorical().fit(["c"]))
    assert model.categories.tolist() == ["a", "b", "c"]
    assert model.posterior == ss.Dirichlet(concentration=[2, 3, 2])
    with pytest.warns(ss.SkippedRowsWarning, match="a label never seen"):
        assert np.isnan(model.log_pdf("z"))
    with pytest.raises(ss.UndefinedError, match="pass categories="):
        _ = model.log_evidence
    half = ss.BayesCategorical(ss.Dirichlet(concentration=0.5)).fit(["a", "b", "b"])
    assert half.posterior == ss.Dirichlet(concentration=[1.5, 2.5])


def test_declared_categories():
    with pytest.raises(ss.InputError, match="row 1: 'z' is not among 'a', 'b'"):
        ss.BayesCategorical(categories=["a", "b"]).fit(["a", "z"])
    prior = ss.Dirichlet(concentration=[1, 2])
    with pytest.raises(ss.InputError, match="pass categories="):
        ss.BayesCategorical(prior).fit(["a", "b"])
    with pytest.raises(ss.InputError, match="2 values, but there are 3"):
        ss.BayesCategorical(prior).fit_counts([1, 1, 1])
    model = ss.BayesCategorical(prior).fit_counts([1, 1]).partial_fit([2])
    assert model.posterior == ss.Dirichlet(concentration=[2, 4])
