"""Columns of keys, tidied and matched by the rule of `identity`, whatever type each source gave.

The rule itself runs in Python. For long columns, Polars first picks out the few keys that need it.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import reduce
from operator import or_

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.keys.categories import plain
from suffstat.keys.codes import encode_rows
from suffstat.keys.hash_table import are_trimmed_ascii
from suffstat.keys.identity import TRUTHS, Instant, identity, preference, trimmed
from suffstat.runtime import threads
from suffstat.runtime.arrays import is_missing
from suffstat.runtime.polars_pool import each_column, rows_of

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "day": 86_400 * 10**9}
_NO_TEXT_CAST = pl.Time, pl.Duration, pl.Object  # Polars cannot, or drops digits.
_clock_and_zone = re.compile(r"(.{10}[T 0-9:.]*)([-+Z0-9:]*)").fullmatch


def _suits_polars(text: pl.Series) -> bool:
    """Its text functions are slower than Python on a few labels, and hang after a fork."""
    return len(text) > 200 and not threads.forked


def _trimmed(text: pl.Series) -> pl.Series:
    if not _suits_polars(text):
        new = pl.Series([x and trimmed(x) for x in text.to_list()], dtype=pl.String)
    elif are_trimmed_ascii(text):
        return text
    else:
        new = text.str.strip_chars()
        new = new.zip_with(new != "", text).str.normalize("NFC")
    return text if new.equals(text) else new


def _numbers_that_may_coincide(text: pl.Series) -> pl.Series:
    """Those that round to the same float, unless all are integers, which have one spelling."""
    others = text.filter(text.cast(pl.Int64, strict=False).is_null())
    if others.cast(pl.Float64, strict=False).null_count() == len(others):
        return text.clear()
    values = text.cast(pl.Float64, strict=False)
    return text.filter(values.is_not_null() & values.is_duplicated())


def _times_that_may_coincide(text: pl.Series) -> pl.Series:
    """All the times, unless they share a layout and a time zone."""
    times = text.filter(text.str.contains(r"^\d{4}-\d\d-\d\d"))
    if (first := _clock_and_zone(times[0]) if len(times) else None) is None:
        return times
    layout = re.sub(r"\d", "[0-9]", re.escape(first[1])) + re.escape(first[2])
    return times.clear() if times.str.contains(f"^{layout}$").all() else times


def _may_coincide(text: pl.Series) -> pl.Series:
    """Leaves out texts whose value can have no second spelling in the column."""
    truths, digits = (
        text.filter(reduce(or_, (text == word for word in TRUTHS))),
        text.filter(text < ":"),
    )
    found = [truths, _numbers_that_may_coincide(digits), _times_that_may_coincide(digits)]
    return pl.concat(found).unique()


def one_spelling(text: pl.Series) -> pl.Series:
    """Texts that spell one value, such as "1.0" and "1", all become the preferred one of them."""
    spellings: dict[Hashable, list[str]] = {}
    for label in {*(_may_coincide(text) if _suits_polars(text) else text).to_list()} - {None}:
        spellings.setdefault(identity(label), []).append(label)
    new = {x: min(same, key=preference) for same in spellings.values() if same[1:] for x in same}
    return pl.Series([new.get(x, x) for x in text.to_list()], dtype=pl.String) if new else text


def _exact_cast(column: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """None unless every value would come back the same."""
    values = column.cast(dtype, strict=False)
    return values if values.cast(column.dtype, strict=False).equals(column) else None


def typed_if_all(text: pl.Series) -> pl.Series:
    """Labels as numbers or booleans, if they all spell such: 7 and 12, but not 007."""
    first = text.drop_nulls()[0] if text.null_count() < len(text) else "0"
    if first in TRUTHS and {*TRUTHS, None}.issuperset(labels := text.to_list()):
        return pl.Series(text.name, [TRUTHS.get(x) for x in labels], dtype=pl.Boolean)
    if not isinstance(identity(first), int | float):
        return text
    if (integers := _exact_cast(text, pl.Int64())) is not None:
        return integers
    floats = text.cast(pl.Float64, strict=False)
    if (
        floats.null_count() > text.null_count()
        or not np.isfinite(floats.drop_nulls().to_numpy()).all()
    ):
        return text
    # An integer from 2⁵³ on may be written just as the float that it would be rounded to.
    unusual = (floats.cast(pl.String) != text) | (floats >= 2.0**53) | (floats <= -(2.0**53))
    pairs = zip(text.filter(unusual), floats.filter(unusual), strict=True)
    return _narrowed(floats) if all(identity(x) == value for x, value in pairs) else text


def _narrowed(numbers: pl.Series) -> pl.Series:
    integers = None if numbers.dtype == pl.Int64 else _exact_cast(numbers, pl.Int64())
    return numbers if integers is None else integers


def _as_text(keys: pl.Series) -> pl.Series:
    if keys.dtype not in _NO_TEXT_CAST:
        return keys if keys.dtype == pl.String else keys.cast(pl.String)
    if any(isinstance(key, int) and not -(2**127) <= key < 2**128 for key in keys):
        raise InputError("an integer key must fit in 128 bits; pass longer ones as text")
    return pl.Series([None if key is None else str(key) for key in keys], dtype=pl.String)


def _tidy(keys: pl.Series) -> pl.Series:
    if keys.dtype in (pl.String, pl.Object):
        return one_spelling(_trimmed(_as_text(keys)))
    return _narrowed(keys) if keys.dtype.is_integer() or keys.dtype.is_float() else keys


def tidy(keys: pl.DataFrame) -> pl.DataFrame:
    """Distinct keys from any source, as a model holds them. Some may have become equal.

    Whole numbers are Int64, also those that a gap turned into floats. Mixed kinds become text.
    """
    return each_column(_tidy, keys)


def _common_type(name: str, kinds: list[pl.DataType]) -> pl.DataType:
    """The type that holds values of all these kinds, none of which is text."""
    if len(set(kinds)) == 1:
        return kinds[0]
    if all(kind.is_numeric() for kind in kinds):
        return pl.Int128() if all(kind.is_integer() for kind in kinds) else pl.Float64()
    if all(kind in (pl.Date, pl.Datetime) for kind in kinds):
        times = [kind for kind in kinds if isinstance(kind, pl.Datetime)]
        if len({getattr(kind, "time_zone", None) is None for kind in kinds}) == 1:
            return min(times, key=lambda kind: _NANOSECONDS[kind.time_unit])
    found = " and ".join(sorted({str(kind) for kind in kinds}))
    raise InputError(f"the key {name!r} has values of the types {found}")


def _ticks(label: object, dtype: pl.DataType) -> int | None:
    """The integer that a Date or Datetime column holds for a label. TypeError if there is none."""
    if label is None:
        return None
    instant, has_zone = identity(label), getattr(dtype, "time_zone", None) is not None
    if isinstance(instant, Instant) and instant.has_zone == has_zone:
        ticks, rest = divmod(instant.nanoseconds, _NANOSECONDS[getattr(dtype, "time_unit", "day")])
        if rest == 0 and abs(ticks) < 2**63:
            return ticks
    raise TypeError


def _converted(column: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """None unless every key is a value of this type."""
    if column.dtype == dtype or column.null_count() == len(column):
        return column.cast(dtype)
    if column.dtype == pl.String and dtype in (pl.Date, pl.Datetime):
        with suppress(TypeError):
            return pl.Series([_ticks(x, dtype) for x in column], dtype=pl.Int64).cast(dtype)
        return None
    if column.dtype == pl.String and dtype in (pl.Int64, pl.Float64, pl.Boolean):
        column = typed_if_all(column)
        if (column.dtype == pl.Boolean) != (dtype == pl.Boolean):
            return None
    return None if dtype in _NO_TEXT_CAST else _exact_cast(column, dtype)


def _stacked(name: str, columns: list[pl.Series]) -> pl.Series:
    """The columns end to end: in the type of those that have one if all fit it, else as text."""
    if kinds := [x.dtype for x in columns if x.dtype != pl.String and x.null_count() < len(x)]:
        common = _common_type(name, kinds)
        converted = [x for column in columns if (x := _converted(column, common)) is not None]
        if len(converted) == len(columns):
            return pl.concat(converted)
    return one_spelling(pl.concat(list(map(_as_text, columns))))


def align(tables: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, list[Array]]:
    """The distinct keys of tidy tables, and where each table's rows are among them."""
    columns = {
        name: _stacked(name, [table.to_series(j).alias("") for table in tables])
        for j, name in enumerate(tables[0].columns)
    }
    codes = encode_rows(columns)
    positions, used = codes.positions(), np.zeros(len(codes.labels), dtype=bool)
    used[positions] = True
    if not used.all():
        positions = (np.cumsum(used) - 1)[positions]
    ends = np.cumsum([len(table) for table in tables])
    return rows_of(codes.labels, np.flatnonzero(used)), np.split(positions, ends[:-1])


