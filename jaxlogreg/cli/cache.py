"""JAX's compiled code, kept on disk from one run of the command to the next."""

import os
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_folder = ""


def turn_on() -> None:
    """Through the environment, which JAX reads on import.

    The command may empty its folder, so within one that the user names it makes its own.
    """
    global _folder
    chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if chosen == "":  # JAX's way to turn the cache off
        return
    usual = platformdirs.user_cache_path("jaxlogreg", appauthor=False) / "compiled"
    _folder = os.path.join(chosen, "jaxlogreg") if chosen else str(usual)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _folder
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    replace_damaged_entries()


def replace_damaged_entries() -> None:
    """JAX's compiler warns if the cache fails it, compiles, and saves if no file is in the way.

    So damaged files are deleted when its warning comes. `warnings.catch_warnings(record=True)`
    takes over all warnings, so call this again inside one.
    """
    show = warnings.showwarning

    def repair_or_show(message: Warning | str, kind: type, source: str, *details: Any) -> None:
        if not _folder or Path(source).parts[-3:] != ("jax", "_src", "compiler.py"):
            return show(message, kind, source, *details)
        with suppress(OSError):  # a cache that cannot be used costs only time
            entries = list(Path(_folder).glob("*-cache"))
            # If all decompress, nothing tells which one JAX could not load.
            for entry in [each for each in entries if not _decompresses(each)] or entries:
                entry.unlink(missing_ok=True)
        return None

    warnings.filterwarnings("always", module=r"jax\._src\.compiler")
    warnings.showwarning = repair_or_show  # type: ignore[assignment]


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
