"""Where the cells of a delimited text lie, as Arrow's string views, for Polars to convert.

Polars' own reader pads short rows, overlooks long ones, misreads 5" and knows no line numbers.
A view is two words: the length, then either the whole text (up to 12 bytes), or its first four
bytes, a buffer and an offset.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from suffstat._types import Array
from suffstat.runtime.compiling import inlined, kernel
from suffstat.runtime.intrinsics import byte_at, bytes_in, count_bits, word_at

U = np.uint64
INLINE = 12
_BLOCK = 2048  # Rows whose text stays in the cache while each column is visited.
_MARKED = U(2**64 - 1)
_QUOTE, _SPACE, _TAB, _RETURN, _NEWLINE = np.frombuffer(b'" \t\r\n', np.uint8)
_ONE, _HALF, _LAST = U(1), U(32), U(63)
# By length: which bytes of its first four, and of the next eight, belong to a text.
_MASKS = np.array([[256 ** min(n, 4) - 1, 256 ** max(n - 4, 0) - 1] for n in range(INLINE + 1)], U)


class Cells(NamedTuple):
    starts: Array  # Of each cell, and of what follows the last.
    lines: int
    has_inner_quotes: bool  # Whether a cell holds a quote as a character.
    runaway: int  # Where a quote opens that ends within a cell of a later line, or −1.
    has_lone_return: bool
    is_ascii: bool


class Rows(NamedTuple):
    """The complete records that are not empty, up to the first of a wrong width."""

    firsts: Array  # The first cell of each.
    size: int  # The bytes before the next record.
    wrong_width: int  # Its number of cells, or 0 if it is not complete.


class Views(NamedTuple):
    words: Array  # (cells, 2)
    spill: Array  # Buffer 1, for the cells that had to be copied. Buffer 0 is the text.
    has_empty: bool
    has_long: bool  # Whether a view points into a buffer.


@kernel
def _count(text: Array, first: Any, second: Any) -> tuple[int, int]:
    """How often each of two bytes occurs."""
    address, ones, twos, whole = U(text.ctypes.data), 0, 0, len(text) // 64 * 64
    for start in range(0, whole, 64):
        ones += count_bits(bytes_in(address + U(start), first, first))
        twos += count_bits(bytes_in(address + U(start), second, second))
    for at in range(whole, len(text)):
        ones, twos = ones + (text[at] == first), twos + (text[at] == second)
    return ones, twos


def count_lines(text: bytes, size: int | None = None) -> int:
    """The line feeds in its first `size` bytes, far faster than `bytes.count`."""
    return _count(np.frombuffer(text, np.uint8)[:size], _NEWLINE, _NEWLINE)[0]


@inlined
def _is_space(byte: Any, delimiter: Any) -> Any:
    return ((byte == _SPACE) | (byte == _TAB)) & (byte != delimiter)


@inlined
def _byte(text: Any, at: Any) -> Any:
    """By address: an array passed to a helper costs a reference count in each turn of a loop."""
    return byte_at(text + U(at))


@inlined
def _opens(text: Any, at: int, delimiter: Any) -> Any:
    """Whether a quote comes first in its cell. Elsewhere, as in 5", it is a plain character."""
    while at > 0 and _is_space(_byte(text, at - 1), delimiter):
        at -= 1
    return at == 0 or _byte(text, at - 1) == delimiter or _byte(text, at - 1) == _NEWLINE


@inlined
def _runs_away(text: Any, opened: int, closed: int, size: int, delimiter: Any) -> bool:
    """Whether a quoted text spans lines, and more of its cell follows: the quote was a stray."""
    after = _byte(text, min(closed + 1, size - 1))
    if after == delimiter or after <= _QUOTE:
        return False
    while opened < closed and _byte(text, opened) != _NEWLINE:
        opened += 1
    return opened < closed


@kernel
def find_cells(text: Array, delimiter: Any) -> Cells:
    """Each word here has a bit for each of 64 bytes."""
    lines, delimiters = _count(text, _NEWLINE, delimiter)
    starts, padded = np.empty(lines + delimiters + 8, np.uint32), np.zeros(64, np.uint8)
    starts[0], count, inner = 0, _ONE, False
    opened, closed, runaway = 0, -2, -1
    inside = lone = returned = high = U(0)
    for start in range(0, len(text), 64):
        block = U(text.ctypes.data) + U(start)
        if start + 64 > len(text):
            for at in range(start, len(text)):
                padded[at - start] = text[at]
            block = U(padded.ctypes.data)
        breaks, returns = bytes_in(block, _NEWLINE, _NEWLINE), bytes_in(block, _RETURN, _RETURN)
        lone, returned = lone | (returns << _ONE | returned) & ~breaks, returns >> _LAST
        high |= bytes_in(block, np.uint8(128), np.uint8(255))
        quotes, quoted = bytes_in(block, _QUOTE, _QUOTE), inside
        while quotes:
            at = start + int(trailing_zeros(quotes))
            at_end = inside != 0 or _opens(U(text.ctypes.data), at, delimiter)
            inner |= not at_end
            if (
                inside
                and runaway < 0
                and _runs_away(U(text.ctypes.data), opened, at, len(text), delimiter)
            ):
                runaway = opened
            opened = at if at_end and not inside else opened
            if at_end or at == closed + 1:
                quoted ^= ~(quotes ^ (quotes - _ONE))
                inside, closed = ~inside, at
            quotes &= quotes - _ONE
        ends = (breaks | bytes_in(block, delimiter, delimiter)) & ~quoted
        slot, count = count, count + U(count_bits(ends))
        while slot < count:  # Writing some too many is faster than a branch for each.
            for _ in range(6):
                starts[slot] = start + 1 + count_bits(~ends & (ends - _ONE))
                slot, ends = slot + _ONE, ends & (ends - _ONE)
    count += U(padded[0] * 0)  # `padded` must live until here.
    return Cells(starts[:count], lines, inner, runaway, lone != 0, high == 0)


