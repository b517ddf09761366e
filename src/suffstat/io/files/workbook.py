"""Excel workbooks. A sheet is read whole: it has at most about a million rows."""

import os
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from operator import or_
from typing import Any

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError, listing
from suffstat.io.files.file import File
from suffstat.io.files.text.cells import are_short, row_by_row
from suffstat.io.files.text.header import SAMPLE_ROWS, Header, Row, checked, find_header
from suffstat.io.files.text.text_table import Part, Reading, TextTable
from suffstat.io.request import Request
from suffstat.runtime.threads import run


class Book:
    """The reader parses a whole sheet for each type asked of it, so the results are kept."""

    def __init__(self, file: File) -> None:
        import fastexcel

        self._open = partial(fastexcel.read_excel, os.path.abspath(file.path))
        self.sheets: list[str] = self._open().sheet_names
        self.texts, self.floats = cache(self._texts), cache(partial(self.typed, "float"))

    def _load(self, kind: Any, sheet: str) -> Any:
        return self._open().load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)

    def typed(self, kind: str, sheet: str) -> list[pl.Series]:
        return pl.DataFrame(self._load(kind, sheet)).get_columns()

    def _texts(self, sheet: str) -> list[pl.Series]:
        """With a formula's error spelled out: the reader alone would make it an empty cell."""
        batch, faults = self._load("string", sheet).to_arrow_with_errors()
        columns = [pl.Series(column) for column in batch.columns]
        errors: dict[int, dict[int, str]] = {}
        for fault in faults.errors if faults else ():
            row, column = fault.position
            errors.setdefault(column, {})[row] = "#N/A" if "(NA)" in fault.detail else "#ERROR"
        for column, cells in errors.items():
            columns[column].scatter(list(cells), list(cells.values()))
        return columns


def _header(book: Book, file: File, request: Request) -> tuple[str, Header]:
    """The one sheet that has rows and the columns asked for, and its header."""
    if file.sheet is not None and file.sheet not in book.sheets:
        raise InputError(f"there is no sheet {file.sheet!r}; there are {listing(book.sheets)}")
    sheets, found = book.sheets if file.sheet is None else [file.sheet], {}
    run(lambda load: load(sheets[0]), [book.texts, book.floats])
    for sheet in sheets:
        top = [x[: SAMPLE_ROWS + (file.header or 0)].fill_null("") for x in book.texts(sheet)]
        rows = [Row(n, list(cells)) for n, cells in enumerate(zip(*top, strict=True), 1)]
        if rows := [row for row in rows if row.filled]:
            found[sheet] = find_header(rows, request.hints(), file.header)
    fitting = [sheet for sheet, header in found.items() if header.evidence[0]] or list(found)
    if not fitting:
        raise InputError("there are no rows")
    if len(fitting) > 1:
        raise InputError(
            f"say which of the sheets {listing(fitting)} to read, with --sheet or File(sheet=)"
        )
    return fitting[0], checked(found[fitting[0]])


def _as_label(text: pl.Series, value: pl.Series) -> pl.Series:
    """The reader's text of a number has nine decimals at most; its float has them all."""
    if value.null_count() < len(value):
        rounded = text.cast(pl.Float64, strict=False) != value
        text = value.cast(pl.String).zip_with(rounded.fill_null(False), text)
    if text.str.ends_with(" 00:00:00").any():
        return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    return text


def _values(
    book: Book, sheet: str, reading: Reading, rows: Array, line: Callable[[int], int]
) -> Array:
    """A stored number is exact as it is; only text has a decimal mark to settle."""

    def cells(columns: list[pl.Series]) -> pl.Series:
        return row_by_row([columns[j].gather(rows) for j in reading.positions(reading.numeric)])

    text, value = cells(book.texts(sheet)), cells(book.floats(sheet)).cast(pl.Float64)
    stored = text.cast(pl.Float64, strict=False).is_not_null() & value.is_not_null()
    has_commas = reading.file.decimal == "," or text.filter(~stored).str.contains(",").any()
    if has_commas or not are_short(value.to_numpy()):
        stored &= cells(book.typed("boolean", sheet)).is_not_null()  # Only text is never boolean.
    values, unread = value.to_numpy(writable=True), (~stored).arg_true().to_numpy()
    if len(unread):
        values[unread] = reading.values(text.gather(unread), unread, line)
    return values


def _read(file: File, request: Request) -> Iterator[TextTable]:
    book = Book(file)
    sheet, header = _header(book, file, request)
    texts, floats = book.texts(sheet), book.floats(sheet)
    unnamed = [""] * (len(texts) - len(header.names))
    reading = Reading(
        file, request, header.names + unnamed, [row + unnamed for row in header.sample]
    )
    filled = reduce(or_, (text.str.contains(r"\S").fill_null(False) for text in texts))
    rows = np.flatnonzero(filled[header.last_line :].to_numpy()) + header.last_line
    line = (rows + 1).item
    values = _values(book, sheet, reading, rows, line).reshape(len(rows), len(reading.numeric))
    others = [
        _as_label(texts[j], floats[j]).gather(rows) for j in reading.positions(reading.others)
    ]
    last_row = " ".join(text[int(row)] or "" for row in rows[-1:] for text in texts)
    return reading.tables([Part(values, others, line, last_row=last_row)])


def read_workbook(file: File, request: Request) -> Iterator[TextTable]:
    try:
        import fastexcel
    except ImportError:
        raise InputError("reading a workbook needs the 'excel' extra of suffstat") from None
    try:
        return _read(file, request)
    except fastexcel.FastExcelError as error:
        raise InputError(f"this is not a readable workbook: {str(error).splitlines()[0]}") from None
