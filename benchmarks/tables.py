"""Groups and result tables."""

import tempfile
from functools import lru_cache, partial

import duckdb
import numpy as np
import polars as pl
from scipy import special

import suffstat as ss
from benchmarks import formulas
from benchmarks.harness import Race, case, close, correlated

tables = partial(case, "Groups")
FOLDER = tempfile.TemporaryDirectory()
QUERY = "select key, count(x), avg(x), var_samp(x) from {} group by key"


@lru_cache(maxsize=3)
def readings(n, groups, keys=None, seed=0):
    rng = np.random.default_rng(seed)
    key = rng.integers(0, groups, n)
    return pl.DataFrame({"key": keys(key) if keys else key, "x": rng.normal(key % 50, 2)})


def as_text(key):
    return "sensor-" + pl.Series(key).cast(pl.String)


def as_sparse(key):
    return key * 0x1E3779B97F4A7 + 1


def aggregated(frame, by="key"):
    x = pl.col("x")
    return frame.lazy().group_by(by).agg(n=x.count(), mean=x.mean(), var=x.var()).collect()


def check_groups(model, peer):
    summary, peer = model.summary, peer.sort(peer.columns[:-3])
    close(summary.n, peer["n"])
    close(summary.mean[:, 0], peer["mean"])
    close(summary.scatter[:, 0, 0], peer["var"].fill_null(0) * (peer["n"] - 1))


def in_duckdb(frame, query):
    database = duckdb.connect()
    database.register("readings", frame.to_arrow())
    return lambda: database.sql(query).to_arrow_table()


def group_race(frame, by="key", are_positions=False):
    query = QUERY.format("readings").replace("key", by if isinstance(by, str) else ", ".join(by))
    peers = {"Polars": lambda: aggregated(frame, by), "DuckDB": in_duckdb(frame, query)}

    def counted():
        key, x = frame["key"].to_numpy(), frame["x"].to_numpy()
        n = np.bincount(key)
        mean = np.bincount(key, x) / np.maximum(n, 1)
        return n, mean, np.bincount(key, (x - mean[key]) ** 2)

    peers |= {"np.bincount": counted} if are_positions else {}
    return Race(lambda: ss.BayesNormal().fit(frame, by=by), peers, check_groups)


def grouped_fit(n, groups, keys):
    return group_race(readings(n, groups, keys), are_positions=keys is None)


MILLION = 64 + 5 * 56  # A summary of a million groups is 40 MB and more, and a fit may hold a few.
for words, target, *sizes in [
    ("20M rows, 1,000 integer keys", 2, 2 * 10**7, 1000, None),
    ("20M rows, 1M integer keys from 0", 3, 2 * 10**7, 10**6, None),
    ("20M rows, 1M sparse 64-bit keys", 1, 2 * 10**7, 10**6, as_sparse),
    ("10M rows, 1,000 text keys", 1.5, 10**7, 1000, as_text),
    ("10M rows, 1M text keys", 1, 10**7, 10**6, as_text),
]:
    memory = MILLION if "1M" in words else 64
    tables(f"`BayesNormal.fit(by=)`, {words}", target, *sizes, memory=memory)(grouped_fit)


@tables("`BayesNormal.fit(by=)` to `.posterior`, 12M rows, 700,000 text keys", 1, memory=MILLION)
def text_keys_to_posterior():
    """Our groups are then in order of their keys. The peers are spared the sort."""
    frame = readings(12_000_000, 700_000, as_text)

    def check(posterior, peer):  # A group of one row has no posterior.
        close(posterior.mean, peer.sort("key").select(pl.when(pl.col("n") > 1).then("mean"))[:, 0])

    return Race(
        lambda: ss.BayesNormal().fit(frame, by="key").posterior,
        group_race(frame).peers,
        check,
    )


