"""The moments of long rows in large groups: a group's rows are gathered and summed as a block."""

import numpy as np

from suffstat._types import Array
from suffstat.errors import overflow
from suffstat.runtime.compiling import frozen, kernel
from suffstat.summaries.kernels.dense import block_moments
from suffstat.summaries.kernels.grouped import any_unusual, take_rows
from suffstat.summaries.kernels.states import MISSING, add_unchecked

_BLOCK = 1024


@kernel
def _order(codes: Array, low: int, groups: int) -> tuple[Array, Array]:
    """The rows in order of their groups, and where each group ends: a counting sort."""
    places, order = np.zeros(groups + 1, np.int64), np.empty(len(codes), np.uint64)
    for i in range(len(codes)):
        places[np.uint64(codes[i] - low + 1)] += 1
    for g in range(groups):
        places[g + 1] += places[g]
    for i in range(len(codes)):
        at = np.uint64(codes[i] - low)
        order[np.uint64(places[at])] = i
        places[at] += 1
    return order, places[:-1]


@kernel
def _keep_usable(rows: Array, weights: Array) -> tuple[int, int]:
    """Move the rows with weight and no gap to the front. Returns their count, and that of gaps."""
    kept = skipped = 0
    for i in range(len(rows)):
        check = weights[i] * 0.0
        for j in range(rows.shape[1]):
            check += rows[i, j] * 0.0
            rows[kept, j] = rows[i, j]
        weights[kept] = weights[i]
        skipped += check != 0 and weights[i] != 0
        kept += check == 0 and weights[i] != 0
    return kept, skipped


@kernel
def _add_groups(
    values: Array,
    weights: Array,
    order: Array,
    ends: Array,
    room: tuple[Array, Array],
    same_room: tuple[Array, Array],
    states: Array,
) -> int:
    """Returns the count of unusable rows, or −1 after an overflow."""
    (rows, taken), skipped, start = room, 0, 0
    state, place = np.empty((1, states.shape[1])), np.empty(1, np.int64)
    for g in range(len(ends)):
        while start < ends[g]:
            count = min(ends[g] - start, _BLOCK)
            take_rows(values, weights, order[start : start + count], rows, taken)
            start, gaps = start + count, 0
            if any_unusual(rows[:count].reshape(-1)) or any_unusual(taken[:count]):
                count, gaps = _keep_usable(rows[:count], taken)
            state[:], place[0] = 0.0, g
            used = same_room[1][: count if len(weights) else 0]
            if not block_moments(same_room[0][:count], used, state[0]):
                return -1
            state[0, MISSING], skipped = gaps, skipped + gaps
            if not add_unchecked(states, place, state, values.shape[1], 1.0)[0]:
                return -1
    return skipped


def add_by_sorting(values: Array, weights: Array, codes: Array, low: int, states: Array) -> int:
    """Add rows to the proper states of the groups codes − low. Returns the count of gaps."""
    size = min(_BLOCK, len(values))
    room = np.empty((size, values.shape[1])), np.ones(size)
    # Read-only views of the same arrays spare `block_moments` another compilation.
    same_room = frozen(room[0]), frozen(room[1])
    skipped = _add_groups(
        values, weights, *_order(codes, low, len(states)), room, same_room, states
    )
    if skipped < 0:
        raise overflow()
    return skipped
