"""What a regression expects of each row's target."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from suffstat._types import Array, Notes
from suffstat.distributions.student_t import StudentT
from suffstat.errors import CellError
from suffstat.linalg.least_squares import times
from suffstat.models.bayes_regression.predictor import CentredRows, Predictor
from suffstat.models.bayes_regression.regression_rows import RegressionRows, in_target
from suffstat.models.bayes_regression.sandwich import group_shares
from suffstat.models.bayes_regression.solution import Solution
from suffstat.runtime.gaps import refuse_infinite
from suffstat.runtime.threads import run_blas, slices
from suffstat.summaries.kernels.design import Joined
from suffstat.summaries.kernels.level_means import split_means


class Forecast(NamedTuple):
    """For each row: a Student t for its target, the target less the t's centre, and the notes."""

    loc: Array
    scale: Array
    dof: Array
    residual: Array
    notes: Notes

    def centre(self) -> Array:
        return self.loc

    def parameters(self) -> Array:
        return np.column_stack(np.broadcast_arrays(self.loc, self.scale, self.dof))

    def miss(self) -> Array:
        """The residual, where there is a prediction."""
        return self.residual + 0 * self.loc

    def centre_and_miss(self) -> Array:
        return np.column_stack([self.loc, self.miss()])

    def _standard(self, formula: Callable[[StudentT, Array], Array]) -> Array:
        with np.errstate(all="ignore"):
            sizes = np.where(
                (self.residual == 0) & (self.scale == 0), 0.0, self.residual / self.scale
            )
        return formula(StudentT.unchecked(loc=0.0, scale=1.0, dof=self.dof), sizes)

    def log_pdf(self) -> Array:
        return self._standard(StudentT.log_pdf) - np.log(
            np.where(self.scale > 0, self.scale, np.nan)
        )

    def tail_probability(self) -> Array:
        return self._standard(StudentT.tail_probability)

    def bounds(self, level: float) -> dict[str, Array]:
        reach = self.scale * StudentT.unchecked(loc=0.0, scale=1.0, dof=self.dof).interval(level)[1]
        return {"predictive_lower": self.loc - reach, "predictive_upper": self.loc + reach}


def predictive_scales(predictor: Predictor, block: CentredRows) -> Array:
    leverages = predictor.leverages(block, predictor.whitened(block))
    return np.sqrt(predictor.variance[block.groups] * (1 + leverages))


def line_scales(predictor: Predictor, block: CentredRows) -> Array:
    """Of the fitted value itself, by the errors in use. The predictor must be dense."""
    solution, whitened = predictor.solution, predictor.whitened(block)
    variance = predictor.variance[block.groups]
    meat = solution.widest_meat
    if meat is None:
        return np.sqrt(variance * predictor.leverages(block, whitened))
    absorbs = predictor.terms.absorbs
    full = np.column_stack([np.sqrt(group_shares(solution, absorbs))[block.groups], whitened])
    own = variance * predictor.shares[block.centres] * absorbs
    return np.sqrt(np.einsum("ij,ij->i", times(meat, block.groups, full), full) + own)


def no_scales(predictor: Predictor, block: CentredRows) -> Array:
    """For when only the residuals are wanted."""
    return np.ones(())


Scales = Callable[[Predictor, CentredRows], Array] | None


def _dof(solution: Solution, scales: Scales) -> Array:
    """Where there are none the scale is NaN, so any number will do."""
    found = solution.dof
    if scales is line_scales and solution.error_dof is not None:
        found = solution.error_dof
    return np.where(found > 1e-9, found, 1.0)


def forecast(predictor: Predictor, rows: RegressionRows, scales: Scales) -> tuple[Forecast, Array]:
    """Also each row's group, or −1. Without `scales`, only the centres are worked out."""
    located, n, solution = predictor.locate(rows), rows.count_of_rows, predictor.solution
    loc, (scale, residual) = np.empty(n), np.empty((2, n if scales else 0))
    groups, new_level = np.empty(n, np.int32), np.empty(n, dtype=bool)

    @np.errstate(all="ignore")
    def work(some: slice) -> None:
        block = predictor.block(located, some)
        loc[some], residuals = predictor.fit(block)
        if not np.isfinite(residuals).all():
            target = np.zeros(len(residuals)) if block.rows.target is None else block.rows.target
            try:
                refuse_infinite(Joined(block.rows.values, target)[slice(None)], residuals)
            except CellError as error:
                raise in_target(
                    CellError(error.problem, some.start + error.row, error.column), rows
                ) from None
        groups[some], new_level[some] = np.where(block.new_group, -1, block.groups), block.new_level
        if scales:
            scale[some], residual[some] = scales(predictor, block) + 0 * loc[some], residuals

    run_blas(work, slices(n, (1 << 16) // predictor.width + 64))
    dofs = _dof(solution, scales)
    dof = dofs[0] if len(dofs) == 1 or not scales else dofs[groups]
    return Forecast(loc, scale, dof, residual, [(new_level, "a level never seen")]), groups


def along(
    predictor: Predictor, means: Array, term: int, values: Array
) -> tuple[StudentT, StudentT]:
    """Of a dense predictor without groups. `means` are those of the data, for each centre."""
    solution, n, at = predictor.solution, len(values), int(means[:, 0].argmax())
    (_, origin, remainder), (_, own, rest) = map(split_means, (solution.centres, means))
    deviations = np.tile((own[at] - origin[at]) + (rest[at] - remainder[at]), (n, 1))
    deviations[:, term] = (values - origin[at, term]) - remainder[at, term]
    zeros, none = np.zeros(n, dtype=np.intp), np.zeros(n, dtype=bool)
    block = CentredRows(
        RegressionRows(values, None),
        zeros,
        zeros + at,
        np.empty((0, n)),
        deviations,
        none,
        none,
        none,
    )
    loc = predictor.fit(block)[0]
    line, next_row = (
        StudentT.unchecked(loc=loc, scale=scales(predictor, block), dof=_dof(solution, scales)[0])
        for scales in (line_scales, predictive_scales)
    )
    return line, next_row
