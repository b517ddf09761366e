"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A result without groups is a NumPy scalar, which behaves as an array of no dimensions.
Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None
# Which groups or rows each remark applies to. Where several apply, the first is shown.
Notes: TypeAlias = list[tuple[Array, str]]
