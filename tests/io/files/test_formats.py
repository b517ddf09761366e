"""Folders, globs, compression, and the files that state their columns' types."""

import bz2
import gzip
import json
import lzma
import zipfile
from datetime import UTC, datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from helpers import B, close

import suffstat as ss
from suffstat.io.files.formats import zstd
from suffstat.io.memory import lazy_frames
from suffstat.io.request import Request
from suffstat.io.sources import can_reread, tables

FRAME = pl.DataFrame({"arm": ["A", "A", "B/C", "B/C"], "x": [1.0, 3, 10, 30]})


def means(source, by="arm"):
    model = ss.BayesNormal().fit(source, by=by)
    return dict(zip(model.groups, model.summary.mean[:, 0], strict=True))


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


WRITERS = {
    "a.csv.bz2": lambda path: path.write_bytes(bz2.compress(FRAME.write_csv().encode())),
    "a.csv.xz": lambda path: path.write_bytes(lzma.compress(FRAME.write_csv().encode())),
    "a.jsonl.zst": lambda path: path.write_bytes(zstd.compress(FRAME.write_ndjson().encode())),
    "a.zip": lambda path: zipped(path, **{"a.csv": FRAME.write_csv(), "__MACOSX/._a.csv": "x"}),
    "b.zip": lambda path: zipped(path, **{"a.feather": FRAME.write_ipc(None).getvalue()}),
    "a.feather": FRAME.to_pandas().to_feather,
    "a.arrow": FRAME.write_ipc,
    "stream.arrow": FRAME.write_ipc_stream,
    "a.parquet.gzip": lambda path: FRAME.write_parquet(path, compression="gzip"),
    "000000_0": FRAME.write_parquet,
    "a.json": FRAME.write_json,
    "b.json.gz": lambda path: path.write_bytes(
        gzip.compress(json.dumps(FRAME.to_dicts(), indent=2).encode())
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert means(path) == {"A": 2, "B/C": 20}
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ss.InputError, match=name):
        means(path)


def test_an_archive_of_several_files_is_refused(tmp_path):
    zipped(tmp_path / "a.zip", first="x\n1\n", second="x\n2\n")
    with pytest.raises(ss.InputError, match="one file, not 'first', 'second'"):
        ss.BayesNormal().fit(tmp_path / "a.zip")


@pytest.mark.parametrize("kind", ["parquet", "csv", "feather"])
@pytest.mark.parametrize("name", ["table", "table.parquet"])
def test_a_partitioned_folder(tmp_path, saved, kind, name):
    frame = FRAME.with_columns(year=2020).vstack(
        pl.DataFrame({"arm": [None], "x": 7.0}).with_columns(year=2021)
    )
    folder = tmp_path / name
    ds.write_dataset(
        frame.to_arrow(),
        folder,
        format=kind,
        partitioning=["year", "arm"],
        partitioning_flavor="hive",
    )
    for leftover in ("_SUCCESS", ".part-0.crc", "_temporary/0/part-0.csv"):
        saved("x / 1000", f"{name}/{leftover}")
    saved(b"", f"{name}/part-1.csv")
    for source in (folder, [str(folder)], folder / "**" / "part-0*", folder / "year=*"):
        assert means(source) == {"A": 2, "B/C": 20, None: 7}
    assert means(folder, "year") == {2020: 11, 2021: 7}
    assert means(folder / "year=2021", "year") == {2021: 7}
    model = ss.BayesNormal().fit(folder)
    assert model.summary.mean == pytest.approx(10.2)
    assert model.score_table(folder)["arm"].to_list() == frame["arm"].to_list()
    assert ss.BayesCategorical().fit(folder, columns="arm").n == 4
    assert can_reread(folder)


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_a_table_that_keeps_its_deleted_rows_is_refused(tmp_path, saved, log):
    path, _ = saved("x / 1", "table/data/a.csv"), saved("{}", f"table/{log}")
    for source in ("table", "table/data", "table/data/*.csv"):
        with pytest.raises(ss.InputError, match="deleted rows"):
            ss.BayesNormal().fit(tmp_path / source)
    assert ss.BayesNormal().fit(path).n == 1


def test_each_file_is_read_once(tmp_path, saved):
    first, _ = saved("x / 1", "logs/day=1/a/a.csv"), saved("x / 3", "logs/day=2/b.csv")
    (tmp_path / "logs" / "current").symlink_to("day=2")
    every = tmp_path / "logs" / "**" / "*.csv"
    for source in (
        tmp_path / "**" / "**" / "*.csv",
        every,
        [first, every, first],
        tmp_path / "logs",
    ):
        model = ss.BayesNormal().fit(source, by="day")
        assert (model.groups, model.n.tolist()) == ([1, 2], [1, 1])
    told = []
    list(tables([first, every], Request("number", on_file=lambda file, _: told.append(str(file)))))
    assert len(told) == 2


def test_a_glob_takes_folders_but_not_leftovers(tmp_path, saved):
    for name in ("a.csv", "b.csv/part-0.csv", "b.csv/_temporary/part-1.csv", "_c.csv", "~$a.csv"):
        saved("x / 1", name)
    assert ss.BayesNormal().fit(tmp_path / "*.csv").n == 2
    assert ss.BayesNormal().fit(tmp_path / "_*.csv").n == 1
    (tmp_path / "empty").mkdir()
    with pytest.raises(ss.InputError, match="no file in"):
        ss.BayesNormal().fit(tmp_path / "empty")


def test_a_stored_index_is_not_a_variable(tmp_path):
    frame = pd.DataFrame(B, columns=["a", "b"], index=[5, 900, 70, 8000])
    frame.to_parquet(tmp_path / "plain.parquet")
    frame.rename_axis("site").to_parquet(tmp_path / "named.parquet")
    frame.to_feather(tmp_path / "plain.feather")
    frame.rename_axis("site").to_feather(tmp_path / "named.feather")
    dd.from_pandas(frame.reset_index(drop=True), npartitions=2).to_parquet(tmp_path / "dask")
    named, plain = tmp_path / "named.parquet", tmp_path / "plain.parquet"
    frames = [pl.scan_parquet(plain), pl.read_parquet(plain), pq.read_table(named)]
    for data in [*tmp_path.iterdir(), *frames, ds.dataset(named), frames[2].to_reader()]:
        close(ss.PCA().fit(data).components_, ss.PCA().fit(B).components_)
    assert ss.Gaussian().fit(tmp_path / "named.parquet", by="site").groups == [5, 70, 900, 8000]


def test_a_time_zone_that_polars_does_not_know(tmp_path, capfd):
    times = pa.array([0, 0, 60, 60], pa.timestamp("s", "+05:30"))
    pq.write_table(
        pa.table({"time": times, "x": FRAME["x"].to_numpy()}), path := tmp_path / "a.parquet"
    )
    assert ss.BayesNormal().fit(path).summary.mean == 11
    assert means(path, "time")[datetime(1970, 1, 1, tzinfo=UTC)] == 2
    assert capfd.readouterr().err == ""


def test_batches_are_sized_by_their_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_frames, "BATCH_BYTES", 100_000)
    pl.DataFrame({"x": range(2000), "text": "a" * 1000}).write_parquet(
        path := tmp_path / "a.parquet"
    )
    rows = [table.n_rows for table in tables(path, Request("number", keep=True))]
    assert (sum(rows), max(rows) <= 100) == (2000, True)
    assert [table.n_rows for table in tables(path, Request("number"))] == [2000]


