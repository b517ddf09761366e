"""The public model."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Column, Data, Missing, Notes
from suffstat.distributions.normal_mixture import Covariance, NormalMixture
from suffstat.errors import InputError, UndefinedError, listing
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.keys.pandas_labels import is_pandas
from suffstat.linalg.affine import Affine
from suffstat.linalg.cholesky import diagonal
from suffstat.models.core import learning
from suffstat.models.core.estimator import Transformer
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import check_width
from suffstat.models.core.partition import Partition
from suffstat.models.core.state import BLANK, State, result
from suffstat.models.gaussian_classifier.class_covariances import Estimate, Shrinkage, estimated
from suffstat.models.gaussian_classifier.labelled_rows import (
    CLASS,
    ByClass,
    ClassMoments,
    LabelledRows,
    as_classes,
    hits,
)
from suffstat.models.gaussian_classifier.spellings import Classes, Spellings, has_texts, texts_in
from suffstat.runtime.arguments import positive, single
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import refuse_infinite
from suffstat.summaries.column_moments import ColumnMoments
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import NO_NAMES, WEIGHTS, Name, Names


class GaussianClassifier(Partition[Any], Transformer[Any]):
    """A Gaussian for each class, and Bayes' rule. No result depends on the columns' units.

    covariance: "shared" is LDA, "full" is QDA, and "diagonal" is naive Bayes.
    shrinkage: the share, from 0 to 1, by which to pull the correlations toward 0, or "oas" to
        choose it. None is the textbook's estimate, steadied only if the rows are too few for it.
    priors: the classes' probabilities in the order of `classes_`, or "equal"; None is their shares.
    missing: "skip" a row with a gap in a fit, or raise an "error".

    >>> model = GaussianClassifier().fit([[1], [2], [3], [7], [8], [9]], list("aaabbb"))
    >>> model.predict([[0], [6]]).tolist(), model.mahalanobis([[0]]).round(6).tolist()
    (['a', 'b'], [[2.0, 8.0]])
    """

    has_target, parameters_type = True, Spellings
    _table_floats = sys.maxsize  # A class's results depend on the others, so there are no blocks.

    def __init__(
        self,
        covariance: Covariance = "shared",
        shrinkage: Shrinkage = None,
        *,
        priors: ArrayLike | Literal["equal"] | None = None,
        missing: Missing = "skip",
    ) -> None:
        self.covariance, self.shrinkage, self.priors = covariance, shrinkage, priors
        self.missing = missing

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""
        return {"covariance": self.covariance, "shrinkage": self.shrinkage, "priors": self.priors}

    @property
    def _is_diagonal(self) -> bool:
        return isinstance(self.covariance, str) and self.covariance == "diagonal"

    @property
    def observations(self) -> LabelledRows:
        """What one row holds."""
        summary_type = ColumnMoments if self._is_diagonal else Moments
        return LabelledRows(summary_type, self.missing == "error")

    def _assumptions(self) -> dict[str, Any]:
        return {"whether covariance is 'diagonal'": self._is_diagonal}

    def _accept(self, summary: ClassMoments) -> ClassMoments:
        self._check_covariance()
        if self.shrinkage is not None and self.shrinkage != "oas":
            single(self.shrinkage, "shrinkage (unless it is 'oas')", "between 0 and 1")
        if self.priors is not None and not (
            isinstance(self.priors, str) and self.priors == "equal"
        ):
            if is_pandas(self.priors) or isinstance(self.priors, dict):
                raise InputError("priors must be a plain list, in the sorted order of the classes")
            shares = positive(self.priors, "priors (unless it is 'equal')", ndim=1)
            if abs(shares.sum() - 1) > 1e-6:
                raise InputError(f"priors must add up to 1, not {shares.sum():g}")
        if not summary.batch_shape:
            raise InputError("a classifier needs a summary with a group for each class")
        return summary

    def set_params(self, **params: Any) -> Self:
        """Change the settings in `params`. A change to or from "diagonal" needs a new fit."""
        before = self._is_diagonal
        super().set_params(**params)
        if self._is_diagonal != before:
            self._state = BLANK
        return self

    # Learning.

    def _labelled(self, y: Column, columns: Column, weights: Column, known: Names) -> Request:
        given = {CLASS: as_classes(y), WEIGHTS: weights}
        roles = {role: value for role, value in given.items() if value is not None}
        return self._to_learn(columns, roles)._replace(known=known)

    def fit(  # type: ignore[override]
        self, data: Data, y: Column = None, *, columns: Column = None, weights: Column = None
    ) -> Self:
        """Start afresh from the rows (n, d) of `data`, in one pass.

        y: the rows' classes, as a column's name or an array.
        columns: the names of the values. weights: frequencies, as a name or an array.
        """
        self._fit(ByClass(data, self._labelled(y, columns, weights, NO_NAMES)))
        return self._note_labels(data, y)

    def partial_fit(  # type: ignore[override]
        self,
        data: Data,
        y: Column = None,
        classes: Any = None,
        *,
        columns: Column = None,
        weights: Column = None,
        discount: float = 1.0,
        again: bool = False,
    ) -> Self:
        """Add the rows of `data`. The result is that of one fit on them all.

        y, columns, weights: as in `fit`.
        classes: ignored, since a new class may come at any time; scikit-learn passes it.
        discount: below 1, first fade the older data of the classes in `data` by this factor.
        again: take a file even if the model has already taken it in.
        """
        self._check_names(data)
        self._add(data, self._labelled(y, columns, weights, self.names), discount, again)
        return self._note_labels(data, y)

    @property
    def _spellings(self) -> Spellings:
        return self._state.parameters or Spellings([])

    def _note_labels(self, data: Data, y: Column) -> Self:
        if self.keyed and has_texts(self.keyed.unsorted[1]):
            texts = texts_in(data, y, self.names.roles.get(CLASS, ()))
            self._state = self._state.having(self._spellings.including(texts))
        return self._note_caller(data, None if isinstance(y, str) else y)

    def merge(self, other: Self, *, again: bool = False) -> Self:
        """A new model of the rows of this one and `other`. `again` is as in `partial_fit`."""
        model = super().merge(other, again=again)
        both = self._spellings.including(other._spellings.texts)
        return model._with(model._state.having(both if both.texts else None))

    def _add_source(self, source: Source, fade: float) -> Self:
        if (newer := learning.summary_of(self, ByClass.of(source))) is not None:
            if self.keyed:
                check_width(type(self).__name__, newer.prototype.dim, self.keyed.prototype.dim)
            self._state = State(learning.added(self, newer, fade), self._state.parameters)
        return self

    def rollup(self, by: Name | Sequence[Name] = ()) -> NoReturn:
        """Refused, whatever `by` is: the groups are the classes."""
        raise InputError("a classifier's groups are its classes, and cannot be rolled up")

    def _part(self, groups: int | slice) -> NoReturn:
        raise InputError("a class by itself is no classifier; for its model, use Gaussian with by=")

    # Results.

    @result
    def _classes(self) -> Classes:
        return self._spellings.classes(self._fitted.keys, self.summary.n)

    @result
    def classes_(self) -> Array:
        """The labels, sorted. They are the order of every result's axis of classes."""
        return frozen(self._classes.labels.to_numpy())

    @property
    def class_keys(self) -> Any:
        """The rows of `group_keys` that are `classes_`, in that order."""
        return self._classes.keys

    def _class_weights(self, counts: Array) -> Array:
        if self.priors is None:
            return counts / counts.sum()
        shares = np.ones(len(counts)) if isinstance(self.priors, str) else np.array(self.priors)
        if shares.shape != counts.shape:
            known = listing(self.classes_.tolist())
            raise InputError(f"priors has {len(shares)} values, but the classes are {known}")
        return shares / shares.sum()

    @result
    def _estimate(self) -> tuple[NormalMixture, Estimate]:
        learning.check_missing(self)
        data = self._accept(self.summary)[self._classes.groups]
        if len(counts := data.n) == 0:
            raise UndefinedError("no usable rows have been seen")
        shares, first = counts / counts.sum(), data.mean[0]
        centre = first + shares @ data.mean_minus(first)  # Exact for a constant column.
        offsets, worth = data.mean_minus(centre), data.effective()[0]
        scatters = worth.scatter if isinstance(worth, Moments) else worth.squares
        squares = diagonal(scatters) if isinstance(worth, Moments) else scatters
        overall = shares @ (squares / worth.n[:, None] + offsets**2)
        if not overall.any():
            raise UndefinedError("every column is constant, as with 1 sample; add rows")
        found = estimated(self.covariance, scatters, worth.n, overall, self.shrinkage)
        return NormalMixture(self._class_weights(counts), centre, offsets, found.covariances), found

    @property
    def distribution(self) -> NormalMixture:
        """The classes' Gaussians, with their weights."""
        return self._estimate[0]

    @result
    def _discriminants(self) -> tuple[Affine, Array]:
        axes, variances = self.distribution.discriminants()
        return Affine(
            axes.T, self.distribution.centre, -self.weights_ @ self.distribution.offsets @ axes
        ), variances

    @property
    def scalings_(self) -> Array:
        """Fisher's discriminants (d, r), r < k. Each has variance 1 within the classes."""
        return frozen(self._discriminants[0].matrix.T)

    @property
    def n_components_(self) -> int:
        """The number of discriminants, r."""
        return len(self._discriminants[1])

    @property
    def explained_variance_ratio_(self) -> Array:
        """Each discriminant's share of the variance between the classes."""
        if not (variances := self._discriminants[1]).any():
            raise UndefinedError("the classes have one mean, so there is no variance between them")
        return variances / variances.sum()

    def _remarks(self) -> Notes:
        steadied = np.array(self._estimate[1].is_steadied)
        return [(steadied, "steadied: too few rows, or a flat direction")]

    def _table_columns(self, level: float) -> TableColumns:
        columns, dim = {}, self.distribution.dim
        for name, values in self._parameter_columns().items():
            columns[name] = np.full((len(self.n), dim), np.nan)
            columns[name][self._classes.groups] = values
        return TableColumns(columns, {"variable": self.variables(dim)})

    # New rows.

    def _predicted(self, batch: Batch) -> Array:
        return self._blockwise(lambda values: self.classes_[self._likeliest(values)], batch)

    def predict(self, data: Data, *, columns: Column = None) -> Array:
        """The likeliest class of each row of `data`, or its `columns`, from the cells present."""
        return self._rows(GaussianClassifier._predicted, data, columns)

    def _hits(self, batch: Batch) -> Array:
        return hits(batch, self._classes.keys, self._blockwise(self._likeliest, batch))

    def score(
        self, data: Data, y: Column = None, *, columns: Column = None, weights: Column = None
    ) -> float:
        """The accuracy on the labelled rows. `data`, `y`, `columns` and `weights`: as in `fit`."""
        self._check_fitted()
        self._check_names(data)
        request = self._labelled(y, columns, weights, self.names)._replace(optional=[WEIGHTS])
        totals = Source(data, request).reduce(self._hits)
        if totals is None or totals[1] == 0:
            raise InputError("there is no row to score")
        return float(totals[0] / totals[1])

    def _projected(self, batch: Batch) -> Array:
        if self.n_components_ == 0:
            raise UndefinedError("one class has no discriminants")
        scores = self._discriminants[0](values := self._values(batch))
        refuse_infinite(values, scores[:, 0])
        return scores

    def transform(self, data: Data, *, columns: Column = None) -> Array:
        """The rows of `data`, or its `columns`, on the discriminants: (n, r). A gap gives NaN."""
        return self._contained(self._rows(GaussianClassifier._projected, data, columns), data)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """ld0, ld1, ... `input_features` is checked against the fit's."""
        count = len(super().get_feature_names_out(input_features))
        return np.array([f"ld{j}" for j in range(count)], dtype=object)

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Notes]:
        likeliest, probability = self._likeliest_with_probability(batch)
        least = self._blockwise(lambda x: self.distribution.squared_distances(x).min(axis=1), batch)
        prediction = self._classes.labels.gather(likeliest)
        scores = {"prediction": prediction, "probability": probability, "mahalanobis": least**0.5}
        return scores, self._notes(batch)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.target_tags.required = True
        return tags
