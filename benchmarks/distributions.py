"""Densities, tail areas, quantiles and draws, beside the bare formula or NumPy's sampler."""

from functools import partial

import numpy as np
from scipy import special, stats

import suffstat as ss
from benchmarks import formulas
from benchmarks.harness import Race, case, close, correlated

distributions = partial(case, "Distributions")
ALPHA = np.array([1.5, 2, 3, 4, 5])
NORMAL, T = ss.Normal(mean=1, sd=2), ss.StudentT(loc=0, scale=2, dof=7)
GAMMA, BETA = ss.Gamma(shape=2.5, rate=3), ss.Beta(alpha=2.5, beta=40)
COUNTS = ss.NegativeBinomial(shape=2.5, mean=40)
SUCCESSES = ss.BetaBinomial(trials=100, alpha=2.5, beta=4)
DIRICHLET = ss.Dirichlet(concentration=ALPHA)
VECTORS = ss.MultivariateT(loc=np.zeros(5), scale_matrix=np.eye(5) + 1, dof=9)


def by_table(distribution, method):
    return partial(formulas.looked_up, getattr(distribution.to_scipy(), method))


def t_vectors(rng, n):
    normal = rng.standard_normal((n, 5)) @ np.linalg.cholesky(VECTORS.scale_matrix).T
    return normal * np.sqrt(9 / rng.chisquare(9, (n, 1)))


PEERS = {
    "log_pdf": [
        (NORMAL, lambda x: (x - 1) ** 2 * -0.125 - np.log(8 * np.pi) / 2),
        (GAMMA, lambda x: 1.5 * np.log(x) - 3 * x + (2.5 * np.log(3) - special.gammaln(2.5))),
        (BETA, lambda x: 1.5 * np.log(x) + 39 * np.log1p(-x) - special.betaln(2.5, 40)),
        (SUCCESSES, by_table(SUCCESSES, "logpmf")),
        (COUNTS, by_table(COUNTS, "logpmf")),
    ],
    "cdf": [
        (NORMAL, lambda x: special.ndtr((x - 1) / 2)),
        (T, lambda x: special.stdtr(7, x / 2)),
        (GAMMA, lambda x: special.gammainc(2.5, 3 * x)),
        (BETA, partial(special.betainc, 2.5, 40)),
        (COUNTS, by_table(COUNTS, "cdf")),
    ],
    "quantile": [
        (NORMAL, lambda q: 1 + 2 * special.ndtri(q)),
        (T, lambda q: 2 * special.stdtrit(7, q)),
        (GAMMA, lambda q: special.gammaincinv(2.5, q) / 3),
        (BETA, partial(special.betaincinv, 2.5, 40)),
        (COUNTS, lambda q: COUNTS.to_scipy().cdf(np.arange(1000)).searchsorted(q)),
    ],
    "sample": [
        (NORMAL, lambda rng, n: rng.normal(1, 2, n)),
        (T, lambda rng, n: 2 * rng.standard_t(7, n)),
        (GAMMA, lambda rng, n: rng.gamma(2.5, 1 / 3, n)),
        (BETA, lambda rng, n: rng.beta(2.5, 40, n)),
        (COUNTS, lambda rng, n: rng.negative_binomial(2.5, 2.5 / 42.5, n)),
        (DIRICHLET, lambda rng, n: rng.dirichlet(ALPHA, n)),
        (VECTORS, t_vectors),
    ],
}
SIZES = {"log_pdf": 10_000_000, "cdf": 2_000_000, "quantile": 400_000, "sample": 2_000_000}


def like_spread(ours, peer):
    close(np.std(ours, axis=0), np.std(peer, axis=0), 0.02)


def one_call(distribution, method, peer):
    n, rng = SIZES[method], np.random.default_rng(0)
    if method == "sample":
        return Race(partial(distribution.sample, n), {"NumPy": partial(peer, rng, n)}, like_spread)
    x = rng.random(n) if method == "quantile" else distribution.sample(n, rng)
    peers = {"NumPy, scipy.special": partial(peer, x)}
    return Race(partial(getattr(distribution, method), x), peers, close)


for method, pairs in PEERS.items():
    for one, peer in pairs:
        name = f"`{type(one).__name__}.{method}`, {SIZES[method]:,}".replace(",000,000", "M")
        distributions(name, 2 if method == "log_pdf" else 1, one, method, peer)(one_call)


