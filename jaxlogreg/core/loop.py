"""Newton's method: one step, with its step control and stopping test, and the loops around it.

Arrays carry any batch of fits on their last axes: θ is (d, *fits), and a cost is (*fits).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlogreg.core.inverse import positive_definite

TOLERANCE = {"float64": 1e-8, "float32": 1e-3}
"""The default for the most that a last step may move a logit."""

RUNNING, SETTLED, DOUBTFUL, SPENT = range(4)
"""Why a loop stopped: it has not, the test passed, the Hessian is unusable, or no steps remain."""


class Sums(NamedTuple):
    """What one sweep over the data returns at θ."""

    cost: Float[Array, "*fits"]
    """J. A rough sweep skips it and returns +inf; its step is taken, but never judged."""
    gradient: Float[Array, "d *fits"]
    hessian: Float[Array, "d d *fits"]
    column_bounds: Float[Array, "d *fits"]
    """The most that a unit change in each coefficient moves any row's logit."""
    terms: Float[Array, "d *fits"] | float = 0.0
    """The summed size of the gradient's terms, which sets its rounding error. Zero if unknown."""


class State(NamedTuple):
    """The last accepted point, and the Newton step from it."""

    theta: Float[Array, "d *fits"]
    cost: Float[Array, "*fits"]
    hessian: Float[Array, "d d *fits"]
    inverse: Float[Array, "d d *fits"]
    step: Float[Array, "d *fits"]
    decrement: Float[Array, "*fits"]
    """∇Jᵀ H⁻¹ ∇J: twice the fall in J that the step promises."""
    length: Float[Array, "*fits"]
    """The share of the step to try next."""
    n_iter: Int[Array, "*fits"]
    stop_reason: Int[Array, "*fits"]


class Rules(NamedTuple):
    """The static choices of a loop."""

    line_search: bool = True
    invert: Callable[[Array], Array] = positive_definite


def begin(theta: Array, n_iter: Any = 0) -> State:
    """The state before the first sweep, `n_iter` steps into a fit."""
    one = jnp.ones(theta.shape[1:], theta.dtype)
    count = jnp.zeros(one.shape, jnp.int32)
    matrix = jnp.zeros((len(theta), *theta.shape), theta.dtype)
    n_iter = count + jnp.asarray(n_iter, jnp.int32) - 1
    return State(theta, jnp.inf * one, matrix, matrix, 0 * theta, one, one, n_iter, count)


def trial(state: State) -> Array:
    """Where the next sweep is wanted."""
    return state.theta + state.length * state.step


def step(state: State, sums: Sums, tol: Any, max_iter: Any, rules: Rules) -> State:
    """Take the sums at `trial(state)`. Move there and form the next step, or shorten this one."""
    inverse = rules.invert(sums.hessian)
    newton_step = -(inverse * sums.gradient).sum(1)
    moved = State(
        theta=trial(state),
        cost=sums.cost,
        hessian=sums.hessian,
        inverse=inverse,
        step=newton_step,
        decrement=-(newton_step * sums.gradient).sum(0),
        length=jnp.ones_like(state.length),
        n_iter=state.n_iter + 1,
        stop_reason=_judge(sums, inverse, newton_step, tol, state.n_iter + 1 >= max_iter, rules),
    )
    rise = sums.cost - state.cost
    rounding = _eps(rise) ** 0.8 * abs(state.cost)
    # J cannot resolve a step that promises less than its own rounding error, so that gets slack.
    slack = jnp.where(abs(state.decrement) <= rounding, 1e4 * rounding, rounding)
    downhill = (sums.cost <= state.cost + slack) | (not rules.line_search)
    accepted = downhill & ~jnp.isnan(sums.cost)
    moving = (state.stop_reason == RUNNING) & accepted
    return jax.tree.map(lambda a, b: jnp.where(moving, a, b), moved, _shorten(state, rise, rules))


def _judge(
    sums: Sums, inverse: Array, newton_step: Array, tol: Any, spent: Array, rules: Rules
) -> Array:
    """The test: the step moves no logit by more than `tol`, and rounding cannot be hiding more.

    For the logistic loss, a step that moves every logit by less than one proves that a finite
    optimum exists.
    """
    eps = _eps(sums.cost)
    variance = diagonal(inverse)
    movement = (abs(newton_step) * sums.column_bounds).sum(0)
    # How far rounding alone can move a logit. If that was measured, no step need beat it.
    measured = eps * (sums.column_bounds * variance * sums.terms).sum(0)
    noise = jnp.where(measured > 0, measured, eps * (sums.column_bounds**2 * variance).sum(0))
    small = (movement <= jnp.maximum(tol, 4 * measured)) & (noise < eps**0.2)
    # Variance inflation factors measure the digits that the inverse has lost.
    sound = (variance * diagonal(sums.hessian)).max(0) < eps**-0.42
    usable = sound if rules.invert is positive_definite else jnp.isfinite(movement)
    judged = sums.cost < jnp.inf
    stop_reason = jnp.where(small & sound, SETTLED, jnp.where(usable, RUNNING, DOUBTFUL))
    return jnp.where(spent, SPENT, jnp.where(judged, stop_reason, RUNNING)).astype(jnp.int32)


def _shorten(state: State, rise: Array, rules: Rules) -> State:
    """Halve the step. J grows linearly far out, so a huge rise tells how much more to cut."""
    cut = jnp.clip(4 * (abs(state.cost) + 1) / jnp.where(rise < jnp.inf, rise, 1e3), 1e-9, 0.5)
    length = state.length * cut
    hopeless = (
        (state.cost == jnp.inf)
        | (length < jnp.finfo(rise.dtype).tiny ** 0.5)
        | (not rules.line_search)
    )
    stop_reason = jnp.where((state.stop_reason == RUNNING) & hopeless, DOUBTFUL, state.stop_reason)
    return state._replace(length=length, stop_reason=stop_reason)


def finish(state: State) -> State:
    """Take the last, tiny step of the fits that passed the test. It squares their error."""
    settled = state.stop_reason == SETTLED
    return state._replace(
        theta=jnp.where(settled, state.theta + state.step, state.theta),
        cost=jnp.where(settled, state.cost - state.decrement / 2, state.cost),
        n_iter=state.n_iter + settled,
    )


def run(
    sweep: Callable[[Array], Sums], state: State, tol: Any, max_iter: Any, rules: Rules
) -> State:
    """The compiled driver: step until every fit has stopped."""
    return finish(
        lax.while_loop(
            lambda state: (state.stop_reason == RUNNING).any(),
            lambda state: step(state, sweep(trial(state)), tol, max_iter, rules),
            state,
        )
    )


def _eps(values: Array) -> float:
    return float(jnp.finfo(values.dtype).eps)


def diagonal(matrices: Array) -> Array:
    on_diagonal = lax.broadcasted_iota(jnp.int32, matrices.shape, 0) == lax.broadcasted_iota(
        jnp.int32, matrices.shape, 1
    )
    return jnp.where(on_diagonal, matrices, 0).sum(0)
