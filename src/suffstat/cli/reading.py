"""The options that say how to read files."""

import signal
from dataclasses import asdict, dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

import suffstat as ss


@Parameter(name="*", group="Reading files")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read files. A model remembers these; "auto" forgets one.

    Parameters
    ----------
    encoding
        Of text that is not UTF-8: cp1252, cp932, utf-16, ...
    delimiter
        Between cells, if the file leaves doubt; " " for runs of spaces.
    decimal
        The decimal mark, if the file leaves doubt.
    header
        The line that holds the column names; 0 if none does.
    sheet
        The sheet of a workbook.
    gaps
        A spelling or a number that means a missing value. Repeat it for several.
    comment
        What starts a line that is to be ignored.
    skip
        How many lines under the header to ignore, such as a row of units.
    quote
        The mark around a cell that holds delimiters, or "none".
    """

    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ",", "auto"] | None = None
    header: int | Literal["auto"] | None = None
    sheet: str | None = None
    gaps: Annotated[
        list[str] | None, Parameter(negative="--no-gaps", allow_leading_hyphen=True)
    ] = None
    comment: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    skip: int | None = None
    quote: str | None = None

    def files(self, paths: tuple[str, ...]) -> list["ss.File"]:
        if not paths:
            raise ss.InputError("name a file to read, or - for standard input")
        if "-" in paths and hasattr(signal, "siginterrupt"):
            import polars  # noqa: F401  Its handler of Ctrl-C would restart a read that is waiting.

            signal.siginterrupt(signal.SIGINT, True)
        options = {name: value for name, value in asdict(self).items() if value is not None}
        for name, value in options.items():
            if value in ("auto", ["auto"]):
                options[name] = getattr(ss.File(""), name)
        if self.delimiter == r"\t":  # As a shell passes it.
            options["delimiter"] = "\t"
        if self.quote in ("none", "None", ""):
            options["quote"] = None
        return [ss.File(path, **options) for path in paths]
