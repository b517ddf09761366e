"""Type aliases shared by every layer."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A result without groups is a NumPy scalar, which behaves as an array of no dimensions.
Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None
# Which groups or rows each remark applies to. Where several apply, the first is shown.
Notes: TypeAlias = list[tuple[Array, str]]
# An array, list, frame, series, path, iterator of those, Dask collection or summary. These come
# from libraries that need not be installed, so they have no common type.
Data: TypeAlias = Any
# The name of a column, a list of names, or an array with a value for each row.
Column: TypeAlias = Any
Backend: TypeAlias = Literal["polars", "pandas", "pyarrow"]
Missing: TypeAlias = Literal["skip", "error"]
MissingOrEm: TypeAlias = Literal["skip", "error", "em"]