def test_records_with_times_in_seconds(tmp_path):
    records = np.array([(0, 1.0), (0, 3.0), (60, 5.0)], [("time", "M8[s]"), ("x", ">f8")])
    np.save(tmp_path / "records.npy", records)
    assert means(tmp_path / "records.npy", "time") == means(records, "time")
    assert means(records, "time") == {datetime(1970, 1, 1): 2, datetime(1970, 1, 1, 0, 1): 5}
    np.save(tmp_path / "rows.npy", [1, -9999, 3])
    assert ss.BayesNormal().fit(ss.File(tmp_path / "rows.npy", gaps=-9999)).summary.mean == 2


@pytest.mark.parametrize("kind", ["parquet", "csv", "ndjson"])
def test_a_file_with_no_rows_among_others(tmp_path, kind):
    getattr(FRAME, f"write_{kind}")(tmp_path / f"b.{kind}")
    getattr(FRAME[:0], f"write_{kind}")(tmp_path / f"a.{kind}")
    assert means(tmp_path) == {"A": 2, "B/C": 20}


@pytest.mark.parametrize("indent", [None, 2])
def test_json_that_is_one_object_is_no_wide_row(tmp_path, indent):
    path, frame = tmp_path / "a.json", pd.DataFrame(B, columns=["a", "b"])
    for text in frame.to_json(indent=indent), json.dumps(frame.to_dict("list"), indent=indent):
        path.write_text(text)
        with pytest.raises(ss.InputError, match="orient='records'"):
            ss.Gaussian().fit(path)
    frame.to_json(path, orient="records", indent=indent)
    close(ss.Gaussian().fit(path).mean, B.mean(axis=0))
    (path := tmp_path / "a.jsonl").write_text('{"vector": [1.5, 2.5]}')
    assert ss.Gaussian().fit(path).mean.tolist() == [1.5, 2.5]


def test_an_open_file_is_not_a_stream_of_paths(saved):
    with saved("x / 1").open() as stream, pytest.raises(ss.InputError, match="pass the path"):
        ss.BayesNormal().fit(stream)


def test_small_files_are_joined_and_an_error_still_names_its_own(tmp_path):
    for day in range(6):
        pl.DataFrame({"x": [1.0, np.inf if day == 4 else 2]}).write_parquet(tmp_path / f"{day}.pq")
    assert [table.n_rows for table in tables(tmp_path, Request("number"))] == [2, 10]
    with pytest.raises(ss.InputError, match=r"4\.pq, row 1, column 'x'"):
        ss.BayesNormal().fit(tmp_path)
