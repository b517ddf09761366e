"""What a mixture and a classifier share: rows belong to one of several Gaussians, their parts."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self, get_args

import numpy as np

from suffstat._types import Array, Column, Data, Notes
from suffstat.distributions.normal_mixture import Covariance, NormalMixture
from suffstat.errors import CellError, InputError, NotFittedError, listing
from suffstat.io.batch import Batch
from suffstat.io.request import Request
from suffstat.io.tables import shifted
from suffstat.linalg.component_tiles import LIKELIEST, LOG_PROBABILITY, PROBABILITY
from suffstat.models.core.estimator import Estimator
from suffstat.models.core.observations import Observations, check_width
from suffstat.runtime.compiling import frozen
from suffstat.runtime.threads import slices
from suffstat.summaries.column_moments import ColumnMoments
from suffstat.summaries.keyed import S
from suffstat.summaries.names import Kind, Names, Role

_BLOCK_CELLS = 1 << 21


class ColumnVectors(Observations[ColumnMoments]):
    """Several numbers a row, each column summarised by itself."""

    kind: ClassVar[Kind] = "rows"
    summary_type = ColumnMoments

    def summarise(self, batch: Batch) -> ColumnMoments:
        batch.need_matrix()
        return ColumnMoments.gather(batch.values, batch.weights, None, batch.gaps)

    def check_names(self, summary: ColumnMoments, names: Names) -> None:
        if names.columns and len(names.columns) != summary.dim:
            raise ValueError("its names and its summary differ in number")


class Partition(Estimator[S]):
    """A subclass gives `distribution`, whose components are its parts."""

    covariance: Covariance

    @property
    @abstractmethod
    def distribution(self) -> NormalMixture: ...

    @property
    def _kind(self) -> Covariance:
        """That of the fitted parameters, if it keeps any: a new setting waits for the next fit."""
        return getattr(self._state.parameters, "covariance", self.covariance)

    def _check_covariance(self) -> None:
        if not isinstance(self.covariance, str) or self.covariance not in get_args(Covariance):
            choices = listing(get_args(Covariance))
            raise InputError(f"covariance must be one of {choices}, not {self.covariance!r}")

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return int(getattr(self.summary, "dim"))  # noqa: B009

    @property
    def weights_(self) -> Array:
        """The probability of each component or class before a row is seen, (k,)."""
        return frozen(self.distribution.weights)

    @property
    def means_(self) -> Array:
        """Shape (k, d)."""
        return frozen(self.distribution.means)

    @property
    def covariances_(self) -> Array:
        """Shape (k, d, d); (d, d) if it is shared; (k, d) if they are diagonal."""
        covariances = self.distribution.covariances
        return frozen(covariances[0] if self._kind == "shared" else covariances)

    def _to_learn(self, columns: Column, roles: dict[Role, Column]) -> Request:
        return Request("rows", columns, roles, on_host=True)

    def request(self, columns: Column = None, by: Column = None, **totals: Any) -> Request:
        """How it reads new rows: by `columns`, or as it remembers. It refuses `by` and `totals`."""
        if by is not None or totals:
            word = next(iter(totals), "by")
            raise InputError(f"{word}= does not apply to a {type(self).__name__}")
        return Request("rows", columns, known=self.names._replace(roles={}), on_host=True)

    def _values(self, batch: Batch) -> Array:
        dim = self.distribution.dim
        if batch.n_rows == 0:
            return np.empty((0, dim))
        batch.need_matrix()
        check_width(type(self).__name__, batch.values.shape[1], dim)
        if (
            self.missing == "error"
            and np.isnan(batch.values.sum())
            and np.isnan(batch.values).any()
        ):
            raise batch.first_gap()
        values: Array = batch.values
        return values

    def _rows(self, compute: Callable[[Self, Batch], Array], data: Data, columns: Column) -> Array:
        self._check_fitted()
        self._check_names(data)
        return self._for_rows(data, self.request(columns), compute)

    def _check_fitted(self) -> None:
        if self.keyed is None and "sklearn" in sys.modules:  # Its callers expect its own error.
            from sklearn import exceptions

            both = type("NotFittedError", (NotFittedError, exceptions.NotFittedError), {})
            raise both(f"this {type(self).__name__} has seen no data; call fit first")
        _ = self.distribution

    def _blockwise(self, compute: Callable[[Array], Array], batch: Batch) -> Array:
        """`compute` of the values, a block at a time, so that what it makes on the way is small."""
        values, parts = self._values(batch), self.distribution
        blocks, out = slices(len(values), max(_BLOCK_CELLS // (parts.count + parts.dim), 256)), None
        for rows in blocks:
            try:
                found = compute(values[rows])
            except CellError as error:
                raise shifted(error, rows, slice(None)) from None
            out = np.empty((len(values), *found.shape[1:]), found.dtype) if out is None else out
            out[rows] = found
        return compute(values) if out is None else out

    def _memberships(self, batch: Batch, what: int) -> Array:
        return self.distribution.memberships(self._values(batch), what)

    def _likeliest(self, values: Array) -> Array:
        return self.distribution.memberships(values, LIKELIEST)[:, 0]

    def _distances(self, batch: Batch) -> Array:
        squares = self.distribution.squared_distances(self._values(batch))
        return np.sqrt(squares, out=squares)

    def predict_proba(self, data: Data, *, columns: Column = None) -> Array:
        """The probability (n, k) of each component or class; for a row with gaps, given the rest.

        `data` and `columns` are as in `fit`.
        """
        return self._rows(partial(Partition._memberships, what=PROBABILITY), data, columns)

    def predict_log_proba(self, data: Data, *, columns: Column = None) -> Array:
        """The logarithm of `predict_proba` of `data` and `columns`, finite where that is 0."""
        return self._rows(partial(Partition._memberships, what=LOG_PROBABILITY), data, columns)

    def mahalanobis(self, data: Data, *, columns: Column = None) -> Array:
        """Each row's distance (n, k) from each mean, in units of its covariance; not its square.

        `data` and `columns` are as in `fit`. A gap gives NaN.
        """
        return self._rows(Partition._distances, data, columns)

    def _departs(self, values: Array) -> Array:
        """The rows that differ in a column that was constant, which the scores cannot weigh."""
        constant = ~self.distribution.varying
        with np.errstate(over="ignore"):  # A float32 cannot come closer than its own rounding.
            usual = self.distribution.centre[constant].astype(
                np.float32 if values.dtype == np.float32 else np.float64
            )
        return (np.abs(values[:, constant] - usual) > 0).any(axis=1)

    def _likeliest_with_probability(self, batch: Batch) -> tuple[Array, Array]:
        def compute(values: Array) -> Array:
            probabilities = self.distribution.memberships(values, PROBABILITY)
            return np.column_stack([probabilities.argmax(axis=1), probabilities.max(axis=1)])

        found = self._blockwise(compute, batch)
        return found[:, 0].astype(np.int64), found[:, 1]

    def _notes(self, batch: Batch) -> Notes:
        gappy = self._blockwise(lambda values: np.isnan(values.sum(axis=1)), batch)
        departing = self._blockwise(self._departs, batch)
        return [
            (departing, "it differs in a column that was constant"),
            (gappy, "a value is missing"),
        ]

    def _parameter_columns(self) -> dict[str, Array]:
        """For `table`, each of shape (k, d)."""
        parts = self.distribution
        columns = {
            "weight": parts.weights[:, None],
            "mean": parts.means,
            "sd": np.sqrt(parts.variances),
        }
        names = () if parts.is_diagonal else self.variables(parts.dim)
        columns |= {f"cov_{name}": parts.covariances[..., j] for j, name in enumerate(names)}
        return {name: np.broadcast_to(x, parts.offsets.shape) for name, x in columns.items()}
