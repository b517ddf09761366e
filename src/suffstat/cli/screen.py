"""A result table for people to read."""

import math
from collections.abc import Collection
from typing import Any

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from suffstat.cli.digest import digest
from suffstat.cli.digits import digits_for, significant
from suffstat.cli.messages import printable, tell
from suffstat.decide.findings import key_width

Cells = dict[str, list[str]]

_PIPED_SIZE = (400, 60)
_PIPED_COMPARISON_WIDTH = 100
_DIGITS = 4
_MOST_NINES = 9  # A probability that is closer to 1 shows only the rounding of its sums.
_LONGEST_TEXT = 100
_GUTTER = 3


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
        return min(max(_DIGITS, 2 - math.floor(math.log10(1 - row[name]))), _MOST_NINES)
    if not isinstance(width, float) or not 0 < width < math.inf:
        return _DIGITS if width is None else 12
    return digits_for(row[name], width, 3, least=_DIGITS)


def _cell(row: dict[str, Any], name: str, exact: bool) -> str:
    value = row[name]
    if not isinstance(value, float):
        text = "" if value is None else printable(str(value))
        return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if exact or not math.isfinite(value):
        return repr(value)
    return significant(value, _digits(row, name))


def cells_of(frame: pl.DataFrame, given: int) -> Cells:
    """The text of each column. The first `given` are not rounded."""
    rows = frame.rows(named=True)
    return {
        name: [_cell(row, name, j < given) for row in rows] for j, name in enumerate(frame.columns)
    }


def beside_keys(keys: Cells, results: Cells) -> Cells:
    """Where a key has a result's heading, the result's gains an underscore."""
    joined = dict(keys)
    for name, cells in results.items():
        while name in joined:
            name += "_"
        joined[name] = cells
    return joined


def _widths(cells: Cells) -> dict[str, int]:
    return {
        name: max(map(cell_len, [printable(name), *column])) + _GUTTER
        for name, column in cells.items()
    }


def _blocks(cells: Cells, leading: int, width: int) -> list[list[str]]:
    """Columns that do not fit go into further blocks, each led by the `leading` columns again."""
    blocks: list[list[str]] = [[]]
    widths = _widths(cells)
    for name in cells:
        needed = sum(widths[x] for x in [*blocks[-1], name]) - _GUTTER
        if len(blocks[-1]) > leading and needed > width:
            blocks.append(list(cells)[:leading])
        blocks[-1].append(name)
    return blocks


def _print(
    console: Console, cells: Cells, blocks: list[list[str]], numeric: Collection[str]
) -> None:
    for block in blocks:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in block:
            table.add_column(
                Text(printable(name)),
                justify="right" if name in numeric else "left",
                no_wrap=name in numeric,
                overflow="fold",
            )
        for row in zip(*(cells[name] for name in block), strict=True):
            table.add_row(*map(Text, row))
        console.print(*([""] if block is not blocks[0] else []), table)


def _show_comparison(console: Console, frame: pl.DataFrame, n_rows: int, given: int) -> None:
    """Every row that is at hand, since the last arm or metric matters as much as the first."""
    keys, (results, spare, notes) = cells_of(frame[:, :given], given), digest(frame)
    console.width = console.width if console.is_terminal else _PIPED_COMPARISON_WIDTH
    for name in spare:
        if len(_blocks(beside_keys(keys, results), given, console.width)) > 1:
            results.pop(name, None)
    cells = beside_keys(keys, results)
    _print(console, cells, _blocks(cells, given, console.width), cells.keys() - keys.keys())
    for note in notes:
        console.print(Text(printable(note)), soft_wrap=True)
    if len(frame) < n_rows:
        tell(f"showing {len(frame):,} of {n_rows:,} rows; --format csv gives them all")


def show(frame: pl.DataFrame, n_rows: int, given: int = 0) -> None:
    """Print a screenful of a table of n_rows. Its first `given` columns are not rounded."""
    console = _Console(highlight=False)
    if given and given == key_width(frame):
        _show_comparison(console, frame, n_rows, given)
        return
    width, height = console.size if console.is_terminal else _PIPED_SIZE
    console.width = width
    if "note" in frame.columns and frame["note"].null_count() == len(frame):
        frame = frame.drop("note")
    top = frame[: max(height - 6, 5), : max(width // 2, given + 1)]
    cells = cells_of(top, given)
    blocks = _blocks(cells, 1, width)[: max(height // (len(top) + 3), 2)]
    _print(console, cells, blocks, [name for name, kind in top.schema.items() if kind.is_numeric()])
    columns = len({name for block in blocks for name in block})
    if len(top) < n_rows or columns < frame.width:
        shown = f"{len(top):,} of {n_rows:,} rows and {columns:,} of {frame.width:,} columns"
        tell(f"showing {shown}; --format csv gives them all")
