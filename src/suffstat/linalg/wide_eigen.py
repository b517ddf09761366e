"""Principal components of wide data, without the d × d scatter."""

from contextlib import nullcontext

import numpy as np

from suffstat.linalg.centred_matrix import Centred
from suffstat.linalg.eigen import (
    EPSILON,
    RESOLVED,
    THREADED_SIZE,
    Spectrum,
    count_kept,
    decompose,
    refine,
)
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import one_blas_thread

_MOST_VECTORS = 400  # A spectrum that needs more is flat, and the dense routes suit it better.


def by_gram(data: Centred, wanted: float) -> Spectrum:
    """From the n × n products of the rows, whose eigenvalues are the scatter's."""
    n, dim = data.shape
    check_room(n * n, f"the Gram matrix of {n:,} rows")
    with one_blas_thread if n < THREADED_SIZE else nullcontext():
        gram = data.gram()
        first = decompose(gram, wanted, max(data.used - 1, 1))
        values, vectors, _ = refine(gram, first, data.gram)
    kept = count_kept(wanted, values, float(np.trace(gram)))
    check_room(kept * dim, f"{kept:,} components of {dim:,} columns")
    values = np.pad(values[:kept], (0, max(kept - len(values), 0)))
    rank = int(np.count_nonzero(values))
    coefficients = np.zeros((kept, n))
    coefficients[:rank] = vectors[:rank] / np.sqrt(values[:rank, None])
    components = data.combine_rows(coefficients)
    if values[-1] <= RESOLVED * values[0]:  # Rounding has spoiled the small components.
        components = np.linalg.qr(components.T)[0].T
    return Spectrum(values, components)


def by_krylov(data: Centred, wanted: int) -> Spectrum | None:
    """By block Krylov steps, run until exact. None where a dense route would be faster.

    Narrow blocks need the least arithmetic, but a block finds no more copies of a repeated value
    than it has vectors. So if one fills the block, the search is made again with a full one.
    """
    size = 4 * (1 + wanted // 24)
    found = _krylov(data, wanted, size)
    if found and (found.values[size - 1 :] > found.values[: 1 - size] * (1 - 1e-6)).any():
        return _krylov(data, wanted, wanted + -wanted % 4)
    return found


def _krylov(data: Centred, wanted: int, size: int) -> Spectrum | None:
    n, dim = data.shape
    short = min(n, dim)
    dense_cost, vector_cost = n * dim * short + 5 * short**3, 6 * n * dim
    room = min(dense_cost // (2 * vector_cost), short // 2, max(_MOST_VECTORS, 8 * wanted))
    if room < 3 * wanted + 48:
        return None
    basis, images = np.empty((2, room, dim))
    projected = np.zeros((room, room))
    block, next_check = np.random.default_rng(0).standard_normal((size, dim)), wanted
    with one_blas_thread:
        for stop in range(size, room + 1, size):
            start = stop - size
            for _ in range(2):  # Once is not orthogonal enough when the block has converged.
                block = np.linalg.qr((block - block @ basis[:start].T @ basis[:start]).T)[0].T
            basis[start:stop] = block
            block = images[start:stop] = data.scatter_times(basis[start:stop])
            projected[start:stop, :stop] = block @ basis[:stop].T
            if stop < next_check + size and stop + size <= room:
                continue
            next_check = stop + stop // 128 * size
            values, mixes = np.linalg.eigh(projected[:stop, :stop])
            values, mixes = values[::-1][:wanted], mixes.T[::-1][:wanted].copy()
            if not values[-1] > RESOLVED * values[0] > 0:
                if stop > 2 * wanted + size:
                    return None  # Too small for these products to resolve.
                continue
            vectors = mixes @ basis[:stop]
            residuals = (mixes @ images[:stop] - values[:, None] * vectors) / values[0]
            errors = np.linalg.norm(residuals, axis=1) * values[0] / values
            if (errors < 1e-10 + 64 * EPSILON * values[0] / values).all():
                return Spectrum(values, vectors)
            # Noise has its values close together, up to an edge (Marchenko and Pastur).
            edge = (data.total - values.sum()) / (n * dim) * (n**0.5 + dim**0.5) ** 2
            patience = 3 * wanted + 16 if values[-1] < 1.2 * edge else max(room // 3, 3 * wanted)
            if stop > patience and errors.max() > 1e-2:
                return None  # At this rate the room would run out.
    return None
