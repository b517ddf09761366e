"""Other shapes, types and layouts of large input."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import special, stats
from sklearn.decomposition import PCA

import suffstat as ss
from benchmarks import formulas
from benchmarks.core import density_peers, pca_race
from benchmarks.harness import Race, case, close, correlated
from benchmarks.tables import (
    aggregated,
    as_sparse,
    as_text,
    fresh_table,
    group_race,
    grouped_covariances,
    members,
    readings,
)

CELLS = 16_000_000


def add(name, make, *arguments, memory=64):
    case("Other shapes and types", name, 1, *arguments, memory=memory)(make)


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
        peers["NumPy"] = lambda: formulas.moments(usable())
    return Race(lambda: ss.Gaussian().fit(x, weights=weights).cov, peers, close)


def log_pdf(dim, form=None):
    rows = correlated(CELLS // dim, dim)
    model, x = ss.Gaussian().fit(rows), FORMS.get(form, np.asarray)(rows)
    return Race(lambda: model.log_pdf(x), density_peers(model, x), close)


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
        residuals = theirs.inverse_transform(theirs.transform(x))
        residuals -= x
        return formulas.squared_norms(residuals)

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
    return pca_race(x, count, ["covariance_eigh", "arpack"] if count else ["covariance_eigh"])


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
    "sparse 64-bit": as_sparse,
    "sorted": np.sort,
    "skewed": lambda key: 10_000 // (key + 1),
    "categorical": lambda key: as_text(key).cast(pl.Categorical),
    "long text": lambda key: "0f8fad5b-d9cb-469f-a165-" + as_text(key),
    "date": lambda key: pl.Series(key).cast(pl.Date),
}


def keyed(kind):
    frame = readings(10**7, 10_000, KEYS.get(kind))
    if kind in KEYS:
        return group_race(frame, are_positions=kind in ("sorted", "skewed"))
    return group_race(
        frame.select(site=pl.col("key") // 100, key=pl.col("key") % 100, x="x"), ["site", "key"]
    )


for kind in [*KEYS, "two-column"]:
    add(f"`BayesNormal.fit(by=)`, 10M rows, {kind} keys", keyed, kind)


def array_keys(kind):
    key, x = readings(2 * 10**7, 1000).get_columns()
    labels = (
        np.char.add("k", np.arange(1000).astype("U3")) if kind == "text" else np.arange(1000) / 7
    )
    keys, x = labels[key.to_numpy()], x.to_numpy()
    return Race(
        lambda: ss.BayesNormal().fit(x, by=keys).summary.mean[:, 0],
        {"Polars": lambda: aggregated(pl.DataFrame({"key": keys, "x": x})).sort("key")["mean"]},
        close,
    )


for kind in ("text", "floats"):
    add(f"`BayesNormal.fit(by=)`, 20M rows, keys as a NumPy array of {kind}", array_keys, kind)


def grouped_densities(dim):
    x = correlated(CELLS // dim, dim)
    key = np.random.default_rng(0).integers(0, 1000, len(x))
    model = ss.Gaussian().fit(x, by=key)
    densities = list(map(formulas.normal_log_pdf, model.mean, model.cov))

    def peer():
        found = np.empty(len(x))
        for rows, density in zip(members(key), densities, strict=True):
            found[rows] = density(x.take(rows, axis=0))
        return found

    return Race(lambda: model.log_pdf(x, by=key), {"sort, then a loop": peer}, close)


for dim, groups in ((2, 30), (9, 20_000), (17, 1000)):
    name, memory = f"{dim} columns, {groups:,} groups", 64 + 5 * groups * dim * (dim + 2) * 8e-6
    add(
        f"`Gaussian.fit(by=)`, {name}",
        grouped_covariances,
        CELLS // dim,
        dim,
        groups,
        memory=memory,
    )
for dim in (3, 17):
    add(f"`Gaussian.log_pdf(by=)`, {dim} columns, 1,000 groups", grouped_densities, dim)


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


def count_table(name):
    rng, by = np.random.default_rng(0), np.arange(10**6)
    size = rng.integers(1, 2000, 10**6)
    x = rng.binomial(size, rng.beta(2, 50, 10**6))
    if name == "Bernoulli":
        model = ss.BayesBernoulli().fit(x, trials=size, by=by)
    else:
        model = ss.BayesPoisson().fit(x, exposure=size, by=by)

    def peer():  # Groups with the same counts share their intervals.
        pairs, at = np.unique(size * 2000 + x, return_inverse=True)
        n, k = np.divmod(pairs, 2000)
        if name == "Bernoulli":
            return [special.betaincinv(1 + k, 1 + n - k, q)[at] for q in (0.025, 0.975)]
        rates = [special.gammaincinv(0.5 + np.arange(x.max() + 1), q) for q in (0.025, 0.975)]
        counts = stats.nbinom.interval(0.95, 0.5 + k, n / (n + 1))
        return *(rate[x] / size for rate in rates), *(count[at] for count in counts)

    peers = {"np.unique, SciPy": peer}
    return Race(fresh_table(model), peers, lambda table, peer: close(table["upper"], peer[1]))


for name in ("Bernoulli", "Poisson"):
    add(f"`Bayes{name}.table()`, 1M groups", count_table, name, memory=64 + 3 * 48)


def million_groups():
    frame = readings(3_000_000, 10**6)
    return frame, ss.BayesNormal().fit(frame, by="key")
