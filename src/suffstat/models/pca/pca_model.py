"""PCA: the scores of rows on the axes, and their density under probabilistic PCA."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from suffstat._types import Array, Column, Data, MissingOrEm, Notes
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.errors import UndefinedError
from suffstat.io.batch import Batch
from suffstat.io.memory.sparse_table import is_sparse
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.linalg.affine import Affine, Residuals
from suffstat.linalg.eigen import EPSILON, RESOLVED
from suffstat.linalg.imputation import filling_precision
from suffstat.linalg.low_rank import LowRank
from suffstat.linalg.sparse_matrix import map_centred
from suffstat.models.core.estimator import mean_score
from suffstat.models.core.filling import filled, rows_with_gaps, score_gaps
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import check_width, log_density
from suffstat.models.core.state import result
from suffstat.models.pca import principal_axes as axes
from suffstat.models.pca.axes_model import AxesModel
from suffstat.models.pca.sparse_rows import mapped, refuse_sparse_gaps
from suffstat.runtime.gaps import refuse_infinite
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import slices

if TYPE_CHECKING:
    import polars as pl


class PCA(AxesModel):
    """The eigenvectors of the covariance S/(n − 1), largest variance first.

    n_components: how many to keep, the share of the variance to reach, "mle" for the number that
        the data support (Minka, 2000), or None for all.
    whiten: scale the scores to variance 1.
    standardize: divide each column by its sd first, as R's `prcomp(scale = TRUE)` does.
    missing: "skip" a row with a gap, raise an "error", or with "em" fit, transform and score every
        cell that is there, by maximum likelihood.

    The rows may be a SciPy sparse matrix, which is centred without being made dense.

    >>> pca = PCA(1).fit([[-3, 0], [3, 0], [0, -1], [0, 1]])
    >>> pca.components_, pca.explained_variance_
    (array([[1., 0.]]), array([6.]))
    """

    def __init__(
        self,
        n_components: float | Literal["mle"] | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        missing: MissingOrEm = "skip",
    ) -> None:
        self.n_components, self.whiten, self.standardize = n_components, whiten, standardize
        self.missing = missing

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""
        return {
            "n_components": self.n_components,
            "whiten": self.whiten,
            "standardize": self.standardize,
        }

    def _described(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if value}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @result
    def _score_sd(self) -> Array:
        """What the scores are divided by, as a column."""
        if not self.whiten:
            return np.ones((1, 1))
        if (thick := np.count_nonzero(self.explained_variance_)) < self.n_components_:
            raise UndefinedError(
                f"cannot whiten component {thick + 1}: its variance is 0, or too small to be "
                f"resolved; keep at most n_components={thick}"
            )
        return np.sqrt(self.explained_variance_)[:, None]

    @result
    def _forward(self) -> Affine:
        return Affine(self.components_ / self.scale_ / self._score_sd, self.mean_)

    @result
    def _backward(self) -> Affine:
        return Affine((self.components_ * self.scale_ * self._score_sd).T, shift=self.mean_)

    @result
    def _widest_sd(self) -> Array:
        """No column has a larger sd."""
        return self.scale_ * np.sqrt(np.nan_to_num(self._axes.total, nan=1.0))

    def _check_rows(self, values: Any, dim: int) -> None:
        check_width("PCA", values.shape[1], dim)
        if self.missing == "em" and is_sparse(values):
            refuse_sparse_gaps(values)

    def _mapped(self, affine: Affine, batch: Batch) -> Array:
        if batch.n_rows == 0:
            return np.empty((0, len(affine.shift)))
        batch.need_matrix()
        self._check_rows(batch.values, len(affine.centre))
        return mapped(affine, batch.values, self._widest_sd)

    def _with_gaps(self, compute: Callable[[Array], Array], values: Any, found: Array) -> Array:
        """Under missing="em", where `found` is NaN, compute it of the filled row."""
        if self.missing == "em" and len(found) and not is_sparse(values):
            for at in rows_with_gaps(found.reshape(len(found), -1)[:, 0], values.shape[1]):
                rows = values[at]
                found[at] = compute(self._filled(Batch(rows, len(rows), 2)))
                if found.ndim == 1:  # A row with no value sits at the mean, but has no error.
                    found[at[np.isnan(rows).all(axis=1)]] = np.nan
        return found

    def transform_batch(self, batch: Batch) -> Array:
        """`transform` as an array, for a `batch` that was read by the model's `request`."""
        return self._with_gaps(self._forward, batch.values, self._mapped(self._forward, batch))

    def transform(self, data: Data, *, columns: Column = None) -> Array:
        """The scores (n, k) of the rows of `data`, or of its `columns`.

        A gap gives NaN; under missing="em", it is filled first, as by `impute`, so that a row with
        no value has scores of 0.
        """
        self._check_names(data)
        return self._contained(
            self._for_rows(data, self.request(columns), PCA.transform_batch), data
        )

    def transform_frames(self, data: Data, columns: Column = None) -> Iterator[pl.DataFrame]:
        """`transform` a batch of `data` at a time, with the scores in place of its `columns`."""
        from suffstat.models.core.result_frames import beside, numbers

        def framed(batch: Batch) -> pl.DataFrame:
            scores, used = self.transform_batch(batch), set(map(str, batch.names.columns or ()))
            rest = [column for column in batch.original() if used and column.name not in used]
            return beside(rest, {f"pc{j}": numbers(x) for j, x in enumerate(scores.T, 1)})

        return Source(data, self.request(columns)).frames(framed)

    def inverse_transform(self, scores: Data) -> Array:
        """The rows (n, d) that `scores` (n, k) stand for."""
        return self._for_rows(
            scores, Request("rows"), lambda pca, batch: pca._mapped(pca._backward, batch)
        )

    @result
    def _residuals(self) -> Residuals:
        return Residuals(self.components_, self.mean_, self.scale_)

    def _errors(self, batch: Batch) -> Array:
        if batch.n_rows == 0:
            return np.empty(0)
        self._check_rows(batch.values, self.n_features_in_)
        if is_sparse(batch.values):
            errors = self._sparse_parts(batch.values)[1]
        else:
            refuse_infinite(batch.values, errors := self._residuals(batch.values))
        return self._with_gaps(self._residuals, batch.values, errors)

    def _sparse_parts(self, values: Any) -> tuple[Array, Array]:
        """The rows' scores before any whitening, and their reconstruction errors."""
        directions = (self.components_ / self.scale_).T
        scores, squares = map_centred(
            values, self.mean_, self._widest_sd, directions, 1 / self.scale_
        )
        return scores, np.maximum(squares - np.vecdot(scores, scores), 0.0)

    def reconstruction_error(self, data: Data, *, columns: Column = None) -> Array:
        """Each row's squared distance from its reconstruction, in units of `scale_`: shape (n,).

        `data` and `columns` are as in `fit`.
        """
        return self._for_rows(data, self.request(columns)._replace(on_host=True), PCA._errors)

    # Probabilistic PCA.

    @result
    def _low_rank(self) -> LowRank:
        """The variance that is not kept is spread evenly over all the other directions."""
        variances, total, dim = self.explained_variance_, self._axes.total, self.n_features_in_
        rest = total - variances.sum() if len(variances) < dim else 0.0
        if len(variances) < dim and rest < RESOLVED * total:  # The subtraction has cancelled.
            if self.keyed and self._found.components is None:
                every = axes.of_summary(self.summary, dim, self.standardize)
                resolved = every.variances[len(variances) :].sum()
                # Many values that are each too thin to resolve can still show in the difference.
                rest = rest if rest - resolved > 64 * EPSILON * total else resolved
            elif rest < 1024 * EPSILON * total:
                rest = 0.0
        noise = float(rest) / max(dim - len(variances), 1)
        return LowRank(self.mean_, self.scale_, self.components_, variances, noise)

    @property
    def _with_density(self) -> LowRank:
        if not self._low_rank.full_rank:
            rank = np.count_nonzero(self.explained_variance_)
            advice = f"; keep at most n_components={rank - 1}" * bool(rank > 1)
            raise UndefinedError(
                f"the rows vary in only {rank:,} of the {self.n_features_in_:,} directions, and "
                f"these components leave no variance for the others, so there is no density{advice}"
            )
        return self._low_rank

    def get_covariance(self) -> Array:
        """Of probabilistic PCA, (d, d), in the data's units. `whiten` does not change it."""
        check_room(self.n_features_in_**2, f"the covariance of {self.n_features_in_:,} columns")
        return self._low_rank.covariance()

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`."""
        check_room(self.n_features_in_**2, f"the precision of {self.n_features_in_:,} columns")
        return self._with_density.precision()

    @result
    def distribution(self) -> MultivariateNormal:
        """The MultivariateNormal of probabilistic PCA, to sample, condition or compare."""
        normal = MultivariateNormal.unchecked(mean=self.mean_, cov=self.get_covariance())
        return normal.named(self.names.columns)

    def _log_densities(self, batch: Batch) -> Array:
        model, values = self._with_density, batch.values
        if batch.n_rows == 0:
            return np.empty(0)
        self._check_rows(values, model.dim)
        if is_sparse(values):
            blocks = slices(batch.n_rows, (1 << 20) // model.count)
            with_parts = (self._sparse_parts(values[rows]) for rows in blocks)
            return np.concatenate([model.log_density_of(*parts) for parts in with_parts])
        refuse_infinite(values, found := model.log_density(values))
        if self.missing == "em" and model.suits_gaps:
            model.score_gaps(values, found)
        elif self.missing == "em" and np.isnan(found).any():
            score_gaps(self.distribution, log_density, values, None, found)
        return found

    def score_samples(self, data: Data, *, columns: Column = None) -> Array:
        """The log density of each row of `data`, or of its `columns`, under probabilistic PCA.

        A gap gives NaN; under missing="em", the density of the cells that the row has.
        """
        self._check_names(data)
        request = self.request(columns)._replace(on_host=True)
        return self._for_rows(data, request, PCA._log_densities)

    def score(self, data: Data, y: Any = None, *, columns: Column = None) -> float:
        """The mean of `score_samples` over the rows of `data` that have one, for a search.

        `y` and `columns` are as in `fit`.
        """
        return mean_score(self.score_samples(data, columns=columns))

    @result
    def _filling_precision(self) -> Array:
        """A covariance that is singular for want of rows says too little to fill a gap."""
        if self.n <= self.n_features_in_:
            _ = self._with_density
        return filling_precision(self.distribution.factor, True)

    def _filled(self, batch: Batch) -> Array:
        check_width("PCA", batch.values.shape[1], self.n_features_in_)
        self.groups_of(batch)  # Refuses by=.
        if self._low_rank.suits_gaps:
            return self._low_rank.filled(batch.values)
        precision = self._filling_precision
        return filled(self.distribution, batch.values, None, precision)

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Notes]:
        scores = {"reconstruction_error": self._errors(batch)}
        if not np.isnan(self._axes.variances).any() and self._low_rank.full_rank:
            scores["log_pdf"] = self._log_densities(batch)
        return scores, []

    def _table_columns(self, level: float) -> TableColumns:
        variance, ratio = self.explained_variance_, self.explained_variance_ratio_
        names = self.variables(self.n_features_in_)
        loadings = {f"loading_{name}": self.components_[:, j] for j, name in enumerate(names)}
        columns = {
            "variance": variance,
            "sd": np.sqrt(variance),
            "ratio": ratio,
            "cumulative": ratio.cumsum(),
        }
        return TableColumns(columns | loadings, {"component": range(1, len(variance) + 1)})
