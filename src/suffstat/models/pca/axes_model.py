"""The half of PCA that finds and keeps the axes."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Column
from suffstat.errors import InputError, NotFittedError, UndefinedError
from suffstat.io.passes import Source, warn_of_gaps
from suffstat.io.request import Request
from suffstat.io.wide_data import read_wide
from suffstat.keys.pandas_labels import in_order
from suffstat.models.core import learning
from suffstat.models.core.estimator import Transformer
from suffstat.models.core.incomplete.em_model import EMModel
from suffstat.models.core.incomplete.incomplete_rows import IncompleteRows, total_of_batch
from suffstat.models.core.incomplete.normal_em import NormalEM
from suffstat.models.core.state import State, result
from suffstat.models.pca import principal_axes as axes
from suffstat.models.pca.low_rank_em import LowRankEM, Pass
from suffstat.models.pca.principal_axes import Axes, Wanted
from suffstat.models.pca.sparse_rows import DenseOrSparse
from suffstat.runtime.arguments import checked
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import Gaps
from suffstat.summaries.keyed import KeyedSummary
from suffstat.summaries.moments import Moments
from suffstat.summaries.names import BY, WEIGHTS, Names, Role
from suffstat.summaries.summary import Summary

WIDE = 1024  # Up to this many columns, a fit always keeps its d × d summary.
_WIDEST_FULL_EM = 256  # Beyond this, EM fits a few components sooner than a full covariance.
_A_COUNT = "set n_components to a small whole number"
_ALL_AT_ONCE = ", and give fit all the rows, as data that can be read again"
_NO_GROUPS = "PCA takes no groups, so by= or --by does not apply"


class FoundAxes(NamedTuple):
    """The axes that a fit found with the rows at hand, and any that were set by hand."""

    spectrum: dict[str, Any] | None = None  # The fields of `Axes`; with no summary, the counts too.
    found_for: tuple[Any, ...] = ()  # The n_components and standardize of that fit.
    components: Array | None = None
    mean: Array | None = None
    log_likelihoods: tuple[float, ...] | None = None
    worth: float | None = None  # After EM, the rows that a covariance typically rests on.


class AxesModel(EMModel, Transformer[Moments]):
    """Learning, and the results that need no new rows."""

    parameters_type = FoundAxes
    n_components: Wanted
    standardize: bool

    @property
    def observations(self) -> DenseOrSparse:
        """What one row holds."""
        return DenseOrSparse(self.missing)

    def _to_learn(self, columns: Column, roles: dict[Role, Column]) -> Request:
        return Request("rows", columns, roles, on_host=self.missing == "em", sparse=True)

    def _wanted(self, dim: int) -> Wanted:
        wanted = self.n_components
        if isinstance(wanted, str) and wanted == "mle":
            return wanted
        is_count = isinstance(wanted, int | np.integer) and not isinstance(wanted, bool)
        if is_count and wanted and 1 <= wanted <= dim:
            return int(wanted)
        if wanted is None or (isinstance(wanted, float | np.floating) and 0 < wanted < 1):
            return wanted and float(wanted)
        raise InputError(
            f"n_components must be an integer from 1 to the {dim} columns, a share in (0, 1), "
            f"'mle' or None, not {wanted!r}"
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
        wanted = self._wanted(dim := batch.values.shape[1])
        data = axes.centred(batch, gaps := Gaps(), self.missing)
        if gaps.rows and self.missing == "em":
            if isinstance(wanted, int) and wanted < dim:
                over = partial(total_of_batch, None, 0, batch)
                return self._state_of_low_rank(over, dim, data.skipped - gaps.rows, batch.names)
            if batch.n_rows <= dim:
                raise InputError(f"with gaps in {dim:,} columns and fewer rows, {_A_COUNT}")
            return None
        if (found := axes.of_wide(batch, data, wanted, self.standardize)) is None:
            return None
        if gaps.rows:
            warn_of_gaps(gaps, batch.names, self._gap_advice)
        spectrum = found._asdict() | {"n": data.weight, "n_missing": data.skipped}
        return State(None, FoundAxes(spectrum, self._asked), batch.names)

    def _state_of_summary(self, source: Source) -> State:
        if self._uses_em(source):
            state = self._first_state_by_em(source)
        else:
            state = State(learning.first_summary(self, source))
        if state.keyed is None or state.parameters:  # EM has run.
            return state
        data = state.keyed.summary
        if data.n <= 1 + 1e-6 or isinstance(source.data, Summary) or not source.can_reread:
            return state
        rows = None if WEIGHTS in source.request.roles else int(data.n)
        found = axes.of_summary(data, self._wanted(data.dim), self.standardize, rows, source)
        return state.having(FoundAxes(found._asdict(), self._asked))

    def _state_with_gaps(
        self, keyed: KeyedSummary[Moments], em: NormalEM, again: Source | None
    ) -> State:
        """By the full covariance, unless the cells are too few for one, or the columns too many."""
        wanted = self._wanted(dim := keyed.summary.dim)
        suits_full = dim <= _WIDEST_FULL_EM and em.together.min() >= 2 * dim
        if suits_full or again is None or not isinstance(wanted, int) or wanted == dim:
            advice = f"else {_A_COUNT}" + _ALL_AT_ONCE * (again is None)
            state = self._completed(keyed, em, advice)
            pairs = em.together[0][np.triu_indices(dim, 1)]
            worth = float(1 / np.mean(1 / pairs[pairs > 0])) if pairs.any() else None
            return state.having(state.parameters._replace(worth=worth))
        empty = int(keyed.summary.n_missing - em.survey.rows[0])
        over = IncompleteRows.with_complete(again).total
        return self._state_of_low_rank(over, dim, empty, keyed.names)

    def _state_of_low_rank(self, over: Pass, dim: int, skipped: int, names: Names) -> State:
        count = self._wanted(dim)
        assert isinstance(count, int)
        em = LowRankEM(over, dim, count, self.standardize, names.columns)
        spectrum, history = em.run()
        spectrum |= {"n": em.weight, "n_missing": skipped}
        return State(None, FoundAxes(spectrum, self._asked, log_likelihoods=history), names)

    @property
    def _found(self) -> FoundAxes:
        return self._state.parameters or FoundAxes()

    @property
    def _wide(self) -> dict[str, Any] | None:
        """What a fit that kept no summary found."""
        return None if self.keyed else self._found.spectrum

    def _no_summary(self) -> str:
        return (
            f"fit kept no d x d summary of these {self.n_features_in_:,} columns, so nothing can "
            "be added to it; start with partial_fit on a new PCA, which keeps one"
        )

    def _check_addable(self, merging: bool) -> None:
        super()._check_addable(merging)
        if self._wide:
            raise UndefinedError(self._no_summary())
        if merging and self._found.components is not None:
            raise InputError("cannot merge a model with a parameter set by hand; fit it again")

    @property
    def summary(self) -> Moments:
        """The immutable summary of all the data."""
        if self._wide:
            raise UndefinedError(self._no_summary())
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
        spectrum, found_for = self._found.spectrum, self._found.found_for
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
        wanted = self._wanted(data.dim)
        return axes.of_summary(data, wanted, self.standardize, worth=self._found.worth)

    @result
    def _axes(self) -> Axes:
        """The fitted axes, or those set by hand with the data's variance along them, if known."""
        components, mean = self._found.components, self._found.mean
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
        if self._wide:
            return len(self._wide["mean"])
        return self.summary.dim if self.keyed else len(self.mean_)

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
