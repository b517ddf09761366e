"""One column of Normal data, with its mean, its precision or both unknown."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from suffstat._types import Array, Missing, Notes
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.normal import Normal
from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.distributions.student_t import StudentT
from suffstat.errors import InputError
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.family import MORE_DATA, Family, Predictive, Prior
from suffstat.models.core.learning import FREQUENCIES, about_one
from suffstat.models.core.model import TableColumns
from suffstat.models.core.pooling import families as pooling
from suffstat.runtime.arguments import single
from suffstat.summaries.moments import Moments

_HINT = " (a Normal prior goes with precision=, and a Gamma prior with mean=)"


def _with_predictive(columns: dict[str, Any], predictive: Any, level: float) -> TableColumns:
    low, high = predictive.interval(level)
    return TableColumns(columns | {"predictive_lower": low, "predictive_upper": high})


def _mean_minus(prior_mean: Any, prior_share: Array, data: Moments, origin: float) -> Array:
    """The posterior mean less `origin`, with the digits that the mean alone rounds away."""
    return prior_share * (prior_mean - origin) + (1 - prior_share) * data.mean_minus(origin)[..., 0]


class UnknownMean(Family[Normal, Moments]):
    prior_type = Normal
    prior_hint = _HINT

    def improper(self, data: Moments) -> Normal:
        return Normal.unchecked(mean=0, precision=0)

    def update(self, prior: Any, data: Moments) -> Normal:
        return super().update(prior, data.effective()[0])

    def pool(self, data: Moments) -> pooling.Pooled[Normal]:
        return pooling.pool_means(data.effective()[0], **self.known)

    def centre_minus(self, model: Conjugate[Normal, Any, Moments], origin: float) -> Array:
        if model.pools:
            return super().centre_minus(model, origin)
        prior = model.prior or self.improper(model.summary)
        share = prior.precision / model.posterior.precision
        return _mean_minus(prior.mean, share, model.summary, origin)

    def table_columns(self, model: Conjugate[Normal, Any, Moments], level: float) -> TableColumns:
        sd = np.where(np.isnan(model.posterior.mean), np.nan, self.known["precision"] ** -0.5)
        columns = {**super().table_columns(model, level).columns, "sd": sd}
        return _with_predictive(columns, model.predictive, level)


class UnknownPrecision(Family[Gamma, Moments]):
    prior_type = Gamma
    prior_hint = _HINT
    unknown = "precision"

    def improper(self, data: Moments) -> Gamma:
        return Gamma.unchecked(shape=0, rate=0)

    def update(self, prior: Any, data: Moments) -> Gamma:
        return super().update(prior, data.effective()[0])

    def pool(self, data: Moments) -> pooling.Pooled[Gamma]:
        return pooling.pool_precisions(data.effective()[0], **self.known)

    def constant(self, data: Moments) -> Array:
        mean = self.known["mean"]
        flat = (data.scatter[..., 0, 0] == 0) & (data.mean_minus(mean)[..., 0] == 0)
        return np.where(flat & (data.n > 0), mean, np.nan)

    def needs(self, data: Moments) -> Notes:
        reason = "every value equals the known mean, so the spread is unknown" + MORE_DATA
        return [*super().needs(data), (~np.isnan(self.constant(data)), reason)]

    def raw_estimate(self, data: Moments) -> Array:
        return data.n / data.scatter_about(self.known["mean"])[..., 0, 0]

    def raw_columns(self, data: Moments) -> dict[str, Array]:
        return {"raw_sd": self.raw_estimate(data) ** -0.5}

    def table_columns(self, model: Conjugate[Gamma, Any, Moments], level: float) -> TableColumns:
        posterior = model.posterior
        mean = np.where(np.isnan(posterior.rate), np.nan, self.known["mean"])
        columns = dict.fromkeys(("mean", "lower", "upper"), mean)
        columns["sd"] = np.sqrt(posterior.rate) / np.sqrt(posterior.shape)
        columns["sd_lower"], columns["sd_upper"] = posterior.marginal("sd").interval(level)
        return _with_predictive(columns, model.predictive, level)


class UnknownMeanAndPrecision(Family[NormalGamma, Moments]):
    prior_type = NormalGamma
    prior_hint = _HINT

    def improper(self, data: Moments) -> NormalGamma:
        return NormalGamma.unchecked(mean=0, count=0, shape=-0.5, rate=0)

    def update(self, prior: Any, data: Moments) -> NormalGamma:
        rows, spare_dof = data.effective()
        after = super().update(prior, rows)
        if rows is data:
            return after
        spare = spare_dof / 2
        variance = np.where(spare != 0, rows.scatter[..., 0, 0] / (rows.n - 1), 0.0)
        sharper = {"shape": after.shape + spare, "rate": after.rate + spare * variance}
        return NormalGamma.unchecked(**after.parameters | sharper)

    def pool(self, data: Moments) -> pooling.Pooled[NormalGamma]:
        return pooling.pool_means_and_precisions(data.effective()[0])

    def constant(self, data: Moments) -> Array:
        return np.where((data.scatter[..., 0, 0] == 0) & (data.n > 1), data.origin[..., 0], np.nan)

    def needs(self, data: Moments) -> Notes:
        n, flat = data.effective()[0].n, data.scatter[..., 0, 0] == 0
        return [
            *super().needs(data),
            ((about_one(n) | (n < 1)) & ~flat, FREQUENCIES),
            (n <= 1, "one row is too few to tell the spread" + MORE_DATA),
            (flat, "all values are equal, so the spread is unknown" + MORE_DATA),
        ]

    def centre_minus(self, model: Conjugate[NormalGamma, Any, Moments], origin: float) -> Array:
        if model.pools:
            return super().centre_minus(model, origin)
        prior = model.prior or self.improper(model.summary)
        return _mean_minus(prior.mean, prior.count / model.posterior.count, model.summary, origin)

    def table_columns(
        self, model: Conjugate[NormalGamma, Any, Moments], level: float
    ) -> TableColumns:
        sd = np.sqrt(model.posterior.rate) / np.sqrt(model.posterior.shape)
        columns = {**super().table_columns(model, level).columns, "sd": sd}
        return _with_predictive(columns, model.predictive, level)


class BayesNormal(Conjugate[Prior, Predictive, Moments]):
    """x ~ Normal(μ, precision λ).

    | known       | prior       | predictive |
    | ----------- | ----------- | ---------- |
    | neither     | NormalGamma | StudentT   |
    | precision=  | Normal      | Normal     |
    | mean=       | Gamma       | StudentT   |

    prior: one of that type, or "empirical" to learn it from the groups. Without one, the reference
        prior is used, whose intervals are the classical ones.
    missing: "skip" a row with a gap, or raise an "error".

    >>> BayesNormal(prior=Normal(mean=0, precision=1), precision=1).fit([2, 4, 6]).posterior
    Normal(mean=3, precision=4)
    """

    @overload
    def __init__(
        self: BayesNormal[NormalGamma, StudentT],
        prior: NormalGamma | Literal["empirical"] | None = ...,
        *,
        missing: Missing = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: BayesNormal[Normal, Normal],
        prior: Normal | Literal["empirical"] | None = ...,
        *,
        precision: float,
        missing: Missing = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: BayesNormal[Gamma, StudentT],
        prior: Gamma | Literal["empirical"] | None = ...,
        *,
        mean: float,
        missing: Missing = ...,
    ) -> None: ...
    def __init__(
        self,
        prior: NormalGamma | Normal | Gamma | Literal["empirical"] | None = None,
        *,
        mean: float | None = None,
        precision: float | None = None,
        missing: Missing = "skip",
    ) -> None:
        if mean is not None and precision is not None:
            raise InputError("with both mean= and precision= known, there is nothing to learn")
        family: Family[Any, Moments] = UnknownMeanAndPrecision()
        if mean is not None:
            family = UnknownPrecision(mean=single(mean, "mean"))
        elif precision is not None:
            family = UnknownMean(precision=single(precision, "precision", "positive and finite"))
        super().__init__(family, prior, missing)
