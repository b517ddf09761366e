"""Running tasks on threads.

Threads last for one call, so nothing is left to hang in a forked child. Callers cut their work
by its size alone, so no result depends on the number of threads.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

from suffstat.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_AHEAD = 4  # Each thread holds some tens of MB, and a file must be read in bounded memory.
_thread = threading.local()
_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@cache
def _quota_cores() -> int:
    """A container's share of processor time, in cores. Threads beyond it would only be paused."""
    try:
        quota, period = map(int, _CONTAINER_QUOTA.read_text().split())
    except (OSError, ValueError):  # No container, or one whose quota is "max".
        return sys.maxsize
    return -(-quota // period)


def thread_count() -> int:
    """SUFFSTAT_NUM_THREADS, or else the number of cores that this process may use."""
    if getattr(_thread, "serial", False):
        return 1
    if setting := os.environ.get("SUFFSTAT_NUM_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"SUFFSTAT_NUM_THREADS must be a positive integer, not {setting!r}")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _quota_cores())


@contextmanager
def serial() -> Iterator[None]:
    """Stops the calling thread from starting others, for when it is a worker of a pool."""
    before = getattr(_thread, "serial", False)
    _thread.serial = True
    try:
        yield
    finally:
        _thread.serial = before


def slices(stop: int, step: int, start: int = 0) -> list[slice]:
    """Consecutive slices of at most `step` that cover range(start, stop)."""
    step = max(step, 1)
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def run(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`function` of each task, in order. Of several errors, the earliest task's is raised."""
    if len(tasks) < 2 or (workers := min(thread_count(), len(tasks))) < 2:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    errors: dict[int, BaseException] = {}
    waiting = iter(range(len(tasks)))

    def work() -> None:
        with serial():
            for index in waiting:
                try:
                    results[index] = function(tasks[index])
                except BaseException as error:
                    errors[index] = error
                if errors:
                    return

    # The caller works too: on two cores, a third thread that hands out tasks only gets in the way.
    others = [threading.Thread(target=work) for _ in range(workers - 1)]
    try:
        for other in others:
            other.start()
        work()
    finally:
        for _ in waiting:  # After Ctrl-C, leave the other threads nothing more to start.
            pass
        for other in filter(threading.Thread.is_alive, others):
            other.join()
    if errors:
        raise errors[min(errors)]
    return results


class _BlasLimit:
    """Holds BLAS to one thread. The limit is process-wide, so overlapping users are counted."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limit: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limit = _controller().limit(limits=1, user_api="blas")
                _give_up_control()
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limit.restore_original_limits()
                _give_up_control()

    def forget_users(self) -> None:
        """A forked child has none of the threads that held the lock or the limit."""
        if self.users:
            self.limit.restore_original_limits()
            _give_up_control()
        self.lock, self.users = threading.Lock(), 0


def _give_up_control() -> None:
    """Newer threadpoolctl obeys only the first thread to set a limit, until that lets go."""
    if hasattr(OpenBLASController, "clear_controlling_thread"):
        OpenBLASController.clear_controlling_thread()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has its own BLAS, which must be loaded to be found.

    return ThreadpoolController()


one_blas_thread = _BlasLimit()
forked = 0  # This process's id, if it is a fork of one that had Polars loaded.


def _after_fork() -> None:
    global forked
    forked = os.getpid() * ("polars" in sys.modules)
    one_blas_thread.forget_users()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def run_blas(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`run` for tasks that call BLAS, which must then not start threads of its own."""
    if len(tasks) < 2:
        return run(function, tasks)
    with one_blas_thread:
        return run(function, tasks)


def ahead(function: Callable[[Task], Result], items: Iterable[Task]) -> Iterator[Result]:
    """`map`, with the next few results made on other threads while one is in use.

    The items are drawn on the caller's thread: that may wait on a pipe, and Ctrl-C must reach it.
    """
    items, workers = iter(items), min(thread_count(), _MOST_AHEAD)
    start = list(islice(items, 2))
    if workers == 1 or len(start) < 2:
        yield from map(function, chain(start, items))
        return
    coming: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(
        workers, initializer=setattr, initargs=(_thread, "serial", True)
    ) as pool:
        for item in chain(start, items):
            coming.append(pool.submit(function, item))
            if len(coming) > _MOST_AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
