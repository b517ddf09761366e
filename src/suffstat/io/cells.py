"""Cells of text, read as the numbers and labels that they spell."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import polars as pl

from suffstat.errors import InputError
from suffstat.io.file import File
from suffstat.io.header import is_number
from suffstat.io.request import Kind, Names, Request
from suffstat.io.tables import FrameTable
from suffstat.numerics.limits import EXACT_INTEGERS, TOO_LONG
from suffstat.summaries.keys import typed_if_all

Place = Callable[[int], str]  # A row's line, for a message.

GAPS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "<NA>"]
_NUMBER_GAPS = [*{gap.lower() for gap in GAPS}, "none", "\\n"]
_TRUTHS = dict.fromkeys(["true", "yes", "t", "y"], "1") | dict.fromkeys(
    ["false", "no", "f", "n"], "0"
)
_says_total = re.compile(r"\b(totals?|totale|sum|summe|gesamt|somme)\b|合計|合计", re.I).search
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "[ '’\u00a0\u202f]"


def numeric_columns(header: Sequence[str], rows: list[list[str]], kind: Kind) -> list[str]:
    """Those with a number among the first rows and at most half text: a typo must be an error."""

    def numeric(position: int) -> bool:
        cells = [cell for row in rows if (cell := row[position].lower()) not in _NUMBER_GAPS]
        truths = _TRUTHS if kind == "truth" else ()
        return 2 * sum(bool(is_number(cell)) or cell in truths for cell in cells) >= len(cells)

    return [name for position, name in enumerate(header) if numeric(position)]


def _grouped(mark: str) -> str:
    """The pattern of a whole number with `mark` between its thousands."""
    return rf"^[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"


def _is_short(values: pl.Series) -> bool:
    """Whether no value can be an integer that parsing has rounded."""
    ends: tuple[Any, Any] = values.min(), values.max()
    return not any(abs(end or 0) >= EXACT_INTEGERS for end in ends)


def _with_points(cells: pl.Series) -> pl.Series:
    """Decimal commas as points. A cell that has a point already is spoiled."""
    return cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)


def _fault(cell: str) -> str:
    shown = repr(cell if len(cell) <= 40 else cell[:40] + "...")
    if is_number(cell):
        return f"{shown} leaves the decimal mark in doubt; name it with --decimal or File(decimal=)"
    return f"{shown} is not a number"


class Numbers:
    """Reads the numbers of one file, and settles on the way which mark is its decimal point."""

    def __init__(self, decimal: str | None, presume_point: bool = True) -> None:
        self._decimal = decimal
        self._presume_point = presume_point
        self._has_thousands = decimal is not None

    @property
    def mark(self) -> str | None:
        """The decimal mark, if it is known or can be presumed."""
        return self._decimal or ("." if self._presume_point else None)

    def accepts(self, values: Sequence[pl.Series]) -> bool:
        """Whether floats that Polars parsed can stand. Fractions settle the mark for good."""
        if self.mark is None or not all(map(_is_short, values)):
            return False
        self._note_fractions(values)
        return True

    def _note_fractions(self, values: Sequence[pl.Series]) -> None:
        if self._decimal is None and any((x != x.floor()).any() for x in values):
            self._decimal = "."

    def _learn(self, cells: pl.Series) -> None:
        """1,5 and 1.234,5 show what a comma is; 1,234 does not."""
        for mark, other in _OTHER_MARK.items():
            marked = cells.filter(cells.str.contains(mark, literal=True))
            both = marked.str.contains(_grouped(f"[{other}]") + f"[{mark}][0-9]+$").any()
            fraction = marked.str.contains(rf"^[-+]?[0-9]*[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?$")
            telling = both or (fraction & ~marked.str.contains(_grouped(f"[{mark}]") + "$")).any()
            if self._decimal is None and telling:
                self._decimal = mark
            self._has_thousands |= bool(both) and self._decimal == mark

    def _parse(self, cells: pl.Series) -> pl.Series:
        decimal = self._decimal or "."
        spacer = f"(?:{_SPACERS}|[{_OTHER_MARK[decimal]}])" if self._has_thousands else _SPACERS
        grouped = cells.str.contains(_grouped(spacer) + f"(?:[{decimal}][0-9]*)?$")
        if grouped.any():
            cells = cells.str.replace_all(spacer, "").zip_with(grouped, cells)
        if decimal == ",":
            cells = _with_points(cells)
        values = cells.cast(pl.Float64, strict=False)
        if self.mark is None:
            return values.set(cells.str.contains(_grouped("[.]") + "$"), None)
        return values

    def read(self, frame: pl.DataFrame, kind: Kind, names: Names, place: Place) -> pl.DataFrame:
        """With floats in place of text where `names` need numbers. Other text there is an error."""
        if both := set(names.labels(kind)) & set(names.numbers(kind)):
            raise InputError(f"the column {both.pop()!r} cannot be both a label and a number")
        wanted = [str(name) for name in dict.fromkeys(names.numbers(kind))]
        texts = [frame.get_column(name).alias("") for name in wanted]
        if texts and self._decimal is None:
            self._learn(pl.concat([text.head(1000) for text in texts]))
        spelled = texts if self._decimal != "," else [_with_points(text) for text in texts]
        values = [text.cast(pl.Float64, strict=False) for text in spelled]
        all_read = [x.null_count() for x in values] == [x.null_count() for x in texts]
        if not texts or (all_read and self.accepts(values)):
            return pl.DataFrame(frame.to_dict() | dict(zip(wanted, values, strict=True)))
        texts = [text.str.strip_chars().str.replace("−", "-", literal=True) for text in texts]
        if kind == "truth":
            texts[0] = texts[0].str.to_lowercase().replace(_TRUTHS)
        if not self._has_thousands:
            self._learn(pl.concat(texts))
        values = [self._parse(text) for text in texts]
        for name, text, column in zip(wanted, texts, values, strict=True):
            unread = (column.is_null() & text.is_not_null()).arg_true()
            for row in unread.filter(~text.gather(unread).str.to_lowercase().is_in(_NUMBER_GAPS)):
                raise InputError(f"{place(row)}, column {name!r}: {_fault(text[row])}")
            whole = text.str.contains("^[-+]?[0-9]+$") if not _is_short(column) else False
            for row in (column.abs().ge(EXACT_INTEGERS) & whole).arg_true():
                raise InputError(f"{place(row)}, column {name!r}: {TOO_LONG}")
        self._note_fractions(values)
        return pl.DataFrame(frame.to_dict() | dict(zip(wanted, values, strict=True)))


class TextTable(FrameTable):
    """A piece of a file whose labels were read as text."""

    def __init__(
        self, frame: pl.DataFrame, request: Request, names: Names, file: File, place: Place
    ) -> None:
        super().__init__(nw.from_native(frame), request.kind, names)
        self.locate = lambda row: f"{file}, {place(row)}"

    def cleaned(self, labels: pl.Series, are_keys: bool) -> pl.Series:
        """A key spelled NA is a key (it may be Namibia); a category spelled so is a gap."""
        if are_keys and labels.str.contains("^[!-&(-~](?:[ -~]*[!-~])?$").all():
            return typed_if_all(labels)
        labels = labels.str.replace(r"^'(\s*[=+\-@])", "$1")  # The guard against formulas.
        labels = labels.str.strip_chars().str.normalize("NFC")
        return typed_if_all(labels.set(labels.is_in([""] if are_keys else GAPS), None))


class Totals:
    """Notices a spreadsheet's last row of totals, which would pass for one huge observation."""

    def __init__(self, request: Request, names: Names) -> None:
        self._column = None if request.keep else next(iter(names.numbers(request.kind)), None)
        self._sum, self._last, self._place = 0.0, math.nan, ""

    def add(self, frame: pl.DataFrame, last_row: str, place: Place) -> None:
        if self._column is not None and len(frame):
            values = frame.get_column(str(self._column))
            self._sum += float(values.sum())
            self._last = math.nan
            if _says_total(last_row) and values[-1] is not None:
                self._last, self._place = values[-1], place(len(frame) - 1)

    def check(self) -> None:
        if self._last and math.isclose(2 * self._last, self._sum, rel_tol=1e-3):
            raise InputError(f"{self._place}: this row holds the totals of those above; remove it")
