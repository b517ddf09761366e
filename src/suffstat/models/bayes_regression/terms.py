"""Which of a summary's columns get a coefficient, and what they are called."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from suffstat._types import Array
from suffstat.keys.categories import UNKNOWN
from suffstat.summaries.design_moments import DesignMoments

BASE = -1


class Terms:
    """Inside, the indicators come before the numbers; users see the numbers first.

    So a number that a factor explains is the one that is found to be collinear.

    centred: whether there is an intercept, or one for each absorbed level.
    known: which levels to count, if not just those that have rows.
    has_prior: whether a prior can speak of a level that a group has no row of.
    """

    def __init__(
        self,
        summary: DesignMoments,
        numbers: Sequence[str],
        intercept: bool,
        known: Array | None = None,
        has_prior: bool = False,
    ) -> None:
        self.factors, self.numbers, self._has_prior = summary.factors, list(numbers), has_prior
        self.absorbs = summary.levels is not None
        self.centred, self.has_intercept = intercept or self.absorbs, intercept and not self.absorbs
        moments, total = summary.moments, summary.n_indicators
        counts = moments.origin[..., :total] * moments.n[..., None]
        self.level_counts = counts.reshape(summary.n_groups, total)
        # For each level, its column among the terms. A level seen only beside a gap has none.
        self.columns = np.where(
            self.level_counts.any(axis=0) if known is None else known, 0, UNKNOWN
        )
        self.spans = np.cumsum([0, *(len(factor.levels) for factor in self.factors)])
        for position, span in enumerate(map(slice, self.spans, self.spans[1:])):
            if (
                self.centred or position
            ):  # Else the first factor's levels stand in for the intercept.
                self.columns[span][np.flatnonzero(self.columns[span] == 0)[:1]] = BASE
        chosen = np.flatnonzero(self.columns == 0)
        self.columns[chosen] = np.arange(len(chosen))
        self.n_indicators, self.size = len(chosen), len(chosen) + len(numbers)
        self.chosen: Array = np.r_[chosen, total : moments.dim]  # With the target.
        self.order: Array = np.r_[self.n_indicators : self.size, : self.n_indicators]

    @cached_property
    def inner_names(self) -> list[str]:
        levels = [f"{x.name}={level}" for x in self.factors for level in x.levels]
        return [levels[at] for at in self.chosen[: self.n_indicators]] + self.numbers

    @property
    def names(self) -> list[str]:
        """As users see them."""
        return ["intercept"] * self.has_intercept + [self.inner_names[j] for j in self.order]

    @property
    def shown(self) -> Array:
        """Where each of `names` is in a vector [intercept, the terms in their inner order]."""
        return np.r_[[0] * self.has_intercept, 1 + self.order].astype(np.intp)

    @cached_property
    def lacking_bases(self) -> list[tuple[Array, Array, str]]:
        """(groups, places in [intercept, terms], the base) where groups have several levels of a
        factor but not its base. Another level stands in, which changes what those terms mean."""
        found: list[tuple[Array, Array, str]] = []
        for factor, start, stop in zip(self.factors, self.spans, self.spans[1:], strict=False):
            columns, seen = self.columns[start:stop], self.level_counts[:, start:stop] > 0
            if self._has_prior or not len(base := np.flatnonzero(columns == BASE)):
                continue
            if len(groups := np.flatnonzero(~seen[:, base[0]] & (seen.sum(axis=1) > 1))):
                first = self.columns[: 0 if self.centred else self.spans[1]]
                places = np.r_[0, 1 + first[first >= 0], 1 + columns[columns >= 0]]
                found.append((groups, places, f"{factor.name}={factor.levels[base[0]]}"))
        return found

    @cached_property
    def is_baseless(self) -> Array:
        """For each group, which of [intercept, terms] are among the `lacking_bases`."""
        found = np.zeros((len(self.level_counts), 1 + self.size), dtype=bool)
        for groups, places, _ in self.lacking_bases:
            found[np.ix_(groups, places)] = True
        return found

    def rows_behind(self) -> Array:
        """For each group, and each level among [intercept, terms]: its rows or those of its base,
        whichever are fewer. A level of one row does not count, as it shows no noise."""
        counts = np.where(self.level_counts > 1 + 1e-9, self.level_counts, np.inf)
        least = np.full((len(counts), 1 + self.size), np.inf)
        for span in map(slice, self.spans, self.spans[1:]):
            columns, own = self.columns[span], counts[:, span]
            base = own[:, columns == BASE].min(axis=1, initial=np.inf, keepdims=True)
            least[:, 1 + columns[columns >= 0]] = np.minimum(own[:, columns >= 0], base)
        return least
