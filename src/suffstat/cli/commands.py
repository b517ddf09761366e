"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import filecmp
import os
from functools import partial
from itertools import combinations

import suffstat as ss
from suffstat.cli.guards import check_targets, loaded_model, locked, progress_bar
from suffstat.cli.messages import printable, tell
from suffstat.cli.options import Columns, Contest, ModelName, Results, Settings
from suffstat.cli.pictures import drawn
from suffstat.cli.reading import Reading
from suffstat.cli.report import ranked, report, stream, write_file
from suffstat.cli.score_command import score
from suffstat.errors import listing

_SETTINGS, _COLUMNS, _READING, _RESULTS = Settings(), Columns(), Reading(), Results()
_CONTEST = Contest()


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
    from suffstat.summaries.names import CATEGORIES

    check_targets(files, results.output, save)
    check_targets(files, plot, save)
    comparing = contest if compare or contest != _CONTEST else None
    if comparing and null:
        raise ss.InputError("--null and --compare ask for different tables; choose one")
    fitted = settings.model(model)
    with progress_bar():
        fitted.fit(reading.files(files), **columns.of(fitted.fit))
    taken = (*(fitted.names.columns or ()), *fitted.names.roles.get(CATEGORIES, ()))
    if columns.column is None and taken:
        tell(f"using the column{'s' * (len(taken) > 1)} {listing(taken, 40)}")
    with locked(save):
        report(fitted, level, results, save, comparing, null, plot)


def update(
    model: str,
    /,
    *files: str,
    discount: float = 1.0,
    again: bool = False,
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
    again
        Take a file even if the model has already taken it in.
    level
        The probability inside each interval.
    """
    if not os.path.isfile(model):
        raise ss.InputError(f"there is no model file {model!r}")
    check_targets(files, results.output)
    with locked(model):
        fitted = loaded_model(model)
        with progress_bar():
            fitted.partial_fit(
                reading.files(files),
                **columns.of(fitted.partial_fit),
                discount=discount,
                again=again,
            )
        report(fitted, level, results, model)


def merge(
    *models: str,
    save: str | None = None,
    again: bool = False,
    level: float = 0.95,
    results: Results = _RESULTS,
) -> None:
    """Merge saved models, as if one had been fitted on all their data.

    Parameters
    ----------
    save
        Save the merged model to this file.
    again
        Merge them even if they have taken in the same data.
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
                merged = merged.merge(other, again=again)
            except ss.SuffstatError as error:
                raise ss.InputError(f"{path}: {error}") from None
        for first, second in () if again else combinations(models, 2):
            if filecmp.cmp(first, second, shallow=False):
                raise ss.InputError(
                    f"{first} and {second} are the same model; to count it twice, pass --again"
                )
        report(merged, level, results, save)


def rollup(
    model: str,
    /,
    *,
    by: list[str] | None = None,
    save: str | None = None,
    level: float = 0.95,
    results: Results = _RESULTS,
) -> None:
    """Add up a saved model's groups over some or all of their keys, and print the table.

    Parameters
    ----------
    by
        A key to keep. Repeat it for several. Without it, the result has no groups.
    save
        Save the result to this file.
    level
        The probability inside each interval.
    """
    check_targets([model], results.output, save)
    with locked(save):
        report(loaded_model(model).rollup(by or []), level, results, save)


def show(
    model: str,
    /,
    *,
    sort: str | None = None,
    reverse: bool = False,
    top: int | None = None,
    files: bool = False,
    level: float = 0.95,
    results: Results = _RESULTS,
) -> None:
    """Print a saved model's table.

    Parameters
    ----------
    sort
        Order the rows by this column, largest first.
    reverse
        Put the smallest first.
    top
        Keep only so many rows: those of the largest mean, unless --sort names another column.
    files
        List the files that the model has taken in instead, oldest first.
    level
        The probability inside each interval.
    """
    check_targets([model], results.output)
    fitted = loaded_model(model) if files else ss.load(model)
    if not files:
        report(fitted, level, results, arrange=partial(ranked, sort, reverse, top))
        return
    import polars as pl

    seen = fitted.keyed.files if fitted.keyed else ()
    rows = [(printable(x.name), x.size, f"{x.digest:08x}") for x in seen]
    schema = {"file": pl.String, "bytes": pl.Int64, "digest": pl.String}
    stream(iter([pl.DataFrame(rows, schema, orient="row")]), [model], results)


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
    report(loaded_model(model), level, results, contest=contest)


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
    write_file(output, drawn(ss.load(model), output, level))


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
    stream(fitted.transform_frames(reading.files(files), wanted), [model, *files], results)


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
    from suffstat.models.core.density_model import DensityModel

    fitted = ss.load(model)
    if not isinstance(fitted, DensityModel):
        raise ss.InputError(f"a {type(fitted).__name__} cannot be sampled; fit a gaussian")
    stream(fitted.sample_frames(count, seed), [model], results)


ALL = (fit, update, merge, rollup, show, compare, score, transform, sample, plot)
