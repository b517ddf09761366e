"""The arguments of a figure: checked, and its data read as a model would read it."""

from typing import Any, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.io.batch import Batch
from suffstat.io.batching import read
from suffstat.io.request import Request
from suffstat.models.core.model import Model
from suffstat.runtime.gaps import checked_weights
from suffstat.summaries.kernels.count_sums import sum_counts
from suffstat.summaries.names import BY, WEIGHTS
from suffstat.summaries.summary import Summary


class Rows(NamedTuple):
    """Values (n, d) with no gaps, and what goes with each row."""

    values: Array
    weights: Array
    totals: Array
    groups: Array  # Positions among the model's groups; 0 if it has none, −1 for a new one.
    names: tuple[Any, ...] | None

    def at(self, index: Any) -> "Rows":
        values, weights, totals, groups = (part[index] for part in self[:4])
        return Rows(values, weights, totals, groups, self.names)


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def require(model: Any, figure: str, *kinds: type, grouped: bool | None = None) -> None:
    """Refuse a model that this figure is not for."""
    if not isinstance(model, kinds):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"{figure} draws a {names}, not a {type(model).__name__}")
    has_groups = isinstance(model, Model) and model.group_keys is not None
    if grouped and not has_groups:
        raise InputError(f"{figure} needs a model with groups; fit it with by=")
    if grouped is False and has_groups:
        raise InputError(f"{figure} draws one group at a time; choose it with model[key]")


def column_name(model: Any, default: str = "") -> str:
    names = model.names.columns
    return str(names[0]) if names else default


def _part(model: Any, batch: Batch, grouped: bool) -> Rows:
    values, ones = np.asarray(batch.values, dtype=np.float64), np.ones(batch.n_rows)
    if batch.ndim == 1 and model.observations.kind == "rows":
        raise InputError("data must have shape (n, d); reshape a vector to a column or a row")
    with batch.locating():
        for row, column in np.argwhere(np.isinf(values))[:1]:
            raise CellError("infinity cannot be drawn", int(row), int(column))
        weights = ones if batch.weights is None else checked_weights(batch.weights, slice(0, None))
        totals = None
        if role := model.observations.totals:
            totals = batch.roles.get(role)
            sum_counts(batch.values, totals, None, None, role.word)  # Refuses impossible counts.
    totals = ones if totals is None else totals
    if grouped and batch.keys is None:
        raise InputError("the model has groups, so each row needs its key: pass by=")
    groups = model.groups_of(batch) if grouped else np.zeros(batch.n_rows, dtype=np.intp)
    usable = ~np.isnan(values).any(axis=1) & (weights > 0) & ~np.isnan(totals)
    rows = Rows(values, weights, totals, groups, batch.names.columns)
    return rows if usable.all() else rows.at(usable)


def request_for(model: Any, data: Any, columns: Any = None, by: Any = None) -> Request:
    """The model's remembered names, with its weights if the data has that column."""
    if data is None or isinstance(data, Summary):
        raise InputError(f"this figure needs rows of data, not a {type(data).__name__}")
    return model.request(columns, by)._replace(known=model.names, optional=[WEIGHTS])


def read_rows(
    model: Any,
    data: Any,
    *,
    dim: int = 1,
    columns: Any = None,
    by: Any = None,
    grouped: bool = False,
    most: int | None = None,
) -> Rows:
    """The usable rows of `data`, or the first `most` of them."""
    if by is not None and not grouped:
        raise InputError("by= was given, but the model has no groups")
    request = request_for(model, data, columns, by)
    if not grouped:
        request = request._replace(known=request.known.without(BY))
    parts, count = [], 0
    for batch in read(data, request):
        if batch.n_rows:
            parts.append(_part(model, batch, grouped))
            if (width := batch.values.shape[1]) != dim:
                raise InputError(f"the model is for {dim} columns, but the data has {width}")
            count += len(parts[-1].values)
        if most is not None and count >= most:
            break
    if count == 0:
        raise InputError("there is nothing to draw: the data has no rows without a gap")
    values, weights, totals, groups = (
        np.concatenate([part[field] for part in parts]) for field in range(4)
    )
    return Rows(values, weights, totals, groups, parts[0].names).at(slice(most))
