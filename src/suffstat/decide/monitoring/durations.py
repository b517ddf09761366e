"""Lengths of time, as users write them and in the units of a column of times."""

import re
from datetime import timedelta
from typing import TypeAlias

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.times import SECOND, Clock
from suffstat.runtime.arguments import single

# A number is in the units of times that are plain numbers.
Duration: TypeAlias = str | float | timedelta | np.timedelta64

_UNITS = {
    0.001: "ms milliseconds?",
    1: "s secs? seconds?",
    60: "m mins? minutes?",
    3600: "h hrs? hours?",
    86_400: "d days?",
    7 * 86_400: "w weeks?",
    365.25 / 12 * 86_400: "mo months?",
    365.25 * 86_400: "y years?",
}
_WORDS = {"hourly": "1h", "daily": "1d", "weekly": "1w", "yearly": "1y"}
_PART = re.compile(r"(\d{1,12}(?:\.\d{1,12})?) *([a-z]+) *")


def _seconds(text: str, name: str) -> float:
    text = text.strip().lower()
    text, total = _WORDS.get(text, text), 0.0
    for number, unit in _PART.findall(text) if not _PART.sub("", text) else ():
        sizes = (
            size for size, units in _UNITS.items() if re.fullmatch("|".join(units.split()), unit)
        )
        total += float(number) * next(sizes, np.nan)
    if not total > 0:
        raise InputError(
            f"{name} must be a length of time such as '30m', '12h' or '7d', not {text!r}"
        )
    return total


def checked_duration(duration: Duration, name: str) -> str | float:
    """As text with units, or else as a number."""
    if isinstance(duration, np.timedelta64):
        duration = f"{duration / np.timedelta64(1, 's'):f}".rstrip("0").rstrip(".") + "s"
    elif isinstance(duration, timedelta):
        return checked_duration(np.timedelta64(duration), name)
    if not isinstance(duration, str):
        return single(duration, name, "positive and finite")
    if re.fullmatch(r"\d+(\.\d*)?", duration):
        return checked_duration(float(duration), name)
    _seconds(duration, name)
    return duration


def second_of(clock: Clock, times: Array) -> float | None:
    """A second, in instants. Numbers that are Unix times of this century have one; others none."""
    if clock.kind not in ("integer", "number"):
        return SECOND
    usual = np.median(times[~np.isnan(times)][:1001])  # A clock that is not yet set says 0.
    return next((unit for unit in (1.0, 1e3, 1e6, 1e9) if 1e9 <= usual / unit < 4.1e9), None)


def in_instants(duration: str | float, name: str, clock: Clock, second: float | None) -> float:
    """A checked duration, for times of this clock."""
    if isinstance(duration, str):
        if second is None:
            raise InputError(
                f"{name} is {duration!r}, but the times are plain numbers; give it as a number too"
            )
        return _seconds(duration, name) * second
    if clock.kind not in ("integer", "number"):
        raise InputError(f"{name} is {duration:g}, with no unit; write it as in '12h' or '7d'")
    return duration


def in_words(instants: float, second: float | None) -> str:
    """To three digits, in the largest of the usual units that it fills."""
    if second is None:
        return f"{instants:.6g}"
    seconds = instants / second
    size = max((size for size in (60, 3600, 86_400) if size <= seconds), default=1)
    return f"{float(f'{seconds / size:.3g}'):g}{_UNITS[size].split()[0]}"
