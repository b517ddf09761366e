"""What the models of several Normal columns share."""

from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.distributions.elliptical import Elliptical
from suffstat.io.batches import Batch
from suffstat.linalg.imputation import imputed
from suffstat.models.core.model import Faults
from suffstat.models.core.scoring import DensityModel


class RowModel(DensityModel):
    _kind = "rows"

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Faults]:
        import polars as pl

        scores, notes = super()._score_columns(batch)
        if (dim := self._next.dim) > 1:
            rows, groups = batch.values.reshape(-1, dim), self._groups_of(batch)
            found = self._next._oddest(rows, groups)
            if groups is not None:
                new, stranger = groups < 0, self._stranger
                found[new] = np.nan if stranger is None else stranger._oddest(rows[new], None)
            top = pl.Series(found, nan_to_null=True)
            scores["top_column"] = pl.Series(self._variables(dim)).gather(top.cast(pl.UInt32))
        return scores, notes

    def _filled(self, batch: Batch) -> Array:
        normal, groups = self._next, self._groups_of(batch)
        if batch.n_rows == 0:
            return np.empty((0, normal.dim))
        self._check_width(batch.values.shape[1], normal.dim)

        def under(each: Elliptical, values: Array, groups: Array | None) -> Array:
            dim = each.dim
            return imputed(
                values, each.centre.reshape(-1, dim), each._precision.reshape(-1, dim, dim), groups
            )

        filled = under(normal, batch.values, groups)
        if groups is not None and self._stranger is not None:
            filled[groups < 0] = under(self._stranger, filled[groups < 0], None)
        return filled

    def impute(self, data: Any, *, columns: Any = None, by: Any = None) -> Array:
        """The rows as an array (n, d), with each gap filled by its mean given the rest of its row.

        The gaps of a group that has no answer stay NaN.
        """
        return self._for_rows(data, self._asking(columns, by)._replace(on_host=True), self._filled)
