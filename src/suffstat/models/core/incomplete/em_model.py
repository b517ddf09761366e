"""What `missing="em"` changes in a model of several Normal columns."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, UndefinedError
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.io.sources import is_dask
from suffstat.models.core import learning
from suffstat.models.core.estimator import Estimator
from suffstat.models.core.filling import Filling
from suffstat.models.core.incomplete.incomplete_rows import IncompleteRows
from suffstat.models.core.incomplete.normal_em import NormalEM
from suffstat.models.core.model import Model
from suffstat.models.core.state import BLANK, State, result
from suffstat.summaries.keyed import KeyedSummary
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import WEIGHTS, Name
from suffstat.summaries.summary import Summary


def _complete_rows(
    model: Model[Moments], afresh: bool, rows: IncompleteRows | None, batch: Batch
) -> Moments:
    batch.gaps = None  # The other rows are not lost, so there is nothing to warn of.
    summary = learning._of_batch(model, afresh, batch)
    if rows and summary.n_missing.any():
        rows.see(batch)
    return summary


class EMModel(Estimator[Moments], Filling):
    """Its `parameters_type` has the field `log_likelihoods`, which is None unless EM has run."""

    missing_choices = ("skip", "error", "em")
    _gap_advice = "; missing='em' (--missing em) would use the other cells"

    @abstractmethod
    def _state_with_gaps(
        self, keyed: KeyedSummary[Moments], em: NormalEM, again: Source | None
    ) -> State:
        """From the summary of the complete rows, and EM made ready for the others.

        again: the source, if it has all the rows and can be read again.
        """

    def _completed(self, keyed: KeyedSummary[Moments], em: NormalEM, advice: str | None) -> State:
        names = keyed.names.columns or range(keyed.prototype.dim)
        summary, history = em.run(list(names), advice)
        return State(
            KeyedSummary.of(summary, keyed.keys, keyed.names, keyed.files),
            self.parameters_type(log_likelihoods=tuple(history)),
        )

    def _uses_em(self, source: Source) -> bool:
        return self.missing == "em" and not isinstance(source.data, Summary)

    def _state_by_em(self, source: Source, afresh: bool, fade: float = 1.0) -> State | None:
        """With the rows of `source`; None if it has none. Without gaps, one pass is enough."""
        rows, blank = IncompleteRows(source), self._with(BLANK)
        seer = None if is_dask(source.data) else rows
        if (newer := source.summarise(partial(_complete_rows, blank, afresh, seer))) is None:
            return None
        source.request.check_remembered(newer.names)
        keyed = learning.added(blank if afresh else self, newer, fade)
        if not newer.summary.n_missing.any():
            return State(keyed)
        rows.match(keyed.keys)
        if not (em := NormalEM(keyed.summary, rows)).survey.rows.any():
            return State(keyed)
        if fade != 1:
            raise InputError("discount= does not apply to rows with gaps under missing='em'")
        return self._state_with_gaps(
            keyed, em, source if keyed is newer and source.can_reread else None
        )

    def _first_state_by_em(self, source: Source) -> State:
        state = self._state_by_em(source, afresh=True)
        if state is None or (state.keyed and not state.keyed.summary.n.any()):
            raise InputError("there is nothing to fit: no row has both values and weight")
        return state

    def _fit(self, source: Source) -> Self:
        if not self._uses_em(source):
            return super()._fit(source)
        self._state = self._first_state_by_em(source)
        return self

    def _add_source(self, source: Source, fade: float) -> Self:
        if not self._uses_em(source):
            return super()._add_source(source, fade)
        self._state = self._state_by_em(source, False, fade) or self._state
        return self

    @property
    def _history(self) -> tuple[float, ...] | None:
        return self._state.parameters and self._state.parameters.log_likelihoods

    @property
    def log_likelihoods(self) -> Array:
        """After each pass of EM, that of the cells that are there. Empty if there were no gaps."""
        return np.array(self._history or (), dtype=np.float64)

    def _check_addable(self, merging: bool) -> None:
        if self._history is not None:
            raise UndefinedError(
                "EM has filled this model's gaps, and other rows would change how; so it cannot "
                "be updated, merged or rolled up. Fit on all the rows or files at once"
            )

    def rollup(self, by: Name | Sequence[Name] = ()) -> Self:
        """The same model over fewer keys: those that `by` names, or none."""
        EMModel._check_addable(self, merging=True)
        return super().rollup(by)

    def _part(self, groups: int | slice) -> Self:
        part = super()._part(groups)
        if self._history is not None:
            part._state = part._state.having(self.parameters_type(log_likelihoods=()))
        return part

    @result
    def _plain_request(self) -> Request:
        return self._to_learn(None, {})._replace(known=self.names.without(WEIGHTS))
