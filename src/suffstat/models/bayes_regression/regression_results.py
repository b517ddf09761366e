"""What follows from a regression's summary: its coefficients, their errors, and their table."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from suffstat._types import Array, Backend, Notes
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.distributions.normal_inverse_gamma import NormalInverseGamma
from suffstat.errors import UndefinedError
from suffstat.keys.categories import UNKNOWN
from suffstat.linalg.cholesky import THIN, outer
from suffstat.models.bayes_regression import mixed_model, penalties, sandwich
from suffstat.models.bayes_regression.solution import (
    Solution,
    Sums,
    least_squares,
    residual_squares,
    spreads,
)
from suffstat.models.bayes_regression.term_estimates import coefficients, estimates
from suffstat.models.bayes_regression.term_notes import term_notes
from suffstat.models.bayes_regression.terms import Terms
from suffstat.models.core.estimator import Estimator
from suffstat.models.core.model import TableColumns
from suffstat.models.core.state import State, result
from suffstat.runtime.arguments import checked_level
from suffstat.runtime.threads import one_blas_thread
from suffstat.summaries.design_moments import DesignMoments
from suffstat.summaries.moments import Moments
from suffstat.summaries.subgroups import owners

if TYPE_CHECKING:
    import polars as pl

NO_DOF = "no rows are left over to measure the noise"


class BeyondSums(NamedTuple):
    """What a fit knows that its summary does not.

    solution: the fields of one that took a second pass, or that came from a pooled model.
    uneven: whether the spread of some rows' residuals was seen to depend on the terms.
    known_levels: for a group taken out of a model, which levels the whole had rows of.
    """

    solution: dict[str, Any] | None = None
    uneven: bool = False
    known_levels: Array | None = None


class RegressionResults(Estimator[DesignMoments]):
    """The half of `BayesRegression` that needs no rows."""

    parameters_type = BeyondSums
    _table_floats = sys.maxsize  # Solving is threaded already, and pooled groups cannot be parted.
    intercept: bool
    errors: str

    @property
    def _prior(self) -> Any:
        """As it was given. `prior` itself is a result, once one has been learned."""
        return vars(self)["prior"]

    @property
    def pools(self) -> bool:
        """Whether the groups learn their prior from each other."""
        return isinstance(self._prior, str) and self._prior == "empirical"

    @property
    def _is_stated(self) -> bool:
        return isinstance(self._prior, NormalGamma | NormalInverseGamma)

    @property
    def _beyond(self) -> BeyondSums:
        return self._state.parameters or BeyondSums()

    @result
    def _data(self) -> DesignMoments:
        """Before any rows, a prior that says how many terms there are can speak alone."""
        if self.keyed is None and isinstance(self._prior, NormalInverseGamma):
            dim = len(self._prior.mean) + (not self.intercept)
            return DesignMoments.of(Moments.from_scatter(0.0, np.zeros(dim), np.zeros((dim, dim))))
        return self._accept(self.summary)

    @result
    def _terms(self) -> Terms:
        numbers, known = self.variables(self._data.n_numbers), self._beyond.known_levels
        return Terms(self._data, numbers, bool(self.intercept), known, self._prior is not None)

    @result
    def _sums(self) -> Sums:
        return Sums.of(self._data, self._terms.chosen, self._terms.centred)

    @result
    def _population(self) -> mixed_model.Population:
        if not self.pools or self.group_keys is None:
            raise UndefinedError(
                "this needs prior='empirical', and the whole model with its groups"
            )
        overall = Sums.of(self._fitted.rollup([]).summary, self._terms.chosen, self._terms.centred)
        with one_blas_thread:  # On matrices so small, its threads only wait for each other.
            return mixed_model.pool(self._sums, overall, self._terms)

    @result
    def _of_sums(self) -> Solution:
        """With classical errors."""
        terms = self._terms
        if self._prior is None:
            return least_squares(self._sums, terms.n_indicators)
        if self._is_stated:
            prior = penalties.for_terms(self._prior, terms.names)
            return penalties.conjugate(self._sums, prior, terms)
        return (
            self._population.groups
            if self.pools
            else penalties.ridge(self._sums, self._data.levels)
        )

    def _with_prior(self, solution: Solution) -> Solution:
        """A sandwich speaks for the data alone."""
        if self._prior is None or solution.meat is None:
            return solution
        added = sandwich.prior_part(self._sums, solution, self._terms.absorbs)
        wider = None if solution.interval_meat is None else solution.interval_meat + added
        return solution._replace(meat=solution.meat + added, interval_meat=wider)

    @property
    def _clusters(self) -> bool:
        return self._data.clusters is not None and self.errors != sandwich.CLASSICAL

    @result
    def _solution(self) -> Solution:
        if (found := self._beyond.solution) is not None:
            return Solution.restored(found, self._data, self._terms.size)
        if self._clusters:
            data, terms, plain = self._data, self._terms, self._of_sums
            meat = sandwich.cluster_meat(data, terms.chosen, plain)
            return self._with_prior(sandwich.clustered(data, terms, self._sums, plain, meat))
        if self.errors == sandwich.ROBUST:
            raise UndefinedError("errors='robust' needs the rows; fit them again")
        return self._of_sums

    def _part(self, groups: int | slice) -> Self:
        at, levels = np.atleast_1d(np.arange(self._data.n_groups)[groups]), self._data.levels
        centres = np.flatnonzero(np.isin(owners(levels.keys), at)) if levels else at
        solution = self._solution.of_groups(at, centres)
        beyond = BeyondSums(solution._asdict(), self._beyond.uneven, self._terms.columns != UNKNOWN)
        return self._with(State(self._fitted.part(groups), beyond))

    # The groups that have no answer.

    @result
    def _has_too_few_rows(self) -> Array:
        solution = self._solution
        return (solution.dof <= 1e-9) & ~solution.kept.all(axis=1)

    def undefined(self) -> Notes:
        """The groups that have no answer, and why."""
        if self._is_stated or self.pools:
            return []
        terms, shape = self._terms, self._data.batch_shape
        advice = "add rows" + ", leave out columns, or pass prior='ridge'" * (self._prior is None)
        if terms.factors and not shape:
            widest = max(terms.factors, key=lambda factor: len(factor.levels))
            advice = f"{widest.name!r} has {len(widest.levels):,} levels; {advice}"
        count = len(terms.names)
        too_few = f"too few rows for {count:,} term{'s' * (count > 1)}" + f"; {advice}" * (
            not shape
        )
        return [*super().undefined(), (self._has_too_few_rows.reshape(shape), too_few)]

    def _remarks(self) -> Notes:
        solution = self._solution
        notes = [(solution.dof <= 1e-9, NO_DOF)]
        if solution.errors == sandwich.CLUSTERED:
            notes.append((np.asarray(solution.error_dof) < 1, "clustered errors need two clusters"))
        exact = "the fit is exact, or too nearly so to measure the noise without a second pass"
        notes.append((solution.cancelled[:, -1] > 1 / THIN, exact))
        if self._beyond.uneven and self.errors == "auto" and solution.errors == sandwich.CLASSICAL:
            uneven = "the noise depends on the terms; for robust errors, fit all the rows at once"
            notes.append((np.array([True]), uneven))
        if solution.penalty is not None:
            strongest = solution.penalty > 0.99 * penalties.STRONGEST * self._sums.rows
            notes.append((strongest, "the evidence is best with every slope at 0"))
        if self.pools and self.group_keys is not None and self._sums.rows.max() <= 1:
            notes.append((np.array([True]), "no group has two rows, so none is seen to differ"))
        return notes

    def _shaped(self, values: Array) -> Array:
        """With NaN for the groups that have no answer; without groups, without their axis."""
        answered = np.reshape(self.answered(), (-1, *[1] * (values.ndim - 1)))
        values = values if answered.all() else np.where(answered, values, np.nan)
        return values if self._data.batch_shape else values[0]

    # The results.

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients: the intercept, the numbers, and the factors' levels."""
        return self._terms.names

    @property
    def coef_(self) -> Array:
        """The coefficients of `terms`, apart from the intercept. A collinear term's is NaN."""
        found = coefficients(self._terms, self._solution)
        return self._shaped(found[:, int(self._terms.has_intercept) :])

    @property
    def intercept_(self) -> Array:
        """The fitted value where every term is 0. With `absorb`, one for each row of `levels()`."""
        if self._terms.absorbs:
            return self.levels()[:, -1].to_numpy()
        is_lacking = self._terms.is_baseless[:, 0] & self._terms.centred
        return self._shaped(np.where(is_lacking, np.nan, self._solution.intercepts()))

    def levels(self, backend: Backend = "polars") -> Any:
        """The absorbed levels in order, each with its n and intercept, as a frame of `backend`."""
        from suffstat.models.bayes_regression.regression_rows import ABSORB
        from suffstat.models.core.result_frames import beside, exported, numbers
        from suffstat.runtime.polars_pool import rows_of, sort_order

        if (levels := self._data.levels) is None:
            raise UndefinedError("the model has absorbed nothing; fit it with absorb=")
        order, groups = sort_order(levels.keys), owners(levels.keys)
        answered = (self.answered() & ~self._terms.is_baseless[:, 0])[groups]
        intercepts = np.where(answered, self._solution.intercepts(groups), np.nan)
        name = str(self.names.roles.get(ABSORB, ["level"])[0])
        ours = {name: levels.keys.get_column(ABSORB.word).gather(order)}
        keys = None if self.group_keys is None else rows_of(self.group_keys, groups[order])
        found = {"n": numbers(levels.means[order, 0]), "intercept": numbers(intercepts[order])}
        return exported(beside(beside(keys, ours), found), backend)

    def _measured(self, values: Array) -> Array:
        values = self._shaped(values)
        if values.ndim == 0 and np.isnan(values):
            raise UndefinedError(f"{NO_DOF}; add rows, or pass a prior")
        return values

    @property
    def residual_sd(self) -> Array:
        """The estimate of σ: by default, √(Σ residual² / (rows − coefficients))."""
        return self._measured(np.sqrt(self._solution.variance))

    @property
    def r_squared(self) -> Array:
        """The share of the target's squares that the fit explains: about its mean, or about 0 if
        there is no intercept. Absorbed levels count toward what is explained."""
        solution, sums, moments = self._solution, self._sums, self._data.moments
        left = solution.squares
        if self._prior is not None:
            left = residual_squares(sums, solution, self._terms.absorbs)
        total = sums.scatter[:, -1, -1]
        if self._terms.absorbs:
            total = moments.scatter[..., -1, -1] * sums.worth
        found = self._shaped(1 - left / np.where(total > 0, total, np.nan))
        if found.ndim == 0 and np.isnan(found):
            raise UndefinedError("the target never varies, so there is nothing to explain")
        return found

    @property
    def penalty(self) -> Array:
        """With prior="ridge", the strength chosen: ridge's alpha, on columns of variance 1."""
        if self._solution.penalty is None:
            raise UndefinedError("only prior='ridge' chooses a penalty")
        return self._shaped(self._solution.penalty)

    @property
    def log_evidence(self) -> Array:
        """log p(y given X). For "ridge" it lacks a constant, the same for any columns of the same
        rows. For "empirical" it is the restricted log likelihood of all the groups together."""
        if self._data.is_discounted:
            raise UndefinedError("discounted data has no evidence; fit again without discount=")
        if self.pools:
            return np.array(self._population.log_evidence)[()]
        if (found := self._solution.log_evidence) is None:
            whose = "absorbed levels' prior" if self._is_stated else "default prior"
            raise UndefinedError(f"the {whose} is improper, so there is no evidence; pass prior=")
        is_exact = self._solution.squares == 0
        return self._measured(np.where(is_exact, np.nan, found))

    @property
    def prior(self) -> Any:
        """As it was given. With "empirical", once fitted, the MultivariateNormal that was found:
        its `mean` holds the common coefficients, and its `cov` their spread between groups."""
        found: MultivariateNormal | None = None
        if self.pools and self.group_keys is not None:
            found = self._population.prior
        return self._prior if found is None else found

    @prior.setter
    def prior(self, prior: Any) -> None:
        self.set_params(prior=prior)

    @result
    def posterior(self) -> NormalInverseGamma:
        """Of the coefficients of `terms`, and the noise. Its `cov` follows the errors in use."""
        solution = self._solution
        loadings = solution.loadings(self._terms.absorbs)[:, self._terms.shown]
        meat, variance = solution.widest_meat, solution.variance
        mean = coefficients(self._terms, solution)
        if meat is None:
            cov = loadings @ loadings.mT
        else:
            units = np.where(variance > 0, variance, 1.0)[:, None, None]
            cov = loadings @ meat @ loadings.mT / units
        return NormalInverseGamma.unchecked(
            mean=self._shaped(mean),
            cov=self._shaped(cov + outer(0 * mean)),
            shape=self._measured(solution.dof / 2 + 0 * variance),
            rate=self._shaped(solution.squares / 2),
        )

    # The table.

    def _table_columns(self, level: float) -> TableColumns:
        found = estimates(self._terms, self._solution, level)
        return TableColumns(
            {name: self._shaped(x) for name, x in found.items()}, {"term": self.terms}
        )

    def _table(self, level: float) -> pl.DataFrame:
        import polars as pl

        from suffstat.models.core.result_frames import beside, results_table

        (columns, labels), terms, solution = self._table_columns(level), self._terms, self._solution
        counts = {"n": self._data.n, "n_missing": self._data.n_missing}
        frame = results_table(self.group_keys, labels, counts, columns, [])
        lengths = spreads(self._sums)
        if self.pools:  # A term is left out of all the groups or of none.
            lengths = np.broadcast_to(lengths.max(axis=0), lengths.shape)
        notes = term_notes(terms, solution, lengths, self.undefined(), self._remarks())
        kind = pl.Series([solution.errors]).new_from_index(0, len(frame))
        return beside(frame.get_columns()[:-1], {"errors": kind, "note": notes})

    def common_table(self, level: float = 0.95, backend: Backend = "polars") -> Any:
        """With prior="empirical": the common coefficients, with intervals at `level`, and the sd
        of each between groups. A frame of the `backend`."""
        from suffstat.models.core.result_frames import exported, results_table

        found = estimates(self._terms, self._population.common, checked_level(level))
        found["sd_between"] = self._population.prior.sd + 0 * found["mean"]
        frame = results_table(None, {"term": self.terms}, {}, found, [])
        return exported(frame[:, :-1], backend)
