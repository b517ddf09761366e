"""The best segmentation under one model of the noise, in time proportional to the length."""

from math import inf

import numpy as np

from suffstat._types import Array
from suffstat.decide.segmentation.kalman import (
    LANES,
    VALUE,
    VARIANCE,
    Bank,
    Scale,
    absorb,
    begin,
    log_evidence,
    sums,
)
from suffstat.runtime.compiling import kernel

_HOPELESS = 30.0  # A start this far behind, beyond the cost of two changes, will not catch up.


@kernel
def _spare_lane(order: Array, starts: Array, scores: Array, now: int, penalty: float) -> int:
    """The place in `order`, which lists the lanes from the oldest start, of the one to give up.

    A small change shows only long after it, so the starts that are kept must be of every age: of
    the two whose ages are in the nearest ratio, the worse goes.
    """
    worst, best, nearest, least_ratio = 0, -inf, 0, inf
    for place in range(LANES):
        best = max(best, scores[order[place]])
        if scores[order[place]] < scores[order[worst]]:
            worst = place
        if place:
            ratio = (now + 2 - starts[order[place - 1]]) / (now + 2 - starts[order[place]])
            if ratio < least_ratio:
                nearest, least_ratio = place, ratio
    if scores[order[worst]] < best - 2 * penalty - _HOPELESS or best == -inf:
        return worst
    return nearest if scores[order[nearest]] <= scores[order[nearest - 1]] else nearest - 1


@kernel
def best_starts(
    points: Array, may_start: Array, bank: Bank, scale: Scale, penalty: float, shortest: int
) -> Array:
    """For each end of a segment, where the last segment of the best segmentation up to it starts.

    This is optimal partitioning, over the `LANES` starts that look most promising.
    """
    n = len(points)
    previous = np.zeros(n + 1, np.int64)
    order, starts = np.zeros(LANES, np.int64), np.zeros(LANES, np.int64)
    before, scores = np.zeros(LANES), np.zeros(LANES)  # The score up to each start, and up to now.
    for lane in range(LANES):
        order[lane], before[lane] = lane, -inf if lane else 0.0
        begin(bank, lane, points[0, VALUE], points[0, VARIANCE])
    for now in range(1, n + 1):
        best = -inf
        if now == n or may_start[now]:
            for lane in range(LANES):
                count = now - starts[lane]
                scatter, log_product = sums(bank, lane)
                scores[lane] = before[lane] + log_evidence(count, scatter, log_product, scale)
                if count >= shortest and scores[lane] > best:
                    best, previous[now] = scores[lane], starts[lane]
        if now == n:
            break
        absorb(bank, points, now, now)
        if best > -inf and n - now >= shortest:
            place = _spare_lane(order, starts, scores, now, penalty)
            lane = order[place]
            for later in range(place + 1, LANES):
                order[later - 1] = order[later]
            order[LANES - 1], starts[lane], before[lane] = lane, now, best - penalty
            begin(bank, lane, points[now, VALUE], points[now, VARIANCE])
    return previous


@kernel
def segment_sums(points: Array, edges: Array, bank: Bank) -> Array:
    """The scatter and the log product (2, segments, LANES) of each segment in each lane."""
    found = np.zeros((2, len(edges) - 1, LANES))
    for segment in range(len(edges) - 1):
        first = edges[segment]
        for lane in range(LANES):
            begin(bank, lane, points[first, VALUE], points[first, VARIANCE])
        for now in range(first + 1, edges[segment + 1]):
            absorb(bank, points, now, now)
        for lane in range(LANES):
            found[0, segment, lane], found[1, segment, lane] = sums(bank, lane)
    return found


@kernel
def split_evidence(points: Array, bank: Bank, scale: Scale, shortest: int) -> Array:
    """The log evidence with a second segment from each point on; at 0, with none. Uses lane 0."""
    n, lane = len(points), min(len(points), 0)  # A literal 0 would compile each kernel again.
    found = np.zeros(n)
    begin(bank, lane, points[0, VALUE], points[0, VARIANCE])
    for now in range(1, n):
        scatter, log_product = sums(bank, lane)
        found[now] = log_evidence(now, scatter, log_product, scale)
        absorb(bank, points, now, now)
    # The model is the same with time reversed, so one more pass gives all the second segments.
    begin(bank, lane, points[n - 1, VALUE], points[n - 1, VARIANCE])
    for now in range(n - 1, -1, -1):
        if now < n - 1:
            absorb(bank, points, now, now + 1)
        scatter, log_product = sums(bank, lane)
        found[now] += log_evidence(n - now, scatter, log_product, scale)
        if now and min(now, n - now) < shortest:
            found[now] = -inf
    return found
