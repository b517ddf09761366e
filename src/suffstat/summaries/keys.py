"""The keys of groups: when two are the same, whatever type each source gave them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.numerics.codes import encode_rows
from suffstat.numerics.frames import each_column, need_pool, rows_of
from suffstat.summaries.categories import PLAIN_INTEGER, identity


def integers_if_all(text: pl.Series) -> pl.Series:
    """Text as integers if nothing is lost by it: 7 and 12, but not 007."""
    if len(text) and isinstance(identity(text[0]), str):
        return text
    numbers = text.cast(pl.Int64, strict=False)
    whole = numbers.null_count() == text.null_count() and text.str.contains(PLAIN_INTEGER).all()
    return numbers if whole else text


def _tidy(keys: pl.Series) -> pl.Series:
    if keys.dtype == pl.Object:
        return pl.Series(keys.name, [None if x is None else str(x) for x in keys], pl.String)
    if keys.dtype.is_integer() or keys.dtype.is_float():
        numbers = keys.cast(pl.Int64, strict=False)
        if numbers.cast(keys.dtype).equals(keys):
            return numbers
    return keys


def tidy(keys: pl.DataFrame) -> pl.DataFrame:
    """One type for all integers, also those that a gap turned into floats; text for mixed kinds."""
    return each_column(_tidy, keys)


def _parsed(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Text read as another type; null where it does not spell such a value."""
    if dtype == pl.Boolean:
        truths = {"true": True, "false": False}
        return text.str.to_lowercase().replace_strict(truths, default=None, return_dtype=dtype)
    if dtype == pl.Date:
        return text.str.to_date("%Y-%m-%d", strict=False)
    if isinstance(dtype, pl.Datetime):
        zone = "%#z" if dtype.time_zone else ""
        forms = [f"%Y-%m-%d{time}{zone}" for time in ("T%H:%M:%S%.f", " %H:%M:%S%.f", " %H:%M", "")]
        tries = [pl.lit(text).str.to_datetime(form, strict=False).cast(dtype) for form in forms]
        return pl.select(pl.coalesce(tries)).to_series().alias(text.name)
    values = text.cast(dtype, strict=False)
    return values.set(values.cast(pl.String).ne_missing(text), None)


def _stacked(name: str, columns: list[pl.Series]) -> pl.Series:
    kinds = [column.dtype for column in columns if column.null_count() < len(column)]
    others = [kind for kind in kinds if kind != pl.String]
    common = kinds[0] if kinds else pl.String()
    if len(set(others)) > 1:
        if not (all(k.is_numeric() for k in others) or all(k.is_temporal() for k in others)):
            found = " and ".join(sorted({str(kind) for kind in others}))
            raise InputError(f"the key {name!r} has values of the types {found}")
        empty = [pl.DataFrame(schema={"key": kind}) for kind in others]
        common = pl.concat(empty, how="vertical_relaxed").dtypes[0]
    elif others:
        common = others[0]
    if len(set(kinds)) > 1:
        need_pool("matching keys of different types")
    typed = [
        _parsed(column, common) if column.dtype == pl.String != common else column.cast(common)
        for column in columns
    ]
    if any(new.null_count() > old.null_count() for new, old in zip(typed, columns, strict=True)):
        pairs = zip(typed, columns, strict=True)
        typed = [new.cast(pl.String).fill_null(old.cast(pl.String)) for new, old in pairs]
    return pl.concat(typed)


def align(tables: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, list[Array]]:
    """The distinct keys of all the tables, and where each table's rows are among them."""
    first = tables[0]
    columns = {
        name: _stacked(name, [table.to_series(j).alias("") for table in tables])
        for j, name in enumerate(first.columns)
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
