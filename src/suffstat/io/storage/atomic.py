"""Writing a file so that a kill or a full disk leaves the old one whole."""

import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

_OPEN_FILES = ("/dev/std", "/dev/fd/", "/proc/")  # Names for what a shell has already opened.


def _hold(stream: IO[bytes], path: str, held: ExitStack) -> bool:
    """Wait for any other process that is writing this file. True if it is then still at `path`."""
    if sys.platform != "win32":  # There, a file that is being written cannot be removed.
        import fcntl

        held.callback(os.close, handle := os.dup(stream.fileno()))
        with suppress(OSError):  # Some network drives have no locks.
            fcntl.flock(handle, fcntl.LOCK_EX)
    try:
        return os.path.samestat(os.fstat(stream.fileno()), os.stat(path))
    except FileNotFoundError:
        return False


def _new_draft(path: str, held: ExitStack) -> IO[bytes]:
    """Each target has one name for its draft, so a save finds what a killed one left behind."""
    while True:
        with suppress(FileNotFoundError), ExitStack() as waiting:
            if not (abandoned := os.path.islink(path)):
                with open(path, "rb") as old:
                    abandoned = _hold(old, path, waiting)
            if abandoned:
                os.unlink(path)
        with suppress(FileExistsError):
            stream = held.enter_context(open(path, "xb"))  # noqa: SIM115
            if _hold(stream, path, held):
                return stream


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A stream whose bytes take the place of `path` if, and only if, the block ends well.

    A pipe, a device or standard output is added to instead.
    """
    is_device = os.path.exists(path) and not os.path.isfile(path)
    if is_device or os.path.abspath(path).startswith(_OPEN_FILES):
        with open(path, "ab") as device:
            yield device
        return
    target = os.path.realpath(os.path.expanduser(path))
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".suffstat-{zlib.crc32(os.fsencode(name)):08x}.tmp")
    try:
        with ExitStack() as held:
            stream = _new_draft(draft, held)
            try:
                with stream:
                    with suppress(FileNotFoundError):
                        shutil.copymode(target, draft)
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                os.replace(draft, target)
            except BaseException:
                with suppress(FileNotFoundError):
                    os.unlink(draft)
                raise
    except OSError as error:
        error.filename = os.fspath(path) if error.filename in (None, draft) else error.filename
        raise