def find(wanted: pl.DataFrame, known: pl.DataFrame) -> Array:
    """The row of `known` that holds each wanted key, or −1."""
    distinct, (of_known, of_wanted) = align([known, wanted])
    rows = np.full(len(distinct), -1)
    rows[of_known] = np.arange(len(known))
    return rows[of_wanted]


def _rows_with(label: object, column: pl.Series, rows: range) -> range:
    """Where a label is among rows in which the column is sorted. TypeError if it is unlike them."""
    value: object
    if is_missing(label):
        value = None
    elif column.dtype in (pl.Date, pl.Datetime):
        value, column = _ticks(label, column.dtype), column.to_physical()
    else:
        value = identity(label) if column.dtype.is_numeric() else plain(label)

    def order(row: int) -> tuple[bool, object]:
        return (found := column[row]) is None, found

    wanted = value is None, value
    return rows[bisect_left(rows, wanted, key=order) : bisect_right(rows, wanted, key=order)]


def search(key: tuple[object, ...], known: pl.DataFrame) -> int | None:
    """A shortcut to `find` for one key among sorted ones. After None, only `find` can tell."""
    rows = range(len(known))
    try:
        for label, column in zip(key, known.get_columns(), strict=True):
            rows = _rows_with(label, column, rows)
    except (TypeError, ValueError):
        return None
    return rows[0] if rows else None
