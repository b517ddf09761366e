"""Bayesian linear regression: its settings, and how it learns."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np

from suffstat._types import Column, Data, Missing
from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.distributions.normal_inverse_gamma import NormalInverseGamma
from suffstat.errors import InputError, NotFittedError, SkippedRowsWarning, listing, warn
from suffstat.io.request import Request
from suffstat.models.bayes_regression import later_passes, penalties, sandwich
from suffstat.models.bayes_regression.regression_arguments import (
    check_named,
    in_declared_order,
    is_readable_in_place,
    named_roles,
    warn_of_spoiled_numbers,
    without_factors,
)
from suffstat.models.bayes_regression.regression_results import BeyondSums
from suffstat.models.bayes_regression.regression_rows import Regressors
from suffstat.models.bayes_regression.regression_scores import RegressionScores
from suffstat.models.bayes_regression.sampled_source import SampledSource
from suffstat.models.bayes_regression.solution import Solution
from suffstat.models.bayes_regression.term_estimates import estimates
from suffstat.models.bayes_regression.uneven_spread import Spread, look
from suffstat.models.core import learning
from suffstat.models.core.observations import check_width
from suffstat.models.core.state import State
from suffstat.runtime.arguments import single
from suffstat.summaries.design_moments import DesignMoments
from suffstat.summaries.keyed import KeyedSummary, column_order
from suffstat.summaries.names import NO_NAMES, TARGET, Names, Role

_ERRORS = ("auto", sandwich.CLASSICAL, sandwich.ROBUST)
# A second pass is taken once the sums have cancelled by so much: sooner, if the rows are at hand.
_MOST_CANCELLED, _MOST_CANCELLED_AT_HAND = 1e6, 1e3
_NEEDS_ALL_ROWS = (
    "errors='robust' takes a second pass over all the rows, so it cannot {}; "
    "fit them at once, as a list of files or frames, or pass cluster="
)


class BayesRegression(RegressionScores):
    """y = intercept + Σ coefficient × term + Normal noise. Text and categories are factors.

    prior: None gives the estimates of least squares. "ridge" shrinks the standardized slopes by
        the strength that has most evidence. "empirical", with groups, is the mixed model. A
        NormalInverseGamma is a belief about all the `terms`, and a NormalGamma about each alike.
    intercept: without it, the line goes through the origin.
    errors: "classical" takes the noise to have one variance; "robust" gives White's standard
        errors; "auto" is robust where the residuals call for it.
    missing: "skip" a row with a gap, or raise an "error".

    >>> model = BayesRegression().fit({"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}, "y")
    >>> model.coef_, model.predict({"x": [5]}).round(6)
    (array([2.2]), array([11.7]))
    """

    has_target = True

    def __init__(
        self,
        prior: NormalInverseGamma | NormalGamma | Literal["ridge", "empirical"] | None = None,
        intercept: bool = True,
        errors: Literal["auto", "classical", "robust"] = "auto",
        *,
        missing: Missing = "skip",
    ) -> None:
        vars(self).update(prior=prior)  # The attribute is a result once a prior has been learned.
        self.intercept, self.errors, self.missing = intercept, errors, missing

    @property
    def observations(self) -> Regressors:
        """What one row holds."""
        return Regressors(strict=self.missing == "error")

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""
        return {"prior": self._prior, "intercept": self.intercept, "errors": self.errors}

    def _described(self) -> dict[str, Any]:
        usual = BayesRegression().settings
        return {name: x for name, x in self.settings.items() if repr(x) != repr(usual[name])}

    def set_params(self, **params: Any) -> Self:
        """Change the settings named in `params`. The results then follow from the summary alone."""
        before = self.settings
        super().set_params(**params)
        if self.keyed and any(x is not before[name] for name, x in self.settings.items()):
            self._state = self._state.having(BeyondSums(uneven=self._beyond.uneven))
        return self

    def _check_settings(self) -> None:
        prior = self._prior
        is_named = isinstance(prior, str) and prior in ("ridge", "empirical")
        if not (prior is None or is_named or (self._is_stated and not prior.batch_shape)):
            raise InputError(
                f"prior must be None, 'ridge', 'empirical', one NormalInverseGamma or one "
                f"NormalGamma, not {prior!r}"
            )
        if (
            isinstance(prior, NormalInverseGamma)
            and not prior.marginal("coefficients").factor.full_rank
        ):
            raise InputError("the prior's cov must be positive definite")
        if not isinstance(self.errors, str) or self.errors not in _ERRORS:
            raise InputError(f"errors must be one of {listing(_ERRORS)}, not {self.errors!r}")
        if not isinstance(self.intercept, bool | np.bool_):
            raise InputError(f"intercept must be True or False, not {self.intercept!r}")
        if self.pools and self.errors == sandwich.ROBUST:
            raise InputError(
                "prior='empirical' has no robust errors; for those, pass cluster= instead of by="
            )

    def _accept(self, summary: DesignMoments) -> DesignMoments:
        self._check_settings()
        if self.pools and not summary.batch_shape and self._beyond.solution is None:
            raise InputError("prior='empirical' learns the prior from many groups; pass by=")
        if self.pools and (summary.levels or summary.clusters):
            raise InputError(
                "prior='empirical' takes neither absorb= nor cluster=; its groups are by="
            )
        if summary.moments.dim == 1 and (summary.levels or not self.intercept):
            raise InputError("there is no term to fit; name some columns")
        return summary

    def _check_addable(self, merging: bool) -> None:
        if self.keyed is None:
            return
        if self.pools and self.group_keys is None:
            raise InputError("this is one group of a pooled model; update or merge the whole")
        if self.errors == sandwich.ROBUST and self.keyed.prototype.clusters is None:
            raise InputError(_NEEDS_ALL_ROWS.format("merge" if merging else "add to a fit"))

    # Learning.

    def _source(
        self,
        data: Data,
        columns: Column,
        roles: dict[Role, Column],
        known: Names,
        taken_in: Any = (),
    ) -> SampledSource:
        self._check_settings()
        check_named(data, roles)
        request = Request("rows", without_factors(columns, roles, known), roles, known, mixed=True)
        converts = self.missing != "skip" or not is_readable_in_place(data)
        return SampledSource(data, request._replace(converts=converts), taken_in)

    def _tidied(
        self, keyed: KeyedSummary[DesignMoments], source: SampledSource
    ) -> KeyedSummary[DesignMoments]:
        if source.sample and (gaps := source.sample.label_gaps):
            ((name, count),) = gaps.most_common(1)
            rows = f"{count:,} row{'s' * (count > 1)}"
            warn(f"skipped {rows} that had a gap in column {name!r}", SkippedRowsWarning)
        if not keyed.prototype.factors:
            return keyed
        summary, keys, _ = keyed.unsorted
        return KeyedSummary.of(
            in_declared_order(summary, source.data), keys, keyed.names, keyed.files
        )

    def fit(  # type: ignore[override]
        self,
        data: Data,
        y: Column = None,
        *,
        columns: Column = None,
        by: Column = None,
        weights: Column = None,
        absorb: Column = None,
        cluster: Column = None,
        factors: Column = None,
    ) -> Self:
        """Start afresh from `data`: an array (n, d), a frame, a path, or an iterator of those.

        y: the target. Like `by`, `weights`, `absorb` and `cluster`, it is a name or an array.
        columns: the names of the terms' columns. Without it, all that play no other part.
        by: the keys of groups, each of which gets a regression of its own.
        weights: frequencies.
        absorb: labels, each of which gets an intercept of its own, while the slopes are shared.
        cluster: labels of clusters, within which the noise may be correlated.
        factors: the names of columns of numbers that are really labels.
        """
        roles = named_roles(y, weights, by, absorb, cluster, factors, _length(data))
        source = self._source(data, columns, roles, NO_NAMES)
        self._state = self._completed(learning.first_summary(self, source), source)
        return self._note_caller(data, None if _length(data) is None else y)

    def _completed(self, keyed: KeyedSummary[DesignMoments], source: SampledSource) -> State:
        """The state of a model whose only rows are those of `source`, with any later passes."""
        model = self._with(State(self._tidied(keyed, source)))
        warn_of_spoiled_numbers(keyed.prototype, keyed.names)
        if self._is_stated:
            penalties.for_terms(self._prior, model.terms)
        if self.errors == sandwich.ROBUST and not model._clusters and not source.has_second_pass:
            raise InputError(_NEEDS_ALL_ROWS.format("take a stream or a summary"))
        if source.sample is not None and not self.pools:
            model._state.parameters = model._beyond_sums(source)
        return model._state

    def _needs_refining(self, source: SampledSource) -> bool:
        assert source.sample is not None
        most = _MOST_CANCELLED_AT_HAND if source.sample.is_whole else _MOST_CANCELLED
        cancelled = self._of_sums.cancelled[:, self._terms.n_indicators :]
        return source.has_second_pass and bool((cancelled > most).any())

    def _beyond_sums(self, source: SampledSource) -> BeyondSums | None:
        assert source.sample is not None
        solution, sample, uneven = self._of_sums, source.sample.rows(), False
        if self._needs_refining(source):
            kind = np.float32 if sample.values.dtype == np.float32 else np.float64
            predictor, precision = self._predictor_of(solution), float(np.finfo(kind).eps)
            solution, meat = later_passes.refined(source, predictor, self._data, precision)
            if meat is not None and self._clusters:
                solution = sandwich.clustered(self._data, self._terms, self._sums, solution, meat)
        if not self._clusters and self.errors != sandwich.CLASSICAL:
            predictor, spread = self._predictor_of(solution), Spread.UNEVEN
            if self.errors == "auto" and self._sums.rows.max() <= self._terms.size:
                spread = Spread.EVEN  # The residuals show only what the prior has held back.
            elif self.errors == "auto":
                spread = look(predictor, sample, source.sample.is_whole, self._sums.rows)
            uneven = spread is Spread.UNEVEN
            if spread is not Spread.EVEN and source.has_second_pass:
                robust = self._with_prior(later_passes.robust(source, predictor, self._sums))
                uneven = uneven or self._differ(solution, robust)
                solution = robust if uneven else solution
        is_new = solution is not self._of_sums
        return (
            BeyondSums(solution._asdict() if is_new else None, uneven) if is_new or uneven else None
        )

    def _differ(self, classical: Solution, robust: Solution) -> bool:
        """Whether some standard error is far enough out to move an interval's cover by a point."""
        first, second = (estimates(self._terms, x, 0.95)["sd"] for x in (classical, robust))
        return bool((np.abs(second - first) > 0.05 * first).any())

    def partial_fit(  # type: ignore[override]
        self,
        data: Data,
        y: Column = None,
        *,
        columns: Column = None,
        by: Column = None,
        weights: Column = None,
        absorb: Column = None,
        cluster: Column = None,
        factors: Column = None,
        discount: float = 1.0,
        again: bool = False,
    ) -> Self:
        """Add `data`. Earlier rows cannot be read again, so errors are classical or clustered.

        y, columns, by, weights, absorb, cluster, factors: as in `fit`, whose names are remembered.
        discount: below 1, first fade the older data of the groups in `data` by this factor.
        again: take a file even if the model has already taken it in.
        """
        fade = 1.0 if discount == 1 else single(discount, "discount", "above 0 and at most 1")
        self._check_names(data)
        self._check_addable(merging=False)
        roles = named_roles(y, weights, by, absorb, cluster, factors, _length(data))
        taken_in = () if again or not self.keyed else self.keyed.files
        source = self._source(data, columns, roles, self.names, taken_in)
        if (newer := learning.summary_of(self, source)) is None:
            return self
        if self.keyed is None:
            self._state = self._completed(newer, source)
            return self._note_caller(data, None if _length(data) is None else y)
        check_width(type(self).__name__, newer.prototype.n_numbers, self.keyed.prototype.n_numbers)
        newer = self._tidied(newer, source)
        total, uneven = learning.added(self, newer, fade), self._beyond.uneven
        uneven = uneven or self._with(State(newer))._is_plainly_uneven(source)
        self._state = State(total, BeyondSums(uneven=True) if uneven else None)
        return self

    def _is_plainly_uneven(self, source: SampledSource) -> bool:
        """Of one more batch, by itself. There may be very many, so a false alarm must be rare."""
        sample = source.sample
        if self.errors != "auto" or self._prior is not None or self._clusters:
            return False
        if sample is None or sample.n_rows < 200:
            return False
        predictor = self._predictor_of(self._of_sums)
        return look(predictor, sample.rows(), True, self._sums.rows, 1e-7) is Spread.UNEVEN

    def merge(self, other: Self, *, again: bool = False) -> Self:
        """A new model of the data of this and `other`, with classical or clustered errors.

        again: merge them even if they have taken in the same file.
        """
        if type(other) is type(self):
            column_order("y", *(model.names.roles.get(TARGET) for model in (self, other)))
        merged = super().merge(other, again=again)
        if other.keyed is not None and (self._beyond.uneven or other._beyond.uneven):
            merged._state = merged._state.having(BeyondSums(uneven=True))
        return merged

    def rollup(self, by: Any = ()) -> Self:
        """The same model over fewer keys: those that `by` names, or none."""
        model = super().rollup(by)
        model._state = model._state.having(BeyondSums(uneven=self._beyond.uneven))
        return model

    # For scikit-learn.

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.required = True
        return tags

    @property
    def n_features_in_(self) -> int:
        """The number of columns, of numbers and of labels."""
        summary = self._fitted.prototype
        return summary.n_numbers + len(summary.factors)

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns, if the fit had any: the numbers, and then the factors."""
        if self.keyed is None or self.names.columns is None:
            raise NotFittedError(f"this {type(self).__name__} was not fitted on named columns")
        factors = [factor.name for factor in self.keyed.prototype.factors]
        numbers = list(super().feature_names_in_) if self.names.columns else []
        return np.array([*numbers, *factors], dtype=object)


def _length(data: Data) -> int | None:
    """The rows of an array or a frame, where they are known at no cost."""
    rows = next(iter(getattr(data, "shape", ())), None)
    return rows if isinstance(rows, int) else None
