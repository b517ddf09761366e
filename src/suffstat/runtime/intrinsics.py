"""Instructions that Numba has no name for. LLVM supplies each for any processor."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32, _BYTE = ir.IntType(32), ir.IntType(8)


def _loading(kind: Any) -> Callable[[Any], Any]:
    """The value of this type at an address."""

    def load(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], ir.IntType(kind.bitwidth).as_pointer())
            return builder.load(pointer, align=1)

        return kind(types.uint64), emit

    loader: Callable[[Any], Any] = intrinsic(load)
    return loader


def _prefetch(_: Any, address: Any) -> Any:
    """Start fetching an address into the cache. Any address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(
            function,
            [builder.inttoptr(arguments[0], _BYTE.as_pointer()), _INT32(0), _INT32(3), _INT32(1)],
        )
        return context.get_dummy_value()

    return types.void(types.uint64), emit


byte_at, word_at = _loading(types.uint8), _loading(types.uint64)
prefetch: Callable[[Any], None] = intrinsic(_prefetch)
