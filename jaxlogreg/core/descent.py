"""Gradient descent on optax, as a compiled loop that can be stopped and resumed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Int

_LARGEST_RATE = 1e30  # it and its reciprocal keep a rate finite and non-zero in float32


class Descent(NamedTuple):
    theta: Float[Array, " d"]
    cost: Float[Array, ""]
    gradient: Float[Array, " d"]
    n_iter: Int[Array, ""]
    optimizer: optax.OptState


def begin(
    cost: Callable[[Array], Array], theta: Array, optimizer: optax.GradientTransformation
) -> Descent:
    value, gradient = jax.value_and_grad(cost)(theta)
    return Descent(theta, value, gradient, jnp.int32(0), optimizer.init(theta))


def step(
    cost: Callable[[Array], Array], now: Descent, optimizer: optax.GradientTransformation
) -> Descent:
    change, optimizer_state = optax.with_extra_args_support(optimizer).update(
        now.gradient, now.optimizer, now.theta, value=now.cost, grad=now.gradient, value_fn=cost
    )
    theta: Any = optax.apply_updates(now.theta, change)
    value, gradient = jax.value_and_grad(cost)(theta)
    return Descent(theta, value, gradient, now.n_iter + 1, optimizer_state)


def descend(
    cost: Callable[[Array], Array],
    start: Descent,
    optimizer: optax.GradientTransformation,
    arrived: Callable[[Descent], Array],
    until: int,
    entries: int,
) -> tuple[Descent, Float[Array, "entries 1+d"]]:
    """Step until `arrived`, or until `n_iter` reaches `until`. Also gives [J, *θ] after each."""

    def recorded_step(carry: tuple[Descent, Array]) -> tuple[Descent, Array]:
        before, path = carry
        now = step(cost, before, optimizer)
        if entries:
            path = path.at[before.n_iter - start.n_iter].set(jnp.append(now.cost, now.theta))
        return now, path

    path = jnp.zeros((entries, 1 + len(start.theta)), start.theta.dtype)
    return lax.while_loop(
        lambda carry: (carry[0].n_iter < until) & ~arrived(carry[0]), recorded_step, (start, path)
    )


def safe_steps() -> optax.GradientTransformationExtraArgs:
    """Plain descent whose rate doubles each step, then halves until J still falls where it lands.

    A convex J has then fallen all along the step. The test reads slopes, not values, so it keeps
    working after J has stopped resolving.
    """

    def update(
        gradient: Array, rate: Array, theta: Array, *, value_fn: Callable, **_: object
    ) -> Any:
        def overshoots(rate: Array) -> Array:
            slope = jax.jvp(value_fn, (theta - rate * gradient,), (gradient,))[1]
            return ~(slope >= 0) & (rate > 1 / _LARGEST_RATE)

        doubled = jnp.minimum(2 * rate, _LARGEST_RATE)
        rate = lax.while_loop(overshoots, lambda rate: rate / 2, doubled)
        return -rate * gradient, rate

    return optax.GradientTransformationExtraArgs(lambda a: jnp.full((), 0.5, a.dtype), update)  # type: ignore[arg-type]
