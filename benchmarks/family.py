"""The other conjugate models, beside what one would write with NumPy."""

from functools import partial

import numpy as np
from scipy import special

import suffstat as ss
from benchmarks import formulas
from benchmarks.harness import Race, case, close, correlated

family = partial(case, "Conjugate family")
N = 20_000_000


@family("`BayesBernoulli.fit`, 20M booleans", 2, bool)
@family("`BayesBernoulli.fit`, 20M integers", 2, np.int64)
def bernoulli_fit(dtype):
    x = (np.random.default_rng(0).random(N) < 0.3).astype(dtype)

    def peer():
        assert dtype is bool or (x.min() >= 0 and x.max() <= 1)
        return 1 + (np.count_nonzero(x) if dtype is bool else x.sum())

    name = "np.count_nonzero" if dtype is bool else "min, max, sum"
    return Race(lambda: ss.BayesBernoulli().fit(x).posterior.alpha, {name: peer}, close)


@family("`BayesBernoulli.fit`, 20M rows with trials", 2)
def binomial_fit():
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 100, N)
    x = rng.binomial(trials, 0.3)

    def peer():
        assert x.min() >= 0
        assert (x <= trials).all()
        return 1 + trials.sum() - x.sum()

    return Race(
        lambda: ss.BayesBernoulli().fit(x, trials=trials).posterior.beta,
        {"check, sums": peer},
        close,
    )


@family("`BayesPoisson.fit` and evidence, 20M rows with exposure", 2, True)
@family("`BayesPoisson.fit` and evidence, 20M counts", 2, False)
def poisson_fit(exposed):
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.5, 2, N) if exposed else None
    x = rng.poisson(4 * exposure if exposed else 4, N)

    def peer():
        shape, rate = 2 + x.sum(), 1 + (exposure.sum() if exposed else N)
        seen = np.bincount(x)
        factorials = seen @ special.gammaln(np.arange(len(seen)) + 1)
        rows = (x @ np.log(exposure) if exposed else 0) - factorials
        return rows + special.gammaln(shape) - shape * np.log(rate)

    model = ss.BayesPoisson(ss.Gamma(shape=2, rate=1))
    return Race(lambda: model.fit(x, exposure=exposure).log_evidence, {"NumPy": peer}, close)


@family("`BayesCategorical.fit`, 20M labels of 50", 2)
def categorical_fit():
    x = np.random.default_rng(0).integers(0, 50, N)
    return Race(
        lambda: ss.BayesCategorical().fit(x).posterior.concentration,
        {"np.bincount": lambda: 1 + np.bincount(x)},
        close,
    )


@family("`BayesMultivariateNormal.fit`, 2M × 10", 2)
def multivariate_fit():
    x = correlated(2_000_000, 10)
    peer = {"NumPy": lambda: formulas.moments(x)[2]}
    return Race(lambda: ss.BayesMultivariateNormal().fit(x).posterior.scatter, peer, close)


@family("`impute`, 1M × 10 with 5% gaps", 2)
def impute():
    x = correlated(1_000_000, 10)
    model = ss.Gaussian().fit(x)
    x[np.random.default_rng(0).random(x.shape) < 0.05] = np.nan

    def peer():
        filled, patterns = x.copy(), np.isnan(x) @ (1 << np.arange(10))
        order = np.argsort(patterns)
        for rows in np.split(order, np.flatnonzero(np.diff(patterns[order])) + 1)[1:]:
            gaps = np.isnan(x[rows[0]])
            slopes = np.linalg.solve(model.cov[~gaps][:, ~gaps], model.cov[~gaps][:, gaps])
            filled[np.ix_(rows, gaps)] = (
                model.mean[gaps] + (x[rows] - model.mean)[:, ~gaps] @ slopes
            )
        return filled

    return Race(lambda: model.impute(x), {"NumPy by pattern": peer}, close)
