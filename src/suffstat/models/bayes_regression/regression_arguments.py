"""What users pass to a regression beside its numbers, and what its columns' types declare."""

import sys
from collections.abc import Mapping
from functools import cache
from numbers import Number
from typing import Any

import numpy as np

from suffstat._types import Column, Data
from suffstat.errors import ColumnChoiceWarning, InputError, NotFittedError, listing, warn
from suffstat.keys.categories import plain
from suffstat.keys.identity import identity
from suffstat.keys.pandas_labels import is_pandas
from suffstat.models.bayes_regression.regression_rows import ABSORB, CLUSTER, FACTORS
from suffstat.runtime.arrays import KERNEL_TYPES
from suffstat.summaries.design_moments import MOST_LEVELS, DesignMoments, Factor
from suffstat.summaries.names import BY, CATEGORIES, TARGET, WEIGHTS, Names, Role, folded

_NUMPY_TYPES = {kind.name.title().replace("Ui", "UI") for kind in KERNEL_TYPES}  # In Polars' words.
_LABEL_TYPES = ("String", "Categorical", "Enum", "Date", "Datetime")


def _vector(y: Column) -> Column:
    """A target of one column, (n, 1), as a vector."""
    if tuple(getattr(y, "shape", ()))[1:] != (1,):
        return y
    if exceptions := sys.modules.get("sklearn.exceptions"):  # Its checks expect these words.
        message = "A column-vector y was passed when a 1d array was expected"
        warn(message, exceptions.DataConversionWarning)
    return y[next(iter(y.columns))] if hasattr(y, "columns") else y[:, 0]


def _names(given: Column) -> list[Any]:
    """The names in an argument; none if it holds data."""
    listed = list(given) if isinstance(given, list | tuple) else [given]
    return listed if len(listed) <= 64 and all(isinstance(x, str) for x in listed) else []


def named_roles(
    y: Column,
    weights: Column = None,
    by: Column = None,
    absorb: Column = None,
    cluster: Column = None,
    factors: Column = None,
    n_rows: int | None = None,
) -> dict[Role, Column]:
    """Of several absorbed columns, those after the first are factors, which gives the same fit."""
    is_given = factors is not None and not (isinstance(factors, list | tuple) and not factors)
    if is_given and not (factors := _names(factors)):
        raise InputError("factors takes the names of columns")
    names = _names(absorb)
    if 1 < len(names) == len(set(names)) and len(names) != n_rows:
        absorb, factors = names[0], [*(factors or ()), *names[1:]]
    given = {TARGET: _vector(y), WEIGHTS: weights, BY: by, ABSORB: absorb, CLUSTER: cluster}
    given[FACTORS] = list(dict.fromkeys(factors)) if factors else None
    return {role: value for role, value in given.items() if value is not None}


def check_named(data: Data, roles: Mapping[Role, Column]) -> None:
    """Refuse what can only be meant as names, where the data has none."""
    is_array = isinstance(data, np.ndarray) and data.dtype.names is None
    if is_array and FACTORS in roles:
        raise InputError("factors= names columns, but an array has no names; pass a frame")
    y = roles.get(TARGET)
    if isinstance(y, Number) and y not in list(() if is_array else getattr(data, "columns", ())):
        raise InputError(f"y must be a column's name or have a value for each row, unlike {y!r}")


def without_factors(columns: Column, roles: dict[Role, Column], known: Names) -> Column:
    """`columns` may name the factors too, but must not name the target."""
    if columns is None:
        return None
    listed = [columns] if isinstance(columns, str | int | np.integer) else list(columns)
    target = _names(roles[TARGET]) if TARGET in roles else known.roles.get(TARGET, ())
    if len(target) == 1 and folded(target[0]) in map(folded, listed):
        raise InputError(f"the target {target[0]!r} cannot also be among the columns")
    factors = set(map(folded, roles.get(FACTORS, known.roles.get(FACTORS, ()))))
    return [name for name in listed if folded(name) not in factors]


def is_readable_in_place(data: Data) -> bool:
    """Whether it is a long, narrow frame whose every column of numbers is a vector already."""
    polars = sys.modules.get("polars")
    is_polars = polars is not None and isinstance(data, polars.DataFrame)
    if (
        not (is_polars or (is_pandas(data) and data.ndim == 2))
        or len(data) <= 1 << 16
        or data.shape[1] > 64
    ):
        return False
    if not is_polars:
        return all(
            x in KERNEL_TYPES or x.name in ("category", "str", "string") for x in data.dtypes
        )
    return all(
        type(x.dtype).__name__ in _NUMPY_TYPES and x.n_chunks() == 1 and not x.has_nulls()
        for x in data.get_columns()
        if type(x.dtype).__name__ not in _LABEL_TYPES
    )


def _declared_order(data: Data, name: str) -> tuple[Any, ...]:
    """The categories of a pandas Categorical or a Polars Enum, in their order."""
    data = data[0] if isinstance(data, list | tuple) and data else data
    types = (
        data.collect_schema() if hasattr(data, "collect_schema") else getattr(data, "dtypes", {})
    )
    kinds = {str(key): kind for key, kind in types.items()} if hasattr(types, "items") else {}
    if type(kind := kinds.get(name)).__name__ not in ("Enum", "CategoricalDtype"):
        return ()
    return tuple(map(plain, kind.categories[:MOST_LEVELS].to_list()))  # type: ignore[union-attr]


def in_declared_order(summary: DesignMoments, data: Data) -> DesignMoments:
    """With each factor's levels, and so its base, as the type of its column lists them."""
    orders = [_declared_order(data, factor.name) for factor in summary.factors]
    if not any(orders):
        return summary
    pairs = zip(summary.factors, orders, strict=True)
    return summary.over([Factor.of(x.name, x.levels, order or x.declared) for x, order in pairs])


def warn_of_spoiled_numbers(summary: DesignMoments, names: Names) -> None:
    """A column of numbers with a stray word in it has been taken for a factor."""
    for name, levels, declared in summary.factors:
        if len(levels) < 12 or declared or name not in map(str, names.roles.get(CATEGORIES, ())):
            continue
        words = [x for x in levels if isinstance(x, str) and not _spells_a_number(x)]
        if len(words) <= len(levels) // 10:
            cause = f"for the sake of {listing(words, 4)}" if words else "since it is held as text"
            warn(
                f"took {name!r} as a factor of {len(levels):,} levels, {cause}; if it holds "
                "numbers, convert it or name its gaps; if labels, name it in factors= (--factor)",
                ColumnChoiceWarning,
            )


def _spells_a_number(text: str) -> bool:
    return (
        isinstance(identity(text), int | float) or text.lstrip("+-").replace(".", "", 1).isdigit()
    )


@cache
def _error_of_both(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {})


def not_fitted(model_name: str) -> NotFittedError:
    """Ours; and scikit-learn's too if that is in use, since its callers catch only their own."""
    exceptions = sys.modules.get("sklearn.exceptions")
    kind = _error_of_both(exceptions.NotFittedError) if exceptions else NotFittedError
    return kind(f"this {model_name} has seen no data; call fit first")
