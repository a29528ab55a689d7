"""The JAX settings that the solver works under, whatever the user's are. None is global."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import jax
import numpy as np

from jaxlogreg.guards.forks import refuse_if_forked
from jaxlogreg.runtime.workers import checkpoint


@cache
def host() -> jax.Device:
    return jax.local_devices(backend="cpu")[0]


@contextmanager
def scope() -> Iterator[None]:
    """float64, and the CPU for arrays that lie nowhere else. NaN marks a bad dataset, not a bug."""
    refuse_if_forked()
    checkpoint()
    with (
        nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None),
        jax.enable_x64(True),
        jax.default_device(host()),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


def fetch(result: jax.Array) -> np.ndarray:
    """A result on the host. Ctrl-C can end this wait, but not the one inside `np.asarray`."""
    return np.asarray(result.block_until_ready())
