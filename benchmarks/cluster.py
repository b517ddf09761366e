"""Dask collections held in the memory of a local cluster, one process a core."""

import atexit
from functools import cache, partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, wait

import suffstat as ss
from benchmarks import formulas
from benchmarks.harness import Race, case, close, correlated
from benchmarks.tables import readings
from suffstat.runtime.threads import thread_count

cluster = partial(case, "Dask", memory=None)


@cache
def client():
    started = Client(
        n_workers=thread_count(), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    atexit.register(started.close)
    return started


def held(collection):
    kept = client().persist(collection)
    wait(kept)
    return kept


def spread_out(dim):
    block = dask.delayed(correlated)
    n = 16_000_000 // dim
    return held(
        da.concatenate([da.from_delayed(block(n, dim, seed), (n, dim), float) for seed in range(8)])
    )


@cluster("`BayesNormal.fit(by=)`, 64M rows, 10,000 keys", 2)
def grouped():
    frame = held(
        dd.from_map(lambda seed: readings(8_000_000, 10_000, seed=seed).to_pandas(), range(8))
    )

    def check(table, peer):
        close(table["mean"], peer.sort_index()["mean"])
        close(table["sd"] ** 2, peer.sort_index()["var"])

    peer = frame.groupby("key")["x"].agg(["count", "mean", "var"]).compute
    return Race(
        lambda: ss.BayesNormal().fit(frame, by="key").table(), {"groupby().agg": peer}, check
    )


def scatter(x):
    """Several times as fast as `dask.array.cov`, and as `dask.array.linalg.svd` for PCA."""
    parts = map(dask.delayed(formulas.moments), x.to_delayed().ravel())
    return formulas.pooled_scatter(dask.compute(*parts))


@cluster("`Gaussian.fit`, 4M × 32", 2)
def covariance():
    x = spread_out(32)
    peer = {"NumPy, moments by block": lambda: scatter(x) / len(x)}
    return Race(lambda: ss.Gaussian().fit(x).cov, peer, close)


@cluster("`PCA(5).fit`, 2M × 64", 2)
def components():
    x = spread_out(64)
    peer = {"the same, and eigh": lambda: np.linalg.eigh(scatter(x))[0][:-6:-1] / (len(x) - 1)}
    return Race(lambda: ss.PCA(5).fit(x).explained_variance_, peer, close)
