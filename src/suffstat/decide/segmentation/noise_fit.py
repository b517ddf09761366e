"""The model of the noise that has the most evidence, given where the segments are."""

from itertools import chain
from math import exp, inf, log
from typing import Any, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.decide.segmentation.kalman import ELAPSED, LANES, Noise, Scale, log_evidence, new_bank
from suffstat.decide.segmentation.partitioning import segment_sums
from suffstat.runtime.compiling import kernel
from suffstat.runtime.threads import slices

# The prior's degrees of freedom, where each segment has its own variance and where they share one.
OWN, SHARED, KNOWN = 4.0, 1e3, 1e9
_PURE = 256.0  # At this ratio the white noise is negligible, and the ratio is no free parameter.
_MOST_SLOPE = 1e8  # Beyond this the filter's covariances would lose their digits.
_ENOUGH_DOF = 30  # A longer segment says no more about the variance that is typical of segments.
_CLIMBS = 4


class Series(NamedTuple):
    """One group's points, with no outliers and no season, and what is known of their noise."""

    points: Array
    spread: float  # The sd of all the values, which is that of the prior of a level.
    roughness: float  # A robust variance of the noise, from neighbouring points.
    floor: float  # The least variance that is credible.
    is_sampled: bool  # Whether that is the variance of counts, and so all white noise.
    is_known: bool  # Whether the model says that there is no other noise.
    shortest: int  # Of a segment, in points.

    def floor_under(self, ratio: Any) -> Any:
        """The least σ² for a noise of this `ratio`. Of counts, the white part has the floor."""
        return self.floor * (1 + ratio * self.is_sampled)

    def scale(self, variance: float, dof: float, noise: Noise) -> Scale:
        floor = self.floor_under(noise.ratio)
        if self.is_known:
            variance, dof = floor, KNOWN
        return Scale(max(variance, floor), dof, floor, log(self.spread))


class NoiseFit(NamedTuple):
    noise: Noise
    scale: Scale
    score: float  # The log evidence, less the costs of the changes and of the noise's parameters.


@kernel
def _best_lane(
    edges: Array, sums: Array, noises: Array, floors: Array, priors: Array, level_cost: float
) -> tuple[float, int, float, float]:
    """The best score, with its lane, its typical variance and its prior's degrees of freedom.

    priors: a row for each prior of the variance: its dof, and what the changes cost under it.
    """
    best, n, segments = (-inf, 0, 1.0, 1.0), edges[-1], len(edges) - 1
    for lane in range(len(noises)):
        scatter, logs, weights = 0.0, 0.0, 0.0
        for k in range(segments):
            dof = edges[k + 1] - edges[k] - 1
            scatter, weights = scatter + sums[0, k, lane], weights + min(dof, _ENOUGH_DOF)
            logs += min(dof, _ENOUGH_DOF) * log(max(sums[0, k, lane] / dof, floors[lane]))
        correlation, ratio = noises[lane, 0], noises[lane, 1]
        in_use = (correlation > 0) + (0 < ratio < _PURE) + (noises[lane, 2] > 0)
        schwarz_cost = 0.5 * log(n) * (in_use + (noises[lane, 3] > 0))
        for prior in range(len(priors)):
            prior_dof, score = priors[prior, 0], -priors[prior, 1] - schwarz_cost
            variance = exp(logs / weights) if prior_dof == OWN else scatter / (n - segments)
            variance = floors[lane] if prior_dof == KNOWN else max(variance, floors[lane])
            scale = Scale(variance, prior_dof, floors[lane], level_cost)
            for k in range(segments):
                count = edges[k + 1] - edges[k]
                score += log_evidence(count, sums[0, k, lane], sums[1, k, lane], scale)
            if score > best[0]:
                best = score, lane, variance, prior_dof
    return best


