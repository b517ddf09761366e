"""How much more the rows of counts vary than a Poisson or a binomial allows.

If each row has a rate of its own, with the relative variance κ about its group's, its variance is
φ = 1 + κm times the textbook's, where m is the textbook variance of a typical row. If events come
in bursts, φ = 1 + b whatever m is. Groups share κ or b, whichever suits them.
docs/dispersion.md has the method and the reason for each constant.
"""

from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.summaries.kernels.row_spread import (
    COUNTS,
    INVERSES,
    LARGEST,
    PEARSON,
    ROWS,
    SQUARES,
    TOTAL_SQUARES,
    TOTALS,
)

# In standard errors. Below the first the rows agree with the model; beyond the second they do not.
_DISAGREES = 1.1, 2.0
# The same, for a group's rows against what the other groups lead one to expect of it.
_DIFFERS = 3.0, 4.0
_LEANING_DOF = 10.0  # The most that the other groups' dispersion is worth to a group.
_ROUNDS = 6
_MOST_GROUPS = 20_000  # The common dispersion is taken from a sample of so many.


class Dispersion(NamedTuple):
    """Of each group. Where the rows agree with the model, `excess` is exactly 0."""

    excess: Array  # φ − 1, for a typical row.
    dof: Array  # Of that estimate.
    typical: Array  # The trials or exposure of a typical row, Σe² / Σe.
    largest: Array  # Of the largest row.
    # The excess as the other groups lead one to expect it, in two parts: one that does not depend
    # on the group's rate, and one that is in proportion to its textbook variance.
    steady: Array
    growing: Array

    def at(self, groups: int | slice | Array) -> "Dispersion":
        return Dispersion(*(x[groups] for x in self))

    def average(self) -> "Dispersion":
        return Dispersion(*(np.asarray(x.mean()) for x in self))

    def doubt(self, z: float = 1.96) -> Array:
        """The factor on a variance by which a t's quantile exceeds the Normal's z (Fisher)."""
        inverse = 1 / np.maximum(self.dof, 1.0)
        first, second = (z**2 + 1) / 4, (5 * z**4 + 16 * z**2 + 3) / 96
        return (1 + inverse * (first + second * inverse)) ** 2

    def row_excess(self, totals: Array | float) -> Array:
        """For a row of this size, allowing for the doubt in it as a threshold of 0.001 must.

        A large row varies more, since all of it shares one rate; but beyond the largest row seen, a
        total stands for several rows. A small row is not taken to vary less, which it would not if
        the cause were events that come in bursts.
        """
        return (
            self.excess
            * self.doubt(3.29)
            * np.clip(totals, self.typical, self.largest)
            / self.typical
        )


def fixed(ratio: float, shape: tuple[int, ...]) -> Dispersion:
    """A dispersion that is known, and the same for rows of any size."""
    return Dispersion(*(np.full(shape, x) for x in (ratio - 1, np.inf, 1.0, 1.0, ratio - 1, 0.0)))


def _errors(ratio: Array, dof: Array) -> Array:
    """By how many standard errors a χ² / dof exceeds 1: the signed root of its deviance."""
    return np.sign(ratio - 1) * np.sqrt(dof * np.maximum(ratio - 1 - np.log(ratio), 0.0))


def _ramp(errors: Array, ends: tuple[float, float]) -> Array:
    """From 0 to 1, so that no answer jumps as the data changes."""
    return np.clip((errors - ends[0]) / (ends[1] - ends[0]), 0.0, 1.0)


def _disagreement(ratio: Array, dof: Array) -> Array:
    """A few rows must disagree by more, since a false alarm costs them a far wider interval."""
    return _ramp(_errors(ratio, dof) - 1.25 / np.maximum(dof, 1.0), _DISAGREES)


