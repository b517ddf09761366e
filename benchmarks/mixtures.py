"""GaussianMixture and GaussianClassifier, against scikit-learn and mlpack."""

import warnings
from functools import partial

import mlpack
import numpy as np
from sklearn import mixture
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import suffstat as ss
from benchmarks.harness import Race, case, close

mixtures = partial(case, "Mixtures and classifiers")
PEERS = {
    "shared": partial(LinearDiscriminantAnalysis, solver="lsqr"),
    "full": QuadraticDiscriminantAnalysis,
    "diagonal": GaussianNB,
}


def labelled(n, dim, k, apart=4.0):
    """Rows of k correlated classes about `apart` sds from each other, their labels and means."""
    rng = np.random.default_rng(0)
    labels, rows = rng.integers(k, size=n), rng.standard_normal((n, dim))
    means = rng.normal(0, apart / np.sqrt(2 * dim), (k, dim))
    for j in range(k):
        mixing = np.eye(dim) + rng.normal(0, 0.3 / np.sqrt(dim), (dim, dim))
        rows[labels == j] = rows[labels == j] @ mixing + means[j]
    return rows, labels, means


def quiet(call):
    def quietly():
        with warnings.catch_warnings(action="ignore"):
            return call()

    return quietly


def at_least_as_likely(rows):
    def check(ours, theirs):
        close(ours.log_likelihood_ / len(rows), ours.score(rows))
        assert ours.score(rows) > theirs.score(rows) - 1e-4

    return check


@mixtures("`GaussianMixture`, 10 passes, 100,000 × 50, 10 components", 6, 100_000, 50, 10)
@mixtures("`GaussianMixture`, 10 passes, 500,000 × 8, 10 components", 20, 500_000, 8, 10)
@mixtures("`GaussianMixture`, 10 passes, 1M × 2, 5 components", 20, 1_000_000, 2, 5)
def ten_passes(n, dim, k):
    """The peers get their cheapest starts. The classes overlap, so that nobody stops early."""
    rows, _, means = labelled(n, dim, k, apart=3)
    fixed = {"max_iter": 10, "tol": 0}
    ours = ss.GaussianMixture(start=means, **fixed)
    theirs = mixture.GaussianMixture(k, means_init=means, init_params="random_from_data", **fixed)
    theirs.set_params(
        weights_init=np.full(k, 1 / k), precisions_init=np.tile(np.eye(dim), (k, 1, 1))
    )
    options = {"max_iterations": 11, "kmeans_max_iterations": 1, "tolerance": 1e-300}  # From 1.
    peers = {
        "scikit-learn": quiet(lambda: theirs.fit(rows)),
        "mlpack": lambda: mlpack.gmm_train(input_=rows, gaussians=k, seed=1, **options),
    }

    def check(model, peer):
        assert model.n_iter_ == peer.n_iter_ == 10
        at_least_as_likely(rows)(model, peer)

    return Race(quiet(lambda: ours.fit(rows)), peers, check)


@mixtures("`GaussianMixture.fit`, search included, 200,000 × 8, 6 components", 10, 200_000, 8, 6)
@mixtures("`GaussianMixture.fit`, search included, 1,000 × 4, 4 components", 1, 1000, 4, 4)
def whole_fit(n, dim, k):
    rows = labelled(n, dim, k, apart=6)[0]
    theirs = mixture.GaussianMixture(k, n_init=10, random_state=0)
    peers = {"scikit-learn, ten starts": lambda: theirs.fit(rows)}
    return Race(lambda: ss.GaussianMixture(k).fit(rows), peers, at_least_as_likely(rows))


@mixtures(
    "`GaussianClassifier.fit`, LDA, 30,000 × 500, 10 classes",
    1.5,
    "shared",
    30_000,
    500,
    memory=64 + 3 * 20,
)
@mixtures("`GaussianClassifier.fit`, naive Bayes, 1M × 20", 10, "diagonal", 1_000_000, 20)
@mixtures("`GaussianClassifier.fit`, QDA, 1M × 20", 10, "full", 1_000_000, 20)
@mixtures("`GaussianClassifier.fit`, LDA, 1M × 20, 10 classes", 10, "shared", 1_000_000, 20)
def classifier_fit(covariance, n, dim):
    rows, labels, _ = labelled(n, dim, 10)

    def ours():
        model = ss.GaussianClassifier(covariance).fit(rows, labels)
        return model, model.predict_proba(rows[:100])  # Which works out the estimates.

    def check(found, peer):  # The peers divide by n, so they differ by about k / n.
        close(found[1], peer.predict_proba(rows[:100]), 100 / n)

    return Race(ours, {"scikit-learn": lambda: PEERS[covariance]().fit(rows, labels)}, check)


@mixtures("its `predict_proba`, naive Bayes", 8, "diagonal")
@mixtures("its `predict_proba`, QDA", 8, "full")
@mixtures("its `predict_proba`, LDA, 1M × 20, 10 classes", 2, "shared")
def probabilities(covariance):
    rows, labels, _ = labelled(1_000_000, 20, 10)
    ours = ss.GaussianClassifier(covariance).fit(rows, labels)
    theirs = PEERS[covariance]().fit(rows, labels)
    peers = {"scikit-learn": lambda: theirs.predict_proba(rows)}
    return Race(lambda: ours.predict_proba(rows), peers, partial(close, rtol=1e-4))
