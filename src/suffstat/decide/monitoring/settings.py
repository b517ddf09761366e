"""A monitor's settings, what it has learned, and the kernels' rules that follow from both."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from suffstat._types import Array, Column
from suffstat.decide.monitoring.deviance import BINOMIAL, NORMAL, POISSON
from suffstat.decide.monitoring.durations import Duration, checked_duration, in_instants, second_of
from suffstat.decide.monitoring.readings import Reader, Readings
from suffstat.decide.monitoring.scoring import Rules
from suffstat.decide.monitoring.series_store import SeriesStore
from suffstat.decide.monitoring.time_gaps import SECONDS_A_DAY
from suffstat.errors import InputError, WrongTypeError
from suffstat.io.request import Request
from suffstat.io.times import Clock
from suffstat.models.bayes_bernoulli import BayesBernoulli
from suffstat.models.bayes_normal import BayesNormal
from suffstat.models.bayes_poisson import BayesPoisson
from suffstat.models.core.model import Model, Totals
from suffstat.models.core.saving import restored_names, stored_names
from suffstat.summaries.names import BY, NO_NAMES, TIME, Names

_FAMILIES = {BayesNormal: NORMAL, BayesPoisson: POISSON, BayesBernoulli: BINOMIAL}
_TAKERS = {"exposure": "BayesPoisson", "trials": "BayesBernoulli"}


class Knowledge(NamedTuple):
    """clock: None until a row has had a time. second: in instants, if the times have one."""

    store: SeriesStore
    names: Names
    clock: Clock | None
    second: float | None

    def labels(self, time: Column, columns: Column, by: Column) -> tuple[Column, Column, Column]:
        """Those given, or else the names that they have in the frames that `watch` returns."""
        keys = self.store.keys
        return (
            str(self.names.roles.get(TIME, ["time"])[0]) if time is None else time,
            str((self.names.columns or ["value"])[0]) if columns is None else columns,
            keys.columns if by is None and keys is not None else by,
        )

    def merged(self, other: "Knowledge") -> "Knowledge":
        if self.names.by and other.names.by and self.names.by != other.names.by:
            raise InputError(f"the monitors differ in by: {self.names.by} and {other.names.by}")
        store, positions = self.store.including(other.store.keys)
        if (positions < len(self.store)).any():
            raise InputError(
                "the monitors share a series, and two histories of one series do not add; "
                "give its rows to one monitor"
            )
        clock, second = (self.clock, self.second) if self.clock else (other.clock, other.second)
        if clock and other.clock:
            clock = clock.joined(other.clock)
            if second != other.second:
                raise InputError("the monitors' times are not in the same unit")
        store.put(positions, other.store)
        return Knowledge(store, self.names.updated(other.names), clock, second)

    def stored(self) -> dict[str, Any]:
        times = {"clock": self.clock and self.clock._asdict(), "second": self.second}
        return stored_names(self.names) | times | self.store.stored()

    @classmethod
    def restored(cls, content: dict[str, Any]) -> "Knowledge":
        clock = content["clock"] and Clock(**content["clock"])
        store = SeriesStore.restored(content)
        return cls(store, restored_names(content), clock, content["second"])


def _plain_model(model: Any) -> Model[Any]:
    """The model says only what a row holds, so any setting that would be ignored is refused."""
    kind = next((kind for kind in _FAMILIES if isinstance(model, kind)), None)
    if kind is None:
        raise InputError(
            "a monitor's model is BayesNormal(), BayesPoisson() or BayesBernoulli(), "
            f"not {type(model).__name__ if isinstance(model, Model) else repr(model)}"
        )
    if model.keyed is not None:
        raise InputError(
            "a monitor learns from rows in order of time, so its model must be unfitted"
        )
    plain = kind(missing=model.missing)
    for name, value in model.settings.items():
        if repr(value) != repr(plain.settings.get(name)):
            raise InputError(f"a monitor learns each series' level and spread itself; drop {name}=")
    return plain


class MonitorSettings(NamedTuple):
    model: Model[Any]
    half_life: str | float
    season: str | float | None

    @classmethod
    def checked(cls, model: Any, half_life: Duration, season: Duration | None) -> "MonitorSettings":
        def length(duration: Duration, name: str) -> str | float:
            is_auto = isinstance(duration, str) and duration == "auto"
            return "auto" if is_auto else checked_duration(duration, name)

        no_season = (
            season is None or season is False or (isinstance(season, str) and season == "none")
        )
        return cls(
            _plain_model(BayesNormal() if model is None else model),
            length(half_life, "half_life"),
            None if season is None or no_season else length(season, "season"),
        )

    def stored(self) -> dict[str, Any]:
        model = {"model": type(self.model).__name__, "missing": self.model.missing}
        return self._asdict() | model

    @classmethod
    def restored(cls, content: dict[str, Any]) -> "MonitorSettings":
        kind = {kind.__name__: kind for kind in _FAMILIES}[content["model"]]
        return cls(kind(missing=content["missing"]), content["half_life"], content["season"])

    def reader(
        self,
        known: Knowledge | None,
        time: Column,
        columns: Column,
        by: Column,
        totals: Totals,
        keep: bool,
    ) -> Reader:
        """How to read rows: by the names given, or else by those that are remembered."""
        role = self.model.observations.totals
        for word, value in totals.items():
            if value is not None and (role is None or word != role.word):
                hint = f"; it is for Monitor({_TAKERS[word]}())" if word in _TAKERS else ""
                raise WrongTypeError(f"{word}= does not apply to this monitor{hint}")
        given = {TIME: time, BY: by} | ({role: totals.get(role.word)} if role else {})
        roles = {role: value for role, value in given.items() if value is not None}
        names = known.names if known else NO_NAMES
        request = Request(
            self.model.observations.kind, columns, roles, names, on_host=True, keep=keep
        )
        return Reader(request, role.word if role else None, self.model.missing == "error")

    def knowing(
        self, known: Knowledge | None, store: SeriesStore, part: Readings, times: Array
    ) -> Knowledge:
        """What is `known`, with the names and the clock of some new rows."""
        names = known.names.updated(part.names) if known else part.names
        if known and known.clock:
            return Knowledge(store, names, part.clock, known.second)
        if np.isnan(times).all():
            return Knowledge(store, names, None, None)
        return Knowledge(store, names, part.clock, second_of(part.clock, times))

    def rules(self, known: Knowledge, level: float) -> Rules:
        half_life, short, long = 0.0, 0.0, 0.0
        if known.clock and self.half_life != "auto":
            half_life = in_instants(self.half_life, "half_life", known.clock, known.second)
        day = float(SECONDS_A_DAY * (known.second or 0))
        if known.clock and self.season == "auto":
            short, long = day, 7 * day
        elif known.clock and self.season is not None:
            long = in_instants(self.season, "season", known.clock, known.second)
            short = day if long == 7 * day else long
        outside, is_given = 1 - level, self.season not in ("auto", None)
        family = _FAMILIES[type(self.model)]
        return Rules(family, half_life, short, long, is_given, outside, float(-ndtri(outside / 2)))
