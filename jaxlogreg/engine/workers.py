"""Host threads, and the reusable buffers through which they hand data to XLA."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

Item = TypeVar("Item")
Result = TypeVar("Result")

ALIGNMENT = 64
"""XLA reads a NumPy array in place only if it starts at a multiple of this many bytes."""

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_LARGEST_KEPT = 2**25 + 2**20
_local = threading.local()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, "jaxlogreg", lambda: setattr(_local, "in_pool", True))


def parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on every core, in order. Few jobs are queued at a time, so Ctrl-C ends it promptly."""
    items = list(items)
    if len(items) < 2 or hasattr(_local, "in_pool"):
        yield from map(function, items)
        return
    queued: deque[Future[Result]] = deque()
    try:
        for item in items:
            queued.append(_pool().submit(function, item))
            if len(queued) > 2 * CORES:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        for job in queued:
            job.cancel()


def scratch(name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """This thread's aligned buffer of that name, with whatever it held before.

    Reuse spares the page faults of a fresh allocation, which cost more than filling it.
    """
    held = vars(_local).get(name)
    if held is None or held.shape != shape or held.dtype != dtype:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = None if held is None else held.base
        if memory is None or not size + ALIGNMENT <= len(memory) <= _LARGEST_KEPT:
            memory = np.empty(size + ALIGNMENT, np.uint8)
        held = np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)
        if size <= _LARGEST_KEPT:
            vars(_local)[name] = held
    return held
