"""The other conjugate models and the densities, beside what one would write with NumPy or SciPy."""

from functools import partial

import numpy as np
from scipy import special, stats

import suffstat as ss
from benchmarks.harness import Race, case, close, correlated

family = partial(case, "Conjugate family")
N = 20_000_000


@family("`BayesBernoulli.fit`, 20M booleans", 2, bool)
@family("`BayesBernoulli.fit`, 20M integers", 2, np.int64)
def bernoulli_fit(dtype):
    x = (np.random.default_rng(0).random(N) < 0.3).astype(dtype)

    def peer():
        assert dtype is bool or (x.min() >= 0 and x.max() <= 1)
        return 1 + x.sum()

    name = "sum" if dtype is bool else "min, max, sum"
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
        rows = (x @ np.log(exposure) if exposed else 0) - special.gammaln(x + 1).sum()
        return rows + special.gammaln(shape) - shape * np.log(rate)

    model = ss.BayesPoisson(ss.Gamma(shape=2, rate=1))
    return Race(
        lambda: model.fit(x, exposure=exposure).log_evidence, {"sums, gammaln": peer}, close
    )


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
    peer = {"np.cov": lambda: np.cov(x, rowvar=False) * (len(x) - 1)}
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


SCALARS = [
    ss.Normal(mean=1, sd=2),
    ss.Gamma(shape=2.5, rate=3),
    ss.Beta(alpha=2.5, beta=40),
    ss.BetaBinomial(trials=100, alpha=2.5, beta=4),
    ss.NegativeBinomial(shape=2.5, mean=40),
]


def scalar_density(distribution):
    x, frozen = distribution.sample(10_000_000, rng=0), distribution.to_scipy()
    peer = getattr(frozen, "logpdf", None) or frozen.logpmf
    return Race(lambda: distribution.log_pdf(x), {"scipy.stats": lambda: peer(x)}, close)


for scalar in SCALARS:
    family(f"`{type(scalar).__name__}.log_pdf`, 10M", 2, scalar)(scalar_density)


@family("`NegativeBinomial.log_pdf`, 4M, each with its own mean", 2)
def varied_negative_binomial():
    counts = ss.NegativeBinomial(shape=2.5, mean=np.random.default_rng(0).uniform(1, 99, 4_000_000))
    x, frozen = counts.sample(1, rng=0)[0], counts.to_scipy()
    return Race(lambda: counts.log_pdf(x), {"scipy.stats": lambda: frozen.logpmf(x)}, close)


@family("`BetaBinomial.log_pdf`, 4M, each with its own trials", 2)
def varied_beta_binomial():
    counts = ss.BetaBinomial(
        trials=np.random.default_rng(0).integers(1, 999, 4_000_000), alpha=2.5, beta=4
    )
    x, frozen = counts.sample(1, rng=0)[0], counts.to_scipy()
    return Race(lambda: counts.log_pdf(x), {"scipy.stats": lambda: frozen.logpmf(x)}, close)


@family("`Dirichlet.log_pdf`, 2M × 5", 2)
def dirichlet_density():
    dirichlet = ss.Dirichlet(concentration=[1.5, 2, 3, 4, 5])
    x = dirichlet.sample(2_000_000, rng=0)
    peer = partial(stats.dirichlet.logpdf, x.T, dirichlet.concentration)
    return Race(lambda: dirichlet.log_pdf(x), {"scipy.stats": peer}, close)


@family("`MultivariateT.log_pdf`, 4M × 8", 2)
def t_density():
    t = ss.BayesMultivariateNormal().fit(correlated(20, 8)).predictive
    x, frozen = t.sample(4_000_000, rng=0), stats.multivariate_t(t.loc, t.scale_matrix, t.dof)
    return Race(lambda: t.log_pdf(x), {"scipy.stats": lambda: frozen.logpdf(x)}, close)


@family("`NormalWishart.log_pdf`, 20,000 of 4 × 4", 2, True)
@family("`Wishart.log_pdf`, 20,000 of 4 × 4", 2, False)
def wishart_density(joint):
    both = ss.BayesMultivariateNormal().fit(correlated(20, 4)).posterior
    mean, x = both.sample(20_000, rng=0)
    frozen = stats.wishart(both.dof, np.linalg.inv(both.scatter))
    if not joint:
        return Race(
            lambda: both.marginal("precision").log_pdf(x),
            {"scipy.stats": lambda: frozen.logpdf(x.T)},
            close,
        )

    def peer():
        gap, precision = mean - both.mean, both.count * x
        constant = np.linalg.slogdet(precision / (2 * np.pi))[1]
        return frozen.logpdf(x.T) + (constant - np.einsum("ni,nij,nj->n", gap, precision, gap)) / 2

    return Race(lambda: both.log_pdf(mean, x), {"scipy.stats": peer}, close)
