"""Excel workbooks. A sheet is read whole: it has at most about a million rows."""

import os
from collections.abc import Iterator
from typing import Any

import polars as pl

from suffstat.errors import InputError, listing
from suffstat.io.cells import Numbers, TextTable, Totals, numeric_columns
from suffstat.io.file import File
from suffstat.io.header import SAMPLE_ROWS, Header, Row, checked, distinct, find_header
from suffstat.io.request import Request


def _load(book: Any, sheet: str, kind: str, n_rows: int | None = None) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind, n_rows=n_rows)


def _header(book: Any, file: File, request: Request) -> tuple[str, Header]:
    """The one sheet that has rows and the columns asked for, and its header."""
    if file.sheet is not None and file.sheet not in book.sheet_names:
        raise InputError(f"there is no sheet {file.sheet!r}; there are {listing(book.sheet_names)}")
    found = {}
    for sheet in book.sheet_names if file.sheet is None else [file.sheet]:
        top = pl.DataFrame(
            _load(book, sheet, "string", SAMPLE_ROWS + (file.header or 0))
        ).fill_null("")
        if rows := [Row(n, list(cells)) for n, cells in enumerate(top.rows(), 1) if any(cells)]:
            found[sheet] = find_header(rows, request.hints(), file.header)
    fitting = [sheet for sheet, header in found.items() if header.evidence[0]] or list(found)
    if not fitting:
        raise InputError("there are no rows")
    if len(fitting) > 1:
        raise InputError(
            f"say which of the sheets {listing(fitting)} to read, with --sheet or File(sheet=)"
        )
    return fitting[0], checked(found[fitting[0]])


def _cells(book: Any, sheet: str) -> list[pl.Series]:
    """As text, with a formula's error spelled out: the reader alone would make it an empty cell."""
    batch, faults = _load(book, sheet, "string").to_arrow_with_errors()
    columns = [pl.Series(column) for column in batch.columns]
    errors: dict[int, dict[int, str]] = {}
    for fault in faults.errors if faults else ():
        row, column = fault.position
        errors.setdefault(column, {})[row] = "#N/A" if "(NA)" in fault.detail else "#ERROR"
    for column, cells in errors.items():
        columns[column].scatter(list(cells), list(cells.values()))
    return [column.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1") for column in columns]


def read_workbook(file: File, request: Request) -> Iterator[TextTable]:
    try:
        import fastexcel
    except ImportError:
        raise InputError("reading a workbook needs the 'excel' extra of suffstat") from None
    try:
        book = fastexcel.read_excel(os.path.abspath(file.path))
        sheet, header = _header(book, file, request)
        texts, floats = _cells(book, sheet), pl.DataFrame(_load(book, sheet, "float"))
    except fastexcel.FastExcelError as error:
        raise InputError(f"this is not a readable workbook: {str(error).splitlines()[0]}") from None
    names = request.resolve(
        header.names, numeric=numeric_columns(header.names, header.sample, request.kind)
    )
    columns, labels = {}, names.labels(request.kind)
    for name, text, value in zip(
        distinct(header.names + [""] * (len(texts) - len(header.names))), texts, floats, strict=True
    ):
        # The reader's text of a number has nine decimals at most; its float has them all.
        rounded = text.cast(pl.Float64, strict=False) != value
        rounded |= (value.abs() >= 2**53) & (name not in labels)
        columns[name] = value.cast(pl.String).zip_with(rounded.fill_null(False), text)
    frame = pl.DataFrame(columns)[header.last_line :]
    filled = frame.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    lines = filled.arg_true() + header.last_line + 1

    def place(row: int) -> str:
        return f"line {lines[row]}"

    frame = Numbers(file.decimal).read(frame.filter(filled), request.kind, names, place)
    totals = Totals(request, names)
    totals.add(frame, str(frame.tail(1).rows()), place)
    totals.check()
    yield TextTable(frame, request, names, file, place)
