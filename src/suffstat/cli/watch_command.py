"""`suffstat watch`: score new rows against a saved monitor, report incidents, and save it again."""

import os
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import suffstat as ss
from suffstat.cli.guards import check_targets, locked, progress_bar
from suffstat.cli.messages import tell
from suffstat.cli.options import MODELS, Results, check_keys, implied_model, totals_of
from suffstat.cli.pictures import rendered
from suffstat.cli.reading import Reading
from suffstat.cli.report import print_then_save


@Parameter(name="*", group="Columns")
@dataclass(frozen=True, kw_only=True)
class SeriesColumns:
    """Which columns play which part. A saved monitor remembers them.

    Parameters
    ----------
    time
        The column of times.
    column
        The column of values. Without it, the numeric one.
    by
        A column of keys, for one series a group. Repeat it for several.
    trials
        The trials behind each count of successes, as a column or a number.
    exposure
        The exposure behind each count, as a column or a number.
    """

    time: str | None = None
    column: str | None = None
    by: list[str] | None = None
    trials: str | None = None
    exposure: str | None = None

    def names(self) -> dict[str, Any]:
        check_keys(self.by)
        return {"time": self.time, "columns": self.column, "by": self.by}


@Parameter(name="*", group="A new monitor")
@dataclass(frozen=True, kw_only=True)
class NewMonitor:
    """Its settings, which later runs cannot change.

    Parameters
    ----------
    family
        What a row holds. Without it: poisson with --exposure, bernoulli with --trials, or normal.
    half_life
        The time in which a row's weight in the baseline halves, such as 7d; auto unless given.
    season
        The length of a cycle, such as 1d or 7d, or none; auto unless given.
    missing
        What to do with a row that has no time or no value; skip unless given.
    """

    family: Literal["normal", "poisson", "bernoulli"] | None = None
    half_life: str | None = None
    season: str | None = None
    missing: Literal["skip", "error"] | None = None

    def made(self, columns: SeriesColumns) -> "ss.Monitor":
        implied = implied_model(columns.trials, columns.exposure)
        model = getattr(ss, MODELS[self.family or implied])(missing=self.missing or "skip")
        return ss.Monitor(model, self.half_life or "auto", self.season or "auto")

    def monitor(self, path: str, columns: SeriesColumns) -> "ss.Monitor":
        """The one that is saved at `path`, or else a new one. A job may repeat its options."""
        new = self.made(columns)
        if not os.path.isfile(path) or not os.path.getsize(path):
            if columns.time is None:
                raise ss.InputError(f"there is no monitor {path!r}; to start one, pass --time")
            return new
        saved = ss.load(path)
        if not isinstance(saved, ss.Monitor):
            raise ss.InputError(
                f"{path} holds a {type(saved).__name__}, not a monitor; name a new file"
            )
        had, wanted = (
            x | {"family": type(x["model"]), "missing": x["model"].missing}
            for x in (saved.settings, new.settings)
        )
        for name, value in asdict(self).items():
            if value is not None and had[name] != wanted[name]:
                raise ss.InputError(
                    f"{path} was started with another --{name.replace('_', '-')}; "
                    "name a new file to start afresh"
                )
        return saved


@Parameter(name="*", group="Alerts")
@dataclass(frozen=True, kw_only=True)
class Alerts:
    """What counts as an alert.

    Parameters
    ----------
    below
        A row is an alarm if its tail probability is below this.
    side
        Only rows above, or below, what was expected are alarms.
    now
        The time at which to judge silence, or system for the computer's. Without it, the latest
        time of any series.
    silent_after
        How long a silence must be, such as 2h. Without it, well past the series' own gaps.
    forget_after
        Drop the series that have been silent for this long, such as 30d.
    alert_status
        Exit with this status, such as 3, if there is an incident or a silent series.
    """

    below: float = 0.001
    side: Literal["high", "low"] | None = None
    now: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    silent_after: str | None = None
    forget_after: str | None = None
    alert_status: int = 0

    def check(self) -> None:
        if not 1e-15 <= self.below < 1:
            raise ss.InputError(f"--below must be at least 1e-15 and under 1, not {self.below:g}")
        if self.alert_status == 2 or not 0 <= self.alert_status <= 125:
            raise ss.InputError(
                "--alert-status must be from 0 to 125, and not 2, which is an error"
            )


