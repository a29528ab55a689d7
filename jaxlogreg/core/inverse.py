"""Inverses of Hessians shaped (d, d, *fits). The batch is last, so that it vectorises."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.runtime import linalg

Matrices = Float[Array, "d d *fits"]

# Up to this size, elimination across the batch beats one LAPACK call a matrix.
_LARGEST_ELIMINATED = 128


def positive_definite(hessian: Matrices) -> Matrices:
    """The inverse, or NaN where the Hessian is not positive definite."""
    d = len(hessian)
    if d > _LARGEST_ELIMINATED:
        root = linalg.inverse_cholesky(_batch_first(hessian))
        return _batch_last(jnp.matmul(root.mT, root, precision="highest"))

    def eliminate(k: Array, matrix: Matrices) -> Matrices:
        column = lax.dynamic_index_in_dim(matrix, k, keepdims=False)
        pivot = lax.dynamic_index_in_dim(column, k, keepdims=False)
        at_pivot = lax.broadcasted_iota(k.dtype, column.shape, 0) == k
        column = lax.select(at_pivot, lax.full_like(column, -1), column)
        rest = jnp.where(at_pivot[:, None] | at_pivot, 0, matrix)
        return rest - column[:, None] * (column * jnp.where(pivot > 0, 1 / pivot, jnp.nan))

    return -lax.fori_loop(0, d, eliminate, hessian)


def absolute(hessian: Matrices) -> Matrices:
    """The inverse with each eigenvalue replaced by its magnitude, kept clear of zero.

    It is the true inverse near a minimum, and gives a descent direction everywhere else.
    """
    matrix = _batch_first(hessian)
    eps = jnp.finfo(matrix.dtype).eps
    diagonal = abs(jnp.diagonal(matrix, axis1=-2, axis2=-1))
    largest = abs(matrix).max(-1)
    scale = lax.rsqrt(jnp.maximum(jnp.maximum(diagonal, eps * largest), eps**4))
    values, vectors = linalg.eigh(matrix * scale[..., None] * scale[..., None, :])
    root = scale[..., None] * vectors * lax.rsqrt(jnp.maximum(abs(values), eps))[..., None, :]
    return _batch_last(jnp.matmul(root, root.mT, precision="highest"))


def general(hessian: Matrices) -> Matrices:
    """The inverse of whatever matrix a user's formula gave, symmetric or not."""
    return _batch_last(linalg.inv(_batch_first(hessian)))


def _batch_first(matrices: Array) -> Array:
    return jnp.moveaxis(matrices, (0, 1), (-2, -1))


def _batch_last(matrices: Array) -> Array:
    return jnp.moveaxis(matrices, (-2, -1), (0, 1))
