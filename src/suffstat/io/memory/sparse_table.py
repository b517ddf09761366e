"""A SciPy sparse matrix as a table, for the models that can use one without making it dense."""

import sys
from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.memory.array_table import ArrayTable
from suffstat.io.request import Request
from suffstat.runtime.arrays import as_numbers


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


class SparseTable(ArrayTable):
    """Its `values` are a CSR array with no cell stored twice. The user's own is not changed."""

    def __init__(self, data: Any, request: Request) -> None:
        from scipy.sparse import csr_array

        request.for_array()
        if data.ndim != 2 or data.shape[1] == 0:
            raise InputError(f"expected rows of shape (n, d), not {data.shape}")
        rows = csr_array(data)
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        rows.data = as_numbers(rows.data)
        self.values, self._kind = rows, request.kind
        self.n_rows, self.width = rows.shape

    @property
    def copies(self) -> bool:
        return True

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        return np.asarray(self.values[block].toarray())
