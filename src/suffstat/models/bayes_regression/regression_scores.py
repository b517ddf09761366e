"""A fitted regression, applied to new rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array, Backend, Column, Data, Notes
from suffstat.distributions.student_t import StudentT
from suffstat.errors import InputError, SkippedRowsWarning, warn
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.linalg.affine import Affine
from suffstat.models.bayes_regression.forecasts import (
    Forecast,
    Scales,
    along,
    forecast,
    line_scales,
    no_scales,
    predictive_scales,
)
from suffstat.models.bayes_regression.predictor import Predictor
from suffstat.models.bayes_regression.regression_arguments import (
    named_roles,
    not_fitted,
    without_factors,
)
from suffstat.models.bayes_regression.regression_results import NO_DOF, RegressionResults
from suffstat.models.bayes_regression.regression_rows import CLUSTER, RegressionRows
from suffstat.models.bayes_regression.solution import Solution
from suffstat.models.core.observations import check_width
from suffstat.models.core.state import result
from suffstat.runtime.arguments import checked_level
from suffstat.runtime.arrays import as_array
from suffstat.runtime.devices import to_host
from suffstat.runtime.gaps import refuse_infinite
from suffstat.summaries.kernels.level_means import split_means
from suffstat.summaries.names import BY, TARGET, WEIGHTS

if TYPE_CHECKING:
    import polars as pl

_NEEDS_TARGET = "this needs the target: pass y, or a table that has its column"


class RegressionScores(RegressionResults):
    """The half of `BayesRegression` that takes new rows."""

    def _predictor_of(self, solution: Solution, dense: bool = False) -> Predictor:
        levels = self._data.levels
        level_keys = levels.keys if levels else None
        borrows = self._is_stated or self.pools
        return Predictor(self._terms, solution, self.group_keys, level_keys, borrows, dense)

    @result
    def _predictor(self) -> Predictor:
        return self._predictor_of(self._solution)

    @result
    def _affine(self) -> Affine | None:
        """For a model of numbers alone, which then predicts on a device too."""
        if (
            self._data.batch_shape
            or self._terms.factors
            or self._terms.absorbs
            or not self._terms.size
        ):
            return None
        self.answered()
        slopes = self._solution.slopes
        _, (origin,), (remainder,) = split_means(self._solution.centres)
        height = origin[-1] + (remainder[-1] - slopes[0] @ remainder[:-1])
        return Affine(slopes, origin[:-1], height)

    def _forecast(self, batch: Batch, scales: Scales) -> Forecast:
        rows, dense = RegressionRows.of(batch), scales is line_scales
        answered = np.broadcast_to(self.answered(), self._data.n_groups)
        predictor = self._predictor_of(self._solution, dense) if dense else self._predictor
        found, groups = forecast(predictor, rows, scales)
        notes, new = list(found.notes), np.flatnonzero(groups < 0)
        if len(new) and self.pools:
            newcomer = Predictor(self._terms, self._population.newcomer, None, None, True, dense)
            alone = forecast(newcomer, rows.at(new)._replace(keys={}), scales)[0]
            found.loc[new] = alone.loc
            if scales:
                found.scale[new], found.residual[new] = alone.scale, alone.residual
                found.dof[new] = alone.dof
        if len(new):
            notes.append((groups < 0, "a new group" + ", scored by the prior" * self.pools))
        if not answered.all():
            found.loc[~answered[groups] & (groups >= 0)] = np.nan
            notes += [(np.atleast_1d(lacking)[groups], why) for lacking, why in self.undefined()]
        if scales and (lacking := self._solution.dof <= 1e-9).any():
            notes.append((lacking[groups], NO_DOF))
        return found._replace(notes=notes)

    def request(  # type: ignore[override]
        self, columns: Column = None, by: Column = None, y: Column = None, absorb: Column = None
    ) -> Request:
        """How new rows are read: by `columns`, `by`, `y` and `absorb`, or else as before."""
        known, roles = self.names.without(WEIGHTS, CLUSTER), named_roles(y, by=by, absorb=absorb)
        columns = without_factors(columns, roles, known)
        return Request("rows", columns, roles, known, optional=[TARGET], mixed=True)

    def _bare(
        self,
        compute: Callable[[Forecast], Array],
        scales: Scales,
        unscored: Counter[str],
        batch: Batch,
    ) -> Array:
        if scales is None and self._affine and BY not in batch.roles and batch.n_rows:
            rows = RegressionRows.of(batch)
            if not rows.keys:
                check_width(type(self).__name__, rows.values.shape[1], self._terms.size)
                found = self._affine(rows.values)[:, 0]
                refuse_infinite(rows.values, found)
                return found
        if compute not in (Forecast.centre, Forecast.parameters) and TARGET not in batch.roles:
            raise InputError(_NEEDS_TARGET)
        expected = self._forecast(batch, scales)
        found = compute(expected)
        blank = np.isnan(found if found.ndim == 1 else found[:, 0])
        for rows_noted, reason in expected.notes:
            unscored[reason] += int(np.count_nonzero(blank & rows_noted))
            blank &= ~rows_noted
        return found

    def _evaluate(
        self, compute: Callable[[Forecast], Array], scales: Scales, data: Data, request: Request
    ) -> Array:
        """A bare array has no room for notes, so a warning takes their place."""
        if self.keyed is None and not self._is_stated:
            raise not_fitted(type(self).__name__)
        self._check_names(data)
        unscored: Counter[str] = Counter()
        found = Source(data, request).map_rows(
            partial(self._pinned(data)._bare, compute, scales, unscored)
        )
        if count := unscored.total():
            causes = "; ".join(f"{reason} ({rows:,})" for reason, rows in unscored.items() if rows)
            warn(f"{count:,} row{'s' * (count > 1)} scored NaN: {causes}", SkippedRowsWarning)
        return found

    def _without_target(self, columns: Column, by: Column, absorb: Column) -> Request:
        request = self.request(columns, by, absorb=absorb)
        return request._replace(known=request.known.without(TARGET))

    def predict(
        self, data: Data, *, columns: Column = None, by: Column = None, absorb: Column = None
    ) -> Array:
        """The fitted value of each row of `data`. A gap, or a level or group never seen, gives NaN.

        `columns`, `by` and `absorb` are as in `fit`, whose names are remembered.
        """
        return self._evaluate(
            Forecast.centre, None, data, self._without_target(columns, by, absorb)
        )

    def predictive(
        self,
        data: Data,
        *,
        noise: bool = True,
        columns: Column = None,
        by: Column = None,
        absorb: Column = None,
    ) -> StudentT:
        """A Student t for the target of each row of `data`; without `noise`, for its mean.

        `columns`, `by` and `absorb` are as in `predict`.
        """
        scales, request = (
            predictive_scales if noise else line_scales,
            self._without_target(columns, by, absorb),
        )
        found = as_array(self._evaluate(Forecast.parameters, scales, data, request)).reshape(-1, 3)
        return StudentT.unchecked(loc=found[:, 0], scale=found[:, 1], dof=found[:, 2])

    def log_pdf(
        self,
        data: Data,
        y: Column = None,
        *,
        columns: Column = None,
        by: Column = None,
        absorb: Column = None,
    ) -> Array:
        """The log density of `y` under the predictive of each row of `data`.

        `columns`, `by` and `absorb` are as in `predict`.
        """
        request = self.request(columns, by, y, absorb)
        return self._evaluate(Forecast.log_pdf, predictive_scales, data, request)

    def tail_probability(
        self,
        data: Data,
        y: Column = None,
        *,
        columns: Column = None,
        by: Column = None,
        absorb: Column = None,
    ) -> Array:
        """For each row of `data`, the chance of a `y` at least as far from its prediction.

        `columns`, `by` and `absorb` are as in `predict`.
        """
        request = self.request(columns, by, y, absorb)
        return self._evaluate(Forecast.tail_probability, predictive_scales, data, request)

    def residuals(
        self,
        data: Data,
        y: Column = None,
        *,
        columns: Column = None,
        by: Column = None,
        absorb: Column = None,
    ) -> Array:
        """For each row of `data`, its `y` less its prediction.

        `columns`, `by` and `absorb` are as in `predict`.
        """
        return self._evaluate(Forecast.miss, no_scales, data, self.request(columns, by, y, absorb))

    def score(
        self,
        data: Data,
        y: Column = None,
        *,
        columns: Column = None,
        by: Column = None,
        absorb: Column = None,
    ) -> float:
        """R² of the predictions of `y`, over the rows of `data` that have both.

        `columns`, `by` and `absorb` are as in `predict`.
        """
        request = self.request(columns, by, y, absorb)
        found = as_array(
            self._evaluate(Forecast.centre_and_miss, no_scales, data, request)
        ).reshape(-1, 2)
        predictions, residuals = found[~np.isnan(found[:, 1])].T
        if len(residuals) < 2:
            raise InputError("R² needs two rows or more that have a target and a prediction")
        total, left = ((predictions - predictions[0]) + residuals).var(), np.mean(residuals**2)
        return float(1 - left / total) if total else float(left == 0)

    def _scored(
        self, batch: Batch, level: float | None = None
    ) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        from suffstat.models.core.result_frames import scored_rows

        return scored_rows(batch.original(), *self._score_columns(batch, level or 0.95))

    def _score_columns(self, batch: Batch, level: float = 0.95) -> tuple[dict[str, Any], Notes]:
        from suffstat.models.core.result_frames import sides

        found = self._forecast(batch, predictive_scales)
        columns: dict[str, Any] = {"prediction": found.loc, **found.bounds(level)}
        if TARGET not in batch.roles:
            return columns, found.notes
        columns |= {"residual": found.miss(), "side": sides(found.miss(), np.zeros(()))}
        columns |= {"log_pdf": found.log_pdf(), "tail_probability": found.tail_probability()}
        return columns, [*found.notes, (np.isnan(found.residual), "a value is missing")]

    def score_table(  # type: ignore[override]
        self,
        data: Data,
        y: Column = None,
        *,
        columns: Column = None,
        by: Column = None,
        absorb: Column = None,
        level: float = 0.95,
        backend: Backend = "polars",
    ) -> Any:
        """The rows of `data`, with a prediction and its interval at `level`; and where the target
        is there, or `y` is given, the residual, log_pdf and tail_probability.

        `columns`, `by` and `absorb` are as in `predict`, and `backend` as in `table`.
        """
        request = self.request(columns, by, y, absorb)
        return self._score_table(data, request, backend, checked_level(level))

    # For figures.

    def _points(self, column: int | None, batch: Batch) -> Array:
        found, groups = self._forecast(batch, predictive_scales), self.groups_of(batch)
        if TARGET not in batch.roles:
            raise InputError(_NEEDS_TARGET)
        across = found.loc if column is None else to_host(batch.values)[:, column]
        groups = np.zeros(batch.n_rows) if groups is None else groups
        return np.column_stack([across, found.miss(), found.tail_probability(), groups])

    def points(self, data: Data, request: Request, column: int | None = None) -> Array:
        """For each row of `data`, read as the `request` says: its number in this `column`, or else
        its prediction; its residual; its tail probability; and the position of its group."""
        return as_array(self._for_rows(data, request, partial(_points, column)))

    def along(self, column: int, values: Array) -> tuple[StudentT, StudentT]:
        """The line, and a new row's target, where the number in this `column` has these `values`.

        The other terms are at their means; with absorbed levels, at those of the largest level.
        """
        self.answered()
        predictor, terms = self._predictor_of(self._solution, dense=True), self._terms
        return along(predictor, self._sums.centres, terms.n_indicators + column, values)


def _points(column: int | None, model: RegressionScores, batch: Batch) -> Array:
    return model._points(column, batch)
