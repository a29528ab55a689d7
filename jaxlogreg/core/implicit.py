"""Derivatives of an optimum, from the condition that the gradient stays zero there."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxlogreg.runtime import linalg
from jaxlogreg.runtime.linalg import matmul


def differentiable(
    cost: Callable[[Array], Array], found: Array, converged: Array, fallback: Array
) -> Array:
    """`found`, with the derivatives that it has as the values that `cost` closes over move.

    Unless it `converged`, they are NaN wherever it is used, and zero where it is masked out.
    For that, the cost's derivatives must be finite at `fallback`.
    """
    found = lax.stop_gradient(found)
    point = jnp.where(converged, found, lax.stop_gradient(fallback))
    hessian = lax.stop_gradient(jax.hessian(cost)(point))
    inverse = jnp.where(converged, linalg.inv(hessian), 0)

    def solve(hessian_times: Callable[[Array], Array], vector: Array) -> Array:
        return lax.custom_linear_solve(
            hessian_times, vector, lambda _, v: matmul(inverse, v), symmetric=True
        )

    optimum = lax.custom_root(jax.grad(cost), point, lambda _, root: root, solve)
    return jnp.where(converged, optimum, found) + _undefined(jax.grad(cost)(point), converged)


def _undefined(gradient: Array, converged: Array) -> Array:
    """Zeros. For a failed fit, any derivative that reaches them through the gradient is NaN."""

    def spoil(_: object, vector: Array) -> Array:
        spoilt = ~converged & (vector != 0).any()
        return jnp.where(spoilt, jnp.nan, jnp.zeros_like(vector))

    # This is zero too, but none of its derivatives is, so higher orders are spoilt as well.
    change = jnp.expm1(jnp.where(jnp.isfinite(gradient), gradient - lax.stop_gradient(gradient), 0))
    # JAX does not look inside a solve, so it may tell a zero cotangent from any other.
    return lax.custom_linear_solve(lambda vector: vector, change, spoil, symmetric=True)
