"""The probability of a success."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.beta import Beta
from suffstat.distributions.beta_binomial import BetaBinomial
from suffstat.io.batches import Batch
from suffstat.models.core.counted import CountModel
from suffstat.models.core.model import Backend, Missing
from suffstat.models.core.pooling import families as pooling
from suffstat.runtime.arguments import checked, single
from suffstat.runtime.gaps import Gaps
from suffstat.summaries.counts import Counts
from suffstat.summaries.kernels.count_sums import COUNT, MISSING, REST, sum_counts

_OUTCOMES = (0, 1)


class BayesBernoulli(CountModel):
    """Booleans or 0 and 1, or successes out of `trials=`. The default prior is Beta(1, 1).

    `n` counts trials, so totals and single rows give the same model.

    >>> BayesBernoulli().fit([7], trials=[10]).posterior
    Beta(alpha=8, beta=4)
    """

    _kind = "truth"
    _summary_type = Counts
    _totals_word = "trials"
    _table_floats = 1 << 22  # The more groups go together, the more of their intervals are alike.

    def __init__(
        self, prior: Beta | Literal["empirical"] | None = None, *, missing: Missing = "skip"
    ) -> None:
        super().__init__(Beta.unchecked(alpha=1, beta=1) if prior is None else prior, Beta, missing)

    def fit(
        self,
        data: Any,
        *,
        trials: Any = None,
        columns: Any = None,
        by: Any = None,
        weights: Any = None,
    ) -> Self:
        """Start afresh. `trials` is a column's name, an array, or one number for every row."""
        return self._fit(data, self._learning(columns, by, weights, trials, afresh=True))

    def partial_fit(
        self,
        data: Any,
        *,
        trials: Any = None,
        columns: Any = None,
        by: Any = None,
        weights: Any = None,
        discount: float = 1.0,
    ) -> Self:
        """Add rows. A `discount` below 1 first fades the older data of the groups among them."""
        return self._add(data, self._learning(columns, by, weights, trials, afresh=False), discount)

    def log_pdf(
        self, data: Any, *, trials: Any = None, columns: Any = None, by: Any = None
    ) -> Array:
        """The log probability of each row's count, given its trials."""
        return self._evaluate("_log_pdf", data, self._asking(columns, by, trials))

    def tail_probability(
        self, data: Any, *, trials: Any = None, columns: Any = None, by: Any = None
    ) -> Array:
        """Twice the smaller of P(X ≤ x) and P(X ≥ x), at most 1."""
        return self._evaluate("_tail", data, self._asking(columns, by, trials))

    def score_table(
        self,
        data: Any,
        *,
        trials: Any = None,
        columns: Any = None,
        by: Any = None,
        backend: Backend = "polars",
    ) -> Any:
        return self._score_table(data, self._asking(columns, by, trials), backend)

    def predictive_for(self, *, trials: ArrayLike) -> BetaBinomial:
        """The number of successes in so many further trials."""
        predictive: BetaBinomial = self.predictive
        return predictive.over(checked(trials, "trials", "a whole number of 0 or more"))

    def _summarise(self, batch: Batch, gaps: Gaps) -> Counts:
        sums = sum_counts(batch.values, batch.totals, batch.weights, batch.keys, "trials")
        state = np.take(sums, [MISSING, REST, COUNT], axis=1)
        return Counts(state[0] if batch.keys is None else state, _OUTCOMES, closed=True)

    def _accept(self, summary: Counts) -> Counts:
        super()._accept(summary)
        return summary.over(_OUTCOMES, closed=True)

    def _pool(self, data: Counts) -> pooling.Pooled[Beta]:
        prior, posterior, notes = pooling.pool_shares(data.counts)
        return pooling.Pooled(prior.marginal(1), posterior.marginal(1), notes)

    def log_bayes_factor(self, null: float) -> Array:
        """The log evidence for this model over that for the fixed probability `null`."""
        return self._log_bayes_factor(single(null, "null", "strictly between 0 and 1"))

    def _columns(self, level: float) -> tuple[dict[str, Any], dict[str, Array]]:
        lower, upper = self.posterior.interval(level)
        successes = self.summary.counts[..., 1] if self._state.ledger else 0.0
        return {}, {
            "mean": self.posterior.mean,
            "lower": lower,
            "upper": upper,
            "successes": successes,
        }
