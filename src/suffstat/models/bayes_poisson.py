"""The rate at which events occur."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Missing, Notes
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.negative_binomial import NegativeBinomial
from suffstat.io.batch import Batch
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.count_model import CountFamily, CountModel
from suffstat.models.core.family import MORE_DATA
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import Observations
from suffstat.models.core.pooling import families as pooling
from suffstat.runtime.arguments import checked
from suffstat.summaries.events import Events
from suffstat.summaries.names import EXPOSURE


class EventCounts(Observations[Events]):
    kind = "number"
    summary_type = Events
    totals = EXPOSURE

    def summarise(self, batch: Batch) -> Events:
        return Events.gather(batch.values, batch.roles.get(EXPOSURE), batch.weights, batch.keys)


class UnknownRate(CountFamily[Gamma, Events]):
    prior_type = Gamma
    observations = EventCounts()
    unknown = "rate"
    default_name = "Jeffreys"
    null_rule = "positive and finite"

    def update(self, prior: Gamma | None, data: Events) -> Gamma:
        return (prior or Gamma.unchecked(shape=0.5, rate=0)).update_rate(data)

    def predictive(self, belief: Gamma) -> NegativeBinomial:
        return belief.predictive_count()

    def log_evidence(self, prior: Gamma, data: Events) -> Array:
        return prior.log_evidence_of_counts(data)

    def needs(self, data: Events) -> Notes:
        return [(data.exposure == 0, "no usable rows with any exposure" + MORE_DATA)]

    def pool(self, data: Events) -> pooling.Pooled[Gamma]:
        return pooling.pool_rates(data.events, data.exposure)

    def raw_estimate(self, data: Events) -> Array:
        return data.events / data.exposure

    def widened(self, count: NegativeBinomial, excess: Array) -> NegativeBinomial:
        """The row's rate is the group's times a factor of its own, so their variances compound."""
        within = np.where(count.mean > 0, excess / count.mean, 0.0)
        shape = count.shape / (1 + within * (1 + count.shape))
        return NegativeBinomial.unchecked(shape=shape, mean=count.mean)

    def table_columns(self, model: Conjugate[Gamma, Any, Events], level: float) -> TableColumns:
        low, high = model.predictive.interval(level)
        events, exposure = (
            (model.summary.events, model.summary.exposure) if model.keyed else (0.0, 0.0)
        )
        totals = {"events": events, "exposure": exposure}
        columns = {**super().table_columns(model, level).columns, **totals}
        return TableColumns(columns | {"predictive_lower": low, "predictive_upper": high})


class BayesPoisson(CountModel[Gamma, NegativeBinomial, Events]):
    """Counts x ~ Poisson(rate × exposure), where `exposure=` is 1 unless it is given.

    prior: a Gamma, or "empirical" to learn it from the groups. The default is Jeffreys', the
        improper Gamma(1/2, rate 0).
    dispersion: the rows' variance over a Poisson's. "auto" learns it from the rows, and 1 is the
        textbook model.
    missing: "skip" a row with a gap, or raise an "error".

    >>> BayesPoisson(Gamma(shape=2, rate=1)).fit([3, 5], exposure=[1, 3]).posterior
    Gamma(shape=10, rate=5)
    """

    def __init__(
        self,
        prior: Gamma | Literal["empirical"] | None = None,
        *,
        dispersion: float | Literal["auto"] = "auto",
        missing: Missing = "skip",
    ) -> None:
        super().__init__(UnknownRate(), prior, dispersion, missing)

    def predictive_for(self, *, exposure: ArrayLike) -> NegativeBinomial:
        """The number of events over so much further `exposure`."""
        return self.predictive_of(checked(exposure, "exposure", "finite and not negative"))
