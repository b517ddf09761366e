"""Running a function of (data, request) on each partition of a Dask collection.

Dask optimises each collection that it is asked for apart. Two columns of one frame may then be
shuffled or read in different ways, and their rows no longer pair. So a frame and the Series that
go with it always become one expression first.
"""

from collections.abc import Callable, Iterator
from typing import Any

import dask
import dask.array as da
import numpy as np

from suffstat.errors import InputError
from suffstat.io.request import Request
from suffstat.keys.pandas_labels import are_several, by_position
from suffstat.runtime.threads import one_blas_thread, serial

Function = Callable[[Any, Request], Any]
_FAN_IN = 8


def _is_frame(value: Any) -> bool:
    """Whether it is a Dask DataFrame, Series or Index."""
    return dask.is_dask_collection(value) and hasattr(value, "divisions")


def _row_chunks(data: Any) -> tuple[float, ...]:
    return (np.nan,) * data.npartitions if _is_frame(data) else tuple(data.chunks[0])


def _delayed(value: Any, chunks: tuple[float, ...], word: str) -> list[Any]:
    """A collection or an array, as one delayed object for each of the data's partitions."""
    if not dask.is_dask_collection(value):
        if np.isnan(sum(chunks)):
            raise InputError(
                f"the partitions' lengths are unknown, so {word} must be a column or in Dask too"
            )
        if len(value) != sum(chunks):
            raise InputError(
                f"{word} has {len(value):,} values, but the data has {sum(chunks):,} rows"
            )
        return [
            dask.delayed(by_position(value, slice(end - size, end)), traverse=False)
            for size, end in zip(chunks, np.cumsum(chunks), strict=True)
        ]
    if _is_frame(value):
        return list(value.to_delayed(optimize_graph=False))
    if value.ndim not in (1, 2):
        raise InputError(f"{word} must have one or two dimensions, not shape {value.shape}")
    if value.shape[0] == sum(chunks):
        value = value.rechunk({0: chunks})
    return list((value.rechunk({1: -1}) if value.ndim == 2 else value).to_delayed().ravel())


def _no_rows(value: Any) -> Any:
    if isinstance(value, da.Array):
        return np.empty((0, *value.shape[1:]), value.dtype)
    return value._meta if _is_frame(value) else np.asarray(value[:1])[:0]


class _Position(int):
    """Stands in a request for one of the vectors that come with each partition."""


class _Task:
    """A function with its request, wrapped so that Dask sends it whole, and once."""

    def __init__(self, function: Function, request: Request) -> None:
        self.function, self.request = function, request

    def __call__(self, data: Any, *vectors: Any, partition_info: Any = None) -> Any:
        def filled(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: filled(x) for name, x in value.items()}
            if isinstance(value, list):
                return list(map(filled, value))
            return vectors[value] if isinstance(value, _Position) else value

        request = self.request._replace(roles=filled(self.request.roles))
        with serial(), one_blas_thread:  # The scheduler has a thread for each core already.
            try:
                return self.function(data, request)
            except InputError as error:
                where = f"partition {partition_info['number']}: " if partition_info else ""
                raise InputError(f"{where}{error}") from None


class _Partitioned:
    """A collection, with the arguments of a request that have a value for each of its rows."""

    def __init__(self, data: Any, request: Request) -> None:
        if not (_is_frame(data) or isinstance(data, da.Array)):
            kind = type(data).__name__
            raise InputError(f"a Dask {kind} is not a table; pass an array, a frame or a Series")
        named = None
        if _is_frame(data) and data.ndim == 2:
            numeric = list(data._meta.select_dtypes(["number", "bool"])) if request.mixed else None
            named = request.resolve(list(data.columns), numeric=numeric)
            if not request.keep:  # So that a reader can skip the other columns.
                data = data[named.used(request.kind)]
        self.data, self.vectors, self.words = data, [data], ["the data"]
        roles = {
            role: x
            if np.isscalar(x) or (named and role in named.roles)
            else self._set_aside(x, role.word)
            for role, x in request.roles.items()
        }
        self.request = request._replace(roles=roles)

    def _set_aside(self, value: Any, word: str) -> Any:
        if isinstance(value, dict):
            return {name: self._set_aside(x, word) for name, x in value.items()}
        if are_several(value):
            return [self._set_aside(x, word) for x in value]
        if dask.is_dask_collection(value) and not isinstance(value, da.Array):
            self._check_count(getattr(value, "npartitions", 0), word)
        self.vectors.append(value)
        self.words.append(word)
        return _Position(len(self.vectors) - 2)

    def _check_count(self, partitions: int, word: str) -> None:
        if partitions != len(_row_chunks(self.data)):
            raise InputError(f"{word} must have the same partitions as the data")

    @property
    def are_frames(self) -> bool:
        return all(map(_is_frame, self.vectors))

    def as_frame(self, function: Function, meta: Any) -> Any:
        import dask.dataframe as dd

        return dd.map_partitions(
            _Task(function, self.request),
            *self.vectors,
            meta=meta,
            enforce_metadata=False,
            align_dataframes=False,
        )

    def as_delayed(self, function: Function) -> Iterator[Any]:
        if self.are_frames:
            yield from self.as_frame(function, (None, object)).to_delayed()
            return
        chunks = _row_chunks(self.data)
        cut = [_delayed(x, chunks, word) for x, word in zip(self.vectors, self.words, strict=True)]
        for each, word in zip(cut, self.words, strict=True):
            self._check_count(len(each), word)
        task = dask.delayed(_Task(function, self.request), traverse=False)
        for number, parts in enumerate(zip(*cut, strict=True)):
            yield dask.delayed(_Task.__call__)(task, *parts, partition_info={"number": number})


def reduce_partitions(
    data: Any, request: Request, function: Function, add: Callable[..., Any]
) -> Any:
    """`function` of each partition, added in a tree on the active scheduler."""
    results = list(_Partitioned(data, request).as_delayed(function))
    while len(results) > 1:
        starts = range(0, len(results), _FAN_IN)
        results = [dask.delayed(add)(*results[at : at + _FAN_IN]) for at in starts]
    return results[0].compute()


def map_partitions(data: Any, request: Request, function: Function) -> Any:
    """`function` of each partition as a collection: an array for an array, or else a frame."""
    parts, is_array = _Partitioned(data, request), isinstance(data, da.Array)

    def indexed(partition: Any, request: Request) -> Any:
        import pandas as pd

        result = function(partition, request)
        if isinstance(result, pd.DataFrame):
            return result if is_array else result.set_axis(partition.index)
        return (pd.Series if result.ndim == 1 else pd.DataFrame)(result, index=partition.index)

    stays_array = is_array and not request.keep
    # No rows at all show the result's columns, and raise any error that the data is not needed for.
    empty = _Task(function if stays_array else indexed, parts.request)(
        *map(_no_rows, parts.vectors)
    )
    if stays_array:
        sized = zip(parts.as_delayed(function), _row_chunks(data), strict=True)
        return da.concatenate(
            [da.from_delayed(x, (n, *empty.shape[1:]), empty.dtype) for x, n in sized]
        )
    if parts.are_frames:
        return parts.as_frame(indexed, empty)
    import dask.dataframe as dd

    divisions = data.divisions if not is_array and data.known_divisions else None
    return dd.from_delayed(list(parts.as_delayed(indexed)), empty, divisions, verify_meta=False)
