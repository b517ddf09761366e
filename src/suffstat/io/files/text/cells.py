"""Cells of text, read as the numbers and labels that they spell."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, filterfalse

import numpy as np
import polars as pl

from suffstat.errors import CellError
from suffstat.io.files.file import File
from suffstat.io.files.fill_values import ends
from suffstat.keys.codes import encode
from suffstat.keys.matching import one_spelling, typed_if_all
from suffstat.runtime.limits import EXACT_INTEGERS, TOO_LONG

GAPS = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "<NA>"]
_NUMBER_GAPS = [*{gap.lower() for gap in GAPS}, "", "none", "\\n"]
_TRUTHS = dict.fromkeys(["true", "yes", "t", "y"], "1")
_TRUTHS |= dict.fromkeys(["false", "no", "f", "n"], "0")
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "[ '’\u00a0\u202f]"
_UNIT = "[$€£¥₹%]"


def _grouped(mark: str) -> str:
    """The pattern of a whole number with `mark` between its thousands."""
    return rf"[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"


_IN_DOUBT = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_NO_DATE = r"(?![0-9]+\.[0-9]{1,2}\.)"  # 01.02.2024, and the version 1.2.3.
_DIGITS = rf"[-+−]?{_NO_DATE}[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?"
_NUMBER = rf"(?:{_grouped(_SPACERS)}(?:[.,][0-9]+)?|{_DIGITS})"
is_number = re.compile(rf"[-+−]?{_UNIT}\s?{_NUMBER}|{_NUMBER}(?:\s?{_UNIT})?").fullmatch
_is_well_formed = re.compile(rf"(?:[-+]?[0-9]+|{_grouped('[., ]')})(?:[.,][0-9]+)?").fullmatch
_has_plain_fraction = re.compile(r"(?:^|;)-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})(?:;|$)").search
# 12 cm, <0.5, (3.75) and 3.75-, which people would call numbers.
_is_nearly_number = re.compile(
    rf"[(<>~]?[-+]?{_NO_DATE}\d[\d.,]*(?: [^\d\s]{{1,5}}|[-)])?"
).fullmatch


def is_short(numbers: pl.Series) -> bool:
    """Whether no value can be an integer that parsing has rounded."""
    return not any(abs(end) >= EXACT_INTEGERS for end in ends(numbers))


def _cast(cells: pl.Series, mark: str | None) -> pl.Series:
    if mark == ",":  # A cell that has a point already is spoiled.
        cells = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _without_units(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars().str.replace("−", "-", literal=True)
    return cells.str.replace(rf"^([-+]?){_UNIT}\s?|\s?{_UNIT}$", "$1")


def _shown(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:40] + "...")


def _fault(cell: str) -> str:
    if is_number(cell):
        advice = "leaves the decimal mark in doubt; name it with --decimal or File(decimal=)"
        return f"{_shown(cell)} {advice}"
    return f"{_shown(cell)} is not a number; if it marks a gap, name it with --gaps or File(gaps=)"


class Numbers:
    """Reads the numbers of one file, and settles on the way which mark is its decimal point."""

    def __init__(self, file: File, presume_point: bool) -> None:
        self.mark: str | None = file.decimal  # None until it is settled.
        self._presume_point = presume_point
        self._is_shown = False  # Whether a cell has shown the mark, which then is no presumption.
        self._has_thousands = file.decimal is not None
        self._gaps = [*_NUMBER_GAPS, *(str(gap).strip().lower() for gap in file.gaps or ())]
        self.units: dict[str, str] = {}  # Of each column: a currency, "%" or "".

    def filled(self, cells: Sequence[str]) -> list[str]:
        return [cell for cell in cells if cell.lower() not in self._gaps]

    def are_numbers(self, cells: Sequence[str], truths: bool) -> bool:
        """Whether at most half are text: a typo must be an error, not a reason to skip a column."""
        cells = self.filled(cells)
        count = sum(bool(is_number(x)) or (truths and x.lower() in _TRUTHS) for x in cells)
        others = {*filterfalse(is_number, cells)}
        if count and len(others) == 1 and not any(map(str.isalnum, others.pop())):
            return True  # So must "?" or "-" be, however many gaps it marks.
        return 2 * count >= len(cells)

    def are_nearly_numbers(self, cells: Sequence[str]) -> bool:
        cells = self.filled(cells)
        return 3 * sum(bool(_is_nearly_number(cell)) for cell in cells) >= len(cells)

    def _learn(self, cells: pl.Series) -> None:
        """1,5 and 1.234,5 and 1.000.000 show what a comma is; 1,234 does not."""
        marks = {}
        cells = cells.filter(cells.str.contains("[.,]") & ~cells.str.contains(_IN_DOUBT))
        for mark, other in _OTHER_MARK.items() if len(cells) else ():
            both = f"^{_grouped(f'[{other}]')}(?:[{mark}][0-9]+|[{other}][0-9]{{3}})$"
            fraction = f"^(?:[-+]?[0-9]*|{_grouped(_SPACERS)})[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?$"
            if (thousands := cells.str.contains(both).any()) or cells.str.contains(fraction).any():
                marks[mark] = thousands
        if len(marks) == 1 and self.mark in (None, *marks):
            ((self.mark, thousands),) = marks.items()
            self._is_shown, self._has_thousands = True, self._has_thousands or thousands

    def survey(self, used: dict[str, Sequence[str]], others: list[Sequence[str]]) -> None:
        """Learn the mark and the units from the first rows. In doubt, any column is evidence."""
        for name, column in used.items():
            if text := "".join(numbers := list(filter(is_number, column[:20]))):
                unit, count = (Counter(re.findall(_UNIT, text)).most_common(1) or [("", 0)])[0]
                self.units[name] = unit if 2 * count >= len(numbers) else ""
        some = list(chain(*[*used.values()][:50]))
        if self.mark is None and _has_plain_fraction(text := ";".join(some)) and "," not in text:
            self.mark, self._is_shown = ".", True  # The usual case, without calls of Polars.
        if self.mark is None:
            cells = _without_units(pl.Series(some, dtype=pl.String))
            self._learn(cells)
            if self.mark is None and cells.str.contains(_IN_DOUBT).any():
                bare = ([re.sub(rf"\s?{_UNIT}\s?", "", x) for x in self.filled(y)] for y in others)
                numeric = (column for column in bare if all(map(_is_well_formed, column)))
                self._learn(pl.Series(list(chain(*numeric)), dtype=pl.String))

    def parse(self, cells: pl.Series) -> pl.Series:
        """Null where a cell is no number, or is in doubt."""
        bare, decimal = _without_units(cells), self.mark or "."
        # Beside 2,5 in its own column, 1.234 may be a slip; in a column of counts it is not.
        is_whole = self._is_shown and not bare.str.contains(decimal, literal=True).any()
        thousands = self._has_thousands or is_whole
        spacer = f"(?:{_SPACERS}|[{_OTHER_MARK[decimal]}])" if thousands else _SPACERS
        if (grouped := bare.str.contains(f"^{_grouped(spacer)}(?:[{decimal}][0-9]*)?$")).any():
            bare = bare.str.replace_all(spacer, "").zip_with(grouped, bare)
        if (percent := cells.str.contains("%", literal=True)).any():
            bare = (bare + "e-2").zip_with(percent, bare)  # Dividing would round a second time.
        values = _cast(bare, decimal)
        is_presumed = self.mark or self._presume_point
        return values if is_presumed else values.set(bare.str.contains(_IN_DOUBT), None)

    def _closely(self, name: str, cells: pl.Series, truths: bool) -> pl.Series:
        codes = encode(cells)  # Each spelling is looked at once.
        texts = codes.labels.str.strip_chars()
        lowered = texts.str.to_lowercase()
        spelled = (lowered.replace(_TRUTHS) if truths else texts).set(
            lowered.is_in(self._gaps), None
        )
        self._learn(_without_units(spelled))
        values = self.parse(spelled)
        self._note_point(spelled)

        def refuse(marked: pl.Series, problem: Callable[[str], str]) -> None:
            if marked.any():
                row = int(np.argmax(marked.fill_null(False).to_numpy()[codes.ids]))
                raise CellError(problem(texts[int(codes.ids[row])]), row, name)

        refuse(values.is_null() & spelled.is_not_null(), _fault)
        is_long = values.abs() >= EXACT_INTEGERS
        refuse(is_long & ~texts.str.contains("(?i)[en]|[.,][0-9]{1,2}$"), lambda _: TOO_LONG)
        units = spelled.str.extract(f"({_UNIT})").fill_null("").set(values.fill_null(0) == 0, None)
        if units.count():
            unit = self.units.setdefault(name, units.drop_nulls()[0])
            unlike = ~units.is_in([unit] if unit == "%" else [unit, ""])
            refuse(unlike, lambda cell: f"{_shown(cell)} is not in the unit of the other cells")
        return values.gather(codes.ids)

    def _plainly(self, cells: pl.Series) -> pl.Series | None:
        """Their values, if all are gaps or numbers as a program writes them."""
        if not self.mark and not self._presume_point:
            return None
        if _cast(start := cells[:100], self.mark).count() * 2 < start.count():
            return None
        values = _cast(cells, self.mark)
        if values.count() < cells.count():
            unread = cells.filter(values.is_null()).unique()
            if not unread.str.to_lowercase().is_in(self._gaps).all():
                return None
        if self.mark is None:
            self._note_point(cells.filter(values.is_not_null()))
        return values if is_short(values) else None

    def _note_point(self, cells: pl.Series) -> None:
        """Once a point has been read as the decimal mark, the rest of the file must agree."""
        if self.mark is None and cells.str.contains(".", literal=True).any():
            self._learn(cells)
            self.mark = "."

    def read(self, name: str, cells: pl.Series, truths: bool) -> pl.Series:
        """A column's values, with null for a gap. With `truths`, cells may say yes or no."""
        values = None if self.units.get(name) == "%" else self._plainly(cells)
        return self._closely(name, cells, truths) if values is None else values


def cleaned(labels: pl.Series, gaps: list[str]) -> pl.Series:
    """Distinct labels, trimmed and typed, with null for the empty one and for these spellings."""
    if not gaps and labels.str.contains("^[!-&(-~](?:[ -~]*[!-~])?$").all():
        return typed_if_all(labels + "")  # A copy, or they would keep their whole column alive.
    labels = labels.str.replace(r"^'(\s*[=+\-@])", "$1")  # The guard against formulas.
    labels = labels.str.strip_chars().str.normalize("NFC")
    return typed_if_all(one_spelling(labels.set(labels.is_in(["", *gaps]), None)))
