"""What the models of counts share: each count may come with its trials or its exposure."""

from typing import Any, ClassVar

import numpy as np

from suffstat._types import Array
from suffstat.distributions.discrete import Discrete
from suffstat.io.batches import Batch
from suffstat.io.request import NO_NAMES, Request
from suffstat.models.core.conjugate import Conjugate
from suffstat.runtime.threads import run, slices
from suffstat.summaries.kernels.count_sums import Total, sum_counts


class CountModel(Conjugate):
    _totals_word: ClassVar[Total]

    def _estimand(self) -> Any:
        """The posterior of what `compare` compares."""
        return self.posterior

    def _learning(self, columns: Any, by: Any, weights: Any, totals: Any, afresh: bool) -> Request:
        known = NO_NAMES if afresh else self._state.names
        return Request(self._kind, columns, by, weights, totals, known, self._totals_word)

    def _asking(self, columns: Any = None, by: Any = None, totals: Any = None) -> Request:
        return super()._asking(columns, by, totals)._replace(totals_word=self._totals_word)

    def _apply(
        self, distribution: Discrete, formula: str, batch: Batch, groups: Array | None
    ) -> Array:
        totals = batch.totals
        sum_counts(batch.values, totals, None, None, self._totals_word)  # Refuses impossible rows.
        if totals is None:
            return super()._apply(distribution, formula, batch, groups)
        scores = np.empty(batch.n_rows)

        def work(rows: slice) -> None:
            each = (distribution if groups is None else distribution[groups[rows]]).over(
                totals[rows]
            )
            scores[rows] = each._map(getattr(type(each), formula), batch.values[rows, 0])

        run(work, slices(batch.n_rows, 1 << 14))
        return scores
