"""Where the records of a delimited text end, and how many cells each has.

Polars parses the cells, but it pads short rows, overlooks long ones and knows no line numbers.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from suffstat._types import Array
from suffstat.numerics.jit import kernel
from suffstat.numerics.machine import matches

_QUOTE, _SPACE, _TAB, _RETURN, _NEWLINE = b'" \t\r\n'


class Records(NamedTuple):
    ends: Array  # The offset just past each complete record.
    widths: Array  # Its number of cells, or 0 if they are all empty.
    lines: int  # The line breaks in those records, quoted ones too.
    irregular: bool  # Whether a quote stands anywhere but at the two ends of a cell.


@kernel
def _is_empty(text: Array, start: int, stop: int, delimiter: int, several: bool) -> bool:
    """A lone "" is how a gap is written in a file of one column, so that row is not empty."""
    for at in range(start, stop):
        byte = text[at]
        blank = byte in (_SPACE, _TAB, _RETURN, delimiter)
        if not (blank or (several and byte == _QUOTE)):
            return False
    return True


@kernel
def _scan(text: Array, delimiter: int, ends: Array, widths: Array) -> tuple[int, int, bool]:
    count = lines = all_lines = record = cell = 0
    width, inside, closed, irregular = 1, False, -2, False
    padded = np.zeros(64, dtype=np.uint8)
    for start in range(0, len(text), 64):
        block = np.uint64(text.ctypes.data) + np.uint64(start)
        if start + 64 > len(text):
            for at in range(start, len(text)):
                padded[at - start] = text[at]
            block = np.uint64(padded.ctypes.data)
        marks = (
            matches(block, np.uint8(delimiter))
            | matches(block, np.uint8(_NEWLINE))
            | matches(block, np.uint8(_QUOTE))
        )
        while marks:
            at = start + int(trailing_zeros(marks))
            byte, marks = text[np.uint64(at)], marks & (marks - np.uint64(1))
            all_lines += byte == _NEWLINE
            if byte == _QUOTE:
                if inside:
                    after = text[min(at + 1, len(text) - 1)]
                    inside, closed = False, at
                    irregular |= after != delimiter and after not in (_QUOTE, _RETURN, _NEWLINE)
                elif at == cell or at == closed + 1:
                    inside = True
                else:
                    inside, irregular = _is_empty(text, cell, at, delimiter, False), True
            elif inside:
                continue
            elif byte == delimiter:
                width, cell = width + 1, at + 1
            else:
                empty = text[record] <= _QUOTE or text[record] == delimiter
                empty = empty and _is_empty(text, record, at, delimiter, width > 1)
                ends[count], widths[count] = at + 1, 0 if empty else width
                count, lines, width, record, cell = count + 1, all_lines, 1, at + 1, at + 1
    return count + padded[0] * 0, lines, irregular  # `padded` must live until here.


@kernel
def _count_lines(text: Array) -> int:
    count = np.uint32(0)
    for at in range(len(text)):
        count = np.uint32(count + np.uint32(text[at] == _NEWLINE))
    return int(count)


def find_records(text: bytes, delimiter: int) -> Records:
    """The complete records of `text`, which starts at the start of one."""
    data = np.frombuffer(text, dtype=np.uint8)
    ends, widths = np.empty((2, _count_lines(data)), dtype=np.int32)
    count, lines, irregular = _scan(data, delimiter, ends, widths)
    return Records(ends[:count], widths[:count], lines, irregular)


@kernel
def _lone_returns(text: Array) -> int:
    count = np.uint32(text[-1] == _RETURN)
    for at in range(np.uint64(len(text) - 1)):
        count |= np.uint32((text[at] == _RETURN) & (text[at + np.uint64(1)] != _NEWLINE))
    return int(count)


def has_lone_return(text: bytes) -> bool:
    """Whether a line of a text that is not empty ends in CR alone."""
    return bool(_lone_returns(np.frombuffer(text, dtype=np.uint8)))
