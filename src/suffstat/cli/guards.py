"""What stands between a command and the user's files: no overwriting, one update at a time."""

import fnmatch
import glob
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import suffstat as ss


def _would_be_read(path: str, pattern: str) -> bool:
    """Whether a later run with the same glob or folder would take this file for data."""
    path, pattern = (os.path.abspath(os.path.expanduser(x)) for x in (path, pattern))
    if os.path.basename(path).startswith("."):
        return False
    if os.path.isdir(pattern):
        return PurePath(path).is_relative_to(pattern) and not os.path.basename(path).startswith("_")
    if os.path.exists(pattern) or not glob.has_magic(pattern):
        return False
    if "**" in pattern:
        return fnmatch.fnmatch(path, pattern.replace("**" + os.sep, "*"))
    return PurePath(path).match(pattern)


def check_targets(inputs: Sequence[str], output: str | None, save: str | None = None) -> None:
    """Refuse to write over an input, a model with a table, or anything else with a model."""
    from suffstat.io.storage.model_file import is_model

    if output and save and os.path.realpath(output) == os.path.realpath(save):
        raise ss.InputError("--output and --save name the same file")
    if output and os.path.isfile(output):
        read = (path for pattern in inputs for path in ss.File(pattern).matches())
        if is_model(output) or any(os.path.samefile(output, path) for path in read):
            raise ss.InputError(f"{output} is an input or a model, and will not be overwritten")
    if save and os.path.isfile(save) and os.path.getsize(save) and not is_model(save):
        raise ss.InputError(f"{save} is not a model file, and will not be overwritten")
    for path in filter(None, (output, save)):
        for pattern in (pattern for pattern in inputs if _would_be_read(path, pattern)):
            raise ss.InputError(f"{path} would be read as part of {pattern}; write it elsewhere")
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(os.path.abspath(path))):
            raise ss.InputError(
                f"cannot write {path}: it is a folder, or its folder does not exist"
            )


def loaded_model(path: str) -> Any:
    """A saved model, for the commands that cannot take a monitor."""
    from suffstat.models.core.model import Model

    if not isinstance(model := ss.load(path), Model):
        raise ss.InputError(f"{path} holds a monitor; give it rows with `suffstat watch`")
    return model


@contextmanager
def locked(path: str | None) -> Iterator[None]:
    """Hold a model file from reading it to saving it; another command waits its turn."""
    if path is None:
        yield
        return
    from filelock import FileLock

    folder, name = os.path.split(os.path.realpath(path))
    with FileLock(os.path.join(folder, f".{name}.lock")):
        yield


def ignore_interrupts() -> None:
    """From the moment that files start to change, the status must say that they did."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def progress_bar() -> Iterator[None]:
    """On a terminal, show how much of each long file is read."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    from suffstat.cli.messages import printable
    from suffstat.io.files.formats import progress

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=None)

    def report(file: ss.File, share: float | None) -> None:
        bar.update(task, description=printable(str(file)), completed=share or 0, total=share and 1)
        if share != 1:
            bar.start()

    token = progress.set(report)
    try:
        yield
    finally:
        progress.reset(token)
        if bar.live.is_started:
            bar.stop()
