"""The JAX settings that the engine works under, whatever the user's are. None is global."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import jax


@cache
def host() -> jax.Device:
    return jax.local_devices(backend="cpu")[0]


@contextmanager
def scope() -> Iterator[None]:
    """float64, and the CPU for arrays that lie nowhere else. NaN marks a bad dataset, not a bug."""
    with (
        jax.enable_x64(True),
        jax.default_device(host()),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield
