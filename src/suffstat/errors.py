"""The errors and the warnings that suffstat raises."""

import os
import sys
import warnings
from collections.abc import Iterable
from itertools import islice


class SuffstatError(Exception):
    """The base of every error that suffstat raises on purpose."""


class InputError(SuffstatError, ValueError):
    """The data, a setting or a parameter cannot be used."""


class WrongTypeError(InputError, TypeError):
    """The data holds objects that are not even text."""


class UndefinedError(SuffstatError, ValueError):
    """The result asked for does not exist, at least with the data seen so far."""


class NotFittedError(UndefinedError, AttributeError):
    """The model has seen no data. As an AttributeError, it makes `hasattr` false."""


class CellError(InputError):
    """One cell is at fault. Kernels know its position; a batch turns that into names.

    `column` is a position among the values, or the name of an argument such as "weights".
    """

    def __init__(self, problem: str, row: int, column: int | str = 0) -> None:
        super().__init__(problem, row, column)
        self.problem, self.row, self.column = problem, row, column

    def __str__(self) -> str:
        where = self.column if isinstance(self.column, str) else f"column {self.column}"
        return f"{where}, row {self.row}: {self.problem}"


class SkippedRowsWarning(UserWarning):
    """Rows with a gap were skipped, and their other cells with them; or rows have no score."""


class ColumnChoiceWarning(UserWarning):
    """No columns were named, and those that were taken or left out may be a surprise."""


class ConvergenceWarning(UserWarning):
    """An iterative fit reached its limit before its estimates had settled."""


class SplitMismatchWarning(UserWarning):
    """The arms of an experiment are not of the sizes planned, so its results may be biased."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's code that called into this package."""
    frame, level, package = sys._getframe(), 1, os.path.dirname(__file__)
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 12) -> str:
    """The items for a message, quoted, and cut short when there are many."""
    shown = [repr(item) for item in islice(items, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def overflow() -> InputError:
    return InputError(
        "the values or weights are too large: their squares overflow float64. "
        "Rescale them to below about 1e150"
    )


class UnknownGroupError(InputError, KeyError):
    """A model has no group with that key."""

    __str__ = InputError.__str__  # KeyError would put the message in quotes.
