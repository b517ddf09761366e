"""Writing a file so that a kill or a full disk leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A stream whose bytes take the place of `path` if, and only if, the block ends well."""
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device is not replaced.
        with open(path, "wb") as device:
            yield device
        return
    target = os.path.realpath(os.path.expanduser(path))
    draft = os.path.join(os.path.dirname(target), f".suffstat-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb") as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except OSError as error:
        error.filename = os.fspath(path) if error.filename in (None, draft) else error.filename
        raise
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
