"""Several Normal columns, with their mean, their covariance or both unknown."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Missing, Notes
from suffstat.distributions.distribution import quietly
from suffstat.distributions.elliptical import Elliptical, covariance
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.distributions.multivariate_t import MultivariateT
from suffstat.distributions.normal_wishart import NormalWishart
from suffstat.distributions.wishart import Wishart
from suffstat.errors import InputError, listing
from suffstat.io.batch import Batch
from suffstat.keys.pandas_labels import labels_of
from suffstat.linalg.cholesky import Cholesky, diagonal
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.family import MORE_DATA, Family, Predictive, Prior
from suffstat.models.core.filling import Filling, conditioned, filled
from suffstat.models.core.learning import FREQUENCIES, about_one
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import Vectors, check_width
from suffstat.runtime.arguments import checked
from suffstat.runtime.compiling import frozen
from suffstat.summaries.keyed import column_order
from suffstat.summaries.moments import Moments


class _LabelledVectors(Vectors):
    """Parameters that came with pandas labels hold only for columns of those names, in order."""

    def __init__(self, *labels: tuple[Any, ...]) -> None:
        self._labels = [each for each in labels if each]

    def summarise(self, batch: Batch) -> Moments:
        for labels in self._labels:
            if (columns := batch.names.columns or labels) != labels:
                raise InputError(
                    f"parameters labelled {listing(labels)} do not fit columns {listing(columns)}"
                )
        return super().summarise(batch)


class VectorFamily(Family[Prior, Moments]):
    unknown = None
    prior_hint = " (a MultivariateNormal prior goes with cov=, and a Wishart prior with mean=)"

    def update(self, prior: Any, data: Moments) -> Prior:
        return super().update(prior, data.effective()[0])

    def too_few(self, dim: int) -> int:
        """The most rows that still leave the default prior's posterior improper."""
        raise NotImplementedError

    def needs(self, data: Moments) -> Notes:
        n, most = data.effective()[0].n, self.too_few(data.dim)
        shares = about_one(n) & diagonal(data.scatter).any(axis=-1) & (most > 0)
        return [
            (shares, FREQUENCIES),
            (n <= most, f"more than {most} usable rows are needed{MORE_DATA}"),
        ]

    def mean_interval(self, posterior: Any, level: float) -> tuple[Array, Array, Array]:
        return posterior.mean, *posterior.marginal("mean").coordinates().interval(level)

    def row_cov(self, posterior: Any) -> Array:
        return posterior.scatter / posterior.dof[..., None, None]

    def table_columns(self, model: Conjugate[Prior, Any, Moments], level: float) -> TableColumns:
        each = model.predictive.coordinates()
        low, high = each.interval(level)
        blank = 0 * each.mode  # NaN for a group with no answer.
        mean, lower, upper = (x + blank for x in self.mean_interval(model.posterior, level))
        sd = np.sqrt(diagonal(self.row_cov(model.posterior))) + blank
        columns = {"mean": mean, "lower": lower, "upper": upper, "sd": sd}
        return TableColumns(
            columns | {"predictive_lower": low, "predictive_upper": high},
            {"variable": model.variables(low.shape[-1])},
        )


class UnknownMeanVector(VectorFamily[MultivariateNormal]):
    prior_type = MultivariateNormal

    def update(self, prior: Any, data: Moments) -> MultivariateNormal:
        if prior is not None:
            return super().update(prior, data)
        n = data.effective()[0].n  # A flat prior has no covariance to write down.
        return MultivariateNormal.unchecked(
            mean=data.mean, cov=self.known["cov"] / n[..., None, None]
        )

    def too_few(self, dim: int) -> int:
        return 0

    def row_cov(self, posterior: Any) -> Array:
        return self.known["cov"]


class UnknownCovariance(VectorFamily[Wishart]):
    prior_type = Wishart

    def improper(self, data: Moments) -> Wishart:
        return Wishart.unchecked(dof=0, scatter=np.zeros((data.dim, data.dim)))

    def too_few(self, dim: int) -> int:
        return dim - 1

    def mean_interval(self, posterior: Any, level: float) -> tuple[Array, Array, Array]:
        return (self.known["mean"],) * 3


class UnknownMeanAndCovariance(VectorFamily[NormalWishart]):
    prior_type = NormalWishart

    def improper(self, data: Moments) -> NormalWishart:
        zeros = np.zeros((data.dim, data.dim))
        return NormalWishart.unchecked(mean=zeros[0], count=0, dof=-1, scatter=zeros)

    def update(self, prior: Any, data: Moments) -> NormalWishart:
        after, (rows, spare_dof) = super().update(prior, data), data.effective()
        if rows is data:
            return after
        share = np.where(spare_dof != 0, spare_dof / (rows.n - 1), 0.0)[..., None, None]
        sharper = {"dof": after.dof + spare_dof, "scatter": after.scatter + share * rows.scatter}
        return NormalWishart.unchecked(**after.parameters | sharper)

    def too_few(self, dim: int) -> int:
        return dim


