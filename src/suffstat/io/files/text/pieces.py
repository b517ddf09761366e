"""The cells of a piece of delimited text, as Polars' strings, without a copy of the text."""

import re
from collections.abc import Callable

import nanoarrow
import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.files.text import records
from suffstat.io.files.text.decimals import read_decimals


def line_breaks(text: bytes) -> bytes:
    """With LF in place of each CR that ends a line alone."""
    return re.sub(rb"\r(?!\n)", b"\n", text) if b"\r" in text else text


class Piece:
    """The whole records at the start of a text, but for the empty ones."""

    def __init__(self, text: bytes, delimiter: str, width: int) -> None:
        mark = np.uint8(ord(delimiter))
        self._cells = records.find_cells(np.frombuffer(text, np.uint8), mark)
        if self._cells.has_lone_return:
            text = line_breaks(text)
            self._cells = records.find_cells(np.frombuffer(text, np.uint8), mark)
        self._text, self._data, self._width = text, np.frombuffer(text, np.uint8), width
        self._rows = records.find_rows(self._data, self._cells.starts, mark, width)
        self.n_rows, self.size = len(self._rows.firsts), self._rows.size
        self.lines, self.is_utf8 = self._cells.lines - text.count(b"\n", self.size), True
        try:
            self._cells.is_ascii or text[: self.size].decode()
        except UnicodeError:
            self.is_utf8 = False

    def check(self, first_line: int) -> None:
        if not self.is_utf8:
            raise UnicodeError
        if found := self._rows.wrong_width:
            problem = f"the header has {self._width} cells, but this row has {found}"
            if self._width == 1:
                problem += "; for decimal commas, say --decimal , or File(decimal=',')"
            raise InputError(f"line {first_line + self.lines}: {problem}")
        if self._cells.runaway >= 0:
            line = first_line + records.count_lines(self._text, self._cells.runaway)
            raise InputError(f"line {line}: a quote is left open here, and takes in other rows")

    def decimals(self, columns: Array, mark: str | None) -> tuple[Array, Array, bool]:
        """The plain numbers of these columns, row by row, as `read_decimals` gives them."""
        byte = np.uint8(ord(mark or "0"))
        return read_decimals(self._data, self._cells.starts, self._rows.firsts, columns, byte)

    def strings(self, columns: Array, places: Array | None = None) -> pl.Series:
        """The cells of these columns, row by row, or those at some places. An empty one is null."""
        firsts = self._rows.firsts
        if places is not None:
            rows, at = np.divmod(places, len(columns))
            firsts, columns = firsts[rows] + columns[at], np.zeros(1, np.uint32)
        views, spill, has_empty, has_long = records.view_cells(
            self._data, self._cells, firsts, columns
        )
        valid = np.packbits(views[:, 0] != 0, bitorder="little") if has_empty else None
        held = [self._data, spill] if has_long else []
        buffers = [valid, views, *held, np.array([len(x) for x in held], np.int64)]
        kind = nanoarrow.string_view()
        return pl.Series(
            nanoarrow.c_array_from_buffers(kind, len(views), buffers, validation_level="none")
        )

    def line_finder(self, first_line: int) -> Callable[[int], int]:
        """The line of a row, by a function that does not keep the text alive."""
        if self.lines == self.n_rows:
            return lambda row: first_line + row
        breaks = np.flatnonzero(self._data == ord("\n"))
        lines = np.searchsorted(breaks, self._cells.starts[self._rows.firsts])
        return lambda row: first_line + int(lines[row])

    @property
    def last_row(self) -> str:
        start = self._cells.starts[self._rows.firsts[-1]] if self.n_rows else self.size
        return self._text[start : self.size].decode()
