"""Principal component analysis: always centred, and exact on every shape."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Column, Data, Missing, Notes
from suffstat.errors import InputError, NotFittedError, UndefinedError
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.io.sources import can_reread
from suffstat.io.wide_data import read_wide
from suffstat.keys.pandas_labels import in_order
from suffstat.linalg.affine import Affine, Residuals
from suffstat.models.core import learning
from suffstat.models.core import principal_axes as axes
from suffstat.models.core.estimator import Transformer
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import VECTORS, check_width
from suffstat.models.core.principal_axes import Axes
from suffstat.models.core.state import State, result
from suffstat.runtime.arguments import checked
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import refuse_infinite
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import BY, WEIGHTS
from suffstat.summaries.summary import Summary

if TYPE_CHECKING:
    import polars as pl

WIDE = 1024  # Up to this many columns, a fit always keeps its d × d summary.
_NO_GROUPS = "PCA takes no groups, so by= or --by does not apply"


class FoundAxes(NamedTuple):
    """The axes that a fit found with the rows at hand, and any that were set by hand."""

    spectrum: dict[str, Any] | None = (
        None  # The fields of `Axes`; without a summary, the counts too.
    )
    found_for: tuple[Any, ...] = ()  # The n_components and standardize of that fit.
    components: Array | None = None
    mean: Array | None = None


class PCA(Transformer[Moments]):
    """The eigenvectors of the covariance S/(n − 1), largest variance first.

    n_components: how many to keep, or the share of the variance to reach, or None for all.
    whiten: scale the scores to variance 1.
    standardize: divide each column by its sd first, as R's `prcomp(scale = TRUE)` does.
    missing: "skip" a row with a gap, or raise an "error".

    >>> pca = PCA(1).fit([[-3, 0], [3, 0], [0, -1], [0, 1]])
    >>> pca.components_, pca.explained_variance_
    (array([[1., 0.]]), array([6.]))
    """

    observations = VECTORS
    parameters_type = FoundAxes

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        missing: Missing = "skip",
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

    def _wanted(self, dim: int) -> float | None:
        wanted = self.n_components
        is_count = isinstance(wanted, int | np.integer) and not isinstance(wanted, bool)
        if is_count and wanted and 1 <= wanted <= dim:
            return int(wanted)
        if wanted is None or (isinstance(wanted, float | np.floating) and 0 < wanted < 1):
            return wanted and float(wanted)
        raise InputError(
            f"n_components must be an integer from 1 to the {dim} columns, a share in (0, 1), "
            f"or None, not {wanted!r}"
        )

    def _accept(self, summary: Moments) -> Moments:
        if summary.batch_shape:
            raise InputError(_NO_GROUPS)
        self._wanted(summary.dim)
        return summary

    def _fit(self, source: Source) -> Self:
        """The rows are read twice only if a wanted direction is very thin."""
        learning.check_missing(self)
        if BY in source.request.roles:
            raise InputError(_NO_GROUPS)
        self._state = self._state_of_wide(source) or self._state_of_summary(source)
        return self

    @property
    def _asked(self) -> tuple[Any, ...]:
        return self.n_components, bool(self.standardize)

    def _state_of_wide(self, source: Source) -> State | None:
        if (batch := read_wide(source.data, source.request, WIDE)) is None:
            return None
        wanted = self._wanted(batch.values.shape[1])
        spectrum = axes.of_wide(batch, wanted, self.standardize, self.missing)
        return State(None, FoundAxes(spectrum, self._asked), batch.names) if spectrum else None

    def _state_of_summary(self, source: Source) -> State:
        keyed = learning.first_summary(self, source)
        data = keyed.summary
        if data.n <= 1 + 1e-6 or isinstance(source.data, Summary) or not source.can_reread:
            return State(keyed)
        rows = None if WEIGHTS in source.request.roles else int(data.n)
        found = axes.of_summary(data, self._wanted(data.dim), self.standardize, rows, source)
        return State(keyed, FoundAxes(found._asdict(), self._asked))

    @property
    def _found(self) -> FoundAxes:
        return self._state.parameters or FoundAxes()

    @property
    def _wide(self) -> dict[str, Any] | None:
        """What a fit that kept no summary found."""
        return None if self.keyed else self._found.spectrum

    def _check_addable(self, merging: bool) -> None:
        if self._wide:
            raise UndefinedError(
                f"fit kept no d x d summary of these {len(self._wide['mean']):,} columns, so "
                "nothing can be added to it; start with partial_fit on a new PCA, which keeps one"
            )
        if merging and self._found.components is not None:
            raise InputError("cannot merge a model with a parameter set by hand; fit it again")

    @property
    def summary(self) -> Moments:
        """The immutable summary of all the data."""
        self._check_addable(merging=False)
        return super().summary

    @property
    def n(self) -> Array:
        """The total weight of the rows used."""
        return self._wide["n"] if self._wide else super().n

    @property
    def n_missing(self) -> Array:
        """The number of rows skipped for a gap."""
        return self._wide["n_missing"] if self._wide else super().n_missing

    @result
    def _fitted_axes(self) -> Axes:
        spectrum, found_for, *_ = self._found
        if spectrum and found_for == self._asked:
            return Axes(*(spectrum[name] for name in Axes._fields))
        if self._wide:
            raise NotFittedError(
                "the settings have changed since a fit that kept no summary; fit again"
            )
        data = self.summary
        if data.n <= 1 + 1e-6:
            if data.scatter.any():
                raise UndefinedError(learning.FREQUENCIES)
            raise UndefinedError("one row (1 sample) is too few for PCA; add more with partial_fit")
        return axes.of_summary(data, self._wanted(data.dim), self.standardize)

    @result
    def _axes(self) -> Axes:
        """The fitted axes, or those set by hand with the data's variance along them, if known."""
        *_, components, mean = self._found
        if components is None or mean is None:
            return self._fitted_axes
        known = self.n > 1
        scale = self._fitted_axes.scale if known else np.ones(components.shape[1])
        variances = np.full(len(components), np.nan)
        if known and not self._wide:
            directions = components / scale
            squares = np.vecdot(directions @ self.summary.scatter, directions)
            variances = np.maximum(squares, 0) / (self.n - 1)
        total = self._fitted_axes.total if known else np.nan
        return Axes(mean, scale, components, variances, total)

    def set_components(self, components: ArrayLike, mean: ArrayLike | None = None) -> Self:
        """Use the orthonormal `components` (k, d) until the next fit. The `mean` may stay."""
        columns = self.names.columns
        rows = checked(in_order(components, columns, "components"), "components", ndim=2)
        mean = in_order(mean, columns, "mean")
        started = self.__sklearn_is_fitted__()
        dim = self.n_features_in_ if started else rows.shape[-1]
        if rows.ndim != 2 or rows.shape[1] != dim:
            raise InputError(f"components must have shape (k, {dim}), not {rows.shape}")
        if (error := np.abs(rows @ rows.T - np.eye(len(rows))).max()) > 1e-6:
            raise InputError(
                f"the rows of components must be orthonormal, but are off by {error:.2g}"
            )
        if mean is None:
            mean = self.mean_ if started else np.zeros(dim)
        centre = checked(mean, "mean")
        if centre.shape != (dim,):
            raise InputError(f"mean must have shape ({dim},), not {centre.shape}")
        self._state = self._state.having(self._found._replace(components=rows, mean=centre))
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return len(self.mean_)

    @property
    def n_components_(self) -> int:
        """The number of components kept."""
        return len(self._axes.components)

    @property
    def components_(self) -> Array:
        """Shape (k, d). In each row, the largest loading is positive."""
        return frozen(self._axes.components)

    @property
    def mean_(self) -> Array:
        """Shape (d,)."""
        return frozen(self._axes.mean) if self._state.parameters else self.summary.mean

    @property
    def scale_(self) -> Array:
        """What each column is divided by: its sd under `standardize` if it varies, or else 1."""
        return frozen(self._axes.scale)

    @property
    def explained_variance_(self) -> Array:
        """Shape (k,), with divisor n − 1."""
        if np.isnan(self._axes.variances).any():
            raise NotFittedError(
                "the variances along components set by hand need a summary of data"
            )
        return frozen(self._axes.variances)

    @property
    def explained_variance_ratio_(self) -> Array:
        """Each component's share of the variance of all the columns."""
        if self._axes.total == 0:
            raise UndefinedError("every column is constant, so there is no variance to share out")
        return self.explained_variance_ / self._axes.total

    @property
    def singular_values_(self) -> Array:
        """Of the centred rows."""
        return np.sqrt(self.explained_variance_ * (self.n - 1))

    @property
    def n_samples_(self) -> Array:
        """The same as `n`."""
        return self.n

    @property
    def noise_variance_(self) -> float:
        """The mean variance of the components that were not kept."""
        left = min(self.n_features_in_, float(self.n)) - self.n_components_
        rest = max(self._axes.total - float(self.explained_variance_.sum()), 0.0)
        return rest / left if left > 0 else 0.0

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

    def _mapped(self, affine: Affine, batch: Batch) -> Array:
        if batch.n_rows == 0:
            return np.empty((0, len(affine.shift)))
        batch.need_matrix()
        check_width("PCA", batch.values.shape[1], len(affine.centre))
        mapped = affine(batch.values)
        refuse_infinite(batch.values, mapped[:, 0])
        return mapped

    def _scores(self, batch: Batch) -> Array:
        return self._mapped(self._forward, batch)

    def transform(self, data: Data, *, columns: Column = None) -> Array:
        """The scores (n, k) of the rows of `data`, or of its `columns`. A gap gives NaN."""
        self._check_names(data)
        return self._contained(self._for_rows(data, self.request(columns), PCA._scores), data)

    def transform_frames(self, data: Data, columns: Column = None) -> Iterator[pl.DataFrame]:
        """`transform` a batch at a time, with the scores in place of the columns they come from."""
        from suffstat.models.core.result_frames import beside, numbers

        def framed(batch: Batch) -> pl.DataFrame:
            scores, used = self._scores(batch), set(map(str, batch.names.columns or ()))
            rest = [column for column in batch.original() if used and column.name not in used]
            return beside(rest, {f"pc{j}": numbers(x) for j, x in enumerate(scores.T, 1)})

        return Source(data, self.request(columns)).frames(framed)

    def inverse_transform(self, scores: Data) -> Array:
        """The rows (n, d) that `scores` (n, k) stand for."""
        return self._for_rows(
            scores, Request("rows"), lambda pca, batch: pca._mapped(pca._backward, batch)
        )

    def fit_transform(
        self, data: Data, y: Any = None, *, columns: Column = None, weights: Column = None
    ) -> Array:
        """`fit`, with the same arguments, and then `transform`."""
        if not can_reread(data):
            raise InputError("a stream cannot be read twice; call fit, then transform a new one")
        return self.fit(data, y, columns=columns, weights=weights).transform(data)

    @result
    def _residuals(self) -> Residuals:
        return Residuals(self.components_, self.mean_, self.scale_)

    def _errors(self, batch: Batch) -> Array:
        if batch.n_rows == 0:
            return np.empty(0)
        check_width("PCA", batch.values.shape[1], self.n_features_in_)
        errors = self._residuals(batch.values)
        refuse_infinite(batch.values, errors)
        return errors

    def reconstruction_error(self, data: Data, *, columns: Column = None) -> Array:
        """Each row's squared distance from its reconstruction, in units of `scale_`: shape (n,).

        `data` and `columns` are as in `fit`.
        """
        return self._for_rows(data, self.request(columns)._replace(on_host=True), PCA._errors)

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Notes]:
        return {"reconstruction_error": self._errors(batch)}, []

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
