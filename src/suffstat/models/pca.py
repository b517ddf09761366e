"""Principal component analysis: always centred, and exact on every shape."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.errors import InputError, NotFittedError, UndefinedError
from suffstat.io.batches import Batch, read, read_whole
from suffstat.io.request import Request
from suffstat.io.sources import can_reread
from suffstat.keys.pandas_labels import in_order
from suffstat.linalg.affine import Affine, Residuals
from suffstat.models.core import axes
from suffstat.models.core.axes import Axes
from suffstat.models.core.estimator import Transformer
from suffstat.models.core.learning import need_rows
from suffstat.models.core.model import Faults, Missing
from suffstat.models.core.scoring import Scorer
from suffstat.models.core.state import State, result
from suffstat.runtime.arguments import checked
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import refuse_infinite
from suffstat.summaries.moments import Moments
from suffstat.summaries.summary import Summary

WIDE = 1024  # Up to this many columns, a fit always keeps its d × d summary.


class PCA(Transformer, Scorer):
    """The eigenvectors of the covariance S/(n − 1), largest variance first.

    n_components: how many to keep, or the share of the variance to reach, or None for all.
    whiten: scale the scores to variance 1.
    standardize: divide each column by its sd first, as R's `prcomp(scale = TRUE)` does.

    >>> pca = PCA(1).fit([[-3, 0], [3, 0], [0, -1], [0, 1]])
    >>> pca.components_, pca.explained_variance_
    (array([[1., 0.]]), array([6.]))
    """

    _kind = "rows"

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

    def _settings(self) -> dict[str, Any]:
        return {
            "n_components": self.n_components,
            "whiten": self.whiten,
            "standardize": self.standardize,
        }

    def _described(self) -> dict[str, Any]:
        return {name: value for name, value in self._settings().items() if value}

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
            raise InputError("PCA takes no groups, but the summary has some")
        self._wanted(summary.dim)
        return summary

    def fit(self, data: Any, y: Any = None, *, columns: Any = None, weights: Any = None) -> Self:  # type: ignore[override]
        """Start afresh from rows (n, d), read twice only if a wanted direction is very thin."""
        request, fresh = Request("rows", columns, None, weights), copy.copy(self)
        if not fresh._fit_wide(data, request):
            fresh._fit_summary(data, request)
        self._state = fresh._state
        return self._note_caller(data, y)

    def _fit_wide(self, data: Any, request: Request) -> bool:
        if (batch := read_whole(data, request, WIDE)) is None:
            return False
        wanted = self._wanted(batch.values.shape[1])
        if spectrum := axes.of_wide(batch, wanted, self.standardize, self.missing):
            self._state = State(None, batch.names, given={"spectrum": spectrum})
        return spectrum is not None

    def _fit_summary(self, data: Any, request: Request) -> None:
        self._fit(data, request)
        if self.n > 1 and not isinstance(data, Summary) and can_reread(data):
            rows = int(self.n) if request.weights is None else None
            wanted = self._wanted(self.summary.dim)
            found = axes.of_summary(self.summary, wanted, self.standardize, rows, (data, request))
            self._state = self._state.giving(spectrum=found._asdict())

    def partial_fit(  # type: ignore[override]
        self,
        data: Any,
        y: Any = None,
        *,
        columns: Any = None,
        weights: Any = None,
        discount: float = 1.0,
    ) -> Self:
        """Add rows. The result is that of one fit on them all, whatever the batches."""
        self._check_names(data)
        super().partial_fit(data, columns=columns, weights=weights, discount=discount)
        return self._note_caller(data, y)

    @property
    def _wide(self) -> dict[str, Any] | None:
        """What a fit that kept no summary found."""
        return None if self._state.ledger else self._state.given.get("spectrum")

    def _check_summary(self) -> None:
        if self._wide:
            raise UndefinedError(
                f"fit kept no d x d summary of these {self.n_features_in_:,} columns, so nothing "
                "can be added to it; start with partial_fit on a new PCA, which always keeps one"
            )

    @property
    def summary(self) -> Any:
        self._check_summary()
        return super().summary

    @property
    def n(self) -> Array:
        return self._wide["n"] if self._wide else super().n

    @property
    def n_missing(self) -> Array:
        return self._wide["n_missing"] if self._wide else super().n_missing

    @result
    def _fitted(self) -> Axes:
        if found := self._state.given.get("spectrum"):
            return Axes(*(found[name] for name in Axes._fields))
        if self.summary.n <= 1:
            raise UndefinedError("one row (1 sample) is too few for PCA; add more with partial_fit")
        return axes.of_summary(self.summary, self._wanted(self.summary.dim), self.standardize)

    @result
    def _axes(self) -> Axes:
        """The fitted axes, or those set by hand with the data's variance along them, if known."""
        given = self._state.given
        if "components" not in given:
            return self._fitted
        components, known = given["components"], self.n > 1
        scale = self._fitted.scale if known else np.ones(components.shape[1])
        variances = np.full(len(components), np.nan)
        if known and not self._wide:
            directions = components / scale
            squares = np.vecdot(directions @ self.summary.scatter, directions)
            variances = np.maximum(squares, 0) / (self.n - 1)
        total = self._fitted.total if known else np.nan
        return Axes(given["mean"], scale, components, variances, total)

    def set_components(self, components: ArrayLike, mean: ArrayLike | None = None) -> Self:
        """Use these orthonormal rows (k, d) until the next fit. The mean stays, or else is 0."""
        columns = self._state.names.columns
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
        self._state = self._state.giving(components=rows, mean=centre)
        return self

    @property
    def n_features_in_(self) -> int:
        return len(self.mean_)

    @property
    def n_components_(self) -> int:
        return len(self._axes.components)

    @property
    def components_(self) -> Array:
        """Shape (k, d). In each row, the largest loading is positive."""
        return frozen(self._axes.components)

    @property
    def mean_(self) -> Array:
        return frozen(self._axes.mean) if self._state.given else self.summary.mean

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
        if self._axes.total == 0:
            raise UndefinedError("every column is constant, so there is no variance to share out")
        return self.explained_variance_ / self._axes.total

    @property
    def singular_values_(self) -> Array:
        return np.sqrt(self.explained_variance_ * (self.n - 1))

    @property
    def n_samples_(self) -> Array:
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
        need_rows(batch)
        self._check_width(batch.values.shape[1], len(affine.centre))
        mapped = affine(batch.values)
        refuse_infinite(batch.values, mapped[:, 0])
        return mapped

    def transform(self, data: Any, *, columns: Any = None) -> Array:
        """The scores (n, k) of rows (n, d). A row with a gap gives NaN."""
        self._check_names(data)
        scores = self._for_rows(
            data, self._asking(columns), lambda batch: self._mapped(self._forward, batch)
        )
        return self._contained(scores, data)

    def _transform_frames(self, data: Any, columns: Any) -> Iterator[Any]:
        """Each batch, with its scores in place of the columns that they come from."""
        from suffstat.models.core.report import beside, numbers

        for batch in read(data, self._asking(columns)._replace(keep=True)):
            with batch.locating():
                scores = self._mapped(self._forward, batch)
            used = set(map(str, batch.names.columns or ()))
            rest = [column for column in batch.original() if used and column.name not in used]
            yield beside(rest, {f"pc{j}": numbers(x) for j, x in enumerate(scores.T, 1)})

    def inverse_transform(self, scores: Any) -> Array:
        """The rows (n, d) that scores (n, k) stand for."""
        return self._for_rows(
            scores, Request("rows"), lambda batch: self._mapped(self._backward, batch)
        )

    def fit_transform(
        self, data: Any, y: Any = None, *, columns: Any = None, weights: Any = None
    ) -> Array:
        if not can_reread(data):
            raise InputError("a stream cannot be read twice; call fit, then transform a new one")
        return self.fit(data, y, columns=columns, weights=weights).transform(data)

    @result
    def _residuals(self) -> Residuals:
        return Residuals(self.components_, self.mean_, self.scale_)

    def _errors(self, batch: Batch) -> Array:
        if batch.n_rows == 0:
            return np.empty(0)
        self._check_width(batch.values.shape[1], self.n_features_in_)
        errors = self._residuals(batch.values)
        refuse_infinite(batch.values, errors)
        return errors

    def reconstruction_error(self, data: Any, *, columns: Any = None) -> Array:
        """Each row's squared distance from its reconstruction, in units of `scale_`: shape (n,)."""
        return self._for_rows(data, self._asking(columns)._replace(on_host=True), self._errors)

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Faults]:
        return {"reconstruction_error": self._errors(batch)}, []

    def _columns(self, level: float) -> tuple[dict[str, Any], dict[str, Array]]:
        variance, ratio = self.explained_variance_, self.explained_variance_ratio_
        names = self._variables(self.n_features_in_)
        loadings = {f"loading_{name}": self.components_[:, j] for j, name in enumerate(names)}
        columns = {
            "variance": variance,
            "sd": np.sqrt(variance),
            "ratio": ratio,
            "cumulative": ratio.cumsum(),
        }
        return {"component": range(1, len(variance) + 1)}, columns | loadings
