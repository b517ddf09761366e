"""Groups, result tables, files and the command line."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from scipy import stats

import suffstat as ss
from benchmarks.harness import Race, case, close

tables = partial(case, "Tables")
FOLDER = tempfile.TemporaryDirectory()
QUERY = "select key, count(x), avg(x), var_samp(x) from {} group by key"


def readings(n, groups, keys=None, seed=0):
    rng = np.random.default_rng(seed)
    key = rng.integers(0, groups, n)
    return pl.DataFrame({"key": keys(key) if keys else key, "x": rng.normal(key % 50, 2)})


def as_text(key):
    return "sensor-" + pl.Series(key).cast(pl.String)


def aggregated(frame, by="key"):
    x = pl.col("x")
    return frame.lazy().group_by(by).agg(n=x.count(), mean=x.mean(), var=x.var()).collect()


def check_groups(model, peer):
    summary, peer = model.summary, peer.sort(peer.columns[:-3])
    close(summary.n, peer["n"])
    close(summary.mean[:, 0], peer["mean"])
    close(summary.scatter[:, 0, 0], peer["var"].fill_null(0) * (peer["n"] - 1))


def group_race(frame, by="key"):
    pandas, database = frame.to_pandas(), duckdb.connect()
    database.register("readings", frame.to_arrow())
    query = QUERY.format("readings").replace("key", by if isinstance(by, str) else ", ".join(by))
    peers = {
        "Polars": lambda: aggregated(frame, by),
        "DuckDB": lambda: database.sql(query).to_arrow_table(),
        "pandas": lambda: pandas.groupby(by, sort=False)["x"].agg(["count", "mean", "var"]),
    }
    return Race(lambda: ss.BayesNormal().fit(frame, by=by), peers, check_groups)


# A summary of a million groups is 40 MB, and a fit may hold a few.
@tables(
    "`BayesNormal.fit(by=)`, 10M rows, 1M text keys", 1, 10**7, 10**6, as_text, memory=64 + 5 * 56
)
@tables("`BayesNormal.fit(by=)`, 10M rows, 1,000 text keys", 1.5, 10**7, 1000, as_text)
@tables(
    "`BayesNormal.fit(by=)`, 20M rows, 1M integer keys",
    3,
    2 * 10**7,
    10**6,
    None,
    memory=64 + 5 * 48,
)
@tables("`BayesNormal.fit(by=)`, 20M rows, 1,000 integer keys", 2, 2 * 10**7, 1000, None)
def grouped_fit(n, groups, keys):
    return group_race(readings(n, groups, keys))


@tables("the same with its keys sorted, as `table()` needs them", 1, memory=64 + 5 * 56)
def sorted_text_keys():
    frame, database = readings(10**7, 10**6, as_text), duckdb.connect()
    database.register("readings", frame.to_arrow())
    peers = {
        "Polars": lambda: aggregated(frame).sort("key"),
        "DuckDB": lambda: database.sql(QUERY.format("readings") + " order by key").to_arrow_table(),
    }
    return Race(
        lambda: ss.BayesNormal().fit(frame, by="key").n, peers, lambda n, peer: close(n, peer["n"])
    )


@tables("`table()`, 1M groups of 3 to 60 rows", 5, memory=64 + 3 * 48)
def million_row_table():
    rng = np.random.default_rng(0)
    n, mean, sd = rng.integers(3, 61, 10**6), rng.normal(size=10**6), rng.uniform(1, 2, 10**6)
    fitted = ss.BayesNormal().fit(ss.Moments.from_stats(n=n, mean=mean, sd=sd))

    def peer():
        t = stats.t.ppf(0.975, n - 1) * sd
        near, far = t / np.sqrt(n), t * np.sqrt(1 + 1 / n)
        return pl.DataFrame(
            {
                "lower": mean - near,
                "upper": mean + near,
                "predictive_lower": mean - far,
                "predictive_upper": mean + far,
            }
        )

    def ours():  # A merge with nothing keeps the summary but none of the results.
        return ss.BayesNormal().merge(fitted).table()

    return Race(ours, {"one t.ppf": peer}, lambda table, peer: close(table[peer.columns], peer))


@tables("260 MB of CSV, 10,000 text keys, to `table()`", 1, memory=600)
def csv_to_table():
    path = Path(FOLDER.name) / "readings.csv"
    readings(8_500_000, 10_000, as_text).write_csv(path)
    peers = {
        "Polars": lambda: aggregated(pl.scan_csv(path)),
        "DuckDB": lambda: duckdb.sql(QUERY.format(f"'{path}'")).to_arrow_table(),
    }

    def check(table, peer):
        close(table["mean"], peer.sort("key")["mean"])
        close(table["sd"] ** 2, peer.sort("key")["var"])

    return Race(lambda: ss.BayesNormal().fit(path, by="key").table(), peers, check)


@tables("the README's first command, whole process", 1)
def start_up():
    example = Path(__file__).parents[1] / "examples" / "simulated_sensors.csv"
    command = [
        Path(sys.executable).with_name("suffstat"),
        "fit",
        "normal",
        example,
        "--column",
        "temperature",
        "--by",
        "sensor",
    ]
    call = partial(subprocess.run, capture_output=True, check=True, text=True)

    def check(process, _):
        mean = pl.read_csv(example).filter(sensor="cellar")["temperature"].mean()
        assert f"{mean:.3f}" in process.stdout

    peer = partial(call, [sys.executable, "-c", "import pandas, scipy.stats"])
    return Race(partial(call, command), {"`import pandas, scipy.stats`": peer}, check)
