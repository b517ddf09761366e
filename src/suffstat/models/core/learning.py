"""The steps by which a model takes in data, another model's summary, or a bare summary."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, listing
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.io.sources import is_dask
from suffstat.keys.key_arguments import key_table
from suffstat.keys.pandas_labels import is_pandas
from suffstat.models.core.observations import check_width
from suffstat.models.core.state import BLANK
from suffstat.summaries.counts import Counts
from suffstat.summaries.keyed import KeyedSummary, S
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import BY
from suffstat.summaries.summary import Summary

if TYPE_CHECKING:
    from suffstat.models.core.learner import Learner

M = TypeVar("M", bound="Learner[Counts]")
FREQUENCIES = "weights are frequencies, so they should add up to the number of rows, not to 1"


def about_one(n: Array) -> Array:
    """Weights that were scaled to add up to 1 do so only roughly, in float32 too."""
    return np.abs(n - 1) <= 1e-6


def check_missing(model: Learner[Any]) -> None:
    if model.missing not in model.missing_choices:
        choices = listing(model.missing_choices)
        raise InputError(f"missing must be one of {choices}, not {model.missing!r}")


def accepted(model: Learner[S], summary: Summary) -> S:
    return model._accept(model.observations.accept(summary))


def _of_batch(model: Learner[S], afresh: bool, batch: Batch) -> S:
    summary = accepted(model, model.observations.summarise(batch))
    if model.missing != "skip":
        check_missing(model)
        if model.missing == "error" and summary.n_missing.any():
            raise batch.first_gap()
    weights = batch.weights if afresh and model.counts_rows else None
    if weights is not None and _are_shares(weights):
        raise InputError(FREQUENCIES)
    return summary


def _are_shares(weights: Array) -> bool:
    if np.nansum(weights[:1024]) > 2:  # Spares a pass over ordinary weights.
        return False
    return bool(about_one(np.nansum(weights, dtype=float)) and np.count_nonzero(weights > 0) > 1)


def _of_summary(model: Learner[S], given: Summary, request: Request) -> KeyedSummary[S]:
    if request.columns is not None or request.roles.keys() - {BY}:
        raise InputError("a summary has its columns and weights already; only by= applies to it")
    summary, by = accepted(model, given), request.roles.get(BY)
    if not summary.batch_shape and by is None:
        return KeyedSummary.of(summary)
    (size,) = summary.batch_shape or (1,)
    codes = key_table(np.arange(size) if by is None else by)
    if len(codes.ids) != size:
        raise InputError(f"by has {len(codes.ids):,} keys, but the summary has {size:,} groups")
    return KeyedSummary.grouped(summary, codes)


def summary_of(model: Learner[S], source: Source, afresh: bool = False) -> KeyedSummary[S] | None:
    """The keyed summary of a source, as the model keeps it; None if there are no rows."""
    if type(source.data) is not np.ndarray:
        if isinstance(source.data, Summary):
            return _of_summary(model, source.data, source.request)
        if is_dask(source.data):
            model = copy.copy(model)
            model._state = BLANK  # Only the settings go out, and only summaries come back.
    keyed = source.summarise(partial(_of_batch, model, afresh))
    if keyed is not None and source.request.known.roles:
        source.request.check_remembered(keyed.names)
    return keyed


def first_summary(model: Learner[S], source: Source) -> KeyedSummary[S]:
    """As `summary_of`, for a fit that starts afresh, and so must have some rows."""
    keyed = summary_of(model, source, afresh=True)
    if keyed is not None:
        n = keyed.prototype.n
        if n.any() if n.ndim else n:  # For one number, `any` would take longer than a small fit.
            return keyed
        if skipped := np.sum(keyed.prototype.n_missing):
            raise InputError(f"there is nothing to fit: all {skipped:,} rows have a gap")
    raise InputError("there is nothing to fit: there are no rows, or none with weight")


def fit_counts(model: M, counts: Any, categories: Iterable[Any] | None, by: Any) -> M:
    """Fit a model of labels on totals. A pandas frame's index holds its groups' keys."""
    by = counts.index if by is None and is_pandas(counts) and counts.ndim == 2 else by
    return model.fit(Counts.from_counts(counts, categories), by=by)


def added(model: Learner[S], newer: KeyedSummary[S], discount: float = 1.0) -> KeyedSummary[S]:
    if (older := model.keyed) is None:
        return newer
    if isinstance(old := older.prototype, Moments) and isinstance(new := newer.prototype, Moments):
        check_width(type(model).__name__, new.dim, old.dim)
    return older.plus(newer, discount)


def merged(model: Learner[S], theirs: KeyedSummary[S], again: bool) -> KeyedSummary[S]:
    if not again and theirs.files and model.keyed:
        from suffstat.io.fingerprints import check_disjoint

        check_disjoint(model.keyed.files, theirs.files)
    theirs = theirs.in_order_of(model.names)
    summary, keys, _ = theirs.unsorted
    return added(model, KeyedSummary.of(accepted(model, summary), keys, theirs.names, theirs.files))


def check_same_settings(mine: dict[str, Any], theirs: dict[str, Any]) -> None:
    for name in {**mine, **theirs}:
        first, second = mine.get(name), theirs.get(name)
        is_array = isinstance(first, np.ndarray) or isinstance(second, np.ndarray)
        if not (np.array_equal(np.array(first), np.array(second)) if is_array else first == second):
            raise InputError(f"cannot merge models that differ in {name}: {first!r} and {second!r}")
