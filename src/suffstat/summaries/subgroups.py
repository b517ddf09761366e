"""What a regression keeps for the parts of its groups: absorbed levels, and clusters.

Both have a frame of keys, whose column "group" is the position of the group that a part is in.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.keys.codes import Codes, encode_rows
from suffstat.runtime.compiling import frozen
from suffstat.summaries.kernels.level_means import add_means, split_means, subtract_means
from suffstat.summaries.kernels.states import WEIGHT, split_state, state_size
from suffstat.summaries.moments import Moments
from suffstat.summaries.summary import Addend

if TYPE_CHECKING:
    import polars as pl

GROUP = "group"


def numbered(positions: Array, count: int, like: Codes | None = None) -> Codes:
    """Positions among so many groups, as codes. Taking the type of others spares a compilation."""
    if like is not None and like.ids.itemsize >= 4:
        positions = positions.astype(like.ids.dtype, copy=False)
    return Codes(frozen(positions), 0, range(count))


def subgroup_codes(groups: Codes | None, keys: Mapping[str, Codes]) -> Codes:
    """The codes of each row's group and `keys` together. Each key has one column of labels."""
    import polars as pl

    labels = {name: codes.labels.to_series().alias("") for name, codes in keys.items()}
    first, *others = keys.values()
    if groups is None and all(
        np.array_equal(x.ids, first.ids) and x.low == first.low for x in others
    ):
        count = min(map(len, labels.values()))
        columns = {name: column[:count] for name, column in labels.items()}
        return first._replace(labels=pl.DataFrame({GROUP: np.zeros(count, np.int64), **columns}))
    parts = {**({} if groups is None else {GROUP: groups}), **keys}
    joint = encode_rows({name: codes.ids for name, codes in parts.items()}, slots=1 << 12)
    at = {x: joint.labels[x].to_numpy().astype(np.int64) - parts[x].low for x in parts}
    owners = at.get(GROUP, np.zeros(len(joint.labels), np.int64))
    columns = {name: column.gather(at[name]) for name, column in labels.items()}
    return joint._replace(labels=pl.DataFrame({GROUP: owners, **columns}))


def owners(keys: pl.DataFrame) -> Array:
    return keys.get_column(GROUP).to_numpy()


def moved(keys: pl.DataFrame, places: Array) -> pl.DataFrame:
    """The keys, once group g has become places[g]."""
    import polars as pl

    return pl.DataFrame(keys.to_dict() | {GROUP: places[owners(keys)].astype(np.int64)})


def rearranged(state: Array, dim: int, sources: Array) -> Array:
    """States of moments whose column j is the old column sources[j], or zeros where that is −1."""
    out = np.zeros((*state.shape[:-1], state_size(len(sources))))
    out[..., : WEIGHT + 1] = state[..., : WEIGHT + 1]
    (origin, remainder, scatter), old = split_state(out, len(sources)), split_state(state, dim)
    origin[...], remainder[...] = (_columns(x, sources) for x in old[:2])
    scatter[...] = _columns(_columns(old[2], sources).mT, sources)
    return out


def _columns(array: Array, sources: Array) -> Array:
    taken = array.take(sources, axis=-1)
    taken[..., sources < 0] = 0
    return taken


