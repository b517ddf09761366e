"""What a call asks of its data, and which columns that comes to."""

import unicodedata
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypeAlias

from suffstat.errors import InputError, listing
from suffstat.io.files.file import File

Name: TypeAlias = str | int
# Several numbers a row; one number; one number that may be spelled yes or no; one label.
Kind: TypeAlias = Literal["rows", "number", "truth", "label"]


class Names(NamedTuple):
    """The columns that play each part; None where an array played it, or nothing did."""

    columns: tuple[Name, ...] | None = None
    by: tuple[Name, ...] | None = None
    weights: Name | None = None
    totals: Name | None = None
    reading: dict[str, Any] | None = None  # The options with which its files were read.

    def numbers(self, kind: Kind) -> list[Name]:
        """The columns that must hold numbers."""
        values = () if kind == "label" else self.columns or ()
        return [name for name in (*values, self.weights, self.totals) if name is not None]

    def labels(self, kind: Kind) -> list[Name]:
        """The columns that hold keys or categories."""
        return [*(self.by or ()), *(self.columns or () if kind == "label" else ())]

    def used(self, kind: Kind) -> list[Name]:
        return list(dict.fromkeys([*self.numbers(kind), *self.labels(kind)]))


NO_NAMES = Names()


def folded(name: object) -> str:
    """A name without the differences that retyping a header brings."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def match(wanted: Sequence[Name], header: Sequence[Name]) -> tuple[Name, ...]:
    """The header's own spelling of each name. Case and spaces count only to break a tie."""
    exact = set(header)
    if len(exact) == len(header) and exact.issuperset(wanted):
        return tuple(wanted)
    alike: dict[str, list[Name]] = {}
    for name in header:
        alike.setdefault(folded(name), []).append(name)
    found = []
    for name in wanted:
        near = alike.get(folded(name), [])
        near = [other for other in near if other == name] or near
        if not near:
            raise InputError(f"there is no column {name!r}; the columns are {listing(header, 40)}")
        if len(near) > 1:
            raise InputError(f"{len(near)} columns are named {name!r}; rename all but one")
        found += near
    return tuple(found)


def _as_names(value: Any, header: Sequence[Name], n_rows: int | None) -> Sequence[Name] | None:
    """`value` as column names, or None if it is data."""
    if isinstance(value, Integral):  # A column may be named 3; if none is, this is a number.
        return [int(value)] if value in header else None
    if isinstance(value, str):
        return [value]
    if not isinstance(value, list | tuple) or not 0 < len(value) <= max(len(header), 8):
        return None
    if not all(isinstance(item, str | int) for item in value) or len(set(value)) < len(value):
        return None
    known = set(header).issuperset(value)
    return value if known or (len(value) != n_rows and isinstance(value[0], str)) else None


def _as_before(names: tuple[Name, ...], known: tuple[Name, ...] | None) -> tuple[Name, ...]:
    """With each name that the model knows in the place that it had; new names fill the others."""
    if known is None or len(known) != len(names) or known == names:
        return names
    old = {folded(name) for name in known}
    kept = {folded(name): name for name in names if folded(name) in old}
    if len(old) < len(known) or len(kept) < sum(folded(name) in old for name in names):
        return tuple(sorted(names, key=lambda x: known.index(x) if x in known else names.index(x)))
    new = (name for name in names if folded(name) not in old)
    return tuple(kept[folded(name)] if folded(name) in kept else next(new) for name in known)


class Request(NamedTuple):
    """A call's arguments, each a name or an array, and the names that the model remembers."""

    kind: Kind
    columns: Any = None
    by: Any = None
    weights: Any = None
    totals: Any = None  # The trials or the exposure behind each count.
    known: Names = NO_NAMES
    totals_word: str = "totals"
    on_host: bool = False  # Whether rows on a device must be copied off it.
    keep: bool = False  # Whether a file's other columns are wanted too.
    mixed: bool = False  # Whether the values may include text (categories) and yes or no.
    # Told of each file as its first rows are read, and of the columns that were taken from it.
    on_file: Callable[[File, Names], None] | None = None

    def hints(self) -> list[str]:
        """The names that the header must hold, by which a reader can tell it from a title."""
        given = (self.columns, self.by, self.weights, self.totals)
        parts = [
            known if part is None else part
            for part, known in zip(given, self.known[:4], strict=True)
        ]
        lists = [part if isinstance(part, list | tuple) else [part] for part in parts]
        return [name for part in lists for name in part if isinstance(name, str)]

    def for_array(self) -> Names:
        """Check that nothing is asked for by name, since an array has none."""
        for word, value in (
            ("by", self.by),
            ("weights", self.weights),
            (self.totals_word, self.totals),
        ):
            if isinstance(value, str):
                raise InputError(f"{word}={value!r} names a column, but an array has no names")
        if self.columns is not None:
            raise InputError("columns= needs a frame or a file; index an array to choose columns")
        return NO_NAMES

    def check_remembered(self, used: Names) -> None:
        """Weights or totals that came from a column must not silently become 1 for an array."""
        for word, role in (("weights", "weights"), (self.totals_word, "totals")):
            name = getattr(self.known, role)
            if name is not None and getattr(used, role) is None and getattr(self, role) is None:
                raise InputError(
                    f"the model takes {word} from the column {name!r}; for this data, pass {word}="
                )

    def resolve(
        self,
        header: Sequence[Name],
        n_rows: int | None = None,
        numeric: Sequence[Name] | None = None,
    ) -> Names:
        """The columns of this header that the call means. A file says which look `numeric`."""

        def named(given: Any, remembered: Any) -> tuple[Name, ...] | None:
            names = _as_names(remembered if given is None else given, header, n_rows)
            if given is None and isinstance(remembered, tuple):
                names = remembered
            return None if names is None else match(names, header)

        if isinstance(self.by, Integral):
            match([int(self.by)], header)
        by = named(self.by, self.known.by)
        by = by and _as_before(by, self.known.by)
        weights = named(self.weights, self.known.weights) or (None,)
        totals = named(self.totals, self.known.totals) or (None,)
        if len(weights) > 1 or len(totals) > 1:
            raise InputError(f"weights and {self.totals_word} each take one column")
        unnamed = [""] * (len(header) > 1)  # The row numbers that R and pandas write.
        taken = {*(by or ()), *weights, *totals, *unnamed}
        offered = header if numeric is None or self.kind == "label" else numeric
        columns = self._value_columns(header, [name for name in offered if name not in taken])
        return Names(columns, by, weights[0], totals[0])

    def _value_columns(self, header: Sequence[Name], spare: list[Name]) -> tuple[Name, ...]:
        wanted = self.known.columns if self.columns is None else self.columns
        wanted = spare if wanted is None else wanted
        listed: list[Any] = [wanted] if isinstance(wanted, str | Integral) else list(wanted)
        columns = match(listed, header)
        if not columns:
            raise InputError(
                f"no numeric column is left to fit; the columns are {listing(header, 40)}"
            )
        if len(set(columns)) < len(columns):
            raise InputError(f"a column is named twice in {listing(columns)}")
        if self.kind != "rows" and len(columns) > 1:
            raise InputError(
                f"this model takes one column; choose one of {listing(columns, 40)} "
                "with columns= (--column)"
            )
        return _as_before(columns, self.known.columns)
