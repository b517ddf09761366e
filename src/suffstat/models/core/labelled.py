"""What the models of labels share: counting them, and scoring them by a Categorical."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from suffstat._types import Array
from suffstat.distributions.categorical import Categorical
from suffstat.errors import CellError, listing
from suffstat.io.batches import Batch
from suffstat.io.files.file import File
from suffstat.io.request import Request
from suffstat.keys.categories import UNKNOWN, first_row, places
from suffstat.keys.pandas_labels import is_pandas
from suffstat.models.core.model import Faults
from suffstat.models.core.scoring import DensityModel
from suffstat.runtime.gaps import Gaps
from suffstat.summaries.counts import Counts


class LabelModel(DensityModel):
    _kind = "label"
    _summary_type = Counts
    _stranger_hint = ""

    @property
    @abstractmethod
    def _declared(self) -> tuple[Any, ...] | None:
        """The categories that the settings allow, if they name any."""

    def fit_counts(
        self, counts: Any, *, categories: Iterable[Any] | None = None, by: Any = None
    ) -> Self:
        """Start afresh from totals: a vector, a mapping of labels to counts, or a row a group."""
        by = counts.index if by is None and is_pandas(counts) and counts.ndim == 2 else by
        return self.fit(
            Counts.from_counts(counts, self._declared if categories is None else categories), by=by
        )

    def _summarise(self, batch: Batch, gaps: Gaps) -> Counts:
        counts, allowed = Counts.gather(batch.values, batch.weights, batch.keys), self._declared
        if allowed and (places(counts.labels, allowed) == UNKNOWN).any():
            labels = batch.values.labels.to_list()
            row = first_row(batch.values, places(labels, allowed) == UNKNOWN) or 0
            label = labels[int(batch.values.ids[row]) - batch.values.low]
            raise CellError(f"{label!r} is not among {listing(allowed)}{self._stranger_hint}", row)
        return counts

    def _accept(self, summary: Counts) -> Counts:
        allowed = self._declared
        return summary if allowed is None else summary.over(allowed, closed=True)

    @property
    def _is_closed(self) -> bool:
        """Whether the categories were listed, so that any other label is impossible."""
        return self._declared is not None or self._state.ledger is None or self.summary.closed

    def _evaluate(self, formula: str, data: Any, request: Request) -> Array:
        if isinstance(data, str) and not File(data).exists():
            return float(super()._evaluate(formula, [data], request)[0])
        return super()._evaluate(formula, data, request)

    def _apply(
        self, distribution: Categorical, formula: str, batch: Batch, groups: Array | None
    ) -> Array:
        table, impossible = (
            (distribution._tail_prob, 0.0)
            if formula == "_tail"
            else (distribution._log_prob, -np.inf)
        )
        return distribution._look_up(
            table, batch.values, impossible if self._is_closed else np.nan, groups
        )

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Faults]:
        scores, notes = super()._score_columns(batch)
        unseen = places(batch.values.labels.to_list(), self._next.labels) == UNKNOWN
        return scores, [(unseen[batch.values.positions()], "a label never seen"), *notes]
