"""The `jaxlogreg` command. `commands` declares it, and imports the rest only to run one."""

import gc
import io
import sys

from jaxlogreg.cli import cache
from jaxlogreg.cli.commands import app
from jaxlogreg.output.spelling import in_shell
from jaxlogreg.output.text import printable

MISTAKE = 2
"""The exit status for a user's mistake. A derivative that fails its check gives 1."""
_OBJECTS_PER_COLLECTION = 200_000
"""Imports make many objects and no garbage, so collecting during them is wasted."""


def run(arguments: list[str]) -> int:
    """Runs one command and returns its exit status, leaving the process's settings alone."""
    before = in_shell.set(True)
    try:
        app(arguments, prog_name="jaxlogreg")
    except SystemExit as exit:
        return int(exit.code or 0)
    except (ValueError, TypeError, OSError, MemoryError) as error:
        print(f"Error: {printable(_complaint(error))}", file=sys.stderr)
        return MISTAKE
    finally:
        in_shell.reset(before)
    return 0


def _complaint(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "out of memory. If the model allows it, use --stream."
    return str(error)


def main() -> None:
    """The console script."""
    cache.turn_on()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    status = run(sys.argv[1:])
    gc.freeze()  # so that Python does not collect on its way out
    sys.exit(status)
