"""Telling a waiting user how a long fit is going."""

import sys
import time

_SECONDS_BETWEEN = 3.0


class Progress:
    """Prints its message to standard error, at most every few seconds; a quick fit says nothing.

    shown: None stands for "in a terminal or a notebook".
    """

    def __init__(self, name: str, shown: bool | None = None) -> None:
        if shown is None:
            shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._name, self._shown = name, shown
        self._started = self._last = time.monotonic()

    def __call__(self, message: str) -> None:
        if self._shown and (now := time.monotonic()) - self._last >= _SECONDS_BETWEEN:
            self._last = now
            print(f"{self._name}, {now - self._started:.0f} s: {message}", file=sys.stderr)
