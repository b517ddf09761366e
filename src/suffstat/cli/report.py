"""The end of a command: print its table, and only then change any file."""

from collections.abc import Callable, Iterator
from typing import Any

import suffstat as ss
from suffstat.cli.guards import check_targets, ignore_interrupts, progress_bar
from suffstat.cli.messages import tell
from suffstat.cli.options import Contest, Results
from suffstat.cli.pictures import drawn
from suffstat.errors import listing
from suffstat.io.storage.atomic import replacing


def write_file(path: str, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)


def print_then_save(
    table: Any,
    results: Results,
    model: Any,
    save: str | None,
    given: int = 0,
    closing: str = "",
    files: dict[str, bytes] | None = None,
) -> None:
    """Saving is the last thing that a command does, so its status tells whether the model changed.

    `given` and `closing` are as in `output.write`. `files` are written just before the model.
    """
    from suffstat.cli.output import write

    saved = False

    def commit() -> None:
        nonlocal saved
        for path, content in (files or {}).items():
            write_file(path, content)
        if save:
            ignore_interrupts()
            model.save(save)
            saved = True

    try:
        if table is None:
            commit()
        else:
            write([table], results, given, before_commit=commit, closing=closing)
    except OSError as error:
        if not saved:
            raise OSError(f"{error}; {save} is unchanged") if save else error from None
        tell(f"{save} is saved, but the table was not written: {error}")


def ranked(column: str | None, reverse: bool, top: int | None, table: Any) -> Any:
    """The `top` rows of a table by a `column`, largest first. Rows with no value come last."""
    if column is None and top is None and not reverse:
        return table
    if (column := column or "mean") not in table.columns:
        raise ss.InputError(
            f"there is no column {column!r}; --sort takes {listing(table.columns, 40)}"
        )
    if top is not None and top < 1:
        raise ss.InputError(f"--top must be 1 or more, not {top}")
    key = table.get_column(column).alias("key")
    order = (
        key.to_frame()
        .with_row_index()
        .sort("key", descending=not reverse, nulls_last=True, maintain_order=True)
    )
    return table[order["index"][:top]]


def report(
    model: Any,
    level: float,
    results: Results,
    save: str | None = None,
    contest: Contest | None = None,
    null: str | None = None,
    plot: str | None = None,
    arrange: Callable[[Any], Any] = lambda table: table,
) -> None:
    """Print a model's table, and save the model. A fault in any part leaves no file changed."""
    from suffstat.cli import verdicts
    from suffstat.cli.digits import rounded, with_whole_counts
    from suffstat.models.core.conjugate import Conjugate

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
        print_then_save(None, results, model, save)
        tell(f"saved, but there is no result yet: {error}")
        return
    if isinstance(model, Conjugate) and model.pools:
        tell(f"the empirical prior is {rounded(repr(model.prior))}")
    elif getattr(model, "pools", False) and model.group_keys is not None:  # A mixed regression.
        for term, mean, sd, _, _, between in model.common_table(level).drop_nulls().rows():
            tell(f"common {term}: {mean:.4g} (sd {sd:.3g}); sd between groups {between:.3g}")
    picture = {plot: drawn(model, plot, level, contest)} if plot else {}
    given = 0 if model.group_keys is None else model.group_keys.width
    if not (results.output or "").lower().endswith(".parquet"):  # Its types stay the same each run.
        table = with_whole_counts(table, given)
    print_then_save(arrange(table), results, model, save, given, sentence, picture)


def stream(frames: Iterator[Any], inputs: list[str], results: Results) -> None:
    """Write rows as they come."""
    from suffstat.cli.output import write

    check_targets(inputs, results.output)
    if results.output is None and results.format in ("csv", "json"):
        write(frames, results)  # A bar would be drawn among the rows.
        return
    write(frames, results, around_reading=progress_bar)
