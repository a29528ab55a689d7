"""Autodiff of the row loss on host arrays of any shape, with a single compilation."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.core import sweep
from jaxlogreg.engine.stacked import host
from jaxlogreg.objective import Loss

_BLOCK = 2**14


@partial(jax.jit, static_argnames="loss")
def _block(loss: Loss, pairs: jax.Array) -> jax.Array:
    z, y = pairs
    return jnp.stack([sweep.over_rows(loss, z, y), *sweep.slope_and_curvature(loss, z, y)])


def row_derivatives(loss: Loss, z: np.ndarray, y: np.ndarray | float) -> np.ndarray:
    """ℓ, ∂ℓ/∂z and ∂²ℓ/∂z², stacked on a new first axis."""
    pairs = np.zeros((2, z.size + -z.size % _BLOCK))
    pairs[0, : z.size], pairs[1, : z.size] = z.ravel(), np.broadcast_to(y, z.shape).ravel()
    results = np.empty((3, pairs.shape[1]))
    with jax.enable_x64(True), jax.default_device(host()):
        for first in range(0, z.size, _BLOCK):
            results[:, first : first + _BLOCK] = _block(loss, pairs[:, first : first + _BLOCK])
    return results[:, : z.size].reshape(3, *z.shape)
