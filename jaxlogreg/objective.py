"""The cost J, written once. Every derivative of a default fit is taken from these functions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from jaxlogreg.guards.cost_inputs import checked

Loss = Callable[[Array, Array], Array]
"""A row loss: (z, y) -> scalar."""


def logistic_loss(z: Float[Array, "*rows"], y: Float[Array, "*rows"]) -> Float[Array, "*rows"]:
    """−y log h − (1 − y) log(1 − h) for h = 1 / (1 + exp(−z)).

    Each branch is smooth through z = 0 and exponentiates only −|z|, so autodiff stays accurate
    at zero and on both tails. Forms built on abs, maximum or softplus do not.
    """
    positive = z > 0
    linear = jnp.where(positive, 1 - y, -y) * z
    return linear + jnp.log1p(jnp.exp(jnp.where(positive, -z, z)))


@checked
def cost(
    theta: Float[Array, " d"],
    X: Float[Array, "n d"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None = None,
    offset: Float[Array, " n"] | None = None,
    l2: Float[Array, "#d"] | float = 0.0,
) -> Float[Array, ""]:
    """J(θ) = Σ w ℓ(Xθ + offset, y) / Σ w + ½ Σ l2 θ². X is used as given: see `add_intercept`."""
    return cost_with(logistic_loss, theta, X, y, weights, offset, l2)


def cost_with(
    loss: Loss,
    theta: Array,
    X: Array,
    y: Array,
    weights: Array | None,
    offset: Array | None,
    l2: Array | float,
    may_be_undefined: bool = False,
) -> Float[Array, ""]:
    """J for any row loss."""
    z = jnp.matmul(X, theta, precision="highest")
    z, y = z if offset is None else z + offset, y.astype(z.dtype)
    losses = jax.vmap(loss)(z, y)
    if weights is not None and may_be_undefined:
        # A user's loss need not be defined on a row of no weight. Such a row then passes on neither
        # a value nor a derivative.
        counts = (weights != 0) | jnp.isfinite(losses)
        z, y = (jnp.where(counts, a, jax.lax.stop_gradient(a)) for a in (z, y))
        losses = jnp.where(counts, jax.vmap(loss)(z, y), 0)
    return jnp.average(losses, weights=weights) + jnp.sum(l2 * theta**2) / 2


def add_intercept(X: ArrayLike) -> Any:
    """X with a first column of ones. X is (n,), (n, d) or a stack (..., n, d)."""
    xp: Any = jnp if isinstance(X, jax.Array) else np
    columns = xp.asarray(X)
    columns = columns[:, None] if columns.ndim == 1 else columns
    return xp.concatenate([xp.ones((*columns.shape[:-1], 1), columns.dtype), columns], axis=-1)
