"""Dask collections, on a cluster of separate processes."""

import os
import threading

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catalogue import ALL, GROUPED, each, rows, same_tables
from distributed import Client, LocalCluster
from helpers import close

import suffstat as ss

CHUNKS = (0, 25, 1, 0, *[4] * 16)
KEYS = np.r_[["early"] * 25, ["late", "both"] * 32, ["early"]]


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as connected,
    ):
        yield connected


def partitioned(frame):
    ends = np.cumsum(CHUNKS)
    return dd.from_map(
        lambda size, end: frame.iloc[end - size : end], CHUNKS, list(ends), meta=frame[:0]
    )


@each(ALL)
def test_arrays(kind):
    data, weights = kind.draw(np.random.default_rng(0), 90), np.arange(90) % 3
    lazy, by = (
        da.from_array(data, chunks=(CHUNKS, 2)[: data.ndim]),
        {"by": KEYS} if kind in GROUPED.values() else {},
    )
    model = (
        kind.make()
        .fit(lazy, weights=da.from_array(weights, chunks=50), **by)
        .partial_fit(lazy, **by)
    )
    local = kind.make().fit(data, weights=weights + 1, **by)
    same_tables(model.table(), local.table(), 1e-12)
    method = "log_pdf" if by else "transform"
    scores = getattr(model, method)(lazy, **by)
    assert isinstance(scores, da.Array)
    close(scores.compute(), getattr(local, method)(data, **by), 1e-12, 1e-13)


@each(ALL)
def test_frames(kind):
    data = kind.draw(np.random.default_rng(0), 90)
    frame = pd.DataFrame(data, index=np.arange(90) + 5).add_prefix("x")
    roles = {"columns": list(frame), "weights": "w"} | (
        {"by": "key"} if kind in GROUPED.values() else {}
    )
    frame = frame.assign(key=KEYS, w=np.arange(90) % 2 + 1)
    model, local = (kind.make().fit(x, **roles) for x in (partitioned(frame), frame))
    same_tables(model.table(), local.table(), 1e-12)
    table = model.score_table(partitioned(frame))
    assert isinstance(table, dd.DataFrame)
    expected = local.score_table(frame, backend="pandas").set_axis(frame.index)
    pd.testing.assert_frame_equal(
        table.compute().drop(columns="note"),
        expected.drop(columns="note"),
        check_dtype=False,
        rtol=1e-11,
    )
    method = "log_pdf" if "by" in roles else "transform"
    close(
        getattr(model, method)(partitioned(frame)).compute(),
        getattr(local, method)(frame),
        1e-12,
        1e-13,
    )


def test_unknown_chunk_sizes():
    data, by = rows(np.random.default_rng(0), 90), np.arange(90) % 2
    lazy, kept = da.from_array(data, chunks=(30, 2)), data[:, 0] > 0
    mask = lazy[:, 0] > 0
    model = ss.Gaussian().fit(lazy[mask], by=da.from_array(by, chunks=30)[mask])
    close(model.cov, ss.Gaussian().fit(data[kept], by=by[kept]).cov, 1e-12)
    close(model[0].log_pdf(lazy[mask]).compute(), model[0].log_pdf(data[kept]))
    with pytest.raises(ss.InputError, match="lengths are unknown"):
        ss.Gaussian().fit(lazy[mask], by=by[kept])


def test_labels_and_totals_that_only_some_partitions_hold():
    frame = pd.DataFrame({"label": KEYS, "hits": np.arange(90), "trials": 100})
    same_tables(
        *(ss.BayesCategorical().fit(x["label"]).table() for x in (partitioned(frame), frame))
    )
    lazy = partitioned(frame)
    model = ss.BayesBernoulli().fit(lazy["hits"], trials=lazy["trials"], by=lazy["label"])
    same_tables(model.table(), ss.BayesBernoulli().fit(frame, trials="trials", by="label").table())