class _OwnRatio(NamedTuple):
    """What each group's own rows say."""

    ratio: Array  # Their variance over the textbook's.
    dof: Array  # Of that, if the textbook holds; 0 where the rows cannot tell.
    size: Array  # m

    def dof_at(self, excess: Array | float) -> Array:
        """Dispersion skews the counts, and a skewed sample tells less of its variance."""
        kappa = np.where(self.size > 0, np.maximum(excess, 0.0) / self.size, 0.0)
        return self.dof / (1 + 3 * kappa)


def _smoothed_rate(spread: Array, are_trials: bool) -> Array:
    """With half an event added, so that a group with none still has a variance."""
    return (spread[:, COUNTS] + 0.5) / (spread[:, TOTALS] + are_trials)


def _own_rows(spread: Array, typical: Array, are_trials: bool) -> tuple[_OwnRatio, _OwnRatio]:
    """By two statistics. Σ(x − re)² gives the variance of the rate whatever the cause, but rests on
    the few largest rows. Pearson's uses them all, but is erratic where some expect few events."""
    counts, totals, rows = spread[:, COUNTS], spread[:, TOTALS], spread[:, ROWS]
    rate, smooth = counts / totals, _smoothed_rate(spread, are_trials)
    variance = rate * (1 - rate) * totals / (totals - 1) if are_trials else rate
    size = _variance(smooth, are_trials) * (typical - are_trials)
    size = np.where(size > 1e-12 * smooth * typical, size, 0.0)
    tells = (variance > 0) & (size > 0) & (rows > 1 + 1e-9) & (totals > typical * (1 + 1e-9))

    def where_told(squares: Array, dof: Array) -> _OwnRatio:
        return _OwnRatio(np.where(tells, squares / variance, 1.0), np.where(tells, dof, 0.0), size)

    unevenness = np.maximum(spread[:, INVERSES] - rows * rows / totals, 0.0) / variance
    return (
        where_told(spread[:, SQUARES] / (totals - typical), totals / typical - 1),
        where_told(spread[:, PEARSON] / (rows - 1), (rows - 1) / (1 + unevenness / (2 * rows - 2))),
    )


class _Common(NamedTuple):
    """What all the groups say together: that φ − 1 = slope × m^power."""

    slope: float
    power: int
    firmness: float  # From 0 to 1: how clearly the slope is above 0.
    dof: float
    misfit: float


def _common_at(groups: _OwnRatio, power: int) -> _Common:
    """By weighted least squares, with each group weighted by how precise its ratio is."""
    (ratio, dof, size), scale = groups, groups.size**power
    slope, bounded = 0.0, ratio
    for _ in range(_ROUNDS):
        weights = dof * scale / (1 + slope * scale) ** 2
        shown = scale / (1 + slope * scale / size / (dof + 1))  # n rows show κ as κ / (1 + κ/n).
        slope = max(weights @ (bounded - 1) / (weights @ shown), 0.0)
        # One wild group must not speak for the rest, so each is held to what chance allows.
        expected, sure = 1 + slope * scale, groups.dof_at(slope * scale)
        reach = _DIFFERS[1] ** 2 / sure
        bounded = np.minimum(ratio, expected * (1 + np.sqrt(2 * reach) + reach))
    weights = sure * scale / expected
    total_dof = weights.sum() ** 2 / (weights @ (scale / expected))
    overall = np.maximum(weights @ bounded / weights.sum(), 1.0)
    errors = _errors(np.maximum(ratio, 1.0) / expected, groups.dof_at(ratio - 1))
    misfit = np.minimum(errors**2, _DIFFERS[1] ** 2).sum()
    return _Common(slope, power, float(_disagreement(overall, total_dof)), total_dof, misfit)


