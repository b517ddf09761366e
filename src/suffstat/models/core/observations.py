"""The kinds of observation that models take: how each is summarised, and how it is scored."""

from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeAlias

import numpy as np

from suffstat._types import Array, Notes
from suffstat.errors import CellError, InputError, listing
from suffstat.io.batch import Batch
from suffstat.keys.categories import UNKNOWN, first_row, places
from suffstat.keys.codes import distinct_rows
from suffstat.runtime.gaps import refuse_infinite
from suffstat.summaries.counts import Counts
from suffstat.summaries.keyed import KeyedSummary, S
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import Kind, Names, Role
from suffstat.summaries.summary import Summary

Formula: TypeAlias = Callable[[Any, Array], Array]  # Of a distribution and some of its points.


def log_density(distribution: Any, x: Array) -> Array:
    return distribution._log_pdf(x)


def tail_area(distribution: Any, x: Array) -> Array:
    return distribution._tail(x)


def distance(distribution: Any, x: Array) -> Array:
    return distribution._distance(x)


def range_end(area: float, upper: bool, distribution: Any, x: Array) -> Array:
    """The quantile with this tail `area`, worked out once for each distinct distribution."""
    if not distribution.batch_shape:
        return np.full(x.shape, distribution._quantiles(np.asarray(area), upper))
    ids, firsts = distinct_rows(*np.broadcast_arrays(*distribution.parameters.values()))
    return distribution[firsts]._quantiles(np.asarray(area), upper)[ids]


def check_width(model_name: str, width: int, dim: int) -> None:
    """In the words that scikit-learn's checks look for."""
    if width != dim:
        raise InputError(
            f"X has {width} features, but {model_name} is expecting {dim} features as input"
        )


class Observations(Generic[S]):
    """What one row holds. A model is made of one of these and its own mathematics."""

    kind: ClassVar[Kind]
    summary_type: type[S]
    totals: ClassVar[Role | None] = None  # The role of the trials or exposure behind a count.

    def summarise(self, batch: Batch) -> S:
        raise NotImplementedError

    def accept(self, summary: Summary) -> S:
        """A summary from anywhere, as these observations would have given it."""
        if not isinstance(summary, self.summary_type):
            needed = self.summary_type.__name__
            raise InputError(f"this model needs {needed}, not {type(summary).__name__}")
        return summary

    def check_names(self, summary: S, names: Names) -> None:
        """Raise a ValueError if a file's column names are not those of its summary."""
        dim = summary.dim if isinstance(summary, Moments) else 1
        if names.columns and len(names.columns) != dim:
            raise ValueError("its names and its summary differ in number")

    def score(
        self, distribution: Any, formula: Formula, batch: Batch, groups: Array | None
    ) -> Array:
        """The formula for each row, under its own group's distribution."""
        x = batch.values if self.kind == "rows" else batch.values[:, 0]
        scores = distribution._map(formula, x, groups)
        refuse_infinite(batch.values, scores)
        return scores

    def unscored(self, distribution: Any, batch: Batch) -> Notes:
        """The rows that hold something of which the distribution knows nothing."""
        return []


class Vectors(Observations[Moments]):
    """Several numbers a row."""

    kind: ClassVar[Kind] = "rows"
    summary_type = Moments

    def summarise(self, batch: Batch) -> Moments:
        if batch.ndim < 2 and self.kind == "rows":
            batch.need_matrix()
        return Moments.gather(batch.values, batch.weights, batch.keys, batch.gaps)


class Reals(Vectors):
    """One number a row."""

    kind = "number"

    def accept(self, summary: Summary) -> Moments:
        moments = super().accept(summary)
        if moments.dim != 1:
            raise InputError(f"this model takes one column, but the summary has {moments.dim}")
        return moments


class Labels(Observations[Counts]):
    """One label a row.

    allowed: the categories that the settings list, if they list any.
    seen: the counts so far.
    hint: the end of the error for a label that is not allowed.
    """

    kind = "label"
    summary_type = Counts

    def __init__(
        self, allowed: tuple[Any, ...] | None, seen: KeyedSummary[Counts] | None, hint: str = ""
    ) -> None:
        self.allowed, self._seen, self._hint = allowed, seen, hint

    @property
    def closed(self) -> bool:
        """Whether the categories were listed, so that any other label is impossible."""
        return self.allowed is not None or self._seen is None or self._seen.summary.closed

    def summarise(self, batch: Batch) -> Counts:
        counts, allowed = Counts.gather(batch.values, batch.weights, batch.keys), self.allowed
        if allowed and (places(counts.labels, allowed) == UNKNOWN).any():
            labels = batch.values.labels.to_list()
            row = first_row(batch.values, places(labels, allowed) == UNKNOWN) or 0
            label = labels[int(batch.values.ids[row]) - batch.values.low]
            raise CellError(f"{label!r} is not among {listing(allowed)}{self._hint}", row)
        return counts

    def accept(self, summary: Summary) -> Counts:
        counts = super().accept(summary)
        return counts if self.allowed is None else counts.over(self.allowed, closed=True)

    def score(
        self, distribution: Any, formula: Formula, batch: Batch, groups: Array | None
    ) -> Array:
        is_tail = formula is tail_area
        table = distribution._tail_prob if is_tail else distribution._log_prob
        outside = np.nan if not self.closed else 0.0 if is_tail else -np.inf
        return distribution._look_up(table, batch.values, outside, groups)

    def unscored(self, distribution: Any, batch: Batch) -> Notes:
        unseen = places(batch.values.labels.to_list(), distribution.labels) == UNKNOWN
        return [(unseen[batch.values.positions()], "a label never seen")] if unseen.any() else []


VECTORS, REALS = Vectors(), Reals()
