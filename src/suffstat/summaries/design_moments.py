"""The summary of a regression's rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, listing
from suffstat.keys.categories import UNKNOWN, places, union
from suffstat.runtime.limits import check_room
from suffstat.summaries.kernels.states import WEIGHT, split_state, state_size
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import folded
from suffstat.summaries.subgroups import GROUP, Clusters, Levels, owners, rearranged
from suffstat.summaries.summary import Addend, Summary

MOST_LEVELS = 5000  # Of all factors together. The summary grows with the square of this.


class Factor(NamedTuple):
    """A column of labels. Its levels are in the order `declared` by its type, or else sorted."""

    name: str
    levels: tuple[Any, ...]
    declared: tuple[Any, ...] = ()

    @classmethod
    def of(cls, name: str, labels: Sequence[Any], declared: tuple[Any, ...]) -> Factor:
        levels = union(labels)
        if declared:
            ranks = places(levels, declared)
            order = np.argsort(np.where(ranks == UNKNOWN, len(declared), ranks), kind="stable")
            levels = tuple(levels[at] for at in order)
        return cls(name, levels, declared)


def check_levels(sizes: dict[str, int]) -> None:
    """Refuse factors of these sizes, if they have too many levels."""
    if sum(sizes.values()) > MOST_LEVELS:
        name = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"the column {name!r} has {sizes[name]:,} levels, and factors may have "
            f"{MOST_LEVELS:,} in all; pass it as absorb=, or leave it out of columns="
        )


def _same(first: Array | None, second: Array | None) -> bool:
    return first is second if first is None or second is None else np.array_equal(first, second)


class DesignMoments(Summary):
    """The moments of [an indicator for each level of each factor, the numbers, the target].

    Two add even if they have seen different levels. With absorbed `levels` or with `clusters`,
    it also keeps what those need.
    """

    __slots__ = ("clusters", "factors", "levels")

    def __init__(
        self,
        state: Array,
        discounts: Array | None = None,
        factors: Sequence[Sequence[Any]] = (),
        levels: Sequence[Any] | None = None,
        clusters: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(state, discounts)
        self.factors = tuple(Factor(*factor) for factor in factors)
        self.levels = None if levels is None else Levels(*levels)
        self.clusters = None if clusters is None else Clusters(*clusters)

    @classmethod
    def of(cls, moments: Moments, **others: Any) -> Self:
        """From the `moments` of all the columns, and the constructor's `others`."""
        return cls(**moments.stored(), **others)

    def stored(self) -> dict[str, Any]:
        parts = {"factors": self.factors, "levels": self.levels, "clusters": self.clusters}
        return super().stored() | parts

    @property
    def moments(self) -> Moments:
        """Of all the columns, whatever their absorbed level or cluster."""
        return Moments(self._state, self._discounts)

    @property
    def n(self) -> Array:
        return self._state[..., WEIGHT][()]

    @property
    def adds_safely(self) -> bool:
        """Factors may come to have too many levels between them."""
        return self.moments.adds_safely and not self.factors

    @property
    def n_indicators(self) -> int:
        return sum(len(factor.levels) for factor in self.factors)

    @property
    def n_numbers(self) -> int:
        """The columns of numbers, apart from the target."""
        return self.moments.dim - self.n_indicators - 1

    @property
    def n_groups(self) -> int:
        return self.batch_shape[0] if self.batch_shape else 1

    @property
    def size(self) -> int:
        levels, clusters = self.levels, self.clusters
        sizes = [levels.means.size if levels else 0, clusters.state.size if clusters else 0]
        return self._state.size + sum(sizes)

    def _over(self, sources: Array, factors: Sequence[Factor]) -> Self:
        if np.array_equal(sources, np.arange(dim := self.moments.dim)):
            return self._replaced(factors=factors)
        rows = self.n_groups + (len(self.clusters.keys) if self.clusters else 0)
        check_room(rows * state_size(len(sources)), f"a summary of {len(sources):,} terms")
        return self._replaced(
            state=rearranged(self._state, dim, sources),
            factors=factors,
            levels=self.levels and self.levels.over(sources),
            clusters=self.clusters and self.clusters.over(sources),
        )

    def over(self, factors: Sequence[Factor]) -> Self:
        """With an indicator for each level of these `factors`, seen or not."""
        if tuple(factors) == self.factors:
            return self
        starts = np.cumsum([0, *(len(factor.levels) for factor in self.factors)])
        own = {folded(x.name): (x.levels, at) for x, at in zip(self.factors, starts, strict=False)}
        sources = []
        for factor in factors:
            levels, start = own[folded(factor.name)]
            found = places(factor.levels, levels)
            sources.append(np.where(found < 0, -1, start + found))
        return self._over(np.r_[*sources, starts[-1] : self.moments.dim], factors)

    def select(self, order: Sequence[int]) -> Self:
        """With its numbers in this `order`."""
        first = self.n_indicators
        sources = np.r_[:first, first + np.array(order), self.moments.dim - 1]
        return self._over(sources, self.factors)

    def __getitem__(self, groups: Any) -> Self:
        part = super().__getitem__(groups)
        if self.levels or self.clusters:
            at = np.atleast_1d(np.arange(self.n_groups)[groups])
            part.levels = self.levels and self.levels.of_groups(at)
            part.clusters = self.clusters and self.clusters.of_groups(at, self.n_groups)
        return part

    def _fade(self, state: Array, factor: float) -> None:
        state[..., WEIGHT] *= factor
        split_state(state, self.moments.dim)[2][...] *= factor

    def discount(self, factor: float) -> Self:
        faded = super().discount(factor)
        if faded is not self:
            factors = np.full(self.n_groups, factor)
            faded.levels = self.levels and self.levels.faded(factors)
            faded.clusters = self.clusters and self.clusters.faded(factors)
        return faded

    def check_like(self, other: Self) -> None:
        for word, mine, theirs in [
            ("absorb", self.levels, other.levels),
            ("cluster", self.clusters, other.clusters),
        ]:
            if (mine is None) != (theirs is None):
                raise InputError(
                    f"only some of the data has {word}=; all of it needs that, or none"
                )
        mine_names, their_names = ([x.name for x in part.factors] for part in (self, other))
        if sorted(map(folded, mine_names)) != sorted(map(folded, their_names)):
            raise InputError(
                f"cannot add data with the factors [{listing(their_names)}] "
                f"to data with [{listing(mine_names)}]"
            )
        if other.n_numbers != self.n_numbers:
            raise InputError(
                f"cannot add data of {other.n_numbers} columns to data of {self.n_numbers}"
            )

    @classmethod
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        for addend in addends:
            addends[0].summary.check_like(addend.summary)
        factors = _joint_factors([addend.summary.factors for addend in addends])
        parts = [addend._replace(summary=addend.summary.over(factors)) for addend in addends]
        state = Moments._sum([x._replace(summary=x.summary.moments) for x in parts], groups)._state
        levels, clusters, later_fades = [], [], np.ones(groups)
        for summary, at, fade in reversed(parts):
            is_faded = (later_fades[at] != 1).any() if summary.levels or summary.clusters else False
            if found := summary.levels:
                levels.append((found.faded(later_fades[at]) if is_faded else found, at))
            if found := summary.clusters:
                clusters.append((found.faded(later_fades[at]) if is_faded else found, at))
            if fade != 1:
                later_fades[at] *= fade
        return cls(
            state,
            factors=factors,
            levels=Levels.total(levels[::-1], groups) if levels else None,
            clusters=Clusters.total(clusters[::-1]) if clusters else None,
        )

    def _is_sound(self) -> bool:
        dim, count, levels, clusters = self.moments.dim, self.n_groups, self.levels, self.clusters
        sound = self.moments._is_sound() and self.n_numbers >= 0
        if levels:
            sound &= levels.means.shape == (len(levels.keys), 1 + 2 * dim)
            sound &= levels.within.shape == (count, dim, dim)
            sound &= levels.fresh.shape == (len(levels.keys),)
            sound &= levels.keys.columns == [GROUP, "absorb"]
        if clusters:
            sound &= clusters.state.shape == (len(clusters.keys), state_size(dim))
            sound &= clusters.keys.columns == [GROUP, *["absorb"] * bool(levels), "cluster"]
        for part in (levels, clusters):
            if part:
                sound &= all(x is None or np.isfinite(x).all() for x in part[1:])
                sound &= bool(np.isin(owners(part.keys), np.arange(count)).all())
        return sound

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DesignMoments):
            return NotImplemented
        parts = [(self.levels, other.levels), (self.clusters, other.clusters)]
        return (self.moments, self.factors) == (other.moments, other.factors) and all(
            mine[0].equals(theirs[0]) and all(map(_same, mine[1:], theirs[1:]))
            if mine and theirs
            else mine is theirs
            for mine, theirs in parts
        )

    def __repr__(self) -> str:
        sizes = f"numbers={self.n_numbers}, factors={len(self.factors)}"
        return f"DesignMoments({self._heading()}, {sizes})"


def _joint_factors(parts: Sequence[tuple[Factor, ...]]) -> tuple[Factor, ...]:
    """Each factor with the levels of all the parts."""
    if all(part == parts[0] for part in parts):
        return parts[0]
    joint = []
    for name, _, _ in parts[0]:
        alike = [factor for part in parts for factor in part if folded(factor.name) == folded(name)]
        declared = max((factor.declared for factor in alike), key=len)
        joint.append(Factor.of(name, [x for factor in alike for x in factor.levels], declared))
    check_levels({factor.name: len(factor.levels) for factor in joint})
    return tuple(joint)
