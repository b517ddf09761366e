"""The `suffstat` command: arguments in, tables out."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from suffstat import __version__
from suffstat.cli import commands
from suffstat.cli.gaussian_commands import ALL as GAUSSIAN_COMMANDS
from suffstat.cli.messages import discard, tell
from suffstat.errors import (
    ColumnChoiceWarning,
    ConvergenceWarning,
    SkippedRowsWarning,
    SuffstatError,
)

app = App(
    name="suffstat",
    help="Exact statistical learning from tables, in one pass.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for command in commands.ALL:
    app.command(command)
app.command("suffstat.cli.experiment_command:experiment")
app.command("suffstat.cli.changes_command:changes")
for gaussian_command in GAUSSIAN_COMMANDS:
    app.command(gaussian_command)
app.command("suffstat.cli.watch_command:watch")


def _run(arguments: Sequence[str] | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A key need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            for category in (ColumnChoiceWarning, ConvergenceWarning, SkippedRowsWarning):
                warnings.simplefilter("always", category)
            warnings.showwarning = lambda message, *_, **__: tell(str(message))
            status = app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`.
        discard(sys.stdout)
        return 0
    except (SuffstatError, CycloptsError, OSError) as error:
        tell(f"error: {error}")
        return 2
    except MemoryError as error:
        tell(f"error: out of memory. {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    return status or 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command within a program. Bad input gives one message and the status 2."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        return _run(arguments)
    finally:
        if signal.getsignal(signal.SIGINT) != handler:  # A save holds off Ctrl-C from then on.
            signal.signal(signal.SIGINT, handler)


def entry() -> None:
    """The process. Collecting garbage among the imports, and again at exit, is a fifth of a run."""
    if threads := os.environ.get("SUFFSTAT_NUM_THREADS", "").lstrip("0"):
        for name in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS") * threads.isdecimal():
            os.environ.setdefault(name, threads)
    gc.set_threshold(200_000)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the shell.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    status = _run(None)
    try:
        sys.stdout.flush()
    except OSError:  # The command has said so already.
        discard(sys.stdout)
    gc.freeze()
    sys.exit(status)
