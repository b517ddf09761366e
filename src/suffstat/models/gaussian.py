"""The multivariate Gaussian, by maximum likelihood."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Column, Data, MissingOrEm, Notes, Seed
from suffstat.distributions.elliptical import covariance
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.errors import InputError, UndefinedError, listing
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.keys.pandas_labels import in_order
from suffstat.linalg.cholesky import correlations, outer
from suffstat.linalg.imputation import filling_precision
from suffstat.models.core.density_model import DensityModel
from suffstat.models.core.estimator import mean_score
from suffstat.models.core.filling import (
    column_positions,
    conditioned,
    filled,
    oddest_cells,
    score_gaps,
)
from suffstat.models.core.incomplete.em_model import EMModel
from suffstat.models.core.incomplete.normal_em import NormalEM
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import VECTORS, Formula, check_width, distance
from suffstat.models.core.state import State, result
from suffstat.runtime.arguments import checked, single, whole
from suffstat.runtime.limits import check_room
from suffstat.summaries.keyed import KeyedSummary
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import Name

if TYPE_CHECKING:
    import polars as pl


class GaussianParameters(NamedTuple):
    """Those that were set by hand, and the record of a fit by EM."""

    mean: Array | None = None
    cov: Array | None = None
    log_likelihoods: tuple[float, ...] | None = None


class Gaussian(EMModel, DensityModel[Moments]):
    """The mean x̄ and the covariance S/n of rows of numbers.

    dim: the number of columns. With it, the model is the standard normal until it is fitted.
    shrinkage: the share, from 0 to 1, by which to pull the correlations toward 0, or "oas" to
        choose it from the data. The variances stay, so the columns' units do not matter.
    missing: "skip" a row with a gap, raise an "error", or with "em" fit and score every cell
        that is there, by maximum likelihood.

    >>> Gaussian().fit([[0, 0], [1, 2], [2, 1], [5, 3]]).cov
    array([[3.5 , 1.75],
           [1.75, 1.25]])
    """

    observations = VECTORS
    parameters_type = GaussianParameters

    def __init__(
        self,
        dim: int | None = None,
        shrinkage: float | Literal["oas"] | None = None,
        *,
        missing: MissingOrEm = "skip",
    ) -> None:
        self.dim, self.shrinkage, self.missing = dim, shrinkage, missing

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""
        return {"dim": self.dim, "shrinkage": self.shrinkage}

    @property
    def counts_rows(self) -> bool:
        """Whether the results depend on the total weight, and not only on its shares."""
        return self.shrinkage == "oas"

    def _described(self) -> dict[str, Any]:
        return ({"dim": self.summary.dim} if self.keyed else {}) | super()._described()

    @property
    def _by_hand(self) -> dict[str, Array]:
        if (given := self._state.parameters) is None:
            return {}
        return {name: x for name, x in (("mean", given.mean), ("cov", given.cov)) if x is not None}

    def _parameters(self, by_hand: dict[str, Array], history: Any) -> GaussianParameters | None:
        if history is None and not by_hand:
            return None
        return GaussianParameters(by_hand.get("mean"), by_hand.get("cov"), history)

    def _check_addable(self, merging: bool) -> None:
        super()._check_addable(merging)
        if merging and self._by_hand:
            raise InputError("cannot merge a model with a parameter set by hand; fit it again")

    def _accept(self, summary: Moments) -> Moments:
        if self.dim is not None and summary.dim != whole(self.dim, "dim", 1):
            raise InputError(
                f"this Gaussian has dim={self.dim}, but the data has {summary.dim} columns"
            )
        if self.shrinkage is not None and self.shrinkage != "oas":
            single(self.shrinkage, "shrinkage (unless it is 'oas')", "between 0 and 1")
        return summary

    def _state_with_gaps(
        self, keyed: KeyedSummary[Moments], em: NormalEM, again: Source | None
    ) -> State:
        return self._completed(keyed, em, None if self.shrinkage else "use shrinkage='oas'")

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        given = self._by_hand
        if self.keyed is None and (given or self.dim is not None):
            return len(next(iter(given.values()))) if given else whole(self.dim, "dim", 1)
        return int(self.summary.dim)

    @result
    def distribution(self) -> MultivariateNormal:
        """The fitted MultivariateNormal; a batch of them, if there are groups."""
        dim = self.n_features_in_
        if self.keyed is None:
            check_room(dim * dim, f"the covariance of {dim:,} columns")
            mean, cov = np.zeros(dim), np.eye(dim)
        else:
            data = self._accept(self.summary)
            if not data.batch_shape and data.n == 0:
                raise UndefinedError("no usable rows have been seen")
            with np.errstate(all="ignore"):
                mean, cov = data.mean, self._shrunk(data.scatter / data.n[..., None, None], data.n)
        normal = MultivariateNormal.unchecked(**{"mean": mean, "cov": cov, **self._by_hand})
        return normal.named(self.names.columns)

    def _shrunk(self, cov: Array, n: Array) -> Array:
        if not self.shrinkage:
            return cov
        share: Any = self.shrinkage
        off_diagonal = 1 - np.eye(cov.shape[-1])
        if self.shrinkage == "oas":  # Chen, Wiesel, Eldar and Hero (2010), for a trace of d.
            sd, correlation = correlations(cov)
            dim = (sd > 0).sum(axis=-1)
            squares = ((correlation * off_diagonal) ** 2).sum(axis=(-2, -1))
            share = np.fmin((squares + dim + dim**2) / ((n + 1) * squares), 1.0)[..., None, None]
        return cov * (1 - share * off_diagonal)

    @property
    def mean(self) -> Array:
        """Shape (d,), read-only."""
        return self.distribution.mean

    @property
    def cov(self) -> Array:
        """Shape (d, d), with divisor n, read-only."""
        return self.distribution.cov

    @property
    def corr(self) -> Array:
        """The correlations, (d, d). In a group, those of a constant column are NaN."""
        sd, correlation = correlations(self.cov)
        if self.group_keys is None and not sd.all():
            names = self.variables(len(sd))
            constant = listing(names[j] for j in np.flatnonzero(sd == 0))
            raise UndefinedError(
                f"a constant column has no correlation; leave out {constant} with select"
            )
        return np.where(outer(sd > 0), _with_unit_diagonal(correlation), np.nan)

    @property
    def partial_corr(self) -> Array:
        """The correlation of each two columns given all the others, (d, d). It needs full rank."""
        return _with_unit_diagonal(-correlations(self.next_row.factor.inverted())[1])

    @property
    def entropy(self) -> Array:
        """Of the `distribution`, in nats. It needs full rank."""
        return self.next_row.entropy

    def condition(self, values: Mapping[Any, ArrayLike]) -> MultivariateNormal:
        """The distribution of the other columns, given `values` as {column: value}.

        >>> Gaussian().fit({"a": [0, 1, 2, 5], "b": [0, 2, 1, 3]}).condition({"a": 4})
        MultivariateNormal(mean=[2.5], cov=[[0.375]])
        """
        return conditioned(self, self.distribution, values)

    def select(self, columns: Name | Sequence[Name]) -> Self:
        """The model of some `columns`, by name, or by position if they have no such name.

        It holds the same rows: one that was skipped for a gap in another column stays skipped.
        """
        wanted = [columns] if isinstance(columns, str | int | np.integer) else list(columns)
        at = column_positions(self, self.n_features_in_, wanted)
        if not at or len(set(at)) < len(at):
            raise InputError(f"select takes one or more distinct columns, not {columns!r}")
        given = {name: x[np.ix_(*[at] * x.ndim)] for name, x in self._by_hand.items()}
        parameters = self._parameters(given, None if self._history is None else ())
        model = self._with(State(self.keyed and self.keyed.select(at), parameters))
        model.dim = self.dim and len(at)
        return model

    def _set(self, name: str, value: Array, ndim: int) -> Self:
        if self.group_keys is not None:
            raise InputError(f"cannot set the {name} of a model with groups")
        started = self.dim is not None or self.__sklearn_is_fitted__()
        shape = (self.n_features_in_ if started else len(value),) * ndim
        if value.shape != shape:
            raise InputError(f"{name} must have shape {shape}, not {value.shape}")
        parameters = self._parameters(self._by_hand | {name: value}, self._history)
        self._state = self._state.having(parameters)
        return self

    def set_mean(self, mean: ArrayLike) -> Self:
        """Use this mean (d,) until the next `fit` or `partial_fit`."""
        return self._set(
            "mean", checked(in_order(mean, self.names.columns, "mean"), "mean", ndim=1), 1
        )

    def set_cov(self, cov: ArrayLike) -> Self:
        """Use this symmetric, positive semidefinite `cov` (d, d) until the next fit or update."""
        return self._set(
            "cov",
            covariance(in_order(cov, self.names.columns, "cov", square=True), "cov"),
            2,
        )

    def undefined(self) -> Notes:
        """The groups that have no density, and why."""
        singular = ~self.distribution.factor.full_rank
        return [
            *super().undefined(),
            (singular, "the covariance is singular, so there is no density"),
        ]

    def sample(self, n: int, rng: Seed = None) -> Array:
        """`n` rows (n, d), from the seed or Generator `rng`. A singular covariance will do."""
        return self.distribution.sample(n, rng)

    @result
    def next_row(self) -> MultivariateNormal:
        """The `distribution`, if it has a density."""
        normal = self.distribution
        if normal.batch_shape or normal.factor.full_rank:
            return normal
        advice = "drop one of them"
        if "cov" not in self._by_hand:
            advice = "add rows, or " * bool(self.n <= normal.dim) + advice
            advice += ", or use Gaussian(shrinkage='oas')" * bool(normal.var.all())
        cause = normal.factor.fault(self.names.columns)
        raise UndefinedError(
            f"the covariance is singular, so there is no density: {cause}; {advice}"
        )

    def mahalanobis(self, data: Data, *, columns: Column = None, by: Column = None) -> Array:
        """Each row's distance from the mean in units of the covariance; not its square.

        `data`, `columns` and `by` are as in `fit`.
        """
        return self._evaluate(distance, data, self.request(columns, by))

    def _apply(self, formula: Formula, batch: Batch, groups: Array | None, new: bool) -> Array:
        scores = super()._apply(formula, batch, groups, new)
        if self.missing == "em":
            score_gaps(self.next_row, formula, batch.values, groups, scores)
        return scores

    def _top_columns(self, batch: Batch, groups: Array | None) -> pl.Series:
        names = super()._top_columns(batch, groups)
        if self.missing != "em" or not names.has_nulls():
            return names
        found = oddest_cells(self.next_row, batch.values, groups)
        (rows,) = np.nonzero(~np.isnan(found))
        return names.scatter(
            rows, np.array(self.variables(self.next_row.dim))[found[rows].astype(int)]
        )

    @result
    def _filling_precision(self) -> Array:
        """A covariance that is singular for want of rows says too little to fill a gap."""
        varying = np.count_nonzero(self.distribution.var, axis=-1)
        has_rows = (
            ("cov" in self._by_hand) | (self.n > varying) | (self.n > 1) & bool(self.shrinkage)
        )
        normal = self.distribution if np.any(has_rows) else self.next_row
        return filling_precision(normal.factor, has_rows)

    def _filled(self, batch: Batch) -> Array:
        check_width("Gaussian", batch.values.shape[1], self.distribution.dim)
        groups = self.groups_of(batch)
        return filled(self.distribution, batch.values, groups, self._filling_precision)

    def score(
        self, data: Data, y: Any = None, *, columns: Column = None, by: Column = None
    ) -> float:
        """The mean log density of the rows of `data` that have one.

        `y`, `columns` and `by` are as in `fit`.
        """
        self._check_names(data)
        return mean_score(self.log_pdf(data, columns=columns, by=by))

    def _table_columns(self, level: float) -> TableColumns:
        normal = self.distribution
        names = self.variables(normal.dim)
        covariances = {f"cov_{name}": normal.cov[..., j] for j, name in enumerate(names)}
        return TableColumns(
            {"mean": normal.mean, "sd": normal.sd, **covariances}, {"variable": names}
        )


def _with_unit_diagonal(correlation: Array) -> Array:
    """Rounding can leave a correlation just off 1."""
    on_diagonal = np.eye(correlation.shape[-1], dtype=bool) & ~np.isnan(correlation)
    return np.where(on_diagonal, 1.0, np.clip(correlation, -1, 1))
