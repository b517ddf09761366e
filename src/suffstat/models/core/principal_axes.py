"""The principal axes of a summary, or of data too wide to have one."""

from functools import partial, reduce
from math import ceil
from operator import add
from typing import Any, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.io.batch import Batch
from suffstat.io.passes import Source, warn_of_gaps
from suffstat.linalg.affine import Affine
from suffstat.linalg.centred_matrix import Centred
from suffstat.linalg.eigen import Spectrum, count_kept, decompose, refine, signed
from suffstat.linalg.wide_eigen import by_gram, by_krylov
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


def _rotated_moments(rotate: Affine, batch: Batch) -> Moments:
    def of_block(rows: slice) -> Moments:
        weights = None if batch.weights is None else batch.weights[rows]
        return Moments.gather(rotate(batch.values[rows, ...]), weights, None)

    return reduce(add, map(of_block, slices(batch.n_rows, _ROTATED_CELLS // len(rotate.centre))))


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
    again: Source | None = None,
) -> Axes:
    """`rows` is how many rows the summary holds, if that is known. `again` has the rows."""
    scale = _scale(np.diag(data.scatter), float(data.n), standardize)
    scatter = data.scatter / scale / scale[:, None] if standardize else data.scatter
    spectrum = decompose(
        scatter, wanted or data.dim, data.dim if rows is None else max(rows - 1, 1)
    )

    def rotated_scatter(vectors: Array) -> Array:
        assert again is not None
        rotated = again.reduce(partial(_rotated_moments, Affine(vectors / scale, data.mean)))
        assert rotated is not None
        return rotated.scatter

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
    with batch.locating():
        data = Centred(batch.values, batch.weights, gaps := Gaps())
    if data.skipped and missing == "error":
        raise batch.first_gap()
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
        warn_of_gaps(gaps, batch.names)
    mean = data.origin + data.remainder
    found = _axes(mean, scale, spectrum, len(spectrum.values), data.total, data.weight)
    return found._asdict() | {"n": data.weight, "n_missing": data.skipped}
