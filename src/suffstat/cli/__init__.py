"""The `suffstat` command: arguments in, tables out."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from suffstat import __version__
from suffstat.cli import commands
from suffstat.cli.text import tell
from suffstat.errors import SkippedRowsWarning, SuffstatError

app = App(
    name="suffstat",
    help="Exact statistical learning from tables, in one pass.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for command in commands.ALL:
    app.command(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gives one message and the status 2."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SkippedRowsWarning)
            warnings.showwarning = lambda message, *_, **__: tell(str(message))
            app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`. Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (SuffstatError, CycloptsError, OSError) as error:
        tell(f"error: {error}")
        return 2
    except MemoryError as error:
        tell(f"error: out of memory. {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def entry() -> None:
    """The process. Collecting garbage among the imports, and again at exit, is a fifth of a run."""
    if threads := os.environ.get("SUFFSTAT_NUM_THREADS", "").lstrip("0"):
        for name in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS") * threads.isdecimal():
            os.environ.setdefault(name, threads)
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)
