"""How many components the data support, by Minka's (2000) approximation of the evidence."""

import numpy as np
from scipy.special import gammaln

from suffstat._types import Array
from suffstat.errors import UndefinedError

_TIE = 1e-9


def _log_curvatures(factors: Array) -> float:
    """Between equal variances the likelihood is flat, and so says nothing either way."""
    return float(np.log(np.where(factors > 0, factors, 1.0)).sum())


def check_rows(n: float, dim: int) -> None:
    if n < dim:
        raise UndefinedError(
            f"n_components='mle' needs as many rows as the {dim:,} columns, but there are "
            f"{n:,.15g}; choose n_components by `score` on held-out rows"
        )


def likeliest_count(variances: Array, rows: float, worth: float | None) -> int:
    """From 1 to d − 1, given all d `variances` of so many `rows`, largest first.

    Rows that lie in a plane give its rank, unless they are so few that any would. If EM has
    filled gaps in them, they count as `worth` complete ones.
    """
    dim, rank = len(variances), int(np.count_nonzero(variances))
    if rank <= 1 or rank < min(dim, rows - 1):
        return max(rank, 1)
    values, n = variances / variances[0], worth or rows
    evidence, kept_terms = np.empty(rank - 1), 0.0
    for count in range(1, rank):
        new, kept, rest = values[count - 1], values[:count], values[count:]
        noise, half = rest.mean(), (dim - count + 1) / 2
        # The terms that stay once a component is kept: its share of the prior over directions,
        # its likelihood, and the curvature in turning it toward each other direction.
        kept_terms += gammaln(half) - half * np.log(np.pi) - np.log(2) - n / 2 * np.log(new)
        kept_terms -= _log_curvatures((new - rest) * (new - rest > _TIE * new)) / 2
        kept_terms -= _log_curvatures((1 / new - 1 / kept) * (kept - new > _TIE * kept)) / 2
        toward_noise = _log_curvatures((1 / noise - 1 / kept) * (kept - noise > _TIE * kept))
        free = dim * count - count * (count + 1) / 2 + count
        evidence[count - 1] = (
            kept_terms
            + (free * np.log(2 * np.pi / n) - (dim - count) * (n * np.log(noise) + toward_noise))
            / 2
        )
    return int(evidence.argmax()) + 1
