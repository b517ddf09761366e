"""The coefficients of a solution with their errors, in the order that users see."""

import numpy as np

from suffstat._types import Array
from suffstat.distributions.student_t import StudentT
from suffstat.models.bayes_regression.solution import Solution
from suffstat.models.bayes_regression.terms import Terms


def coefficients(terms: Terms, solution: Solution) -> Array:
    first = np.zeros(len(solution.dof)) if terms.absorbs else solution.intercepts()
    slopes = np.where(solution.kept, solution.slopes, np.nan)
    found = np.column_stack([first, slopes])
    return (np.where(terms.is_baseless, np.nan, found) if terms.lacking_bases else found)[
        :, terms.shown
    ]


def _errors(loadings: Array, variance: Array, meat: Array | None) -> Array:
    """The noise's variance is kept apart, since times the loadings' squares it may overflow."""
    if meat is not None:
        meat = meat / np.where(variance > 0, variance, 1.0)[:, None, None]
    squares = np.einsum("gij,gij->gi", loadings if meat is None else loadings @ meat, loadings)
    return np.sqrt(np.maximum(squares, 0.0)) * np.sqrt(variance)[:, None]


def estimates(terms: Terms, solution: Solution, level: float) -> dict[str, Array]:
    """The columns of the table, each (groups, terms)."""
    mean, loadings = coefficients(terms, solution), solution.loadings(terms.absorbs)
    dof = (solution.dof if solution.error_dof is None else solution.error_dof)[:, None]
    if solution.term_dof is not None:
        dof = solution.term_dof[:, terms.shown]
    blank = 0 * mean + np.where(dof > 1e-9, 0.0, np.nan)
    sd = scale = _errors(loadings, solution.variance, solution.meat)[:, terms.shown] + blank
    if solution.interval_meat is not None:
        scale = _errors(loadings, solution.variance, solution.interval_meat)[:, terms.shown] + blank
    unit = StudentT.unchecked(loc=0.0, scale=1.0, dof=np.where(dof > 1e-9, dof, 1.0))
    reach = scale * unit.quantile((1 - level) / 2)
    return {"mean": mean, "sd": sd, "lower": mean + reach, "upper": mean - reach}
