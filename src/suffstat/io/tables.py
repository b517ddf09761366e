"""What every source of rows becomes: a table, whose blocks are converted on demand."""

from __future__ import annotations

from typing import TYPE_CHECKING

from suffstat._types import Array
from suffstat.errors import CellError
from suffstat.io.request import Name, Names

if TYPE_CHECKING:
    import polars as pl


class Table:
    """Rows that are in memory. Blocks of them are converted only as they are asked for."""

    n_rows: int
    width: int
    ndim = 2  # Of what the user passed: 0 for a lone value, 1 for a vector.
    names = Names()
    origin: tuple[str, int] | None = None  # The file that this is from, and its first row there.
    share: float | None = None  # How much of that file is read.

    @property
    def copies(self) -> bool:
        """Whether a block is a copy, and so must be kept small."""
        return True

    @property
    def cell_bytes(self) -> int:
        """The most that one value takes in a block."""
        return 8

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.width

    def __getitem__(self, block: tuple[slice, slice]) -> Array:
        """A block of the values, as numbers."""
        raise NotImplementedError

    def numbers(self, name: Name, rows: slice) -> Array:
        raise NotImplementedError

    def labels(self, name: Name | None, rows: slice) -> Array | pl.Series:
        raise NotImplementedError

    def original(self, rows: slice) -> pl.DataFrame:
        """These rows as the user had them, with every column."""
        raise NotImplementedError

    def place(self, row: int) -> str | None:
        """Where in a file a row is, for a message."""
        return self.origin and f"{self.origin[0]}, row {self.origin[1] + row}"

    def cleaned(self, labels: pl.Series, are_keys: bool) -> pl.Series:
        """Distinct labels, as they were meant rather than as they were typed."""
        return labels


def shifted(error: CellError, rows: slice, columns: slice) -> CellError:
    """The error of a block, by the positions of its whole table."""
    column = error.column if isinstance(error.column, str) else error.column + (columns.start or 0)
    return CellError(error.problem, error.row + (rows.start or 0), column)
