"""The table of segments: where each lies, and what the model makes of its rows."""

import copy
from typing import Any

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.decide.segmentation.one_series import Cuts
from suffstat.decide.segmentation.ordered_rows import OrderedRows
from suffstat.errors import InputError
from suffstat.linalg.centring import TOO_SMALL
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.result_frames import notes_column, numbers
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import TRIALS

_FEWEST_EFFECTIVE = 4.0  # However alike its rows, a segment is worth so many independent ones.


def _moments(values: Array, segments: Array) -> tuple[Array, Array, Array]:
    """Each segment's size, mean and sd. `Moments.gather` would double the time to compile."""
    n = np.bincount(segments)
    firsts = n.cumsum() - n
    rests = values - np.repeat(values[firsts], n)  # Equal values then have no spread at all.
    shifts = np.add.reduceat(rests, firsts) / n
    rests -= np.repeat(shifts, n)
    scatter = np.add.reduceat(rests * rests, firsts)
    if ((scatter < np.finfo(float).tiny) & np.logical_or.reduceat(rests != 0, firsts)).any():
        raise InputError(TOO_SMALL)
    return n, values[firsts] + shifts, np.sqrt(scatter / np.where(n > 1, n - 1, np.nan))


def _design_effects(rows: OrderedRows, segments: Array) -> Array:
    """The variance of a segment's mean, over what it would be with unrelated rows at each time.

    An hour's requests share that hour's luck, so a thousand of them may be worth only a few.
    """
    is_first = (np.diff(rows.times, prepend=np.inf) != 0) | (np.diff(segments, prepend=-1) != 0)
    if is_first.all():
        return np.ones(1)
    firsts, n = np.flatnonzero(is_first), np.bincount(segments)
    totals = np.ones(len(segments)) if rows.totals is None else rows.totals
    rates = np.bincount(segments, rows.values) / np.bincount(segments, totals)
    errors, n_times = rows.values - rates[segments] * totals, np.bincount(segments[firsts])
    by_time = np.bincount(segments[firsts], np.add.reduceat(errors, firsts) ** 2)
    with np.errstate(all="ignore"):
        effects = by_time / (1 - 1 / n_times) / (np.bincount(segments, errors**2) / (1 - 1 / n))
    return np.where((n_times > 1) & (effects > 1), effects, 1.0)


def _estimates(
    model: Conjugate[Any, Any, Any],
    rows: OrderedRows,
    segments: Array,
    inflation: Array,
    level: float,
) -> dict[str, Array]:
    """The model's own results, with each segment worth as many rows as it has independent ones."""
    role, fitted = model.observations.totals, copy.copy(model)
    if role is None:
        n, raw, sd = _moments(rows.values, segments)
        fitted.fit(Moments.from_stats(n=n / inflation, mean=raw, sd=sd))
        extra = {"sd": sd}
    else:
        given: Any = {role.word: rows.totals}
        fitted.fit(fitted.fit(rows.values, by=segments, **given).summary.divided(inflation))
        counts, totals = (np.bincount(segments, x) for x in (rows.values, rows.totals))
        raw = counts / totals
        extra = {"successes" if role == TRIALS else "events": counts, role.word: totals}
    table = fitted.table(level)
    found = {x: table[x].to_numpy() for x in ("mean", "lower", "upper", "dispersion") if x in table}
    # Equal values have no interval, but they do have a mean.
    return found | {"mean": np.where(np.isnan(found["mean"]), raw, found["mean"])} | extra


def _slopes(rows: OrderedRows, segments: Array) -> Array:
    """Of the least-squares line through each segment."""
    weights = np.ones(len(segments)) if rows.totals is None else rows.totals
    sizes = np.bincount(segments, weights)

    def centred(x: Array) -> Array:
        return x - (np.bincount(segments, weights * x) / sizes)[segments]

    times, values = centred(rows.times / rows.slope_unit), centred(rows.values / weights)
    with np.errstate(all="ignore"):
        along, across = (np.bincount(segments, weights * times * x) for x in (values, times))
        return along / across


def segment_columns(
    model: Conjugate[Any, Any, Any], rows: OrderedRows, cuts: Cuts, level: float
) -> dict[str, pl.Series]:
    """`rows` are all usable, and the positions in `cuts` are among them."""
    n = np.diff(cuts.first, append=len(rows.values))
    segments, is_change = np.repeat(np.arange(len(n)), n), ~np.isnan(cuts.probability)
    inflation = cuts.inflation * _design_effects(rows, segments)
    inflation = np.clip(inflation, 1, np.maximum(n / _FEWEST_EFFECTIVE, 1))
    estimates = _estimates(model, rows, segments, inflation, level)
    slopes = _slopes(rows, segments) if cuts.has_trend.any() else np.nan

    def times(at: Array, where: Array | bool = True) -> pl.Series:
        return rows.clock.times(np.where(where, rows.times[at], np.nan))

    notes = [
        (cuts.is_too_short, "too little data to look for a change"),
        (np.isnan(estimates["lower"]), "all values are equal, so the spread is unknown"),
    ]
    return {
        "start": times(cuts.first),
        "end": times(cuts.first + n - 1),
        "n": pl.Series(n),
        **{name: numbers(estimates.pop(name)) for name in ("mean", "lower", "upper")},
        "probability": numbers(cuts.probability),
        "start_lower": times(cuts.earliest, is_change),
        "start_upper": times(cuts.latest, is_change),
        "slope": numbers(np.where(cuts.has_trend, slopes, np.nan)),
        **{name: numbers(values) for name, values in estimates.items()},
        "n_outliers": pl.Series(cuts.outliers),
        "note": notes_column(notes, len(n)),
    }
