"""Densities as piecewise polynomials, and the integrals that compare them.

Each density lives on an axis u on which it is smooth and unbounded: the value x itself, ln x, or
the log odds of x. The axis is cut into intervals as short as it needs, each with a polynomial. An
integral over several densities is cut at the edges of them all, so their widths may differ freely.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from suffstat._types import Array
from suffstat.runtime.compiling import inlined, kernel
from suffstat.runtime.threads import run, slices

PLAIN, LOG, LOGIT = range(3)
_TERMS = 16
_FIT_NODES = legendre.leggauss(_TERMS)[0]
_FIT = np.linalg.inv(legendre.legvander(_FIT_NODES, _TERMS - 1)).T
_NODES, _WEIGHTS = legendre.leggauss(8)
_NEGLIGIBLE = -30.0  # The log of a mass too small to matter.
# Distances from the mode, in widths: even steps near it, and geometric ones in the tails.
_OFFSETS = np.sinh(np.r_[np.arange(0, 3, 0.5), np.arange(3, 330, 0.8)])

# Legendre coefficients to those of powers: of the series, and of its integral from −1.
_POWERS = np.array(
    [np.pad(legendre.leg2poly(row), (0, _TERMS - j)) for j, row in enumerate(np.eye(_TERMS + 1))]
)
_INTEGRAL = legendre.legint(np.eye(_TERMS), lbnd=-1, axis=1) @ _POWERS


class Panels(NamedTuple):
    """Density j has the intervals from starts[j] up to starts[j + 1], in order."""

    starts: Array
    lefts: Array
    rights: Array
    below: Array  # The mass before each interval.
    beyond: Array  # The mass from its left edge on.
    powers: Array  # The mass within it up to z in [−1, 1], as a polynomial.


def tabulate(
    log_density: Callable[[Array, Array], Array], modes: Array, widths: Array, for_mean: Array
) -> Panels:
    """log_density(j, step) is that of density j at modes[j] + step, where it has about that width.

    Where `for_mean` holds, the tails are followed until they add nothing to the mean either.
    """
    count, offsets = len(modes), np.r_[-_OFFSETS[:0:-1], _OFFSETS]
    owners = np.arange(count)[:, None]
    for limit in (40, len(_OFFSETS)):  # Only heavy tails need the far offsets.
        steps = widths[:, None] * offsets[len(_OFFSETS) - limit : len(_OFFSETS) + limit - 1]
        lengths = np.abs(steps) + widths[:, None]
        logs = (
            log_density(owners, steps)
            + np.log(lengths)
            + for_mean[:, None] * np.log(lengths / widths[:, None])
        )
        if not (logs[:, [0, -1]] > _NEGLIGIBLE).any():
            break
    owner, at = np.nonzero(np.fmax(logs[:, :-1], logs[:, 1:]) > _NEGLIGIBLE)
    left, right, done = steps[owner, at], steps[owner, at + 1], []
    for last in (False,) * 12 + (True,):
        half = (right - left)[:, None] / 2
        series = (
            half
            * np.exp(log_density(owner[:, None], left[:, None] + half * (1 + _FIT_NODES)))
            @ _FIT
        )
        rough = (np.abs(series[:, -2:]).sum(axis=1) > 1e-11) & (not last)
        done.append((owner[~rough], left[~rough], right[~rough], series[~rough]))
        if not rough.any():
            break
        middle = (left + right)[rough] / 2
        owner = np.tile(owner[rough], 2)
        left = np.r_[left[rough], middle]
        right = np.r_[middle, right[rough]]
    owner, left, right, series = map(np.concatenate, zip(*done, strict=True))
    order = np.lexsort((left, owner))
    starts = np.searchsorted(owner[order], np.arange(count + 1))
    masses = np.split(2 * series[order, 0], starts[1:-1])
    below = np.concatenate([np.cumsum(mass) - mass for mass in masses])
    beyond = np.concatenate([np.cumsum(mass[::-1])[::-1] for mass in masses])
    shift = modes[owner[order]]
    return Panels(
        starts, left[order] + shift, right[order] + shift, below, beyond, series[order] @ _INTEGRAL
    )


@kernel
def _at(panels: Panels, j: int, u: float) -> tuple[float, float, float]:
    """Density j at u, and its mass below and above."""
    low, high = panels.starts[j], panels.starts[j + 1] - 1
    if not u > panels.lefts[low]:
        return 0.0, 0.0, 1.0
    if u >= panels.rights[high]:
        return 0.0, 1.0, 0.0
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if panels.lefts[middle] <= u else (low, middle - 1)
    half = (panels.rights[low] - panels.lefts[low]) / 2
    z, mass, slope = (u - panels.lefts[low]) / half - 1, 0.0, 0.0
    for k in range(_TERMS, -1, -1):
        mass, slope = mass * z + panels.powers[low, k], slope * z + mass
    return slope / half, panels.below[low] + mass, panels.beyond[low] - mass


def smaller_tail(panels: Panels, j: int, u: float) -> float:
    """The lesser of density j's masses below and above u."""
    return min(_at(panels, j, u)[1:])


@inlined
def _value(u: float, axis: int) -> tuple[float, float]:
    """x, and on the LOGIT axis 1 − x; elsewhere 1."""
    if axis == LOGIT:
        return 1 / (1 + np.exp(-u)), 1 / (1 + np.exp(u))
    return (np.exp(u) if axis == LOG else u), 1.0