@tables("`BayesBernoulli.fit(by=)`, 8M booleans, 200,000 sparse, skewed keys", 1.5, memory=128)
def skewed_booleans():
    rng = np.random.default_rng(0)
    key = rng.integers(0, 2**63, 200_000)[np.int64(200_000 * rng.random(8_000_000) ** 3)]
    frame = pl.DataFrame({"key": key, "x": rng.random(len(key)) < 0.3})
    peers = {
        "Polars": frame.lazy().group_by("key").agg(pl.len(), pl.sum("x")).collect,
        "DuckDB": in_duckdb(frame, "select key, count(*), count_if(x) from readings group by key"),
    }
    return Race(
        lambda: ss.BayesBernoulli().fit(frame, by="key"),
        peers,
        lambda model, peer: close(model.summary.counts[:, 1], peer.sort("key")["x"]),
    )


def members(key):
    """The rows of each of a few thousand groups."""
    return np.split(np.argsort(np.int16(key), kind="stable"), np.bincount(key).cumsum()[:-1])


@tables("`Gaussian.fit(by=)`, 6M × 4, 200,000 groups", 2, 6_000_000, 4, 200_000, memory=64 + 5 * 42)
@tables("`Gaussian.fit(by=)`, 6M × 4, 1,000 groups", 2, 6_000_000, 4, 1000)
def grouped_covariances(n, dim, groups):
    x, key = correlated(n, dim), np.random.default_rng(0).integers(0, groups, n)
    frame = pl.DataFrame(x, [f"x{j}" for j in range(dim)]).with_columns(key=key)
    lower = np.tril_indices(dim)
    sums = [f"covar_pop(x{j}, x{k})" for j, k in zip(*lower, strict=True)]
    sums += ["count(*)", *(f"avg(x{j})" for j in range(dim))]
    query = f"select key, {', '.join(sums)} from readings group by key"
    peers = {"DuckDB": in_duckdb(frame, query)}
    if groups <= 10_000:
        peers["sort, then a loop"] = lambda: [formulas.moments(x[rows]) for rows in members(key)]

    def check(cov, peer):
        close(cov[:, *lower], pl.DataFrame(peer).sort("key")[:, 1 : 1 + len(lower[0])])

    return Race(lambda: ss.Gaussian().fit(frame, by="key").cov, peers, check)


@tables("`BayesNormal.table()`, 1M groups of 3 to 60 rows", 1, memory=64 + 3 * 48)
def million_row_table():
    rng = np.random.default_rng(0)
    n, mean, sd = rng.integers(3, 61, 10**6), rng.normal(size=10**6), rng.uniform(1, 2, 10**6)
    fitted = ss.BayesNormal().fit(ss.Moments.from_stats(n=n, mean=mean, sd=sd))

    def peer():
        t = formulas.looked_up(lambda n: special.stdtrit(n - 1, 0.975), n) * sd
        near, far = t / np.sqrt(n), t * np.sqrt(1 + 1 / n)
        return pl.DataFrame(
            {
                "lower": mean - near,
                "upper": mean + near,
                "predictive_lower": mean - far,
                "predictive_upper": mean + far,
            }
        )

    peers = {"NumPy, a quantile a size": peer}
    return Race(fresh_table(fitted), peers, lambda table, peer: close(table[peer.columns], peer))


def fresh_table(model):
    """A merge with nothing keeps the summary but none of the results."""
    return lambda: type(model)().merge(model).table()


@tables("`BayesPoisson.table()`, 30,000 groups at a rate of 1e9", 0.2, 1e9)
@tables("`BayesPoisson.table()`, 30,000 groups at a rate of 1e3", 0.2, 1e3)
def large_rates(rate):
    rng, key = np.random.default_rng(0), np.arange(300_000) % 30_000
    relative = rng.uniform(0.5, 2, 30_000)[key]
    low, high = (ss.BayesPoisson().fit(rng.poisson(x * relative), by=key) for x in (1, rate))

    def check(table, _):
        shape, mean, end = high.predictive.shape, high.predictive.mean, table["predictive_upper"]
        below, at = (special.betainc(shape, end + k, shape / (shape + mean)) for k in (0, 1))
        assert ((below < 0.975 + 1e-9) & (at > 0.975 - 1e-9)).all()

    peers = {"itself at a rate of 1": fresh_table(low)}
    return Race(fresh_table(high), peers, check, in_means=False)
