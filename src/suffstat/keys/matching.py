"""The keys of groups: when two are the same, whatever type each source gave them."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.keys.categories import PLAIN_INTEGER, identity
from suffstat.keys.codes import encode_rows
from suffstat.runtime.polars_pool import each_column, need_pool, rows_of

# As programs write floats: 1.0 and 1e-05, but not 1.10, 01.5 or 12e3, which are more likely names.
_PLAIN_FLOAT = r"^-?(?:(?:0|[1-9][0-9]*)(?:\.0|\.[0-9]*[1-9])?|[1-9](?:\.[0-9]*[1-9])?e[-+][0-9]+)$"


def _digits(text: pl.Series) -> pl.Series:
    return text.str.replace_all(r"e.*|[-.]", "").str.strip_chars("0")


def _parsed(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Text read as another type; null where it does not spell exactly such a value."""
    if dtype == pl.Boolean:
        truths = {"true": True, "false": False}
        return text.str.to_lowercase().replace_strict(truths, default=None, return_dtype=dtype)
    if dtype == pl.Date:
        return text.str.to_date("%Y-%m-%d", strict=False)
    if isinstance(dtype, pl.Datetime):
        zone = "%#z" if dtype.time_zone else ""
        forms = [f"%Y-%m-%d{time}{zone}" for time in ("T%H:%M:%S%.f", " %H:%M:%S%.f", " %H:%M", "")]
        tries = [
            pl.lit(text).str.to_datetime(x, time_unit=dtype.time_unit, strict=False).cast(dtype)
            for x in forms
        ]
        return pl.select(pl.coalesce(tries)).to_series().alias("")
    if dtype.is_integer():
        text = text.str.strip_suffix(".0")  # What pandas writes once a column has a gap.
        values = text.cast(dtype, strict=False)
        return values.set(~text.str.contains(PLAIN_INTEGER), None)
    values = text.cast(dtype, strict=False)
    again = values.cast(pl.String)
    if dtype.is_float():
        return values.set(
            ~(text.str.contains(_PLAIN_FLOAT) & (_digits(again) == _digits(text))), None
        )
    return values.set(again.ne_missing(text), None)


def typed_if_all(text: pl.Series) -> pl.Series:
    """A file's labels as numbers or booleans, if they all spell such: 7 and 12, but not 007."""
    first = text.drop_nulls()[0] if text.null_count() < len(text) else "0"
    kinds: list[pl.DataType] = [pl.Boolean()] * (first.lower() in ("true", "false"))
    for dtype in [pl.Int64(), pl.Float64()] if first[:1] in "-0123456789" else kinds:
        values = _parsed(text, dtype)
        if values.null_count() == text.null_count():
            return values
    return text


def one_spelling(text: pl.Series) -> pl.Series:
    """1.0 as 1, and True as true, where the text has those too.

    A batch of nothing but numbers or truths loses its spelling, so others must not tell them apart.
    """
    # Casts and comparisons find the few candidates: Polars' text functions hang after a fork.
    words = {x for x in ("True", "TRUE", "False", "FALSE") if (text == x).any()}
    digits = text.filter(text < ":")
    if not words and digits.is_empty():
        return text
    floats, whole = digits.cast(pl.Float64, strict=False), digits.cast(pl.Int64, strict=False)
    words |= {*digits.filter((floats.cast(pl.Int64, strict=False) == floats) & whole.is_null())}
    if not words:
        return text
    known = {x for x in digits.filter(whole.is_not_null()) if identity(x) != x}
    known |= {x for x in ("true", "false") if (text == x).any()}
    plain = {x: x.removesuffix(".0").lower() for x in words}
    plain = {old: new for old, new in plain.items() if new in known}
    return pl.Series([plain.get(x, x) for x in text], dtype=pl.String) if plain else text


def _tidy(keys: pl.Series) -> pl.Series:
    if keys.dtype == pl.Object:
        keys = pl.Series([None if x is None else str(x) for x in keys], dtype=pl.String)
    if keys.dtype == pl.String:
        return one_spelling(keys)
    if keys.dtype != pl.Int64 and (keys.dtype.is_integer() or keys.dtype.is_float()):
        numbers = keys.cast(pl.Int64, strict=False)
        if numbers.cast(keys.dtype).equals(keys):
            return numbers
    return keys


def tidy(keys: pl.DataFrame) -> pl.DataFrame:
    """One type for all integers, also those that a gap turned into floats; text for mixed kinds."""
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
            return min(times, key=lambda kind: ["ns", "us", "ms"].index(kind.time_unit))
    found = " and ".join(sorted({str(kind) for kind in kinds}))
    raise InputError(f"the key {name!r} has values of the types {found}")


def _converted(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Null where a value would not come back the same."""
    if column.dtype == dtype or column.null_count() == len(column):
        return column.cast(dtype)
    need_pool("matching keys of different types")
    if column.dtype == pl.String:
        return _parsed(column, dtype)
    values = column.cast(dtype, strict=False)
    return values.set(values.cast(column.dtype, strict=False) != column, None)


def _stacked(name: str, columns: list[pl.Series]) -> pl.Series:
    kinds = [x.dtype for x in columns if x.dtype != pl.String and x.null_count() < len(x)]
    common = _common_type(name, kinds) if kinds else pl.String()
    pairs = [(_converted(column, common), column) for column in columns]
    if all(new.null_count() == old.null_count() for new, old in pairs):
        joined = pl.concat([new for new, _ in pairs])
        return one_spelling(joined) if common == pl.String else joined
    spelled = [new.cast(pl.String).str.strip_suffix(".0") for new, _ in pairs]
    return pl.concat(
        [text.fill_null(old.cast(pl.String)) for text, (_, old) in zip(spelled, pairs, strict=True)]
    )


def align(tables: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, list[Array]]:
    """The distinct keys of all the tables, and where each table's rows are among them."""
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


def _comparable(part: Any, column: pl.Series) -> tuple[Any, pl.Series]:
    """A key and its column, in a form that Python orders as Polars does. Or else a TypeError."""
    value = part.item() if isinstance(part, np.number | np.bool_ | np.str_) else part
    if isinstance(column.dtype, pl.Datetime) and isinstance(value, datetime):
        # Python's own comparison confuses the two hours at the end of summer time.
        both = _stacked("", [column[:1].alias(""), pl.Series([value])])
        if both.dtype != column.dtype:
            raise TypeError
        return both.to_physical()[1], column.to_physical()
    if column.dtype.is_integer():
        value = identity(value)
    if column.dtype == pl.Boolean and type(value) is int:
        return value, column
    if value is not None and (type(value) is not type(column[0]) or value != value):
        raise TypeError
    return value, column


def _rows_with(value: Any, column: pl.Series, rows: range) -> range:
    def order(row: int) -> tuple[bool, Any]:
        return (found := column[row]) is None, found

    wanted = value is None, value
    return rows[bisect_left(rows, wanted, key=order) : bisect_right(rows, wanted, key=order)]


def search(key: tuple[Any, ...], known: pl.DataFrame) -> int | None:
    """The row of sorted keys that holds this one, if it is there just as it is typed."""
    rows = range(len(known))
    try:
        for part, column in zip(key, known.get_columns(), strict=True):
            rows = _rows_with(*_comparable(part, column), rows)
    except (TypeError, InputError):
        return None
    return rows[0] if rows else None
