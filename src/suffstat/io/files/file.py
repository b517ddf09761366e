"""A path, with the options that settle how to read it."""

import codecs
import glob
import os
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal, Self

from suffstat.errors import InputError

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class File:
    """A path or glob that needs options. Where none is needed, pass the path itself as data.

    encoding: of a text file that is not UTF-8, such as "cp932" or "utf-16".
    delimiter, decimal: the marks between cells and before fractions, where the file leaves doubt.
    header: the line that holds the column names, counted from 1; 0 if there is none.
    sheet: the name of a workbook's sheet.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise InputError(f"there is no text encoding {self.encoding!r}") from None
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f"the delimiter must be one ASCII character, not {mark!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.header is not None and (not isinstance(self.header, int) or self.header < 0):
            raise InputError(f"header must be a line number, or 0 for none, not {self.header!r}")

    @classmethod
    def of(cls, source: Self | str | os.PathLike[str]) -> Self:
        return source if isinstance(source, File) else cls(source)

    def options(self) -> dict[str, Any]:
        """The options that were given, as plain values: what a model remembers of its files."""
        given = [field for field in fields(self) if field.name != "path"]
        return {x.name: getattr(self, x.name) for x in given if getattr(self, x.name) != x.default}

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else os.fspath(self.path)

    def matches(self) -> list[str]:
        """The paths that this stands for, in order."""
        path = os.path.expanduser(self.path)
        if os.path.exists(path):
            return [path]
        return (
            [] if "\0" in path else sorted(filter(os.path.isfile, glob.glob(path, recursive=True)))
        )

    def exists(self) -> bool:
        """Whether text that could be a label is a file's name. A bare word or "*" never is."""
        return "." in os.path.basename(self.path) and any(map(os.path.isfile, self.matches()))

    def can_reread(self) -> bool:
        return self.path != STANDARD_INPUT and all(map(os.path.isfile, self.matches()))
