"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The union with Any admits the NumPy scalar that stands in when there is no group axis.
Array: TypeAlias = NDArray[Any] | Any
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None
# Which groups or rows each remark applies to. Where several apply, the first is shown.
Notes: TypeAlias = list[tuple[Array, str]]
