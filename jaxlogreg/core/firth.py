"""Firth's penalty, −½ log det(XᵀWX), written as a cost and differentiated by JAX."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.core import sweep
from jaxlogreg.core.sweep import Block
from jaxlogreg.objective import logistic_loss

# Hessian columns are taken in groups whose intermediates hold about this many numbers.
_WORKING_SIZE = 2**23


def penalty(theta: Float[Array, "d fits"], block: Block) -> Float[Array, " fits"]:
    """The penalty of each fit. The block must hold all rows. Columns of zeros are passed over."""
    assert block.own is not None
    _, curvature = sweep.slope_and_curvature(logistic_loss, sweep.logits(block, theta), block.y)
    weighted = block.own * (block.weights * curvature)[:, None]
    information = jnp.einsum("fir,fjr->fij", weighted, block.own, precision="highest")
    absent = ~(block.own * block.weights[:, None]).any(2)
    lower = jnp.linalg.cholesky(
        information + absent[:, None] * jnp.eye(len(theta), dtype=theta.dtype)
    )
    return -jnp.log(jnp.diagonal(lower, axis1=1, axis2=2)).sum(1)


def penalty_sums(block: Block, theta: Array) -> tuple[Array, Float[Array, "fits d+1 d"]]:
    """The penalty, and its Hessian with the gradient as a last row."""
    assert block.own is not None

    def gradient_and_value(theta: Array) -> tuple[Array, Array]:
        value, pull_back = jax.vjp(lambda theta: penalty(theta, block), theta)
        return pull_back(jnp.ones_like(value))[0], value

    gradient, along, value = jax.linearize(gradient_and_value, theta, has_aux=True)
    d = len(theta)
    axes = jnp.broadcast_to(jnp.eye(d, dtype=theta.dtype)[..., None], (d, *theta.shape))
    hessian = lax.map(along, axes, batch_size=d if d * block.own.size <= _WORKING_SIZE else None)
    return value, jnp.moveaxis(jnp.concatenate([hessian, gradient[None]]), -1, 0)
