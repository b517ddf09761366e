"""Data with so many columns that its rows are smaller than its summary, taken as one batch."""

from typing import Any

import numpy as np

from suffstat.io.batch import Batch
from suffstat.io.batching import Batcher, read
from suffstat.io.memory.sparse_table import is_sparse
from suffstat.io.request import Request
from suffstat.io.sources import are_paths, can_reread, is_collection, is_dask, is_file, table_of
from suffstat.runtime.compiling import frozen
from suffstat.runtime.devices import is_foreign
from suffstat.runtime.limits import check_room


def _stacked(blocks: list[Any]) -> Any:
    if not any(map(is_sparse, blocks)):
        return frozen(np.concatenate(blocks))
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")


def _joined(data: Any, request: Request, wider_than: int) -> Batch | None:
    """Wide files or batches as one, if they are sparse or have fewer rows than columns."""
    parts: list[Batch] = []
    rows = 0
    for batch in read(data, request):
        width, rows = batch.values.shape[1], rows + batch.n_rows
        if width <= wider_than or (parts and width != parts[0].values.shape[1]):
            return None
        if not is_sparse(batch.values):
            if rows >= width:
                return None
            check_room(rows * width, f"{rows:,} rows of {width:,} columns")
        batch.table = None  # Or the text that it came from would be kept.
        parts.append(batch)
    if rows == 0:
        return None
    whole = parts[0]
    whole.values, whole.n_rows = _stacked([part.values for part in parts]), rows
    whole.roles = {x: np.concatenate([part.roles[x] for part in parts]) for x in whole.roles}
    return whole


def read_wide(data: Any, request: Request, wider_than: int) -> Batch | None:
    """Wide data that can be read again, as one batch whose values give blocks on demand."""
    if not can_reread(data) or is_dask(data) or is_foreign(data):
        return None
    if is_file(data) or is_collection(data) or are_paths(data, request):
        return _joined(data, request, wider_than)
    listed = isinstance(data, list | tuple) and data and isinstance(data[0], list | np.ndarray)
    shape: Any = (len(data), len(data[0])) if listed else getattr(data, "shape", ())
    if len(shape) != 2 or shape[1] <= wider_than:
        return None
    table = table_of(data, request)
    if table.width <= wider_than or table.n_rows == 0:
        return None
    batcher = Batcher(data, request, table)
    batcher.check_lengths(table.n_rows, at_end=True)
    return batcher.batch(table, slice(0, table.n_rows), convert=False)
