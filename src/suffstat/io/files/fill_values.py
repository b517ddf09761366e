"""Numbers that stand for a missing value, such as -999.99: those named, and those suspected."""

import math
import re
from contextlib import suppress

import numpy as np
import polars as pl

from suffstat.errors import InputError
from suffstat.io.files.file import File
from suffstat.io.memory.frames import PolarsTable
from suffstat.io.request import Kind, Name
from suffstat.io.tables import Table

_NINES = [float("9" * whole + "." + "9" * part) for whole in range(2, 10) for part in range(5)]
# The least integers and float of rasters, as programs round them, and the marks of climate models.
_FILLS = [-32767.0, -32768.0, -(2.0**31), -3.4e38, -3.40282e38, -3.402823e38, -3.4028235e38]
_FILLS += [-9.99, 1e20, 1e30, -1e30, 1e36, 9.96921e36]
_FILLS += [*(-x for x in _NINES), *(x for x in _NINES if x >= 999)]
_FILLS += [single for x in _FILLS if (single := float(np.float32(x))) % 1000]  # Not 1e8.


def ends(column: pl.Series) -> list[float]:
    """The least and the greatest of its numbers; NaN if it has none."""
    return [math.nan if x is None else float(x) for x in (column.min(), column.max())]  # type: ignore[arg-type]


def with_gaps(column: pl.Series, file: File) -> pl.Series:
    """Numbers, or categories, with null for each that `gaps=` names."""
    if not file.gaps:
        return column
    if not column.dtype.is_numeric():
        is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        gaps = list(map(str, file.gaps))
        return column.set(column.cast(pl.String).is_in(gaps), None) if is_text else column
    values = []
    for gap in file.gaps:
        with suppress(ValueError):
            values.append(float(re.sub(r",(?=\d\d?$)", ".", str(gap))))
    kind = column.dtype if column.dtype.is_float() else pl.Float64
    return column.set(column.cast(kind).is_in(pl.Series(values, dtype=kind).implode()), None)


class FillValues:
    """Refuses a file in which a usual fill value lies far outside all the rest of its column.

    A high one may be a real price or count, so any `gaps=` lets it pass; a low one, only `[]`.
    """

    def __init__(self, file: File) -> None:
        self._usual = {x for x in _FILLS if file.gaps is None or (file.gaps and x < 0)}
        self._ranges: dict[Name, tuple[float, float]] = {}  # Of each column's other values.
        self._found: dict[tuple[Name, float], str | None] = {}  # Where each was first met.

    def watch(self, table: Table, kind: Kind) -> None:
        if not self._usual or not isinstance(table, PolarsTable):
            return
        for name in table.names.numbers(kind):
            if (column := table.series.get(name)) is None or not column.dtype.is_numeric():
                continue
            low, high = ends(column)
            if fills := self._usual & {low, high}:
                column = column.cast(pl.Float64)
                for fill in fills:
                    row = int((column == fill).arg_true()[0])
                    self._found.setdefault((name, fill), table.place(row))
                low, high = ends(column.filter(~column.is_in([*self._usual])))
            if not math.isnan(low):
                least, most = self._ranges.get(name, (low, high))
                self._ranges[name] = min(low, least), max(high, most)

    def check(self) -> None:
        for (name, fill), place in self._found.items():
            low, high = self._ranges.get(name, (0, math.inf))
            if low > fill / 2 if fill < 0 else high < fill / 10:
                shown = f"{fill:.7g}" if fill % 1 else f"{fill:.17g}"
                raise InputError(
                    f"{place}, column {name!r}: {shown} lies far from all the other values, and "
                    f"often marks a gap; if so, say --gaps {shown} or File(gaps=[{shown}]), and "
                    "if not, --no-gaps or File(gaps=[])"
                )
