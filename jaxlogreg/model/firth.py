"""Firth's penalty, written as a cost and differentiated by JAX.

Like the loss, it is differentiated in pieces, and the chain rule runs through the design: θ sets
each row's curvature, the curvatures set M = XᵀWX, and M sets the penalty. Differentiating the whole
in one go gives the same numbers, many times more slowly.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.designs.dense import Dense
from jaxlogreg.designs.interface import Design, PerRow
from jaxlogreg.model.families import Family
from jaxlogreg.objective import logistic_loss
from jaxlogreg.runtime import linalg
from jaxlogreg.runtime.linalg import einsum

# With the row curvature in place of a loss, its "slopes" are the loss's higher derivatives.
_ROW_CURVATURE = Family(jax.grad(jax.grad(logistic_loss)))


def penalty(information: Float[Array, "fits d d"]) -> Float[Array, " fits"]:
    """−½ log det M."""
    return -_log_det(information) / 2


# JAX's own rules for these two would solve a batch of triangular systems: see `linalg`.
@jax.custom_jvp
def _log_det(M: Array) -> Array:
    return 2 * jnp.log(jnp.diagonal(linalg.cholesky(M), axis1=1, axis2=2)).sum(1)


@jax.custom_jvp
def _inverse(M: Array) -> Array:
    return linalg.batch_first(linalg.positive_definite_inverse(linalg.batch_last(M)))


_log_det.defjvps(lambda change, _, M: (_inverse(M) * change).sum((1, 2)))
_inverse.defjvps(lambda change, result, _: -einsum("fij,fjk,fkl->fil", result, change, result))


def terms(
    design: Design, y: PerRow, weights: PerRow, z: PerRow, curvature: PerRow
) -> tuple[Array, Array, Array, Array]:
    """The penalty, what it adds to each row's slope and curvature, and the rest of its Hessian.

    The design must hold all rows. Columns of zeros are passed over.
    """
    assert isinstance(design, Dense)
    X = design.columns

    def information(row_weights: Array) -> Array:
        return einsum("fir,fjr->fij", X * row_weights[:, None], X)

    rate, bend = (weights * d for d in _ROW_CURVATURE.slopes_and_curvatures(z, y))
    M, identity = information(curvature), jnp.eye(X.shape[1], dtype=X.dtype)
    M += ~(X * weights[:, None]).any(2)[:, None] * identity
    by_M, along = jax.linearize(jax.grad(lambda M: penalty(M).sum()), M)
    by_row = (einsum("fij,fjr->fir", by_M, X) * X).sum(1)
    changes = lax.map(lambda column: information(rate * column), X.swapaxes(0, 1))  # ∂M/∂θ
    coupling = einsum("kfij,lfij->fkl", jax.vmap(along)(changes), changes)
    return penalty(M), by_row * rate, by_row * bend, coupling
