"""Timing a call beside its peers, and checking what it returns."""

import ctypes
import gc
import re
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba.core.event import install_timer

STATUS = Path("/proc/self/status")
CASES = []
HOPELESS = 1.5  # A peer that takes this many times as long as another is run only twice.


@dataclass
class Race:
    """`check(our result, the first peer's result)` raises if ours is wrong."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    check: Callable[[Any, Any], None]
    budget: float | None = None  # In seconds, where there is no peer. It gives no ratio.
    in_means: bool = True  # False where the peer is no rival, such as ourselves on easier data.


class Case(NamedTuple):
    suite: str
    name: str
    target: float
    memory: float | None
    make: Callable[[], Race]
    module: str


def case(suite, name, target, *arguments, memory=64):
    """Register make(*arguments), which returns a Race. `memory` is the bound in MB, if any."""

    def register(make):
        module = getattr(make, "func", make).__module__.rpartition(".")[2]
        CASES.append(Case(suite, name, target, memory, lambda: make(*arguments), module))
        return make

    return register


def close(ours, reference, rtol=1e-9):
    """Equal to `rtol` of the largest reference value."""
    scale = np.nanmax(np.abs(reference))
    np.testing.assert_allclose(ours, reference, rtol=rtol, atol=rtol * scale)


def _settle():
    """Wait until the last call's idle threads, such as those of BLAS, have stopped spinning."""
    gc.collect()
    for _ in range(30):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def first_call(call):
    """The result, and the time as a list, which is empty if code had to be loaded or compiled."""
    _settle()
    modules, compiling = len(sys.modules), []
    with install_timer("numba:compiler_lock", compiling.append):
        start = time.perf_counter()
        result = call()
        taken = time.perf_counter() - start
    return result, [] if compiling or len(sys.modules) > modules else [taken]


def seconds(call, earlier=(), to_beat=np.inf):
    """The least of up to eight warm timings, any `earlier` ones included. Slow calls get fewer."""
    timings = list(earlier)

    def enough():
        least = min(timings)
        is_slow = least > 0.5 or least > max(HOPELESS * to_beat, 0.05)
        return len(timings) >= (1 if least > 5 else 2 if is_slow else 4 if least > 0.05 else 8)

    if not timings or not enough():
        _settle()
    while not timings or not enough():
        number = int(0.02 / min(timings)) + 1 if timings and min(timings) < 0.002 else 1
        timings.append(timeit.timeit(call, number=number) / number)
    return min(timings)


def _megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", STATUS.read_text())[1]) / 1024


def extra_memory(call):
    """The MB by which the resident size peaks above what it is with the result in hand."""
    if not STATUS.exists():
        return None
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)
    gc.collect()
    trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    result = call()
    peak = _megabytes("VmHWM")
    trim(0)
    extra = peak - _megabytes("VmRSS")
    del result
    return extra


@lru_cache(maxsize=2)
def _correlated(n, dim, seed):
    rng = np.random.default_rng(seed)
    mixing = np.eye(dim) + rng.standard_normal((dim, dim)) / (2 * np.sqrt(dim))
    rows = rng.standard_normal((n, dim)) @ mixing
    rows *= rng.uniform(0.5, 2, dim)
    rows += rng.normal(0, 3, dim)
    return rows


def correlated(n, dim, seed=0):
    """Rows whose columns differ in mean and spread, and are correlated."""
    return _correlated(n, dim, seed).copy()
