"""Files of every kind, as people save them, and saved models."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import suffstat as ss
from benchmarks.harness import Race, case, close, correlated
from benchmarks.tables import FOLDER, aggregated, as_text, readings
from benchmarks.wide import million_groups

files = partial(case, "Untuned, files", memory=600)
ROWS = 4_000_000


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


def grouped_race(path, read, **options):
    return Race(
        lambda: ss.BayesNormal().fit(path, columns="x", by="key", **options).summary.mean[:, 0],
        {"Polars": lambda: aggregated(read()).sort("key")["mean"]},
        close,
    )


@files("grouped fit, xlsx", 1, "xlsx", "excel")
@files("grouped fit, JSON Lines", 1, "jsonl", "ndjson")
@files("grouped fit, Parquet", 1, "parquet", "parquet")
def other_format(suffix, kind):
    path = Path(FOLDER.name) / f"data.{suffix}"
    frame = readings(100_000 if kind == "excel" else ROWS, 10_000, as_text)
    getattr(frame, f"write_{kind}")(path)
    return grouped_race(path, partial(getattr(pl, f"scan_{kind}", pl.read_excel), path))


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
    return grouped_race(path, partial(pl.scan_csv, path, **WRITTEN[form][1]))


for form in WRITTEN:
    files(f"grouped fit, CSV, {form}", 1, form)(delimited)


@files("grouped fit, 200 CSV files", 1)
def many_files():
    for j, part in enumerate(readings(ROWS, 10_000, as_text).iter_slices(ROWS // 200)):
        part.write_csv(Path(FOLDER.name) / f"day-{j:03}.csv")
    pattern = str(Path(FOLDER.name) / "day-*.csv")
    return grouped_race(pattern, partial(pl.scan_csv, pattern))


@files("`BayesBernoulli.fit(by=)`, CSV of true and false", 1)
def truths():
    path = Path(FOLDER.name) / "data.csv"
    readings(2 * ROWS, 10).with_columns(pl.col("x") > 4).write_csv(path)
    query = pl.scan_csv(path).group_by("key").agg(pl.len(), pl.sum("x")).sort("key")
    return Race(
        lambda: ss.BayesBernoulli().fit(path, by="key").summary.counts[:, 1],
        {"Polars": lambda: query.collect()["x"]},
        close,
    )


@files("`Gaussian.fit`, .npy of 50 columns", 1, "npy", 50)
@files("`Gaussian.fit`, CSV of 1,000 columns", 1, "csv", 1000)
@files("`Gaussian.fit`, CSV of 50 columns", 1, "csv", 50)
def rows(suffix, dim):
    path, x = Path(FOLDER.name) / f"data.{suffix}", correlated(2 * ROWS // dim, dim)
    if suffix == "npy":
        np.save(path, x)
    else:
        pl.DataFrame(x).write_csv(path)
    name, read = ("np.load", np.load) if suffix == "npy" else ("Polars", pl.read_csv)
    peer = {f"{name}, np.cov": lambda: np.cov(np.asarray(read(path)).T, bias=True)}
    return Race(lambda: ss.Gaussian().fit(path).cov, peer, close)
