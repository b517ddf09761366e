"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The union with Any admits the NumPy scalar that stands in when there is no group axis.
Array: TypeAlias = NDArray[Any] | Any
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None