_COLUMNS, _NEW, _ALERTS = SeriesColumns(), NewMonitor(), Alerts()
_READING, _RESULTS = Reading(), Results()


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _totals(monitor: "ss.Monitor") -> list[int]:
    return [int(x.sum()) for x in (monitor.n, monitor.n_skipped, monitor.n_missing)]


def _tell_of_rows(before: list[int], after: list[int], scored: Any) -> None:
    from suffstat.decide.monitoring.incidents import score_column
    from suffstat.decide.monitoring.scored_frames import SET_ASIDE
    from suffstat.decide.monitoring.status import TOO_EARLY

    new, skipped, missing = (b - a for a, b in zip(before, after, strict=True))
    early, ahead = (int((score_column(scored, "note") == x).sum()) for x in (TOO_EARLY, SET_ASIDE))
    remarks = {
        "too early in their series to score": early,
        "skipped as already seen, or late": skipped,
        "with no time or no value": missing - ahead,
        "set aside as dated too far ahead (--rows shows which)": ahead,
    }
    told = [f"{count:,} {remark}" for remark, count in remarks.items() if count > 0]
    tell("; ".join([_counted(new, "new row"), *told]))


def _with_silences(incidents: Any, silent: Any, keys: int) -> Any:
    """A silence is an incident that starts at its series' last row, and has not ended."""
    import polars as pl

    if not len(silent):
        return incidents
    start, _, _, direction = incidents.columns[keys : keys + 4]
    columns = [
        x.alias(name) for x, name in zip(silent, [*incidents.columns[:keys], start], strict=False)
    ]
    silences = pl.DataFrame([*columns, pl.Series(direction, ["silent"] * len(silent))])
    return pl.concat([incidents, silences], how="diagonal_relaxed")


def watch(
    model: str,
    /,
    *files: str,
    rows: bool = False,
    plot: str | None = None,
    dry_run: bool = False,
    columns: SeriesColumns = _COLUMNS,
    alerts: Alerts = _ALERTS,
    new: NewMonitor = _NEW,
    reading: Reading = _READING,
    results: Results = _RESULTS,
) -> int:
    """Score new rows against each series' past, print the incidents, and learn the rows.

    Parameters
    ----------
    model
        The monitor's file. The first run makes it.
    files
        Paths or globs of tables; - is standard input. Rows that it has seen are skipped.
    rows
        Print every row with its scores, in place of the incidents.
    plot
        Draw the series and their alarms in this .png, .svg or .pdf.
    dry_run
        Leave the monitor's file as it is.
    """
    alerts.check()
    check_targets(files, results.output, model)
    check_targets(files, plot, model)
    with locked(None if dry_run else model):
        monitor, names = new.monitor(model, columns), columns.names()
        before, below = _totals(monitor), alerts.below
        with progress_bar():
            scored = monitor.watch(
                reading.files(files),
                **names,
                **totals_of(columns.trials, columns.exposure),
                level=1 - below,
                below=None if rows or plot else below,
            )
        after = _totals(monitor)
        if not sum(after):
            tell("there are no rows yet, so no monitor was started")
            return 0
        _tell_of_rows(before, after, scored)
        incidents = monitor.incidents(scored, below, alerts.side, **names)
        draw = partial(monitor.plot, scored, below=below, side=alerts.side, **names)
        pictures = {plot: rendered(plot, draw)} if plot else {}
        if alerts.forget_after:
            monitor.forget(alerts.forget_after)
        silent = monitor.silent(alerts.now, alerts.silent_after)
        keys = silent.width - 3
        table = scored if rows else _with_silences(incidents, silent, keys)
        closing = _counted(len(incidents), "incident") + f", {len(silent):,} silent" * bool(
            len(silent)
        )
        is_blank = not len(table) and results.output is None and results.format in (None, "table")
        save, given = None if dry_run else model, scored.width - 5 if rows else keys
        print_then_save(None if is_blank else table, results, monitor, save, given, "", pictures)
        tell(closing)
    return alerts.alert_status if len(incidents) or len(silent) else 0
