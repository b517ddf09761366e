"""The one rule for when two labels are the same key, or the same category.

Text is trimmed and composed (Unicode's NFC). Text that spells a value as programs write it is that
value, so that a CSV file and a frame agree: "7" and "7.0" are 7, but "007" and "1.10" are names.
A date is its midnight. `matching` applies the rule to whole columns.
"""

import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

TRUTHS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
# Those of Unicode and Polars. Python's own list has four control characters more.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_PANDAS_KINDS = "Period", "Interval"
_integer = re.compile(r"(-?(?:0|[1-9][0-9]{0,99}))(?:\.0)?").fullmatch
_fraction = re.compile(
    r"-?(?:(?:0|[1-9][0-9]*)\.[0-9]*[1-9]|[1-9](?:\.[0-9]*[1-9])?e[-+][0-9]{1,3})"
).fullmatch
_iso_time = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.(\d{1,9}))?)?(?P<zone>Z|[-+][\d:]+)?)?", re.ASCII
).fullmatch


class Instant(NamedTuple):
    """A date or a time. Python's own lose nanoseconds, and confuse the hour that autumn repeats."""

    has_zone: bool
    nanoseconds: int  # Since 1970.


def trimmed(text: str) -> str:
    """Text of nothing but spaces is kept: the characters of a document may be the categories."""
    return normalize("NFC", text.strip(_SPACES) or text)


def python_value(label: object) -> object:
    """A NumPy scalar as the Python value that it prints as."""
    if isinstance(label, np.float32 | np.float16):
        return float(str(label))
    if isinstance(label, np.datetime64 | np.timedelta64) and isinstance(label.item(), int):
        return label.astype(f"{label.dtype.kind}8[us]").item()
    return label.item() if isinstance(label, np.generic) else label


def _spelled(text: str) -> Hashable:
    """The value that a text spells, or else the text."""
    if text >= ":":  # It starts with neither a digit nor a sign.
        return text.lower() if text in TRUTHS else text
    if found := _integer(text):
        return int(found[1])
    if _fraction(text) and Decimal(repr(float(text))) == Decimal(text):
        return float(text)
    if found := _iso_time(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            since = moment - datetime(1970, 1, 1, tzinfo=UTC if moment.tzinfo else None)
            nanoseconds = int((found[1] or "").ljust(9, "0"))
            return Instant(bool(found["zone"]), since // timedelta(seconds=1) * 10**9 + nanoseconds)
    return text


def identity(label: object) -> Hashable:
    """A value that is equal for two labels just when they are the same."""
    if isinstance(label, str):
        return _spelled(trimmed(label))
    if type(label) in (int, float):
        return label
    # pandas' periods and intervals have no counterpart in a file, except their text.
    if isinstance(label, date | time | np.datetime64) or type(label).__name__ in _PANDAS_KINDS:
        return _spelled(str(label))
    return python_value(label)


def identities(labels: Iterable[object]) -> list[Hashable]:
    """As `identity`. Beside a real boolean, which Python equates with 1 or 0, "true" is True."""
    found = [label if type(label) is int else identity(label) for label in labels]
    if bool in set(map(type, found)):
        return [TRUTHS.get(x, x) if isinstance(x, str) else x for x in found]
    return found


def preference(label: object) -> tuple[bool, bool, int, str]:
    """Of labels that are the same, the least is shown: a value before text, then the shortest."""
    text = str(label)
    return isinstance(label, str), not isinstance(label, bool), len(text), text.swapcase()
