"""A path, with the options that settle how to read it."""

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, Literal, Self

from suffstat.errors import InputError
from suffstat.io.files.paths import files_of, format_of

STANDARD_INPUT = "-"
_NOT_GIVEN: Any = ...
_DEFAULTS = {"encoding": "utf-8", "skip": 0, "quote": '"'}
_DEFAULTS |= dict.fromkeys(["delimiter", "decimal", "header", "sheet", "gaps", "comment"])


@dataclass(frozen=True)
class File:
    """A file, folder or glob that needs options. Where none is needed, pass the path as data.

    A model remembers the options, and applies those that a later call does not give.

    encoding: of text that is not UTF-8, such as "cp932" or "utf-16".
    delimiter: the mark between cells; " " for runs of spaces. None finds it.
    decimal: the mark before fractions, "." or ",". None finds it.
    header: the line that holds the column names, counted from 1; 0 if there is none. None finds it.
    sheet: the name of a workbook's sheet. None finds it.
    gaps: the spellings and numbers that mean a missing value, such as ["?", -999.99].
    comment: what starts a line that is to be ignored, such as "#".
    skip: how many lines under the header to ignore, such as a row of units.
    quote: the mark around a cell that holds delimiters, '"' unless given; None if there is none.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    encoding: str = _NOT_GIVEN
    delimiter: str | None = _NOT_GIVEN
    decimal: Literal[".", ","] | None = _NOT_GIVEN
    header: int | None = _NOT_GIVEN
    sheet: str | None = _NOT_GIVEN
    gaps: Sequence[str | float] | None = _NOT_GIVEN
    comment: str | None = _NOT_GIVEN
    skip: int = _NOT_GIVEN
    quote: str | None = _NOT_GIVEN
    # The columns that its folders' names give it, as in arm=A/part-0.parquet.
    partition: dict[str, str | None] = field(init=False, repr=False, compare=False)
    _options: dict[str, Any] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        given = {x: value for x in _DEFAULTS if (value := getattr(self, x)) is not _NOT_GIVEN}
        if (gaps := given.get("gaps")) is not None:
            gaps = [gaps] if isinstance(gaps, str | Real) else list(gaps)
            if not all(isinstance(gap, str | Real) for gap in gaps):
                raise InputError(f"gaps must be texts or numbers, not {gaps!r}")
            given["gaps"] = tuple(x if isinstance(x, str) else float(x) for x in gaps if x == x)
        vars(self).update(_DEFAULTS | given, _options=given, partition={})
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise InputError(f"there is no text encoding {self.encoding!r}") from None
        for word, mark, taken in (
            ("delimiter", self.delimiter, self.quote),
            ("quote", self.quote, " "),
        ):
            if mark is not None and (
                len(mark) != 1 or not mark.isascii() or mark in f"{taken or ''}\r\n\0"
            ):
                raise InputError(f"the {word} must be one ASCII character of its own, not {mark!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")
        for word, count in ("header", self.header or 0), ("skip", self.skip):
            if not isinstance(count, int) or count < 0:
                raise InputError(f"{word} must be a line number or count, or 0, not {count!r}")

    @classmethod
    def of(cls, source: Self | str | os.PathLike[str]) -> Self:
        """`source` itself, or that path with no options."""
        return source if isinstance(source, File) else cls(source)

    def options(self) -> dict[str, Any]:
        """The options that were given, as plain values: what a model remembers of its files."""
        return dict(self._options)

    def at(self, path: str, partition: dict[str, str | None], earlier: Mapping[str, Any]) -> Self:
        """Its file at `path`, with the keys `partition`; a model's `earlier` options are defaults.

        Only `gaps` passes from one format to another: a workbook's `skip` would cost a CSV a row.
        """
        kind = format_of(path)
        same = earlier.get("format", "text") == kind
        kept = {x: earlier[x] for x in (_DEFAULTS if same else ["gaps"]) if x in earlier}
        file = type(self)(path, **kept | self._options)
        file.partition.update(partition)
        if not same and not self._options:  # They are not forgotten for a file that needs none.
            file._options.update(earlier)
        elif file._options and kind != "text":
            file._options["format"] = kind
        return file

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else os.fspath(self.path)

    def matches(self) -> list[str]:
        """The files that this stands for, in order."""
        return files_of(os.path.expanduser(self.path))

    def exists(self) -> bool:
        """Whether text that could be a label is a file's name. A bare word or "*" never is."""
        name = os.path.basename(self.path).strip(".")
        return "." in name and any(map(os.path.isfile, self.matches()))

    def can_reread(self) -> bool:
        """Whether it can be read twice, as a pipe cannot."""
        return self.path != STANDARD_INPUT and all(map(os.path.isfile, self.matches()))
