"""Keys and labels, from columns or arrays to tidy codes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.keys.codes import Codes, encode_rows
from suffstat.keys.label_columns import as_labels
from suffstat.keys.pandas_labels import are_several, check_in_step
from suffstat.runtime.compiling import frozen

if TYPE_CHECKING:
    import polars as pl


def key_arrays(by: Any) -> dict[str, Array | pl.Series]:
    """The keys that were passed as data, by name."""
    check_in_step(by=by)
    by = by.to_frame() if getattr(by, "nlevels", 1) > 1 else by  # A pandas MultiIndex.
    if isinstance(by, dict):
        parts = list(by.items())
    elif hasattr(by, "columns"):
        parts = [(name, by[name]) for name in getattr(by, "column_names", by.columns)]
    else:
        several = are_several(by)
        if isinstance(by, list) and by and isinstance(by[0], tuple):
            by, several = list(map(list, zip(*by, strict=True))), True
        elif isinstance(by, np.ndarray) and by.ndim == 2:
            by, several = list(by.T), True
        parts = [(getattr(x, "name", None), x) for x in (by if several else [by])]
    names = [
        str(name or ("group" if len(parts) == 1 else f"group_{j}"))
        for j, (name, _) in enumerate(parts)
    ]
    if len(set(names)) < len(names):
        names = [f"group_{j}" for j in range(len(names))]
    return {name: as_labels(values) for name, (_, values) in zip(names, parts, strict=True)}


def key_table(by: Any) -> Codes:
    """The codes of keys that were passed as data."""
    from suffstat.keys.matching import tidy

    codes = encode_rows(key_arrays(by), slots=0)
    return relabelled(codes, tidy(codes.labels))


def relabelled(codes: Codes, labels: pl.Series | pl.DataFrame) -> Codes:
    """Codes with tidier labels, numbered anew if some of those have become the same."""
    import polars as pl

    if labels is codes.labels:
        return codes
    old, new = pl.DataFrame(codes.labels), pl.DataFrame(labels)
    may_coincide = any(
        a.dtype == pl.Object
        or (a.dtype == b.dtype == pl.String and not a.equals(b))
        or (a.dtype == pl.String != b.dtype and b.alias("").n_unique() < a.alias("").n_unique())
        for a, b in zip(old, new, strict=True)
    )
    if not may_coincide:
        return codes._replace(labels=labels)
    merged = encode_rows(new.to_dict())
    index = frozen(merged.positions().astype(np.uint32)[codes.positions()])
    return Codes(
        index, 0, merged.labels if isinstance(labels, pl.DataFrame) else merged.labels.to_series()
    )
