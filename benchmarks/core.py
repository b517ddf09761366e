"""Gaussian, Dice, PCA and the Bayesian Normal on float64 arrays."""

import os
from functools import partial

import numpy as np
from scipy import stats
from sklearn.decomposition import PCA, IncrementalPCA

import suffstat as ss
from benchmarks import formulas
from benchmarks.harness import Race, case, close, correlated

core = partial(case, "Core")


@core("`BayesNormal.fit`, 50M values", 8)
def normal_fit():
    x = np.random.default_rng(0).normal(5, 2, 50_000_000)

    def check(posterior, peer):
        close([posterior.mean, np.sqrt(2 * posterior.rate / len(x))], peer)

    return Race(
        lambda: ss.BayesNormal().fit(x).posterior, {"norm.fit": lambda: stats.norm.fit(x)}, check
    )


@core("`Gaussian.fit`, 50,000 × 512", 1.2, 50_000, 512)
@core("`Gaussian.fit`, 1M × 32", 3, 1_000_000, 32)
@core("`Gaussian.fit`, 4M × 8", 6, 4_000_000, 8)
@core("`Gaussian.fit`, 10M × 2", 10, 10_000_000, 2)
def gaussian_fit(n, dim):
    x = correlated(n, dim)
    peers = {
        "np.cov": lambda: np.cov(x, rowvar=False, bias=True),
        "multivariate_normal.fit": lambda: stats.multivariate_normal.fit(x),
        "NumPy": lambda: formulas.moments(x),
    }
    return Race(lambda: ss.Gaussian().fit(x), peers, lambda model, cov: close(model.cov, cov))


@core("`Gaussian.log_pdf`, 250,000 × 128", 2.5, 250_000, 128)
@core("`Gaussian.log_pdf`, 4M × 8", 6, 4_000_000, 8)
def gaussian_log_pdf(n, dim):
    model = ss.Gaussian().fit(correlated(2000, dim))
    x = model.sample(n, rng=1)
    return Race(lambda: model.log_pdf(x), density_peers(model, x), close)


def density_peers(model, x):
    frozen = stats.multivariate_normal(model.mean, model.cov)
    return {
        "frozen logpdf": lambda: frozen.logpdf(np.asarray(x)),
        "NumPy": partial(formulas.normal_log_pdf(model.mean, model.cov), x),
    }


@core("`Gaussian.sample`, 4M × 8", 4)
def gaussian_sample():
    model, rng, n = ss.Gaussian().fit(correlated(2000, 8)), np.random.default_rng(0), 4_000_000

    def check(draws, _):
        close(np.cov(draws, rowvar=False), model.cov, 5e-3)
        close(draws.mean(axis=0), model.mean, 5e-3)

    peer = partial(rng.multivariate_normal, model.mean, model.cov, n, method="cholesky")
    return Race(lambda: model.sample(n, rng=0), {"Generator.multivariate_normal": peer}, check)


@core("`Dice.fit`, 50M rolls", 2.5)
def dice_fit():
    rolls = np.random.default_rng(0).integers(1, 7, 50_000_000)

    def check(prob, counts):
        close(prob, counts[1:] / len(rolls))

    return Race(
        lambda: ss.Dice().fit(rolls).prob, {"np.bincount": lambda: np.bincount(rolls)}, check
    )


def decaying(n, dim, seed=0):
    """Rows whose j-th variance falls as 1 / j², with noise under the 200th."""
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.standard_normal((dim, 200)))[0].T
    signal = rng.standard_normal((n, 200)) * (100 / np.arange(1, 201)) @ directions
    return signal + 0.1 * rng.standard_normal((n, dim)) + 0.5


def exact_variances(x, count):
    centred = x - x.mean(axis=0)
    gram = centred @ centred.T if len(x) < x.shape[1] else centred.T @ centred
    return np.linalg.eigvalsh(gram)[::-1][:count] / (len(x) - 1)


def pca_race(x, count, solvers):
    peers = {
        f"scikit-learn, {solver}": partial(PCA(count, svd_solver=solver).fit, x)
        for solver in solvers
    }

    def check(variances, _):
        np.testing.assert_allclose(variances, exact_variances(x, count), rtol=1e-9)

    return Race(lambda: ss.PCA(count).fit(x).explained_variance_, peers, check)


FACES = os.environ.get("OLIVETTI_FACES")


@core(f"`PCA(20).fit`, 400 × 4,096, {'Olivetti faces' if FACES else 'simulated'}", 2)
def pca_faces():
    x = np.load(FACES)["images"].reshape(400, -1) / 242 if FACES else decaying(400, 4096)
    return pca_race(x, 20, ["randomized", "arpack", "full"])


@core("`PCA(5).fit`, 1M × 32", 2)
def pca_tall():
    return pca_race(correlated(1_000_000, 32), 5, ["auto"])


@core("`PCA(20).fit`, 10,000 × 4,096, decaying spectrum", 3)
def pca_large():
    return pca_race(decaying(10_000, 4096), 20, ["randomized", "arpack"])


@core("`PCA(5).partial_fit`, 1M × 32 in 100 batches", 2)
def pca_batches():
    x = correlated(1_000_000, 32)

    def learn(model):
        for batch in np.split(x, 100):
            model.partial_fit(batch)
        return model.explained_variance_

    def by_hand():
        return np.linalg.eigh(formulas.pooled_scatter(map(formulas.moments, np.split(x, 100))))

    return Race(
        lambda: learn(ss.PCA(5)),
        {"IncrementalPCA": lambda: learn(IncrementalPCA(5)), "NumPy, moments by batch": by_hand},
        lambda variances, _: close(variances, exact_variances(x, 5)),
    )


@core("Student-t predictive `log_pdf`, 10M", 2)
def predictive_log_pdf():
    x = np.random.default_rng(0).normal(5, 2, 10_000_000)
    model = ss.BayesNormal().fit(x[:12])
    t = model.predictive
    peer = partial(formulas.t_log_pdf, x, t.dof, t.loc, t.scale, formulas.t_peak(t.dof, t.scale))
    return Race(lambda: model.log_pdf(x), {"NumPy": peer}, close)
