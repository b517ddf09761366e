"""Delimited text into cells: by Polars where each line is a whole row, else by Python's `csv`.

Polars pads a short row, overlooks a long one and misreads 5", so its result is checked here.
"""

import csv
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.io.files.text.chunks import LONGEST_ROW, count_byte

_NEWLINE, _RETURN, _SPACE = b"\n\r "


class Row(NamedTuple):
    last_line: int
    cells: list[str]
    is_comment: bool = False


def lines_of(text: bytes) -> pl.Series:
    return pl.Series(text.decode().split("\n")[:-1], dtype=pl.String)


def with_single_spaces(text: bytes) -> bytes:
    """Aligned columns, with one space between cells and none around a line."""
    text = text.replace(b"\t", b" ")
    data = np.frombuffer(text, np.uint8)
    if (extra := (data[:-1] == _SPACE) & (data[1:] <= _SPACE)).any():
        text = data[np.append(~extra, True)].tobytes()
    return text.replace(b"\n ", b"\n").removeprefix(b" ")


def _has_blank(column: pl.Series) -> bool:
    return column.has_nulls() or (column.dtype == pl.String and bool((column < "!").any()))


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None
    comment: str | None

    def rows(self, lines: list[str], first_line: int = 1) -> Iterator[Row]:
        """By Python's reader. A row whose quote is still open ends after the last line."""
        start, is_comment = 0, False

        def feed() -> Iterator[str]:
            nonlocal is_comment
            for line in lines:
                if self.comment and reader.line_num == start:
                    is_comment = line.lstrip().startswith(self.comment)
                yield (line.replace(self.quote or "", "") if is_comment else line) + "\n"
            if reader.line_num > start:
                yield "\n"

        marks: dict[str, Any] = {"delimiter": self.delimiter, "quotechar": self.quote}
        reader = csv.reader(feed(), **marks, skipinitialspace=True)
        while True:
            before = csv.field_size_limit(2 * LONGEST_ROW)  # It is one setting for the process.
            try:
                cells = next(reader, None)
            finally:
                csv.field_size_limit(before)
            if cells is None:
                return
            start = reader.line_num
            yield Row(first_line + start - 1, cells, is_comment)

    def ends_badly(self, lines: list[str]) -> bool:
        """Whether text follows the closing quote of a row's cell of several lines."""
        quote, delimiter = re.escape(self.quote or ""), re.escape(self.delimiter)
        return not re.match(
            rf"(?:[^{quote}]|{quote}{quote})*+{quote}\s*(?:{delimiter}|$)", lines[-1]
        )

    def filled_lines(self, text: bytes, width: int) -> tuple[bytes, Array]:
        """Without comments and empty rows, and the numbers from 0 of the lines that are left."""
        ignored = [rf"^\s*{pl.escape_regex(self.comment)}"] if self.comment else []
        if width > 1:  # In one column, an empty line is a gap.
            ignored.append(rf"^[\s{pl.escape_regex(self.delimiter + (self.quote or ''))}]*$")
        lines = lines_of(text)
        kept = ~lines.str.contains("|".join(ignored) or "$x")
        return f"{lines.filter(kept).str.join(chr(10))[0]}\n".encode(), kept.arg_true().to_numpy()

    def _quotes(self, text: bytes) -> Array | None:
        """The places of the quotes, or None unless they all enclose whole cells.

        Where none of them starts a cell, as in 5", they are plain characters.
        """
        data = np.frombuffer(text, np.uint8)
        if not self.quote or self.quote.encode() not in text:
            return np.empty(0, np.intp)
        quotes, is_edge = np.flatnonzero(data == ord(self.quote)), np.zeros(256, bool)
        is_edge[[ord(self.delimiter), ord(self.quote), _NEWLINE, _RETURN]] = True
        before = data[quotes - 1]  # The last byte of all is a line feed, and serves for the first.
        if not (is_edge[before] | (before == _SPACE)).any():
            return quotes[:0]
        paired = is_edge[before[::2]].all() and is_edge[data[quotes[1::2] + 1]].all()
        return quotes if paired and len(quotes) % 2 == 0 else None

    def _has_width(self, text: bytes, quotes: Array, width: int) -> bool:
        data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero((data == ord(self.delimiter)) | (data == _NEWLINE))
        ends = ends[np.searchsorted(quotes, ends) % 2 == 0] if len(quotes) else ends
        breaks = data[ends] == _NEWLINE
        return bool(len(ends) == width * breaks.sum() and breaks[width - 1 :: width].all())

    def columns(
        self, text: bytes, width: int, types: Mapping[int, type[pl.DataType]], decimal_comma: bool
    ) -> list[pl.Series] | None:
        """The columns at some positions, by Polars. None unless each line is a whole row."""
        if (quotes := self._quotes(text)) is None:
            return None
        wanted = sorted({*types, width - 1})
        try:
            frame = pl.read_csv(
                text,
                has_header=False,
                schema={str(j): types.get(j, pl.String) for j in range(width)},
                columns=None if len(wanted) == width else wanted,  # With all, a long row fails.
                separator=self.delimiter,
                quote_char=self.quote if len(quotes) else None,
                decimal_comma=decimal_comma,
            )
        except (pl.exceptions.PolarsError, OSError):
            return None
        found = dict(zip(wanted, frame.get_columns(), strict=True))
        if len(quotes) and count_byte(text, "\n") != len(frame):
            return None
        # A full last column shows that no row is short, and then a count shows that none is long.
        is_sure = not _has_blank(found[width - 1]) and (
            len(wanted) == width or count_byte(text, self.delimiter) == len(frame) * (width - 1)
        )
        if not (is_sure or self._has_width(text, quotes, width)):
            return None
        may_be_empty = width > 1 and not is_sure and all(map(_has_blank, found.values()))
        if may_be_empty and len(self.filled_lines(text, width)[1]) < len(frame):
            return None
        return [found[j] for j in types]
