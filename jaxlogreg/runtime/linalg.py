"""The factorisations that compiled code may use. On the CPU they take one matrix at a time.

jaxlib spreads a batched LAPACK call over XLA's thread pool and waits for it, from a thread of that
same pool. Once such calls fill the pool, nothing ever runs again. A call on one matrix never waits,
so every factorisation goes through this module, which also stops a caller's `vmap` batching it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax, vmap
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

Matrices = Float[Array, "d d *fits"]
"""The batch is last, so that arithmetic on small matrices vectorises across it."""

LARGEST_ELIMINATED = 128
"""Up to this size, elimination across the batch beats one LAPACK call a matrix."""

# By default, a GPU may round float32 inputs to ten bits.
matmul = partial(jnp.matmul, precision="highest")
einsum = partial(jnp.einsum, precision="highest")


def _one_at_a_time(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """A function of one matrix, as a function of matrices shaped (..., rows, columns)."""
    looped = sequential_vmap(function)

    def apply(matrices: Array) -> Any:
        if matrices.ndim > 2:
            return vmap(apply)(matrices)
        return lax.platform_dependent(matrices, cpu=looped, default=function)

    return apply


def _triangular_inverse(matrix: Array, lower: bool) -> Array:
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return lax.linalg.triangular_solve(matrix, identity, left_side=True, lower=lower)


@_one_at_a_time
def inverse_cholesky(matrix: Array) -> Array:
    """L⁻¹, where L Lᵀ is the matrix. NaN unless that is positive definite."""
    return _triangular_inverse(jnp.linalg.cholesky(matrix, symmetrize_input=False), lower=True)


@_one_at_a_time
def r_factor_and_inverse(matrix: Array) -> tuple[Array, Array]:
    """R of a QR factorisation, and R⁻¹."""
    R = jnp.linalg.qr(matrix, mode="r")
    return R, _triangular_inverse(R, lower=False)


cholesky = _one_at_a_time(jnp.linalg.cholesky)
eigh = _one_at_a_time(lambda matrix: tuple(jnp.linalg.eigh(matrix)))
inv = _one_at_a_time(jnp.linalg.inv)


def positive_definite_inverse(matrices: Matrices) -> Matrices:
    """The inverse, or NaN where a matrix is not positive definite."""
    if len(matrices) > LARGEST_ELIMINATED:
        root = inverse_cholesky(batch_first(matrices))
        return batch_last(matmul(root.mT, root))

    def eliminate(k: Array, matrix: Matrices) -> Matrices:
        """One pivot of Gauss–Jordan elimination, in its symmetric form."""
        column = lax.dynamic_index_in_dim(matrix, k, keepdims=False)
        pivot = lax.dynamic_index_in_dim(column, k, keepdims=False)
        at_pivot = lax.broadcasted_iota(k.dtype, column.shape, 0) == k
        column = lax.select(at_pivot, lax.full_like(column, -1), column)
        rest = jnp.where(at_pivot[:, None] | at_pivot, 0, matrix)
        return rest - column[:, None] * (column * jnp.where(pivot > 0, 1 / pivot, jnp.nan))

    return -lax.fori_loop(0, len(matrices), eliminate, matrices)


def diagonal(matrices: Matrices) -> Array:
    row, column = (lax.broadcasted_iota(jnp.int32, matrices.shape, axis) for axis in (0, 1))
    return jnp.where(row == column, matrices, 0).sum(0)


def triangle_places(d: int) -> np.ndarray:
    """Where each entry of a symmetric matrix lies in its lower triangle, read row by row."""
    low, high = np.sort(np.indices((d, d), np.int32), axis=0)
    return high * (high + 1) // 2 + low


def batch_first(matrices: Matrices) -> Array:
    return jnp.moveaxis(matrices, (0, 1), (-2, -1))


def batch_last(matrices: Array) -> Matrices:
    return jnp.moveaxis(matrices, (-2, -1), (0, 1))
