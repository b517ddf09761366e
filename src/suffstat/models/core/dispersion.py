"""How much more the rows of counts vary than a Poisson or a binomial allows.

Each row is taken to have a rate of its own, drawn about its group's. A row's variance is then
φ = 1 + κm times the textbook's, where m is the textbook variance of a typical row, and κ is the
relative variance of the rows' rates. Groups differ in m, so it is κ that they share.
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

    def at(self, groups: int | slice | Array) -> "Dispersion":
        return Dispersion(*(x[groups] for x in self))

    def average(self) -> "Dispersion":
        return Dispersion(*(np.asarray(x.mean()) for x in self))

    def _as_student(self, z: float) -> Array:
        """The excess, raised as a t's quantile exceeds the Normal's z (Fisher's expansion)."""
        inverse = 1 / np.maximum(self.dof, 1.0)
        first, second = (z**2 + 1) / 4, (5 * z**4 + 16 * z**2 + 3) / 96
        return self.excess * (1 + inverse * (first + second * inverse)) ** 2

    @property
    def widened(self) -> Array:
        """The excess, allowing for the doubt in it as a 95% interval must."""
        return self._as_student(1.96)

    def row_excess(self, totals: Array | float) -> Array:
        """For a row of this size, allowing for the doubt in it as a threshold of 0.001 must.

        A large row varies more, since all of it shares one rate; but beyond the largest row seen, a
        total stands for several rows. A small row is not taken to vary less, which it would not if
        the cause were events that come in bursts.
        """
        return self._as_student(3.29) * np.clip(totals, self.typical, self.largest) / self.typical


def fixed(ratio: float, shape: tuple[int, ...]) -> Dispersion:
    """A dispersion that is known, and the same for rows of any size."""
    return Dispersion(*(np.full(shape, x) for x in (ratio - 1, np.inf, 1.0, 1.0)))


def _errors(ratio: Array, dof: Array) -> Array:
    """By how many standard errors a χ² / dof exceeds 1: the signed root of its deviance."""
    return np.sign(ratio - 1) * np.sqrt(dof * np.maximum(ratio - 1 - np.log(ratio), 0.0))


def _ramp(errors: Array, ends: tuple[float, float]) -> Array:
    """From 0 to 1, so that no answer jumps as the data changes."""
    return np.clip((errors - ends[0]) / (ends[1] - ends[0]), 0.0, 1.0)


def _disagreement(ratio: Array, dof: Array) -> Array:
    """A few rows must disagree by more, since a false alarm costs them a far wider interval."""
    return _ramp(_errors(ratio, dof) - 1.25 / np.maximum(dof, 1.0), _DISAGREES)


class _Rows(NamedTuple):
    """What each group's own rows say."""

    ratio: Array  # Their variance over the textbook's.
    dof: Array  # Of that, if the textbook holds; 0 where the rows cannot tell.
    size: Array  # m

    def dof_at(self, kappa: float) -> Array:
        """Uneven rates skew the counts, and a skewed sample tells less of its variance."""
        own = np.where(self.size > 0, (self.ratio - 1) / self.size, 0.0)
        return self.dof / (1 + 3 * np.maximum(own, kappa))


def smoothed_rate(spread: Array, are_trials: bool) -> Array:
    """With half an event added, so that a group with none still has a variance."""
    return (spread[:, COUNTS] + 0.5) / (spread[:, TOTALS] + are_trials)


def _own_rows(spread: Array, typical: Array, are_trials: bool) -> tuple[_Rows, _Rows]:
    """By two statistics. Σ(x − re)² gives the variance of the rate whatever the cause, but rests on
    the few largest rows. Pearson's uses them all, but is erratic where some expect few events."""
    counts, totals, rows = spread[:, COUNTS], spread[:, TOTALS], spread[:, ROWS]
    rate, smooth = counts / totals, smoothed_rate(spread, are_trials)
    variance = rate * (1 - rate) * totals / (totals - 1) if are_trials else rate
    size = smooth * (1 - smooth) * (typical - 1) if are_trials else smooth * typical
    size = np.where(size > 1e-12 * smooth * typical, size, 0.0)
    tells = (variance > 0) & (size > 0) & (rows > 1 + 1e-9) & (totals > typical * (1 + 1e-9))

    def where_told(squares: Array, dof: Array) -> _Rows:
        return _Rows(np.where(tells, squares / variance, 1.0), np.where(tells, dof, 0.0), size)

    unevenness = np.maximum(spread[:, INVERSES] - rows * rows / totals, 0.0) / variance
    return (
        where_told(spread[:, SQUARES] / (totals - typical), totals / typical - 1),
        where_told(spread[:, PEARSON] / (rows - 1), (rows - 1) / (1 + unevenness / (2 * rows - 2))),
    )


class _Common(NamedTuple):
    """What all the groups say together."""

    kappa: float
    firmness: float  # From 0 to 1: how clearly κ is above 0.
    dof: float


def _common(groups: _Rows) -> _Common:
    (telling,) = np.nonzero(groups.dof)
    ratio, dof, size = (x[telling[:: len(telling) // _MOST_GROUPS + 1]] for x in groups)
    kappa, bounded = 0.0, ratio
    for _ in range(_ROUNDS):
        expected = 1 + kappa * size
        weights = dof * size / expected**2
        kappa = max(weights @ (bounded - 1) / (weights @ size), 0.0)
        # One wild group must not speak for the rest, so each is held to what chance allows.
        reach = _DIFFERS[1] ** 2 * (1 + 3 * kappa) / dof
        bounded = np.minimum(ratio, (1 + kappa * size) * (1 + np.sqrt(2 * reach) + reach))
    shares = size / (1 + kappa * size)
    weights = dof * shares / (1 + 3 * kappa)
    total_dof = weights.sum() ** 2 / (weights @ shares)
    overall = np.maximum(weights @ bounded / weights.sum(), 1.0)
    return _Common(kappa, float(_disagreement(overall, total_dof)), total_dof)


@np.errstate(all="ignore")
def estimate(spread: Array, are_trials: bool) -> Dispersion | None:
    """From the spread of each group's rows. None if every group agrees with the model."""
    shape, spread = spread.shape[:-1], spread.reshape(-1, spread.shape[-1])
    if not spread[:, SQUARES].any():
        return None
    typical = np.where(
        spread[:, TOTAL_SQUARES] > 0, spread[:, TOTAL_SQUARES] / spread[:, TOTALS], 1
    )
    statistics = _own_rows(spread, typical, are_trials)
    if not statistics[0].dof.any():
        return None
    commons = list(map(_common, statistics))
    chosen = int(np.argmax([common.kappa * (common.firmness > 0) for common in commons]))
    own, (kappa, _, total_dof) = statistics[chosen], commons[chosen]
    firmness = max(common.firmness for common in commons)
    dof, ratio = own.dof_at(kappa), np.maximum(own.ratio, 1.0)
    expected = 1 + firmness * kappa * own.size
    alone = _ramp(np.abs(_errors(ratio / expected, dof)), _DIFFERS)
    if firmness == 0 and not alone.any():
        return None
    leaning = np.clip(total_dof - dof, 1e-9, _LEANING_DOF)
    together = firmness * (leaning * kappa * own.size + dof * (own.ratio - 1)) / (leaning + dof)
    apart = _disagreement(ratio, dof) * (ratio - 1)
    excess = np.maximum(alone * apart + (1 - alone) * together, 0.0)
    if are_trials:  # At worst, all the trials of a row go the same way.
        excess = np.minimum(excess, np.maximum(typical - 1, 0.0))
    found = excess, dof + (1 - alone) * leaning, typical, np.maximum(spread[:, LARGEST], typical)
    return Dispersion(*(x.reshape(shape) for x in found))
