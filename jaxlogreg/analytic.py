"""The cost, gradient and Hessian derived by hand, to hold autodiff against.

With z = Xθ + offset, h = 1 / (1 + exp(−z)) and weights w that sum to one:

    J = Σ w [−y log h − (1 − y) log(1 − h)] + ½ Σ l2 θ²
    ∇J = Xᵀ w (h − y) + l2 θ
    H = Xᵀ diag(w h (1 − h)) X + diag(l2)

1 − h is always computed as h(−z), which keeps its digits where h is close to one.
"""

import jax.numpy as jnp
from jax.nn import log_sigmoid, sigmoid
from jaxtyping import Array

from jaxlogreg.guards.cost_inputs import checked

Rows = Array | None
Penalty = Array | float


def _logits_and_shares(theta: Array, X: Array, weights: Rows, offset: Rows) -> tuple[Array, Array]:
    z = jnp.dot(X, theta, precision="highest") + (0 if offset is None else offset)
    w = jnp.ones_like(z) if weights is None else weights
    return z, w / w.sum()


@checked
def cost(
    theta: Array, X: Array, y: Array, weights: Rows = None, offset: Rows = None, l2: Penalty = 0.0
) -> Array:
    """J, a scalar."""
    z, w = _logits_and_shares(theta, X, weights, offset)
    log_likelihood = y * log_sigmoid(z) + (1 - y) * log_sigmoid(-z)
    return -(w * log_likelihood).sum() + 0.5 * (l2 * theta * theta).sum()


@checked
def gradient(
    theta: Array, X: Array, y: Array, weights: Rows = None, offset: Rows = None, l2: Penalty = 0.0
) -> Array:
    """∇J, of shape (d,)."""
    z, w = _logits_and_shares(theta, X, weights, offset)
    residual = (1 - y) * sigmoid(z) - y * sigmoid(-z)
    return jnp.dot(w * residual, X, precision="highest") + l2 * theta


@checked
def hessian(
    theta: Array, X: Array, y: Array, weights: Rows = None, offset: Rows = None, l2: Penalty = 0.0
) -> Array:
    """H, of shape (d, d). It does not depend on y."""
    z, w = _logits_and_shares(theta, X, weights, offset)
    curvature = sigmoid(z) * sigmoid(-z)
    ridge = l2 * jnp.eye(len(theta), dtype=z.dtype)
    return jnp.dot(X.T * (w * curvature), X, precision="highest") + ridge