def _common(groups: _OwnRatio) -> _Common:
    (telling,) = np.nonzero(groups.dof)
    sample = _OwnRatio(*(x[telling[:: len(telling) // _MOST_GROUPS + 1]] for x in groups))
    uneven = _common_at(sample, 1)
    if len(telling) == 1:
        return uneven
    bursts = _common_at(sample, 0)
    return bursts if bursts.misfit < uneven.misfit - _DIFFERS[0] ** 2 else uneven


@np.errstate(all="ignore")
def estimate(spread: Array, are_trials: bool) -> Dispersion | None:
    """From the spread of each group's rows. None if every group agrees with the model."""
    shape, spread = spread.shape[:-1], spread.reshape(-1, spread.shape[-1])
    if not (spread[:, SQUARES].any() and (spread[:, ROWS] > 1).any()):
        return None
    typical = np.where(
        spread[:, TOTAL_SQUARES] > 0, spread[:, TOTAL_SQUARES] / spread[:, TOTALS], 1
    )
    statistics = _own_rows(spread, typical, are_trials)
    if not statistics[0].dof.any():
        return None
    if len(spread) == 1 and all(_errors(x.ratio, x.dof) <= _DISAGREES[0] for x in statistics):
        return None  # A lone group that agrees with the model has nothing to share.
    commons = list(map(_common, statistics))
    shared = [x.slope * rows.size**x.power for x, rows in zip(commons, statistics, strict=True)]
    chosen = int(
        np.argmax([y.sum() * (x.firmness > 0) for x, y in zip(commons, shared, strict=True)])
    )
    own, total_dof, firmness = (
        statistics[chosen],
        commons[chosen].dof,
        max(x.firmness for x in commons),
    )
    common = np.where(own.size > 0, shared[chosen], 0.0)
    dof, ratio = own.dof_at(np.maximum(own.ratio - 1, common)), np.maximum(own.ratio, 1.0)
    expected = 1 + firmness * common
    alone = _ramp(np.abs(_errors(ratio / expected, dof)), _DIFFERS)
    if firmness == 0 and not alone.any():
        return None
    # Groups differ in their excess by a share of it, so a slight one is nearly the same in all.
    leaning = np.clip(total_dof - dof, 1e-9, _LEANING_DOF * (1 + 1 / common) ** 2)
    together = firmness * (leaning * common + dof * (own.ratio - 1)) / (leaning + dof)
    apart = _disagreement(ratio, dof) * (ratio - 1)
    excess = np.maximum(alone * apart + (1 - alone) * together, 0.0)
    if are_trials:  # At worst, all the trials of a row go the same way.
        excess = np.minimum(excess, np.maximum(typical - 1, 0.0))
    shared_part, power = (1 - alone) * firmness * common, commons[chosen].power
    found = Dispersion(
        excess,
        dof + (1 - alone) * leaning,
        typical,
        np.maximum(spread[:, LARGEST], typical),
        alone * apart + (1 - power) * shared_part,
        power * shared_part,
    )
    return Dispersion(*(x.reshape(shape) for x in found))


def _variance(rate: Array, are_trials: bool) -> Array:
    return rate * (1 - rate) if are_trials else rate


@np.errstate(all="ignore")
def rough_rates(found: Dispersion, spread: Array, are_trials: bool) -> Array:
    """Each group's rate, pulled toward that of all as far as the groups' moments say."""
    totals, own = spread[:, TOTALS], _smoothed_rate(spread, are_trials)
    overall, used = spread[:, COUNTS].sum() / totals.sum(), totals > 0
    expected = (1 + found.excess) * _variance(own, are_trials) / totals
    observed = spread[:, SQUARES] / totals / (totals - found.typical)
    noise = np.where(totals > 1.01 * found.typical, observed, expected)
    between = max(((spread[:, COUNTS] / totals - overall) ** 2 - noise)[used].mean(), 0.0)
    typical_noise = np.maximum(expected, np.median(noise[used] * totals[used]) / totals)
    return np.where(used, overall + (own - overall) * between / (between + typical_noise), overall)


@np.errstate(all="ignore")
def excess_at(found: Dispersion, spread: Array, are_trials: bool, rates: Array) -> Array:
    """A group's excess at these rates, whichever way its own rows happened to fall."""
    growth = _variance(rates, are_trials) / _variance(
        _smoothed_rate(spread, are_trials), are_trials
    )
    return (found.steady + np.where(found.growing > 0, found.growing * growth, 0.0)) * found.doubt()
