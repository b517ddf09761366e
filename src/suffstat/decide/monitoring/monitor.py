"""The monitor and its verbs."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

import numpy as np
import polars as pl

import suffstat
from suffstat._types import Array, Backend, Column, Data
from suffstat.decide.monitoring import incidents, status
from suffstat.decide.monitoring.durations import Duration
from suffstat.decide.monitoring.scored_frames import scored_frame
from suffstat.decide.monitoring.settings import Knowledge, MonitorSettings
from suffstat.decide.monitoring.watching import Scored, watched
from suffstat.errors import InputError, NotFittedError, UndefinedError
from suffstat.keys.matching import find
from suffstat.models.core.learning import check_same_settings
from suffstat.models.core.model import Model, Totals
from suffstat.models.core.result_frames import as_html, exported
from suffstat.models.core.saving import Storable
from suffstat.runtime.arguments import checked_level
from suffstat.runtime.polars_pool import rows_of
from suffstat.summaries.names import NO_NAMES, Names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")


def _discard(parts: Iterator[Scored]) -> None:
    deque(parts, maxlen=0)


class Monitor(Storable):
    """Scores each row against its own series' past, and then learns it.

    model: what a row holds. `BayesNormal()`, the default, is a number; `BayesPoisson()` is a count
        with `exposure=`; `BayesBernoulli()` is successes out of `trials=`.
    half_life: the time in which a row's weight in the baseline halves, such as "7d"; a number, if
        the times are numbers. "auto" takes whichever has been predicting each series best.
    season: the length of a cycle, such as "1d" or "7d", or None. "auto" follows the day or the
        week, for each series that it predicts better.

    >>> values = np.sin(np.arange(500.0) ** 2) + 9 * (np.arange(500) == 400)
    >>> monitor = Monitor()
    >>> rows = monitor.watch(values, time=np.arange(500))
    >>> monitor.incidents(rows).select("start", "alarms", "direction").rows()
    [(400, 1, 'high')]
    """

    _known: Knowledge | None = None

    def __init__(
        self,
        model: Model[Any] | None = None,
        half_life: Duration = "auto",
        season: Duration | None = "auto",
    ) -> None:
        self._settings = MonitorSettings.checked(model, half_life, season)

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return self._settings._asdict() | {"model": copy.copy(self._settings.model)}

    # Watching.

    def _pass(
        self,
        known: Knowledge | None,
        data: Data,
        given: tuple[Column, Column, Column, Totals],
        collect: Callable[[Iterator[Scored]], T],
        level: float = 0.95,
        learn: bool = True,
    ) -> T:
        reader = self._settings.reader(known, *given, keep=collect is not _discard)
        result, known = watched(self._settings, known, reader, data, level, collect, learn)
        if learn:
            self._known = known
        return result

    def watch(
        self,
        data: Data,
        *,
        time: Column = None,
        columns: Column = None,
        by: Column = None,
        level: float = 0.95,
        below: float | None = None,
        backend: Backend = "polars",
        **totals: Unpack[Totals],
    ) -> Any:
        """The rows of `data` in the order given, with `expected`, `lower`, `upper`,
        `tail_probability` and a `note` on any lack. Each row is learned once it is scored.

        time: a column's name or an array: dates, datetimes, text or numbers, in any order.
        columns: the name of the values. Names are remembered, so later calls need none.
        by: the keys of the series, as names or as arrays.
        level: the probability between `lower` and `upper`.
        below: return only the new rows whose tail probability is under this, or that have none.
        backend: "polars", "pandas" or "pyarrow".
        totals: `trials=` or `exposure=`, what lies behind each count, for the models of counts.
        """
        collect = partial(
            scored_frame,
            below=None if below is None else incidents.threshold(below),
            backend=backend,
        )
        given = time, columns, by, totals
        return self._pass(self._known, data, given, collect, checked_level(level))

    def score_table(
        self,
        data: Data,
        *,
        time: Column = None,
        columns: Column = None,
        by: Column = None,
        level: float = 0.95,
        backend: Backend = "polars",
        **totals: Unpack[Totals],
    ) -> Any:
        """What `watch` would return for `data`, with the monitor left as it is.

        `time`, `columns`, `by`, `level`, `backend` and the `totals` are as in `watch`.
        """
        collect, given = (
            partial(scored_frame, below=None, backend=backend),
            (time, columns, by, totals),
        )
        return self._pass(self._known, data, given, collect, checked_level(level), learn=False)

    def partial_fit(
        self,
        data: Data,
        *,
        time: Column = None,
        columns: Column = None,
        by: Column = None,
        **totals: Unpack[Totals],
    ) -> Self:
        """Learn `data`, with no result. `time`, `columns`, `by` and `totals` are as in `watch`."""
        self._pass(self._known, data, (time, columns, by, totals), _discard)
        return self

    def fit(
        self,
        data: Data,
        *,
        time: Column,
        columns: Column = None,
        by: Column = None,
        **totals: Unpack[Totals],
    ) -> Self:
        """Start afresh from `data`. `time`, `columns`, `by` and `totals` are as in `watch`."""
        self._pass(None, data, (time, columns, by, totals), _discard)
        return self

    def merge(self, other: Monitor, *, again: bool = False) -> Self:
        """A new monitor, with the series of this one and of `other`, which must all differ.

        again: is refused, since two histories of one series do not add.
        """
        if not isinstance(other, Monitor):
            raise InputError(f"cannot merge a {type(other).__name__} into a Monitor")
        if again:
            raise InputError("again= does not apply to monitors, which count no row twice")
        check_same_settings(self._settings.stored(), other._settings.stored())
        merged = type(self)(*self._settings)
        if self._known and other._known:
            merged._known = self._known.merged(other._known)
        else:
            merged._known = copy.deepcopy(self._known or other._known)
        return merged

    def __copy__(self) -> Self:
        """The state changes in place, so no copy shares it."""
        return copy.deepcopy(self)

    # What it has learned.

    @property
    def _fitted(self) -> Knowledge:
        if self._known is None:
            raise NotFittedError("this Monitor has seen no data; call watch first")
        return self._known

    @property
    def names(self) -> Names:
        """The columns that the monitor remembers."""
        return self._known.names if self._known else NO_NAMES

    @property
    def group_keys(self) -> pl.DataFrame | None:
        """The keys of the series as a frame, in order; None without groups."""
        if self._known is None or (keys := self._known.store.keys) is None:
            return None
        return rows_of(keys, self._known.store.in_order())

    def _counts(self, name: str) -> Array:
        return self._known.store.counts(name) if self._known else np.zeros((), np.int64)[()]

    @property
    def n(self) -> Array:
        """The number of rows learned; for each of `group_keys`, if there are groups."""
        return self._counts("n")

    @property
    def n_missing(self) -> Array:
        """The number of rows that had no value, or no time that could be used."""
        return self._counts("n_missing")

    @property
    def n_skipped(self) -> Array:
        """The number of rows that had been seen already, or came after later ones were learned."""
        return self._counts("n_skipped")

    def table(self, level: float = 0.95, backend: Backend = "polars") -> Any:
        """A row for each series, as a frame of the `backend`: its counts, its last time, what it
        expects of its next row, with a band at `level`, and the half-life and season in use.
        """
        rules = self._settings.rules(self._fitted, checked_level(level))
        return exported(status.status_table(self._fitted, rules), backend)

    def incidents(
        self,
        rows: Data,
        below: float = 0.001,
        side: incidents.Side = None,
        *,
        time: Column = None,
        columns: Column = None,
        by: Column = None,
        backend: Backend = "polars",
    ) -> Any:
        """A row for each run of alarms: its `start`, `end`, number of `alarms`, and the
        `direction`, value (`worst`) and scores of its least probable row.

        rows: the frame that `watch` returned.
        below: a row is an alarm if its tail probability is under this.
        side: "high" or "low", for only the alarms above, or below, what was expected.
        time, columns, by: names, if they are not the remembered ones. `backend` is as in `watch`.
        """
        frame, store = incidents.as_frame(rows), self._fitted.store
        tails = incidents.score_column(frame, "tail_probability").cast(pl.Float64).to_numpy()
        frame = rows_of(frame, np.flatnonzero(tails < incidents.threshold(below)))
        alarms = incidents.watched_rows(
            frame, *self._fitted.labels(time, columns, by), self._fitted.clock
        )
        alarms = alarms.at(alarms.are_alarms(below, side))
        store.check_width(alarms.keys)
        steps = store.series["step"]
        if alarms.keys is not None and store.keys is not None:
            # A series that is not known, after `score_table` or `forget`, is taken to be typical.
            steps = np.append(steps, np.median(steps))[find(alarms.keys, store.keys)]
        return exported(incidents.incident_table(alarms, steps), backend)

    def silent(
        self, now: Any = None, after: Duration | None = None, backend: Backend = "polars"
    ) -> Any:
        """The series that have stopped reporting, as a frame of the `backend`.

        now: a time of the data's kind, or "system" for the computer's. The default is the latest
            time of any series.
        after: how long a silence must be. The default is 5 of the series' usual steps, or twice
            its second longest gap of late if that is more, so that a shop may close every weekend.
        """
        return exported(status.silence_table(self._fitted, now, after), backend)

    def forget(self, after: Duration) -> Self:
        """Drop the series whose last row is more than `after` before the latest of any series."""
        known = self._fitted
        is_gone = status.are_silent(known, status.quiet_times(known, None), after)
        if is_gone.any():
            self._known = known._replace(store=known.store.take(np.flatnonzero(~is_gone)))
        return self

    # Showing and keeping it.

    def plot(self, rows: Data = None, ax: Any = None, **options: Any) -> Figure:
        """Draw the `rows` that `watch` returned, on `ax`. `options` go to `plot.alarms`."""
        if rows is None:
            raise UndefinedError(
                "a monitor keeps no rows; draw those that watch returns (suffstat watch --plot)"
            )
        named = (options.pop(name, None) for name in ("time", "columns", "by"))
        time, columns, by = self._fitted.labels(*named)
        return suffstat.plot.alarms(rows, time=time, columns=columns, by=by, ax=ax, **options)

    def stored(self) -> dict[str, Any]:
        """The settings and the state, as the plain data of a model file."""
        return {"settings": self._settings.stored(), "state": self._known and self._known.stored()}

    @classmethod
    def restored(cls, content: dict[str, Any]) -> Self:
        """The monitor whose `stored` gave this `content`."""
        monitor = cls(*MonitorSettings.restored(content["settings"]))
        if content["state"] is not None:
            monitor._known = Knowledge.restored(content["state"])
        return monitor

    def _repr_html_(self) -> str:
        return as_html(repr(self), self.table)

    def __repr__(self) -> str:
        model, half_life, season = self._settings
        parts: dict[str, Any] = {
            "model": type(model).__name__,
            "half_life": half_life,
            "season": season,
        }
        parts = {name: x for name, x in parts.items() if x != "auto"}
        if self._known and self._known.store.keys is not None:
            parts["groups"] = len(self._known.store)
        counts = {name: np.sum(self._counts(name)) for name in ("n", "n_missing", "n_skipped")}
        parts |= {name: count for name, count in counts.items() if count or name == "n"}
        return f"Monitor({', '.join(f'{name}={x}' for name, x in parts.items())})"
