"""Numbers as people read them, with the digits that mean something."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_COUNTS = ("n", "successes", "events", "count")


def significant(value: float, digits: int, sign: str = "-") -> str:
    """With so many digits, and no exponent unless it is tiny or huge. `sign` is "+" or "-"."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    power = math.floor(math.log10(abs(value)))
    if -5 < power < 15:
        return f"{value:{sign}.{max(digits - 1 - power, 0)}f}"
    return f"{value:{sign}.{digits - 1}e}"


def digits_for(value: float, width: float, resolution: int, least: int) -> int:
    """Enough to show a `width` beside the value to `resolution` digits."""
    if not (0 < width < math.inf and 0 < abs(value) < math.inf):
        return least
    return min(max(least, math.ceil(math.log10(abs(value)) - math.log10(width)) + resolution), 17)


def chance(probability: float, over: str = "over ", under: str = "under ") -> str:
    """As a percentage that never claims certainty."""
    if probability > 0.9999:
        return f"{over}99.99%"
    if probability < 1e-4:
        return f"{under}0.01%"
    return f"{100 * probability:.{1 if 0.01 <= probability <= 0.99 else 2}f}%"


def with_interval(
    interval: tuple[float, float, float], as_percent: bool = False, lead: str = ""
) -> str:
    """Such as "+4.3% (-1.2% to +9.9%)". `lead` opens the brackets."""
    value, lower, upper = (x * (100 if as_percent else 1) for x in interval)
    value_text, lower_text, upper_text = (
        significant(x, digits_for(x, upper - lower, 1, least=2), "+") + "%" * as_percent
        for x in (value, lower, upper)
    )
    return f"{value_text} ({lead}{lower_text} to {upper_text})"


def rounded(text: str) -> str:
    """With each long decimal in it cut to six digits, as suits a prior that was estimated."""
    return re.sub(r"\d+\.\d+(e[-+]\d+)?", lambda number: f"{float(number[0]):.6g}", text)


def with_whole_counts(table: pl.DataFrame, given: int) -> pl.DataFrame:
    """Counts as integers, unless weights made fractions. The first `given` columns are keys."""

    def whole(column: pl.Series) -> pl.Series:
        is_count = column.name.rstrip("_") in _COUNTS and column.dtype.is_float()
        if is_count and ((column % 1 == 0) & (column.abs() < 2**53)).all():
            return column.cast(int)
        return column

    columns = table.get_columns()
    return type(table)([*columns[:given], *map(whole, columns[given:])])
