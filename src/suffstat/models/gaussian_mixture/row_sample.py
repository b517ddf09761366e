"""A sample of a source's complete rows, drawn in one pass and in bounded memory.

Each row gets the key u / weight, with u spread evenly over (0, 1) by its position, and the rows
with the least keys are kept (priority sampling: Duffield, Lund and Thorup, 2007).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from suffstat._types import Array
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.runtime.compiling import frozen
from suffstat.runtime.threads import slices

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Its multiples fall in step with no period in the rows.
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class RowSample:
    """At most `most` rows, in the data's order: those whose keys are below `threshold`."""

    values: Array
    weights: Array
    keys: Array
    most: int
    threshold: float = np.inf

    @property
    def is_complete(self) -> bool:
        return self.threshold == np.inf

    def cut_to(self, most: int) -> RowSample:
        if len(self.keys) <= most:
            return replace(self, most=most)
        order = np.argpartition(self.keys, most)
        kept, threshold = np.sort(order[:most]), min(self.threshold, self.keys[order[most]])
        return RowSample(self.values[kept], self.weights[kept], self.keys[kept], most, threshold)

    def __add__(self, other: RowSample) -> RowSample:
        return RowSample(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.keys, other.keys]),
            self.most,
            min(self.threshold, other.threshold),
        ).cut_to(self.most)

    def rows(self) -> tuple[Array, Array | None]:
        """The values and their weights, which add up to no more rows than were looked at."""
        weights = self.weights
        if not self.is_complete:
            weights = np.maximum(weights * self.threshold, 1.0)
            weights /= max(weights.mean(), self.threshold)
        return frozen(self.values), None if (weights == 1).all() else weights


def _of_batch(most: int, salt: np.uint64, batch: Batch) -> RowSample:
    dim, first = batch.values.shape[1], batch.before + batch.rows.start
    sample = RowSample(np.empty((0, dim)), np.empty(0), np.empty(0), most)
    for rows in slices(batch.n_rows, max(_BLOCK_CELLS // dim, most // 2)):
        positions = np.arange(first + rows.start, first + rows.stop, dtype=np.uint64)
        keys = ((positions * _GOLDEN + salt) >> np.uint64(11)).view(np.int64) * 2.0**-53
        weights = np.ones(len(keys)) if batch.weights is None else batch.weights[rows]
        with np.errstate(all="ignore"):
            keys /= weights
        at = np.flatnonzero(keys < sample.threshold)
        values = batch.values[rows][at].astype(np.float64, copy=False)
        if np.isnan(values.sum()):
            complete = ~np.isnan(values).any(axis=1)
            at, values = at[complete], values[complete]
        sample += RowSample(values, weights[at], keys[at], most)
    return sample


def sample_of(source: Source, most: int, rng: np.random.Generator) -> RowSample:
    """One more pass over a source that has rows."""
    sample = source.reduce(partial(_of_batch, most, rng.integers(1 << 64, dtype=np.uint64)))
    assert sample is not None
    return sample
