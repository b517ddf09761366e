"""The principal axes of a summary, or of data too wide to have one."""

from functools import partial, reduce
from math import ceil
from operator import add
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from suffstat._types import Array
from suffstat.io.batch import Batch
from suffstat.io.memory.sparse_table import SparseTable, is_sparse
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.linalg.affine import Affine
from suffstat.linalg.centred_matrix import Centred
from suffstat.linalg.eigen import Spectrum, count_kept, decompose, refine, signed
from suffstat.linalg.sparse_eigen import by_lanczos
from suffstat.linalg.sparse_matrix import SparseCentred
from suffstat.linalg.wide_eigen import by_gram, by_krylov
from suffstat.models.pca.dimension_choice import check_rows, likeliest_count
from suffstat.models.pca.sparse_rows import centred_sparse, mapped
from suffstat.runtime.gaps import Gaps
from suffstat.runtime.threads import slices
from suffstat.summaries.moments import Moments

_ROTATED_CELLS = 1 << 21
# A number of components, a share of the variance, "mle" to choose, or None for all.
Wanted: TypeAlias = float | Literal["mle"] | None


class Axes(NamedTuple):
    mean: Array  # (d,)
    scale: Array  # (d,): the columns' sd if they are standardized, else ones.
    components: Array  # (k, d)
    variances: Array  # (k,)
    total: float  # The variance of all d columns.


def _rotated_moments(rotate: Affine, sd: Array, batch: Batch) -> Moments:
    def of_block(rows: slice) -> Moments:
        weights = None if batch.weights is None else batch.weights[rows]
        return Moments.gather(mapped(rotate, batch.values[rows, :], sd), weights, None)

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
    wanted: Wanted,
    standardize: bool,
    rows: int | None = None,
    again: Source | None = None,
    worth: float | None = None,
) -> Axes:
    """`rows` is how many rows the summary holds, if that is known. `again` has the rows.

    `worth` is how many complete rows would say as much, if EM has filled gaps in these.
    """
    if wanted == "mle":
        check_rows(float(data.n), data.dim)
        every = of_summary(data, data.dim, standardize, rows, again)
        varying = np.count_nonzero(np.diag(data.scatter))  # The others show nothing of the noise.
        kept = slice(likeliest_count(every.variances[:varying], float(data.n), worth))
        return every._replace(components=every.components[kept], variances=every.variances[kept])
    scale = _scale(np.diag(data.scatter), float(data.n), standardize)
    scatter = data.scatter / scale / scale[:, None] if standardize else data.scatter
    spectrum = decompose(
        scatter, wanted or data.dim, data.dim if rows is None else max(rows - 1, 1)
    )

    def rotated_scatter(vectors: Array) -> Array:
        assert again is not None
        rotate, sd = Affine(vectors / scale, data.mean), np.sqrt(np.diag(data.scatter) / data.n)
        rotated = again.reduce(partial(_rotated_moments, rotate, sd))
        assert rotated is not None
        return rotated.scatter

    if again is not None:
        spectrum = refine(scatter, spectrum, rotated_scatter)
    wanted = wanted or min(data.dim, max(ceil(data.n), int(np.count_nonzero(spectrum.values))))
    return _axes(data.mean, scale, spectrum, wanted, float(np.trace(scatter)), float(data.n))


def centred(batch: Batch, gaps: Gaps, missing: str) -> Centred | SparseCentred:
    """The rows of a wide batch, with those that have a gap left out and counted."""
    with batch.locating():
        if is_sparse(batch.values):
            data: Centred | SparseCentred = centred_sparse(batch, gaps, missing)
        else:
            data = Centred(batch.values, batch.weights, gaps)
    if data.skipped and missing == "error":
        raise batch.first_gap()
    return data


def of_wide(
    batch: Batch, data: Centred | SparseCentred, wanted: Wanted, standardize: bool
) -> Axes | None:
    """None where a summary is the best route: many rows, and no components that stand out."""
    if wanted == "mle":
        check_rows(data.weight, data.shape[1])
    if data.weight <= 1 or wanted == "mle":
        return None
    (n, dim), scale = data.shape, _scale(data.squares, data.weight, standardize)
    data.factors, spectrum = 1 / scale, None
    if isinstance(wanted, int) and isinstance(data, Centred):
        spectrum = by_krylov(data, wanted)
    elif isinstance(wanted, int) and isinstance(data, SparseCentred) and 4 * wanted < min(n, dim):
        spectrum = by_lanczos(data, wanted)
    if spectrum is None:
        if n >= dim:
            return None
        if isinstance(data, SparseCentred):  # So many components are nearly as large as dense rows.
            data = Centred(SparseTable(batch.values, Request("rows")), batch.weights, None)
            data.factors = 1 / scale
        spectrum = by_gram(data, wanted or min(dim, max(data.used, min(ceil(data.weight), n))))
    mean = data.origin + data.remainder
    return _axes(mean, scale, spectrum, len(spectrum.values), data.total, data.weight)
