"""Cells of text, read as the numbers and labels that they spell."""

from collections.abc import Callable, Sequence

import narwhals as nw
import polars as pl

from suffstat.errors import InputError
from suffstat.io.request import Name, Names, Request
from suffstat.io.tables import FrameTable
from suffstat.numerics.arrays import EXACT_INTEGERS, TOO_LONG
from suffstat.summaries.keys import integers_if_all

GAPS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "<NA>"]
_NUMBER_GAPS = [*{gap.lower() for gap in GAPS}, "none", "\\n"]
_TRUTHS = {"true": "1", "yes": "1", "t": "1", "y": "1", "false": "0", "no": "0", "f": "0", "n": "0"}
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "[ '’\u00a0\u202f]"


def _grouped(mark: str) -> str:
    """The pattern of a whole number with `mark` between its thousands."""
    return rf"^[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"


class Numbers:
    """Reads the numbers of one file, and settles on the way which mark is its decimal point."""

    def __init__(self, decimal: str | None, presume_point: bool = True) -> None:
        self.decimal = decimal
        self._presume_point = presume_point
        self._has_thousands = decimal is not None

    @property
    def plain(self) -> bool:
        """Whether a cell such as 1.234 is known to be a little over one."""
        return self.decimal == "." or (self.decimal is None and self._presume_point)

    def note_points(self, values: Sequence[pl.Series]) -> None:
        """Fractions read with a point settle the mark, so that a later 1,5 cannot change it."""
        if self.decimal is None and any(
            (x.fill_nan(0) != x.fill_nan(0).floor()).any() for x in values
        ):
            self.decimal = "."

    def _learn(self, cells: pl.Series) -> None:
        """1,5 and 1.234,5 show what a comma is; 1,234 does not."""
        for mark, other in _OTHER_MARK.items():
            marked = cells.filter(cells.str.contains(mark, literal=True))
            both = marked.str.contains(_grouped(f"[{other}]") + f"[{mark}][0-9]+$").any()
            fraction = marked.str.contains(rf"^[-+]?[0-9]*[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?$")
            telling = both or (fraction & ~marked.str.contains(_grouped(f"[{mark}]") + "$")).any()
            if self.decimal is None and telling:
                self.decimal = mark
            self._has_thousands |= bool(both) and self.decimal == mark

    def _parse(self, cells: pl.Series) -> pl.Series:
        if self.decimal is None:
            values = cells.cast(pl.Float64, strict=False)
            return (
                values
                if self.plain
                else values.set(cells.str.contains(_grouped("[.]") + "$"), None)
            )
        other = _OTHER_MARK[self.decimal]
        spacer = f"(?:{_SPACERS}|[{other}])" if self._has_thousands else _SPACERS
        grouped = cells.str.contains(_grouped(spacer) + f"(?:[{self.decimal}][0-9]*)?$")
        if grouped.any():
            cells = cells.str.replace_all(spacer, "").zip_with(grouped, cells)
        if self.decimal == ",":
            cells = cells.str.replace_many([".", ","], ["!", "."])
        return cells.cast(pl.Float64, strict=False)

    def read(
        self, columns: Sequence[pl.Series], truths: Sequence[Name], place: Callable[[int], str]
    ) -> list[pl.Series]:
        """Columns of text as floats. A cell that is neither a number nor a gap is an error."""
        quick = [column.cast(pl.Float64, strict=False) for column in columns]
        if self.plain and all(map(_all_read, quick, columns)):
            self.note_points(quick)
            return quick
        texts = [column.str.strip_chars().str.replace("−", "-", literal=True) for column in columns]
        texts = [t.str.to_lowercase().replace(_TRUTHS) if t.name in truths else t for t in texts]
        if texts and not self._has_thousands:
            self._learn(pl.concat(texts))
        values = [self._parse(text) for text in texts]
        self.note_points(values)
        for text, column in zip(texts, values, strict=True):
            unread = column.is_null() & text.is_not_null()
            for row in unread.arg_true().filter(
                ~text.filter(unread).str.to_lowercase().is_in(_NUMBER_GAPS)
            ):
                raise InputError(f"{place(row)}, column {text.name!r}: {_fault(text[row])}")
            for row in (column.abs().fill_nan(0) >= EXACT_INTEGERS).arg_true():
                if (
                    text[row].lstrip("+-").isdecimal()
                    and abs(int(text[row][:400])) > EXACT_INTEGERS
                ):
                    raise InputError(f"{place(row)}, column {text.name!r}: {TOO_LONG}")
        return values


def is_short(values: pl.Series) -> bool:
    """Whether no value can be an integer that parsing has rounded."""
    return not values.abs().fill_nan(0).ge(EXACT_INTEGERS).any()


def _all_read(values: pl.Series, text: pl.Series) -> bool:
    return values.null_count() == text.null_count() and is_short(values)


def _fault(cell: str) -> str:
    shown = repr(cell if len(cell) <= 40 else cell[:40] + "...")
    if cell.lstrip("+-").replace(",", "").replace(".", "").isdecimal():
        return f"{shown} leaves the decimal mark in doubt; name it with --decimal or File(decimal=)"
    return f"{shown} is not a number"


class TextTable(FrameTable):
    """A piece of a file whose labels were read as text."""

    def __init__(
        self,
        frame: pl.DataFrame,
        request: Request,
        names: Names,
        place: Callable[[int], str],
        kept: pl.DataFrame | None = None,
    ) -> None:
        super().__init__(nw.from_native(frame), request.kind, names)
        self._place, self._kept = place, kept

    def place(self, row: int, before: int) -> str:
        return self._place(row)

    def original(self, rows: slice) -> pl.DataFrame:
        return super().original(rows) if self._kept is None else self._kept[rows]

    def cleaned(self, labels: pl.Series, are_keys: bool) -> pl.Series:
        """A key spelled NA is a key (it may be Namibia); a category spelled so is a gap."""
        if labels.dtype != pl.String:
            return labels
        labels = labels.str.strip_chars().str.normalize("NFC")
        return integers_if_all(labels.set(labels.is_in([""] if are_keys else GAPS), None))
