"""Finding the rows that cannot be used: gaps are skipped, infinities and bad weights refused."""

import threading

import numpy as np

from suffstat._types import Array
from suffstat.errors import CellError
from suffstat.runtime.compiling import frozen, kernel, summing_kernel
from suffstat.runtime.threads import run, slices

_FINITE_ROWS = 1 << 19
NO_WEIGHTS = frozen(np.empty(0))
INFINITE = "the value is infinite; replace it with NaN to skip it"


class Gaps:
    """Counts, for a warning, the rows skipped for a gap though their other cells had values."""

    rows = 0
    by_column: Array = np.zeros((), dtype=np.int64)  # The gaps in those rows.
    _lock = threading.Lock()

    def add(self, rows: int, by_column: Array) -> None:
        with self._lock:
            self.rows += rows
            self.by_column = self.by_column + by_column


@summing_kernel
def _mark_gaps(values: Array, weights: Array) -> None:
    """Set to NaN the non-zero weight of each row with a NaN or infinite cell: x × 0 is NaN."""
    n, dim = values.shape
    if dim >= 16 and values.strides[1] < values.strides[0]:
        for i in range(n):
            check = 0.0
            for j in range(dim):
                check += values[i, j] * 0.0
            weights[i] += check if weights[i] != 0 else 0.0
        return
    for start in range(0, n, 512):
        for j in range(dim):
            for i in range(np.uint64(start), np.uint64(min(start + 512, n))):
                weights[i] += values[i, j] * 0.0 if weights[i] != 0 else 0.0


@kernel
def _skip_marked(values: Array, weights: Array, by_column: Array) -> tuple[int, int, int]:
    """Set NaN weights to 0. Returns (such rows, those partly filled, first infinite row or −1)."""
    dim, cleared, partly_filled = values.shape[1], 0, 0
    for i in range(len(weights)):
        if weights[i] != weights[i]:
            weights[i], empty = 0.0, 0
            cleared += 1
            for j in range(dim):
                if np.isinf(values[i, j]):
                    return cleared, partly_filled, i
                empty += np.isnan(values[i, j])
            if 0 < empty < dim:
                partly_filled += 1
                for j in range(dim):
                    by_column[j] += np.isnan(values[i, j])
    return cleared, partly_filled, -1


@kernel
def _has_bad_weight(weights: Array) -> bool:
    bad = False
    for i in range(len(weights)):
        bad |= (weights[i] < 0) | (weights[i] == np.inf)
    return bad


def checked_weights(weights: Array | None, rows: slice, name: str = "weights") -> Array:
    """These rows' weights as float64, each NaN or finite and not negative; empty for None."""
    if weights is None:
        return NO_WEIGHTS
    part = np.ascontiguousarray(weights[rows], dtype=np.float64)
    if _has_bad_weight(part := frozen(part)):
        row = int(np.argmax((part < 0) | np.isinf(part)))
        problem = f"{name} must be finite and not negative, but this is {part[row]:g}"
        raise CellError(problem, rows.start + row, name)
    return part


def screen(values: Array, weights: Array, start: int, gaps: Gaps | None) -> tuple[Array, int]:
    """Weights that are 0 on the rows with a gap, and the number of those rows.

    `start` is the first row's position, for the error that an infinite cell raises.
    """
    usable = weights.copy() if len(weights) else np.ones(len(values))
    by_column = np.zeros(values.shape[1], dtype=np.int64)
    _mark_gaps(values, usable)
    skipped, partly_filled, infinite = _skip_marked(values, usable, by_column)
    if infinite >= 0:
        raise CellError(INFINITE, start + infinite, int(np.argmax(np.isinf(values[infinite]))))
    if partly_filled and gaps is not None:
        gaps.add(partly_filled, by_column)
    return frozen(usable), skipped


def _all_finite(results: Array) -> bool:
    if len(results) <= _FINITE_ROWS:
        return bool(np.isfinite(results).all())
    return all(run(lambda rows: _all_finite(results[rows]), slices(len(results), _FINITE_ROWS)))


def refuse_infinite(values: Array, results: Array) -> None:
    """Raise for an infinite cell, looking only at the rows whose results are not finite."""
    if type(values) is not np.ndarray:  # On a device, it was checked as it was mapped.
        return
    if len(results) == 1 and results.ndim == 1 and abs(results[0]) < np.inf:
        return
    if not _all_finite(results):
        suspects = np.flatnonzero(~np.isfinite(results).reshape(len(results), -1).all(axis=1))
        for start in range(0, len(suspects), 1024):
            rows, columns = np.nonzero(np.isinf(values[suspects[start : start + 1024]]))
            if len(rows):
                raise CellError(INFINITE, int(suspects[start + rows[0]]), int(columns[0]))
