"""A column of times, as numbers that order and subtract."""

import re
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import CellError, InputError

SECOND = 1e6  # Instants count microseconds, which float64 holds exactly until the year 2255.
DAY = 86_400 * SECOND

_GAPS = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n"]
_ZONE = r"(?i)(:\d\d(?:[.,]\d+)?(?: ?[AP]M)?) ?"
_ZONE += r"(?:Z|UTC|GMT|(?:UTC|GMT)?([-+]\d\d):?(\d\d)?(?: [A-Z]{3,5})?)$"
_COMMA = r"(:\d\d),(\d+)$"  # Python's logging writes 14:30:00,123.
_SLASHED = r"^(\d\d?)[-/](\d\d?)[-/]\d{4}"
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%b-%Y", "%d/%b/%Y"]
_DATES += ["%B %d, %Y", "%B %d %Y", "%a, %d %b %Y"]
_HOURS = [" %H:%M:%S%.f", "T%H:%M:%S%.f", "", " %H:%M", "T%H:%M", ":%H:%M:%S", ", %H:%M:%S"]
_HOURS += [" %I:%M:%S %p", " %I:%M %p", ", %I:%M:%S %p", ", %I:%M %p"]
_OTHER_FORMS = ["%Y-%m", "%Y/%m", "%B %Y", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ"]
_OTHER_FORMS += ["%a %b %e %H:%M:%S %Y"]


class Clock(NamedTuple):
    """What instants count, by which they are turned back into times.

    kind: plain numbers are themselves; the others are microseconds since 1970, or of a duration.
    zone: of datetimes that have one, whose instants are then in UTC.
    day_first: whether 01/02/2024 is in February, once some date has shown it.
    """

    kind: Literal["integer", "number", "date", "datetime", "duration"] = "number"
    zone: str | None = None
    day_first: bool | None = None

    @property
    def has_calendar(self) -> bool:
        return self.kind in ("date", "datetime")

    def times(self, instants: Array) -> pl.Series:
        """The instants as a Series of the clock's type; NaN becomes null."""
        numbers = pl.Series(np.asarray(instants, dtype=float), nan_to_null=True)
        if self.kind in ("integer", "number"):
            return numbers.cast(pl.Int64) if self.kind == "integer" else numbers
        whole = numbers.cast(pl.Int64)
        if self.kind == "duration":
            return whole.cast(pl.Duration("us"))
        stamps = whole.cast(pl.Datetime("us", self.zone))
        return stamps.cast(pl.Date) if self.kind == "date" else stamps

    def joined(self, later: "Clock") -> "Clock":
        """The clock of two columns together, or an error if their instants do not compare."""
        if self._in_words() != later._in_words():
            raise InputError(
                f"these times are {later._in_words()}, but earlier ones were {self._in_words()}"
            )
        kind = later.kind if self.kind in ("integer", "date") else self.kind
        return Clock(
            kind, self.zone, self.day_first if later.day_first is None else later.day_first
        )

    def _in_words(self) -> str:
        if self.has_calendar:
            return f"dates or times {'with' if self.zone else 'without'} a zone"
        return "durations" if self.kind == "duration" else "plain numbers"


class Instants(NamedTuple):
    """values: float64, NaN for a gap. local: the same by the wall clock, which has summer time."""

    values: Array
    local: Array
    clock: Clock


def as_instants(column: Array | pl.Series, earlier: Clock | None = None) -> Instants:
    """Read a batch's raw `TIME` column; `result.clock.times(result.values)` turns it back.

    column: plain numbers, dates, datetimes with or without a zone, durations, or text that spells
        one of the first three. A cell that is none of these raises a `CellError`, as does a date
        such as 01/02/2024 unless another one shows which part is the day.
    earlier: the clock of the batches before this one, which the result's clock then covers too.

    >>> found = as_instants(pl.Series(["2024-03-31 01:30+01:00", "2024-03-31T03:30:00+0200"]))
    >>> float(np.diff(found.values)[0] / SECOND), float(np.diff(found.local)[0] / SECOND)
    (3600.0, 7200.0)
    """
    series = pl.Series(column)
    if series.dtype in (pl.String, pl.Categorical, pl.Enum):
        found = _of_text(series.cast(pl.String), earlier.day_first if earlier else None)
    else:
        found = _of_typed(series)
    if (infinite := np.isinf(found.values)).any():
        raise CellError("a time must be finite", int(infinite.argmax()), "time")
    if earlier is None:
        return found
    is_empty = not len(series) or (np.isnan(found.values[0]) and np.isnan(found.values).all())
    return found._replace(clock=earlier if is_empty else earlier.joined(found.clock))


def _floats(series: pl.Series) -> Array:
    return series.to_physical().to_numpy().astype(float, copy=False)


def _of_typed(series: pl.Series) -> Instants:
    kind = series.dtype
    if kind.is_numeric() or kind == pl.Null:
        values = _floats(series.cast(pl.Float64))
        return Instants(values, values, Clock("integer" if kind.is_integer() else "number"))
    if kind == pl.Date:
        values = _floats(series) * DAY
        return Instants(values, values, Clock("date"))
    if isinstance(kind, pl.Duration):
        values = _floats(series.dt.cast_time_unit("us"))
        return Instants(values, values, Clock("duration"))
    if not isinstance(kind, pl.Datetime):
        raise InputError(f"time must hold dates, datetimes, numbers or text, not {kind}")
    series = series if kind.time_unit == "us" else series.dt.cast_time_unit("us")
    values = local = _floats(series)
    if kind.time_zone not in (None, "UTC"):
        local = _floats(series.dt.replace_time_zone(None))
    return Instants(values, local, Clock("datetime", kind.time_zone))


def _of_text(cells: pl.Series, day_first: bool | None) -> Instants:
    cells = cells.str.strip_chars()
    cells = cells.set(cells.str.to_lowercase().is_in(_GAPS).fill_null(False), None)
    first = cells.drop_nulls()[:1]
    if first.cast(pl.Float64, strict=False).null_count() == 0:
        whole = cells.cast(pl.Int64, strict=False)
        is_whole = whole.null_count() == cells.null_count()
        numbers = whole if is_whole else cells.cast(pl.Float64, strict=False)
        _refuse(cells, numbers.is_null(), "is not a number, as the first time is")
        return _of_typed(numbers)
    offsets = None
    if re.search(_ZONE, first[0]):
        _refuse(cells, ~cells.str.contains(_ZONE), "has no zone, but the first time has one")
        offsets, cells = _offsets(cells), cells.str.replace(_ZONE, "${1}")
    if re.search(_COMMA, first[0]):
        cells = cells.str.replace(_COMMA, "${1}.${2}")
    if re.match(_SLASHED, first[0]):
        day_first = _is_day_first(cells, day_first)
    stamps, has_hours = _parsed(cells, day_first)
    local = _floats(stamps)
    if offsets is None:
        return Instants(local, local, Clock("datetime" if has_hours else "date", None, day_first))
    return Instants(local - offsets, local, Clock("datetime", "UTC", day_first))


def _refuse(cells: pl.Series, wrong: pl.Series, problem: str) -> None:
    if len(rows := (wrong & cells.is_not_null()).arg_true()):
        raise CellError(f"{cells[rows[0]]!r} {problem}", rows[0], "time")


def _offsets(cells: pl.Series) -> Array:
    """How far each wall clock is ahead of UTC."""
    _, hours, minutes = cells.str.extract_groups(_ZONE).struct.unnest()
    sign = np.where(hours.str.starts_with("-").fill_null(False).to_numpy(), -1, 1)
    hour, minute = (x.cast(pl.Float64).abs().fill_null(0).to_numpy() for x in (hours, minutes))
    return sign * (60 * hour + minute) * 60 * SECOND


def _is_day_first(cells: pl.Series, known: bool | None) -> bool:
    first, second = (x.cast(pl.Int8) for x in cells.str.extract_groups(_SLASHED).struct.unnest())
    if known is not None:
        return known
    if not ((first > 12).any() or (second > 12).any()):
        problem = "is ambiguous: the day or the month could be first. Write dates as 2024-01-31"
        _refuse(cells, first.is_not_null(), problem)
    return (first > 12).any()


def _parsed(cells: pl.Series, day_first: bool | None) -> tuple[pl.Series, bool]:
    """The datetimes, and whether any has an hour. A column may mix forms, as 00:00 is left out."""
    slashed = {None: [], True: ["%d/%m/%Y", "%d-%m-%Y"], False: ["%m/%d/%Y", "%m-%d-%Y"]}[day_first]
    forms = [date + hour for date in slashed + _DATES for hour in _HOURS] + _OTHER_FORMS
    stamps, has_hours = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(cells)), False
    while len(unread := (stamps.is_null() & cells.is_not_null()).arg_true()):
        cell = cells[unread[:1]]
        form = next((form for form in forms if _in_form(cell, form)[0]), None)
        if form is None:
            problem = "is not a time in a known form, such as 2024-01-31 14:30:00"
            if re.search(_ZONE, cell[0]):
                problem = "has a zone, but the first time has none"
            raise CellError(f"{cell[0]!r} {problem}", unread[0], "time")
        stamps = stamps.zip_with(stamps.is_not_null(), _in_form(cells, form))
        has_hours |= "%M" in form
    return stamps, has_hours


def _in_form(cells: pl.Series, form: str) -> pl.Series:
    stamps = cells.str.to_datetime(form, time_unit="us", strict=False)
    # %Y takes two digits too, and would read 01/02/24 as a day of the year 1.
    return stamps.set((stamps.dt.year() < 100).fill_null(False), None)