@inlined
def _is_empty(text: Array, start: Any, stop: Any, delimiter: Any, several: bool) -> bool:
    """A lone "" is how a gap is written in a file of one column, so that row is not empty."""
    while start < stop and (
        text[start] in (_SPACE, _TAB, _RETURN, _NEWLINE, delimiter)
        or (several and text[start] == _QUOTE)
    ):
        start += 1
    return bool(start == stop)


@kernel
def find_rows(text: Array, starts: Array, delimiter: Any, width: int) -> Rows:
    firsts, count, first = np.empty(len(starts) // width + 1, np.uint32), U(0), 0
    for cell in range(1, len(starts)):
        start, stop = int(starts[U(first)]), int(starts[U(cell)])
        if text[U(stop - 1)] == _NEWLINE:
            filled = text[U(start)] > _QUOTE and text[U(start)] != delimiter
            if filled or not _is_empty(text, start, stop, delimiter, cell - first > 1):
                if cell - first != width:
                    return Rows(firsts[:count], start, cell - first)
                firsts[count], count = first, count + _ONE
            first = cell
    return Rows(firsts[:count], int(starts[first]), 0)


@inlined
def _view(buffer: Any, number: int, start: Any, length: Any) -> tuple[Any, Any]:
    """This reads 12 bytes, however short the text is."""
    address, short = buffer + start, min(length, U(INLINE))
    head = length | (word_at(address) & _MASKS[short, 0]) << _HALF
    whole = word_at(address + U(4)) & _MASKS[short, 1]
    return head, whole if length == short else U(number) | start << _HALF


@inlined
def _bounds(text: Any, start: Any, following: Any) -> tuple[Any, Any]:
    """A cell without its delimiter or line break."""
    stop = U(following) - _ONE
    return U(start), stop - U(stop > start and _byte(text, stop - _ONE) == _RETURN)


@kernel
def _view_plain(
    text: Array, cells: Cells, firsts: Array, column: int, views: Array
) -> tuple[Any, Any]:
    """Point at the cells that need no copy, and mark the others. Returns the extremes of length."""
    source, safe = U(text.ctypes.data), U(max(len(text) - INLINE - 1, 0))
    starts, strips, shortest, longest = cells.starts, not cells.has_inner_quotes, _MARKED, U(0)
    for row in range(len(firsts)):
        cell = U(firsts[row]) + U(column)
        start, stop = _bounds(source, starts[cell], starts[cell + _ONE])
        plain = (text[start] > _QUOTE) | (start == stop)
        if not plain and strips and text[start] == text[stop - _ONE] == _QUOTE:
            start, stop, plain = start + _ONE, stop - _ONE, True
        if plain & (start < safe):
            views[row, 0], views[row, 1] = _view(source, 0, start, stop - start)
            shortest, longest = min(shortest, stop - start), max(longest, stop - start)
        else:
            views[row, 0] = longest = _MARKED
    return shortest, longest


@kernel
def _copy_bare(text: Array, start: Any, stop: Any, out: Array) -> int:
    """Copy a cell without its leading spaces and its quotes, and return its length."""
    while start < stop and _is_space(text[start], _NEWLINE):
        start += _ONE
    inside, length = start < stop and text[start] == _QUOTE, 0
    start += U(inside)
    while start < stop:
        byte, start = text[start], start + _ONE
        if inside and byte == _QUOTE:
            inside = start < stop and text[start] == _QUOTE
            if not inside:
                continue
            start += _ONE
        out[length], length = byte, length + 1
    return length


@kernel
def view_cells(text: Array, cells: Cells, firsts: Array, columns: Array) -> Views:
    """Those of some columns, row by row."""
    views, spill = np.empty((len(firsts), len(columns), 2), U), np.empty(0, np.uint8)
    spilled, has_empty, has_long = 0, False, False
    for top in range(0, len(firsts), _BLOCK):
        some = firsts[top : top + _BLOCK]
        for j, column in enumerate(columns):
            block = views[top : top + _BLOCK, j]
            shortest, longest = _view_plain(text, cells, some, column, block)
            has_empty |= shortest == 0
            has_long |= INLINE < longest < _MARKED
            for row in range(len(some) if longest == _MARKED else 0):
                if block[row, 0] == _MARKED:
                    cell = some[row] + column
                    start, stop = _bounds(
                        U(text.ctypes.data), cells.starts[cell], cells.starts[cell + 1]
                    )
                    room = spilled + np.int64(stop - start) + INLINE
                    if len(spill) < room:
                        spill = np.concatenate((spill, np.empty(room, np.uint8)))
                    length = _copy_bare(text, start, stop, spill[spilled:])
                    block[row, 0], block[row, 1] = _view(
                        U(spill.ctypes.data), 1, U(spilled), U(length)
                    )
                    spilled += length if length > INLINE else 0
                has_empty |= block[row, 0] == 0
                has_long |= np.uint32(block[row, 0]) > INLINE
    return Views(views.reshape(-1, 2), spill[:spilled], has_empty, has_long)
