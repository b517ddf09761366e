"""The classes as the caller wrote them.

Keys are trimmed and composed, but a prediction must equal its label: " >50K" is not ">50K" to `==`
or to scikit-learn's metrics.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.io.sources import is_dask
from suffstat.keys.codes import encode
from suffstat.keys.identity import preference, trimmed
from suffstat.keys.key_arguments import key_arrays
from suffstat.keys.label_columns import as_labels
from suffstat.keys.pandas_labels import is_pandas
from suffstat.runtime.threads import slices
from suffstat.summaries.names import Name

if TYPE_CHECKING:
    import polars as pl


class Classes(NamedTuple):
    """In the order of the labels. A group that had only rows with gaps is no class."""

    groups: Array  # Their positions in the summary.
    keys: pl.DataFrame
    labels: pl.Series


class Spellings(NamedTuple):
    texts: list[str]  # The distinct labels that were given, untouched.

    def including(self, more: Iterable[str]) -> Spellings:
        return Spellings(sorted({*self.texts, *more}))

    def classes(self, keys: pl.DataFrame | None, counts: Array) -> Classes:
        """The groups that have rows, as they were written: the shortest way, if in several."""
        import polars as pl

        assert keys is not None
        groups = np.flatnonzero(counts > 0)
        present = keys if len(keys) == len(groups) else keys[groups]
        written = {trimmed(x): x for x in sorted(self.texts, key=preference, reverse=True)}
        if not has_texts(keys) or all(key == text for key, text in written.items()):
            return Classes(groups, present, present.to_series())
        texts = np.array([written.get(x, x) for x in present.to_series().to_list()], dtype=object)
        order = np.argsort(texts)
        return Classes(groups[order], present[order], pl.Series(texts[order].tolist()))


def has_texts(keys: pl.DataFrame | None) -> bool:
    import polars as pl

    return keys is not None and keys.dtypes == [pl.String]


def texts_in(data: Any, y: Any, names: Sequence[Name]) -> set[str]:
    """The distinct texts of `y`, or of the column of `data` that it names, if in memory."""
    import polars as pl

    if names and (y is None or np.isscalar(y) or (isinstance(y, list) and y == list(names))):
        is_frame = is_pandas(data) or isinstance(data, pl.DataFrame)
        y = data[names[0]] if is_frame and names[0] in list(data.columns) else None
    if y is None or is_dask(y) or not hasattr(y, "__len__"):
        return set()
    if not isinstance(y, np.ndarray | list):
        (y,) = key_arrays(y).values()
    found: set[Any] = set()
    for rows in slices(len(y), 1 << 18):
        found.update(encode(as_labels(y[rows])).labels.to_list())
    return {str(label) for label in found if isinstance(label, str)}
