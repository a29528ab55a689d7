"""Host threads, and the reusable buffers through which they hand data to XLA."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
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
_given_up: ContextVar[tuple[threading.Event, ...]] = ContextVar("given_up", default=())
"""For each caller that a thread works for, whether it has stopped waiting."""


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, "jaxlogreg", lambda: setattr(_local, "in_pool", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def checkpoint() -> None:
    """End this thread's job if its caller has left, as on Ctrl-C, which only that caller sees."""
    if any(event.is_set() for event in _given_up.get()):
        raise CancelledError


@contextmanager
def _jobs(executor: ThreadPoolExecutor) -> Iterator[Callable[..., Future]]:
    """Yields a `submit`. Jobs that outlast the block end at their next checkpoint."""
    left = threading.Event()

    def run(function: Callable[..., Result], *args: object) -> Result:
        _given_up.set((*_given_up.get(), left))
        checkpoint()
        return function(*args)

    try:
        yield lambda *job: executor.submit(copy_context().run, run, *job)
    finally:
        left.set()


def parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on every core, in order, under the caller's `np.errstate`."""
    items = list(items)
    if len(items) < 2 or hasattr(_local, "in_pool"):
        for item in items:
            checkpoint()
            yield function(item)
        return
    queued: deque[Future[Result]] = deque()
    with _jobs(_pool()) as submit:
        for item in items:
            queued.append(submit(function, item))
            if len(queued) > 2 * CORES:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()


def interruptibly(function: Callable[[], Result]) -> Result:
    """Call it on another thread, so that Ctrl-C need not wait for one long LAPACK or XLA call."""
    if hasattr(_local, "in_pool"):
        return function()
    executor = ThreadPoolExecutor(1, "jaxlogreg")
    with _jobs(executor) as submit:
        job = submit(function)
        executor.shutdown(wait=False)
        return job.result()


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
