"""Lazy frames, datasets and relations are read a batch at a time."""

import duckdb
import numpy as np
import polars as pl
import pyarrow.dataset as ds
import pytest
from catalogue import same_tables

import suffstat as ss
from suffstat.io.memory import lazy_frames
from suffstat.io.request import Request
from suffstat.io.sources import can_reread, tables

LAZY = {
    "polars": pl.scan_parquet,
    "arrow": ds.dataset,
    "arrow, filtered": lambda folder: ds.dataset(folder).filter(ds.field("key") >= 0),
    "duckdb": lambda folder: duckdb.connect().read_parquet(str(folder / "*")),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    for part in range(3):
        frame = pl.DataFrame({"key": rng.integers(0, 3, 400_000), "x": rng.normal(size=400_000)})
        frame.write_parquet(folder / f"{part}.parquet")
    return folder


@pytest.mark.parametrize("library", LAZY)
def test_a_lazy_table_is_never_held_whole(folder, library, monkeypatch):
    monkeypatch.setattr(lazy_frames, "BATCH_BYTES", 1 << 20)
    data = LAZY[library](folder)
    rows = [table.n_rows for table in tables(data, Request("number", "x"))]
    assert (sum(rows), max(rows) <= 600_000, can_reread(data)) == (1_200_000, True, True)
    same_tables(*(ss.BayesNormal().fit(x, by="key").table() for x in (data, folder)))
    with pytest.raises(ss.InputError, match="no column 'y'; the columns are 'key', 'x'"):
        ss.BayesNormal().fit(data, columns="y")


def test_lazy_tables_with_no_rows_and_in_lists():
    frame = pl.LazyFrame({"x": [1.0, 3.0]})
    assert ss.BayesNormal().fit(frame).score_table(frame.filter(x=7)).columns[0] == "x"
    assert ss.BayesNormal().fit([frame, duckdb.sql("select 5.0 as x")]).summary.mean == 3
    assert not can_reread(frame.collect().to_arrow().to_reader())


def test_a_relation_with_a_type_that_polars_lacks():
    query = duckdb.sql("""select i::double x, to_days(i::int % 2) "a ""b" from range(4) t(i)""")
    assert ss.BayesNormal().fit(query, by='a "b').summary.mean[:, 0].tolist() == [1, 2]
