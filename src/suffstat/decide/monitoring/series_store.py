"""The state of every series that a monitor knows, with their keys."""

from typing import Any, Self

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.decide.monitoring.admission import LEDGER
from suffstat.decide.monitoring.scoring import SERIES
from suffstat.decide.monitoring.seasons import SEASONS
from suffstat.errors import InputError
from suffstat.io.storage.model_file import NarrowArray
from suffstat.keys.matching import align
from suffstat.runtime.polars_pool import rows_of, sort_order


class SeriesStore:
    """Arrays with a record for each series, in the order in which the series were met.

    Kernels change the records in place. Without groups there is one series, and no keys.
    """

    def __init__(
        self, keys: pl.DataFrame | None, ledger: Array, series: Array, seasons: Array
    ) -> None:
        self.keys, self.ledger, self.series = keys, ledger, series
        self.seasons = seasons  # Empty until some series needs them, as they are large.

    @classmethod
    def blank(cls, keys: pl.DataFrame | None, has_seasons: bool = False) -> Self:
        size = 1 if keys is None else len(keys)
        ledger = np.zeros(size, LEDGER)
        ledger["time"] = -np.inf
        return cls(keys, ledger, np.zeros(size, SERIES), np.zeros(size * has_seasons, SEASONS))

    def __len__(self) -> int:
        return len(self.ledger)

    @property
    def _arrays(self) -> list[Array]:
        """As plain bytes, which NumPy copies many times faster than it does field by field."""
        return [x.view(f"V{x.itemsize}") for x in (self.ledger, self.series, self.seasons)]

    def _with(self, keys: pl.DataFrame | None, arrays: list[Array]) -> Self:
        ledger, series, seasons = arrays
        return type(self)(keys, ledger.view(LEDGER), series.view(SERIES), seasons.view(SEASONS))

    def take(self, positions: Array) -> Self:
        """A copy of some series."""
        keys = None if self.keys is None else rows_of(self.keys, positions)
        return self._with(keys, [x[positions] if len(x) else x for x in self._arrays])

    def put(self, positions: Array, other: "SeriesStore") -> None:
        if len(other.seasons):
            self.need_seasons()
        for ours, theirs in zip(self._arrays, other._arrays, strict=True):
            if len(ours):
                ours[positions] = theirs if len(theirs) else np.zeros(1, ours.dtype)

    def need_seasons(self) -> None:
        if not len(self.seasons):
            self.seasons = np.zeros(len(self), SEASONS)

    def in_order(self) -> Array:
        """The positions of the series, in order of their keys."""
        return np.zeros(1, np.intp) if self.keys is None else sort_order(self.keys)

    def counts(self, name: str) -> Array:
        """A field that counts rows, in order of the keys."""
        counts = (self.series if name == "n" else self.ledger)[name].astype(np.int64)
        return counts[0] if self.keys is None else counts[self.in_order()]

    def check_width(self, keys: pl.DataFrame | None) -> None:
        widths = [0 if x is None else x.width for x in (self.keys, keys)]
        if widths[0] != widths[1]:
            had, has = (f"{n} key{'s' * (n > 1)}" if n else "no groups" for n in widths)
            raise InputError(f"the monitor has {had}, but the new data has {has}; check by=")

    def including(self, keys: pl.DataFrame | None) -> tuple[Self, Array]:
        """A store with these distinct keys too, and their positions. If none is new, this one."""
        self.check_width(keys)
        if keys is None or self.keys is None:
            return self, np.zeros(1, np.intp)
        if keys.schema == self.keys.schema and keys.equals(self.keys):
            return self, np.arange(len(keys))
        distinct, (known, wanted) = align([self.keys, keys])
        is_new = np.ones(len(distinct), dtype=bool)
        is_new[known] = False
        order = np.concatenate([known, np.flatnonzero(is_new)])
        positions = np.empty(len(distinct), np.intp)
        positions[order] = np.arange(len(order))
        if not is_new.any():
            return self, positions[wanted]
        grown = self.blank(rows_of(distinct, order))
        grown.put(np.arange(len(self)), self)
        return grown, positions[wanted]

    def stored(self) -> dict[str, Any]:
        """Each field as an array, with the series in order of their keys."""
        order = self.in_order()
        # A series that is too young to have begun on its seasons takes no room for them.
        begun = (
            self.seasons["visit_weight"][order, 0] > 0
            if len(self.seasons)
            else np.zeros(len(order), bool)
        )

        def fields(records: Array, positions: Array) -> dict[str, Array | NarrowArray]:
            arrays = {name: records[name][positions] for name in records.dtype.names or ()}
            return {name: x if x.itemsize == 8 else NarrowArray(x) for name, x in arrays.items()}

        return {
            "keys": None if self.keys is None else rows_of(self.keys, order),
            "ledger": fields(self.ledger, order),
            "series": fields(self.series, order),
            "has_seasons": NarrowArray(begun.astype(np.uint8)),
            "seasons": fields(self.seasons, order[begun]),
        }

    @classmethod
    def restored(cls, content: dict[str, Any]) -> Self:
        keys = content["keys"]
        if content["ledger"]["time"].shape != (1 if keys is None else len(keys),):
            raise ValueError("its keys and its series differ in number")
        store, everyone = cls.blank(keys, content["has_seasons"].any()), slice(None)
        for records, fields, which in (
            (store.ledger, content["ledger"], everyone),
            (store.series, content["series"], everyone),
            (store.seasons, content["seasons"], np.flatnonzero(content["has_seasons"])),
        ):
            for name in records.dtype.names or ():
                if np.isnan(fields[name]).any() or fields[name].shape != records[name][which].shape:
                    raise ValueError(f"its field {name!r} has a gap, or the wrong shape")
                records[name][which] = fields[name]
        return store
