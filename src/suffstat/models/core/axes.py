"""The principal axes of a summary, or of data too wide to have one."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.batches import Batch
from suffstat.io.request import Request
from suffstat.linalg.affine import Affine
from suffstat.linalg.centred_matrix import Centred
from suffstat.linalg.eigen import Spectrum, count_kept, decompose, refine, signed
from suffstat.linalg.wide_eigen import by_gram, by_krylov
from suffstat.models.core.learning import check_missing, gather, refuse_gaps, warn_of
from suffstat.runtime.gaps import Gaps
from suffstat.runtime.threads import slices
from suffstat.summaries.moments import Moments

_ROTATED_CELLS = 1 << 21


class Axes(NamedTuple):
    mean: Array  # (d,)
    scale: Array  # (d,): the columns' sd if they are standardized, else ones.
    components: Array  # (k, d)
    variances: Array  # (k,)
    total: float  # The variance of all d columns.


class _Rotated:
    """Stands in for a model in the second pass, which so takes every route that the first can."""

    _kind, missing = "rows", "skip"

    def __init__(self, rotate: Affine) -> None:
        self._rotate = rotate

    def _summarise(self, batch: Batch, gaps: Gaps) -> Moments:
        total = Moments._empty(len(self._rotate.centre))
        for rows in slices(batch.n_rows, _ROTATED_CELLS // total.dim):
            rotated = self._rotate(batch.values[rows, ...])
            total += Moments.gather(
                rotated, None if batch.weights is None else batch.weights[rows], None
            )
        return total

    def _accept(self, summary: Moments) -> Moments:
        return summary


def _scale(squares: Array, n: float, standardize: bool) -> Array:
    return np.where(bool(standardize) & (squares > 0), np.sqrt(squares / (n - 1)), 1.0)


def _axes(
    mean: Array, scale: Array, spectrum: Spectrum, wanted: float, total: float, n: float
) -> Axes:
    kept = count_kept(wanted, spectrum.values, total)
    variances = spectrum.values[:kept] / (n - 1)
    return Axes(mean, scale, signed(spectrum.vectors[:kept]), variances, total / (n - 1))


def of_summary(
    data: Moments,
    wanted: float | None,
    standardize: bool,
    rows: int | None = None,
    again: tuple[Any, Request] | None = None,
) -> Axes:
    """`rows` is how many rows the summary holds, if that is known. `again` has the rows."""
    scale = _scale(np.diag(data.scatter), float(data.n), standardize)
    scatter = data.scatter / scale / scale[:, None] if standardize else data.scatter
    spectrum = decompose(
        scatter, wanted or data.dim, data.dim if rows is None else max(rows - 1, 1)
    )

    def rotated_scatter(vectors: Array) -> Array:
        assert again is not None
        entry, _ = gather(_Rotated(Affine(vectors / scale, data.mean)), *again)
        if entry is None or abs(entry.summary.n - data.n) > 1e-9 * data.n:
            raise InputError("the data changed between two passes over it")
        return entry.summary.scatter

    if again is not None:
        spectrum = refine(scatter, spectrum, rotated_scatter)
    wanted = wanted or min(data.dim, max(ceil(data.n), int(np.count_nonzero(spectrum.values))))
    return _axes(data.mean, scale, spectrum, wanted, float(np.trace(scatter)), float(data.n))


def of_wide(
    batch: Batch, wanted: float | None, standardize: bool, missing: str
) -> dict[str, Any] | None:
    """The axes, with n and n_missing, since no summary is kept to hold them.

    None where a summary is the best route: many rows, and no components that stand out.
    """
    check_missing(missing)
    with batch.locating():
        data = Centred(batch.values, batch.weights, gaps := Gaps())
    if data.skipped and missing == "error":
        raise refuse_gaps(batch)
    if data.weight <= 1:
        return None
    (n, dim), scale = data.shape, _scale(data.squares, data.weight, standardize)
    data.factors = 1 / scale
    spectrum = by_krylov(data, wanted) if isinstance(wanted, int) else None
    if spectrum is None and n >= dim:
        return None
    spectrum = spectrum or by_gram(
        data, wanted or min(dim, max(data.used, min(ceil(data.weight), n)))
    )
    if gaps.rows:
        warn_of(gaps, batch.names)
    mean = data.origin + data.remainder
    found = _axes(mean, scale, spectrum, len(spectrum.values), data.total, data.weight)
    return found._asdict() | {"n": data.weight, "n_missing": data.skipped}
