"""Gaps, probabilistic PCA, sparse rows and the divergences."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from sklearn.decomposition import PCA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import suffstat as ss
from benchmarks.harness import Race, case, close, correlated

incomplete = partial(case, "Gaps and sparse rows")


def with_gaps(rows, share):
    return np.where(np.random.default_rng(1).random(rows.shape) < share, np.nan, rows)


@incomplete('`Gaussian(missing="em")` and `impute`, 1,000 × 8, 30% gaps', 20, 1000, 8, 0.3)
@incomplete('`Gaussian(missing="em")` and `impute`, 5,000 × 50, 10% gaps', 20, 5000, 50, 0.1)
@incomplete('`Gaussian(missing="em")` and `impute`, 100,000 × 20, 10% gaps', 20, 100_000, 20, 0.1)
def impute(n, dim, share):
    truth = correlated(n, dim)
    rows = with_gaps(truth, share)

    def check(ours, theirs):
        errors = [np.sqrt(((np.asarray(x) - truth) ** 2).mean()) for x in (ours, theirs)]
        assert errors[0] <= 1.001 * errors[1], errors

    return Race(
        lambda: ss.Gaussian(missing="em").fit(rows).impute(rows),
        {"`IterativeImputer`": lambda: IterativeImputer(skip_complete=True).fit_transform(rows)},
        check,
    )


@incomplete('`Gaussian(missing="em").fit`, a frame of 2M × 10, 10% gaps', 1)
def long_frame():
    truth = correlated(2_000_000, 10)
    frame = pd.DataFrame(with_gaps(truth, 0.1))

    def check(model, _):
        close(model.cov, np.cov(truth.T), 2e-3)

    return Race(lambda: ss.Gaussian(missing="em").fit(frame), {}, check, budget=4.0)


@incomplete("`PCA.score_samples`, 2,000 × 2,000, 20 components", 2, 2000, 2000, 20)
@incomplete("`PCA.score_samples`, 500,000 × 50, 10 components", 2, 500_000, 50, 10)
def score_samples(n, dim, count):
    rows = correlated(n, dim)
    ours, theirs = ss.PCA(count).fit(rows), PCA(count, svd_solver="covariance_eigh").fit(rows)
    peers = {"scikit-learn": lambda: theirs.score_samples(rows)}
    return Race(lambda: ours.score_samples(rows), peers, close)


@incomplete('`PCA("mle").fit`, 5,000 × 150', 2)
def mle():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 12)) @ rng.normal(size=(12, 150)) + rng.normal(size=(5000, 150))
    return Race(
        lambda: ss.PCA("mle").fit(rows).n_components_,
        {"scikit-learn": lambda: PCA("mle", svd_solver="covariance_eigh").fit(rows).n_components_},
        np.testing.assert_equal,
    )


def word_counts(n, dim, words):
    """Documents on 30 topics, whose words follow Zipf's law."""
    rng = np.random.default_rng(0)
    ranks = (dim ** rng.random((n, words))).astype(np.int32) - 1
    columns = (ranks + rng.integers(30, size=(n, 1), dtype=np.int32) * (ranks > 8) * 7) % dim
    rows = np.repeat(np.arange(n, dtype=np.int32), words)
    return sparse.csr_array((np.ones(rows.size), (rows, columns.ravel())), shape=(n, dim))


@incomplete(
    "`PCA(20).fit_transform`, sparse, 20,000 × 100,000", 1.5, 20_000, 100_000, 100, memory=112
)
@incomplete("`PCA(20).fit_transform`, sparse, 100,000 × 20,000", 1.5, 100_000, 20_000, 50)
@incomplete("`PCA(20).fit_transform`, sparse, 300,000 × 500", 2, 300_000, 500, 15)
def sparse_pca(n, dim, words):
    rows = word_counts(n, dim, words)
    solvers = ["arpack", *["covariance_eigh"] * (dim < 1000)]
    peers = {
        f"scikit-learn ({x})": partial(PCA(20, svd_solver=x).fit_transform, rows) for x in solvers
    }
    return Race(lambda: ss.PCA(20).fit_transform(rows), peers, partial(close, rtol=1e-7))


@incomplete("`frechet_distance`, 1,024 columns", 2, memory=128)  # A summary takes 8 MB.
def frechet():
    p, q = (ss.Gaussian().fit(correlated(3000, 1024, seed)) for seed in (0, 1))

    def by(trace_of_root):
        spread = np.trace(p.cov + q.cov) - 2 * trace_of_root(p.cov @ q.cov).real
        return ((p.mean - q.mean) ** 2).sum() + spread

    peers = {
        "SciPy `sqrtm`": partial(by, lambda x: np.trace(linalg.sqrtm(x))),
        "NumPy `eigvals`": partial(by, lambda x: np.sqrt(np.linalg.eigvals(x) + 0j).sum()),
    }
    return Race(  # New models each time, or their factors would be worked out only once.
        lambda: ss.frechet_distance(*(ss.Gaussian().fit(x.summary) for x in (p, q))), peers, close
    )
