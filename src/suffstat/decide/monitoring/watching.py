"""One call's way through its data: in order of time for each series, and all or nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from suffstat._types import Array, Data
from suffstat.decide.monitoring.admission import NEW, PROGRESS, admit, find_repeats, survey
from suffstat.decide.monitoring.readings import Reader, Readings, RowVectors
from suffstat.decide.monitoring.scoring import OPENING, Rules, score_rows
from suffstat.decide.monitoring.series_store import SeriesStore
from suffstat.decide.monitoring.settings import Knowledge, MonitorSettings
from suffstat.decide.monitoring.time_gaps import Limits, limits_of
from suffstat.errors import InputError
from suffstat.io.sources import can_reread, is_dask
from suffstat.runtime.compiling import frozen
from suffstat.runtime.threads import run, thread_count

T = TypeVar("T")
_ROWS_PER_THREAD = 1 << 13


class OutOfOrderError(Exception):
    """Rows came after later ones of their series had been learned. Gather them all, and retry."""


class Scored(NamedTuple):
    """scores: expected, lower, upper and tail probability, (4, rows). verdicts: from `admit`."""

    readings: Readings
    scores: Array
    verdicts: Array


def scores_of(
    store: SeriesStore,
    rules: Rules,
    series: Array,
    vectors: RowVectors,
    verdicts: Array,
    met: Array,
) -> Array:
    """Score and learn the new rows. Each thread takes a range of the series that are `met`."""
    if rules.long_period and not len(store.seasons):
        new = np.bincount(series[verdicts == NEW], minlength=len(store))
        if (store.series["n"] + new > OPENING).any():
            store.need_seasons()
    scores = np.empty((4, len(series)))
    tasks = max(min(thread_count(), len(met), len(series) // _ROWS_PER_THREAD), 1)
    starts = np.sort(met)[np.arange(1, tasks) * len(met) // tasks].tolist()

    def work(among: tuple[int, int]) -> None:
        score_rows(*among, series, verdicts, *vectors, store.series, store.seasons, rules, scores)

    run(work, list(pairwise([0, *starts, len(store)])))
    return scores


class Watch:
    """Learns rows in place, which spares copying a large store, and keeps what it takes to undo it.

    known: what the monitor knows now; None until there has been a row with a time.
    """

    def __init__(self, settings: MonitorSettings, known: Knowledge | None, level: float) -> None:
        self.known, self._settings, self._level = known, settings, level
        self._first = known and known.store
        self._store = self._first
        self._progress = np.zeros(0, PROGRESS)
        self._backups: list[tuple[Array, SeriesStore]] = []

    def undo(self) -> None:
        """Put the store that the call began with back as it was."""
        while self._first and self._backups:
            self._first.put(*self._backups.pop())

    def _place(self, part: Readings) -> tuple[Array, Array]:
        """The series of each row, and the distinct ones. New series are added to the store."""
        keys, used = part.used_keys()
        store = self._store or SeriesStore.blank(keys)
        store, met = store.including(keys)
        if more := len(store) - len(self._progress):
            self._progress = np.concatenate([self._progress, np.zeros(more, PROGRESS)])
        self._store, progress = store, self._progress
        fresh = met[~progress["is_met"][met]]
        if store is self._first and len(fresh):
            self._backups.append((fresh, store.take(fresh)))
        progress["is_met"][fresh], progress["latest"][fresh] = True, -np.inf
        progress["boundary"][fresh] = store.ledger["time"][fresh]
        return part.for_each_row(used, met), met

    def _find_repeats(self, store: SeriesStore, series: Array, vectors: RowVectors) -> None:
        rows = np.flatnonzero(vectors.times == self._progress["boundary"][series])
        values = vectors.values[rows]
        totals = vectors.totals[rows] if len(vectors.totals) else np.ones(len(rows))
        usable = np.flatnonzero(~np.isnan(values) & (totals > 0))
        usable = usable[np.argsort(series[rows][usable], kind="stable")]
        series = series[rows][usable]
        if self._progress["is_decided"][series].any():
            raise OutOfOrderError
        find_repeats(series, values[usable], totals[usable], store.ledger, self._progress)

    def _check_totals(self, store: SeriesStore, met: Array, vectors: RowVectors) -> None:
        """Totals that were passed as numbers are not remembered, and must not silently become 1."""
        role = self._settings.model.observations.totals
        if (
            role
            and not len(vectors.totals)
            and np.setdiff1d(store.series["total"][met], [0, 1]).size
        ):
            raise InputError(f"the earlier rows had {role.word}; pass {role.word}= for these too")

    def _limits(self, known: Knowledge, met: Array, times: Array) -> Limits:
        """Times that are all in the future are those of a simulation, and are not mistyped."""
        limits, earlier = limits_of(known.clock, known.second), known.store.ledger["time"]
        if self._progress["latest"][met].max() <= limits.future:
            return limits
        first = min(np.fmin.reduce(times), earlier.min(initial=np.inf, where=earlier > -np.inf))
        return limits._replace(future=np.inf) if first > limits.future else limits

    def _learn(self, parts: Sequence[Readings]) -> list[Scored]:
        """The parts together, sorted by time if they need to be."""
        series, met = self._place(parts[0])
        vectors = parts[0].vectors
        if len(parts) > 1:
            others = [self._place(part) for part in parts[1:]]
            series = np.concatenate([series, *(rows for rows, _ in others)])
            met = np.unique(np.concatenate([met, *(distinct for _, distinct in others)]))
            vectors = RowVectors.joined([part.vectors for part in parts])
        store, progress, order = self._store, self._progress, None
        assert store is not None
        self.known = self._settings.knowing(self.known, store, parts[-1], vectors.times)
        self._check_totals(store, met, vectors)
        before = progress[met]
        if (at_boundary := survey(series, vectors.times, progress)) < 0:
            progress[met], order = before, np.argsort(vectors.times, kind="stable")
            series, vectors = series[order], vectors.at(order)
            if (at_boundary := survey(series, vectors.times, progress)) < 0:
                raise OutOfOrderError
        if at_boundary:
            self._find_repeats(store, series, vectors)
        limits = self._limits(self.known, met, vectors.times)
        verdicts = admit(series, vectors.times, *vectors[2:], store.ledger, progress, limits)
        rules = self._settings.rules(self.known, self._level)
        scores = scores_of(store, rules, frozen(series), vectors, verdicts, met)
        if order is not None:
            back = np.empty_like(order)
            back[order] = np.arange(len(order))
            scores, verdicts = scores.take(back, axis=1), verdicts[back]
        ends = np.cumsum([0, *(len(part.vectors.times) for part in parts)])
        return [
            Scored(part, scores[:, start:stop], verdicts[start:stop])
            for part, (start, stop) in zip(parts, pairwise(ends), strict=True)
        ]

    def _unscored(self, part: Readings) -> Scored:
        return Scored(part, np.empty((4, 0)), np.empty(0, np.uint8))

    def in_turn(self, parts: Iterable[Readings]) -> Iterator[Scored]:
        """A part at a time, so that memory does not grow with the data."""
        for part in parts:
            yield from self._learn([part]) if len(part.vectors.times) else [self._unscored(part)]

    def at_once(self, parts: Iterable[Readings]) -> Iterator[Scored]:
        """For rows in any order."""
        parts = list(parts)
        filled = [part for part in parts if len(part.vectors.times)]
        yield from self._learn(filled) if filled else map(self._unscored, parts[:1])


def watched(
    settings: MonitorSettings,
    known: Knowledge | None,
    reader: Reader,
    data: Data,
    level: float,
    collect: Callable[[Iterator[Scored]], T],
    learn: bool,
) -> tuple[T, Knowledge | None]:
    """`collect` of the scored rows, and what is then known. After an error, `known` is as it was.

    Rows mostly come in order, so that is tried first wherever the data can be read again.
    """

    def attempt(
        way: Callable[[Watch, Iterable[Readings]], Iterator[Scored]],
    ) -> tuple[T, Knowledge | None]:
        watch, is_kept = Watch(settings, known, level), False
        try:
            result = collect(way(watch, reader.read(data, known.clock if known else None)))
            is_kept = learn
            return result, watch.known
        finally:
            if not is_kept:
                watch.undo()

    if can_reread(data) and not is_dask(data):
        with suppress(OutOfOrderError):
            return attempt(Watch.in_turn)
    return attempt(Watch.at_once)
