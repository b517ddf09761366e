"""Tables that answer a question, each with the answer in one plain sentence."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

import suffstat as ss
from suffstat.cli import priors
from suffstat.cli.digits import chance, with_interval
from suffstat.cli.messages import printable
from suffstat.cli.options import Contest
from suffstat.decide.findings import Finding, control_of, findings
from suffstat.models.core.result_frames import beside, numbers
from suffstat.summaries.names import match

_MOST_SENTENCES = 20


def _name(row: Finding, columns: Iterable[int]) -> str:
    return printable(" / ".join(row.labels[j] for j in columns))


def _by_key(rows: list[Finding], columns: Sequence[int]) -> dict[tuple[Any, ...], list[Finding]]:
    groups: dict[tuple[Any, ...], list[Finding]] = {}
    for row in rows:
        groups.setdefault(tuple(row.key[j] for j in columns), []).append(row)
    return groups


def _leader(rows: Iterable[Finding]) -> Finding | None:
    compared = [row for row in rows if row.results["prob_best"] is not None]
    return max(compared, key=lambda row: row.results["prob_best"], default=None)


def _challenger(rows: Iterable[Finding]) -> Finding | None:
    """The arm that is likeliest to beat the control."""
    compared = [row for row in rows if row.interval("difference")]
    return max(compared, key=lambda row: row.results["prob_beats_control"], default=None)


def _effect(row: Finding, level: float) -> str:
    difference, lift = row.interval("difference"), row.interval("lift")
    assert difference is not None
    text = with_interval(difference, lead=f"{100 * level:g}% interval ")
    return f"{text}, a lift of {with_interval(lift, as_percent=True)}" if lift else text


def _of_contest(rows: list[Finding], arm_columns: Sequence[int], level: float) -> str:
    def name(row: Finding) -> str:
        return _name(row, arm_columns)

    if (best := _leader(rows)) is None:
        return "there is nothing to compare."
    probability = chance(best.results["prob_best"])
    sentence = f"{name(best)} is most likely the best, with probability {probability}"
    if best.interval("difference"):
        sentence += f"; it differs from the control by {_effect(best, level)}"
    elif other := _challenger(rows):
        sentence += f"; {name(other)} differs from it by {_effect(other, level)}"
    if (loss := best.results["expected_loss"]) is not None:
        sentence += f"; choosing {name(best)} loses {loss:.2g} on average"
    return f"{sentence}."


def comparison(model: Any, contest: Contest, level: float) -> tuple[pl.DataFrame, str]:
    """The table of `compare`, and a sentence for each segment, a line each."""
    control, within = contest.control and tuple(contest.control), contest.within or []
    table = ss.compare(model, control, level, not contest.smaller_is_better, within=within)
    keys = model.group_keys.columns
    segment_columns = [keys.index(name) for name in match(within, keys)]
    arm_columns = [j for j in range(len(keys)) if j not in segment_columns]
    segments = _by_key(findings(table), segment_columns)
    if len(segments) > _MOST_SENTENCES:
        return table, f"Among {len(segments):,} segments, some will have a clear winner by chance."
    return table, "\n".join(
        f"{_name(rows[0], segment_columns)}: " * bool(within)
        + _of_contest(rows, arm_columns, level)
        for rows in segments.values()
    )


def _of_metric(rows: list[Finding], level: float) -> str:
    compared = [row for row in rows if row.interval("difference")]
    if not compared:
        notes = (row.results["note"] for row in rows if row.results["note"])
        return f"there is no result ({printable('; '.join(dict.fromkeys(notes)))})"
    segment_columns = range(1, len(rows[0].key) - 1)
    segments = _by_key(rows, segment_columns)
    row = max(compared, key=lambda x: x.clarity) if len(segments) > 1 else _challenger(rows)
    assert row is not None
    control = control_of(segments[row.key[1:-1]])
    assert control is not None
    arm, base = _name(row, [-1]), _name(control, [-1])
    verdict = ("is worse than", "is not clearly different from", "is better than")[
        row.direction + 1
    ]
    sentence = f"{arm} {verdict} {base}: {_effect(row, level)}"
    if len(compared) == len(segments) == 1:
        return sentence
    directions = [x.direction for x in compared]
    tally = f"{directions.count(1):,} clearly better and {directions.count(-1):,} clearly worse"
    if len(segments) == 1:
        return f"of {len(compared)} arms, {tally}; the most promising, {sentence}"
    where = _name(row, segment_columns)
    return (
        f"of {len(compared):,} comparisons, {tally}; the clearest is in {where}, where {sentence}"
    )


def of_experiment(table: pl.DataFrame, level: float) -> list[str]:
    """A sentence for each metric, with the effect and its interval whoever wins."""
    metrics = _by_key(findings(table), [0])
    return [f"{_name(rows[0], [0])}: {_of_metric(rows, level)}." for rows in metrics.values()]


def against_null(model: Any, table: pl.DataFrame, text: str) -> tuple[pl.DataFrame, str]:
    """The table with the log Bayes factor, also for a prior ten times weaker and stronger."""
    if not hasattr(model, "log_bayes_factor"):
        raise ss.InputError("--null applies to bernoulli, categorical and poisson")
    null = text if text == "uniform" else priors.numbers(text, "--null")
    if (prior := model.prior) is None:
        raise ss.InputError("--null needs a proper prior; pass --prior")
    labels = (
        {"categories": model.predictive.labels} if isinstance(model, ss.BayesCategorical) else {}
    )
    factors = {}
    for suffix, strength in (("", 1), ("_weaker", 0.1), ("_stronger", 10)):
        scaled = type(prior)(**{name: x * strength for name, x in prior.parameters.items()})
        rescaled = type(model)(**model.settings | {"prior": scaled, **labels}).fit(model.summary)
        factors[f"log_bayes_factor{suffix}"] = rescaled.log_bayes_factor(null)
    sentence = f"The log Bayes factor against {text}"
    if labels:
        sentence += f" over {len(labels['categories'])} categories"
    if model.groups is None:
        stated, weaker, stronger = factors.values()
        sentence += f" is {stated:.6f} ({weaker:.2f} for a prior ten times weaker, "
        sentence += f"{stronger:.2f} for one ten times stronger), and"
    columns = {name: numbers(np.repeat(x, len(table) // np.size(x))) for name, x in factors.items()}
    noted_last = beside(table[:, :-1], columns).hstack(table[:, -1:])
    return noted_last, f"{sentence} is positive where the data speak against it."
