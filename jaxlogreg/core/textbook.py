"""Newton's method as the textbook has it. The tests hold every tuned path to these iterates."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxlogreg.objective import cost


def newton_step(theta: Array, X: Array, y: Array, **rest: Array | float | None) -> Array:
    """θ − H⁻¹∇J. `rest` may hold the weights, offset and l2 of `cost`."""
    gradient = jax.grad(cost)(theta, X, y, **rest)
    hessian = jax.hessian(cost)(theta, X, y, **rest)
    return theta - jnp.linalg.solve(hessian, gradient)
