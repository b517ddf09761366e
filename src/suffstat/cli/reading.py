"""The options that say how to read files."""

import signal
from dataclasses import asdict, dataclass
from typing import Literal

from cyclopts import Parameter

import suffstat as ss


@Parameter(name="*", group="Reading files")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read files.

    Parameters
    ----------
    encoding
        Of text that is not UTF-8: cp1252, cp932, utf-16, ...
    delimiter
        Between cells, if the file leaves doubt.
    decimal
        The decimal mark, if the file leaves doubt.
    header
        The line that holds the column names; 0 if none does.
    sheet
        The sheet of a workbook.
    """

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header: int | None = None
    sheet: str | None = None

    def files(self, paths: tuple[str, ...]) -> list["ss.File"]:
        if not paths:
            raise ss.InputError("name a file to read, or - for standard input")
        if "-" in paths and hasattr(signal, "siginterrupt"):
            import polars  # noqa: F401  Its handler of Ctrl-C would restart a read that is waiting.

            signal.siginterrupt(signal.SIGINT, True)
        options = asdict(self)
        if self.delimiter == r"\t":  # As a shell passes it.
            options["delimiter"] = "\t"
        return [ss.File(path, **options) for path in paths]
