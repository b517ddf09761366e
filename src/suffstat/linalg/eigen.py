"""Eigenvalues of a scatter matrix, the small ones too.

A plain `eigh` is right to about 1e-16 of the largest value. Where that will not do, the columns
are scaled to one size, factored, and scaled back, which resolves whatever the scatter holds. A
direction in which the columns nearly cancel is lost from the scatter, and needs the data again.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from scipy import linalg

from suffstat._types import Array
from suffstat.linalg.cholesky import correlations
from suffstat.runtime.threads import one_blas_thread

EPSILON = float(np.finfo(np.float64).eps)
RESOLVED = 1e-6  # A value this far below its source of rounding still has nine digits.
THREADED_SIZE = 700  # Below this order, LAPACK's threads cost more than they give.


class Spectrum(NamedTuple):
    """Eigenvalues, largest first, and their vectors as rows. There may be fewer than d."""

    values: Array
    vectors: Array
    rough: bool = False  # Whether a second pass over the data would change a wanted value.


def count_kept(wanted: float, values: Array, total: float) -> int:
    """`wanted` itself if it is an int, or else how many values reach that share of the total."""
    if isinstance(wanted, int):
        return wanted
    return min(
        int(np.searchsorted(np.cumsum(values), wanted * total * (1 - 1e-13))) + 1, len(values)
    )


def _plain(scatter: Array, wanted: float) -> Spectrum:
    size = len(scatter)
    if isinstance(wanted, int) and size > 64 and wanted < size // 5:
        top = (size - wanted, size - 1)
        values, vectors = linalg.eigh(scatter, subset_by_index=top, check_finite=False)
        if len(values) == wanted:  # LAPACK can return fewer when the cut falls among equal values.
            return Spectrum(values[::-1], vectors.T[::-1])
    values, vectors = linalg.eigh(scatter, driver="evd", check_finite=False)
    return Spectrum(values[::-1], vectors.T[::-1])


def _uncancelled(vectors: Array, sd: Array) -> Array:
    """What each direction's variance would be if its columns did not cancel."""
    return (np.abs(vectors) @ sd) ** 2


def _graded(scatter: Array) -> Spectrum:
    """All d values, each right to about 1e-16 of its `_uncancelled` variance, or else 0."""
    sd, correlation = correlations(scatter)
    upper, pivots, rank, _ = linalg.lapack.dpstrf(correlation, tol=32 * EPSILON)
    factor = np.empty((rank, len(sd)))
    factor[:, pivots - 1] = np.triu(upper[:rank])
    # Pivoting puts the factor in order of size, which keeps the SVD right in its small values.
    triangle, order = linalg.qr(factor * sd, mode="r", pivoting=True, check_finite=False)
    sizes = np.abs(np.diag(triangle))
    steep = rank > 0 and sizes.min() < RESOLVED * sizes.max()
    _, singular, rotated = linalg.svd(triangle, lapack_driver="gesvd" if steep else "gesdd")
    values, vectors = np.zeros(len(sd)), np.empty_like(rotated)
    values[:rank], vectors[:, order] = singular**2, rotated
    return _cleared(
        values, vectors, EPSILON * np.minimum(64 * _uncancelled(vectors, sd), 256 * values[0])
    )


def _cleared(values: Array, vectors: Array, noise: Array) -> Spectrum:
    values = np.where(values > noise, values, 0.0)
    order = np.argsort(-values, kind="stable")
    return Spectrum(values[order], vectors[order])


def _of_varying(scatter: Array, wanted: float, rank: int) -> Spectrum:
    total, rank = float(np.trace(scatter)), min(rank, len(scatter))
    if 2 * rank > len(scatter):
        values, vectors, _ = _plain(scatter, wanted)
        last = min(count_kept(wanted, values, total), rank) - 1
        if values[last] > RESOLVED * values[0]:
            beyond = (np.arange(len(values)) >= rank) & (values < 256 * EPSILON * values[0])
            return Spectrum(np.where(beyond, 0.0, values), vectors)
    values, vectors, _ = _graded(scatter)
    last = min(count_kept(wanted, values, total), rank) - 1
    sizes = np.minimum(_uncancelled(vectors, np.sqrt(np.diag(scatter))), values[0])
    doubtful = values < RESOLVED * sizes
    if not doubtful[:rank].any() and values[rank - 1] > 0 and not values[rank:].any():
        return Spectrum(values, vectors)
    could_matter = values + 256 * EPSILON * sizes >= values[last]
    return Spectrum(values, vectors, bool((doubtful & could_matter).any()))


def decompose(scatter: Array, wanted: float, rank: int) -> Spectrum:
    """At least the `wanted` values (a count, or a share of the total); all d if `rough`.

    `rank` bounds how many values can be above zero.
    """
    size, varying = len(scatter), np.diag(scatter) > 0
    count = int(varying.sum())
    with one_blas_thread if 48 < size < THREADED_SIZE else nullcontext():
        if count == size:
            return _of_varying(scatter, wanted, rank)
        if count == 0:
            return Spectrum(np.zeros(size), np.eye(size))
        part = _of_varying(scatter[np.ix_(varying, varying)], wanted, rank)
    found = len(part.values)
    values = np.zeros(size if found == count else found)
    vectors = np.zeros((len(values), size))
    values[:found], vectors[:found, varying] = part.values, part.vectors
    if found == count:
        vectors[np.arange(found, size), np.flatnonzero(~varying)] = 1.0
    return Spectrum(values, vectors, part.rough)


def refine(scatter: Array, first: Spectrum, rotated_scatter: Callable[[Array], Array]) -> Spectrum:
    """The second pass. Along the first's vectors the data hardly cancel, so nothing is lost."""
    if not first.rough:
        return first
    values, rotation, _ = _graded(rotated_scatter(first.vectors))
    vectors = rotation @ first.vectors
    return _cleared(
        values, vectors, (16 * EPSILON) ** 2 * _uncancelled(vectors, np.sqrt(np.diag(scatter)))
    )


def signed(vectors: Array) -> Array:
    """Each row with its largest entry positive; the first such, in a near tie."""
    sizes = np.abs(vectors)
    leading = np.argmax(sizes >= sizes.max(axis=1, keepdims=True) * (1 - 1e-7), axis=1)
    return (
        vectors * np.where(vectors[np.arange(len(vectors)), leading] < 0, -1.0, 1.0)[:, None] + 0.0
    )
