"""The columns that a table offers to a call: the items of its lists, but not its stored index."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Number
from typing import Protocol

import numpy as np

from suffstat.errors import ColumnChoiceWarning, listing, warn
from suffstat.io.request import Name, Names, Request, folded

item_of = re.compile(r"(.*)\[([0-9]+)\]", re.DOTALL).fullmatch  # "embedding[7]"
_is_row_id = re.compile(r"(?i:(user|row)?id|index|.*[ _.]id|unnamed: 0)|.*[a-z]I[Dd]").fullmatch
_is_unnamed_index = re.compile(r"__index_level_\d+__|__null_dask_index__").fullmatch


class ColumnType(Protocol):
    """A type of Polars or of Narwhals."""

    def is_numeric(self) -> bool: ...
    def is_integer(self) -> bool: ...
    def is_float(self) -> bool: ...


def type_name(kind: ColumnType) -> str:
    return type(kind).__name__


def stored_index(metadata: bytes) -> list[str]:
    """The columns that hold an index, by the note that pandas leaves among Arrow's metadata."""
    found = re.search(rb'\{"index_columns": (\[.*?\]), "column_indexes"', metadata)
    return [name for name in json.loads(found[1]) if isinstance(name, str)] if found else []


def arrow_index(data: object) -> list[str]:
    """`stored_index` of an Arrow table, batch or dataset; of anything else, none."""
    schema = getattr(data, "schema", None) if type(data).__module__.startswith("pyarrow") else None
    return stored_index((getattr(schema, "metadata", None) or {}).get(b"pandas", b""))


def list_lengths(names: Names, header: Iterable[Name]) -> dict[Name, int]:
    """The columns of lists whose items are used, and how many items each must have."""
    own = set(header)
    items = (item_of(str(name)) for name in names.columns or () if name not in own)
    return Counter(item[1] for item in items if item)


def choose_columns(
    request: Request,
    header: Sequence[Name],
    numeric: Sequence[Name] | None,
    lists: Mapping[Name, object],
    hidden: Collection[Name] = (),
    n_rows: int | None = None,
) -> Names:
    """`request.resolve`, given the first value of each column that may hold lists.

    A list of floats stands for its items; one of integers (tags, perhaps) only if it is named.
    A `hidden` column, and an id beside a list, are there only for a call that names them.
    """
    if not lists and not hidden:
        return request.resolve(header, n_rows, numeric)
    given = request.known.columns if request.columns is None else request.columns
    given = [given] if isinstance(given, str | int) else list(() if given is None else given)
    asked = {folded(item[1] if (item := item_of(str(x))) else x) for x in given}
    items: dict[Name, list[Name]] = {}
    for name, first in lists.items():
        kinds = set(map(type, first)) if isinstance(first, list) else set()
        is_numbers = kinds <= {int, float, type(None)} and (float in kinds or folded(name) in asked)
        if isinstance(first, list) and is_numbers and request.kind == "rows":
            items[name] = [f"{name}[{j}]" for j in range(len(first))]
    hidden = {*hidden, *(name for name in header if items and _is_row_id(str(name)))}
    named = set(map(folded, request.hints()))
    header = [name for name in header if name not in hidden or folded(name) in named]
    offered = {*(header if numeric is None else numeric), *items}
    numeric = [x for name in header if name in offered for x in items.get(name, [name])]
    if request.columns is not None:
        by_name = {folded(name): some for name, some in items.items()}
        request = request._replace(columns=[x for y in given for x in by_name.get(folded(y), [y])])
    return request.resolve([x for y in header for x in items.get(y, [y])], n_rows, numeric)


def choose_by_type(
    request: Request,
    types: Mapping[Name, ColumnType],
    first: Callable[[Name], object],
    hidden: Collection[Name] = (),
    n_rows: int | None = None,
    only_numbers: bool = False,
) -> Names:
    """`first` gives a column's first value that is not null. A frame offers all its columns."""
    words = {name: type_name(kind) for name, kind in types.items()}
    unknown = [x for x, word in words.items() if word in ("List", "Array", "Object")]
    firsts = {name: first(name) for name in unknown if request.kind == "rows"}
    lists = {
        x: np.asarray(y).tolist() for x, y in firsts.items() if isinstance(y, np.ndarray | list)
    }
    numeric = None
    if only_numbers or request.mixed:
        truths = "Boolean" if request.kind == "truth" or request.mixed else ""
        numbers = {name for name, value in firsts.items() if isinstance(value, Number | np.bool_)}
        numeric = [x for x in types if types[x].is_numeric() or words[x] == truths or x in numbers]
    hidden = [*hidden, *(x for x in types if isinstance(x, str) and _is_unnamed_index(x))]
    names = choose_columns(request, list(types), numeric, lists, hidden, n_rows)
    if only_numbers and request.columns is None and request.known.columns is None:
        whole = (
            x
            for x, y in lists.items()
            if y and type(y[0]) is int and f"{x}[0]" not in (names.columns or ())
        )
        warn_of_choice(request, names, whole)
    return names


def warn_of_choice(request: Request, names: Names, nearly_numbers: Iterable[Name]) -> None:
    """For a file whose columns were not named, given some that were not taken as numbers."""
    if request.kind == "label" or request.mixed:
        return
    used = set(names.used(request.kind))
    ids = [name for name in names.columns or () if _is_row_id(str(name))]
    left_out = [x for x in nearly_numbers if x not in used and x and not _is_row_id(str(x))]
    surprises = [f"took {listing(ids)} as data"] * bool(ids)
    surprises += [f"left out {listing(left_out)} as empty or not plain numbers"] * bool(left_out)
    if surprises:
        advice = "name the columns with columns= (--column)"
        warn(f"{' and '.join(surprises)}; {advice}", ColumnChoiceWarning)
