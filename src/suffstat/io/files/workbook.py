"""Workbooks. A sheet is read whole: it has at most about a million rows."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np
import polars as pl

from suffstat.errors import InputError, listing
from suffstat.io.files.file import File
from suffstat.io.files.text.cells import is_number
from suffstat.io.files.text.header import SAMPLE_ROWS, Header, find_header
from suffstat.io.files.text.splitting import Row
from suffstat.io.files.text.text_table import ColumnReader, Part, TextTable, spelled
from suffstat.io.files.text.totals import SAYS_TOTAL
from suffstat.io.request import Request

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

Columns = list[list[object]]
# A formula's column, and the result that is stored with it.
_formulas = re.compile(
    rb'<c r="([A-Z]+)\d+"[^>]*><f\b(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v>([^<]*))?'
).findall


def _inspect(path: str) -> tuple[bool, dict[str, set[int]]]:
    """Whether cells may be merged, and each sheet's columns of formulas that were never calculated.

    Their writer stores 0 or nothing, and asks Excel to calculate on loading. Reading each part of
    the archive also tests its checksum, which the reader of the cells does not.
    """
    if not zipfile.is_zipfile(path):
        return True, {}
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"Bad CRC-32 for file {damaged!r}")
            return "content.xml" not in archive.namelist(), {}
        book, has_merges, unknown = archive.read("xl/workbook.xml"), False, {}
        for name in archive.namelist():
            has_merges |= b"mergeCell" in (part := archive.read(name))
            found = _formulas(part) if b'fullCalcOnLoad="1"' in book and b"</f>" in part else []
            letters = {x for x, _ in found} - {x for x, value in found if value not in (b"", b"0")}
            numbers = {sum((x - 64) * 26**j for j, x in enumerate(y[::-1])) - 1 for y in letters}
            unknown[name.rpartition("/")[2]] = numbers
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    parts = {link.get("Id"): link.get("Target", "").rpartition("/")[2] for link in links}
    return has_merges, {
        sheet.get("name", ""): unknown.get(parts.get(link, ""), set())
        for sheet in ElementTree.fromstring(book).iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _columns(book: CalamineWorkbook, name: str, has_merges: bool) -> Columns:
    """From A1 on. A merged cell holds for all its rows."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    if sheet.start is None:
        return []
    # One list, since a list for each row would keep the garbage collector busy.
    cells: list[object] = [
        *chain.from_iterable(sheet.iter_rows(preserve_errors=True, empty_as_none=True))
    ]
    columns = [cells[j :: sheet.width] for j in range(sheet.width)]
    columns[:0] = [[None] * len(columns[0]) for _ in range(sheet.start[1])]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for column in columns[left : left + 1]:
            column[top : bottom + 1] = column[top : top + 1] * len(column[top : bottom + 1])
    return columns


def _is_comment(row: Sequence[object], file: File) -> bool:
    first = next((cell for cell in row if cell is not None), None)
    return isinstance(first, str) and first.lstrip().startswith(file.comment or ())


def _sheet(
    book: CalamineWorkbook, has_merges: bool, file: File, request: Request
) -> tuple[str, Columns, Header]:
    """The one visible sheet that has rows and the columns asked for, and its header."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    if file.sheet is not None and file.sheet not in book.sheet_names:
        raise InputError(f"there is no sheet {file.sheet!r}; there are {listing(book.sheet_names)}")
    shown = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    visible, found = [x.name for x in book.sheets_metadata if (x.typ, x.visible) == shown], []
    for name in visible if file.sheet is None else [file.sheet]:
        columns, count = _columns(book, name, has_merges), (file.header or 0) + file.skip
        top = enumerate(islice(zip(*columns, strict=True), count + SAMPLE_ROWS), 1)
        rows = [Row(n, list(map(spelled, row)), _is_comment(row, file)) for n, row in top]
        if any(any(row.cells) for row in rows[max((file.header or 0) - 1, 0) :]):
            found.append((name, columns, find_header(rows, request.hints(), file)))
    fitting = [sheet for sheet in found if sheet[2].has_hints]
    if not fitting and request.kind != "label":  # A sheet of notes has no numbers.
        fitting = [sheet for sheet in found if any(map(is_number, chain(*sheet[2].sample)))]
    if not (fitting := fitting or found):
        raise InputError("there are no rows")
    if len(fitting) > 1:
        names = listing(name for name, _, _ in fitting)
        raise InputError(f"say which of the sheets {names} to read, with --sheet or File(sheet=)")
    return fitting[0]


def read_workbook(path: str, file: File, request: Request) -> Iterator[TextTable]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook, CellError
    except ImportError:
        raise InputError("reading a workbook needs the 'excel' extra of suffstat") from None
    try:
        has_merges, uncalculated = _inspect(path)
        with open(path, "rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        sheet, columns, header = _sheet(book, has_merges, file, request)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise InputError(f"this is not a readable workbook: {error}") from None
    names, start = header.checked().names, header.last_line
    columns = [column[start:] for column in columns]
    is_filled, says_total = np.zeros((2, len(columns[0])), bool)
    for column in columns:
        if CellError in (kinds := set(map(type, column))):
            column[:] = [x.value if isinstance(x, CellError) else x for x in column]
        if kinds == {float}:
            is_filled[:] = True
            continue
        texts = pl.Series(
            [x if type(x) is str else "0" * (x is not None) for x in column], dtype=pl.String
        )
        is_filled |= (texts.str.strip_chars() != "").to_numpy()
        says_total |= texts.str.contains(SAYS_TOTAL).to_numpy()
    if len(names) == 1:  # In one column, an empty row between values is a gap.
        is_filled = np.logical_or.accumulate(is_filled[::-1])[::-1].copy()
    if file.comment:
        is_filled &= np.array(
            [not _is_comment(row, file) for row in zip(*columns, strict=True)], bool
        )
    if len(rows := np.flatnonzero(is_filled)) < len(is_filled):
        columns = [[column[row] for row in rows] for column in columns]
    sample = list(zip(*(column[:SAMPLE_ROWS] for column in columns), strict=True))
    totals, line = np.flatnonzero(says_total[rows]), (rows + start + 1).item
    reader = ColumnReader(
        file, request, names, sample, has_totals=len(totals) > 0 and not request.keep
    )
    used, named = reader.names.used(request.kind), dict(zip(reader.header, columns, strict=True))
    if unknown := [
        x for j, x in enumerate(names) if x in used and j in uncalculated.get(sheet, ())
    ]:
        raise InputError(
            f"the formulas in {listing(unknown)} were never calculated; "
            "open the workbook in a spreadsheet program, and save it again"
        )
    wanted = {x: reader.column_of(x, named[x], line) for x in reader.wanted or reader.header[:1]}
    return reader.tables([Part(wanted, line, 0, lambda _: totals)])
