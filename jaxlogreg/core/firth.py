"""Firth's penalty, written as a cost and differentiated by JAX.

Like the loss, it is differentiated in pieces, and the chain rule runs through the design: θ sets
each row's curvature, the curvatures set M = XᵀWX, and M sets the penalty. Differentiating the whole
in one go gives the same numbers, many times more slowly.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.core import sweep
from jaxlogreg.core.sweep import Block
from jaxlogreg.objective import logistic_loss

_einsum = partial(jnp.einsum, precision="highest")
_row_curvature = jax.grad(jax.grad(logistic_loss))


def penalty(information: Float[Array, "d d"]) -> Float[Array, ""]:
    """−½ log det M."""
    return -jnp.log(jnp.diag(jnp.linalg.cholesky(information))).sum()


def penalty_terms(block: Block, z: Array, curvature: Array) -> tuple[Array, Array, Array, Array]:
    """The penalty, what it adds to each row's slope and curvature, and the rest of its Hessian.

    The block must hold all rows. Columns of zeros are passed over.
    """
    X = block.own
    assert X is not None

    def information(row_weights: Array) -> Array:
        return _einsum("fir,fjr->fij", X * row_weights[:, None], X)

    rate, bend = (block.weights * d for d in sweep.slope_and_curvature(_row_curvature, z, block.y))
    M, identity = information(curvature), jnp.eye(X.shape[1], dtype=X.dtype)
    M += ~(X * block.weights[:, None]).any(2)[:, None] * identity
    (value, by_M), along = jax.linearize(jax.vmap(jax.value_and_grad(penalty)), M)
    by_row = (_einsum("fij,fjr->fir", by_M, X) * X).sum(1)
    changes = lax.map(lambda column: information(rate * column), X.swapaxes(0, 1))  # ∂M/∂θ
    coupling = _einsum("kfij,lfij->fkl", jax.vmap(along)(changes)[1], changes)
    return value, by_row * rate, by_row * bend, coupling
