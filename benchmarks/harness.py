"""Timing a call beside its peers, and checking what it returns."""

import ctypes
import gc
import re
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

STATUS = Path("/proc/self/status")
CASES = []


@dataclass
class Race:
    """`check(our result, the first peer's result)` raises if ours is wrong."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    check: Callable[[Any, Any], None]
    budget: float | None = None  # In seconds, where there is no peer.


def case(suite, name, target, *arguments, memory=64):
    """Register make(*arguments), which returns a Race. `memory` is the bound in MB, if any."""

    def register(make):
        CASES.append((suite, name, target, memory, lambda: make(*arguments)))
        return make

    return register


def close(ours, reference, rtol=1e-9):
    """Equal to `rtol` of the largest reference value."""
    scale = np.nanmax(np.abs(reference))
    np.testing.assert_allclose(ours, reference, rtol=rtol, atol=rtol * scale)


def seconds(call):
    """The least of several warm timings. The pause lets BLAS's idle threads stop spinning."""
    gc.collect()
    time.sleep(0.15)
    first = timeit.timeit(call, number=1)
    number = int(0.02 / first) + 1 if first < 0.002 else 1
    repeat = 7 if first < 0.15 else 3 if first < 2 else 1
    return min(first, min(timeit.repeat(call, number=number, repeat=repeat)) / number)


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


def correlated(n, dim, seed=0):
    """Rows whose columns differ in mean and spread, and are correlated."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(dim) + rng.standard_normal((dim, dim)) / (2 * np.sqrt(dim))
    return rng.standard_normal((n, dim)) @ mixing * rng.uniform(0.5, 2, dim) + rng.normal(0, 3, dim)
