import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import suffstat as ss
from suffstat.numerics.threads import run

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


def _child(expected):
    sys.exit(ss.PCA(2).fit(ROWS.reshape(100, -1)).components_.tobytes() != expected)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_after_a_fit():
    expected = ss.PCA(2).fit(ROWS.reshape(100, -1)).components_.tobytes()
    child = multiprocessing.get_context("fork").Process(
        target=_child, args=(expected,), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_earliest_error_is_raised():
    def fail(task):
        if task >= 3:
            raise ValueError(task)

    with pytest.raises(ValueError, match=r"^3$"):
        run(fail, range(50))
