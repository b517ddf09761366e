"""The probability of a success."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Missing
from suffstat.distributions.beta import Beta
from suffstat.distributions.beta_binomial import BetaBinomial
from suffstat.io.batch import Batch
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.count_model import CountFamily, CountModel
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import Observations
from suffstat.models.core.pooling import families as pooling
from suffstat.runtime.arguments import checked
from suffstat.summaries.counts import Counts
from suffstat.summaries.names import TRIALS
from suffstat.summaries.summary import Summary
from suffstat.summaries.trials import Trials

_MOST_CORRELATION = 0.9  # Of two trials in a row. At 1, a row that is mixed would be impossible.


class Successes(Observations[Trials]):
    kind = "truth"
    summary_type = Trials
    totals = TRIALS

    def summarise(self, batch: Batch) -> Trials:
        return Trials.gather(batch.values, batch.roles.get(TRIALS), batch.weights, batch.keys)

    def accept(self, summary: Summary) -> Trials:
        return (
            Trials.from_counts(summary) if isinstance(summary, Counts) else super().accept(summary)
        )


class UnknownProbability(CountFamily[Beta, Trials]):
    prior_type = Beta
    observations = Successes()
    unknown = "probability"
    null_rule = "strictly between 0 and 1"

    def pool(self, data: Trials) -> pooling.Pooled[Beta]:
        prior, posterior, notes = pooling.pool_shares(data.counts)
        return pooling.Pooled(prior.marginal(1), posterior.marginal(1), notes)

    def raw_estimate(self, data: Trials) -> Array:
        return data.counts[..., 1] / data.n

    def widened(self, count: BetaBinomial, excess: Array) -> BetaBinomial:
        """n trials of correlation ρ = 1 / (α + β + 1) have 1 + (n − 1)ρ times the variance."""
        size = count.alpha + count.beta
        within = np.where(
            count.trials > 1, np.minimum(excess / (count.trials - 1), _MOST_CORRELATION), 0.0
        )
        kept = (1 - within) / (1 + size * within)
        return BetaBinomial.unchecked(
            trials=count.trials, alpha=count.alpha * kept, beta=count.beta * kept
        )

    def table_columns(self, model: Conjugate[Beta, Any, Trials], level: float) -> TableColumns:
        successes = model.summary.counts[..., 1] if model.keyed else 0.0
        return TableColumns({**super().table_columns(model, level).columns, "successes": successes})


class BayesBernoulli(CountModel[Beta, BetaBinomial, Trials]):
    """Booleans or 0 and 1, or successes out of `trials=`. `n` counts trials.

    prior: a Beta, or "empirical" to learn it from the groups. The default is Beta(1, 1).
    dispersion: the variance of rows of several trials, over a binomial's. "auto" learns it from the
        rows, and 1 is the textbook model.
    missing: "skip" a row with a gap, or raise an "error".

    >>> BayesBernoulli().fit([7], trials=[10]).posterior
    Beta(alpha=8, beta=4)
    """

    _table_floats = 3 << 22  # The more groups go together, the more of their intervals are alike.

    def __init__(
        self,
        prior: Beta | Literal["empirical"] | None = None,
        *,
        dispersion: float | Literal["auto"] = "auto",
        missing: Missing = "skip",
    ) -> None:
        prior = Beta.unchecked(alpha=1, beta=1) if prior is None else prior
        super().__init__(UnknownProbability(), prior, dispersion, missing)

    def predictive_for(self, *, trials: ArrayLike) -> BetaBinomial:
        """The number of successes in so many further `trials`."""
        return self.predictive_of(checked(trials, "trials", "a whole number of 0 or more"))
