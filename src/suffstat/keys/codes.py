"""Labels to positions: each distinct key or category gets a number, and each row that number."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.keys.hash_table import number_texts, number_words
from suffstat.runtime.arrays import extremes
from suffstat.runtime.compiling import frozen, kernel
from suffstat.runtime.threads import run, slices

if TYPE_CHECKING:
    import polars as pl

_BLOCK = 1 << 18
NO_GROUPS = frozen(np.empty(0, dtype=np.uint32))


class Codes(NamedTuple):
    """Row i has the label labels[ids[i] − low]. Some labels may be unused; one may be null.

    Integers that lie close together serve as their own ids, which is why there is a `low`.
    """

    ids: Array
    low: int
    labels: Any  # A Polars Series, or a DataFrame for the keys of groups.

    def positions(self) -> Array:
        return self.ids.astype(np.intp) - self.low


def distinct_rows(*columns: Array) -> tuple[Array, Array]:
    """Number the rows of float64 columns: each row's number, and each number's first row."""
    ids, firsts = number_words(columns[0])
    for column in columns[1:]:
        ids, firsts = number_words(ids.astype(np.uint64) << np.uint64(32) | number_words(column)[0])
    return ids, firsts


def _encode_integers(values: Array, slots: int) -> Codes:
    import polars as pl

    widest = min(slots, 2 * len(values) + 256)
    if len(values) and abs(int(values[0]) - int(values[-1])) < widest:
        low, high = extremes(values)
        if high - low < widest and high < 1 << 62:
            index = values.view(np.int64) if values.dtype == np.uint64 else values
            return Codes(frozen(index), low, pl.Series(np.arange(low, high + 1)))
    index, firsts = number_words(values if values.itemsize == 8 else values.astype(np.int64))
    return Codes(frozen(index), 0, pl.Series(values[firsts]))


def _encode_stored(values: pl.Series, slots: int) -> Codes | None:
    """For a Series of NumPy's integers, in which null is taken as one above the greatest."""
    import polars as pl

    if not values.dtype.is_integer() or values.dtype in (pl.Int128, pl.UInt128):
        return None
    if not values.has_nulls():
        return _encode_integers(values.to_numpy(), slots)
    greatest = values.max()
    if not isinstance(greatest, int) or greatest == np.iinfo(values[:0].to_numpy().dtype).max:
        return None
    # `fill_null` would use Polars' threads, which hang after a fork.
    filled = values.zip_with(values.is_not_null(), pl.Series([greatest + 1], dtype=values.dtype))
    codes = _encode_integers(filled.to_numpy(), slots)
    null = int(codes.labels.to_numpy().argmax())
    return codes._replace(labels=codes.labels.clone().scatter(null, None))


def _encode_objects(values: list[Any]) -> Codes:
    import polars as pl

    numbers: dict[Any, int] = {}
    try:
        index = [numbers.setdefault(value, len(numbers)) for value in values]
    except TypeError as error:
        raise InputError(f"labels must be hashable: {error}") from None
    return Codes(frozen(np.array(index, np.uint32)), 0, pl.Series(list(numbers), dtype=pl.Object))


def _encode_hashes(values: pl.Series, seed: int = 0) -> Codes:
    """Number the hashes, then confirm that no two labels shared one."""
    hashes, blocks = np.empty(len(values), dtype=np.uint64), slices(len(values), _BLOCK)
    run(lambda rows: np.copyto(hashes[rows], values[rows].hash(seed).to_numpy()), blocks)
    index, firsts = number_words(hashes)
    labels = values.gather(firsts).rechunk()
    if all(run(lambda rows: labels.gather(index[rows]).equals(values[rows]), blocks)):
        return Codes(frozen(index), 0, labels)
    return _encode_hashes(values, seed + 1)


def encode(values: Array | pl.Series, slots: int = 1 << 21) -> Codes:
    """The codes of a vector of integers or a Series. Unused labels never exceed `slots`."""
    import polars as pl

    if isinstance(values, np.ndarray):
        return _encode_integers(values, slots)
    values = values.alias("")  # Polars takes a name such as "*" or "^a.*$" for a pattern.
    if values.dtype == pl.Object or values.dtype.is_nested():
        items = values.to_list()
        return _encode_objects([tuple(x) if isinstance(x, list) else x for x in items])
    if values.dtype.is_float():
        floats = np.add(values.to_numpy(), 0.0, dtype=np.float64)  # −0 is 0.
        np.copyto(floats, np.nan, where=np.isnan(floats))  # And every NaN is the same.
        index, firsts = number_words(floats)
        labels = pl.Series(floats[firsts], nan_to_null=True).cast(values.dtype)
        codes = Codes(frozen(index), 0, labels)
        if values.dtype == pl.Float64:
            return codes
        # A Float32 is the decimal that it prints as: 0.1, and not 0.10000000149.
        return codes._replace(labels=codes.labels.cast(pl.String).cast(pl.Float64))
    if values.dtype == pl.String:
        index, firsts = number_texts(values)
        return Codes(frozen(index), 0, values[firsts].rechunk())
    # Categories, dates and booleans are stored as integers.
    stored = values
    if not values.dtype.is_integer():  # This takes Polars longer than a small fit.
        stored = values.cast(pl.UInt8) if values.dtype == pl.Boolean else values.to_physical()
    is_category = isinstance(values.dtype, pl.Categorical | pl.Enum)
    if (found := _encode_stored(stored, slots)) is None:
        codes = _encode_hashes(values)
        return codes._replace(labels=codes.labels.cast(pl.String)) if is_category else codes
    codes = found
    if values.dtype.is_integer():
        return codes
    if isinstance(values.dtype, pl.Categorical | pl.Enum):
        known = values.dtype.categories
        names = known if isinstance(known, pl.Series) else known.to_series()
        return codes._replace(labels=names.alias("").gather(codes.labels))
    return codes._replace(labels=codes.labels.cast(stored.dtype).cast(values.dtype))


@kernel
def _pair(first: Array, low: int, size: int, second: Array, second_low: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = (first[i] - low) * size + (second[i] - second_low)


def _paired(first: Codes, second: Codes) -> Array:
    size = len(second.labels)
    out = np.empty(len(first.ids), np.uint32 if len(first.labels) * size < 1 << 32 else np.int64)
    run(
        lambda r: _pair(first.ids[r], first.low, size, second.ids[r], second.low, out[r]),
        slices(len(out), _BLOCK),
    )
    return out


def encode_rows(columns: Mapping[str, Array | pl.Series], slots: int = 1 << 21) -> Codes:
    """The codes of the rows of one or more columns; the labels are a DataFrame."""
    from suffstat.runtime.polars_pool import rows_of

    (name, first), *others = columns.items()
    codes = encode(first, slots)
    codes = codes._replace(labels=codes.labels.to_frame(name))
    for name, column in others:
        added = encode(column, slots)
        size = len(added.labels)
        pairs = _encode_integers(_paired(codes, added), slots)
        old, new = np.divmod(pairs.labels.to_numpy(), max(size, 1))
        labels = rows_of(codes.labels, old).hstack([added.labels.gather(new).alias(name)])
        codes = pairs._replace(labels=labels)
    return codes
