"""The rate at which events occur."""

from typing import Any, Literal, Self

from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.gamma import Gamma
from suffstat.distributions.negative_binomial import NegativeBinomial
from suffstat.io.batches import Batch
from suffstat.models.core.counted import CountModel
from suffstat.models.core.model import Backend, Faults, Missing
from suffstat.models.core.pooling import families as pooling
from suffstat.runtime.arguments import checked, single
from suffstat.runtime.gaps import Gaps
from suffstat.summaries.events import Events


class BayesPoisson(CountModel):
    """Counts x ~ Poisson(rate × exposure). The default prior is the improper Gamma(1/2, rate 0).

    >>> BayesPoisson(Gamma(shape=2, rate=1)).fit([3, 5], exposure=[1, 3]).posterior
    Gamma(shape=10, rate=5)
    """

    _kind = "number"
    _summary_type = Events
    _totals_word = "exposure"
    _default_name = "Jeffreys"

    def __init__(
        self, prior: Gamma | Literal["empirical"] | None = None, *, missing: Missing = "skip"
    ) -> None:
        super().__init__(prior, Gamma, missing)

    def fit(
        self,
        data: Any,
        *,
        exposure: Any = None,
        columns: Any = None,
        by: Any = None,
        weights: Any = None,
    ) -> Self:
        """Start afresh. `exposure` is a column's name, an array, or one number for every row."""
        return self._fit(data, self._learning(columns, by, weights, exposure, afresh=True))

    def partial_fit(
        self,
        data: Any,
        *,
        exposure: Any = None,
        columns: Any = None,
        by: Any = None,
        weights: Any = None,
        discount: float = 1.0,
    ) -> Self:
        """Add rows. A `discount` below 1 first fades the older data of the groups among them."""
        return self._add(
            data, self._learning(columns, by, weights, exposure, afresh=False), discount
        )

    def log_pdf(
        self, data: Any, *, exposure: Any = None, columns: Any = None, by: Any = None
    ) -> Array:
        """The log probability of each row's count, given its exposure."""
        return self._evaluate("_log_pdf", data, self._asking(columns, by, exposure))

    def tail_probability(
        self, data: Any, *, exposure: Any = None, columns: Any = None, by: Any = None
    ) -> Array:
        """Twice the smaller of P(X ≤ x) and P(X ≥ x), at most 1."""
        return self._evaluate("_tail", data, self._asking(columns, by, exposure))

    def score_table(
        self,
        data: Any,
        *,
        exposure: Any = None,
        columns: Any = None,
        by: Any = None,
        backend: Backend = "polars",
    ) -> Any:
        return self._score_table(data, self._asking(columns, by, exposure), backend)

    def predictive_for(self, *, exposure: ArrayLike) -> NegativeBinomial:
        """The number of events over so much further exposure, all at one unknown rate."""
        predictive: NegativeBinomial = self.predictive
        return predictive.over(checked(exposure, "exposure", "finite and not negative"))

    def _summarise(self, batch: Batch, gaps: Gaps) -> Events:
        return Events.gather(batch.values, batch.totals, batch.weights, batch.keys)

    def log_bayes_factor(self, null: float) -> Array:
        """The log evidence for this model, with a proper prior, over that for the rate `null`."""
        return self._log_bayes_factor(single(null, "null", "positive and finite"))

    def _pool(self, data: Events) -> pooling.Pooled[Gamma]:
        return pooling.pool_rates(data.events, data.exposure)

    def _improper(self) -> Gamma:
        return Gamma.unchecked(shape=0.5, rate=0)

    def _needs(self, data: Events) -> Faults:
        return [(data.exposure == 0, "no usable rows with any exposure; add data, or pass prior=")]

    def _update(self, prior: Gamma, data: Events) -> Gamma:
        return prior.update_rate(data)

    def _predict(self, belief: Gamma) -> NegativeBinomial:
        return belief.predictive_count()

    def _evidence(self, prior: Gamma, data: Events) -> Array:
        return prior.log_evidence_of_counts(data)

    def _columns(self, level: float) -> tuple[dict[str, Any], dict[str, Array]]:
        lower, upper = self.posterior.interval(level)
        low, high = self.predictive.interval(level)
        data = self.summary if self._state.ledger else None
        totals = {name: getattr(data, name, 0.0) for name in ("events", "exposure")}
        columns = {"mean": self.posterior.mean, "lower": lower, "upper": upper, **totals}
        return {}, columns | {"predictive_lower": low, "predictive_upper": high}
