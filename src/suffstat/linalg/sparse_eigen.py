"""The first principal components of wide sparse rows, by ARPACK's Lanczos steps."""

import numpy as np

from suffstat._types import Array
from suffstat.errors import UndefinedError
from suffstat.linalg.eigen import RESOLVED, Spectrum
from suffstat.linalg.sparse_matrix import SparseCentred
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import one_blas_thread

_ROUNDING = 1e-22  # Of the largest value: what is left once every real one is taken out.


def _largest(data: SparseCentred, wanted: int) -> Spectrum:
    """Of ZZᵀ or ZᵀZ, whichever is smaller. Those that are 0 are left out.

    A search can miss copies of a repeated value, and cannot resolve values far below its first.
    So it is made again, away from the vectors found, until it finds nothing that belongs.
    """
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    size, rng = min(data.shape), np.random.default_rng(0)
    total, of_rows = data.total, size < data.shape[1]
    values, vectors = np.empty(0), np.empty((0, size))

    def away(vector: Array) -> Array:
        return vector - vectors @ vector @ vectors if len(vectors) else vector

    def times(vector: Array) -> Array:
        vector = away(vector.ravel())
        image = data.times(data.combine(vector)) if of_rows else data.scatter_times(vector)
        return away(image) / total

    def search(count: int, tolerance: float) -> tuple[Array, Array]:
        start = times(rng.standard_normal(size))
        if np.linalg.norm(start) <= _ROUNDING:
            return np.zeros(1), start[None]
        operator = LinearOperator((size, size), times, dtype=np.float64)
        try:
            found, columns = eigsh(operator, count, v0=start, tol=tolerance, rng=rng)
        except ArpackError as error:
            raise UndefinedError(
                f"the components of this sparse matrix were not found: {error}"
            ) from None
        return found[::-1], columns.T[::-1]

    while len(values) < wanted or search(1, 1e-3)[0][0] > values[wanted - 1] * (1 + 1e-9):
        found, rows = search(max(wanted - len(values), 1), 1e-12)
        if not (kept := found > max(RESOLVED * found[0], _ROUNDING)).any():
            break
        values, vectors = np.r_[values, found[kept]], np.r_[vectors, rows[kept]]
        order = np.argsort(-values, kind="stable")
        values, vectors = values[order], vectors[order]
    return Spectrum(values[:wanted] * total, vectors[:wanted])


def by_lanczos(data: SparseCentred, wanted: int) -> Spectrum:
    """The `wanted` largest eigenvalues of ZᵀZ, with their vectors."""
    n, dim = data.shape
    check_room(wanted * dim, f"{wanted:,} components of {dim:,} columns")
    if data.total == 0:
        return Spectrum(np.zeros(wanted), np.eye(wanted, dim))
    with one_blas_thread:
        found, vectors, _ = _largest(data, wanted)
        values, components = np.zeros(wanted), np.zeros((wanted, dim))
        values[: len(found)] = found
        for at, vector in enumerate(vectors):
            components[at] = data.combine(vector) / np.sqrt(values[at]) if n < dim else vector
        if values[-1] <= RESOLVED * values[0]:  # Rounding has spoiled the small components.
            components = np.linalg.qr(components.T)[0].T
    return Spectrum(values, components)
