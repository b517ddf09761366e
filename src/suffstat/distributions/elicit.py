"""What the `from_interval` constructors share."""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.distribution import Scalar
from suffstat.errors import InputError
from suffstat.runtime.arguments import checked, checked_level

PARAMETER_RANGE = 1e-8, 1e300
Found = TypeVar("Found", bound=Scalar)


def ends_and_tail(
    lower: ArrayLike, upper: ArrayLike, level: float, rule: str
) -> tuple[Array, Array, float]:
    low, high = checked(lower, "lower", rule), checked(upper, "upper", rule)
    if np.any(low >= high):
        raise InputError(f"lower must be below upper, but they are {low} and {high}")
    return low, high, (1 - checked_level(level)) / 2


def confirmed(found: Found, low: Array, high: Array, level: float) -> Found:
    """`found`, if it has the interval that was asked for."""
    for end, wanted in zip(found.interval(level), (low, high), strict=True):
        if not np.allclose(end, wanted, rtol=1e-8, atol=0):
            raise InputError(f"no {type(found).__name__} that float64 can hold has this interval")
    return found
