"""Kernels that only other kernels call. With no wrapper for Python, they compile sooner."""

from suffstat.runtime.compiling import Function, _compiled

_OPTIONS = {"fastmath": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def routine(function: Function) -> Function:
    """For work that is long or seldom done."""
    return _compiled(function, **_OPTIONS)


def loop_step(function: Function) -> Function:
    """For a step of an inner loop. LLVM inlines it, which takes less time than Numba's inlining."""
    return _compiled(function, forceinline=True, **_OPTIONS)
