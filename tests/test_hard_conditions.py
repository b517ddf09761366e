"""Little memory, nowhere to write, and Ctrl-C, each in a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import suffstat as ss
from suffstat.runtime import limits, threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and signals")


def test_work_that_cannot_fit_is_refused_with_its_size():
    code = """
import resource, numpy as np, suffstat as ss
ss.Dice().fit([1], by=[1]).table()  # Thread stacks, one set for each core, are not what is tested.
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31,) * 2)
ids = np.arange(10**6)
for fit in (
    lambda: ss.Gaussian().fit(np.ones((2, 200_000))),
    lambda: ss.Gaussian().fit(np.broadcast_to(1.0, (10**6, 1000)), by=ids),
    lambda: ss.BayesCategorical().fit(ids, by=ids // 10),
    lambda: ss.Gaussian(200_000).sample(1),
    lambda: ss.Gaussian(2).sample(10**12),
    lambda: ss.Dice(10**12),
):
    try:
        fit()
    except ss.InputError as error:
        print(error)
"""
    lines = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert len(lines) == 6
    assert "200,000 columns would need 320.0 GB" in lines[0]
    assert all("would need" in line for line in lines)


def test_it_runs_where_no_cache_can_be_written():
    code = """
import numba.core.caching as caching
def refuse(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
import suffstat as ss
from suffstat.summaries.kernels.dense import block_moments
assert ss.BayesNormal().fit([1.0, 3.0]).posterior.mean == 2
assert block_moments.stats.cache_path is None
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_ctrl_c_ends_an_update_and_leaves_its_file(tmp_path):
    path = tmp_path / "model"
    ss.BayesNormal().fit([1, 2]).save(path)
    before = path.read_bytes()
    line = [Path(sys.executable).with_name("suffstat"), "update", path, "-"]
    with subprocess.Popen(
        line,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdin.write(b"x\n" + b"1.25\n" * 8_000_000)  # Returns once it is well under way.
        process.send_signal(signal.SIGINT)
        process.stdin.close()  # Ctrl-C ends the other side of a pipe too; that is not its end.
        assert (process.wait(20), process.stderr.read()) == (130, b"")
    assert path.read_bytes() == before
    assert not [name for name in os.listdir(tmp_path) if name.endswith(".tmp")]


def test_an_interrupted_fit_leaves_the_model():
    def batches():
        yield [[1, 2], [3, 5]]
        raise KeyboardInterrupt

    for model in (ss.Gaussian(), ss.PCA()):
        before = model.fit([[0, 0], [1, 1]]).summary
        for call in (model.fit, model.partial_fit):
            with pytest.raises(KeyboardInterrupt):
                call(batches())
        assert model.summary == before


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_CONTAINER_LIMIT", setting := tmp_path / "memory.max")
    setting.write_text("max\n")
    assert ss.Gaussian(2000).cov.shape == (2000, 2000)
    setting.write_text("100000000\n")
    with pytest.raises(ss.InputError, match="2,000 columns would need"):
        _ = ss.Gaussian(2000).cov


@pytest.mark.parametrize(
    ("setting", "most"), [("50000 100000\n", 1), ("150000 100000\n", 2), ("max 100000\n", 64)]
)
def test_a_containers_processor_quota_counts(setting, most, tmp_path, monkeypatch):
    monkeypatch.delenv("SUFFSTAT_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(threads, "_CONTAINER_QUOTA", path := tmp_path / "cpu.max")
    monkeypatch.setattr(threads, "_quota_cores", threads._quota_cores.__wrapped__)
    path.write_text(setting)
    assert threads.thread_count() == most


def test_a_kernel_runs_uncached_when_the_disk_is_full(tmp_path):
    code = """
import resource, numpy as np
from suffstat.runtime.arrays import extremes
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # Files can be made, but every write fails.
assert extremes(np.array([3, -1, 7])) == (-1, 7)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-B", "-c", code], env=environment, check=True)
    assert list(tmp_path.iterdir())
    assert not list(tmp_path.rglob("*.nbc"))
