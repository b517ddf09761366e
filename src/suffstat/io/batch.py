"""Consecutive rows in the form that kernels read, and errors that name their cells."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError, InputError
from suffstat.io.tables import Table
from suffstat.keys.codes import Codes
from suffstat.runtime.devices import to_host
from suffstat.runtime.gaps import Gaps
from suffstat.summaries.names import BY, NO_NAMES, WEIGHTS, Role

if TYPE_CHECKING:
    import polars as pl


class Batch:
    """Some rows of the data.

    values: numbers (n, d), which may lie on a device; or `Codes`, for a model of labels.
    roles: for each role that is played, its rows in the form that `Role.holds` says.
    ndim: of what the user passed: 0 for a lone value, 1 for a vector.
    """

    roles: Mapping[Role, Any] = {}
    names = NO_NAMES
    gaps: Gaps | None = None  # Where a pass tallies the cells that skipped rows take with them.
    table: Table | None = None
    rows = slice(0, None)  # Of the table.
    before = 0  # The rows of earlier tables.

    def __init__(self, values: Any, n_rows: int, ndim: int) -> None:
        self.values, self.n_rows, self.ndim = values, n_rows, ndim

    @property
    def weights(self) -> Array | None:
        return self.roles.get(WEIGHTS)

    @property
    def keys(self) -> Codes | None:
        return self.roles.get(BY)

    def original(self) -> pl.DataFrame:
        """These rows as the user had them, with any keys that were passed beside them."""
        from suffstat.runtime.polars_pool import rows_of

        assert self.table is not None
        frame = self.table.original(self.rows)
        if self.keys is None or self.names.by:
            return frame
        keys = self.keys.labels[:, [name not in frame.columns for name in self.keys.labels.columns]]
        return rows_of(keys, self.keys.positions()).hstack(frame) if keys.width else frame

    def need_matrix(self) -> None:
        """Refuse a vector, which could be one row or one column."""
        if self.ndim < 2:
            raise InputError(
                f"expected rows of shape (n, d), but the data has {self.ndim} dimension"
                f"{'s' * (self.ndim != 1)}. Reshape your data: "
                "(-1, 1) for one column, (1, -1) for one row"
            )

    def first_gap(self) -> InputError:
        """The error that missing="error" raises, for a batch that has a gap."""
        problem = "a value is missing (NaN), and missing='error'"
        for role, vector in self.roles.items():
            if role.holds == "numbers" and np.isnan(vector).any():
                return self.located(CellError(problem, int(np.isnan(vector).argmax()), role.word))
        if isinstance(self.values, Codes):
            nulls = self.values.labels.is_null().to_numpy()[self.values.positions(), None]
        else:
            nulls = np.isnan(to_host(self.values[:, :]))
        return self.located(CellError(problem, *divmod(int(nulls.argmax()), nulls.shape[1])))

    @contextmanager
    def locating(self) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise self.located(error) from None

    def located(self, error: CellError) -> InputError:
        """The error of a cell in this batch, told by the names that the user knows."""
        row, column = self.rows.start + error.row, error.column
        place = (self.table and self.table.place(row)) or f"row {self.before + row}"
        if isinstance(column, str):
            return InputError(f"{place}, {column}: {error.problem}")
        if self.names.columns:
            place += f", column {self.names.columns[column]!r}"
        elif self.ndim == 2:
            place += f", column {column}"
        return InputError(f"{place}: {error.problem}")
