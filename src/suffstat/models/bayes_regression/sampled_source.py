"""A few thousand rows, taken as the first pass goes by, and let go when the fit returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, gcd
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from suffstat._types import Array
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.keys.codes import Codes
from suffstat.models.bayes_regression.regression_rows import RegressionRows

T = TypeVar("T")
SAMPLE_ROWS = 4096
_MOST_CELLS = 1 << 21
_MOST_PARTS = 64


def _most_rows(dim: int) -> int:
    return min(SAMPLE_ROWS, _MOST_CELLS // (dim + 1) + 1)


def _scattered(n: int, count: int) -> Array:
    """Distinct rows, of which any leading part is spread evenly and follows no period."""
    step = int(n * 0.6180339887) or 1
    while gcd(step, n) > 1:
        step += 1
    return np.arange(count) * step % n


class Sample(NamedTuple):
    """Parts of batches, each with the length of its batch; and the gaps among all their labels."""

    parts: tuple[tuple[RegressionRows, int], ...]
    n_rows: int
    label_gaps: Counter[str]

    @classmethod
    def of(cls, rows: RegressionRows) -> Sample:
        n, dim = rows.values.shape
        count = min(n, _most_rows(dim))
        gaps = Counter({name: int(found.sum()) for name, found in rows.label_gaps().items()})
        return cls(((rows.at(_scattered(n, count)), n),), n, gaps)

    def plus(self, other: Sample) -> Sample:
        parts, n_rows = self.parts + other.parts, self.n_rows + other.n_rows
        parts = parts[::2] if len(parts) > _MOST_PARTS else parts
        most = _most_rows(parts[0][0].values.shape[1])
        if (share := most / sum(n for _, n in parts)) < 1:
            parts = tuple((_shortened(rows, ceil(share * n)), n) for rows, n in parts)
        return Sample(parts, n_rows, self.label_gaps + other.label_gaps)

    @property
    def is_whole(self) -> bool:
        """Whether these are all the rows."""
        return sum(rows.count_of_rows for rows, _ in self.parts) == self.n_rows

    def rows(self) -> RegressionRows:
        """The parts, end to end."""
        first, *others = parts = [rows for rows, _ in self.parts]
        if not others:
            return first
        weights = [np.ones(x.count_of_rows) if x.weights is None else x.weights for x in parts]
        return RegressionRows(
            np.concatenate([rows.values for rows in parts]),
            np.concatenate([np.asarray(rows.target) for rows in parts]),
            None if first.weights is None else np.concatenate(weights),
            {name: _stacked_labels([x.factors[name] for x in parts]) for name in first.factors},
            {word: _stacked_keys([x.keys[word] for x in parts]) for word in first.keys},
        )


def _shortened(rows: RegressionRows, count: int) -> RegressionRows:
    """The first rows, without the keys of their whole batch if those are many."""
    from suffstat.runtime.polars_pool import rows_of

    rows = rows.at(np.arange(count)) if rows.count_of_rows > 1.1 * count else rows
    keys = {
        word: Codes(np.arange(len(codes.ids)), 0, rows_of(codes.labels, codes.positions()))
        for word, codes in rows.keys.items()
        if len(codes.labels) > SAMPLE_ROWS
    }
    return rows._replace(keys={**rows.keys, **keys})


def _stacked_labels(parts: Sequence[Codes]) -> Codes:
    import polars as pl

    labels = [x for codes in parts for x in codes.labels.gather(codes.positions()).to_list()]
    numbers: dict[Any, int] = {}
    ids = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    return Codes(ids, 0, pl.Series(list(numbers), dtype=pl.Object))


def _stacked_keys(parts: Sequence[Codes]) -> Codes:
    from suffstat.keys.matching import align
    from suffstat.runtime.polars_pool import rows_of

    if all(codes.labels.equals(parts[0].labels) for codes in parts[1:]):
        return Codes(np.concatenate([codes.positions() for codes in parts]), 0, parts[0].labels)
    labels, places = align([rows_of(codes.labels, codes.positions()) for codes in parts])
    return Codes(np.concatenate(places), 0, labels)


class _Sampled(Generic[T]):
    def __init__(self, total: T, sample: Sample) -> None:
        self.total, self.sample = total, sample

    def __add__(self, other: _Sampled[Any]) -> _Sampled[T]:
        return _Sampled(self.total + other.total, self.sample.plus(other.sample))


def _sampled(function: Callable[[Batch], T], batch: Batch) -> _Sampled[T]:
    return _Sampled(function(batch), Sample.of(RegressionRows.of(batch)))


def _of_rows(function: Callable[[RegressionRows], T], batch: Batch) -> T:
    return function(RegressionRows.of(batch))


class SampledSource(Source):
    """A source whose first pass leaves a `sample`."""

    sample: Sample | None = None

    def reduce(self, function: Callable[[Batch], T]) -> T | None:
        if self.sample is not None:
            return super().reduce(function)
        if (found := super().reduce(partial(_sampled, function))) is None:
            return None
        self.sample = found.sample
        return found.total

    @property
    def has_second_pass(self) -> bool:
        return self.sample is not None and (self.sample.is_whole or self.can_reread)

    def again(self, function: Callable[[RegressionRows], T]) -> T:
        """The sum of `function` over the rows, which are not read again if they are at hand."""
        if self.sample is not None and self.sample.is_whole:
            return function(self.sample.rows())
        found = self.reduce(partial(_of_rows, function))
        assert found is not None
        return found
