"""The command that finds when a series changed."""

from typing import Any, Literal

from suffstat.cli.guards import check_targets, progress_bar
from suffstat.cli.messages import tell
from suffstat.cli.options import Columns, Results, Settings, implied_model
from suffstat.cli.pictures import rendered
from suffstat.cli.reading import Reading
from suffstat.cli.report import print_then_save
from suffstat.errors import listing

_READING, _RESULTS = Reading(), Results()


def changes(
    *files: str,
    column: str | None = None,
    time: str | None = None,
    by: list[str] | None = None,
    model: Literal["normal", "poisson", "bernoulli"] | None = None,
    exposure: str | None = None,
    trials: str | None = None,
    dispersion: str | None = None,
    level: float = 0.95,
    plot: str | None = None,
    reading: Reading = _READING,
    results: Results = _RESULTS,
) -> None:
    """Find when a series changed, and print the segments between the changes.

    Parameters
    ----------
    files
        Paths or globs of CSV, TSV, JSON Lines, Parquet, xlsx or .npy; - is standard input.
    column
        The column of values. Without it, the one numeric column.
    time
        The column of times. Without it, the rows are in order.
    by
        A column of keys, for one series a group. Repeat it for several.
    model
        What the values are: normal, unless --exposure or --trials says that they are counts.
    exposure
        For poisson: the exposure behind each count, as a column or a number.
    trials
        For bernoulli: the trials behind each count of successes, as a column or a number.
    dispersion
        For bernoulli and poisson: the rows' variance over the textbook's; auto unless given.
    level
        The probability inside each interval.
    plot
        Draw the series and its segments in this .png, .svg or .pdf.
    """
    from suffstat.decide.segmentation import segmented

    check_targets(files, results.output)
    check_targets(files, plot)
    chosen = Settings(dispersion=dispersion).model(model or implied_model(trials, exposure))
    totals: Any = Columns(by=by, exposure=exposure, trials=trials).of(chosen.fit)
    with progress_bar():
        found = segmented(
            reading.files(files), chosen, time, column, totals.pop("by", None), level, totals
        )
    if column is None and (taken := found.rows.names.columns):
        tell(f"using the column {listing(taken)}")
    pictures = {}
    if plot:

        def draw() -> Any:
            from suffstat.plot.segment_figure import draw_segments

            return draw_segments(found)

        pictures[plot] = rendered(plot, draw)
    count, keys = found.columns["probability"].count(), found.rows.keys
    closing = f"{count:,} change{'s' * (count > 1)}" if count else "No change"
    if keys is not None:
        closing += f" in {len(keys):,} series"
    given = 2 + (0 if keys is None else keys.width)
    print_then_save(found.table(), results, None, None, given, closing + ".", pictures)
