"""Rows put into runs of one group each, so that sums over a group read consecutive memory."""

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import kernel

_FEW_GROUPS = 4  # A pass for each of so few is quicker than a counting sort.


@kernel
def _sort_block(ids: Array, low: int, first: int, order: Array, ends: Array) -> None:
    """Write the rows from `first` on by group, and where each group ends. `ends` starts as 0."""
    if len(ends) <= _FEW_GROUPS:
        at = np.uint64(first)
        for g in range(len(ends)):
            for i in range(len(ids)):
                order[at] = first + i
                at += np.uint64(ids[i] - low == g)
            ends[g] = at
        return
    for i in range(len(ids)):
        ends[np.uint64(ids[i] - low)] += 1
    start = first
    for g in range(len(ends)):
        ends[g], start = start, start + ends[g]
    for i in range(len(ids)):
        slot = np.uint64(ids[i] - low)
        order[np.uint64(ends[slot])] = first + i
        ends[slot] += 1


@kernel
def runs_by_group(ids: Array, low: int, groups: int, block: int) -> tuple[Array, Array]:
    """An order that sorts each `block` of rows by group, and the edges of the runs in it.

    Run r is of group r % groups, and may be empty. The ids count from `low`.
    """
    blocks = -(-len(ids) // block)
    order, edges = np.empty(len(ids) + 1, np.uint32), np.zeros(blocks * groups + 1, np.int64)
    for b in range(blocks):
        ends = edges[1 + b * groups : 1 + (b + 1) * groups]
        _sort_block(ids[b * block : (b + 1) * block], low, b * block, order, ends)
    return order[:-1], edges


@kernel
def take_rows(column: Array, rows: Array, out: Array) -> None:
    """out[i] = column[rows[i]]. The two may be one array, if the rows ascend."""
    for i in range(len(rows)):
        out[i] = column[rows[i]]
