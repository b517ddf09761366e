"""Users' text, made safe for a terminal."""

import sys
import unicodedata


def printable(text: str) -> str:
    """With control characters spelled out, so that none can move the cursor or recolour."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in text
    )


def tell(message: str) -> None:
    """A line for the user that is not part of the result."""
    print(printable(message), file=sys.stderr)