class Levels(NamedTuple):
    """The weight and mean of each absorbed level, and each group's scatter about those means."""

    keys: pl.DataFrame
    means: Array  # A row for each key, as `split_means` reads it.
    within: Array  # (groups, d, d)
    freshness: Array | None = None  # Of each level, Σ w f² / Σ w f for its rows' discounts f.

    @property
    def fresh(self) -> Array:
        """The `freshness`, which is 1 until there is a discount."""
        return np.ones(len(self.keys)) if self.freshness is None else self.freshness

    def over(self, sources: Array) -> Levels:
        """With the columns that `rearranged` would give."""
        weight, *parts = split_means(self.means)
        means = np.column_stack([weight, *(_columns(part, sources) for part in parts)])
        within = _columns(_columns(self.within, sources).mT, sources)
        return self._replace(means=means, within=within)

    def faded(self, factors: Array) -> Levels:
        """With the weights of each group times its factor."""
        means, each = self.means.copy(), factors[owners(self.keys)]
        means[:, 0] *= each
        return Levels(self.keys, means, self.within * factors[:, None, None], self.fresh * each)

    def of_groups(self, groups: Array) -> Levels:
        keys, kept = _of_groups(self.keys, groups, len(self.within))
        freshness = None if self.freshness is None else self.freshness[kept]
        return Levels(keys, self.means[kept], self.within[groups], freshness)

    @classmethod
    def total(cls, parts: Sequence[tuple[Levels, Array]], groups: int) -> Levels:
        """The sum of parts, each with the places of its groups."""
        from suffstat.keys.matching import align

        keys, places = align([moved(part.keys, at) for part, at in parts])
        means = np.zeros((len(keys), parts[0][0].means.shape[1]))
        within = np.zeros((groups, *parts[0][0].within.shape[1:]))
        for (part, _), at in zip(parts, places, strict=True):
            add_means(means, at, frozen(part.means))
        is_shared = np.bincount(np.concatenate(places), minlength=len(keys)) > 1
        for (part, group_places), at in zip(parts, places, strict=True):
            np.add.at(within, group_places, part.within)
            if len(shared := np.flatnonzero(is_shared[at])):  # Their means have moved.
                weight, origin, remainder = split_means(part.means[shared])
                steps = np.empty(origin.shape)
                subtract_means(frozen(origin.copy()), at[shared], frozen(means), steps)
                codes = numbered(owners(keys)[at[shared]], groups) if groups > 1 else None
                between = Moments.gather(frozen(steps + remainder), weight, codes)
                within += between.scatter_about(0.0)
        if all(part.freshness is None for part, _ in parts):
            return cls(keys, means, within)
        squares = np.concatenate([part.means[:, 0] * part.fresh for part, _ in parts])
        squares = np.bincount(np.concatenate(places), squares, len(keys))
        return cls(keys, means, within, squares / np.where(means[:, 0] > 0, means[:, 0], 1.0))


class Clusters(NamedTuple):
    """The moments of each cluster; with absorbed levels, of each level's part of it."""

    keys: pl.DataFrame
    state: Array

    @property
    def moments(self) -> Moments:
        return Moments(self.state)

    def over(self, sources: Array) -> Clusters:
        return Clusters(self.keys, rearranged(self.state, self.moments.dim, sources))

    def faded(self, factors: Array) -> Clusters:
        state, each = self.state.copy(), factors[owners(self.keys)]
        state[:, WEIGHT] *= each
        split_state(state, self.moments.dim)[2][...] *= each[:, None, None]
        return Clusters(self.keys, state)

    def of_groups(self, groups: Array, count: int) -> Clusters:
        keys, kept = _of_groups(self.keys, groups, count)
        return Clusters(keys, self.state[kept])

    @classmethod
    def total(cls, parts: Sequence[tuple[Clusters, Array]]) -> Clusters:
        from suffstat.keys.matching import align

        keys, places = align([moved(part.keys, at) for part, at in parts])
        addends = [Addend(part.moments, at) for (part, _), at in zip(parts, places, strict=True)]
        return cls(keys, Moments.total(addends, len(keys)).stored()["state"])


def _of_groups(keys: pl.DataFrame, groups: Array, count: int) -> tuple[pl.DataFrame, Array]:
    """The keys that lie in these of `count` groups, numbered anew, and their old positions."""
    from suffstat.runtime.polars_pool import rows_of

    places = np.full(count, -1)
    places[groups] = np.arange(len(groups))
    kept = np.flatnonzero(places[owners(keys)] >= 0)
    return moved(rows_of(keys, kept), places), kept
