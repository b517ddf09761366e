"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import suffstat as ss
from suffstat.cli.guards import check_targets, locked, progress_bar
from suffstat.cli.options import Columns, Contest, ModelName, Results, Settings
from suffstat.cli.pictures import drawn
from suffstat.cli.reading import Reading
from suffstat.cli.text import printable, tell
from suffstat.errors import listing
from suffstat.io.storage.atomic import replacing

_SETTINGS, _COLUMNS, _READING, _RESULTS = Settings(), Columns(), Reading(), Results()
_CONTEST = Contest()


def _write_picture(path: str, picture: bytes) -> None:
    with replacing(path) as stream:
        stream.write(picture)


def _report(
    model: Any,
    level: float,
    results: Results,
    save: str | None = None,
    contest: Contest | None = None,
    null: str | None = None,
    plot: str | None = None,
) -> None:
    """Print a model's table, and save the model. A fault in any part leaves no file changed."""
    from suffstat.cli import verdicts
    from suffstat.cli.output import write

    tell(repr(model))
    try:
        table, sentence = (
            verdicts.comparison(model, contest, level) if contest else (model.table(level), "")
        )
        if null is not None:
            table, sentence = verdicts.against_null(model, table, null)
    except ss.UndefinedError as error:
        if save is None or results.output or plot:
            raise
        model.save(save)
        tell(f"saved, but there is no result yet: {error}")
        return
    if getattr(model, "_pools", False):
        tell(f"the empirical prior is {model.prior!r}")
    picture = plot and drawn(model, plot, level, contest)

    def commit() -> None:
        if plot and picture:
            _write_picture(plot, picture)
        if save:
            model.save(save)

    write([table], results, 0 if model._keys is None else model._keys.width, before_commit=commit)
    if sentence:
        on_screen = results.output is None and results.format in (None, "table")
        print(printable(sentence), file=sys.stdout if on_screen else sys.stderr)


def fit(
    model: ModelName,
    /,
    *files: str,
    level: float = 0.95,
    save: str | None = None,
    plot: str | None = None,
    null: str | None = None,
    compare: bool = False,
    contest: Contest = _CONTEST,
    columns: Columns = _COLUMNS,
    settings: Settings = _SETTINGS,
    reading: Reading = _READING,
    results: Results = _RESULTS,
) -> None:
    """Fit a model to files and print its table.

    Parameters
    ----------
    model
        The model to fit.
    files
        Paths or globs of CSV, TSV, JSON Lines, Parquet, xlsx or .npy; - is standard input.
    level
        The probability inside each interval.
    save
        Save the model to this file.
    plot
        Draw the model in this .png, .svg or .pdf.
    null
        Add the log Bayes factor against this probability, rate or list, or against uniform.
    compare
        Print the comparison of the groups in place of the table.
    """
    check_targets(files, results.output, save)
    check_targets(files, plot, save)
    comparing = contest if compare or contest != _CONTEST else None
    if comparing and null:
        raise ss.InputError("--null and --compare ask for different tables; choose one")
    fitted = settings.model(model)
    with progress_bar():
        fitted.fit(reading.files(files), **columns.of(fitted.fit))
    if columns.column is None and (taken := fitted._state.names.columns):
        tell(f"using the column{'s' * (len(taken) > 1)} {listing(taken, 40)}")
    with locked(save):
        _report(fitted, level, results, save, comparing, null, plot)


def update(
    model: str,
    /,
    *files: str,
    discount: float = 1.0,
    level: float = 0.95,
    columns: Columns = _COLUMNS,
    reading: Reading = _READING,
    results: Results = _RESULTS,
) -> None:
    """Add files to a saved model, save it again, and print its table.

    Parameters
    ----------
    discount
        Below 1, first fade the older data of the groups in these files by this factor.
    level
        The probability inside each interval.
    """
    if not os.path.isfile(model):
        raise ss.InputError(f"there is no model file {model!r}")
    check_targets(files, results.output)
    with locked(model):
        fitted = ss.load(model)
        with progress_bar():
            fitted.partial_fit(
                reading.files(files), **columns.of(fitted.partial_fit), discount=discount
            )
        _report(fitted, level, results, model)


