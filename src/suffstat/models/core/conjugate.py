"""Bayesian learning with a conjugate prior: what is the same for every family."""

from typing import Any, ClassVar, Self

import numpy as np

from suffstat._types import Array
from suffstat.distributions.distribution import Parameters, quietly
from suffstat.errors import InputError, NotFittedError, UndefinedError
from suffstat.models.core.learning import check_missing
from suffstat.models.core.model import Faults, Missing
from suffstat.models.core.scoring import DensityModel
from suffstat.models.core.state import result
from suffstat.runtime.threads import run

EMPIRICAL = "empirical"
_BLOCK_FLOATS = 1 << 17


class Conjugate(DensityModel):
    """The prior does the mathematics, by its `update`, `predictive` and `log_evidence`."""

    _default_name: ClassVar[str] = "reference"

    def __init__(
        self, prior: Any, family: type[Parameters], missing: Missing, **known: Any
    ) -> None:
        check_missing(missing)
        self._family, self._pools = family, isinstance(prior, str) and prior == EMPIRICAL
        if self._pools and hasattr(self, "_pool"):
            prior = None
        if prior is not None and not isinstance(prior, family):
            case = f" with a known {' and '.join(known)}" if known else ""
            raise InputError(
                f"a {type(self).__name__}{case} takes a {family.__name__} prior, not {prior!r}"
                + self._prior_hint
            )
        if prior is not None and prior.batch_shape:
            raise InputError(
                f"the prior must be one distribution, not a batch of {prior.batch_shape}"
            )
        self._prior: Any = prior
        self._known, self.missing = known, missing

    _prior_hint = ""

    def _stated_prior(self) -> Any:
        return self._prior

    @result
    def prior(self) -> Any:
        """The prior; None stands for an improper default. If empirical, the one found."""
        return self._pooled[0] if self._pools else self._stated_prior()

    @result
    def _pooled(self) -> tuple[Any, Any, Faults]:
        """The empirical prior, and the posteriors. A part of a model has them from the whole."""
        if given := self._state.given:
            prior, posterior = (self._family.unchecked(**given[x]) for x in ("prior", "posterior"))
            return prior, posterior, given.get("notes", [])
        return quietly(self._pool)(self.summary)  # type: ignore[attr-defined]

    def _remarks(self) -> Faults:
        return self._pooled[2] if self._pools else []

    def _part(self, groups: int | slice) -> Self:
        part = super()._part(groups)
        if self._pools:
            prior, posterior, notes = self._pooled
            part._state = part._state.giving(
                prior=prior.parameters, posterior=posterior[groups].parameters
            )
            if isinstance(groups, slice):
                part._state = part._state.giving(notes=[(x[groups], why) for x, why in notes])
        return part

    def _prepare_parts(self) -> None:
        _ = self.prior

    def _check_summary(self) -> None:
        if self._pools and self._state.given:
            raise InputError("this is one group of a pooled model; update or merge the whole")

    def _accept(self, summary: Any) -> Any:
        if self._pools and not summary.batch_shape and not self._state.given:
            raise InputError("prior='empirical' learns the prior from many groups; pass by=")
        return summary

    def _improper(self) -> Any:
        """An improper default's parameters, in an object that is never shown."""
        raise NotImplementedError

    def _needs(self, data: Any) -> Faults:
        """Where the data has not yet made the posterior of an improper default proper."""
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        return {"prior": EMPIRICAL if self._pools else self._prior, **self._known}

    def _described(self) -> dict[str, Any]:
        return {"prior": self._default_name, **super()._described()}

    def _faults(self) -> Faults:
        return self._needs(self.summary) if self._prior is None and not self._pools else []

    @quietly
    def _update(self, prior: Any, data: Any) -> Any:
        return prior.update(data, **self._known)

    def _predict(self, belief: Any) -> Any:
        return belief.predictive(**self._known)

    def _evidence(self, prior: Any, data: Any) -> Array:
        return prior.log_evidence(data, **self._known)

    @result
    def _unmasked(self) -> Any:
        return self._update(self._improper() if self.prior is None else self.prior, self.summary)

    @result
    def posterior(self) -> Any:
        """A distribution of the prior's type; before any data, the prior."""
        if self._pools:
            return self._pooled[1]
        if self._state.ledger is not None:
            return self._unmasked._where(self._answered())
        if self.prior is None:
            raise NotFittedError("the default prior is improper; fit some data, or pass prior=")
        return self.prior

    @result
    def predictive(self) -> Any:
        """The distribution of the next observation."""
        return self._predict(self.posterior)

    @property
    def _next(self) -> Any:
        return self.predictive

    @property
    def _stranger(self) -> Any:
        return None if self.prior is None else self._predict(self.prior)

    def _check_evidence(self) -> None:
        if self.prior is None:
            raise UndefinedError(
                "the default prior is improper, so there is no evidence; pass prior="
            )
        if self._state.faded:
            raise UndefinedError("discounted data has no evidence; fit again without discount=")

    def _log_bayes_factor(self, null: Array | float) -> Array:
        """prior(null) / posterior(null), by Bayes' rule: two evidences would cancel at large n."""
        self._check_evidence()
        after = self._unmasked if self._state.ledger else self.prior
        return self.prior.log_pdf(null) - after.log_pdf(null)

    @property
    def log_evidence(self) -> Array:
        """log p(data), for the observations in the order given; for each group, if any."""
        self._check_evidence()
        if self._state.ledger is None:
            return 0.0
        prior, data = self.prior, self.summary
        if data.batch_shape:
            blocks = data._blocks(_BLOCK_FLOATS)
            found = np.concatenate(run(lambda groups: self._evidence(prior, data[groups]), blocks))
        else:
            found = self._evidence(prior, data)
        return np.where(self._answered(), found, np.nan)[()]
