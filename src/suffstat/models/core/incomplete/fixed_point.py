"""Running EM steps until they stop moving, with Anderson's acceleration.

The last few steps predict where they are heading. That point is kept only if it is no worse than
the one before, so the likelihood never falls. Each group is a row, and settles by itself.

The end is judged by the parameters, which gives them all their digits. `special/squarem.py` judges
by the objective instead, as a mixture must, whose parameters can drift along a flat ridge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.errors import ConvergenceWarning, warn
from suffstat.runtime.progress import Progress

MOST_STEPS = 1000
_HISTORY_FLOATS = 1 << 20
_LONGEST_LEAP = 2.0  # Parameters are in sds or logarithms, so beyond this a prediction is wild.


class Step(NamedTuple):
    """What one pass finds at some points, with a row for each."""

    image: Array  # Where an EM step leads.
    log_likelihood: Array  # Of the point itself, not of its image.
    rounding: Array  # A fall of the log-likelihood that means nothing.
    tolerance: Array  # A move that means nothing.


class Settled(NamedTuple):
    points: Array
    moves: Array  # Of each, how far it was still moving at the last pass; 0 if it had stopped.
    history: list[float]  # After each pass, the total log-likelihood of the points in hand.


def _leap(moves: Array, move_changes: Array, image_changes: Array) -> Array:
    """From the image to the mix of recent images whose moves most nearly cancel."""
    products = move_changes @ move_changes.mT
    squares = np.diagonal(products, axis1=1, axis2=2)
    ridge = np.where(squares > 0, 1e-10 * squares, 1.0)[:, None] * np.eye(products.shape[1])
    mix = np.linalg.solve(products + ridge, move_changes @ moves[:, :, None])
    leap = -(mix.mT @ image_changes)[:, 0]
    return leap / np.maximum(np.abs(leap).max(axis=1, keepdims=True) / _LONGEST_LEAP, 1.0)


def settle(step: Callable[[Array, Array], Step], start: Array) -> Settled:
    """The points (g, p) at which step(points, their rows) stays, from the points `start`."""
    which, final = np.arange(len(start)), start.copy()
    best = step(start, which)
    moves, likelihoods = best.image - start, best.log_likelihood.copy()
    history = [float(likelihoods.sum())]
    depth = min(max(_HISTORY_FLOATS // start.size, 3), start.shape[1], 10)
    changes = np.zeros((2, len(start), depth, start.shape[1]))
    trust, plain = np.ones(len(start)), np.ones(len(start), dtype=bool)
    report = Progress("EM")
    for count in range(MOST_STEPS + 1):
        final[which] = best.image
        if not (going := np.abs(moves).max(axis=1) > best.tolerance).all():
            which, moves, trust, plain = (x[going] for x in (which, moves, trust, plain))
            best, changes = Step(*(x[going] for x in best)), changes[:, going]
        if len(which) == 0 or count == MOST_STEPS:
            break
        points = best.image + np.where(plain, 0.0, trust)[:, None] * _leap(moves, *changes)
        found = step(points, which)
        kept = plain | (found.log_likelihood >= best.log_likelihood - best.rounding)
        new_moves = found.image - points
        changes[:, :, count % depth] = new_moves - moves, found.image - best.image
        for old, new in zip((moves, *best), (new_moves, *found), strict=True):
            old[kept] = new[kept]
        trust = np.where(plain, trust, np.where(kept, np.minimum(2 * trust, 1), trust / 4))
        plain, likelihoods[which] = ~kept, best.log_likelihood
        history.append(float(likelihoods.sum()))
        report(f"pass {len(history):,}, log-likelihood {history[-1]:,.3f}")
    left = np.zeros(len(start))
    left[which] = np.abs(moves).max(axis=1)
    return Settled(final, left, history)


def warn_unsettled(moves: Array) -> None:
    if count := np.count_nonzero(moves):
        where = f" in {count:,} of the groups" * (len(moves) > 1)
        warn(
            f"EM has not converged{where} after {MOST_STEPS:,} passes: estimates still move by "
            f"{moves.max():.1g} of an sd a pass; leave out the emptiest columns",
            ConvergenceWarning,
        )
