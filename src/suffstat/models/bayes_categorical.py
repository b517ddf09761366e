"""The probabilities of several categories."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.distributions.categorical import Categorical, probabilities
from suffstat.distributions.dirichlet import Dirichlet
from suffstat.errors import InputError, NotFittedError, UndefinedError
from suffstat.keys.categories import declared, label_array
from suffstat.keys.pandas_labels import in_order
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.labelled import LabelModel
from suffstat.models.core.model import Missing
from suffstat.models.core.pooling import families as pooling
from suffstat.summaries.counts import Counts


class BayesCategorical(LabelModel, Conjugate):
    """Labels of any kind, or their counts. The default prior is Dirichlet(1, ..., 1).

    categories: all the possible labels. Without them, the categories are those seen so far, so
        there is no evidence, and the prior must have one concentration for them all.

    >>> BayesCategorical(categories=["a", "b", "c"]).fit(["c", "a", "c"]).posterior
    Dirichlet(concentration=[2, 1, 3])
    """

    def __init__(
        self,
        prior: Dirichlet | Literal["empirical"] | None = None,
        categories: Iterable[Any] | None = None,
        *,
        missing: Missing = "skip",
    ) -> None:
        super().__init__(
            Dirichlet.unchecked(concentration=[1]) if prior is None else prior, Dirichlet, missing
        )
        self._categories = None if categories is None else declared(categories)
        if self._categories:
            self._check_size(len(self._categories))

    @property
    def _declared(self) -> tuple[Any, ...] | None:
        return self._categories

    @property
    def _size(self) -> int:
        """The number of categories that the prior is for, or 1 if it suits any."""
        return 1 if self._pools else len(self._prior.concentration)

    def _check_size(self, size: int) -> None:
        if self._size not in (1, size):
            raise InputError(f"the prior has {self._size} values, but there are {size} categories")

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"categories": self._categories}

    def _accept(self, summary: Counts) -> Counts:
        summary = super()._accept(Conjugate._accept(self, summary))
        if self._size > 1 and not summary.closed:
            known = self._state.ledger and self._state.ledger.first.summary
            if not known:
                raise InputError(
                    "a prior with a value for each category needs them in order: pass categories="
                )
            summary = summary.over(known.labels, closed=True)
        self._check_size(len(summary.labels))
        return summary

    @property
    def labels(self) -> tuple[Any, ...]:
        if self._state.ledger:
            return tuple(self.summary.labels)
        if self._categories is None and self._size == 1:
            raise NotFittedError("there are no categories yet; fit some data, or pass categories=")
        return self._categories or tuple(range(1, self._size + 1))

    @property
    def categories(self) -> Array:
        """The labels, in the order of the posterior's concentrations."""
        return label_array(self.labels)

    def _stated_prior(self) -> Dirichlet:
        if self._state.ledger is None and self._categories is None:
            return Dirichlet.unchecked(**self._prior.parameters)
        if not self.labels:
            raise UndefinedError("no usable rows have been seen, so there are no categories")
        return Dirichlet.unchecked(
            concentration=np.broadcast_to(self._prior.concentration, len(self.labels))
        )

    def _predict(self, belief: Dirichlet) -> Categorical:
        return Categorical.unchecked(prob=belief.predictive().prob, categories=self.labels)

    def _pool(self, data: Counts) -> pooling.Pooled[Dirichlet]:
        if len(data.labels) < 2:
            raise UndefinedError("prior='empirical' needs two or more categories")
        return pooling.pool_shares(data.counts)

    def _check_evidence(self) -> None:
        if not self._is_closed:
            raise UndefinedError(
                "the evidence depends on which labels are possible; pass categories="
            )
        super()._check_evidence()

    def log_bayes_factor(self, null: ArrayLike | Mapping[Any, float] | Literal["uniform"]) -> Array:
        """The log evidence for this model over that for fixed probabilities.

        `null` is "uniform", a vector in the order of `categories`, or a mapping from labels.
        """
        size = len(self.labels)
        null = in_order(null, self.labels, "null")
        if isinstance(null, Mapping):
            null = Counts.from_counts(null, self.labels).counts
        prob = probabilities(
            np.full(size, 1 / size) if isinstance(null, str) and null == "uniform" else null, "null"
        )
        if prob.shape != (size,) or not prob.all():
            raise InputError(f"null must give each of the {size} categories a probability above 0")
        return self._log_bayes_factor(prob)

    def _columns(self, level: float) -> tuple[dict[str, Any], dict[str, Array]]:
        labels, shares = self.labels, self.posterior.marginals
        lower, upper = shares.interval(level) if len(labels) > 1 else (np.nan, np.nan)
        counts = self.summary.counts if self._state.ledger else 0.0
        return {"category": labels}, {
            "mean": shares.mean,
            "lower": lower,
            "upper": upper,
            "count": counts,
        }
