"""How kernels are compiled, and cached between processes."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from suffstat._types import Array

Function = TypeVar("Function", bound=Callable[..., Any])
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@cache
def _source_digest(module_name: str) -> bytes:
    """Of a module's source, and that of every module whose kernels or intrinsics it imports."""
    module = import_module(module_name)
    imported = {
        value.__module__
        for value in vars(module).values()
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
    }
    ours = sorted(name for name in imported - {module_name} if name.startswith("suffstat."))
    source = Path(str(module.__file__)).read_bytes()
    return hashlib.sha256(b"".join([source, *map(_source_digest, ours)])).digest()


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's own misses an edit in another file, and fails on a full disk or a renamed type."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(signature, codegen), _source_digest(self._py_func.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (AttributeError, ImportError):  # An earlier version's index names a type now gone.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, AttributeError, ImportError):
            super().save_overload(signature, compiled)


def _compiled(function: Function, **options: object) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder is writable, so every process compiles for itself.
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile on first use, keeping the order of the arithmetic as written."""
    return _compiled(function, fastmath=False)


def inlined(function: Function) -> Function:
    """A step of a kernel's inner loop, where a call would cost more than the step."""
    return _compiled(function, fastmath=False, inline="always")


def summing_kernel(function: Function) -> Function:
    """Compile with sums free to be reordered, so that they vectorise. NaN still propagates."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def routine(function: Function) -> Function:
    """Long or rare work that only kernels call. With no wrapper for Python, it compiles sooner."""
    return _compiled(function, fastmath=False, **_NO_WRAPPERS)


def loop_step(function: Function) -> Function:
    """As `inlined`, but by LLVM, which takes less time than Numba. Python cannot call it."""
    return _compiled(function, fastmath=False, forceinline=True, **_NO_WRAPPERS)


def frozen(array: Array) -> Array:
    """A read-only view. Kernels get their inputs so, or each would compile once for each flag."""
    view = array.view()
    view.setflags(write=False)
    return view


def floats(vector: Array) -> Array:
    """As contiguous, read-only float64, so that a kernel compiles once for any type and layout."""
    return frozen(np.ascontiguousarray(vector, dtype=np.float64))
