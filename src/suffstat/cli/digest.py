"""A comparison's table for people: an effect and its interval in one cell, and notes beneath."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from suffstat.cli.digits import chance, digits_for, significant, with_interval
from suffstat.decide.findings import Finding, findings


class Digest(NamedTuple):
    """The cells of the results, by heading. The keys are not among them."""

    cells: dict[str, list[str]]
    spare: list[str]  # The headings that a narrow screen can do without, the first most easily.
    notes: list[str]


def _count(value: float) -> str:
    return f"{value:.0f}" if float(value).is_integer() else significant(value, 4)


def _chance(value: float) -> str:
    return chance(value, ">", "<")


def _means(rows: list[Finding]) -> list[str]:
    """With enough digits to tell the arms apart. A control takes the most that any arm needs."""
    needed = [
        digits_for(row.results["mean"], gap[2] - gap[1], 1, least=4)
        if (gap := row.interval("difference"))
        else None
        for row in rows
    ]
    means = [row.results["mean"] for row in rows]
    known = [mean for mean in means if mean is not None] or [0.0]
    by_spread = digits_for(known[0], max(known) - min(known), 1, least=4)
    most = max(filter(None, needed), default=by_spread)
    return [
        "" if mean is None else significant(mean, digits or most)
        for mean, digits in zip(means, needed, strict=True)
    ]


def _footnotes(rows: list[Finding]) -> tuple[list[str], list[str]]:
    """Each row's marks, and the notes. One that is true of every row needs no mark."""
    notes = [(row.results.get("note") or "").split("; ") for row in rows]
    if not any("split_p_value" in row.results for row in rows):
        notes = [["; ".join(parts)] for parts in notes]  # Only an experiment joins several.
    texts = [text for text in dict.fromkeys(x for some in notes for x in some) if text]
    common = [text for text in texts if all(text in some for some in notes)]
    numbers = {text: j for j, text in enumerate((x for x in texts if x not in common), 1)}
    marks = [",".join(str(numbers[text]) for text in some if text in numbers) for some in notes]
    lines = [f"Note {number}: {text}." for text, number in numbers.items()]
    return marks, [*(f"Note: {text}." for text in common), *lines]


def digest(table: pl.DataFrame) -> Digest:
    """Of a table of `compare` or `experiment`. Columns that say nothing are left out."""
    rows = findings(table)

    def column(name: str, text: Callable[[float], str]) -> list[str]:
        return ["" if (value := row.results.get(name)) is None else text(value) for row in rows]

    def effects(name: str) -> list[str]:
        found = (row.interval(name) for row in rows)
        return [with_interval(x, as_percent=name == "lift") if x else "" for x in found]

    marks, notes = _footnotes(rows)
    cells = {
        "n": column("n", _count),
        "gaps": column("n_missing", lambda count: _count(count) if count else ""),
        "mean": _means(rows),
        "P(best)": column("prob_best", _chance),
        "expected loss": column("expected_loss", lambda loss: significant(loss, 2)),
        "P(better)": column("prob_beats_control", _chance),
        "difference": effects("difference"),
        "lift": effects("lift"),
        "narrowing": column("narrowing", lambda share: f"{100 * share:.1f}%"),
        "note": marks,
    }
    spare = []
    if "split_p_value" in rows[0].results:  # An experiment's sentences give the differences too.
        has_lifts = all(row.interval("lift") for row in rows if row.interval("difference"))
        spare = ["expected loss", "P(best)", *["difference"] * has_lifts]
    return Digest({name: texts for name, texts in cells.items() if any(texts)}, spare, notes)
