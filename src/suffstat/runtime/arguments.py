"""Checks of the settings and parameters that users pass."""

import operator
from collections.abc import Callable

import numpy as np

from suffstat._types import Array, Seed
from suffstat.errors import InputError
from suffstat.runtime.arrays import as_floats

_RULES: dict[str, Callable[[Array], Array]] = {
    "finite": np.isfinite,
    "positive and finite": lambda x: (x > 0) & (x < np.inf),
    "finite and not negative": lambda x: (x >= 0) & (x < np.inf),
    "a whole number of 0 or more": lambda x: (x >= 0) & (x < np.inf) & (x == np.floor(x)),
    "between 0 and 1": lambda x: (x >= 0) & (x <= 1),
    "strictly between 0 and 1": lambda x: (x > 0) & (x < 1),
    "above 0 and at most 1": lambda x: (x > 0) & (x <= 1),
}


def checked(data: object, name: str, rule: str = "finite", ndim: int = 0) -> Array:
    """A float64 copy of a parameter of `ndim` dimensions or more, whose values obey `rule`."""
    array = as_floats(data, name).copy()
    if array.ndim < ndim or 0 in array.shape[array.ndim - ndim :]:
        kind = "vector" if ndim == 1 else "matrix"
        raise InputError(f"{name} must be a {kind}, but its shape is {array.shape}")
    valid = _RULES[rule](array)
    if not valid.all():
        raise InputError(f"{name} must be {rule}, not {array[~valid][0]:g}")
    return array


def positive(data: object, name: str, ndim: int = 0) -> Array:
    return checked(data, name, "positive and finite", ndim)


def single(data: object, name: str, rule: str = "finite") -> float:
    """One number that obeys `rule`."""
    array = checked(data, name, rule)
    if array.ndim:
        raise InputError(f"{name} must be one number, but its shape is {array.shape}")
    return float(array)


def checked_level(level: object) -> float:
    return single(level, "level", "strictly between 0 and 1")


def generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(f"rng must be a seed of 0 or more or a Generator, not {rng!r}") from None


def whole(value: object, name: str, least: int = 0) -> int:
    """`value` as an int, if it is an integer of `least` or more."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be an integer of {least} or more, not {value!r}")
    return operator.index(value)
