"""Users' text, made safe for a terminal."""

import os
import sys
import unicodedata
from typing import TextIO


def printable(text: str) -> str:
    """With control characters spelled out, so that none can move the cursor or recolour."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in text
    )


def discard(stream: TextIO) -> None:
    """Send a stream that has failed to nowhere, so that Python's last flush does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def tell(message: str) -> None:
    """A line for the user that is not part of the result. That nobody listens stops no work."""
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)
