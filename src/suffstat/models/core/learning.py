"""One call's data, gathered into one summary with its keys."""

from __future__ import annotations

import copy
import os
import sys
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from suffstat.errors import CellError, InputError, SkippedRowsWarning
from suffstat.io.batches import Batch, read
from suffstat.io.request import NO_NAMES, Names, Request
from suffstat.io.sources import is_dask
from suffstat.keys.codes import Codes
from suffstat.keys.key_arguments import key_table
from suffstat.models.core.state import BLANK
from suffstat.runtime.devices import to_host
from suffstat.runtime.gaps import Gaps
from suffstat.summaries.ledger import Entry, Ledger
from suffstat.summaries.summary import Addend, Summary

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def check_missing(missing: object) -> None:
    if missing not in ("skip", "error"):
        raise InputError(f"missing must be 'skip' or 'error', not {missing!r}")


def need_rows(batch: Batch) -> None:
    if batch.ndim < 2:
        raise InputError(
            f"expected rows of shape (n, d), but the data has {batch.ndim} dimension"
            f"{'s' * (batch.ndim != 1)}. Reshape your data: "
            "(-1, 1) for one column, (1, -1) for one row"
        )


def refuse_gaps(batch: Batch) -> InputError:
    """The error for the first gap of a batch that has one."""
    problem = "a value is missing (NaN), and missing='error'"
    for word, vector in (("weights", batch.weights), ("totals", batch.totals)):
        if vector is not None and np.isnan(vector).any():
            return batch.located(CellError(problem, int(np.isnan(vector).argmax()), word))
    if isinstance(batch.values, Codes):
        nulls = batch.values.labels.is_null().to_numpy()[batch.values.positions(), None]
    else:
        nulls = np.isnan(to_host(batch.values[:, :]))
    return batch.located(CellError(problem, *divmod(int(nulls.argmax()), nulls.shape[1])))


def warn_of(gaps: Gaps, names: Names) -> None:
    worst = int(np.argmax(gaps.by_column))
    message = (
        f"skipped {gaps.rows:,} row{'s' * (gaps.rows > 1)} that had a gap beside usable cells; "
        f"column {names.columns[worst] if names.columns else worst!r} has the most gaps, "
        f"{gaps.by_column[worst]:,}"
    )
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SkippedRowsWarning, stacklevel=level)


def _in_use(summary: Any, keys: Codes, has_totals: bool) -> Entry:
    """Without the keys that no row had: coding integers leaves such."""
    from suffstat.runtime.polars_pool import rows_of

    used = (summary.n > 0) | (summary._state[:, 0] > 0)
    if has_totals and not used.all():  # A row of no trials leaves no trace in the summary.
        used[keys.positions()] = True
    (kept,) = np.nonzero(used)
    return (
        Entry(summary, keys.labels)
        if used.all()
        else Entry(summary[kept], rows_of(keys.labels, kept))
    )


def _summarised(model: Any, batch: Batch, gaps: Gaps) -> Entry:
    """The entry of a batch with rows. An error names the cell at fault."""
    if batch.ndim < 2 and model._kind == "rows":
        need_rows(batch)
    try:
        summary = model._accept(model._summarise(batch, gaps))
    except CellError as error:
        raise batch.located(error) from None
    if model.missing != "skip":
        check_missing(model.missing)
        if summary.n_missing.any():
            raise refuse_gaps(batch)
    return (
        Entry(summary)
        if batch.keys is None
        else _in_use(summary, batch.keys, batch.totals is not None)
    )


def _from_summary(model: Any, summary: Summary, request: Request) -> Entry:
    if type(summary) is not model._summary_type:
        needed = model._summary_type.__name__
        raise InputError(f"a {type(model).__name__} needs {needed}, not {type(summary).__name__}")
    if any(part is not None for part in (request.columns, request.weights, request.totals)):
        raise InputError("a summary has its columns and weights already; only by= applies to it")
    summary = model._accept(summary)
    if not summary.batch_shape and request.by is None:
        return Entry(summary)
    (size,) = summary.batch_shape or (1,)
    codes = key_table(np.arange(size) if request.by is None else request.by)
    if len(codes.ids) != size:
        raise InputError(f"by has {len(codes.ids):,} keys, but the summary has {size:,} groups")
    return Entry(
        summary._sum([Addend(summary, codes.positions())], len(codes.labels)), codes.labels
    )


class Gathered(NamedTuple):
    entry: Entry | None  # None if there were no rows.
    names: Names
    gaps: Gaps


def _gathered(model: Any, data: Any, request: Request) -> Gathered:
    gaps, names, ledger, entry = Gaps(), NO_NAMES, None, None
    for batch in read(data, request):
        if batch.n_rows == 0:
            continue
        if entry is None:
            entry, names = _summarised(model, batch, gaps), batch.names
        else:
            added = _summarised(model, batch, gaps)
            entry.summary._check_like(added.summary)
            ledger = (ledger or Ledger((entry,))).plus(added)
            entry = ledger.first
    return Gathered(entry if ledger is None else ledger.settled().first, names, gaps)


def _joined(*parts: Gathered) -> Gathered:
    filled, gaps = [part for part in parts if part.entry], Gaps()
    for part in filled:
        gaps.add(part.gaps.rows, part.gaps.by_column)
    entries = tuple(part.entry for part in filled if part.entry)
    return Gathered(Ledger(entries).settled().first, filled[0].names, gaps) if filled else parts[0]


def gather(model: Any, data: Any, request: Request) -> tuple[Entry | None, Names]:
    """The summary of `data`, or None if it has no rows; and the names of the columns used."""
    if type(data) is not np.ndarray and isinstance(data, Summary):
        return _from_summary(model, data, request), NO_NAMES
    if type(data) is not np.ndarray and is_dask(data):
        from suffstat.io.dask import reduce

        blank = copy.copy(model)
        blank._state = BLANK  # Only the settings go out, and only summaries come back.
        entry, names, gaps = reduce(data, request, partial(_gathered, blank), _joined)
    else:
        entry, names, gaps = _gathered(model, data, request)
    if gaps.rows:
        warn_of(gaps, names)
    return entry, names
