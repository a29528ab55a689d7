"""A progress bar for long work, shown only on a terminal or in a notebook."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY = 2.0
"""Seconds of work before a bar appears."""

_local = threading.local()


@contextmanager
def progress(total: int, unit: str = "fit") -> Iterator[Callable[[int], object]]:
    """Yields a function that takes the number of units just done. Only the outermost bar shows."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not watched or getattr(_local, "showing", False):
        yield lambda _: None
        return
    from tqdm import tqdm

    _local.showing = True
    try:
        with tqdm(total=total, unit=unit, unit_scale=True, leave=False, delay=DELAY) as bar:
            yield bar.update
    finally:
        _local.showing = False
