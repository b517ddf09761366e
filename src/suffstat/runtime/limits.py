"""What is refused: integers that would be rounded, and work that cannot fit in memory."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from suffstat.errors import InputError

EXACT_INTEGERS = 1 << 53
TOO_LONG = (
    "float64 cannot hold integers beyond 2**53 exactly; subtract a base value from the column, "
    "or convert it to floats to accept the rounding"
)
_WORKING_COPIES = 4  # A fit holds the old summary, the new one, their sum and a partial result.
_ALWAYS_FITS = 1 << 24
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_limit() -> int:
    """In bytes, the least of the machine's memory, a container's limit and `ulimit -v`."""
    if sys.platform == "win32":
        return 1 << 36
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if (allowed := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(allowed)
    with suppress(OSError, ValueError):  # No container, or one whose limit is "max".
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return min(limits)


def check_room(floats: int, what: str, copies: int = _WORKING_COPIES) -> None:
    """Refuse `what`, an array of so many floats, unless so many copies of it fit in memory."""
    size = 8 * floats
    if size > _ALWAYS_FITS and size * copies > memory_limit():
        raise InputError(
            f"{what} would need {size / 1e9:,.1f} GB; with this process's memory, "
            f"the limit is {memory_limit() / copies / 1e9:,.1f} GB"
        )
