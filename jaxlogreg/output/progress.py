"""A progress bar for long work, shown only on a terminal or in a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

DELAY = 2.0
"""Seconds of work before a bar appears."""

_local = threading.local()


@contextmanager
def progress(total: int, unit: str = "fit") -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the number of units just done. Only the outermost bar shows."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not watched or getattr(_local, "showing", False):
        yield lambda _: None
        return
    began, done = time.monotonic(), 0
    bar: Any = None

    def advance(count: int) -> None:
        nonlocal bar, done
        done += count
        if bar is not None:
            bar.update(count)
        elif time.monotonic() - began >= DELAY and done < total:
            from tqdm import tqdm

            bar = tqdm(total=total, initial=done, unit=unit, unit_scale=True, leave=False)

    _local.showing = True
    try:
        yield advance
    finally:
        _local.showing = False
        if bar is not None:
            bar.close()
