"""Batches whose values may be a sparse matrix."""

from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError
from suffstat.io.batch import Batch
from suffstat.io.memory.sparse_table import is_sparse
from suffstat.linalg.affine import Affine
from suffstat.linalg.sparse_matrix import SparseCentred, map_centred, stored_gaps
from suffstat.models.core.observations import Vectors
from suffstat.runtime.gaps import Gaps, refuse_infinite
from suffstat.runtime.limits import check_room
from suffstat.summaries.kernels.states import MISSING, WEIGHT, split_state, state_size
from suffstat.summaries.moments import Moments

_NO_GAPS = {
    "error": "a value is missing (NaN), and missing='error'",
    "em": "missing='em' does not fill the gaps of a sparse matrix; pass it as .toarray()",
}


def centred_sparse(batch: Batch, gaps: Gaps | None, missing: str) -> SparseCentred:
    data = SparseCentred(batch.values, batch.weights, gaps)
    if data.first_gap and missing in _NO_GAPS:
        raise CellError(_NO_GAPS[missing], *data.first_gap)
    return data


def refuse_sparse_gaps(values: Any) -> None:
    """Under missing="em", which would be expected to fill them."""
    for rows, columns in stored_gaps(values, None):
        raise CellError(_NO_GAPS["em"], int(rows[0]), int(columns[0]))


def mapped(affine: Affine, values: Any, sd: Array) -> Array:
    """affine(values), for rows that are dense or sparse. `sd` is as in `map_centred`."""
    if is_sparse(values):
        return map_centred(values, affine.centre, sd, affine.matrix.T)[0]
    found = affine(values)
    refuse_infinite(values, found[:, 0])
    return found


class DenseOrSparse(Vectors):
    """Several numbers a row, under the model's setting `missing`."""

    def __init__(self, missing: str) -> None:
        self._missing = missing

    def summarise(self, batch: Batch) -> Moments:
        if not is_sparse(batch.values):
            return super().summarise(batch)
        dim = batch.values.shape[1]
        spared = "which fit spares if n_components is a small whole number"
        check_room(state_size(dim), f"the covariance of {dim:,} columns, {spared},")
        data, state = centred_sparse(batch, batch.gaps, self._missing), np.zeros(state_size(dim))
        state[MISSING], state[WEIGHT] = data.skipped, data.weight
        origin, remainder, scatter = split_state(state, dim)
        origin[:] = data.origin + data.remainder
        remainder[:] = data.remainder - (origin - data.origin)
        data.scatter(out=scatter)
        return Moments(state)
