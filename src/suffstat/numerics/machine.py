"""Three instructions that Numba has no name for. LLVM supplies each for any processor.

After an edit here, delete the cached kernels (*.nbi): they do not notice it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32, _INT64, _BYTE = ir.IntType(32), ir.IntType(64), ir.IntType(8)


def _word_at(_: Any, address: Any) -> Any:
    """The eight bytes at an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _INT64.as_pointer()), align=1)

    return types.uint64(types.uint64), emit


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


def _matches(_: Any, address: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes at an address: whether it equals `byte`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_BYTE, 64)
        data = builder.load(builder.inttoptr(arguments[0], vector.as_pointer()), align=1)
        first = builder.insert_element(vector(None), arguments[1], _INT32(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(_INT32, 64)(None))
        return builder.bitcast(builder.icmp_unsigned("==", data, repeated), _INT64)

    return types.uint64(types.uint64, types.uint8), emit


word_at: Callable[[Any], Any] = intrinsic(_word_at)
prefetch: Callable[[Any], None] = intrinsic(_prefetch)
matches: Callable[[Any, Any], Any] = intrinsic(_matches)
