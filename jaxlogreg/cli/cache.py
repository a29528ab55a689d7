"""JAX's compiled code, kept on disk from one run of the command to the next."""

import glob
import os
import re
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

_UNREADABLE = re.compile("Error reading persistent compilation cache entry for '(.*?)'")
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


def turn_on() -> None:
    """Through the environment, which JAX reads on import and in which the user's choice stands."""
    folder = platformdirs.user_cache_path("jaxlogreg", appauthor=False) / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A cache that cannot be used costs only time.
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    replace_damaged_entries()


def replace_damaged_entries() -> None:
    """JAX warns of an entry that it cannot read, compiles, and saves only if no file is in the way.

    So the file is deleted when the warning comes. `warnings.catch_warnings(record=True)` takes
    over all warnings, so call this again inside one.
    """
    show = warnings.showwarning

    def delete_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        if found := _UNREADABLE.match(str(message)):
            _delete_damaged(found[1])
        else:
            show(message, *details, **more)

    warnings.filterwarnings("always", _UNREADABLE.pattern)
    warnings.showwarning = delete_or_show


def _delete_damaged(function: str) -> None:
    """The warning names the function, which has an entry for each shape of its arguments."""
    if folder := os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        with suppress(OSError):
            entries = list(Path(folder).glob(f"{glob.escape(function)}-*-cache"))
            # If all decompress, nothing tells which one JAX could not load.
            for entry in [each for each in entries if not _decompresses(each)] or entries:
                entry.unlink(missing_ok=True)


def _decompresses(entry: Path) -> bool:
    """JAX compresses with Zstandard where Python has it, and otherwise with zlib."""
    import pyarrow as pa

    try:
        content = entry.read_bytes()
        if content.startswith(_ZSTANDARD):
            pa.input_stream(pa.py_buffer(content), compression="zstd").read()
        else:
            zlib.decompress(content)
    except (OSError, zlib.error):
        return False
    return True
