"""The factorisations that compiled code may use. On the CPU they take one matrix at a time.

jaxlib spreads a batched LAPACK call over XLA's thread pool and waits for it, from a thread of that
same pool. Once such calls fill the pool, nothing ever runs again. A call on one matrix never waits,
so every factorisation goes through this module, which also stops a caller's `vmap` batching it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax, vmap
from jax.custom_batching import sequential_vmap
from jaxtyping import Array

matmul = partial(jnp.matmul, precision="highest")  # by default, a GPU may round float32 inputs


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
