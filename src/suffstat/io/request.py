"""What a call asks of its data, and which columns that comes to."""

from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from suffstat.errors import InputError, listing
from suffstat.io.files.file import File
from suffstat.summaries.names import BY, CATEGORIES, NO_NAMES, Role
from suffstat.summaries.names import Kind as Kind
from suffstat.summaries.names import Name as Name
from suffstat.summaries.names import Names as Names
from suffstat.summaries.names import folded as folded
from suffstat.summaries.names import match as match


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


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Integral) else list(value)


class Request(NamedTuple):
    """A call's arguments, and the names that the model remembers from earlier calls."""

    kind: Kind
    columns: Any = None  # The names of the values, if the call gave any.
    roles: Mapping[Role, Any] = {}  # For each role that the call gave: names, or an array.
    known: Names = NO_NAMES
    optional: Collection[Role] = ()  # Remembered roles that the data may lack.
    on_host: bool = False  # Whether rows on a device must be copied off it.
    keep: bool = False  # Whether a file's other columns are wanted too.
    mixed: bool = False  # Whether the values may include yes or no, and text (as CATEGORIES).
    # Told of each file as its first rows are read, and of the columns that were taken from it.
    on_file: Callable[[File, Names], None] | None = None
    sparse: bool = False  # Whether a SciPy sparse matrix is taken, and stays one in its batch.
    converts: bool = True  # If not, a batch's values are its table, which gives blocks on demand.

    def hints(self) -> list[str]:
        """The names that the header must hold, by which a reader can tell it from a title."""
        remembered = {x: names for x, names in self.known.roles.items() if x not in self.optional}
        columns = self.known.columns if self.columns is None else self.columns
        parts = [columns, *{**remembered, **self.roles}.values()]
        lists = [part if isinstance(part, list | tuple) else [part] for part in parts]
        return [name for part in lists for name in part if isinstance(name, str)]

    def for_array(self) -> Names:
        """Check that nothing is asked for by name, since an array has none."""
        for role, value in self.roles.items():
            if isinstance(value, str):
                raise InputError(f"{role.word}={value!r} names a column, but an array has no names")
        if self.columns is not None:
            raise InputError("columns= needs a frame or a file; index an array to choose columns")
        return NO_NAMES

    def check_remembered(self, used: Names) -> None:
        """Weights or totals that came from a column must not silently become 1 for an array."""
        for role, names in self.known.roles.items():
            if role.holds == "numbers" and role not in used.roles and role not in self.roles:
                raise InputError(
                    f"the model takes {role.word} from the column {names[0]!r}; "
                    f"for this data, pass {role.word}="
                )

    def resolve(
        self,
        header: Sequence[Name],
        n_rows: int | None = None,
        numeric: Sequence[Name] | None = None,
    ) -> Names:
        """The columns of this header that the call means. A file says which look `numeric`."""
        roles = {
            role: names
            for role in {**self.known.roles, **self.roles}
            if (names := self._role_columns(role, header, n_rows))
        }
        taken: set[Name] = {name for names in roles.values() for name in names}
        if len(header) > 1:
            taken.add("")  # The row numbers that R and pandas write.
        offered = header if numeric is None or self.kind == "label" or self.mixed else numeric
        columns = self._value_columns(header, [name for name in offered if name not in taken])
        if self.mixed and self.known.columns is None and numeric is not None:
            numbers = set(numeric)
            if text := tuple(name for name in columns if name not in numbers):
                roles[CATEGORIES] = roles.get(CATEGORIES, ()) + text
        if categories := roles.get(CATEGORIES):
            columns = tuple(name for name in columns if name not in categories)
        return Names(_as_before(columns, self.known.columns), roles)

    def _role_columns(
        self, role: Role, header: Sequence[Name], n_rows: int | None
    ) -> tuple[Name, ...] | None:
        remembered, given = self.known.roles.get(role), self.roles.get(role)
        if role == BY and isinstance(given, Integral):
            given = match([int(given)], header)
        names = remembered if given is None else _as_names(given, header, n_rows)
        if names is None:
            return None
        may_lack = given is None and role in self.optional
        if may_lack and not set(map(folded, names)) <= set(map(folded, header)):
            return None
        if len(names) > 1 and role.holds in ("numbers", "raw"):
            raise InputError(f"{role.word} takes one column, not {listing(names)}")
        return _as_before(match(names, header), remembered)

    def _value_columns(self, header: Sequence[Name], spare: list[Name]) -> tuple[Name, ...]:
        wanted = self.known.columns if self.columns is None else self.columns
        columns = match(spare if wanted is None else _listed(wanted), header)
        if not columns and not self.mixed:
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
        return columns
