"""Putting distinct keys in order."""

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.keys.hash_table import leading_bytes
from suffstat.runtime.polars_pool import rows_of, sort_order

_MANY = 1 << 14


def key_order(keys: pl.DataFrame) -> Array:
    """`sort_order`. Many texts are sorted as numbers, by the first bytes in which they differ."""
    texts = keys.to_series().alias("")
    if len(keys) < _MANY or keys.dtypes != [pl.String] or texts.has_nulls():
        return sort_order(keys)
    first, last = str(texts.min()).encode(), str(texts.max()).encode()
    shared = next((j for j, byte in enumerate(first) if byte != last[j]), len(first))
    numbers = leading_bytes(texts, shared)
    order = np.argsort(numbers)
    same = np.diff(numbers[order]) == 0
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    order[tied] = order[tied][sort_order(rows_of(keys, order[tied]))]
    return order
