"""Gradient descent on optax, as one compiled loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Int


class Descent(NamedTuple):
    theta: Float[Array, " d"]
    cost: Float[Array, ""]
    gradient: Float[Array, " d"]
    n_iter: Int[Array, ""]
    optimizer: optax.OptState
    path: Float[Array, "entries 1+d"]
    """[J, *θ] at the start and after each step, as far as there is room."""


def descend(
    cost: Callable[[Array], Array],
    theta: Array,
    optimizer: optax.GradientTransformation,
    arrived: Callable[[Descent], Array],
    max_iter: Any,
    entries: int,
) -> Descent:
    """Take optimizer steps on `cost` until `arrived`, or for `max_iter` steps."""
    update = optax.with_extra_args_support(optimizer).update

    def at(theta: Array, n_iter: Array, optimizer_state: optax.OptState, path: Array) -> Descent:
        value, gradient = jax.value_and_grad(cost)(theta)
        if entries:
            path = path.at[n_iter].set(jnp.concatenate([value[None], theta]))
        return Descent(theta, value, gradient, n_iter, optimizer_state, path)

    def step(now: Descent) -> Descent:
        change, optimizer_state = update(
            now.gradient, now.optimizer, now.theta, value=now.cost, grad=now.gradient, value_fn=cost
        )
        theta: Any = optax.apply_updates(now.theta, change)
        return at(theta, now.n_iter + 1, optimizer_state, now.path)

    path = jnp.zeros((entries, 1 + len(theta)), theta.dtype)
    start = at(theta, jnp.int32(0), optimizer.init(theta), path)
    return lax.while_loop(lambda now: (now.n_iter < max_iter) & ~arrived(now), step, start)


def safe_steps() -> optax.GradientTransformationExtraArgs:
    """Plain descent whose rate doubles each step, then halves until J still falls where it lands.

    A convex J has then fallen all along the step. The test reads slopes, not values, so it keeps
    working after J has stopped resolving.
    """

    def update(gradient: Any, rate: Any, theta: Any = None, *, value_fn: Any, **_: Any) -> Any:
        def overshoots(rate: Array) -> Array:
            slope = jax.jvp(value_fn, (theta - rate * gradient,), (gradient,))[1]
            return ~(slope >= 0) & (rate > 1e-30)

        rate = lax.while_loop(overshoots, lambda rate: rate / 2, jnp.minimum(2 * rate, 1e30))
        return -rate * gradient, rate

    return optax.GradientTransformationExtraArgs(
        lambda theta: jnp.full((), 0.5, theta.dtype), update
    )
