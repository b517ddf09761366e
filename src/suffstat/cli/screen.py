"""A result table for people to read."""

import math
from typing import Any

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from suffstat.cli.text import printable, tell

_PIPED_SIZE = (400, 60)
_DIGITS = 4
_LONGEST_TEXT = 100


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would end the process here, with a model still to be saved."""
        raise BrokenPipeError


def _digits(row: dict[str, Any], name: str) -> int:
    """Enough significant digits to show how a value sits in its interval, or within its sd."""
    stem = name.removesuffix("lower").removesuffix("upper").removesuffix("mean")
    stems = [stem, stem + "_"]
    pairs = [(row.get(f"{x}lower"), row.get(f"{x}upper")) for x in stems]
    widths = [
        high - low for low, high in pairs if isinstance(low, float) and isinstance(high, float)
    ]
    width = widths[0] if widths else row.get("sd") if name == "mean" else None
    if name.startswith("prob") and row[name] < 1:
        return min(max(_DIGITS, 2 - math.floor(math.log10(1 - row[name]))), 17)
    if not isinstance(width, float) or not 0 < width < math.inf:
        return _DIGITS if width is None else 12
    return min(max(_DIGITS, math.ceil(math.log10(abs(row[name])) - math.log10(width)) + 3), 17)


def _cell(row: dict[str, Any], name: str, exact: bool) -> str:
    value = row[name]
    if not isinstance(value, float):
        text = "" if value is None else printable(str(value))
        return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if exact or not math.isfinite(value):
        return repr(value)
    digits, power = _digits(row, name), math.floor(math.log10(abs(value)))
    return (
        f"{value:.{max(digits - 1 - power, 0)}f}" if -5 < power < 15 else f"{value:.{digits - 1}e}"
    )


def show(frame: pl.DataFrame, n_rows: int, given: int = 0) -> None:
    """Print a screenful of a table of n_rows. Its first `given` columns are not rounded."""
    console = _Console(highlight=False)
    width, height = console.size if console.is_terminal else _PIPED_SIZE
    if "note" in frame.columns and frame["note"].null_count() == len(frame):
        frame = frame.drop("note")
    top = frame[: max(height - 6, 5), : max(width // 2, given + 1)]
    rows = top.rows(named=True)
    cells = {
        name: [_cell(row, name, j < given) for row in rows] for j, name in enumerate(top.columns)
    }
    # Columns that do not fit go into further blocks, each led by the first column again.
    blocks: list[list[str]] = [[]]
    sizes = {
        name: max(map(cell_len, [printable(name), *column])) + 3 for name, column in cells.items()
    }
    for name in cells:
        if len(blocks[-1]) > 1 and sum(sizes[x] for x in [*blocks[-1], name]) > width + 3:
            blocks.append(top.columns[:1])
        blocks[-1].append(name)
    blocks = blocks[: max(height // (len(rows) + 3), 2)]
    console.width = width
    for block in blocks:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in block:
            numeric = top.schema[name].is_numeric()
            table.add_column(
                Text(printable(name)),
                justify="right" if numeric else "left",
                no_wrap=numeric,
                overflow="fold",
            )
        for row in zip(*(cells[name] for name in block), strict=True):
            table.add_row(*map(Text, row))
        console.print(*([""] if block is not blocks[0] else []), table)
    columns = len({name for block in blocks for name in block})
    if len(rows) < n_rows or columns < frame.width:
        shown = f"{len(rows):,} of {n_rows:,} rows and {columns:,} of {frame.width:,} columns"
        tell(f"showing {shown}; --format csv gives them all")
