"""Bayesian learning with a conjugate prior: what is the same for every family."""

from typing import Any, Generic, NamedTuple, Self

import numpy as np

from suffstat._types import Array, Notes
from suffstat.distributions.distribution import quietly
from suffstat.errors import InputError, NotFittedError, UndefinedError
from suffstat.io.batch import Batch
from suffstat.models.core.density_model import DensityModel
from suffstat.models.core.family import Family, Predictive, Prior
from suffstat.models.core.learning import check_missing
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import Formula, Observations, log_density, tail_area
from suffstat.models.core.pooling.families import Pooled
from suffstat.models.core.state import result
from suffstat.runtime.threads import run
from suffstat.summaries.keyed import S

EMPIRICAL = "empirical"
_BLOCK_FLOATS = 1 << 17


class Borrowed(NamedTuple):
    """What some groups, taken out of a model, had learned from the others, as parameters."""

    prior: dict[str, Any] | None = None
    posterior: dict[str, Any] | None = None
    notes: Any = ()
    dispersion: dict[str, Any] | None = None


class Conjugate(DensityModel[S], Generic[Prior, Predictive, S]):
    """A `family` and a `prior`: one of its type, "empirical", or None for its improper default."""

    parameters_type = Borrowed

    def __init__(self, family: Family[Any, S], prior: Any, missing: str = "skip") -> None:
        self.family, self.missing = family, missing
        check_missing(self)
        self.pools = isinstance(prior, str) and prior == EMPIRICAL and family.pool is not None
        self._prior: Any = None if self.pools else prior
        if self._prior is not None and not isinstance(prior, family.prior_type):
            case = f" with a known {' and '.join(family.known)}" if family.known else ""
            raise InputError(
                f"a {type(self).__name__}{case} takes a {family.prior_type.__name__} prior, "
                f"not {prior!r}{family.prior_hint}"
            )
        if self._prior is not None and prior.batch_shape:
            raise InputError(
                f"the prior must be one distribution, not a batch of {prior.batch_shape}"
            )

    @property
    def observations(self) -> Observations[S]:
        """What one row holds."""
        return self.family.observations

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""
        return {"prior": EMPIRICAL if self.pools else self._prior, **self.family.known}

    def _described(self) -> dict[str, Any]:
        return {"prior": self.family.default_name, **super()._described()}

    @property
    def _borrowed(self) -> Borrowed:
        return self._state.parameters or Borrowed()

    def _accept(self, summary: S) -> S:
        if self.pools and not summary.batch_shape and not self._borrowed.prior:
            raise InputError("prior='empirical' learns the prior from many groups; pass by=")
        return summary

    def _check_addable(self, merging: bool) -> None:
        if self._borrowed.prior:
            raise InputError("this is one group of a pooled model; update or merge the whole")

    def _pool(self) -> Pooled[Prior]:
        assert self.family.pool is not None
        return quietly(self.family.pool)(self.summary)

    @result
    def _pooled(self) -> Pooled[Any]:
        prior, posterior, notes, _ = self._borrowed
        if prior is None or posterior is None:
            return self._pool()
        kind = self.family.prior_type
        return Pooled(kind.unchecked(**prior), kind.unchecked(**posterior), list(notes))

    def _lent(self, groups: int | slice) -> Borrowed:
        """What these groups take with them."""
        if not self.pools:
            return Borrowed()
        prior, posterior, notes = self._pooled
        kept = [(where[groups], why) for where, why in notes if isinstance(groups, slice)]
        return Borrowed(prior.parameters, posterior[groups].parameters, kept)

    def _part(self, groups: int | slice) -> Self:
        part = super()._part(groups)
        part._state = part._state.having(self._lent(groups))
        return part

    def _stated_prior(self) -> Prior | None:
        return self._prior

    @result
    def prior(self) -> Prior | None:
        """The prior; None stands for an improper default. If empirical, the one found."""
        return self._pooled.prior if self.pools else self._stated_prior()

    def undefined(self) -> Notes:
        """The groups that have no answer, and why."""
        return self.family.needs(self.summary) if self._prior is None and not self.pools else []

    def _remarks(self) -> Notes:
        return self._pooled.notes if self.pools else []

    @property
    def _evidence_data(self) -> S:
        """The summary as the posterior weighs it."""
        return self.summary

    @result
    def _updated(self) -> Prior:
        """The posterior, also for the groups where it is not proper."""
        if self.pools:
            return self._pooled.posterior
        return quietly(self.family.update)(self.prior, self._evidence_data)

    @result
    def posterior(self) -> Prior:
        """A distribution of the prior's type; before any data, the prior."""
        if self.keyed is not None or self.pools:
            return self._updated._where(self.answered())
        if self.prior is None:
            raise NotFittedError("the default prior is improper; fit some data, or pass prior=")
        return self.prior

    def _predict(self, belief: Any) -> Any:
        return self.family.predictive(belief)

    @result
    def predictive(self) -> Predictive:
        """The distribution of the next observation."""
        return self._predict(self.posterior)

    @property
    def next_row(self) -> Predictive:
        """The same as `predictive`."""
        return self.predictive

    @result
    def _new_group(self) -> Any:
        return None if self.prior is None else self._predict(self.prior)

    @result
    def _constants(self) -> Array | None:
        lacks_spread = self.keyed is not None and self._prior is None and not self.pools
        constants = self.family.constant(self.summary) if lacks_spread else None
        return None if constants is None or np.isnan(constants).all() else constants

    def _scores(self, formula: Formula, batch: Batch, groups: Array | None) -> Array:
        """Rows that never varied give no density. As their spread goes to 0, though, the tail of
        any other value goes to 0 too, so a flat sensor that moves is still flagged."""
        if formula is log_density or self._constants is None:
            return super()._scores(formula, batch, groups)
        x, constants = batch.values[:, 0], self._constants
        if groups is not None:
            constants = np.where(groups >= 0, constants[groups], np.nan)
        if formula is tail_area:
            flat = np.where(np.isnan(x), np.nan, x == constants)
        else:  # The expected value, and both ends of its range.
            flat = np.broadcast_to(constants, x.shape)
        if groups is None:
            return flat
        return np.where(np.isnan(constants), super()._scores(formula, batch, groups), flat)

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Notes]:
        if self._constants is None or self.groups_of(batch) is not None:
            return super()._score_columns(batch)
        tails = self._scores(tail_area, batch, None)
        notes = [(lacking & ~np.isnan(tails), reason) for lacking, reason in self.undefined()]
        return {"log_pdf": np.nan * tails, "tail_probability": tails}, notes

    def _table_columns(self, level: float) -> TableColumns:
        table = self.family.table_columns(self, level)
        if not self.pools:
            return table
        return table._replace(
            columns=quietly(self.family.raw_columns)(self.summary) | dict(table.columns)
        )

    def _proper_prior(self) -> Any:
        """The prior, if it and the data have an evidence."""
        if self.prior is None:
            raise UndefinedError(
                "the default prior is improper, so there is no evidence; pass prior="
            )
        if self.keyed is not None and self.summary.is_discounted:
            raise UndefinedError("discounted data has no evidence; fit again without discount=")
        return self.prior

    def _log_bayes_factor(self, null: Array | float) -> Array:
        """prior(null) / posterior(null), by Bayes' rule: two evidences would cancel at large n."""
        prior = self._proper_prior()
        if self.keyed is None:
            return prior.log_pdf(null) * 0
        after: Any = quietly(self.family.update)(prior, self._evidence_data)
        return prior.log_pdf(null) - after.log_pdf(null)

    @property
    def log_evidence(self) -> Array:
        """log p(data), for the observations in the order given; for each group, if any."""
        prior = self._proper_prior()
        if self.keyed is None:
            return np.zeros(())[()]
        data, evidence = self.summary, self.family.log_evidence
        if data.batch_shape:
            blocks = data.blocks(_BLOCK_FLOATS)
            found = np.concatenate(run(lambda groups: evidence(prior, data[groups]), blocks))
        else:
            found = evidence(prior, data)
        return np.where(self.answered(), found, np.nan)[()]
