"""`experiment`: its arguments, its pass over the data, and its table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from suffstat._types import Array, Backend, Data, Notes
from suffstat.decide.experiments.caps import with_caps
from suffstat.decide.experiments.metric_results import MetricPlan, metric_columns
from suffstat.decide.experiments.metrics import Measures, columns_of
from suffstat.decide.experiments.split import Split, check_split
from suffstat.decide.segments import Layout, OneOrMore, listed_names
from suffstat.errors import InputError, UndefinedError, listing
from suffstat.io.passes import Source
from suffstat.models.core.result_frames import beside, exported, numbers
from suffstat.runtime.arguments import checked_level
from suffstat.runtime.polars_pool import rows_of
from suffstat.summaries.names import Name, folded

if TYPE_CHECKING:
    import polars as pl


def _directions(given: bool | Mapping[Any, bool], metrics: Sequence[Name]) -> list[bool]:
    if isinstance(given, bool | np.bool_):
        return [bool(given)] * len(metrics)
    if not isinstance(given, Mapping):
        raise InputError(f"larger_is_better must be True, False or a dict by metric, not {given!r}")
    if unknown := [name for name in given if name not in metrics]:
        raise InputError(
            f"larger_is_better= (--smaller-is-better) names {listing(unknown)}, "
            f"but the metrics are {listing(metrics)}"
        )
    return [bool(given.get(metric, True)) for metric in metrics]


def _with_control(layout: Layout, control: object) -> Layout:
    """Unless it is given, the control is the arm of that name, or else the first."""
    arms = layout.arm_keys.to_series().drop_nulls()
    if len(arms) < 2:
        raise UndefinedError(
            f"an experiment needs two or more arms, but {arms.name!r} has {listing(arms) or 'none'}"
        )
    if control is None:
        control = next((arm for arm in arms if folded(arm) == "control"), arms[0])
    return layout._replace(control=layout.position(control))


def _joined(notes: Notes, size: int) -> list[str | None]:
    """For each row, all the notes that apply."""
    texts: list[list[str]] = [[] for _ in range(size)]
    for where, text in notes:
        for row in np.flatnonzero(np.broadcast_to(where, size)):
            texts[row].append(text)
    return ["; ".join(some) or None for some in texts]


def _table(
    keys: pl.DataFrame, results: Mapping[Name, tuple[dict[str, Array], Notes]]
) -> pl.DataFrame:
    """The groups' rows for one metric after another."""
    import polars as pl

    metric, group = np.divmod(np.arange(len(results) * len(keys)), len(keys))
    parts = [columns for columns, _ in results.values()]
    notes = [note for _, some in results.values() for note in _joined(some, len(keys))]
    ours = {"metric": pl.Series(list(map(str, results)))[metric]}
    ours |= {name: numbers(np.concatenate([part[name] for part in parts])) for name in parts[0]}
    table = beside(rows_of(keys, group), ours | {"note": pl.Series(notes, dtype=pl.String)})
    return table[:, [keys.width, *range(keys.width), *range(keys.width + 1, table.width)]]


@overload
def experiment(
    data: Data,
    arm: Name,
    metrics: OneOrMore,
    control: object = ...,
    covariates: OneOrMore | None = ...,
    by: OneOrMore | None = ...,
    split: Split | None = ...,
    cap: float | Mapping[Any, float] | None = ...,
    *,
    level: float = ...,
    larger_is_better: bool | Mapping[Any, bool] = ...,
    backend: Literal["polars"] = ...,
) -> pl.DataFrame: ...
@overload
def experiment(
    data: Data,
    arm: Name,
    metrics: OneOrMore,
    control: object = ...,
    covariates: OneOrMore | None = ...,
    by: OneOrMore | None = ...,
    split: Split | None = ...,
    cap: float | Mapping[Any, float] | None = ...,
    *,
    level: float = ...,
    larger_is_better: bool | Mapping[Any, bool] = ...,
    backend: Backend,
) -> Any: ...
def experiment(
    data: Data,
    arm: Name,
    metrics: OneOrMore,
    control: object = None,
    covariates: OneOrMore | None = None,
    by: OneOrMore | None = None,
    split: Split | None = None,
    cap: float | Mapping[Any, float] | None = None,
    *,
    level: float = 0.95,
    larger_is_better: bool | Mapping[Any, bool] = True,
    backend: Backend = "polars",
) -> Any:
    """A table with a row for each metric, segment and arm, from `data` with a row for each unit.

    arm: the column that says which arm a unit was given.
    metrics: columns of yes or no, counts or amounts, or ratios of two totals: "clicks/sessions".
    control: the arm to measure against. Unless given, the one named "control", or else the first.
    covariates: numeric columns that were known beforehand. Taking them out narrows the intervals.
    by: the columns of segments, within which the arms are compared.
    split: the planned share of each arm, as a dict or in the arms' order. Equal unless given.
    cap: where to clip each metric, or a dict by column. A number between 0 and 1 is a quantile.
    larger_is_better: for all the metrics, or a dict of those for which it is False.
    `level` and `backend` are as in `compare`.

    After the columns of `compare` come n_missing, narrowing (with covariates), raw_difference
    (with segments, whose effects may be pooled) and split_p_value.

    >>> visits = {"page": ["new", "old"] * 100, "paid": [1, 0] * 20 + [1, 1] * 30 + [0, 0] * 50}
    >>> table = experiment(visits, arm="page", metrics="paid", control="old")
    >>> table["page", "mean"].rows(), round(table["prob_beats_control"][0], 3)
    ([('new', 0.5), ('old', 0.3)], 0.998)
    """
    level, segment_names = checked_level(level), listed_names(by, "by")
    measures = Measures(listed_names(metrics, "metrics"), listed_names(covariates, "covariates"))
    measures.check()
    directions = _directions(larger_is_better, measures.metrics)
    if not isinstance(arm, str | int):
        raise InputError("arm= takes the name of one column")
    source = Source(data, measures.request([*segment_names, arm]))
    measures = with_caps(measures, cap, source)
    keyed = source.summarise(measures.summarise)
    if keyed is None or (keys := keyed.keys) is None:
        raise UndefinedError("the data has no rows")
    layout = Layout.of(keyed, keys.columns[:-1])
    layout.check_size(f"is {arm!r} the column of the arms?")
    layout = _with_control(layout, control)
    segments = [listing(key[:-1]) for key in keys.iter_rows()]
    p_values, is_mismatched = check_split(layout, split, keyed.summary.n, segments)
    header, results = keyed.names.columns or (), {}
    caps = measures.caps_by_column(header)
    for position, name in enumerate(measures.metrics):
        parts = columns_of(name, header)
        metric = MetricPlan(position, len(parts) > 1, directions[position])
        columns, notes = metric_columns(keyed.summary, metric, layout, measures.covariates, level)
        notes.insert(0, (is_mismatched, "the split does not match the plan"))
        is_yes_or_no = keyed.summary.is_yes_or_no(position) and not metric.is_ratio
        for part in (part for part in parts if part in caps):
            has_effect = not (is_yes_or_no and caps[part] > 1)
            notes.append((np.array(has_effect), f"{part!r} is capped at {caps[part]:.8g}"))
        results[name] = columns | {"split_p_value": p_values}, notes
    return exported(_table(keys, results), backend)
