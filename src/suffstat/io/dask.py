"""Dask collections, as one delayed piece of data and one request for each partition."""

from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from suffstat.errors import InputError
from suffstat.io.request import Request
from suffstat.keys.key_arguments import are_several
from suffstat.keys.pandas_labels import by_position
from suffstat.runtime.threads import one_blas_thread, serial

_PER_ROW = ("by", "weights", "totals")


class Partition(NamedTuple):
    data: Any
    arguments: dict[str, Any]  # The request's arrays, cut to match.
    n_rows: float  # NaN where it is not known.


def _row_chunks(data: Any) -> tuple[float, ...]:
    return tuple(data.chunks[0]) if isinstance(data, da.Array) else (np.nan,) * data.npartitions


def _pieces(data: Any) -> list[Any]:
    if not isinstance(data, da.Array):
        return list(data.to_delayed())
    if data.ndim not in (1, 2):
        raise InputError(f"the data must have one or two dimensions, not shape {data.shape}")
    return list((data.rechunk({1: -1}) if data.ndim == 2 else data).to_delayed().ravel())


def _aligned(value: Any, chunks: tuple[float, ...], word: str) -> list[Any]:
    """An array as long as the data, or a list of such, cut as the data is."""
    if are_several(value):
        return [
            list(parts) for parts in zip(*(_aligned(x, chunks, word) for x in value), strict=True)
        ]
    if not dask.is_dask_collection(value):
        if np.isnan(sum(chunks)):
            raise InputError(
                f"the partitions' lengths are unknown, so {word} must be a column or in Dask too"
            )
        if len(value) != sum(chunks):
            raise InputError(
                f"{word} has {len(value):,} values, but the data has {sum(chunks):,} rows"
            )
        ends = np.cumsum(chunks)
        return [
            dask.delayed(by_position(value, slice(end - size, end)), traverse=False)
            for size, end in zip(chunks, ends, strict=True)
        ]
    if isinstance(value, da.Array) and value.shape[0] == sum(chunks):
        value = value.rechunk({0: chunks})
    if len(_row_chunks(value)) != len(chunks):
        raise InputError(f"{word} must have the same partitions as the data")
    return _pieces(value)


def split(data: Any, request: Request) -> tuple[list[Partition], Request]:
    """The partitions, and the request without its arrays."""
    is_frame = data.ndim == 2 and not isinstance(data, da.Array)
    names = request.resolve(list(data.columns)) if is_frame else None
    if names is not None and not request.keep:  # So that a reader can skip the other columns.
        data = data[names.used(request.kind)]
    chunks, arrays = _row_chunks(data), {}
    for word in _PER_ROW:
        value = getattr(request, word)
        if not (
            value is None or np.isscalar(value) or (names and getattr(names, word) is not None)
        ):
            arrays[word] = _aligned(value, chunks, word)
    parts = [
        Partition(piece, {word: cut[j] for word, cut in arrays.items()}, chunks[j])
        for j, piece in enumerate(_pieces(data))
    ]
    blank: dict[str, Any] = dict.fromkeys(arrays)
    return parts, request._replace(**blank)


class _Work:
    """A function of (data, request), wrapped so that Dask sends it whole, and once."""

    def __init__(self, function: Callable[[Any, Request], Any], request: Request) -> None:
        self.function, self.request = function, request

    def on(self, index: int, data: Any, arguments: dict[str, Any]) -> Any:
        with serial(), one_blas_thread:  # The scheduler has a thread for each core already.
            try:
                return self.function(data, self.request._replace(**arguments))
            except InputError as error:
                raise InputError(f"partition {index}: {error}") from None


def _each(
    function: Callable[[Any, Request], Any], parts: list[Partition], request: Request
) -> list[Any]:
    work = dask.delayed(_Work(function, request), traverse=False)
    return [
        dask.delayed(_Work.on)(work, j, part.data, part.arguments) for j, part in enumerate(parts)
    ]


def reduce(
    data: Any, request: Request, function: Callable[[Any, Request], Any], add: Callable[..., Any]
) -> Any:
    """function of each partition, added in a tree on the active scheduler."""
    results = _each(function, *split(data, request))
    while len(results) > 1:
        results = [dask.delayed(add)(*results[at : at + 8]) for at in range(0, len(results), 8)]
    return results[0].compute()


def lazily(data: Any, request: Request, function: Callable[[Any, Request], Any]) -> Any:
    """function of each partition as a collection: an array for an array, or else a frame."""
    parts, bare = split(data, request)
    is_array = isinstance(data, da.Array)

    def labelled(piece: Any, request: Request) -> Any:
        import pandas as pd

        result = function(piece, request)
        if isinstance(result, pd.DataFrame):
            return result if is_array else result.set_axis(piece.index)
        return (pd.Series if result.ndim == 1 else pd.DataFrame)(result, index=piece.index)

    def no_rows(value: Any) -> Any:
        if isinstance(value, da.Array):
            return np.empty((0, *value.shape[1:]), value.dtype)
        if are_several(value):
            return [no_rows(x) for x in value]
        return value._meta if dask.is_dask_collection(value) else np.asarray(value[:1])[:0]

    # No rows at all show the result's columns, and raise any error that the data is not needed for.
    empty = (
        no_rows(data),
        bare._replace(**{word: no_rows(getattr(request, word)) for word in parts[0].arguments}),
    )
    if is_array and not request.keep:
        shape, results = function(*empty).shape[1:], _each(function, parts, bare)
        blocks = [
            da.from_delayed(x, (part.n_rows, *shape), float)
            for x, part in zip(results, parts, strict=True)
        ]
        return da.concatenate(blocks)
    import dask.dataframe as dd

    divisions = data.divisions if not is_array and data.known_divisions else None
    return dd.from_delayed(
        _each(labelled, parts, bare), labelled(*empty), divisions, verify_meta=False
    )
