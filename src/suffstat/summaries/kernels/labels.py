"""Histograms of coded labels, by group."""

import numpy as np

from suffstat._types import Array
from suffstat.errors import overflow
from suffstat.keys.codes import NO_GROUPS, Codes
from suffstat.runtime.compiling import kernel
from suffstat.runtime.gaps import checked_weights
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import run
from suffstat.summaries.kernels.dispatch import CHUNK_CELLS, chunks


@kernel
def count_values(labels: Array, low: int, out: Array) -> None:
    """Rows take turns among four histograms, so that a run of one label does not stall."""
    lanes = np.zeros((4, len(out)), dtype=np.int64)
    fours = len(labels) // 4
    for i in range(fours):
        for lane in range(4):
            lanes[lane, np.uint64(labels[4 * i + lane] - low)] += 1
    for i in range(4 * fours, len(labels)):
        lanes[0, np.uint64(labels[i] - low)] += 1
    for j in range(len(out)):
        out[j] = lanes[0, j] + lanes[1, j] + lanes[2, j] + lanes[3, j]


@kernel
def _count_cells(
    labels: Array, low: int, weights: Array, groups: Array, first: int, null: int, out: Array
) -> None:
    """Add weights to out[group, 1 + label], and rows with a gap to out[group, 0]."""
    for i in range(len(labels)):
        g = np.uint64(groups[i] - first if len(groups) else 0)
        label, weight = labels[i] - low, weights[i] if len(weights) else 1.0
        if label == null or weight != weight:
            out[g, 0] += weight != 0
        else:
            out[g, np.uint64(1 + label)] += weight


@kernel
def add_at(target: Array, places: Array, source: Array) -> None:
    """`np.add.at`, many times as fast. `source` may have only the target's first columns."""
    for i in range(len(source)):
        for j in range(source.shape[1]):
            target[places[i], j] += source[i, j]


def check_counts_fit(groups: int, categories: int) -> None:
    check_room(groups * categories, f"the counts of {categories:,} categories in {groups:,} groups")


def count_labels(labels: Codes, weights: Array | None, groups: Codes | None) -> Array:
    """(groups, 1 + labels): the rows skipped, then each label's weight. A null label has none."""
    shape = (1 if groups is None else len(groups.labels), 1 + len(labels.labels))
    size = shape[0] * shape[1]
    check_counts_fit(shape[0], shape[1] - 1)
    null = labels.labels.is_null().arg_max() if labels.labels.has_nulls() else -1
    tasks = chunks(len(labels.ids), max(CHUNK_CELLS, size), size)
    parts = np.zeros((len(tasks), *shape))

    def work(task: int) -> None:
        rows, out = tasks[task], parts[task]
        if groups is None and weights is None and null < 0 and size < 4096:
            count_values(labels.ids[rows], labels.low, out[0, 1:])
        else:
            where = (NO_GROUPS, 0) if groups is None else (groups.ids[rows], groups.low)
            row_weights = checked_weights(weights, rows)
            _count_cells(labels.ids[rows], labels.low, row_weights, *where, null, out)

    run(work, range(len(tasks)))
    if weights is None:
        return parts[0] if len(parts) == 1 else parts.sum(axis=0)
    with np.errstate(over="ignore"):
        counts = parts.sum(axis=0)
        if not counts.sum() < np.inf:
            raise overflow()
    return counts
