"""The value at which each column is capped: given, or found as a quantile of all the rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Self

import numpy as np

from suffstat._types import Array
from suffstat.decide.experiments.metrics import Measures, read_column
from suffstat.errors import InputError
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.runtime.arguments import single
from suffstat.runtime.threads import slices
from suffstat.summaries.names import Name, match

_KEPT = 1 << 17  # Enough for the 0.99 quantile of 13 million rows. More takes a further pass.
_BLOCK_ROWS = 1 << 20


@dataclass(frozen=True)
class _Largest:
    """The `most` largest of a column's n values, in no order."""

    values: Array
    most: int
    n: int
    is_yes_or_no: bool

    @classmethod
    def of(cls, column: Array, most: int) -> Self:
        values = column[~np.isnan(column)].astype(np.float64, copy=False)
        is_yes_or_no = bool(((values == 0) | (values == 1)).all())
        return cls(_largest(values, most), most, len(values), is_yes_or_no)

    def __add__(self, other: Self) -> Self:
        values = _largest(np.r_[self.values, other.values], self.most)
        is_yes_or_no = self.is_yes_or_no and other.is_yes_or_no
        return type(self)(values, self.most, self.n + other.n, is_yes_or_no)

    def rank(self, share: float) -> int:
        """From the top, of the least value that has this `share` of the rows at or below it."""
        return self.n + 1 - max(ceil(round(share * self.n, 6)), 1)


def _largest(values: Array, most: int) -> Array:
    return values if len(values) <= most else np.partition(values, -most)[-most:].copy()


class _Tails(dict[Name, _Largest]):
    """By column."""

    def __add__(self, other: "_Tails") -> "_Tails":
        pairs = zip(self.items(), match(list(self), list(other)), strict=True)
        return _Tails({name: tail + other[theirs] for (name, tail), theirs in pairs})


def _tails(measures: Measures, most: int, batch: Batch) -> _Tails:
    header, tails = batch.names.columns or (), _Tails()
    for name, number in measures.caps_by_column(header).items():
        if _is_quantile(number):
            tails[name] = _Largest.of(np.empty(0), most)
            for rows in slices(batch.n_rows, _BLOCK_ROWS):
                tails[name] += _Largest.of(read_column(batch, header.index(name), rows), most)
    return tails


def _is_quantile(number: float) -> bool:
    return 0 < number < 1


def with_caps(
    measures: Measures, cap: float | Mapping[Name, float] | None, source: Source
) -> Measures:
    """A lone number serves every metric. A quantile leaves a column of yes or no as it is."""
    if cap is None:
        return measures
    given = cap if isinstance(cap, Mapping) else dict.fromkeys(measures.metrics, cap)
    measures = measures._replace(caps={name: single(x, "cap") for name, x in given.items()})
    if not any(map(_is_quantile, measures.caps.values())):
        return measures
    if not source.can_reread:
        raise InputError(
            "a cap at a quantile needs a pass of its own, and a stream can be read only once; "
            "give the cap as a value"
        )
    most = _KEPT
    while tails := source.reduce(partial(_tails, measures, most)):
        caps = measures.caps_by_column(source.names.columns or ())
        ranks = {x: tail.rank(caps[x]) for x, tail in tails.items() if not tail.is_yes_or_no}
        if (needed := max(ranks.values(), default=0)) <= most:
            found = {x: float(_largest(tails[x].values, rank).min()) for x, rank in ranks.items()}
            return measures._replace(caps={x: caps[x] for x in caps if x not in tails} | found)
        most = needed
    return measures
