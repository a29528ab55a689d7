"""The `jaxlogreg` command. `commands` declares it, and imports the rest only to run one."""

import gc
import io
import sys

from jaxlogreg.cli import cache, terminal
from jaxlogreg.cli.commands import app

MISTAKE = 2
"""The exit status for a user's mistake. A derivative that fails its check gives 1."""


def run(arguments: list[str]) -> int:
    """Runs one command and returns its exit status, leaving the process's settings alone."""
    try:
        app(arguments, prog_name="jaxlogreg")
    except SystemExit as exit:
        return int(exit.code or 0)
    except (ValueError, TypeError, OSError, MemoryError) as error:
        terminal.complain(error)
        return MISTAKE
    return 0


def main() -> None:
    """The console script."""
    cache.turn_on()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Imports make many objects and no garbage, so collecting during them or at exit is wasted.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
