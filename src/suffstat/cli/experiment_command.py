"""`suffstat experiment`. It imports what it needs when it runs, so that --help is quick."""

import os
import warnings
from typing import Annotated, Any

from cyclopts import Parameter

import suffstat as ss
from suffstat.cli.guards import check_targets, progress_bar
from suffstat.cli.messages import tell
from suffstat.cli.options import Results
from suffstat.cli.pictures import rendered
from suffstat.cli.reading import Reading
from suffstat.cli.report import print_then_save
from suffstat.errors import listing

_READING, _RESULTS = Reading(), Results()


def _numbers(texts: list[str], option: str) -> list[float] | dict[str, float]:
    """From "1" and "3", or "1,3", or "a=1" and "b=3". A name may hold any character."""
    try:
        if not any("=" in text for text in texts):
            return [float(part) for text in texts for part in text.split(",")]
        pairs = [text.rsplit("=", 1) for text in texts]
        named = {name: float(number) for name, number in pairs}
    except ValueError:
        raise ss.InputError(
            f"{option} takes numbers, or NAME=NUMBER each time, not {listing(texts)}"
        ) from None
    if len(named) < len(pairs):
        raise ss.InputError(f"{option} has the same name twice in {listing(texts)}")
    return named


def _cap(texts: list[str]) -> float | dict[str, float]:
    caps = _numbers(texts, "--cap")
    if isinstance(caps, dict):
        return caps
    if len(caps) > 1:
        raise ss.InputError("--cap takes one number for all the metrics, or COLUMN=NUMBER for each")
    return caps[0]


def _check_files(
    inputs: tuple[str, ...], output: str | None, report: str | None, plot: str | None
) -> None:
    if report is not None and not report.lower().endswith((".html", ".htm")):
        raise ss.InputError(f"a report's name must end in .html, unlike {report}")
    targets = [path for path in (output, report, plot) if path]
    if len(set(map(os.path.realpath, targets))) < len(targets):
        raise ss.InputError("--output, --report and --plot must name different files")
    for path in targets:
        check_targets(inputs, path)


def experiment(
    *files: str,
    arm: str,
    metric: list[str],
    control: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    covariate: list[str] | None = None,
    by: list[str] | None = None,
    split: list[str] | None = None,
    cap: list[str] | None = None,
    smaller_is_better: list[str] | None = None,
    level: float = 0.95,
    report: str | None = None,
    plot: str | None = None,
    reading: Reading = _READING,
    results: Results = _RESULTS,
) -> None:
    """Analyse an experiment, from a table with a row for each unit that was randomised.

    Parameters
    ----------
    files
        Paths or globs; - is standard input.
    arm
        The column that says which arm a unit was given.
    metric
        A column of yes or no, counts or amounts, or a ratio such as clicks/sessions. Repeat it.
    control
        The arm to measure against. Unless given, the one named control, or else the first.
    covariate
        A numeric column that was known beforehand, to narrow the intervals. Repeat it for several.
    by
        A column of segments, within which the arms are compared. Repeat it for several.
    split
        The planned shares: 90,10 in the arms' order, or ARM=SHARE for each. Equal unless given.
    cap
        Clip every metric at this value, or one with COLUMN=VALUE. Between 0 and 1, a quantile.
    smaller_is_better
        A metric that should go down. Repeat it for several.
    level
        The probability inside each interval.
    report
        Write the sentences, the table and the figure as one .html page.
    plot
        Draw the lifts in this .png, .svg or .pdf.
    """
    from suffstat.cli.verdicts import of_experiment

    _check_files(files, results.output, report, plot)
    shares: Any = _numbers(split, "--split") if split else None
    caps = _cap(cap) if cap else None
    with warnings.catch_warnings(record=True) as caught, progress_bar():
        warnings.simplefilter("always", ss.SplitMismatchWarning)
        table = ss.experiment(
            reading.files(files),
            arm,
            metric,
            control,
            covariate,
            by,
            shares,
            caps,
            level=level,
            larger_is_better=dict.fromkeys(smaller_is_better or (), False),
        )
    caught.sort(key=lambda warning: warning.category is not ss.SplitMismatchWarning)
    cautions = [str(warning.message) for warning in caught]
    for caution in cautions:
        tell(f"warning: {caution}")
    sentences, written = of_experiment(table, level), {}
    if plot:
        written[plot] = rendered(plot, lambda: ss.plot.lifts(table))
    if report:
        from suffstat.cli.experiment_page import page

        written[report] = page(files, cautions, sentences, table, level)
    print_then_save(table, results, None, None, len(by or ()) + 2, "\n".join(sentences), written)
