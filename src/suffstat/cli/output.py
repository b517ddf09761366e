"""Result tables, written out a piece at a time."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from typing import IO

import polars as pl

from suffstat.cli.options import Results
from suffstat.errors import InputError, listing
from suffstat.io.storage.atomic import replacing
from suffstat.runtime.polars_pool import each_column

Frames = Iterable[pl.DataFrame]

# A spreadsheet runs a cell that starts with one of these, unless it is a plain number.
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"^\s*[-+]?(?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?\s*$"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_SCREEN_ROWS = 1000
_PIECE_ROWS = 1 << 18


def _alike(frames: Frames) -> Iterator[pl.DataFrame]:
    """In pieces, each with the columns of the first."""
    first = None
    for frame in frames:
        first = frame.columns if first is None else first
        if frame.columns != first:
            if odd := set(frame.columns) ^ set(first):
                raise InputError(
                    f"the files differ in the columns {listing(odd)}; take them one by one"
                )
            frame = pl.DataFrame([frame.get_column(name) for name in first])
        yield from frame.iter_slices(_PIECE_ROWS) if len(frame) else [frame]


def _inert(column: pl.Series, on_screen: bool) -> pl.Series:
    """A column that a spreadsheet, or a terminal, will only show."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object):
        column = pl.Series(
            column.name, [None if x is None else str(x) for x in column.to_list()], pl.String
        )
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    if (runs := text.str.contains(_FORMULA)).any():
        text = ("'" + text).zip_with(runs & ~text.str.contains(_NUMBER), text)
    return text.str.replace_all(_CONTROL, "\ufffd") if on_screen else text


def _write_csv(frames: Frames, out: IO[bytes], separator: str = ",") -> None:
    inert = partial(_inert, on_screen=out.isatty())

    def write_rows(frame: pl.DataFrame) -> None:
        # Written straight to `out`, a closed pipe would come back as an error of Polars' own.
        frame.write_csv(buffer := io.BytesIO(), include_header=False, separator=separator)
        out.write(buffer.getbuffer())

    for index, frame in enumerate(frames):
        if index == 0:
            write_rows(pl.DataFrame([inert(pl.Series(frame.columns)).to_list()], orient="row"))
        write_rows(each_column(inert, frame))


def _write_json_lines(frames: Frames, out: IO[bytes]) -> None:
    for frame in frames:
        out.write(frame.write_ndjson().encode())


def _write_json(frames: Frames, out: IO[bytes]) -> None:
    lead = b"[\n"
    for frame in filter(len, frames):
        out.write(lead + frame.write_ndjson().encode().rstrip(b"\n").replace(b"\n", b",\n"))
        lead = b",\n"
    out.write(b"[]\n" if lead == b"[\n" else b"\n]\n")


def _write_parquet(frames: Frames, out: IO[bytes]) -> None:
    from polars.io.plugins import register_io_source

    rest, failures = iter(frames), []
    first = next(rest)

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from (frame.cast(first.schema) for frame in chain([first], rest))
        except BaseException as error:  # Polars would wrap it in an error of its own.
            failures.append(error)

    register_io_source(source, schema=first.schema).sink_parquet(out)
    for failure in failures:
        raise (
            InputError(f"the files differ in a column's type: {failure}")
            if isinstance(failure, pl.exceptions.PolarsError)
            else failure
        )


_WRITERS: dict[str, Callable[[Frames, IO[bytes]], None]] = {
    "csv": _write_csv,
    "tsv": partial(_write_csv, separator="\t"),
    "json": _write_json,
    "jsonl": _write_json_lines,
    "parquet": _write_parquet,
}


def write(
    frames: Frames,
    results: Results,
    given: int = 0,
    before_commit: Callable[[], object] = lambda: None,
    around_reading: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> None:
    """Write where `results` says. The first `given` columns are the user's own, and not rounded.

    `before_commit` runs once nothing but a closed pipe can stop the results from being written.
    """
    if results.output is not None:
        extension = os.path.splitext(results.output)[1].lower().removeprefix(".")
        writer = _WRITERS.get(extension) or _WRITERS.get(str(results.format))
        if writer is None:
            raise InputError(f"--output must end in one of {listing(_WRITERS)}")
        with replacing(results.output) as stream, around_reading():
            writer(_alike(frames), stream)
            stream.flush()
            before_commit()
        return
    before_commit()
    if results.format in _WRITERS:
        _WRITERS[results.format](_alike(frames), sys.stdout.buffer)
        return
    from suffstat.cli.screen import show

    top, n_rows = [], 0
    with around_reading():
        for frame in _alike(frames):
            if n_rows < _SCREEN_ROWS:
                top.append(frame.head(_SCREEN_ROWS))
            n_rows += len(frame)
    show(pl.concat(top, how="vertical_relaxed"), n_rows, given)
