"""Result tables, written out a piece at a time."""

import sys
from collections.abc import Iterable
from typing import IO, Literal

import polars as pl

from suffstat.cli.screen import show

Format = Literal["table", "csv", "json"]

# A spreadsheet runs a cell that starts with one of these, unless it is a plain number.
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"^\s*[-+]?(?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?\s*$"
_SCREEN_ROWS = 1000


def _inert(text: pl.Series) -> pl.Series:
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(runs, text).alias(text.name) if runs.any() else text


def _write_csv(frames: Iterable[pl.DataFrame], out: IO[bytes], separator: str = ",") -> None:
    textual = (pl.String, pl.Categorical, pl.Enum)
    for index, frame in enumerate(frames):
        if index == 0:
            names = pl.DataFrame([_inert(pl.Series(frame.columns)).to_list()], orient="row")
            out.write(names.write_csv(include_header=False, separator=separator).encode())
        safe = pl.DataFrame([_inert(x.cast(pl.String)) if x.dtype in textual else x for x in frame])
        out.write(safe.write_csv(include_header=False, separator=separator).encode())


def _json_lines(frame: pl.DataFrame) -> bytes:
    return frame.write_ndjson().encode()


def _write_json(frames: Iterable[pl.DataFrame], out: IO[bytes]) -> None:
    lead = b"[\n"
    for frame in filter(len, frames):
        out.write(lead + _json_lines(frame).rstrip(b"\n").replace(b"\n", b",\n"))
        lead = b",\n"
    out.write(b"[]\n" if lead == b"[\n" else b"\n]\n")


def write(frames: Iterable[pl.DataFrame], form: Format, given: int = 0) -> None:
    """Write to standard output. The first `given` columns are the user's own."""
    if form != "table":
        (_write_csv if form == "csv" else _write_json)(frames, sys.stdout.buffer)
        return
    top, n_rows = [], 0
    for frame in frames:
        if n_rows < _SCREEN_ROWS:
            top.append(frame.head(_SCREEN_ROWS))
        n_rows += len(frame)
    show(pl.concat(top, how="diagonal_relaxed"), n_rows, given)
