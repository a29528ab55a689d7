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

from jaxlogreg.core import inverse
from jaxlogreg.designs import sweep
from jaxlogreg.designs.sweep import Block
from jaxlogreg.objective import logistic_loss
from jaxlogreg.runtime import linalg

_einsum = partial(jnp.einsum, precision="highest")
_row_curvature = jax.grad(jax.grad(logistic_loss))


def penalty(information: Float[Array, "fits d d"]) -> Float[Array, " fits"]:
    """−½ log det M."""
    return -_log_det(information) / 2


# JAX's own rules for these two would solve a batch of triangular systems: see `linalg`.
@jax.custom_jvp
def _log_det(M: Array) -> Array:
    return 2 * jnp.log(jnp.diagonal(linalg.cholesky(M), axis1=1, axis2=2)).sum(1)


@jax.custom_jvp
def _inverse(M: Array) -> Array:
    return jnp.moveaxis(inverse.positive_definite(jnp.moveaxis(M, 0, -1)), -1, 0)


_log_det.defjvps(lambda change, _, M: (_inverse(M) * change).sum((1, 2)))
_inverse.defjvps(lambda change, result, _: -_einsum("fij,fjk,fkl->fil", result, change, result))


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
    by_M, along = jax.linearize(jax.grad(lambda M: penalty(M).sum()), M)
    by_row = (_einsum("fij,fjr->fir", by_M, X) * X).sum(1)
    changes = lax.map(lambda column: information(rate * column), X.swapaxes(0, 1))  # ∂M/∂θ
    coupling = _einsum("kfij,lfij->fkl", jax.vmap(along)(changes), changes)
    return penalty(M), by_row * rate, by_row * bend, coupling
