"""The one pass over the data: rows in, state rows out, by whichever route suits the shape."""

import numpy as np

from suffstat._types import Array
from suffstat.errors import overflow
from suffstat.keys.codes import Codes
from suffstat.linalg.centred_matrix import Centred
from suffstat.runtime.gaps import NO_WEIGHTS, Gaps, checked_weights, screen
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import run, slices
from suffstat.summaries.kernels import grouped
from suffstat.summaries.kernels.dense import tile_moments
from suffstat.summaries.kernels.device import device_moments
from suffstat.summaries.kernels.grouped import MISSING, ORIGIN, WEIGHT, state_size

CHUNK_CELLS = 1 << 18  # Worth a thread's while, and still in the cache if it is read twice.
_PARTS_FLOATS = 1 << 21  # The room for the partial results of all chunks together.
_WIDEST_TILE = 640  # Beyond this, BLAS is as fast and needs no summary for each chunk.


def chunks(n: int, least: int, floats_each: int) -> list[slice]:
    """Cut n rows into a power of two of chunks of `least` rows or more, whose results fit."""
    count = max(min(n // least, max(_PARTS_FLOATS // max(floats_each, 1), 2)), 1)
    return slices(n, -(-n // (1 << count.bit_length() - 1)))


def gather_moments(values: Array, weights: Array | None, gaps: Gaps | None) -> Array:
    """The state row of `values` (n, d)."""
    n, dim = values.shape
    size = state_size(dim)
    if type(values) is not np.ndarray:
        check_room(size, f"the covariance of {dim:,} columns")
        return device_moments(values, weights, gaps)
    if dim > _WIDEST_TILE:
        return _gather_wide(values, weights, gaps)
    if weights is None and n * dim <= CHUNK_CELLS:  # A small, clean input: spare it the rest.
        state = np.zeros(size)
        if tile_moments(values, NO_WEIGHTS, state):
            return state
    tasks = chunks(n, max(CHUNK_CELLS // dim, 1024), size)
    parts = np.zeros((max(len(tasks), 1), 1, size))

    def work(index: int) -> None:
        rows, state = tasks[index], parts[index, 0]
        chunk, chunk_weights = values[rows], checked_weights(weights, rows)
        if not tile_moments(chunk, chunk_weights, state):
            usable, skipped = screen(chunk, chunk_weights, rows.start, gaps)
            if not tile_moments(chunk, usable, state):
                raise overflow()
            state[MISSING] = skipped

    run(work, range(len(tasks)))
    return _folded(parts, dim)[0]


def gather_grouped(values: Array, weights: Array | None, codes: Codes, gaps: Gaps | None) -> Array:
    """A state row for each of the codes' labels."""
    (n, dim), groups = values.shape, len(codes.labels)
    size = state_size(dim)
    check_room(groups * size, f"a summary of {groups:,} groups of {dim:,} columns")
    tasks = chunks(n, max(CHUNK_CELLS // 2 // dim, groups, min(64 * groups, n // 2)), groups * size)
    parts = np.zeros((max(len(tasks), 1), groups, size))
    add = grouped.add_values if dim == 1 else grouped.add_rows

    def work(index: int) -> None:
        for rows in slices(tasks[index].stop, CHUNK_CELLS, tasks[index].start):
            chunk, chunk_weights = values[rows], checked_weights(weights, rows)
            if add(chunk, chunk_weights, codes.ids[rows], codes.low, parts[index]):
                screen(chunk, chunk_weights, rows.start, gaps)
        if dim == 1:
            grouped.settle_sums(parts[index])

    run(work, range(len(tasks)))
    result = _folded(parts, dim)
    if not grouped.in_range(result, dim):
        raise overflow()
    return result


def _folded(parts: Array, dim: int) -> Array:
    if len(parts) > 1 and not grouped.fold_states(parts, dim):
        raise overflow()
    return parts[0].copy() if len(parts) > 1 else parts[0]


def _gather_wide(values: Array, weights: Array | None, gaps: Gaps | None) -> Array:
    dim = values.shape[1]
    check_room(state_size(dim), f"the covariance of {dim:,} columns")
    state = np.zeros(state_size(dim))
    if len(values) == 0:
        return state
    centred = Centred(values, weights, gaps)
    state[MISSING], state[WEIGHT] = centred.skipped, centred.weight
    if centred.weight > 0:
        state[ORIGIN : ORIGIN + 2 * dim] = np.concatenate([centred.origin, centred.remainder])
        centred.scatter(out=state[ORIGIN + 2 * dim :].reshape(dim, dim))
    return state
