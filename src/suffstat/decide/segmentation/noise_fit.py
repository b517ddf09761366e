"""The model of the noise that has the most evidence, given where the segments are."""

from math import exp, log
from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.decide.segmentation.kalman import LANES, Noise, Scale, log_evidence, new_bank
from suffstat.decide.segmentation.partitioning import segment_sums
from suffstat.runtime.compiling import kernel

# The prior's degrees of freedom, where each segment has its own variance and where they share one.
OWN, SHARED, KNOWN = 4.0, 1e3, 1e9
_PURE = 256.0  # At this ratio the white noise is negligible, and the ratio is no free parameter.
_MOST_SLOPE = 1e8  # Beyond this the filter's covariances would lose their digits.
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

    def scale(self, variance: float, dof: float, noise: Noise) -> Scale:
        floor = self.floor * (1 + noise.ratio * self.is_sampled)
        if self.is_known:
            variance, dof = floor, KNOWN
        return Scale(max(variance, floor), dof, floor, log(self.spread))


class NoiseFit(NamedTuple):
    noise: Noise
    scale: Scale
    score: float  # The log evidence, less the costs of the changes and of the noise's parameters.


@kernel
def _evidence(edges: Array, sums: Array, floors: Array, dofs: Array, level_cost: float) -> Array:
    """For each of the two priors and each lane, the log evidence and the typical variance."""
    found = np.zeros((2, 2, LANES))
    for lane in range(len(floors)):
        scatter, logs, weights, segments = 0.0, 0.0, 0.0, len(edges) - 1
        for k in range(segments):
            dof = edges[k + 1] - edges[k] - 1
            scatter, weights = scatter + sums[0, k, lane], weights + min(dof, 30)
            logs += min(dof, 30) * log(max(sums[0, k, lane] / dof, floors[lane]))
        for prior in range(2):
            variance = scatter / (edges[-1] - segments) if prior else exp(logs / weights)
            variance = floors[lane] if dofs[prior] == KNOWN else max(variance, floors[lane])
            scale = Scale(variance, dofs[prior], floors[lane], level_cost)
            found[1, prior, lane] = variance
            for k in range(segments):
                count = edges[k + 1] - edges[k]
                found[0, prior, lane] += log_evidence(
                    count, sums[0, k, lane], sums[1, k, lane], scale
                )
    return found


def parameter_cost(noise: Noise, n: int) -> float:
    """Schwarz's charge for the parameters that are in use."""
    free = (noise.correlation > 0) + (0 < noise.ratio < _PURE) + (noise.slope > 0)
    return 0.5 * log(n) * (free + (noise.drift > 0))


def _best_of(series: Series, edges: Array, noises: list[Noise], costs: Array) -> NoiseFit:
    """`costs` are those of the changes, under each of the two priors of the variance."""
    n, fits = len(series.points), []
    dofs = np.array([KNOWN, KNOWN] if series.is_known else [OWN, SHARED])
    for first in range(0, len(noises), LANES):
        some = noises[first : first + LANES]
        table = np.array(some)
        sums = segment_sums(series.points, edges, new_bank(table))
        floors = series.floor * (1 + table[:, 1] * series.is_sampled)
        evidence, variances = _evidence(edges, sums, floors, dofs, log(series.spread))
        scores = evidence[:, : len(some)] - costs[:, None] - [parameter_cost(x, n) for x in some]
        prior, lane = divmod(int(np.nanargmax(scores)), len(some))
        scale = series.scale(float(variances[prior, lane]), float(dofs[prior]), some[lane])
        fits.append(NoiseFit(some[lane], scale, float(scores[prior, lane])))
    return max(fits, key=lambda fit: fit.score)


def _catalogue(series: Series, segments: int) -> list[Noise]:
    """Where the search begins: white noise, AR(1), a slow wander, a line and a smooth curve."""
    n, duration = len(series.points), float(series.points[:, 1].sum())
    line = min(12 * (series.spread / duration) ** 2 / series.roughness, _MOST_SLOPE)
    slopes = [line, min(line * max(segments, 4) ** 2, _MOST_SLOPE)]
    widths = np.geomspace(max(duration / segments / 3, 2), 1, 6).tolist()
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
        found += [noise._replace(correlation=x, ratio=_PURE) for x in (0.15, 0.3, 0.6)]
        found.append(noise._replace(correlation=0.9, ratio=0.05))
    if slope:
        found += [noise._replace(slope=min(slope * x, _MOST_SLOPE)) for x in (1 / 8, 8, 200)]
        found.append(noise._replace(slope=0.0, drift=0.0))
        drifts = (0.0, drift / 6, drift * 6) if drift else (slope / n, 30 * slope / n)
        found += [noise._replace(drift=min(x, _MOST_SLOPE)) for x in drifts]
    else:
        found.append(noise._replace(slope=min(n**-2 * series.spread**2 / series.roughness, 1e4)))
    return found


def fit_noise(series: Series, edges: Array, costs: Array) -> NoiseFit:
    """The best of a catalogue, improved by steps for as long as they gain anything."""
    best = _best_of(series, edges, _catalogue(series, len(edges) - 1), costs)
    for _ in range(_CLIMBS):
        found = _best_of(series, edges, _neighbours(best.noise, series), costs)
        gain, best = found.score - best.score, max(best, found, key=lambda fit: fit.score)
        if gain < 0.3:
            break
    return best
