"""Principal components of wide data, without the d × d scatter."""

from contextlib import nullcontext
from functools import partial

import numpy as np

from suffstat._types import Array
from suffstat.numerics.centred import Centred
from suffstat.numerics.limits import check_room
from suffstat.numerics.spectrum import (
    EPSILON,
    RESOLVED,
    THREADED_SIZE,
    Spectrum,
    count_kept,
    decompose,
    refine,
)
from suffstat.numerics.threads import one_blas_thread

_MOST_STEPS = 40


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
    if values[-1] <= RESOLVED * values[0]:  # Thin directions lean on thick ones; null ones are 0.
        components = np.linalg.qr(components.T)[0].T
    return Spectrum(values, components)


def _scatter_times(block: Array, _: slice, rows: Array) -> Array:
    return (block @ rows.T) @ rows


def by_krylov(data: Centred, wanted: int) -> Spectrum | None:
    """By block Krylov steps, run until exact. None where a dense route would be faster."""
    n, dim = data.shape
    size, short = (wanted + 15) // 8 * 8, min(n, dim)
    dense_cost, step_cost = n * dim * short + 5 * short**3, 6 * n * dim * size
    steps = min(dense_cost // (2 * step_cost), short // (2 * size), _MOST_STEPS)
    if steps < 8:
        return None
    basis, images = np.empty((2, steps * size, dim))
    projected = np.zeros((steps * size, steps * size))
    block, error = np.random.default_rng(0).standard_normal((size, dim)), np.inf
    with one_blas_thread:
        for step in range(steps):
            start, stop = step * size, (step + 1) * size
            for _ in range(2):  # Once is not orthogonal enough when the block has converged.
                block = np.linalg.qr((block - block @ basis[:start].T @ basis[:start]).T)[0].T
            basis[start:stop] = block
            block = images[start:stop] = data.total(partial(_scatter_times, basis[start:stop]))
            projected[start:stop, :stop] = block @ basis[:stop].T
            values, mixes = np.linalg.eigh(projected[:stop, :stop])
            values, mixes = values[::-1][:wanted], mixes.T[::-1][:wanted].copy()
            if (step > 0 and not values[-1] > RESOLVED * values[0]) or not values[0] > 0:
                return None
            vectors = mixes @ basis[:stop]
            residuals = (mixes @ images[:stop] - values[:, None] * vectors) / values[0]
            allowed = 1e-10 * values / values[0] + 64 * EPSILON
            last, error = error, float(np.log((np.linalg.norm(residuals, axis=1) / allowed).max()))
            if error < 0:
                return Spectrum(values, vectors)
            if step >= 3 and error > 1.5 * (last - error) * (steps - step):
                return None  # A flat spectrum: at this rate the steps would run out.
    return None