def merge(
    *models: str, save: str | None = None, level: float = 0.95, results: Results = _RESULTS
) -> None:
    """Merge saved models, as if one had been fitted on all their data.

    Parameters
    ----------
    save
        Save the merged model to this file.
    level
        The probability inside each interval.
    """
    if len(models) < 2:
        raise ss.InputError("name two or more model files to merge")
    check_targets(models, results.output, save)
    with locked(save):
        merged = ss.load(models[0])
        for path in models[1:]:
            other = ss.load(path)
            try:
                merged = merged.merge(other)
            except ss.SuffstatError as error:
                raise ss.InputError(f"{path}: {error}") from None
        _report(merged, level, results, save)


def show(model: str, /, *, level: float = 0.95, results: Results = _RESULTS) -> None:
    """Print a saved model's table.

    Parameters
    ----------
    level
        The probability inside each interval.
    """
    check_targets([model], results.output)
    _report(ss.load(model), level, results)


def compare(
    model: str, /, *, level: float = 0.95, contest: Contest = _CONTEST, results: Results = _RESULTS
) -> None:
    """Say which group of a saved model is best, and by how much.

    Parameters
    ----------
    level
        The probability inside each interval.
    """
    check_targets([model], results.output)
    _report(ss.load(model), level, results, contest=contest)


def plot(model: str, /, *, output: str, level: float = 0.95) -> None:
    """Draw a saved model.

    Parameters
    ----------
    output
        A .png, .svg or .pdf.
    level
        The probability inside each interval.
    """
    check_targets([model], output)
    _write_picture(output, drawn(ss.load(model), output, level))


def _stream(frames: Iterator[Any], inputs: list[str], results: Results) -> None:
    from suffstat.cli.output import write

    check_targets(inputs, results.output)
    if results.output is None and results.format in ("csv", "json"):
        write(frames, results)  # A bar would be drawn among the rows.
        return
    write(frames, results, around_reading=progress_bar)


def score(
    model: str,
    /,
    *files: str,
    below: float | None = None,
    columns: Columns = _COLUMNS,
    reading: Reading = _READING,
    results: Results = _RESULTS,
) -> None:
    """Print each row of the files with its log_pdf and tail_probability under a saved model.

    Parameters
    ----------
    below
        Keep only the rows whose tail probability is below this.
    """
    fitted = ss.load(model)
    given = columns.of(fitted.score_table)
    totals = given.get("trials", given.get("exposure"))
    request = fitted._asking(given.get("columns"), given.get("by"), totals)
    if below is not None and (isinstance(fitted, ss.PCA) or not 0 < below <= 1):
        raise ss.InputError("--below takes a probability above 0, and a model that has a density")
    unscored = 0

    def frames() -> Iterator[Any]:
        nonlocal unscored
        for rows, scores in fitted._score_frames(reading.files(files), request):
            unscored += next(iter(scores.values())).null_count()
            yield rows if below is None else rows.filter(scores["tail_probability"] < below)

    _stream(frames(), [model, *files], results)
    if unscored:
        tell(
            f"{unscored:,} of the rows have no score"
            + "; see their notes without --below" * (below is not None)
        )


def transform(
    model: str,
    /,
    *files: str,
    columns: Columns = _COLUMNS,
    reading: Reading = _READING,
    results: Results = _RESULTS,
) -> None:
    """Print each row of the files with its scores under a saved PCA in place of its values."""
    fitted = ss.load(model)
    if not isinstance(fitted, ss.PCA):
        raise ss.InputError(f"transform needs a PCA, but {model} holds a {type(fitted).__name__}")
    wanted = columns.of(fitted.transform).get("columns")
    _stream(fitted._transform_frames(reading.files(files), wanted), [model, *files], results)


def sample(
    model: str, /, *, count: int = 10, seed: int | None = None, results: Results = _RESULTS
) -> None:
    """Print new observations drawn from a saved model.

    Parameters
    ----------
    count
        How many; for each group, if there are groups.
    seed
        For the same draws each time.
    """
    fitted = ss.load(model)
    if isinstance(fitted, ss.PCA):
        raise ss.InputError("a PCA has no density to sample from; fit a gaussian")
    _stream(fitted._sample_frames(count, seed), [model], results)


ALL = (fit, update, merge, show, compare, score, transform, sample, plot)
