"""Models that have a distribution for the next row, and so can score and draw rows."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from suffstat._types import Array, Column, Data, Notes, Seed
from suffstat.distributions.elliptical import Elliptical
from suffstat.errors import SkippedRowsWarning, warn
from suffstat.io.batch import Batch
from suffstat.io.files.file import File
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.models.core.family import centre
from suffstat.models.core.model import Model, Totals
from suffstat.models.core.observations import (
    Formula,
    check_width,
    log_density,
    range_end,
    tail_area,
)
from suffstat.models.core.state import result
from suffstat.runtime.arguments import generator, whole
from suffstat.runtime.threads import slices
from suffstat.summaries.keyed import S

if TYPE_CHECKING:
    import polars as pl


class DensityModel(Model[S]):
    """A subclass gives `next_row`."""

    @property
    @abstractmethod
    def next_row(self) -> Any:
        """The distribution of the next observation; a batch of them, if there are groups."""

    @property
    def _new_group(self) -> Any:
        """The distribution for a group that was never seen, if there is one."""
        return None

    def _apply(self, formula: Formula, batch: Batch, groups: Array | None, new: bool) -> Array:
        """The formula for each row under its own group, or else as if its group were `new`."""
        distribution, observations = self._new_group if new else self.next_row, self.observations
        if observations.kind == "rows":
            if batch.n_rows == 0:
                return np.empty(0)
            check_width(type(self).__name__, batch.values.shape[1], distribution.dim)
        return observations.score(distribution, formula, batch, groups)

    def _scores(self, formula: Formula, batch: Batch, groups: Array | None) -> Array:
        scores = self._apply(formula, batch, groups, False)
        if groups is not None and groups.min(initial=0) < 0:
            new = np.nan if self._new_group is None else self._apply(formula, batch, None, True)
            scores = np.where(groups >= 0, scores, new)
        return scores

    @result
    def _lacking(self) -> Notes:
        return [(lacking, reason) for lacking, reason in self.undefined() if lacking.any()]

    def _row_notes(self, batch: Batch, groups: Array | None) -> Notes:
        notes = self.observations.unscored(self.next_row, batch)
        if groups is None:
            return notes
        if groups.min(initial=0) < 0:
            scored = "" if self._new_group is None else ", scored by the prior"
            notes.append((groups < 0, f"a new group{scored}"))
        return notes + [(lacking[groups], reason) for lacking, reason in self._lacking]

    def _bare_scores(self, formula: Formula, unscored: dict[str, int], batch: Batch) -> Array:
        groups = self.groups_of(batch)
        scores = self._scores(formula, batch, groups)
        if groups is not None or self.observations.kind == "label":
            blank = None
            for rows, reason in self._row_notes(batch, groups):
                blank = np.isnan(scores) if blank is None else blank
                unscored[reason] += int(np.count_nonzero(blank & rows))
                blank &= ~rows
        return scores

    def _evaluate(self, formula: Formula, data: Data, request: Request) -> Array:
        """The scores as a bare array. It has no room for notes, so a warning takes their place."""
        if type(data) is str and request.kind == "label" and not File(data).exists():
            return self._evaluate(formula, [data], request)[0]
        model = self._pinned(data)
        unscored: dict[str, int] = defaultdict(int)
        scores = Source(data, request).map_rows(partial(model._bare_scores, formula, unscored))
        if model is not self and self.group_keys is not None:  # Lazy rows cannot be counted yet.
            for lacking, reason in self._lacking:
                count = int(np.count_nonzero(lacking))
                warn(f"the rows of {count:,} groups will score NaN: {reason}", SkippedRowsWarning)
        elif count := sum(unscored.values()):
            causes = "; ".join(f"{reason} ({rows:,})" for reason, rows in unscored.items() if rows)
            warn(f"{count:,} row{'s' * (count > 1)} scored NaN: {causes}", SkippedRowsWarning)
        return scores

    def log_pdf(
        self, data: Data, *, columns: Column = None, by: Column = None, **totals: Unpack[Totals]
    ) -> Array:
        """The log density (or mass) of each row of `data`, under its own group. A gap gives NaN.

        `columns`, `by` and the totals are as in `fit`.
        """
        return self._evaluate(log_density, data, self.request(columns, by, **totals))

    def tail_probability(
        self, data: Data, *, columns: Column = None, by: Column = None, **totals: Unpack[Totals]
    ) -> Array:
        """For each row of `data`, the chance that the model would give one at least as extreme.

        `columns`, `by` and the totals are as in `fit`.
        """
        return self._evaluate(tail_area, data, self.request(columns, by, **totals))

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Notes]:
        groups = self.groups_of(batch)
        scores: dict[str, Any] = {
            "log_pdf": self._scores(log_density, batch, groups),
            "tail_probability": self._scores(tail_area, batch, groups),
        }
        if isinstance(self.next_row, Elliptical) and self.next_row.dim > 1:
            scores["top_column"] = self._top_columns(batch, groups)
        return scores, self._row_notes(batch, groups)

    def _range_columns(self, batch: Batch, level: float) -> dict[str, Any]:
        from suffstat.models.core.result_frames import sides

        if self.observations.kind in ("rows", "label"):
            return {}
        groups, area = self.groups_of(batch), (1 - level) / 2
        formulas: dict[str, Formula] = {
            "expected": lambda distribution, x: np.broadcast_to(centre(distribution), x.shape),
            "lower": partial(range_end, area, False),
            "upper": partial(range_end, area, True),
        }
        found = {name: self._scores(formula, batch, groups) for name, formula in formulas.items()}
        return {**found, "side": sides(batch.values[:, 0], found["expected"])}

    def _top_columns(self, batch: Batch, groups: Array | None) -> pl.Series:
        """Of each row, the name of the column that is most surprising given the others."""
        import polars as pl

        dim = self.next_row.dim
        rows = batch.values.reshape(-1, dim)
        found = self.next_row._oddest(rows, groups)
        if groups is not None:
            new, prior = groups < 0, self._new_group
            found[new] = np.nan if prior is None else prior._oddest(rows[new], None)
        positions = pl.Series(found, nan_to_null=True).cast(pl.UInt32)
        return pl.Series(self.variables(dim)).gather(positions)

    def sample(self, n: int, rng: Seed = None) -> Array:
        """`n` new observations, with an axis for the groups after the first.

        rng: a seed or a Generator.
        """
        return self.next_row.sample(n, rng)

    def sample_frames(self, n: int, rng: Seed = None) -> Iterator[pl.DataFrame]:
        """`sample(n, rng)` as frames of rows, a few draws at a time."""
        from suffstat.models.core.result_frames import beside, labels_column, numbers

        source, keys = generator(rng), self.group_keys
        shape = self.sample(0).shape[1:]
        for block in slices(whole(n, "count"), (1 << 20) // prod(shape)) or [slice(0, 0)]:
            width = shape[-1] if self.observations.kind == "rows" else 1
            draws = self.sample(block.stop - block.start, source).reshape(-1, width)
            column = numbers if draws.dtype.kind in "if" else lambda x: labels_column(x.tolist())
            columns = dict(zip(self.variables(draws.shape[1]), map(column, draws.T), strict=True))
            yield beside(None if keys is None else keys[np.arange(len(draws)) % len(keys)], columns)