@kernel
def _contest(panels: Panels, edges: Array, axis: int, larger: bool, control: int) -> Array:
    """The three integrals of `contest`, between these edges."""
    count = len(panels.starts) - 1
    sums = np.zeros((3, count))
    density = np.empty(count)
    worse = np.empty(count)
    better = np.empty(count)
    beaten = np.empty(count)  # The chance that one of the arms before is better than u.
    for interval in range(len(edges) - 1):
        half = (edges[interval + 1] - edges[interval]) / 2
        for node in range(len(_NODES)):
            u, weight, so_far = (
                edges[interval] + half * (1 + _NODES[node]),
                half * _WEIGHTS[node],
                0.0,
            )
            x, y = _value(u, axis)
            for j in range(count):
                density[j], below, above = _at(panels, j, u)
                worse[j], better[j] = (below, above) if larger else (above, below)
                beaten[j], so_far = so_far, so_far + better[j] * (1 - so_far)
            so_far = 0.0
            for j in range(count - 1, -1, -1):
                sums[0, j] += weight * density[j] * (1 - beaten[j]) * (1 - so_far)
                others = beaten[j] + so_far * (1 - beaten[j])
                sums[1, j] += weight * (1.0 if axis == PLAIN else x * y) * worse[j] * others
                sums[2, j] += weight * density[j] * worse[control]
                so_far += better[j] * (1 - so_far)
    return sums


def contest(panels: Panels, axis: int, larger: bool, control: int) -> Array:
    """For each arm: P(it is best), E[its distance from the best], P(it beats the control)."""
    edges = np.unique(np.r_[panels.lefts, panels.rights])
    if axis != PLAIN:  # Between two arms far apart there is no density, but dx/du still bends.
        edges = np.union1d(edges, np.arange(max(edges[0], -750), min(edges[-1], 750)))
    parts = slices(len(edges) - 1, 1024)
    sums = run(
        lambda p: _contest(panels, edges[p.start : p.stop + 1], axis, larger, control), parts
    )
    return np.sum(sums, axis=0)


@kernel
def _moved(u: float, amount: float, axis: int, origin: float, is_ratio: bool) -> float:
    """The u of x + amount; or of x times a ratio: exp(amount), but 1 + amount on the PLAIN axis."""
    if axis == PLAIN:
        return u + (amount * (u + origin) if is_ratio else amount)
    if axis == LOG and is_ratio:
        return u + amount
    x, y = _value(u, axis)
    if is_ratio:
        y -= np.expm1(amount) * x
        return float(
            (min(u, 0.0) - np.log1p(np.exp(-abs(u))) + amount - np.log(y)) if y > 0 else np.inf
        )
    x, y = x + amount, y - amount if axis == LOGIT else y
    return float(-np.inf if x <= 0 else np.inf if y <= 0 else np.log(x / y))


@kernel
def _chance_within(
    panels: Panels, arm: int, control: int, amount: float, axis: int, origin: float, is_ratio: bool
) -> float:
    """P(arm − control ≤ amount), or the like for their ratio."""
    first, last = panels.starts[control], panels.starts[control + 1]
    low, high = panels.lefts[first], panels.rights[last - 1]
    edges = [high, min(max(-origin, low), high)]
    for interval in range(first, last):
        edges.append(panels.lefts[interval])
    back = -amount / (1 + amount) if is_ratio and axis == PLAIN else -amount
    for interval in range(panels.starts[arm], panels.starts[arm + 1] + 1):
        inside = interval < panels.starts[arm + 1]
        edge = _moved(
            panels.lefts[interval] if inside else panels.rights[interval - 1],
            back,
            axis,
            origin,
            is_ratio,
        )
        if low < edge < high:
            edges.append(edge)
    cuts, total = np.empty(len(edges)), 0.0
    for i in range(len(edges)):  # An insertion sort, of two runs that are each in order.
        at = i
        while at and cuts[at - 1] > edges[i]:
            cuts[at], at = cuts[at - 1], at - 1
        cuts[at] = edges[i]
    for interval in range(len(cuts) - 1):
        half = (cuts[interval + 1] - cuts[interval]) / 2
        for node in range(len(_NODES)):
            u = cuts[interval] + half * (1 + _NODES[node])
            _, below, above = _at(panels, arm, _moved(u, amount, axis, origin, is_ratio))
            negative = is_ratio and axis == PLAIN and u + origin < 0
            total += (
                half * _WEIGHTS[node] * _at(panels, control, u)[0] * (above if negative else below)
            )
    return total


def contrast_quantile(
    panels: Panels,
    pair: tuple[int, int],
    area: float,
    axis: int,
    origin: float,
    is_ratio: bool,
    guess: float,
    width: float,
) -> float:
    """The amount at which `_chance_within` is `area`, given about where it lies and how spread."""
    from scipy import optimize, special

    target = special.ndtri(area)

    @cache
    def miss(step: float) -> float:
        chance = _chance_within(
            panels, *pair, guess + width * np.sinh(step), axis, origin, is_ratio
        )
        return float(special.ndtri(min(max(chance, 1e-16), 1 - 1e-16)) - target)

    start, reach = float(np.arcsinh(target)), 0.1
    side = -1.0 if miss(start) > 0 else 1.0
    while miss(start + side * reach) * side < 0:
        if reach > 200:
            return side * np.inf
        reach *= 3
    step = optimize.brentq(miss, start, start + side * reach, xtol=1e-9)
    return float(guess + width * np.sinh(step))
