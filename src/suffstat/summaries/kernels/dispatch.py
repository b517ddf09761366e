"""The one pass over the data: rows in, states out, by whichever route suits the shape."""

from functools import partial

import numpy as np

from suffstat._types import Array
from suffstat.errors import overflow
from suffstat.keys.codes import Codes
from suffstat.linalg.centred_matrix import Centred
from suffstat.runtime.gaps import NO_WEIGHTS, Gaps, checked_weights, screen
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import run, slices, thread_count
from suffstat.summaries.kernels import grouped
from suffstat.summaries.kernels.by_sorting import add_by_sorting
from suffstat.summaries.kernels.dense import block_moments
from suffstat.summaries.kernels.device import device_moments
from suffstat.summaries.kernels.states import (
    MISSING,
    WEIGHT,
    check_range,
    split_state,
    state_size,
    sum_of_states,
)

CHUNK_CELLS = 1 << 18  # Worth a thread's while, and still in the cache if it is read twice.
_PARTS_FLOATS = 1 << 21  # The room for the partial results of all blocks together.
_SHARED_FLOATS = 1 << 20
_LEAST_SORTED, _ROWS_TO_SORT = 10, 128  # The columns, and the rows a group, that repay sorting.
_WIDEST_TILE = 640  # Beyond this, BLAS is as fast and needs no summary for each block.


def chunks(n: int, least: int, floats_each: int) -> list[slice]:
    """Cut n rows into 1, 2, 4, ... blocks of `least` rows or more, whose results fit in memory."""
    count = max(min(n // least, max(_PARTS_FLOATS // max(floats_each, 1), 2)), 1)
    return slices(n, -(-n // (1 << count.bit_length() - 1)))


def gather_moments(values: Array, weights: Array | None, gaps: Gaps | None) -> Array:
    """The state of `values` (n, d)."""
    n, dim = values.shape
    size = state_size(dim)
    if type(values) is not np.ndarray or dim > _WIDEST_TILE:
        check_room(size, f"the covariance of {dim:,} columns")
        gather = _gather_wide if type(values) is np.ndarray else device_moments
        return check_range(gather(values, weights, gaps), dim)
    if weights is None and n * dim <= CHUNK_CELLS:  # Small inputs skip the cost of cutting.
        state = np.zeros(size)
        if block_moments(values, NO_WEIGHTS, state):
            return check_range(state, dim)
    tasks = chunks(n, max(CHUNK_CELLS // dim, 1024), size)
    parts = np.zeros((max(len(tasks), 1), 1, size))

    def work(index: int) -> None:
        rows, state = tasks[index], parts[index, 0]
        block, block_weights = values[rows], checked_weights(weights, rows)
        if not block_moments(block, block_weights, state):
            usable, skipped = screen(block, block_weights, rows.start, gaps)
            state[:] = 0.0
            if not block_moments(block, usable, state):
                raise overflow()
            state[MISSING] = skipped

    run(work, range(len(tasks)))
    return check_range(sum_of_states(parts, dim)[0], dim)


def gather_grouped(values: Array, weights: Array | None, codes: Codes, gaps: Gaps | None) -> Array:
    """A state for each of the codes' labels."""
    (n, dim), groups = values.shape, len(codes.labels)
    size = state_size(dim)
    check_room(groups * size, f"a summary of {groups:,} groups of {dim:,} columns")
    sorts = dim >= _LEAST_SORTED and n >= _ROWS_TO_SORT * groups and n * dim > CHUNK_CELLS
    step = max(4 * CHUNK_CELLS // dim, 8 * _ROWS_TO_SORT * groups) if sorts else CHUNK_CELLS // dim
    least = max(CHUNK_CELLS // 2 // dim, groups, min((1024 if dim > 1 else 64) * groups, n // 2))
    spans, shares = chunks(n, least, groups * size), 1
    if is_shared := dim > 1 and not sorts and groups * size > _SHARED_FLOATS and groups >= 256:
        # Threads share out the groups rather than the rows, so that there is one summary to hold.
        spans, shares = [slice(0, n)], 1 << min(thread_count(), 8).bit_length() - 1
    parts = np.zeros((max(len(spans), 1), groups, size))

    def add(task: int) -> list[tuple[int, int]]:
        """Returns the ends of the blocks that have unusable rows."""
        (index, share), unusable = divmod(task, shares), []
        by_row = partial(grouped.add_rows, share=share, shares=shares)
        if dim <= 4 and not is_shared:
            by_row = partial(grouped.add_short_rows, columns=(0,) * dim)
        for rows in slices(spans[index].stop, step, spans[index].start):
            block = values[rows], checked_weights(weights, rows), codes.ids[rows], codes.low
            if (add_by_sorting if sorts else by_row)(*block, parts[index]):
                unusable.append((rows.start, rows.stop))
        return unusable

    def screened(ends: tuple[int, int]) -> None:
        rows = slice(*ends)
        screen(values[rows], checked_weights(weights, rows), rows.start, gaps)

    run(screened, sorted({x for found in run(add, range(len(spans) * shares)) for x in found}))
    if not sorts:
        sums = parts.reshape(-1, size)
        run(lambda some: grouped.finish_sums(sums[some], dim), slices(len(sums), 2**20 // size))
    return check_range(sum_of_states(parts, dim), dim, to_add_later=True)


def _gather_wide(values: Array, weights: Array | None, gaps: Gaps | None) -> Array:
    state = np.zeros(state_size(dim := values.shape[1]))
    if len(values) == 0:
        return state
    centred = Centred(values, weights, gaps)
    state[MISSING], state[WEIGHT] = centred.skipped, centred.weight
    if centred.weight > 0:
        origin, remainder, scatter = split_state(state, dim)
        origin[:], remainder[:] = centred.origin, centred.remainder
        centred.scatter(out=scatter)
    return state
