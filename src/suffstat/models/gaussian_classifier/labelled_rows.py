"""Rows of numbers with a class each, summarised with a group for each class."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from suffstat._types import Array, Column
from suffstat.errors import CellError, InputError, warn
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.keys.codes import Codes
from suffstat.models.core.observations import Observations
from suffstat.runtime.gaps import checked_weights
from suffstat.runtime.threads import slices
from suffstat.summaries.column_moments import ColumnMoments
from suffstat.summaries.keyed import KeyedSummary, S
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import Kind, Names, Role

if TYPE_CHECKING:
    import polars as pl

CLASS = Role("y", "keys")
ClassMoments: TypeAlias = Moments | ColumnMoments


def as_classes(y: Column) -> Column:
    """`y` in a form that keys may take, with the warning that scikit-learn's callers expect."""
    if hasattr(y, "__array__") and not hasattr(y, "__len__") and not np.isscalar(y):
        y = np.asarray(y)
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,) and "sklearn" in sys.modules:
        from sklearn.exceptions import DataConversionWarning

        warn("A column-vector y was passed when a 1d array was expected", DataConversionWarning)
    return y


def classes_of(batch: Batch) -> Codes:
    """The rows' labels, once it is sure that they can be classes."""
    codes: Codes | None = batch.roles.get(CLASS)
    if codes is None:
        raise InputError(
            "a classifier requires y to be passed, but the target y is None; "
            "give the classes as an array or a column's name (--target)"
        )
    if codes.labels.width != 1:
        raise InputError(f"y must be one column of classes, not {codes.labels.width}")
    labels = codes.labels.to_series()
    if labels.dtype.is_float():
        raise InputError(
            "Unknown label type: y is continuous, and classes are whole numbers or text; "
            "to predict a number, use BayesRegression"
        )
    return codes


def hits(batch: Batch, classes: pl.DataFrame, predicted: Array) -> Array:
    """The weight of the rows whose class is the one `predicted`, and that of all labelled rows."""
    from suffstat.keys.matching import find

    codes, totals = classes_of(batch), np.zeros(2)
    places, labelled = (
        find(codes.labels, classes),
        codes.labels.to_series().is_not_null().to_numpy(),
    )
    for rows in slices(batch.n_rows, 1 << 18):
        at, given = (
            codes.ids[rows].astype(np.intp) - codes.low,
            checked_weights(batch.weights, rows),
        )
        weights = labelled[at] * (np.nan_to_num(given) if len(given) else 1.0)
        totals += weights[places[at] == predicted[rows]].sum(), weights.sum()
    return totals


class LabelledRows(Observations[Any]):
    """A row whose class is missing is skipped, and counted in a group whose key is null."""

    kind: ClassVar[Kind] = "rows"

    def __init__(self, summary_type: type[ClassMoments], refuse_gaps: bool) -> None:
        self.summary_type, self._refuse_gaps = summary_type, refuse_gaps

    def summarise(self, batch: Batch) -> ClassMoments:
        batch.need_matrix()
        codes, weights = classes_of(batch), batch.weights
        if (labels := codes.labels.to_series()).has_nulls():
            unlabelled: Array = labels.is_null().to_numpy()[codes.positions()]
            if self._refuse_gaps and unlabelled.any():
                problem = "the class is missing, and missing='error'"
                raise CellError(problem, int(unlabelled.argmax()), "y")
            weights = np.ones(batch.n_rows) if weights is None else weights
            weights = np.where(unlabelled & (weights > 0), np.nan, weights)
        summary: ClassMoments = self.summary_type.gather(batch.values, weights, codes, batch.gaps)
        return summary

    def check_names(self, summary: ClassMoments, names: Names) -> None:
        if not summary.batch_shape or (names.columns and len(names.columns) != summary.dim):
            raise ValueError("its names and its summary differ in number")


class ByClass(Source):
    """A source whose summaries are keyed by class."""

    @classmethod
    def of(cls, source: Source) -> ByClass:
        keyed = cls(source.data, source.request)
        vars(keyed).update(vars(source))
        return keyed

    def summarise(self, function: Callable[[Batch], S], by: Role = CLASS) -> KeyedSummary[S] | None:
        return super().summarise(function, by)
