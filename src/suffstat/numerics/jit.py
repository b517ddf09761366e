"""How kernels are compiled.

Numba's cache notices an edit only in a kernel's own file, so a kernel and the kernels that it
calls always share a file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from suffstat._types import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: object) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder is writable, so every process compiles for itself.
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile on first use, keeping the order of the arithmetic as written."""
    return _compiled(function, fastmath=False)


def inlined(function: Function) -> Function:
    """A step of a kernel's inner loop, where a call would cost more than the step."""
    return _compiled(function, fastmath=False, inline="always")


def summing_kernel(function: Function) -> Function:
    """Compile with sums free to be reordered, so that they vectorise. NaN still propagates."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def frozen(array: Array) -> Array:
    """A read-only view. Kernels get their inputs so, or each would compile once for each flag."""
    view = array.view()
    view.setflags(write=False)
    return view
