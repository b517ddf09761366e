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
    """

    def __init__(
        self,
        summary: DesignMoments,
        numbers: Sequence[str],
        intercept: bool,
        known: Array | None = None,
    ) -> None:
        self.factors, self.numbers = summary.factors, list(numbers)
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
