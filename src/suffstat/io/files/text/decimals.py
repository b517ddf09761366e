"""The values of cells that are plain decimals, such as -12.5. Polars converts all the others.

Converting is half the time of reading a file, and this takes a third as long as Polars does.
"""

from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import inlined, kernel
from suffstat.runtime.intrinsics import byte_at, bytes_in, count_bits, multiply_add, word_at

U = np.uint64
_MOST_DIGITS = 19  # They fit 64 bits.
_POWERS = np.array([10.0**n for n in range(_MOST_DIGITS + 1)])
_ZERO, _NINE, _MINUS, _RETURN = np.frombuffer(b"09-\r", np.uint8)
_ONE, _EIGHT = U(1), U(8)
# [n, k]: the digits' bits among the last n bytes of a text, in its k-th word from the end.
_LAST = np.array(
    [[int(("0f" * n).ljust(48, "0")[16 * k :][:16], 16) for k in range(3)] for n in range(21)], U
)


@inlined
def _eight_digits(stop: Any, k: int, digits: Any, after: Any) -> Any:
    """The k-th eight from the end of a number, all but `after` of whose digits precede a mark."""
    at, late = stop - U(8 * k + 8), _LAST[after, k]
    word = word_at(at) & late | word_at(at - _ONE) & (_LAST[digits, k] ^ late)
    word = (word * U(10 << 8 | 1)) >> _EIGHT & U(0x00FF00FF00FF00FF)
    word = (word * U(100 << 16 | 1)) >> U(16) & U(0x0000FFFF0000FFFF)
    return (word * U(10_000 << 32 | 1)) >> U(32)


@kernel
def _divide(wholes: Array, values: Array) -> None:
    """Replace each value, a power of ten up to 1e19, by the float nearest to whole / value.

    The remainder is exact, so the sum is right to 2⁻⁵² of a last place before it is rounded. Such a
    fraction is either a tie, and then exact, or further than 5⁻¹⁹ / 2 = 2⁻⁴⁵ of a place from one.
    """
    for i in range(len(values)):
        power, high = abs(values[i]), np.float64(wholes[i])
        first = high / power
        remainder = multiply_add(-first, power, high) + np.float64(np.int64(wholes[i] - U(high)))
        values[i] = np.copysign(first + remainder / power, values[i])


@kernel
def read_decimals(
    text: Array, starts: Array, firsts: Array, columns: Array, mark: Any
) -> tuple[Array, Array, bool]:
    """The values of cells firsts[row] + columns[j], row by row; where they are left unread; and
    whether any has the mark.

    An empty cell is NaN. With a `mark` of "0", only integers are read.
    """
    size = len(firsts) * len(columns)
    values, wholes, unread = np.empty(size), np.empty(size, U), np.empty(size, np.uint32)
    source, last, count = U(text.ctypes.data), U(len(columns) - 1), U(0)
    row = column = marks = U(0)
    lowest, highest = source + U(32), source + U(len(text)) - U(64)  # Whole words are read.
    for i in range(size):
        cell = U(firsts[row]) + U(columns[column])
        row, column = (row, column + _ONE) if column < last else (row + _ONE, U(0))
        start, stop = source + starts[cell], source + starts[cell + _ONE] - _ONE
        if lowest <= start < highest:
            stop -= U(byte_at(stop - _ONE) == _RETURN)
            negative = (byte_at(start) == _MINUS) & (start < stop)
            cell_bits = (_ONE << min(stop - start, U(63))) - _ONE - U(negative)
            others = cell_bits & ~bytes_in(start, _ZERO, _NINE)
            digits = U(count_bits(cell_bits ^ others))
            places = U(count_bits(cell_bits & ~(others + others - _ONE)))
            is_plain = others & (others - _ONE | ~bytes_in(start, mark, mark)) == 0
            # Fifteen digits before the mark are short of 2⁵³, which may not be exceeded.
            if is_plain & (0 < digits <= _MOST_DIGITS) & (digits - places <= 15):
                after = places if others else digits
                whole = _eight_digits(stop, 0, digits, after)
                if digits > 8:
                    whole += _eight_digits(stop, 1, digits, after) * U(10**8)
                    whole += _eight_digits(stop, 2, digits, after) * U(10**16)
                wholes[i], values[i] = whole, np.copysign(_POWERS[places], 0.5 - negative)
                marks |= others
                continue
        wholes[i], values[i], unread[count] = 0, np.nan, i
        count += U(start != stop)
    _divide(wholes, values)
    return values, unread[:count], marks != 0
