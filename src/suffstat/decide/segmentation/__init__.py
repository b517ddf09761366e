"""When a series changed. docs/change-points.md has the method.

rows in order -> points with Normal noise -> less seasons and outliers -> search -> table
"""

from typing import Any, Literal, NamedTuple, Unpack, overload

import numpy as np
import polars as pl

from suffstat._types import Array, Backend, Column, Data
from suffstat.decide.segmentation.measures import Measure, RateMeasure, ShareMeasure
from suffstat.decide.segmentation.one_series import Cuts, cut
from suffstat.decide.segmentation.ordered_rows import OrderedRows, ordered_rows
from suffstat.decide.segmentation.segment_table import segment_columns
from suffstat.errors import InputError, UndefinedError, WrongTypeError
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.models.bayes_bernoulli import BayesBernoulli
from suffstat.models.bayes_normal import BayesNormal
from suffstat.models.bayes_poisson import BayesPoisson
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.model import Totals
from suffstat.models.core.result_frames import beside, exported
from suffstat.runtime.arguments import checked_level
from suffstat.runtime.polars_pool import rows_of
from suffstat.runtime.threads import run
from suffstat.summaries.names import BY, TIME

SeriesModel = Conjugate[Any, Any, Any]


class Segmentation(NamedTuple):
    """The usable rows in order, and a value in each of `columns` for each of their segments."""

    rows: OrderedRows
    columns: dict[str, pl.Series]
    groups: Array  # Of each segment. A group with no usable rows has one that is null.
    level: float

    def table(self) -> pl.DataFrame:
        keys = self.rows.keys
        return beside(None if keys is None else rows_of(keys, self.groups), self.columns)


def _measure(model: SeriesModel) -> Measure:
    if not isinstance(model, BayesNormal | BayesPoisson | BayesBernoulli):
        given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise WrongTypeError(
            f"model must be BayesNormal(), BayesPoisson() or BayesBernoulli(), not {given}"
        )
    settings = model.settings
    if "mean" in settings:
        raise InputError("a known mean cannot change; leave out mean=")
    if model.pools:
        raise InputError("prior='empirical' needs many groups, and there may be one segment")
    if isinstance(model, BayesNormal):
        return Measure(1 / settings["precision"] if "precision" in settings else None)
    known = None if settings["dispersion"] == "auto" else settings["dispersion"]
    return RateMeasure(known) if isinstance(model, BayesPoisson) else ShareMeasure(known)


def _cuts(rows: OrderedRows, measure: Measure, level: float) -> tuple[Cuts, Array]:
    """Those of all the groups end to end, and the group of each segment."""
    totals = np.broadcast_to(1.0, len(rows.values)) if rows.totals is None else rows.totals

    def of_group(group: int) -> Cuts:
        at = slice(rows.bounds[group], rows.bounds[group + 1])
        local = rows.local[at] if rows.clock.has_calendar else None
        return cut(rows.values[at], totals[at], rows.times[at], local, measure, level)

    filled = np.flatnonzero(np.diff(rows.bounds))
    each = run(of_group, filled.tolist())
    groups = np.repeat(filled, [len(cuts.first) for cuts in each])
    cuts = Cuts(*map(np.concatenate, zip(*each, strict=True)))
    for positions in (cuts.first, cuts.earliest, cuts.latest):
        positions += rows.bounds[groups]
    return cuts, groups


def segmented(
    data: Data,
    model: SeriesModel | None,
    time: Column,
    columns: Column,
    by: Column,
    level: float,
    totals: Totals,
) -> Segmentation:
    """`change_points`, with the rows kept for a figure."""
    model = BayesNormal() if model is None else model
    measure, level, roles = _measure(model), checked_level(level), {BY: by, TIME: time}
    for word, value in totals.items():
        if (role := model.observations.totals) is not None and word == role.word:
            roles[role] = value
        elif value is not None:
            needs = {"exposure": "; pass BayesPoisson()", "trials": "; pass BayesBernoulli()"}
            owner = type(model).__name__ if word in needs else "change_points"
            raise WrongTypeError(f"{word}= does not apply to {owner}{needs.get(word, '')}")
    given = {role: value for role, value in roles.items() if value is not None}
    every = ordered_rows(Source(data, Request(model.observations.kind, columns, given)), model)
    rows, usable = every.usable()
    if not len(rows.values):
        raise UndefinedError("no row has both a value and a time, so there is no series")
    cuts, groups = _cuts(rows, measure, level)
    found = segment_columns(model, rows, cuts, level)

    # A row with a gap is counted in the segment before it, or else in its group's first.
    starts = np.where(np.isnan(cuts.probability), every.bounds[groups], usable[cuts.first])
    empty = np.flatnonzero(np.diff(rows.bounds) == 0)
    starts, groups = np.append(starts, every.bounds[empty]), np.append(groups, empty)
    if len(empty):
        fills: dict[str, Any] = {"n": 0, "n_outliers": 0, "note": "no usable rows"}
        order = np.argsort(starts)
        starts, groups = starts[order], groups[order]
        found = {x: y.extend_constant(fills.get(x), len(empty))[order] for x, y in found.items()}
    missing = np.diff(starts, append=len(every.values)) - found["n"].to_numpy()
    note = found.pop("note")
    return Segmentation(
        rows, found | {"n_missing": pl.Series(missing), "note": note}, groups, level
    )


@overload
def change_points(
    data: Data,
    model: SeriesModel | None = ...,
    *,
    time: Column = ...,
    columns: Column = ...,
    by: Column = ...,
    level: float = ...,
    backend: Literal["polars"] = ...,
    **totals: Unpack[Totals],
) -> pl.DataFrame: ...
@overload
def change_points(
    data: Data,
    model: SeriesModel | None = ...,
    *,
    time: Column = ...,
    columns: Column = ...,
    by: Column = ...,
    level: float = ...,
    backend: Backend,
    **totals: Unpack[Totals],
) -> Any: ...
def change_points(
    data: Data,
    model: SeriesModel | None = None,
    *,
    time: Column = None,
    columns: Column = None,
    by: Column = None,
    level: float = 0.95,
    backend: Backend = "polars",
    **totals: Unpack[Totals],
) -> Any:
    """The segments between the changes of a series, a row each, with no penalty to tune.

    A change is one of level, slope or spread. Autocorrelation, a smooth trend, a season and an
    outlier are none. `probability` is that of the change with which the segment starts.

    data: anything that a model fits. The columns in use are held in memory.
    model: `BayesNormal()` for numbers, which is the default; `BayesPoisson()` for counts; or
        `BayesBernoulli()` for successes. It is not changed. Its prior shapes each segment's
        estimate, but not where the changes are.
    time: a name or an array, in any order. Without it, `start` and `end` are the numbers from 0 of
        a segment's first and last rows within their group.
    columns: the name of the values.
    by: the keys of groups, each of which is a series of its own.
    level: the probability inside the intervals of `mean` and of `start`.
    backend: "polars", "pandas" or "pyarrow".
    totals: `trials=` or `exposure=`, for what lies behind each count.

    >>> change_points([5, 6, 4, 5, 6, 4, 15, 14, 16, 15, 14, 16])["start", "end", "mean"].rows()
    [(0, 5, 5.0), (6, 11, 15.0)]
    """
    return exported(segmented(data, model, time, columns, by, level, totals).table(), backend)