class BayesMultivariateNormal(Conjugate[Prior, Predictive, Moments], Filling):
    """Rows x ~ Normal(μ, covariance Σ).

    | known   | prior              | predictive         |
    | ------- | ------------------ | ------------------ |
    | neither | NormalWishart      | MultivariateT      |
    | cov=    | MultivariateNormal | MultivariateNormal |
    | mean=   | Wishart            | MultivariateT      |

    prior: one of that type. Without one, the reference prior is used, which needs more rows than
        columns.
    missing: "skip" a row with a gap, or raise an "error".

    >>> BayesMultivariateNormal().fit([[0, 0], [1, 2], [2, 1], [5, 3]]).posterior
    NormalWishart(mean=[2, 1.5], count=4, dof=3, scatter=[[14, 7], [7, 5]])
    """

    @overload
    def __init__(
        self: BayesMultivariateNormal[NormalWishart, MultivariateT],
        prior: NormalWishart | None = ...,
        *,
        missing: Missing = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: BayesMultivariateNormal[MultivariateNormal, MultivariateNormal],
        prior: MultivariateNormal | None = ...,
        *,
        cov: ArrayLike,
        missing: Missing = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: BayesMultivariateNormal[Wishart, MultivariateT],
        prior: Wishart | None = ...,
        *,
        mean: ArrayLike,
        missing: Missing = ...,
    ) -> None: ...
    def __init__(
        self,
        prior: NormalWishart | MultivariateNormal | Wishart | None = None,
        *,
        mean: ArrayLike | None = None,
        cov: ArrayLike | None = None,
        missing: Missing = "skip",
    ) -> None:
        if mean is not None and cov is not None:
            raise InputError("with both mean= and cov= known, there is nothing to learn")
        family: VectorFamily[Any] = UnknownMeanAndCovariance()
        if mean is not None:
            family = UnknownCovariance(mean=frozen(checked(mean, "mean", ndim=1)))
        elif cov is not None:
            family = UnknownMeanVector(cov=frozen(covariance(cov, "cov", True)))
        family.observations = _LabelledVectors(
            labels_of(mean, cov), getattr(prior, "_labelled", ())
        )
        super().__init__(family, prior, missing)
        if isinstance(prior, MultivariateNormal):
            covariance(prior.cov, "the prior's cov", full_rank=True)
        self._dim = None if prior is None else prior.dim
        for name, known in family.known.items():
            self._dim = self._dim or known.shape[-1]
            if known.shape != (shape := (self._dim,) * (1 if name == "mean" else 2)):
                raise InputError(f"{name} must have shape {shape}, not {known.shape}")

    def _accept(self, summary: Moments) -> Moments:
        if self._dim not in (None, summary.dim):
            raise InputError(
                f"the model is for {self._dim} columns, but the data has {summary.dim}"
            )
        return summary

    def merge(self, other: Self, *, again: bool = False) -> Self:
        """A new model, as if fitted on the data of this and `other`. The prior counts once.

        again: merge them even if they have taken in the same file.
        """
        merged = super().merge(other, again=again)
        if self._dim and column_order("columns", self.names.columns, other.names.columns):
            raise InputError("cannot merge: the columns are in another order, so the priors differ")
        return merged

    def undefined(self) -> Notes:
        """The groups that have no answer, and why."""
        posterior = self._updated
        if not isinstance(posterior, Wishart | NormalWishart):
            return super().undefined()
        factor, cause = Cholesky(posterior.scatter), "columns are constant or linearly dependent"
        if self.group_keys is None and not factor.full_rank:
            cause = factor.fault(self.names.columns)
        advice = "drop one, or pass prior="
        if self.prior is not None:
            advice = "the prior's scatter is too small beside the data's to make up for it"
        return [*super().undefined(), (~factor.full_rank, f"{cause}; {advice}")]

    @property
    def distribution(self) -> Elliptical:
        """The predictive, also where it is singular, and so can be drawn but has no density."""
        if self.keyed is None:
            return self.family.predictive(self.posterior)
        enough = np.ones(np.shape(self.n), dtype=bool)
        for lacking, _ in super().undefined():
            enough &= ~lacking
        if self.group_keys is None and not enough:
            self.answered()  # This raises the error that names the cause.
        predictive = quietly(self.family.predictive)(self._updated)
        return predictive._where(enough).named(self.names.columns)

    def condition(self, values: Mapping[Any, ArrayLike]) -> Elliptical:
        """The predictive of the other columns, given `values` as {column: value}."""
        return conditioned(self, self.distribution, values)

    def _filled(self, batch: Batch) -> Array:
        normal: Any = self.next_row
        check_width(type(self).__name__, batch.values.shape[1], normal.dim)
        rows = filled(normal, batch.values, groups := self.groups_of(batch))
        if groups is not None and self._new_group is not None:
            rows[groups < 0] = filled(self._new_group, rows[groups < 0], None)
        return rows
