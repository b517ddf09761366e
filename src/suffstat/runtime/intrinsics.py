"""Instructions that Numba has no name for. LLVM supplies each for any processor."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from suffstat._types import Array
from suffstat.runtime.compiling import inlined

_INT32, _BYTE = ir.IntType(32), ir.IntType(8)
_FOUR = ir.VectorType(ir.DoubleType(), 4)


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


def _add_four(_: Any, out: Any, base: Any, scale: Any, added: Any) -> Any:
    """out = base + scale × added, for the addresses of four floats each.

    A loop that the compiler vectorises takes longer to start than a few floats take to add.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, base, added = (builder.inttoptr(arguments[j], _FOUR.as_pointer()) for j in (0, 1, 3))
        scales = ir.Constant(_FOUR, None)
        for lane in range(4):
            scales = builder.insert_element(scales, arguments[2], _INT32(lane))
        product = builder.fmul(scales, builder.load(added, align=8))
        builder.store(builder.fadd(builder.load(base, align=8), product), out, align=8)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.float64, types.int64), emit


add_four: Callable[[Any, Any, float, Any], None] = intrinsic(_add_four)
byte_at, word_at = _loading(types.uint8), _loading(types.uint64)
prefetch: Callable[[Any], None] = intrinsic(_prefetch)
MANY_GROUPS = 1 << 13  # With more, a table of a few floats for each is no longer in the cache.


@inlined
def prefetch_row(table: Array, row: int) -> None:
    """Start fetching both ends of a short row."""
    address = np.int64(table.ctypes.data) + table.strides[0] * row
    prefetch(np.uint64(address))
    prefetch(np.uint64(address + table.strides[0] - 8))
