"""Applying a fitted model to new rows: one result a row, in the order given."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array, Seed
from suffstat.errors import CellError, InputError
from suffstat.io.batches import Batch, read
from suffstat.io.request import Request
from suffstat.io.sources import is_dask
from suffstat.models.core.model import Backend, Faults, Model
from suffstat.models.core.state import result
from suffstat.runtime.arguments import generator, whole
from suffstat.runtime.devices import is_foreign, like
from suffstat.runtime.gaps import refuse_infinite
from suffstat.runtime.threads import slices

if TYPE_CHECKING:
    import polars as pl


class Scorer(Model):
    """A model that has something to say of each new row."""

    @abstractmethod
    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Faults]:
        """What `score_table` adds to a batch, and its notes."""

    @result
    def _request(self) -> Request:
        return Request(self._kind, known=self._state.names._replace(weights=None))

    def _asking(self, columns: Any = None, by: Any = None, totals: Any = None) -> Request:
        if columns is None and by is None and totals is None:
            return self._request
        return self._request._replace(columns=columns, by=by, totals=totals)

    def _for_rows(self, data: Any, request: Request, compute: Callable[[Batch], Array]) -> Array:
        """compute(batch) for all rows. A lone value or row gives a float."""
        if type(data) is not np.ndarray and is_dask(data):
            from suffstat.io.dask import lazily

            return lazily(data, request, lambda piece, asked: self._for_rows(piece, asked, compute))
        parts: list[Array] = []
        batch = joined = None
        for batch in read(data, request):
            try:
                part = compute(batch)
            except CellError as error:
                raise batch.located(error) from None
            if batch.table and batch.n_rows < batch.table.n_rows:  # Spare a copy of the result.
                if batch.rows.start == 0:
                    parts.append(joined := np.empty((batch.table.n_rows, *part.shape[1:])))
                joined[batch.rows] = part  # type: ignore[index]
            else:
                parts.append(part)
        if batch is None or len(parts) > 1:
            return np.concatenate(parts or [np.empty(0)])
        lone = batch.ndim == 0 or (batch.ndim == 1 and self._kind == "rows" and batch.n_rows)
        found = parts[0][0] if lone else parts[0]
        return found if type(data) is np.ndarray or not is_foreign(data) else like(data, found)

    def _score_frames(
        self, data: Any, request: Request
    ) -> Iterator[tuple[pl.DataFrame, dict[str, pl.Series]]]:
        """Each batch with its scores beside it, and the scores alone."""
        import polars as pl

        from suffstat.models.core.report import beside, notes_column, numbers

        for batch in read(data, request._replace(keep=True)):
            with batch.locating():
                scores, notes = self._score_columns(batch)
            added = {
                name: x if isinstance(x, pl.Series) else numbers(x) for name, x in scores.items()
            }
            first = added[next(iter(added))].is_null().to_numpy()
            added["note"] = notes_column([*notes, (first, "a value is missing")], batch.n_rows)
            yield beside(batch.original(), added), added

    def score_table(
        self, data: Any, *, columns: Any = None, by: Any = None, backend: Backend = "polars"
    ) -> Any:
        """The rows of `data` with all their columns, their scores, and a note on any lack."""
        return self._score_table(data, self._asking(columns, by), backend)

    def _score_table(self, data: Any, request: Request, backend: Backend) -> Any:
        import polars as pl

        from suffstat.models.core.report import exported
        from suffstat.runtime.polars_pool import stacked

        if is_dask(data):
            from suffstat.io.dask import lazily

            return lazily(
                data, request._replace(keep=True), partial(self._score_table, backend="pandas")
            )
        frames = [rows for rows, _ in self._score_frames(data, request)] or [pl.DataFrame()]
        if all(frame.schema == frames[0].schema for frame in frames):
            return exported(stacked(frames), backend)
        return exported(pl.concat(frames, how="diagonal_relaxed"), backend)


class DensityModel(Scorer):
    """A model with a distribution for the next observation, one for each group."""

    @property
    @abstractmethod
    def _next(self) -> Any:
        """That distribution."""

    @property
    def _stranger(self) -> Any:
        """The distribution for a group that was never seen, if there is one."""
        return None

    def _apply(self, distribution: Any, formula: str, batch: Batch, groups: Array | None) -> Array:
        """A distribution's formula, for each row of a batch under its own group."""
        if self._kind == "rows":
            if batch.n_rows == 0:
                return np.empty(0)
            self._check_width(batch.values.shape[1], distribution.dim)
        x = batch.values if self._kind == "rows" else batch.values[:, 0]
        scores = distribution._map(getattr(type(distribution), formula), x, groups)
        refuse_infinite(batch.values, scores)
        return scores

    def _groups_of(self, batch: Batch) -> Array | None:
        """Each row's group, or −1 if the model has not seen it."""
        keys = self._keys
        if keys is None and batch.keys is None:
            return None
        if keys is None:
            raise InputError("by= was given, but the model has no groups")
        if batch.keys is None or batch.keys.labels.width != keys.width:
            raise InputError(
                f"the model has groups, so each row needs its key: pass by= for {keys.columns}"
            )
        from suffstat.keys.matching import find

        return find(batch.keys.labels, keys).astype(np.int32)[batch.keys.positions()]

    def _scores(self, formula: str, batch: Batch, groups: Array | None) -> Array:
        scores = self._apply(self._next, formula, batch, groups)
        if groups is not None and groups.min(initial=0) < 0:
            stranger = self._stranger
            new = np.nan if stranger is None else self._apply(stranger, formula, batch, None)
            scores = np.where(groups >= 0, scores, new)
        return scores

    def _evaluate(self, formula: str, data: Any, request: Request) -> Array:
        return self._for_rows(
            data, request, lambda batch: self._scores(formula, batch, self._groups_of(batch))
        )

    def log_pdf(self, data: Any, *, columns: Any = None, by: Any = None) -> Array:
        """The log density (or mass) of each row, under its own group. A gap gives NaN."""
        return self._evaluate("_log_pdf", data, self._asking(columns, by))

    def tail_probability(self, data: Any, *, columns: Any = None, by: Any = None) -> Array:
        """For each row, the chance that the model would give one at least as extreme."""
        return self._evaluate("_tail", data, self._asking(columns, by))

    def sample(self, n: int, rng: Seed = None) -> Array:
        """n new observations, with an axis for the groups after the first."""
        return self._next.sample(n, rng)

    def _sample_frames(self, n: int, rng: Seed) -> Iterator[pl.DataFrame]:
        """n draws for each group as rows, a few at a time."""
        from suffstat.models.core.report import beside, labels_column, numbers

        source, keys = generator(rng), self._keys
        shape = self.sample(0).shape[1:]
        for part in slices(whole(n, "count"), (1 << 20) // prod(shape)) or [slice(0, 0)]:
            width = shape[-1] if self._kind == "rows" else 1
            draws = self.sample(part.stop - part.start, source).reshape(-1, width)
            column = numbers if draws.dtype.kind in "if" else lambda x: labels_column(x.tolist())
            columns = dict(zip(self._variables(draws.shape[1]), map(column, draws.T), strict=True))
            yield beside(None if keys is None else keys[np.arange(len(draws)) % len(keys)], columns)

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Faults]:
        groups = self._groups_of(batch)
        formulas = {"log_pdf": "_log_pdf", "tail_probability": "_tail"}
        scores = {name: self._scores(formula, batch, groups) for name, formula in formulas.items()}
        if groups is None:
            return scores, []
        new = "a new group" if self._stranger is None else "a new group, scored by the prior"
        faults = [(faulty[groups], reason) for faulty, reason in self._faults() if faulty.any()]
        return scores, [(groups < 0, new), *faults]
