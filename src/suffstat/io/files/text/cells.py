"""Cells of text, read as the numbers and labels that they spell."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import CellError
from suffstat.io.files.text.header import is_number
from suffstat.io.request import Kind
from suffstat.keys.codes import encode
from suffstat.keys.matching import one_spelling, typed_if_all
from suffstat.runtime.limits import EXACT_INTEGERS, TOO_LONG

_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "<NA>"]
_NUMBER_GAPS = [*{gap.lower() for gap in _GAPS}, "none", "\\n"]
_TRUTHS = dict.fromkeys(["true", "yes", "t", "y"], "1")
_TRUTHS |= dict.fromkeys(["false", "no", "f", "n"], "0")
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "[ '’\u00a0\u202f]"


def _grouped(mark: str) -> str:
    """The pattern of a whole number with `mark` between its thousands."""
    return rf"^[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"


_spaced_thousands = re.compile(_grouped(_SPACERS) + "(?![0-9])").sub


def numeric_columns(header: Sequence[str], rows: list[list[str]], kind: Kind) -> list[str]:
    """Those with a number among the first rows and at most half text: a typo must be an error."""

    def numeric(position: int) -> bool:
        cells = [cell for row in rows if (cell := row[position].lower()) not in _NUMBER_GAPS]
        truths = _TRUTHS if kind == "truth" else ()
        cells = [_spaced_thousands("0", cell) for cell in cells]
        return 2 * sum(bool(is_number(cell)) or cell in truths for cell in cells) >= len(cells)

    return [name for position, name in enumerate(header) if numeric(position)]


def are_short(values: Array) -> bool:
    """Whether no value can be an integer that parsing has rounded."""
    low, high = (end.reduce(values, axis=None, initial=0.0) for end in (np.fmin, np.fmax))
    return bool(max(-low, high) < EXACT_INTEGERS)


def _spell_gaps(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in(_NUMBER_GAPS)


def _cast(cells: pl.Series, mark: str | None) -> pl.Series:
    if mark == ",":  # A cell that has a point already is spoiled.
        cells = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def plain_floats(cells: pl.Series, mark: str | None) -> Array | None:
    """Their values, if all are gaps or numbers as a program writes them."""
    parsed = _cast(cells, mark)
    if parsed.null_count() > cells.null_count():
        unread = cells.filter(parsed.is_null())
        if not _spell_gaps(unread.unique()).all():
            return None
    values = parsed.to_numpy()
    return values if are_short(values) else None


def has_point(cells: pl.Series) -> bool:
    return bool(cells.str.contains(".", literal=True).any())


def plain_truths(cells: pl.Series) -> Array | None:
    """Their values, if all are gaps or say yes or no."""
    codes = encode(cells)
    words = [(label or "").lower() for label in codes.labels[: len(_TRUTHS) + 1]]
    if len(words) < len(codes.labels) or not {*_TRUTHS, *_NUMBER_GAPS}.issuperset(words):
        return None
    return np.array([float(_TRUTHS.get(word, "nan")) for word in words]).take(codes.ids)


def row_by_row(columns: Sequence[pl.Series]) -> pl.Series:
    """The cells of some columns, in the order that `Numbers` takes them."""
    if not columns:
        return pl.Series(dtype=pl.String)
    order = np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1).T.ravel()
    return pl.concat([column.alias("") for column in columns]).gather(order)


def _fault(cell: str) -> str:
    shown = repr(cell if len(cell) <= 40 else cell[:40] + "...")
    if is_number(cell):
        return f"{shown} leaves the decimal mark in doubt; name it with --decimal or File(decimal=)"
    return f"{shown} is not a number"


class Numbers:
    """Reads the numbers of one file, and settles on the way which mark is its decimal point."""

    def __init__(self, decimal: str | None, presume_point: bool = True) -> None:
        self.mark = decimal  # None until it is settled.
        self._presume_point = presume_point
        self._has_thousands = decimal is not None

    @property
    def guess(self) -> str | None:
        """The mark, or the one that is presumed until a cell shows otherwise."""
        return self.mark or ("." if self._presume_point else None)

    def note_point(self) -> None:
        """Once a point has been read as the decimal mark, the rest of the file must agree."""
        self.mark = self.mark or "."

    def learn(self, cells: pl.Series) -> None:
        """1,5 and 1.234,5 show what a comma is; 1,234 does not."""
        for mark, other in _OTHER_MARK.items():
            marked = cells.filter(cells.str.contains(mark, literal=True))
            if self._has_thousands or marked.is_empty():
                continue
            both = marked.str.contains(_grouped(f"[{other}]") + f"[{mark}][0-9]+$").any()
            whole = f"(?:^[-+]?[0-9]*|{_grouped(_SPACERS)})"
            fraction = marked.str.contains(f"{whole}[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?$")
            telling = both or (fraction & ~marked.str.contains(_grouped(f"[{mark}]") + "$")).any()
            if self.mark is None and telling:
                self.mark = mark
            self._has_thousands |= bool(both) and self.mark == mark

    def _parse(self, cells: pl.Series) -> pl.Series:
        decimal = self.mark or "."
        spacer = f"(?:{_SPACERS}|[{_OTHER_MARK[decimal]}])" if self._has_thousands else _SPACERS
        grouped = cells.str.contains(_grouped(spacer) + f"(?:[{decimal}][0-9]*)?$")
        if grouped.any():
            cells = cells.str.replace_all(spacer, "").zip_with(grouped, cells)
        values = _cast(cells, decimal)
        if self.guess is None:
            return values.set(cells.str.contains(_grouped("[.]") + "$"), None)
        return values

    def _closely(self, cells: pl.Series, truths: Array | None) -> Array:
        codes = encode(cells)  # Each spelling is looked at once.
        texts = codes.labels.str.strip_chars().str.replace("−", "-", literal=True)
        spelled = texts if truths is None else texts.str.to_lowercase().replace(_TRUTHS)
        self.learn(spelled)
        values = self._parse(spelled)

        def refuse(marked: pl.Series, problem: Callable[[str], str], where: Array = True) -> None:
            if marked.any():
                for at in np.flatnonzero(marked.fill_null(False).to_numpy()[codes.ids] & where):
                    raise CellError(problem(texts[int(codes.ids[at])]), int(at))

        refuse(values.is_null() & ~_spell_gaps(texts), _fault)
        if truths is not None:
            refuse(texts.str.to_lowercase().is_in([*_TRUTHS]), _fault, ~truths)
        is_long = values.abs() >= EXACT_INTEGERS
        refuse(is_long & texts.str.contains("^[-+]?[0-9]+$"), lambda _: TOO_LONG)
        return values.to_numpy()[codes.ids]

    def read(self, cells: pl.Series, truths: Array | None) -> Array:
        """Their values, with NaN for a gap. Only the cells marked in `truths` may say yes or no."""
        values = plain_floats(cells, self.guess) if self.guess else None
        values = self._closely(cells, truths) if values is None else values
        if self.mark is None and has_point(cells):
            self.note_point()
        return values


def cleaned(labels: pl.Series, are_keys: bool) -> pl.Series:
    """A key spelled NA is a key (it may be Namibia); a category spelled so is a gap."""
    if are_keys and labels.str.contains("^[!-&(-~](?:[ -~]*[!-~])?$").all():
        return typed_if_all(labels + "")  # A copy: they point into the file's text, rows and all.
    labels = labels.str.replace(r"^'(\s*[=+\-@])", "$1")  # The guard against formulas.
    labels = labels.str.strip_chars().str.normalize("NFC")
    return typed_if_all(one_spelling(labels.set(labels.is_in([""] if are_keys else _GAPS), None)))