def _best_of(series: Series, edges: Array, noises: list[Noise], priors: Array) -> NoiseFit:
    table = np.fromiter(chain.from_iterable(noises), float).reshape(len(noises), -1)
    floors, fits = series.floor_under(table[:, 1]), []
    for lanes in slices(len(noises), LANES):
        sums = segment_sums(series.points, edges, new_bank(table[lanes]))
        score, lane, variance, dof = _best_lane(
            edges, sums, table[lanes], floors[lanes], priors, log(series.spread)
        )
        noise = noises[lanes][lane]
        fits.append(NoiseFit(noise, series.scale(variance, dof, noise), score))
    return max(fits, key=lambda fit: fit.score)


def _catalogue(series: Series, segments: int) -> list[Noise]:
    """Where the search begins: white noise, AR(1), a slow wander, a line and a smooth curve."""
    n, duration = len(series.points), float(series.points[:, ELAPSED].sum())
    line = min(12 * (series.spread / duration) ** 2 / series.roughness, _MOST_SLOPE)
    slopes = [line, min(line * max(segments, 4) ** 2, _MOST_SLOPE)]
    widths = [
        max(duration / segments / 3, 2) ** (1 - k / 5) for k in range(6)
    ]  # Of a curve's bends.
    trends = [Noise(slope=slope) for slope in slopes]
    trends += [Noise(slope=max(slopes[0], width**-2), drift=width**-4) for width in widths]
    if series.is_known:
        return [Noise(), *trends]
    walk = 1 - 1 / max(n, 20)
    noises = [Noise(), Noise(0.0, 1.0), *trends]
    noises += [Noise(walk, ratio) for ratio in (_PURE, 1.0, *(width**-2 for width in widths[:5]))]
    noises += [Noise(0.3, _PURE), Noise(0.6, _PURE), Noise(0.85, _PURE), Noise(0.7, 1.0)]
    noises += [Noise(0.9, 0.1), Noise(0.98, 0.02), Noise(0.9, 2.0)]
    noises += [Noise(x, _PURE, line) for x in (0.4, 0.8, walk)] + [Noise(0.8, 1.0, line)]
    return noises + [Noise(0.6, _PURE, slopes[1], width**-4) for width in widths[1::2]]


def _neighbours(noise: Noise, series: Series) -> list[Noise]:
    """The noises that are a step away, along or across the ridges of the evidence."""
    correlation, ratio, slope, drift = noise
    n, found = len(series.points), []
    if ratio:
        steps = [(0.7, 1), (1.4, 1), (0.35, 0.3), (3, 3), (1, 0.4), (1, 2.5), (0.5, 0.05), (8, 1)]
        for memory, share in steps:
            kept = min(max(1 - (1 - correlation) * memory, 0.0), 1 - 1 / max(n, 20))
            found.append(Noise(kept, min(ratio * share, _PURE), slope, drift))
        found.append(noise._replace(ratio=_PURE))
    elif not series.is_known:
        found += [Noise(x, _PURE, slope, drift) for x in (0.15, 0.3, 0.6)]
        found.append(Noise(0.9, 0.05, slope, drift))
    if slope:
        found += [noise._replace(slope=min(slope * x, _MOST_SLOPE)) for x in (1 / 8, 8, 200)]
        found.append(noise._replace(slope=0.0, drift=0.0))
        drifts = (0.0, drift / 6, drift * 6) if drift else (slope / n, 30 * slope / n)
        found += [noise._replace(drift=min(x, _MOST_SLOPE)) for x in drifts]
    else:
        found.append(noise._replace(slope=min(n**-2 * series.spread**2 / series.roughness, 1e4)))
    return found


def fit_noise(series: Series, edges: Array, priors: Array) -> NoiseFit:
    """The best of a catalogue, improved by steps for as long as they gain anything.

    priors: as in `_best_lane`.
    """
    best = _best_of(series, edges, _catalogue(series, len(edges) - 1), priors)
    for _ in range(_CLIMBS):
        found = _best_of(series, edges, _neighbours(best.noise, series), priors)
        gain, best = found.score - best.score, max(best, found, key=lambda fit: fit.score)
        if gain < 0.3:
            break
    return best
