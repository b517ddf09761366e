"""Several Normal columns, with their mean, their covariance or both unknown."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.distribution import quietly
from suffstat.distributions.elliptical import covariance
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.distributions.normal_wishart import NormalWishart
from suffstat.distributions.wishart import Wishart
from suffstat.errors import InputError, listing
from suffstat.io.batches import Batch
from suffstat.keys.pandas_labels import labels_of
from suffstat.linalg.cholesky import Cholesky, diagonal
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.model import Faults, Missing
from suffstat.models.core.multivariate import RowModel
from suffstat.runtime.arguments import checked
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import Gaps
from suffstat.summaries.moments import Moments


class BayesMultivariateNormal(RowModel, Conjugate):
    """Rows x ~ Normal(μ, covariance Σ).

    | known   | prior              | predictive         |
    | ------- | ------------------ | ------------------ |
    | neither | NormalWishart      | MultivariateT      |
    | cov=    | MultivariateNormal | MultivariateNormal |
    | mean=   | Wishart            | MultivariateT      |

    Without a prior it uses the reference prior, which needs more rows than columns.

    >>> BayesMultivariateNormal().fit([[0, 0], [1, 2], [2, 1], [5, 3]]).posterior
    NormalWishart(mean=[2, 1.5], count=4, dof=3, scatter=[[14, 7], [7, 5]])
    """

    _prior_hint = " (a MultivariateNormal prior goes with cov=, and a Wishart prior with mean=)"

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
        if mean is not None:
            super().__init__(prior, Wishart, missing, mean=frozen(checked(mean, "mean", ndim=1)))
        elif cov is not None:
            super().__init__(
                prior, MultivariateNormal, missing, cov=frozen(covariance(cov, "cov", True))
            )
            if isinstance(prior, MultivariateNormal):
                covariance(prior.cov, "the prior's cov", full_rank=True)
        else:
            super().__init__(prior, NormalWishart, missing)
        self._labelled = [labels_of(mean, cov), getattr(prior, "_labelled", ())]
        self._dim = None if prior is None else prior.dim
        for name, known in self._known.items():
            self._dim = self._dim or known.shape[-1]
            if known.shape != (shape := (self._dim,) * (1 if name == "mean" else 2)):
                raise InputError(f"{name} must have shape {shape}, not {known.shape}")

    def _settings(self) -> dict[str, Any]:
        return {"prior": None, "mean": None, "cov": None} | super()._settings()

    def _summarise(self, batch: Batch, gaps: Gaps) -> Any:
        for labels in filter(None, self._labelled):
            if (columns := batch.names.columns or labels) != labels:
                raise InputError(
                    f"parameters labelled {listing(labels)} do not fit columns {listing(columns)}"
                )
        return super()._summarise(batch, gaps)

    def _accept(self, summary: Moments) -> Moments:
        if self._dim not in (None, summary.dim):
            raise InputError(
                f"the model is for {self._dim} columns, but the data has {summary.dim}"
            )
        return summary

    def _order(self, role: str, theirs: tuple[Any, ...] | None) -> list[int] | None:
        order = super()._order(role, theirs)
        if order and role == "columns" and self._dim:
            raise InputError("cannot merge: the columns are in another order, so the priors differ")
        return order

    def _improper(self) -> Any:
        zeros = np.zeros((self.summary.dim,) * 2)
        if "mean" in self._known:
            return Wishart.unchecked(dof=0, scatter=zeros)
        return (
            None
            if self._known
            else NormalWishart.unchecked(mean=zeros[0], count=0, dof=-1, scatter=zeros)
        )

    @quietly
    def _update(self, prior: Any, data: Moments) -> Any:
        if prior is None:  # A flat prior has no covariance to write down.
            return MultivariateNormal.unchecked(
                mean=data.mean, cov=self._known["cov"] / data.n[..., None, None]
            )
        return super()._update(prior, data)

    def _needs(self, data: Moments) -> Faults:
        least = 0 if "cov" in self._known else data.dim - len(self._known)
        return [
            (data.n <= least, f"more than {least} usable rows are needed; add data, or pass prior=")
        ]

    def _faults(self) -> Faults:
        faults = super()._faults()
        if "cov" in self._known:
            return faults
        factor = Cholesky(self._unmasked.scatter)
        cause = "columns are constant or linearly dependent"
        if self._keys is None and not factor.full_rank:
            cause = factor.fault(self._state.names.columns)
        advice = (
            "drop one, or pass prior="
            if self.prior is None
            else "the prior's scatter is too small beside the data's to make up for it"
        )
        return [*faults, (~factor.full_rank, f"{cause}; {advice}")]

    def _columns(self, level: float) -> tuple[dict[str, Any], dict[str, Array]]:
        posterior, known = self.posterior, self._known
        each = self.predictive.coordinates()
        low, high = each.interval(level)
        blank = 0 * each.mode  # NaN for a group with no answer.
        if "mean" in known:
            mean = lower = upper = known["mean"] + blank
        else:
            mean = posterior.mean
            lower, upper = posterior.marginal("mean").coordinates().interval(level)
        cov = known["cov"] if "cov" in known else posterior.scatter / posterior.dof[..., None, None]
        columns = {
            "mean": mean,
            "lower": lower,
            "upper": upper,
            "sd": np.sqrt(diagonal(cov)) + blank,
        }
        labels = {"variable": self._variables(low.shape[-1])}
        return labels, columns | {"predictive_lower": low, "predictive_upper": high}
