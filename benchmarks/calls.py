"""The public calls that the other suites leave out, on large input."""

from functools import partial

import numpy as np
import polars as pl
from scipy import special, stats
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import suffstat as ss
from benchmarks import formulas
from benchmarks.harness import Race, case, close, correlated
from benchmarks.tables import aggregated, as_text, fresh_table, readings
from benchmarks.wide import CELLS, million_groups

large = partial(case, "Other calls", memory=64)
MILLION = 64 + 5 * 48


@large("`Gaussian.score`, 13 columns", 1, "score")
@large("`Gaussian.tail_probability`, 13 columns", 1, "tail_probability")
@large("`Gaussian.mahalanobis`, 13 columns", 1, "mahalanobis")
def distances(method):
    x = correlated(CELLS // 13, 13)
    model = ss.Gaussian().fit(x)
    distance, constant = formulas.whitened(model.mean, model.cov)
    finish = {
        "mahalanobis": np.sqrt,
        "tail_probability": partial(special.chdtrc, 13),
        "score": lambda squares: constant - squares.mean() / 2,
    }[method]
    return Race(partial(getattr(model, method), x), {"NumPy": lambda: finish(distance(x))}, close)


@large("`PCA(3, standardize=True).fit_transform`, 17 columns", 1)
def standardized():
    x = correlated(CELLS // 17, 17)
    return Race(
        lambda: ss.PCA(3, standardize=True).fit_transform(x),
        {"scikit-learn": lambda: make_pipeline(StandardScaler(), PCA(3)).fit_transform(x)},
        partial(close, rtol=1e-5),  # Its scaler divides by n.
    )


@large("`Gaussian.fit`, 1,000 batches of 13 columns", 1)
def batches():
    parts = np.array_split(correlated(CELLS // 13, 13), 1000)
    peer = {
        "NumPy, moments by batch": lambda: formulas.pooled_scatter(map(formulas.moments, parts))
    }
    return Race(lambda: ss.Gaussian().fit(iter(parts)).summary.scatter, peer, close)


@large("`BayesNormal.fit`, a list of 2M floats", 1)
def listed():
    x = correlated(2_000_000, 1)[:, 0].tolist()
    return Race(
        lambda: ss.BayesNormal().fit(x).summary.mean,
        {"norm.fit": lambda: stats.norm.fit(x)[0]},
        close,
    )


@large("`BayesNormal.fit(by=)`, 10M rows, pandas text keys", 1)
def pandas_keys():
    frame = readings(10**7, 10_000, as_text).to_pandas()
    peer = {
        "pandas": lambda: frame.groupby("key")["x"].agg(["count", "mean", "var"])["mean"],
        "Polars": lambda: aggregated(pl.from_pandas(frame)).sort("key"),
    }
    return Race(lambda: ss.BayesNormal().fit(frame, by="key").summary.mean[:, 0], peer, close)


@large("`BayesCategorical.fit(by=)`, 10M rows", 1, "Categorical")
@large("`BayesPoisson.fit(by=)` and evidence, 10M rows", 1, "Poisson")
@large("`BayesBernoulli.fit(by=)`, 10M rows", 1, "Bernoulli")
def grouped_counts(name):
    rng = np.random.default_rng(0)
    key, x = rng.integers(0, 10_000, 10**7), rng.integers(0, 2 if name == "Bernoulli" else 7, 10**7)
    if name == "Poisson":

        def peer():
            shape, rate = 2 + np.bincount(key, x), 1 + np.bincount(key)
            rows = np.bincount(key, formulas.looked_up(lambda k: special.gammaln(k + 1), x))
            return special.gammaln(shape) - shape * np.log(rate) - rows

        model = ss.BayesPoisson(ss.Gamma(shape=2, rate=1))
        return Race(lambda: model.fit(x, by=key).log_evidence, {"np.bincount": peer}, close)
    model, size = getattr(ss, f"Bayes{name}")(), x.max() + 1
    peer = {"np.bincount": lambda: np.bincount(key * size + x).reshape(-1, size)}
    return Race(lambda: model.fit(x, by=key).summary.counts, peer, close)


@large(
    "`BayesNormal.tail_probability(by=)`, 4M rows, 1M groups", 1, "tail_probability", memory=MILLION
)
@large("`BayesNormal.log_pdf(by=)`, 4M rows, 1M groups", 1, "log_pdf", memory=MILLION)
def grouped_scores(method):
    rng = np.random.default_rng(0)
    n, mean, sd = rng.integers(3, 61, 10**6), rng.normal(size=10**6), rng.uniform(1, 2, 10**6)
    model = ss.BayesNormal().fit(ss.Moments.from_stats(n=n, mean=mean, sd=sd))
    key, x, t = rng.integers(0, 10**6, 4_000_000), rng.normal(size=4_000_000), model.predictive
    peak = formulas.t_peak(t.dof, t.scale)

    def peer():
        if method == "log_pdf":
            return formulas.t_log_pdf(x, t.dof[key], t.loc[key], t.scale[key], peak[key])
        return 2 * special.stdtr(t.dof[key], -abs(x - t.loc[key]) / t.scale[key])

    return Race(lambda: getattr(model, method)(x, by=key), {"NumPy, scipy.special": peer}, close)


@large("`merge`, 1M groups", 1, memory=MILLION)
def merging():
    frame, model = million_groups()
    other = readings(3_000_000, 10**6, seed=1)
    second, states = ss.BayesNormal().fit(other, by="key"), [aggregated(frame), aggregated(other)]
    n, mean, var = pl.col("n"), pl.col("mean"), pl.col("var")
    sums = {"n": n, "x": n * mean, "squares": (n - 1) * var + n * mean * mean}
    query = pl.concat(states).lazy().with_columns(**sums).group_by("key").agg(pl.sum(*sums))
    return Race(
        lambda: model.merge(second).n, {"Polars": lambda: query.sort("key").collect()["n"]}, close
    )


@large("`BayesNormal.log_evidence`, 1M groups", 1, memory=MILLION)
def evidence():
    summary = million_groups()[1].summary
    n, mean, scatter = summary.n, summary.mean[:, 0], summary.scatter[:, 0, 0]
    model = ss.BayesNormal(ss.NormalGamma(mean=0, count=1, shape=1, rate=1)).fit(summary)

    def peer():
        shape, rate = 1 + n / 2, 1 + (scatter + mean**2 * n / (1 + n)) / 2
        return (
            special.gammaln(shape)
            - shape * np.log(rate)
            - (np.log1p(n) + n * np.log(2 * np.pi)) / 2
        )

    return Race(lambda: model.log_evidence, {"NumPy": peer}, close)


@large("`BayesCategorical.table()`, 100,000 groups of 6", 1)
def shares_table():
    counts = np.random.default_rng(0).integers(0, 5000, (100_000, 6))  # So that few are alike.
    model, rest = ss.BayesCategorical().fit_counts(counts), counts.sum(axis=1)[:, None] - counts

    def peer():
        return [special.betaincinv(1 + counts, 5 + rest, q).ravel() for q in (0.025, 0.975)]

    peers = {"scipy.special": peer}
    return Race(fresh_table(model), peers, lambda table, ends: close(table["upper"], ends[1]))


@large("`Gaussian.table()`, 100,000 groups of 5 columns", 1)
def covariances_table():
    x, key = correlated(10**6, 5), np.arange(10**6) % 100_000
    model = ss.Gaussian().fit(x, by=key)
    n, mean, scatter = model.n, model.summary.mean, model.summary.scatter

    def peer():
        cov = scatter / n[:, None, None]
        np.linalg.cholesky(cov)  # For the note on a singular one.
        columns = {"key": key[:100_000].repeat(5), "mean": mean.ravel()}
        columns["sd"] = np.sqrt(cov.diagonal(0, 1, 2)).ravel()
        return pl.DataFrame(columns).hstack(pl.DataFrame(cov.reshape(-1, 5)))["sd"]

    return Race(fresh_table(model), {"NumPy": peer}, lambda table, sd: close(table["sd"], sd))
