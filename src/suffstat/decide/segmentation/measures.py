"""Numbers, counts and successes as points whose noise is about Normal, for the search."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlog1py, xlogy

from suffstat._types import Array
from suffstat.runtime.compiling import kernel

# Rare events are pooled over neighbouring rows, until so many are expected or so many are seen.
_ENOUGH_EXPECTED, _ENOUGH_SEEN = 1.5, 8.0


class Points(NamedTuple):
    firsts: Array  # The first row of each point.
    values: Array
    variances: Array  # As the textbook has them, up to a factor for numbers.


class Measure:
    """Numbers. The rows of one time are one point, so their order does not matter.

    known: the variance of a number or the dispersion of counts, if the model states it.
    """

    is_sampled = False

    def __init__(self, known: float | None) -> None:
        self.known = known

    def points(self, values: Array, totals: Array, firsts: Array) -> Points:
        """`firsts` has the first row of each time."""
        centred = values - np.partition(values, len(values) // 2)[len(values) // 2]
        if len(firsts) == len(values):
            return Points(firsts, centred, np.ones(len(values)))
        counts = np.diff(firsts, append=len(values))
        return Points(firsts, np.add.reduceat(centred, firsts) / counts, 1 / counts)


@kernel
def _opens_pool(expected: Array, seen: Array) -> Array:
    opens, last, expected_so_far, seen_so_far = np.zeros(len(seen), np.bool_), 0, np.inf, 0.0
    for i in range(len(seen)):
        if expected_so_far >= _ENOUGH_EXPECTED or seen_so_far >= _ENOUGH_SEEN:
            opens[i], last, expected_so_far, seen_so_far = True, i, 0.0, 0.0
        expected_so_far, seen_so_far = expected_so_far + expected[i], seen_so_far + seen[i]
    # What is left over joins the pool before it.
    opens[last] = last == 0 or expected_so_far >= _ENOUGH_EXPECTED or seen_so_far >= _ENOUGH_SEEN
    return opens


class RateMeasure(Measure):
    """Counts with exposure. The square root of a Poisson count has a variance of about 1/4."""

    is_sampled = True

    def points(self, values: Array, totals: Array, firsts: Array) -> Points:
        rare, sizes = (np.add.reduceat(x, firsts) for x in (self.rare(values, totals), totals))
        firsts = firsts[_opens_pool(sizes * (rare.sum() / sizes.sum()), rare)]
        counts, sizes = (np.add.reduceat(x, firsts) for x in (values, totals))
        return Points(firsts, *self.stabilised(counts, sizes))

    def rare(self, values: Array, totals: Array) -> Array:
        return values

    def stabilised(self, counts: Array, sizes: Array) -> tuple[Array, Array]:
        """The 1/4 removes the root's bias, which would otherwise move with the exposure."""
        return np.sqrt((counts + 0.25) / sizes), 0.25 / sizes

    def log_likelihood(self, counts: Array, sizes: Array) -> Array:
        """At the rate that fits best, without the terms that do not depend on the segments."""
        return xlogy(counts, counts / sizes)


class ShareMeasure(RateMeasure):
    """Successes out of trials. The arcsine of the root of a share has a variance of 1/(4n + 2)."""

    def rare(self, values: Array, totals: Array) -> Array:
        return values if 2 * values.sum() <= totals.sum() else totals - values

    def stabilised(self, counts: Array, sizes: Array) -> tuple[Array, Array]:
        return np.arcsin(np.sqrt((counts + 0.25) / (sizes + 0.5))), 1 / (4 * sizes + 2)

    def log_likelihood(self, counts: Array, sizes: Array) -> Array:
        return xlogy(counts, counts / sizes) + xlog1py(sizes - counts, -counts / sizes)