@distributions("`Wishart.sample`, 200,000 of 3 × 3", 1)
def wishart_draws():
    rng = np.random.default_rng(0)
    peer = partial(stats.wishart.rvs, 9, np.eye(3), 200_000, rng)

    def bartlett():
        lower = np.zeros((200_000, 3, 3))
        lower[:, [1, 2, 2], [0, 0, 1]] = rng.standard_normal((200_000, 3))
        lower[:, range(3), range(3)] = np.sqrt(rng.chisquare([9, 8, 7], (200_000, 3)))
        return lower @ lower.transpose(0, 2, 1)

    ours = partial(ss.Wishart(dof=9, scatter=np.eye(3)).sample, 200_000)
    return Race(ours, {"scipy.stats": peer, "NumPy": bartlett}, like_spread)


@distributions("`NegativeBinomial.log_pdf`, 4M, each with its own mean", 2)
def varied_negative_binomial():
    mean = np.random.default_rng(0).uniform(1, 99, 4_000_000)
    counts = ss.NegativeBinomial(shape=2.5, mean=mean)
    x = counts.sample(1, rng=0)[0]

    def peer():
        ways = formulas.looked_up(lambda k: -special.betaln(2.5, k + 1) - np.log(k + 2.5), x)
        return ways - 2.5 * np.log1p(mean / 2.5) - x * np.log1p(2.5 / mean)

    return Race(lambda: counts.log_pdf(x), {"NumPy, scipy.special": peer}, close)


@distributions("`BetaBinomial.log_pdf`, 4M, each with its own trials", 2)
def varied_beta_binomial():
    trials = np.random.default_rng(0).integers(1, 999, 4_000_000)
    counts = ss.BetaBinomial(trials=trials, alpha=2.5, beta=4)
    x = counts.sample(1, rng=0)[0]

    def ways(shape, k):
        return formulas.looked_up(lambda k: -special.betaln(shape, k + 1) - np.log(k + shape), k)

    def peer():
        return ways(2.5, x) + ways(4, trials - x) - ways(6.5, trials)

    return Race(lambda: counts.log_pdf(x), {"NumPy, scipy.special": peer}, close)


@distributions("`Dirichlet.log_pdf`, 2M × 5", 2)
def dirichlet_density():
    x = DIRICHLET.sample(2_000_000, rng=0)
    constant = special.gammaln(ALPHA.sum()) - special.gammaln(ALPHA).sum()
    peers = {"NumPy": lambda: np.log(x) @ (ALPHA - 1) + constant}
    return Race(lambda: DIRICHLET.log_pdf(x), peers, close)


@distributions("`MultivariateT.log_pdf`, 4M × 8", 2)
def t_density():
    t = ss.BayesMultivariateNormal().fit(correlated(20, 8)).predictive
    x, (squares, _) = t.sample(4_000_000, rng=0), formulas.whitened(t.loc, t.scale_matrix)
    peak = stats.multivariate_t.logpdf(t.loc, t.loc, t.scale_matrix, t.dof)
    peers = {"NumPy": lambda: peak - (t.dof + 8) / 2 * np.log1p(squares(x) / t.dof)}
    return Race(lambda: t.log_pdf(x), peers, close)


@distributions("`NormalWishart.log_pdf`, 20,000 of 4 × 4", 2, True)
@distributions("`Wishart.log_pdf`, 20,000 of 4 × 4", 2, False)
def wishart_density(joint):
    both = ss.BayesMultivariateNormal().fit(correlated(20, 4)).posterior
    mean, x = both.sample(20_000, rng=0)
    constant = both.dof / 2 * np.linalg.slogdet(both.scatter / 2)[1]
    constant -= special.multigammaln(both.dof / 2, 4)

    def peer():
        log_det = np.linalg.slogdet(x)[1]
        found = constant + ((both.dof - 5) * log_det - x.reshape(-1, 16) @ both.scatter.ravel()) / 2
        if not joint:
            return found
        squares = np.einsum("ni,nij,nj->n", mean - both.mean, x, mean - both.mean)
        return found + (log_det - both.count * squares) / 2 + 2 * np.log(both.count / (2 * np.pi))

    wishart = both.marginal("precision")
    ours = partial(both.log_pdf, mean, x) if joint else partial(wishart.log_pdf, x)
    return Race(ours, {"NumPy": peer}, close)
