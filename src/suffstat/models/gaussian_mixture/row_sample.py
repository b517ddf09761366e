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
from suffstat.summaries.column_moments import ColumnMoments

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Its multiples fall in step with no period in the rows.
_BLOCK_CELLS = 1 << 18
_LEAST_SHARE = 0.8  # Of each variance, that a plain sample must show.


@dataclass(frozen=True)
class RowSample:
    """At most `most` rows, in the data's order: those whose keys are below `threshold`."""

    values: Array
    weights: Array
    boosts: Array  # How many times likelier each was to be drawn than its weight alone made it.
    keys: Array
    most: int
    threshold: float = np.inf

    @property
    def is_complete(self) -> bool:
        return self.threshold == np.inf

    @property
    def _arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.values, self.weights, self.boosts, self.keys

    def cut_to(self, most: int) -> RowSample:
        if len(self.keys) <= most:
            return replace(self, most=most)
        order = np.argpartition(self.keys, most)
        kept, threshold = np.sort(order[:most]), min(self.threshold, self.keys[order[most]])
        values, weights, boosts, keys = (array[kept] for array in self._arrays)
        return RowSample(values, weights, boosts, keys, most, threshold)

    def __add__(self, other: RowSample) -> RowSample:
        values, weights, boosts, keys = map(
            np.concatenate, zip(self._arrays, other._arrays, strict=True)
        )
        threshold = min(self.threshold, other.threshold)
        return RowSample(values, weights, boosts, keys, self.most, threshold).cut_to(self.most)

    def rows(self) -> tuple[Array, Array | None]:
        """The values and their weights, which add up to no more rows than were looked at."""
        weights = self.weights
        if not self.is_complete:
            weights = np.maximum(weights * self.threshold, 1 / self.boosts)
            weights /= max(weights.mean(), self.threshold)
        return frozen(self.values), None if (weights == 1).all() else weights


def _boosts(values: Array, overall: ColumnMoments) -> Array:
    sd = np.sqrt(overall.squares / overall.n)
    scores = (values - overall.mean) / np.where(sd > 0, sd, 1.0)
    return 1 + np.vecdot(scores, scores) / overall.dim


def _of_batch(most: int, salt: np.uint64, overall: ColumnMoments | None, batch: Batch) -> RowSample:
    dim, first = batch.values.shape[1], batch.before + batch.rows.start
    sample = RowSample(np.empty((0, dim)), np.empty(0), np.empty(0), np.empty(0), most)
    for rows in slices(batch.n_rows, max(_BLOCK_CELLS // (dim + 2), most // 2)):
        positions = np.arange(first + rows.start, first + rows.stop, dtype=np.uint64)
        keys = ((positions * _GOLDEN + salt) >> np.uint64(11)).view(np.int64) * 2.0**-53
        weights = boosts = np.ones(len(keys))
        with np.errstate(all="ignore"):
            if batch.weights is not None:
                keys /= (weights := batch.weights[rows])
            if overall is not None:
                keys /= (boosts := _boosts(batch.values[rows], overall))
        at = np.flatnonzero(keys < sample.threshold)
        values = batch.values[rows][at].astype(np.float64, copy=False)
        if np.isnan(values.sum()):
            complete = ~np.isnan(values).any(axis=1)
            at, values = at[complete], values[complete]
        sample += RowSample(values, weights[at], boosts[at], keys[at], most)
    return sample


def sample_of(
    source: Source, overall: ColumnMoments, most: int, most_held: int, rng: np.random.Generator
) -> tuple[RowSample, RowSample]:
    """A sample of `most` rows, and one of `most_held`, from a source whose summary is `overall`.

    A few wild rows can drag a component off, so the search must know of them. If the sample lacks
    much of the variance, it is drawn again, favouring rows that lie far out.
    """
    salt = rng.integers(1 << 64, dtype=np.uint64)

    def drawn(favoured: ColumnMoments | None) -> tuple[RowSample, RowSample]:
        held = source.reduce(partial(_of_batch, max(most, most_held), salt, favoured))
        assert held is not None
        return held.cut_to(most), held

    plain = drawn(None)
    found = ColumnMoments.gather(*plain[0].rows(), None)
    is_fair = (found.squares / found.n >= _LEAST_SHARE * overall.squares / overall.n).all()
    return plain if is_fair else drawn(overall)
