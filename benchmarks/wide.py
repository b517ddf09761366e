"""Shapes, types and interfaces that nothing was tuned for, each beside the usual quick way."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import stats
from sklearn.decomposition import PCA

import suffstat as ss
from benchmarks.core import pca_race
from benchmarks.harness import Race, case, close, correlated
from benchmarks.tables import aggregated, as_text, group_race, readings

CELLS = 16_000_000


def add(name, make, *arguments, memory=64):
    case("Untuned, large", name, 1, *arguments, memory=memory)(make)


def with_gaps(x):
    x[np.random.default_rng(0).random(len(x)) < 0.01, 0] = np.nan
    return x


FORMS = {
    "float32": np.float32,
    "int32": lambda x: np.int32(100 * x),
    "int64": lambda x: np.int64(100 * x),
    "column order": np.asfortranarray,
    "a strided view": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "Polars": lambda x: pl.DataFrame({f"x{j}": column.copy() for j, column in enumerate(x.T)}),
    "Arrow": lambda x: pl.DataFrame(x).to_arrow(),
    "1% gaps": with_gaps,
}


def fit(dim, form=None, weighted=False):
    x = FORMS.get(form, np.asarray)(correlated(CELLS // dim, dim))
    weights = np.random.default_rng(0).uniform(size=len(x)) if weighted else None

    def usable():
        return x[~np.isnan(x).any(axis=1)] if form == "1% gaps" else np.asarray(x)

    peers = {"np.cov": lambda: np.cov(usable(), rowvar=False, bias=True, aweights=weights)}
    if not weighted:
        peers["multivariate_normal.fit"] = lambda: stats.multivariate_normal.fit(usable())
    return Race(lambda: ss.Gaussian().fit(x, weights=weights).cov, peers, close)


def log_pdf(dim, form=None):
    rows = correlated(CELLS // dim, dim)
    model, x = ss.Gaussian().fit(rows), FORMS.get(form, np.asarray)(rows)
    frozen = stats.multivariate_normal(model.mean, model.cov)
    return Race(
        lambda: model.log_pdf(x), {"frozen logpdf": lambda: frozen.logpdf(np.asarray(x))}, close
    )


def sample(dim):
    model, n = ss.Gaussian().fit(correlated(4 * dim, dim)), CELLS // dim
    peer = partial(
        np.random.default_rng(0).multivariate_normal, model.mean, model.cov, n, method="cholesky"
    )
    return Race(
        lambda: model.sample(n, rng=0),
        {"Generator": peer},
        lambda ours, peer: close(ours.std(axis=0), peer.std(axis=0), 0.02),
    )


def projection(method, dim, count):
    x = correlated(CELLS // dim, dim)
    ours, theirs = ss.PCA(count).fit(x), PCA(count, svd_solver="covariance_eigh").fit(x)
    given = ours.transform(x) if method == "inverse_transform" else x

    def errors(x):
        return ((x - theirs.inverse_transform(theirs.transform(x))) ** 2).sum(axis=1)

    peer = partial(getattr(theirs, method, errors), given)
    return Race(
        partial(getattr(ours, method), given), {"scikit-learn": peer}, partial(close, rtol=1e-7)
    )


for dim in (3, 5, 13, 17, 50, 100, 300, 2000):
    add(f"`Gaussian.fit`, {dim} columns", fit, dim, memory=64 + 4 * dim * dim * 8e-6)
for form in FORMS:
    add(f"`Gaussian.fit`, 13 columns, {form}", fit, 13, form)
add("`Gaussian.fit`, 13 columns, weights", fit, 13, None, True)
for dim in (3, 17, 50, 300, 2000):
    add(f"`Gaussian.log_pdf`, {dim} columns", log_pdf, dim)
for form in ("float32", "column order", "Polars"):
    add(f"`Gaussian.log_pdf`, 13 columns, {form}", log_pdf, 13, form)
for dim in (3, 100):
    add(f"`Gaussian.sample`, {dim} columns", sample, dim)
for method in ("transform", "inverse_transform", "reconstruction_error"):
    for dim, count in ((13, 3), (300, 20)):
        add(f"`PCA({count}).{method}`, {dim} columns", projection, method, dim, count)


def flat_pca(n, dim, count):
    x = np.random.default_rng(0).standard_normal((n, dim))
    return pca_race(x, count, ["covariance_eigh", "arpack"] if count else ["auto"])


add(
    "`PCA(10).fit`, 8,000 × 2,000, flat spectrum",
    flat_pca,
    8000,
    2000,
    10,
    memory=64 + 4 * 32,
)
add("`PCA().fit`, 50,000 × 300", flat_pca, 50_000, 300, None)
add("`PCA().fit`, 4,000 × 2,000", flat_pca, 4000, 2000, None, memory=64 + 4 * 32)


def normal_fit(form):
    x = FORMS.get(form, np.asarray)(correlated(CELLS, 1))
    weights = np.random.default_rng(0).uniform(size=CELLS) if form == "weights" else None

    def peer():
        if weights is not None:
            return np.sqrt(np.cov(x[:, 0], aweights=weights, bias=True))
        return x[~np.isnan(x)].std() if form == "1% gaps" else np.asarray(x).std(dtype=float)

    peers = {"NumPy": peer} | ({"Polars": lambda: (x.mean(), x.std())} if form == "Polars" else {})
    return Race(
        lambda: ss.BayesNormal().fit(x, weights=weights).summary,
        peers,
        lambda found, sd: close(np.sqrt(found.scatter / found.n), sd),
    )


for form in ("float32", "int64", "pandas", "Polars", "Arrow", "1% gaps", "weights"):
    add(f"`BayesNormal.fit`, 16M values, {form}", normal_fit, form)

KEYS = {
    "sparse 64-bit": lambda key: key * 0x1E3779B97F4A7 + 1,
    "sorted": np.sort,
    "skewed": lambda key: 10_000 // (key + 1),
    "categorical": lambda key: as_text(key).cast(pl.Categorical),
    "long text": lambda key: "0f8fad5b-d9cb-469f-a165-" + as_text(key),
    "date": lambda key: pl.Series(key).cast(pl.Date),
}


def keyed(kind):
    frame = readings(10**7, 10_000, KEYS.get(kind))
    if kind in KEYS:
        return group_race(frame)
    return group_race(
        frame.select(site=pl.col("key") // 100, key=pl.col("key") % 100, x="x"), ["site", "key"]
    )


for kind in [*KEYS, "two-column"]:
    add(f"`BayesNormal.fit(by=)`, 10M rows, {kind} keys", keyed, kind)


def grouped_rows(dim, scoring):
    x = correlated(CELLS // dim, dim)
    key = np.random.default_rng(0).integers(0, 1000, len(x))
    model = ss.Gaussian().fit(x, by=key)

    def members():
        return np.split(np.argsort(np.int16(key), kind="stable"), np.bincount(key).cumsum()[:-1])

    def scores():
        found = np.empty(len(x))
        for rows, mean, cov in zip(members(), model.mean, model.cov, strict=True):
            found[rows] = stats.multivariate_normal.logpdf(x[rows], mean, cov)
        return found

    if scoring:
        return Race(lambda: model.log_pdf(x, by=key), {"sort, then a loop": scores}, close)
    peer = {"sort, then a loop": lambda: [np.cov(x[rows].T, bias=True) for rows in members()]}
    return Race(lambda: ss.Gaussian().fit(x, by=key).cov, peer, close)


for dim in (3, 17):
    add(f"`Gaussian.fit(by=)`, 1,000 groups of {dim} columns", grouped_rows, dim, False)
    add(f"`Gaussian.log_pdf(by=)`, 1,000 groups of {dim} columns", grouped_rows, dim, True)


def labels(method):
    rolls = as_text(np.random.default_rng(0).integers(0, 50, 10**7))
    die = ss.Dice().fit(rolls)
    if method == "fit":
        return Race(
            lambda: ss.Dice().fit(rolls).summary.counts,
            {"Polars": rolls.value_counts},
            lambda ours, peer: close(ours, peer.sort(peer.columns[0])["count"]),
        )
    if method == "log_pdf":
        return Race(
            lambda: die.log_pdf(rolls),
            {"Polars": lambda: rolls.replace_strict(die.faces, np.log(die.prob))},
            close,
        )
    die, rng = ss.Dice().fit_counts(np.arange(50)), np.random.default_rng(0)
    peer = partial(rng.choice, die.faces, 10**7, p=die.prob)
    return Race(
        lambda: die.sample(10**7, 0),
        {"Generator.choice": peer},
        lambda ours, peer: close(ours.mean(), peer.mean(), 1e-3),
    )


for method in ("fit", "log_pdf", "sample"):
    add(f"`Dice.{method}`, 10M {'rolls' if method == 'sample' else 'texts'}", labels, method)


def scalar(distribution, method):
    frozen, x = distribution.to_scipy(), distribution.sample(2_000_000, rng=0)
    if method == "sample":
        return Race(
            lambda: distribution.sample(len(x)),
            {"scipy.stats": lambda: frozen.rvs(len(x), random_state=np.random.default_rng())},
            lambda ours, peer: close(ours.std(), peer.std(), 0.02),
        )
    x = np.random.default_rng(0).random(400_000) if method == "quantile" else x
    return Race(
        partial(getattr(distribution, method), x),
        {"scipy.stats": partial(getattr(frozen, method, frozen.ppf), x)},
        close,
    )


for one in (
    ss.Normal(mean=1, sd=2),
    ss.StudentT(loc=0, scale=2, dof=7),
    ss.Gamma(shape=2.5, rate=3),
    ss.Beta(alpha=2.5, beta=40),
    ss.NegativeBinomial(shape=2.5, mean=40),
):
    for method in ("cdf", "quantile", "sample"):
        add(f"`{type(one).__name__}.{method}`", scalar, one, method)


def count_table(name):
    rng, by = np.random.default_rng(0), np.arange(10**6)
    size = rng.integers(1, 2000, 10**6)
    x = rng.binomial(size, rng.beta(2, 50, 10**6))
    if name == "Bernoulli":
        model = ss.BayesBernoulli().fit(x, trials=size, by=by)
    else:
        model = ss.BayesPoisson().fit(x, exposure=size, by=by)

    def peer():
        if name == "Bernoulli":
            return stats.beta.interval(0.95, 1 + x, 1 + size - x)
        rates = stats.gamma.interval(0.95, 0.5 + x, scale=1 / size)
        return *rates, *stats.nbinom.interval(0.95, 0.5 + x, size / (size + 1))

    return Race(
        lambda: type(model)().merge(model).table(),
        {"scipy.stats": peer},
        lambda table, peer: close(table["upper"], peer[1]),
    )


for name in ("Bernoulli", "Poisson"):
    add(f"`Bayes{name}.table()`, 1M groups", count_table, name, memory=64 + 3 * 48)


def million_groups():
    frame = readings(3_000_000, 10**6)
    return frame, ss.BayesNormal().fit(frame, by="key")


def updates():
    frame, model = million_groups()
    batches = list(readings(100_000, 10**6, seed=1).iter_slices(10))
    state = aggregated(frame)

    def ours():
        updated = ss.BayesNormal().merge(model)
        for batch in batches:
            updated.partial_fit(batch)
        return updated.n

    def peer():
        return (
            pl.concat([state, *map(aggregated, batches)])
            .group_by("key")
            .agg(pl.sum("n"))
            .sort("key")["n"]
        )

    return Race(ours, {"Polars, a group_by a batch": peer}, close)


add("10,000 `partial_fit`s of 10 rows into 1M groups", updates, memory=64 + 5 * 48)
