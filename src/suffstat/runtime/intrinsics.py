"""Instructions that Numba has no name for. LLVM supplies each for any processor."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32, _INT64, _BYTE = ir.IntType(32), ir.IntType(64), ir.IntType(8)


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


def _bytes_in(_: Any, address: Any, low: Any, high: Any) -> Any:
    """A bit for each of the 64 bytes at an address: whether it is from `low` to `high`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_BYTE, 64)

        def repeated(byte: Any) -> Any:
            first = builder.insert_element(vector(None), byte, _INT32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INT32, 64)(None))

        address, low, high = arguments
        data = builder.load(builder.inttoptr(address, vector.as_pointer()), align=1)
        above, room = builder.sub(data, repeated(low)), repeated(builder.sub(high, low))
        return builder.bitcast(builder.icmp_unsigned("<=", above, room), _INT64)

    return types.uint64(types.uint64, types.uint8, types.uint8), emit


def _count_bits(_: Any, word: Any) -> Any:
    """How many bits of a word are set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), emit


def _multiply_add(_: Any, first: Any, second: Any, third: Any) -> Any:
    """first × second + third, rounded once."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


byte_at, word_at = _loading(types.uint8), _loading(types.uint64)
prefetch: Callable[[Any], None] = intrinsic(_prefetch)
bytes_in: Callable[[Any, Any, Any], Any] = intrinsic(_bytes_in)
count_bits: Callable[[Any], int] = intrinsic(_count_bits)
multiply_add: Callable[[Any, Any, Any], Any] = intrinsic(_multiply_add)
