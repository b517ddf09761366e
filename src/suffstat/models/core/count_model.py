"""The models of counts, whose rows have trials or exposure and may be overdispersed."""

from typing import Any, ClassVar, Generic, Literal, TypeVar, cast

import numpy as np

from suffstat._types import Array
from suffstat.distributions.discrete import Discrete
from suffstat.distributions.distribution import chosen_marginal, quietly
from suffstat.errors import InputError
from suffstat.io.batch import Batch
from suffstat.models.core import dispersion as dispersions
from suffstat.models.core.conjugate import Borrowed, Conjugate
from suffstat.models.core.dispersion import Dispersion
from suffstat.models.core.family import Family, Prior
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import Formula
from suffstat.models.core.pooling.families import Pooled
from suffstat.models.core.state import result
from suffstat.runtime.arguments import single
from suffstat.runtime.threads import run, slices
from suffstat.summaries.events import Events
from suffstat.summaries.kernels.count_sums import sum_counts
from suffstat.summaries.names import TRIALS
from suffstat.summaries.trials import Trials

Tallies = TypeVar("Tallies", bound=Events | Trials)
Count = TypeVar("Count", bound=Discrete)
_POOLING_ROUNDS = 2


class CountFamily(Family[Prior, Tallies]):
    """Its prior is over one number, the rate or the probability."""

    null_rule: ClassVar[str]  # What that number can be.

    def marginal(self, belief: Any, parameter: str | None = None) -> Any:
        return chosen_marginal(parameter or str(self.unknown), {str(self.unknown): lambda: belief})

    def widened(self, count: Any, excess: Array) -> Any:
        """A predictive count, with `excess` times the textbook's variance added."""
        raise NotImplementedError


class CountModel(Conjugate[Prior, Count, Tallies], Generic[Prior, Count, Tallies]):
    family: CountFamily[Any, Tallies]

    def __init__(
        self,
        family: CountFamily[Any, Tallies],
        prior: Any,
        dispersion: float | Literal["auto"],
        missing: str,
    ) -> None:
        super().__init__(family, prior, missing)
        self._stated: float | None = None
        if not (isinstance(dispersion, str) and dispersion == "auto"):
            self._stated = single(dispersion, "dispersion (unless it is 'auto')")
            if self._stated < 1:
                raise InputError(f"dispersion must be 'auto', or 1 or more, not {dispersion!r}")

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""
        return super().settings | {"dispersion": self._stated or "auto"}

    def _described(self) -> dict[str, Any]:
        return {name: x for name, x in super()._described().items() if x != "auto"}

    @result
    def _dispersion(self) -> Dispersion | None:
        """None where the textbook holds for every group."""
        if self._stated is not None:
            return dispersions.fixed(self._stated, np.shape(self.n)) if self._stated > 1 else None
        if (borrowed := self._borrowed.dispersion) is not None:
            return (
                Dispersion(**{x: np.asarray(y) for x, y in borrowed.items()}) if borrowed else None
            )
        if self.keyed is None:
            return None
        return dispersions.estimate(self.summary.spread, self.observations.totals == TRIALS)

    @property
    def dispersion(self) -> Array:
        """The rows' variance over the textbook's; 1 where they agree with it. For each group."""
        found = self._dispersion
        return (1 + (np.zeros(np.shape(self.n)) if found is None else found.excess))[()]

    def _lent(self, groups: int | slice) -> Borrowed:
        found = self._dispersion
        return (
            super()._lent(groups)._replace(dispersion=found.at(groups)._asdict() if found else {})
        )

    @property
    def _evidence_data(self) -> Tallies:
        found = self._dispersion
        return (
            self.summary
            if found is None
            else cast(Tallies, self.summary.divided(1 + found.excess * found.doubt()))
        )

    def _pool(self) -> Pooled[Prior]:
        """A group's dispersion grows with its rate. Taken at the raw rate, it would make the groups
        that fell low look precise, so it is taken at the pooled one."""
        family, data, found = self.family, self.summary, self._dispersion
        assert family.pool is not None
        if found is None:
            return quietly(family.pool)(data)
        rows = found, data.spread, self.observations.totals == TRIALS
        rates = dispersions.rough_rates(*rows)
        for _ in range(_POOLING_ROUNDS if found.growing.any() else 1):
            pooled = quietly(family.pool)(data.divided(1 + dispersions.excess_at(*rows, rates)))
            rates = pooled.posterior.mean
        return pooled

    def _count(self, belief: Any, found: Dispersion | None, totals: Array | None) -> Count:
        """The count in a row of this size, or else in one trial or unit of exposure."""
        count = self.family.predictive(belief)
        count = count if totals is None else count.over(totals)
        if found is None:
            return count
        return quietly(self.family.widened)(
            count, found.row_excess(1.0 if totals is None else totals)
        )

    @result
    def predictive(self) -> Count:
        """The count in one further trial or unit of exposure."""
        return self._count(self.posterior, self._dispersion, None)

    def predictive_of(self, totals: Array) -> Count:
        """The count in a row of these `totals`: its trials, or its exposure."""
        return self._count(self.posterior, self._dispersion, totals)

    def _apply(self, formula: Formula, batch: Batch, groups: Array | None, new: bool) -> Array:
        role = self.observations.totals
        assert role is not None
        totals, belief, found = batch.roles.get(role), self.posterior, self._dispersion
        sum_counts(batch.values, totals, None, None, role.word)  # Refuses impossible rows.
        if new:  # A group never seen is taken to vary as the groups do on average.
            assert self.prior is not None
            belief, found = self.prior, found and found.average()
        if totals is None:
            count = self._count(belief, found, None) if new else self.predictive
            return self.observations.score(count, formula, batch, groups)
        scores = np.empty(batch.n_rows)

        def work(rows: slice) -> None:
            if groups is None:
                count = self._count(belief, found, totals[rows])
            else:
                at = groups[rows]
                count = self._count(belief[at], found and found.at(at), totals[rows])
            scores[rows] = count._map(formula, batch.values[rows, 0])

        run(work, slices(batch.n_rows, 1 << 14))
        return scores

    def _table_columns(self, level: float) -> TableColumns:
        return TableColumns(
            {**super()._table_columns(level).columns, "dispersion": self.dispersion}
        )

    def log_bayes_factor(self, null: float) -> Array:
        """The log evidence for this model over that for the fixed rate or probability `null`.

        It needs a proper prior, and allows for the rows' dispersion.
        """
        return self._log_bayes_factor(single(null, "null", self.family.null_rule))
