"""A series' record of its own errors, from which its tail probabilities come.

Errors are in units of their usual size. Each side of zero has a histogram of them, so a skewed
series has a skewed band. A histogram says nothing beyond its largest error and little near it, so
past the few largest, log(1 + error / 3) is taken to be exponential at an unknown rate. With a Gamma
prior on the rate, the predictive is a Lomax distribution: wide while the errors are few.
"""

from math import exp, expm1, log, log1p, sqrt

import numpy as np

from suffstat.runtime.compiling import loop_step, routine

BINS = 32
_KNEE = 3.0  # Smaller errors are binned about evenly, and larger ones ever more coarsely.
_HALF_LIFE = 4000.0  # In rows, since it takes a number of errors to know a quantile.
_MOST_PENDING = 128
_TAIL_ERRORS = 3.0
_PRIOR_EXCESS = 0.1
_LEAST_SHARE = 0.25
_WILD = 0.001  # An error with less than this beyond it, on its side, is not learned as it stands.
_CAP = 0.0001
# log(1 + error / _KNEE) at the edges of the bins. The last bin has no end, and is given one.
_EDGES = -2 * np.log1p(-np.minimum(np.arange(BINS + 1), BINS - 0.5) / BINS)

FIELDS = [
    ("errors", "f8"),  # How many are in `beyond`, after fading.
    ("n_pending", "f8"),
    ("reach_of", "f8"),  # The probability outside the band, for which `reach` was found; or 0.
    ("reach", "f8", 2),  # Each pair is for errors below zero, then above.
    ("wild", "f8", 2),
    ("share", "f8", 2),  # Of any tail probability.
    ("tail_start", "f8", 2),
    ("tail_errors", "f8", 2),
    ("tail_excess", "f8", 2),
    ("pending", "u1", (2, BINS)),  # The tails are refitted only now and then, as it takes long.
    ("beyond", "f4", (2, BINS + 1)),  # The errors beyond the start of each bin.
]


@routine
def position(error: float) -> float:
    """Where among the bins an error of this size is; in float32, since every row waits for it."""
    root = np.sqrt(np.float32(_KNEE) / np.float32(_KNEE + error))
    return min(BINS - 1e-9, float(BINS - BINS * np.float64(root)))


@routine
def _error_at(place: float) -> float:
    return _KNEE * ((BINS / (BINS - place)) ** 2 - 1)


@routine
def _count(series: np.void, side: int, edge: int) -> float:
    return float(series["beyond"][side, edge])


@routine
def _place_with(series: np.void, side: int, count: float) -> float:
    """Where the histogram has `count` errors beyond, or 0 if it has no more in all."""
    edges = 0
    for edge in range(BINS):
        edges += series["beyond"][side, edge] > count
    if edges == 0:
        return 0.0
    inner, outer = _count(series, side, edges - 1), _count(series, side, edges)
    return min(edges - (count - outer) / (inner - outer), BINS - 0.5)


@routine
def _prior_errors(series: np.void) -> float:
    """The prior's weight: less for a short record, whose tail must be carried further."""
    return min(2 + series["errors"] / 150, 8.0)


@routine
def _count_in_tail(series: np.void, side: int, error: float) -> float:
    count, excess = (
        series["tail_errors"][side],
        log((_KNEE + error) / (_KNEE + series["tail_start"][side])),
    )
    return count * exp(
        -(count + _prior_errors(series)) * log1p(excess / series["tail_excess"][side])
    )


@loop_step
def probability_of(series: np.void, side: int, error: float, place: float) -> float:
    """The tail probability: that of an error so large on this side, over the side's share.

    `place` is the error's `position`.
    """
    if error < series["tail_start"][side]:
        edge = int(place)
        beyond, at = series["beyond"][np.uint64(side)], np.uint64(edge)
        inner, outer = float(beyond[at]), float(beyond[at + np.uint64(1)])
        count = inner + (place - edge) * (outer - inner)
    else:
        count = _count_in_tail(series, side, error)
    per_count = 1 / ((series["errors"] + 1) * series["share"][side])
    return min(count * per_count, 1.0) if error > 0 else 1.0


@routine
def _quantile(series: np.void, side: int, probability: float) -> float:
    """The error that has this probability beyond it; 0 if all on this side have less."""
    wanted, count = probability * (series["errors"] + 1), series["tail_errors"][side]
    if wanted >= count:
        return _error_at(_place_with(series, side, wanted))
    excess = series["tail_excess"][side] * expm1(
        log(count / wanted) / (count + _prior_errors(series))
    )
    return (_KNEE + series["tail_start"][side]) * exp(min(excess, 200.0)) - _KNEE


@routine
def find_reach(series: np.void, outside: float) -> None:
    """The band's ends, as errors. They are kept until the next refit."""
    series["reach_of"] = outside
    for side in range(2):
        series["reach"][side] = _quantile(series, side, series["share"][side] * outside)


@routine
def _fit_tail(series: np.void, side: int) -> None:
    """The sum of the excesses over a point is the area under the counts beyond it."""
    count = max(min(_TAIL_ERRORS, _count(series, side, 0)), 0.5)
    place = _place_with(series, side, count)
    start, edge = _error_at(place), int(place)
    area, left, inner = 0.0, log1p(start / _KNEE), min(count, _count(series, side, 0))
    while inner > 0:
        edge += 1
        outer = _count(series, side, edge)
        height = (inner + outer + 4 * sqrt(inner * outer)) / 6  # Of an exponential, nearly.
        area += height * (_EDGES[edge] - left)
        left, inner = _EDGES[edge], outer
    series["tail_start"][side], series["tail_errors"][side] = start, count
    series["tail_excess"][side] = area + _prior_errors(series) * _PRIOR_EXCESS
    series["wild"][side] = max(_quantile(series, side, _WILD), _KNEE)


@routine
def refit(series: np.void) -> None:
    """Move the pending errors into the histograms, fit their tails, and share out alarms.

    The side with the longer tail, where there is more to find, has up to three in four of them.
    """
    fade = 1 - series["n_pending"] * (log(2) / _HALF_LIFE)
    series["errors"], series["n_pending"] = fade * series["errors"] + series["n_pending"], 0
    for side in range(2):
        added = 0
        for edge in range(BINS - 1, -1, -1):
            added += series["pending"][side, edge]
            series["beyond"][side, edge] = fade * series["beyond"][side, edge] + added
            series["pending"][side, edge] = 0
        _fit_tail(series, side)
    share = 1 / (1 + (series["wild"][1] / series["wild"][0]) ** 3)
    share = min(max(share, _LEAST_SHARE), 1 - _LEAST_SHARE)
    series["share"][0], series["share"][1], series["reach_of"] = share, 1 - share, 0


@loop_step
def record(series: np.void, side: int, error: float, place: float) -> None:
    """Add an error, whose `position` is `place`. A wild one counts as merely very large."""
    is_wild = error > series["wild"][side]
    if is_wild:
        place = min(place, position(max(_quantile(series, side, _CAP), 2 * _KNEE)))
    series["pending"][side, int(place)] += error > 0
    series["n_pending"] += 1
    if is_wild or series["n_pending"] >= min(series["errors"] / 2, _MOST_PENDING):
        refit(series)
