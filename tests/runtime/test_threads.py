import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ROOT
from threadpoolctl import threadpool_info

import suffstat as ss
from suffstat.runtime.threads import one_blas_thread, run

ROWS = np.random.default_rng(0).standard_normal((300_000, 4))


def results(_=None):
    model = ss.Gaussian().fit(ROWS)
    grouped = ss.BayesNormal().fit(ROWS.ravel(), by=np.arange(ROWS.size) % 7)
    wide = ss.PCA(2).fit(ROWS.reshape(100, -1))
    parts = [model.cov, model.sample(200_000, rng=0), grouped.summary.scatter, wide.components_]
    return b"".join(part.tobytes() for part in parts)


def test_no_result_depends_on_the_number_of_threads(monkeypatch):
    found = set()
    for count in ("1", "2", "5"):
        monkeypatch.setenv("SUFFSTAT_NUM_THREADS", count)
        found.add(results())
    assert len(found) == 1


def test_callers_on_several_threads_leave_blas_as_it_was():
    expected, before = results(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(results, range(8))) == {expected}
    assert threadpool_info() == before


def test_any_thread_can_limit_blas_and_any_can_lift_the_limit():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with one_blas_thread:
        pass
    before = counts()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(one_blas_thread.__enter__).result()
        limited = counts()
        one_blas_thread.__exit__()
    assert (limited, counts()) == ({1}, before)


def in_memory():
    keys = np.arange(len(ROWS)) % 90_000
    frame = pl.DataFrame({"a": ROWS[:, 0], "b": keys % 5, "text": [f"key {x % 9}" for x in keys]})
    grouped = ss.BayesNormal().fit(ROWS[:, 0], by=keys).partial_fit([1.0], by=[-1])
    several = ss.Gaussian().fit(frame, columns=["a", "b"], by="text")
    tables = [
        grouped.table(),
        several.table(),
        ss.BayesNormal().fit(ROWS[:, 0], by=[x or None for x in keys.tolist()]).table(),
        ss.BayesNormal().fit(ROWS[:, 0], by=keys.astype(str)).table(),
        several.score_table(frame),
        ss.Dice().fit(ROWS[:, 0].round(), by=[keys % 2, frame["text"]]).table(),
        ss.PCA(1).fit(pd.DataFrame(ROWS)).table(),
    ]
    return [table.rows() for table in tables], ss.PCA(2).fit(
        ROWS.reshape(100, -1)
    ).components_.tolist()


def _child(expected):
    assert in_memory() == expected
    with pytest.raises(ss.SuffstatError, match="spawn"):
        ss.Gaussian().fit(ROOT / "examples" / "simulated_sensors.csv")


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_after_a_fit():
    child = multiprocessing.get_context("fork").Process(
        target=_child, args=(in_memory(),), daemon=True
    )
    child.start()
    child.join(40)
    child.kill()
    assert child.exitcode == 0


def test_the_earliest_error_is_raised():
    def fail(task):
        if task >= 3:
            raise ValueError(task)

    with pytest.raises(ValueError, match=r"^3$"):
        run(fail, range(50))
