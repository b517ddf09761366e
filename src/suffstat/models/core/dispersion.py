"""How much more the rows of counts vary than a Poisson or a binomial allows.

Each row is taken to have a rate of its own, drawn about its group's. A row's variance is then
φ = 1 + κm times the textbook's, where m is the textbook variance of a typical row, and κ is the
relative variance of the rows' rates. Groups differ in m, so it is κ that they share.
docs/dispersion.md has the method and the reason for each constant.
"""

from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.summaries.kernels.row_spread import COUNTS, LARGEST, SQUARES, TOTAL_SQUARES, TOTALS

# In standard errors. Below the first the rows agree with the model; beyond the second they do not.
_DISAGREES = 1.25, 2.25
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

    @property
    def widened(self) -> Array:
        """The excess, raised as Student's t raises a 95% interval for a variance in doubt."""
        inverse = 1 / np.maximum(self.dof, 1.0)
        return self.excess * (1 + inverse * (1.21 + 1.44 * inverse)) ** 2

    def row_excess(self, totals: Array | float) -> Array:
        """For a row of this size.

        A large row varies more, since all of it shares one rate; but beyond the largest row seen, a
        total stands for several rows. A small row is not taken to vary less, which it would not if
        the cause were events that come in bursts.
        """
        return self.widened * np.clip(totals, self.typical, self.largest) / self.typical


def fixed(ratio: float, shape: tuple[int, ...]) -> Dispersion:
    """A dispersion that is known, and the same for rows of any size."""
    return Dispersion(*(np.full(shape, x) for x in (ratio - 1, np.inf, 1.0, 1.0)))


def _errors(ratio: Array, dof: Array) -> Array:
    """By how many standard errors a χ² / dof exceeds 1: the signed root of its deviance."""
    return np.sign(ratio - 1) * np.sqrt(dof * np.maximum(ratio - 1 - np.log(ratio), 0.0))


def _ramp(errors: Array, ends: tuple[float, float]) -> Array:
    """From 0 to 1, so that no answer jumps as the data changes."""
    return np.clip((errors - ends[0]) / (ends[1] - ends[0]), 0.0, 1.0)


class _Rows(NamedTuple):
    """What each group's own rows say."""

    ratio: Array  # Their variance over the textbook's.
    dof: Array  # Of that, if the textbook holds; 0 where the rows cannot tell.
    size: Array  # m

    def dof_at(self, kappa: float) -> Array:
        """Uneven rates skew the counts, and a skewed sample tells less of its variance."""
        own = np.where(self.size > 0, (self.ratio - 1) / self.size, 0.0)
        return self.dof / (1 + np.maximum(own, kappa))


def smoothed_rate(spread: Array, are_trials: bool) -> Array:
    """With half an event added, so that a group with none still has a variance."""
    return (spread[:, COUNTS] + 0.5) / (spread[:, TOTALS] + are_trials)


def _own_rows(spread: Array, typical: Array, are_trials: bool) -> _Rows:
    counts, totals = spread[:, COUNTS], spread[:, TOTALS]
    rate, rows = counts / totals, totals / typical
    expected = counts * (1 - 1 / rows) * ((1 - rate) * totals / (totals - 1) if are_trials else 1)
    rate = smoothed_rate(spread, are_trials)
    size = rate * (1 - rate) * (typical - 1) if are_trials else rate * typical
    size = np.where(size > 1e-12 * rate * typical, size, 0.0)
    tells = (expected > 0) & (size > 0) & (rows > 1 + 1e-9)
    ratio = np.where(tells, spread[:, SQUARES] / expected, 1.0)
    return _Rows(ratio, np.where(tells, rows - 1, 0.0), size)


def _common(groups: _Rows) -> tuple[float, float, float]:
    """κ over all the groups, how firmly they show that it is above 0, and their dof."""
    (telling,) = np.nonzero(groups.dof)
    ratio, dof, size = (x[telling[:: len(telling) // _MOST_GROUPS + 1]] for x in groups)
    kappa, bounded = 0.0, ratio
    for _ in range(_ROUNDS):
        expected = 1 + kappa * size
        weights = dof * size / expected**2
        kappa = max(weights @ (bounded - 1) / (weights @ size), 0.0)
        # One wild group must not speak for the rest, so each is held to what chance allows.
        reach = _DIFFERS[1] ** 2 * (1 + kappa) / dof
        bounded = np.minimum(ratio, (1 + kappa * size) * (1 + np.sqrt(2 * reach) + reach))
    shares = size / (1 + kappa * size)
    weights = dof * shares / (1 + kappa)
    total_dof = weights.sum() ** 2 / (weights @ shares)
    errors = _errors(np.maximum(weights @ bounded / weights.sum(), 1.0), total_dof)
    return kappa, float(_ramp(errors, _DISAGREES)), total_dof


@np.errstate(all="ignore")
def estimate(spread: Array, are_trials: bool) -> Dispersion | None:
    """From the spread of each group's rows. None if every group agrees with the model."""
    shape, spread = spread.shape[:-1], spread.reshape(-1, spread.shape[-1])
    if not spread[:, SQUARES].any():
        return None
    typical = np.where(
        spread[:, TOTAL_SQUARES] > 0, spread[:, TOTAL_SQUARES] / spread[:, TOTALS], 1
    )
    own = _own_rows(spread, typical, are_trials)
    if not own.dof.any():
        return None
    kappa, firmness, total_dof = _common(own)
    dof, ratio = own.dof_at(kappa), np.maximum(own.ratio, 1.0)
    expected = 1 + firmness * kappa * own.size
    alone = _ramp(np.abs(_errors(ratio / expected, dof)), _DIFFERS)
    if firmness == 0 and not alone.any():
        return None
    leaning = np.clip(total_dof - dof, 1e-9, _LEANING_DOF)
    together = firmness * (leaning * kappa * own.size + dof * (own.ratio - 1)) / (leaning + dof)
    apart = _ramp(_errors(ratio, dof), _DISAGREES) * (ratio - 1)
    excess = np.maximum(alone * apart + (1 - alone) * together, 0.0)
    if are_trials:  # At worst, all the trials of a row go the same way.
        excess = np.minimum(excess, np.maximum(typical - 1, 0.0))
    found = excess, dof + (1 - alone) * leaning, typical, np.maximum(spread[:, LARGEST], typical)
    return Dispersion(*(x.reshape(shape) for x in found))
