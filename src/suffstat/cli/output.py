"""Result tables, written out a block at a time."""

import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import IO, Any

import polars as pl

from suffstat.cli.messages import discard, printable, tell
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
_BLOCK_ROWS = 1 << 18


def _alike(frames: Frames) -> Iterator[pl.DataFrame]:
    """In blocks, each with the columns of the first."""
    first = None
    for frame in frames:
        first = frame.columns if first is None else first
        if frame.columns != first:
            if odd := set(frame.columns) ^ set(first):
                raise InputError(
                    f"the files differ in the columns {listing(odd)}; take them one by one"
                )
            frame = pl.DataFrame([frame.get_column(name) for name in first])
        yield from frame.iter_slices(_BLOCK_ROWS) if len(frame) else [frame]


def _spelled(column: pl.Series) -> pl.Series:
    return pl.Series(
        column.name, [None if x is None else str(x) for x in column.to_list()], pl.String
    )


def _inert(column: pl.Series, on_screen: bool) -> pl.Series:
    """A column that a spreadsheet, or a terminal, will only show."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object):
        column = _spelled(column)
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


def _has_json_form(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return all(_has_json_form(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _has_json_form(dtype.inner)
    return dtype not in (pl.Binary, pl.Object)


def _json_lines(frame: pl.DataFrame) -> bytes:
    frame = each_column(lambda x: x if _has_json_form(x.dtype) else _spelled(x), frame)
    return frame.write_ndjson().encode()


def _write_json_lines(frames: Frames, out: IO[bytes]) -> None:
    for frame in frames:
        out.write(_json_lines(frame))


def _write_json(frames: Frames, out: IO[bytes]) -> None:
    lead = b"[\n"
    for frame in filter(len, frames):
        out.write(lead + _json_lines(frame).rstrip(b"\n").replace(b"\n", b",\n"))
        lead = b",\n"
    out.write(b"[]\n" if lead == b"[\n" else b"\n]\n")


class _GuardedStream(io.RawIOBase):
    """Keeps a failure to write from Polars, whose threads would abort the process on it."""

    def __init__(self, out: IO[bytes]) -> None:
        self._out, self.failures = out, list[OSError]()

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.failures else self._out.write(data)
        except OSError as error:
            self.failures.append(error)
            return len(data)


def _write_parquet(frames: Frames, out: IO[bytes]) -> None:
    """A column's type must suit its last rows as well as its first, so the rows wait on disk."""
    with tempfile.TemporaryDirectory(prefix="suffstat-") as folder:
        blocks, stream = list[pl.LazyFrame](), _GuardedStream(out)
        for frame in frames:
            frame.write_ipc(buffer := io.BytesIO(), compression="lz4")
            with open(path := os.path.join(folder, str(len(blocks))), "wb") as block:
                block.write(buffer.getbuffer())
            blocks.append(pl.scan_ipc(path, glob=False))
        try:
            pl.concat(blocks, how="vertical_relaxed", parallel=False).sink_parquet(stream)  # type: ignore[call-overload]
        except pl.exceptions.PolarsError as error:
            raise InputError(f"the files differ in a column's type: {error}") from None
    for failure in stream.failures:
        raise failure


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
    closing: str = "",
) -> None:
    """Write where `results` says. The first `given` columns are the user's own, and not rounded.

    `before_commit` runs last, if all went well or the reader of a pipe lost interest.
    `closing` follows the table, a sentence a line.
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
    else:
        try:
            _print(frames, results, given, around_reading)
            if closing and results.format not in _WRITERS:
                print("\n".join(map(printable, closing.split("\n"))))
                closing = ""
            sys.stdout.flush()
        except BrokenPipeError:  # As after `| head`.
            discard(sys.stdout)
        before_commit()
    for line in closing.split("\n") if closing else ():
        tell(line)


def _print(
    frames: Frames,
    results: Results,
    given: int,
    around_reading: Callable[[], AbstractContextManager[None]],
) -> None:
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
