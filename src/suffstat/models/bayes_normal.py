"""One column of Normal data, with its mean, its precision or both unknown."""

from typing import Any, Literal

import numpy as np

from suffstat._types import Array
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.normal import Normal
from suffstat.distributions.normal_gamma import NormalGamma
from suffstat.errors import InputError
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.model import Faults, Missing
from suffstat.models.core.pooling import families as pooling
from suffstat.runtime.arguments import single
from suffstat.summaries.moments import Moments


class BayesNormal(Conjugate):
    """x ~ Normal(μ, precision λ).

    | known       | prior       | predictive |
    | ----------- | ----------- | ---------- |
    | neither     | NormalGamma | StudentT   |
    | precision=  | Normal      | Normal     |
    | mean=       | Gamma       | StudentT   |

    Without a prior it uses the reference prior, whose intervals are the classical ones.

    >>> BayesNormal(prior=Normal(mean=0, precision=1), precision=1).fit([2, 4, 6]).posterior
    Normal(mean=3, precision=4)
    """

    _kind = "number"
    _prior_hint = " (a Normal prior goes with precision=, and a Gamma prior with mean=)"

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
        if mean is not None:
            super().__init__(prior, Gamma, missing, mean=single(mean, "mean"))
        elif precision is not None:
            super().__init__(
                prior,
                Normal,
                missing,
                precision=single(precision, "precision", "positive and finite"),
            )
        else:
            super().__init__(prior, NormalGamma, missing)

    def _settings(self) -> dict[str, Any]:
        return {"prior": None, "mean": None, "precision": None} | super()._settings()

    def _accept(self, summary: Moments) -> Moments:
        if summary.dim != 1:
            raise InputError(f"a BayesNormal takes one column, but the summary has {summary.dim}")
        return super()._accept(summary)

    def _pool(self, data: Moments) -> pooling.Pooled[Any]:
        if "precision" in self._known:
            return pooling.pool_means(data, self._known["precision"])
        if "mean" in self._known:
            return pooling.pool_precisions(data, self._known["mean"])
        return pooling.pool_means_and_precisions(data)

    def _estimand(self) -> Any:
        return self.posterior.marginal("mean")

    def _mean_minus(self, origin: float) -> Array:
        """The posterior mean less `origin`, with the digits that the mean alone rounds away."""
        posterior, prior = self.posterior, self._prior or self._improper()
        if self._pools:
            return posterior.mean - origin
        kept = (
            prior.precision / posterior.precision if self._known else prior.count / posterior.count
        )
        return kept * (prior.mean - origin) + (1 - kept) * self.summary.mean_minus(origin)[..., 0]

    def _improper(self) -> Any:
        if "precision" in self._known:
            return Normal.unchecked(mean=0, precision=0)
        if "mean" in self._known:
            return Gamma.unchecked(shape=0, rate=0)
        return NormalGamma.unchecked(mean=0, count=0, shape=-0.5, rate=0)

    def _needs(self, data: Moments) -> Faults:
        remedy = "; add data, or pass prior="
        faults = [(data.n == 0, "no usable rows" + remedy)]
        flat = data.scatter[..., 0, 0] == 0
        if "mean" in self._known:
            flat = flat & (data.mean_minus(self._known["mean"])[..., 0] == 0)
            faults += [
                (flat, "every value equals the known mean, so the spread is unknown" + remedy)
            ]
        elif not self._known:
            faults += [(data.n <= 1, "one row is too few to tell the spread" + remedy)]
            faults += [(flat, "all values are equal, so the spread is unknown" + remedy)]
        return faults

    def _columns(self, level: float) -> tuple[dict[str, Any], dict[str, Array]]:
        posterior, known = self.posterior, self._known
        if "precision" in known:
            spread = {"sd": np.where(np.isnan(posterior.mean), np.nan, known["precision"] ** -0.5)}
        else:
            spread = {"sd": np.sqrt(posterior.rate) / np.sqrt(posterior.shape)}
        if "mean" in known:
            mean = lower = upper = np.where(np.isnan(posterior.rate), np.nan, known["mean"])
            spread["sd_lower"], spread["sd_upper"] = posterior.marginal("sd").interval(level)
        else:
            mean, (lower, upper) = posterior.mean, posterior.marginal("mean").interval(level)
        low, high = self.predictive.interval(level)
        columns = {"mean": mean, "lower": lower, "upper": upper, **spread}
        return {}, columns | {"predictive_lower": low, "predictive_upper": high}