def test_faults_and_gaps_come_back():
    data = rows(np.random.default_rng(0), 90)
    data[[3, 70], 1] = np.nan
    with pytest.warns(ss.SkippedRowsWarning, match="skipped 2 rows"):
        model = ss.Gaussian().fit(da.from_array(data, chunks=(30, 3)))
    data[40, 2] = np.inf
    scores = model.log_pdf(da.from_array(data, chunks=(30, 3)))  # Nothing is computed yet.
    for call in (scores.compute, lambda: model.fit(da.from_array(data, chunks=(30, 3)))):
        with pytest.raises(ss.InputError, match="partition 1: row 10, column 2"):
            call()


def test_pca_makes_its_second_pass_on_the_cluster():
    thin = np.tile([[1, 1], [-1, -1], [2.0**-30, -(2.0**-30)], [-(2.0**-30), 2.0**-30]], (5, 1))
    close(
        ss.PCA().fit(da.from_array(thin, chunks=7)).explained_variance_[1],
        9.13012355777267e-19,
        1e-6,
    )


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_kernels_start_no_threads_in_a_worker(monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    with dask.config.set(scheduler="synchronous"):
        assert ss.BayesNormal().fit(da.ones(4_000_000, chunks=2_000_000)).n == 4_000_000


def test_a_worker_killed_in_mid_fit_changes_nothing(tmp_path):
    data, mark = rows(np.random.default_rng(0), 400), str(tmp_path / "killed")

    def fatal(block, block_id=None):
        if block_id[0] == 11 and not os.path.exists(mark):
            open(mark, "w").close()
            os._exit(1)
        return block

    model = ss.Gaussian().fit(da.from_array(data, chunks=(20, 3)).map_blocks(fatal, meta=data[:0]))
    assert os.path.exists(mark)
    same_tables(model.table(), ss.Gaussian().fit(data).table(), 1e-12)


def test_values_keep_their_keys_after_a_shuffle():
    ids = np.random.default_rng(0).permutation(2000)
    left = pd.DataFrame({"id": ids, "v": 100.0 * (ids % 2) + ids % 3})
    right = pd.DataFrame({"id": range(2000), "k": np.arange(2000) % 2, "w": np.arange(2000) % 5})
    local = left.merge(right, on="id")
    j = dd.from_pandas(left, npartitions=4).merge(dd.from_pandas(right, npartitions=4), on="id")
    model = ss.BayesNormal().fit(j.v, by=j.k, weights=j.w)
    same_tables(model.table(), ss.BayesNormal().fit(local.v, by=local.k, weights=local.w).table())
    same_tables(*(ss.BayesPoisson().fit(x.v, exposure=x.v + x.w + 1).table() for x in (j, local)))
    scores = model.log_pdf(j.v, by=j.k).compute()
    close(np.sort(scores), np.sort(model.log_pdf(local.v, by=local.k)))


def test_a_derived_column_of_parquet_files(tmp_path):
    frame = pd.DataFrame({"x": np.arange(80.0) ** 2, "k": np.arange(80) % 2})
    frame = frame.assign(**{f"unused{j}": 1.0 + frame.x * j for j in range(8)})
    dd.from_pandas(frame, npartitions=8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    fits = (
        ss.BayesNormal().fit(x.assign(y=2 * x.x), columns="y", by=x.k, weights=x.k + 1)
        for x in (lazy, frame)
    )
    same_tables(*(fit.table() for fit in fits))


@pytest.mark.parametrize("method", ["log_pdf", "tail_probability", "mahalanobis", "score_table"])
def test_a_lazy_score_is_that_of_the_model_at_the_call(method):
    frame = pd.DataFrame(rows(np.random.default_rng(0), 90)).add_prefix("x")
    model = ss.Gaussian().fit(frame)
    lazy = getattr(model, method)(partitioned(frame))
    expected = lazy.compute()
    model.fit(frame + 50)
    assert lazy.compute().equals(expected)


def test_a_bag_is_refused():
    with pytest.raises(ss.InputError, match="Bag is not a table"):
        ss.BayesNormal().fit(db.from_sequence([1.0, 2.0]))
