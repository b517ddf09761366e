"""Calls on one row and on a hundred, whose time is all overhead, beside the usual library call."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import stats
from sklearn.decomposition import PCA, IncrementalPCA

import suffstat as ss
from benchmarks.harness import Race, case, close, correlated
from benchmarks.tables import aggregated, readings
from benchmarks.wide import million_groups

X = correlated(100, 3)


def race(ours, name, peer, check=close):
    return Race(ours, {name: peer}, check)


def same_shape(ours, peer):
    assert ours.size == np.size(peer)
    assert np.isfinite(ours).all()


def learning():
    column, frame, keyed = X[:, 0].copy(), pd.DataFrame(X), readings(100, 5)
    rolls = np.random.default_rng(0).integers(1, 7, 100)
    return {
        "`Gaussian.fit` and `.cov`": race(
            lambda: ss.Gaussian().fit(X).cov, "np.cov", lambda: np.cov(X.T, bias=True)
        ),
        "`Gaussian.fit` of a pandas frame": race(
            lambda: ss.Gaussian().fit(frame).cov, "DataFrame.cov", lambda: frame.cov(ddof=0)
        ),
        "`BayesNormal.fit` and an interval": race(
            lambda: ss.BayesNormal().fit(column).posterior.marginal("mean").interval(),
            "t.interval",
            lambda: stats.t.interval(0.95, 99, column.mean(), column.std(ddof=1) / 10),
        ),
        "`BayesBernoulli.fit` and an interval": race(
            lambda: ss.BayesBernoulli().fit(rolls > 4).posterior.interval(),
            "beta.interval",
            lambda: stats.beta.interval(0.95, 1 + (hits := (rolls > 4).sum()), 101 - hits),
        ),
        "`BayesPoisson.fit` and an interval": race(
            lambda: ss.BayesPoisson().fit(rolls).posterior.interval(),
            "gamma.interval",
            lambda: stats.gamma.interval(0.95, 0.5 + rolls.sum(), scale=0.01),
        ),
        "`BayesNormal.fit(by=)`": race(
            lambda: ss.BayesNormal().fit(keyed, by="key").n,
            "Polars",
            lambda: aggregated(keyed).sort("key")["n"],
        ),
        "`Dice.fit`": race(
            lambda: ss.Dice().fit(rolls).prob,
            "np.unique",
            lambda: np.unique(rolls, return_counts=True)[1] / 100,
        ),
        "`PCA.fit`": race(
            lambda: ss.PCA(2).fit(X).components_, "scikit-learn", lambda: PCA(2).fit(X).components_
        ),
    }


def applying(n):
    x, column = X[:n], X[:n, 0].copy()
    normal, gaussian, pca = ss.BayesNormal().fit(X[:, 0]), ss.Gaussian().fit(X), ss.PCA(2).fit(X)
    t, frozen = normal.predictive.to_scipy(), stats.multivariate_normal(gaussian.mean, gaussian.cov)
    growing, incremental = ss.PCA(2).fit(X), IncrementalPCA(2).partial_fit(X)
    return {
        "`Gaussian.log_pdf`": race(
            partial(gaussian.log_pdf, x), "frozen logpdf", partial(frozen.logpdf, x)
        ),
        "`Gaussian.sample`": race(
            partial(gaussian.sample, n), "frozen rvs", partial(frozen.rvs, n), same_shape
        ),
        "`BayesNormal.log_pdf`": race(
            partial(normal.log_pdf, column), "frozen logpdf", partial(t.logpdf, column)
        ),
        "`BayesNormal.tail_probability`": race(
            partial(normal.tail_probability, column),
            "frozen sf",
            lambda: 2 * t.sf(t.args[1] + abs(column - t.args[1])),
        ),
        "`PCA.transform`": race(
            partial(pca.transform, x), "scikit-learn", partial(PCA(2).fit(X).transform, x)
        ),
        "`PCA.partial_fit`": race(
            lambda: growing.partial_fit(x).mean_,
            "IncrementalPCA",
            lambda: incremental.partial_fit(x).mean_,
        ),
    }


TARGETS = {"`Gaussian.fit` of a pandas frame": 0.5, "`Dice.fit`": 0.5}
small = partial(case, "Small input")
for rows, races in [("100 rows", learning()), ("1 row", applying(1)), ("100 rows", applying(100))]:
    for name, each in races.items():
        small(f"{name}, {rows}", TARGETS.get(name, 1), each)(lambda each: each)


@small("`model[key]`, one of 1M groups", 1)
def looking_up():
    frame, model = million_groups()
    state, key = aggregated(frame).sort("key"), frame["key"][0]
    return race(
        lambda: model[key].n,
        "Polars, a search of sorted keys",
        lambda: state.row(state["key"].search_sorted(key))[1],
    )


@small("10,000 `partial_fit`s of 10 rows into 1M groups", 1, memory=64 + 5 * 48)
def updates():
    frame, model = million_groups()
    state, batches = aggregated(frame), list(readings(100_000, 10**6, seed=1).iter_slices(10))

    def ours():
        updated = ss.BayesNormal().merge(model)
        for batch in batches:
            updated.partial_fit(batch)
        return updated.n

    def peer():
        both = pl.concat([state, aggregated(pl.concat(batches))])
        return both.group_by("key").agg(pl.sum("n")).sort("key")["n"]

    return race(ours, "Polars, the batches kept for one group_by", peer)
