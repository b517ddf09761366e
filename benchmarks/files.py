"""Files of every kind, as people save them, and saved models."""

from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import suffstat as ss
from benchmarks.harness import Race, case, close, correlated
from benchmarks.tables import FOLDER, QUERY, aggregated, as_text, check_groups, readings
from benchmarks.wide import million_groups

files = partial(case, "Files", memory=600)
ROWS = 4_000_000
TYPES = {"key": pl.String, "x": pl.Float64}
scan_csv = partial(pl.scan_csv, schema_overrides=TYPES)
TEXT_TARGET = 0.8  # The peers check no row's length, and look for no header, marks or totals.


@files("`save` and `load`, 1M groups", 1)
def saving():
    (frame, model), path = million_groups(), Path(FOLDER.name) / "model"
    state = aggregated(frame).sort("key")

    def ours():
        model.save(path)
        return ss.load(path).n

    def peer():
        state.write_parquet(path)
        return pl.read_parquet(path)["n"]

    return Race(ours, {"Parquet, not flushed to disk": peer}, close)


def grouped_race(data, read, source=None, result=lambda model: model):
    """Against a bare aggregation, with the types given. `source` is the file in DuckDB's SQL."""
    x = pl.col("x")

    def polars(engine):
        query = read().lazy().group_by("key").agg(n=x.count(), mean=x.mean(), var=x.var())
        return query.collect(engine=engine)

    def ours():
        result(model := ss.BayesNormal().fit(data, columns="x", by="key"))
        return model

    peers = {
        "Polars": partial(polars, "streaming"),
        "Polars, in memory": partial(polars, "in-memory"),
    }
    if source:
        peers["DuckDB"] = lambda: duckdb.sql(QUERY.format(source)).to_arrow_table()
    return Race(ours, peers, check_groups)


@files("200 MB of CSV, 3,000 text keys, to `table()`", TEXT_TARGET)
def csv_to_table():
    path = Path(FOLDER.name) / "data.csv"
    readings(6_700_000, 3000, as_text).write_csv(path)
    return grouped_race(path, partial(scan_csv, path), f"'{path}'", ss.BayesNormal.table)


@files("grouped fit, Parquet folder by a lazy frame", 1, True)
@files("grouped fit, Parquet folder", 1, False)
def folder(lazy):
    path = Path(FOLDER.name) / "parts"
    frame = readings(2 * ROWS, 10_000, as_text).with_columns(day=pl.int_range(2 * ROWS) % 20)
    frame.write_parquet(path, partition_by="day")
    read = partial(pl.scan_parquet, path)
    return grouped_race(read() if lazy else path, read, f"'{path}/*/*.parquet'")


@files("grouped fit, xlsx", 1, "xlsx", "excel", pl.read_excel)
@files("grouped fit, JSON Lines", 1, "jsonl", "ndjson", partial(pl.scan_ndjson, schema=TYPES))
@files("grouped fit, Parquet", 1, "parquet", "parquet", pl.scan_parquet)
def other_format(suffix, kind, read):
    path = Path(FOLDER.name) / f"data.{suffix}"
    frame = readings(100_000 if kind == "excel" else ROWS, 10_000, as_text)
    getattr(frame, f"write_{kind}")(path)
    return grouped_race(path, partial(read, path), None if kind == "excel" else f"'{path}'")


WRITTEN = {  # What Polars is told when it writes the file, and when it reads it.
    "gzipped": ({"compression": "gzip"}, {}),
    "decimal commas": ({"separator": ";", "decimal_comma": True},) * 2,
    "two decimals, CRLF": ({"float_precision": 2, "line_terminator": "\r\n"}, {}),
    "exponents": ({"float_scientific": True}, {}),
    "quoted keys, 10% NA": (
        {"quote_style": "non_numeric", "null_value": "NA"},
        {"null_values": "NA"},
    ),
    "1M keys": ({}, {}),
    "2 of 20 columns": ({}, {}),
}


def delimited(form):
    path = Path(FOLDER.name) / ("data.csv.gz" if form == "gzipped" else "data.csv")
    frame = readings(ROWS, 10**6 if form == "1M keys" else 10_000, as_text)
    if "NA" in form:
        frame = frame.with_columns(pl.when(pl.int_range(ROWS) % 10 > 0).then("x"))
    if "columns" in form:
        frame = frame[: ROWS // 4].with_columns((pl.col("x") * j).alias(f"{j}") for j in range(18))
    frame.write_csv(path, **WRITTEN[form][0])
    marks = ", sep=';', decimal_separator=','" * ("commas" in form)
    source = f"read_csv('{path}', nullstr='NA'{marks})"
    return grouped_race(path, partial(scan_csv, path, **WRITTEN[form][1]), source)


for form in WRITTEN:
    files(f"grouped fit, CSV, {form}", TEXT_TARGET, form)(delimited)


@files("grouped fit, 200 CSV files", TEXT_TARGET)
def many_files():
    for j, part in enumerate(readings(ROWS, 10_000, as_text).iter_slices(ROWS // 200)):
        part.write_csv(Path(FOLDER.name) / f"day-{j:03}.csv")
    pattern = str(Path(FOLDER.name) / "day-*.csv")
    return grouped_race(pattern, partial(scan_csv, pattern), f"'{pattern}'")


@files("`BayesBernoulli.fit(by=)`, CSV of true and false", TEXT_TARGET)
def truths():
    path = Path(FOLDER.name) / "data.csv"
    readings(2 * ROWS, 10).with_columns(pl.col("x") > 4).write_csv(path)
    query = pl.scan_csv(path).group_by("key").agg(pl.len(), pl.sum("x"))
    return Race(
        lambda: ss.BayesBernoulli().fit(path, by="key").summary.counts[:, 1],
        {"Polars": lambda: query.collect(engine="streaming").sort("key")["x"]},
        close,
    )


@files("`Gaussian.fit`, .npy of 50 columns", 1, "npy", 50)
@files("`Gaussian.fit`, CSV of 1,000 columns", TEXT_TARGET, "csv", 1000)
@files("`Gaussian.fit`, CSV of 50 columns", TEXT_TARGET, "csv", 50)
def rows(suffix, dim):
    path, x = Path(FOLDER.name) / f"data.{suffix}", correlated(2 * ROWS // dim, dim)
    if suffix == "npy":
        np.save(path, x)
    else:
        pl.DataFrame(x).write_csv(path)
    types = {f"column_{j}": pl.Float64 for j in range(dim)}

    def peer():
        x = (
            np.load(path)
            if suffix == "npy"
            else pl.read_csv(path, schema=types).to_numpy(writable=True)
        )
        x -= x.mean(axis=0)
        return x.T @ x / len(x)

    name = f"{'np.load' if suffix == 'npy' else 'Polars'}, centred in place, X.T @ X"
    return Race(lambda: ss.Gaussian().fit(path).cov, {name: peer}, close)
