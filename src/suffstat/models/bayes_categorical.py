"""The probabilities of several categories."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Column, Missing
from suffstat.distributions.categorical import Categorical, probabilities
from suffstat.distributions.dirichlet import Dirichlet
from suffstat.errors import InputError, NotFittedError, UndefinedError
from suffstat.keys.categories import declared, label_array
from suffstat.keys.pandas_labels import in_order
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.family import Family
from suffstat.models.core.learning import fit_counts
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import Labels
from suffstat.models.core.pooling import families as pooling
from suffstat.summaries.counts import Counts


class UnknownShares(Family[Dirichlet, Counts]):
    prior_type = Dirichlet
    unknown = None

    def pool(self, data: Counts) -> pooling.Pooled[Dirichlet]:
        if len(data.labels) < 2:
            raise UndefinedError("prior='empirical' needs two or more categories")
        return pooling.pool_shares(data.counts)

    def raw_columns(self, data: Counts) -> dict[str, Array]:
        return {"raw_mean": data.counts / data.n[..., None]}

    def table_columns(self, model: Conjugate[Dirichlet, Any, Counts], level: float) -> TableColumns:
        labels, shares = model.predictive.labels, model.posterior.marginals
        lower, upper = shares.interval(level) if len(labels) > 1 else (np.nan, np.nan)
        counts = model.summary.counts if model.keyed else 0.0
        columns = {"mean": shares.mean, "lower": lower, "upper": upper, "count": counts}
        return TableColumns(columns, {"category": labels})


class BayesCategorical(Conjugate[Dirichlet, Categorical, Counts]):
    """Labels of any kind, or their counts.

    prior: a Dirichlet, or "empirical" to learn it from the groups. The default is all ones.
    categories: all the possible labels. Without them, the categories are those seen so far, so
        there is no evidence, and the prior must have one concentration for them all.
    missing: "skip" a row with a gap, or raise an "error".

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
        prior = Dirichlet.unchecked(concentration=[1]) if prior is None else prior
        super().__init__(UnknownShares(), prior, missing)
        self._categories = None if categories is None else declared(categories)
        if self._categories:
            self._check_size(len(self._categories))

    @property
    def observations(self) -> Labels:
        """What one row holds."""
        return Labels(self._categories, self.keyed)

    def fit_counts(
        self, counts: Any, *, categories: Iterable[Any] | None = None, by: Column = None
    ) -> Self:
        """Start afresh from `counts`: a vector, a mapping of labels to counts, or a row a group.

        categories: the labels of the counts, if they bring none. by: the keys of the rows.
        """
        return fit_counts(self, counts, self._categories if categories is None else categories, by)

    @property
    def _size(self) -> int:
        """The number of categories that the prior is for, or 1 if it suits any."""
        return 1 if self.pools else len(self._prior.concentration)

    def _check_size(self, size: int) -> None:
        if self._size not in (1, size):
            raise InputError(f"the prior has {self._size} values, but there are {size} categories")

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""
        return super().settings | {"categories": self._categories}

    def _accept(self, summary: Counts) -> Counts:
        summary = super()._accept(summary)
        if self._size > 1 and not summary.closed:
            known = self.keyed and self.keyed.prototype
            if not known:
                raise InputError(
                    "a prior with a value for each category needs them in order: pass categories="
                )
            summary = summary.over(known.labels, closed=True)
        self._check_size(len(summary.labels))
        return summary

    @property
    def _labels(self) -> tuple[Any, ...]:
        if self.keyed:
            return tuple(self.summary.labels)
        if self._categories is None and self._size == 1:
            raise NotFittedError("there are no categories yet; fit some data, or pass categories=")
        return self._categories or tuple(range(1, self._size + 1))

    @property
    def categories(self) -> Array:
        """The labels, in the order of the posterior's concentrations."""
        return label_array(self._labels)

    def _stated_prior(self) -> Dirichlet:
        if self.keyed is None and self._categories is None:
            return Dirichlet.unchecked(**self._prior.parameters)
        if not self._labels:
            raise UndefinedError("no usable rows have been seen, so there are no categories")
        return Dirichlet.unchecked(
            concentration=np.broadcast_to(self._prior.concentration, len(self._labels))
        )

    def _predict(self, belief: Dirichlet) -> Categorical:
        return Categorical.unchecked(prob=belief.predictive().prob, categories=self._labels)

    def _proper_prior(self) -> Dirichlet:
        if not self.observations.closed:
            raise UndefinedError(
                "the evidence depends on which labels are possible; pass categories="
            )
        return super()._proper_prior()

    def log_bayes_factor(self, null: ArrayLike | Mapping[Any, float] | Literal["uniform"]) -> Array:
        """The log evidence for this model over that for fixed probabilities.

        `null` is "uniform", a vector in the order of `categories`, or a mapping from labels.
        """
        size = len(self._labels)
        null = in_order(null, self._labels, "null")
        if isinstance(null, Mapping):
            null = Counts.from_counts(null, self._labels).counts
        prob = probabilities(
            np.full(size, 1 / size) if isinstance(null, str) and null == "uniform" else null, "null"
        )
        if prob.shape != (size,) or not prob.all():
            raise InputError(f"null must give each of the {size} categories a probability above 0")
        return self._log_bayes_factor(prob)
