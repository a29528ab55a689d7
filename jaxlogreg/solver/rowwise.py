"""Autodiff of the row loss on host arrays of any shape, with at most two compilations."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.designs import sweep
from jaxlogreg.objective import Loss, logistic_loss
from jaxlogreg.runtime.scope import scope
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.source import Source

_BLOCK = 2**14


@partial(jax.jit, static_argnames="loss")
def _block(loss: Loss, pairs: jax.Array) -> jax.Array:
    z, y = pairs
    return jnp.stack([sweep.over_rows(loss, z, y), *sweep.slope_and_curvature(loss, z, y)])


def row_derivatives(loss: Loss, z: np.ndarray, y: Any) -> np.ndarray:
    """ℓ, ∂ℓ/∂z and ∂²ℓ/∂z², stacked on a new first axis."""
    block = _BLOCK if z.size > _BLOCK // 4 else _BLOCK // 16
    pairs = np.zeros((2, z.size + -z.size % block))
    pairs[0, : z.size], pairs[1, : z.size] = z.ravel(), np.broadcast_to(y, z.shape).ravel()
    results = np.empty((3, pairs.shape[1]))
    with scope():
        for first in range(0, z.size, block):
            results[:, first : first + block] = _block(loss, pairs[:, first : first + block])
    return results[:, : z.size].reshape(3, *z.shape)


def weighted(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Their product. A loss need not be defined where it has no weight."""
    return np.where(weights > 0, weights * values, 0)


def gradient_terms(
    source: Source, coordinates: Coordinates, theta: np.ndarray, loss: Loss
) -> np.ndarray:
    """The summed magnitudes of all that is rounded on the way to each entry of the gradient."""
    basis = coordinates.basis
    assert basis is not None

    def magnitudes(rows: Rows) -> np.ndarray:
        columns, weights = coordinates.centred(rows)
        rows = coordinates.rotate(rows)
        rotated, offset = rows.X.mT, 0 if rows.offset is None else rows.offset
        _, slope, curvature = abs(row_derivatives(loss, np.vecmat(theta, rotated) + offset, rows.y))
        blur = np.vecmat(abs(theta), abs(rotated)) + abs(offset)
        # Another loss may find its slope by a subtraction that leaves nothing of a small one.
        slope = slope if loss is logistic_loss else np.maximum(slope, 1)
        sizes = weighted(weights, slope + curvature * (1 + blur))
        return np.matvec(abs(basis.mT) @ abs(columns), sizes)

    return source.fold(magnitudes, np.add)
