"""Newton's method: one step, with its step control and stopping test, and the compiled driver.

Arrays carry any batch of fits on their last axes: θ is (d, *fits), and a cost is (*fits).
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jaxlogreg.core.directions import Cholesky, Direction, DirectionSolver
from jaxlogreg.core.thresholds import thresholds
from jaxlogreg.runtime.linalg import diagonal

_UNRESOLVED_SLACK = 1e4  # times J's rounding error, by which a step too small to show may raise J
_SHORTEST_CUT = 1e-9  # the least share of a step that is left after one failure
_RISE_IF_INFINITE = 1e3  # stands in for a rise in J that overflowed, or is NaN
_NOISE_MARGIN = 4  # a step within this many times its own rounding error cannot be improved on
# Near an optimum the decrement collapses. Along a separation it falls by only about e each step.
_SLOW_FALL, _SLOW_AFTER_SWEEPS = 8, 3


class StopReason(IntEnum):
    RUNNING = 0
    PASSED = 1
    """The test passed."""
    DOUBTFUL = 2
    """The Hessian is unusable, or no step lowers J."""
    MAX_ITER = 3


class Sums(NamedTuple):
    """What one sweep over the data returns at θ."""

    cost: Float[Array, "*fits"]
    """J. A rough sweep skips it and returns +inf; its step is taken, but never tested."""
    gradient: Float[Array, "d *fits"]
    hessian: Float[Array, "d d *fits"]
    column_bounds: Float[Array, "d *fits"]
    """The most that a unit change in each coefficient moves any row's logit."""
    gradient_error_scale: Float[Array, "d *fits"] | float = 0.0
    """The gradient's rounding error, in units of eps. Zero if it was not measured."""


class State(NamedTuple):
    """The last accepted point, and the Newton step from it."""

    theta: Float[Array, "d *fits"]
    cost: Float[Array, "*fits"]
    hessian: Float[Array, "d d *fits"]
    factor: Float[Array, "d d *fits"]
    """The direction solver's, from that Hessian."""
    step: Float[Array, "d *fits"]
    decrement: Float[Array, "*fits"]
    """∇Jᵀ H⁻¹ ∇J: twice the fall in J that the step promises."""
    length: Float[Array, "*fits"]
    """The share of the step to try next."""
    n_iter: Int[Array, "*fits"]
    stop_reason: Int[Array, "*fits"]

    @property
    def trial(self) -> Array:
        """Where the next sweep is wanted."""
        return self.theta + self.length * self.step

    @property
    def running(self) -> Array:
        return self.stop_reason == StopReason.RUNNING.value

    @property
    def passed(self) -> Array:
        return self.stop_reason == StopReason.PASSED.value


class Rules(NamedTuple):
    """The choices that are compiled into a loop."""

    line_search: bool = True
    solver: DirectionSolver = Cholesky()


def begin(theta: Array, n_iter: ArrayLike = 0) -> State:
    """The state before the first sweep, `n_iter` steps into a fit."""
    one = jnp.ones(theta.shape[1:], theta.dtype)
    count = jnp.zeros(one.shape, jnp.int32)
    matrix = jnp.zeros((len(theta), *theta.shape), theta.dtype)
    n_iter = count + jnp.asarray(n_iter, jnp.int32) - 1  # arriving at the start is not a step
    return State(theta, jnp.inf * one, matrix, matrix, 0 * theta, one, one, n_iter, count)


def step(state: State, sums: Sums, tol: ArrayLike, max_iter: ArrayLike, rules: Rules) -> State:
    """Take the sums at `state.trial`. Move there and form the next step, or shorten this one."""
    direction = rules.solver.direction(sums.hessian, sums.gradient)
    reason = _test(sums, direction, tol, rules)
    moved = State(
        theta=state.trial,
        cost=sums.cost,
        hessian=sums.hessian,
        factor=direction.factor,
        step=direction.step,
        decrement=-(direction.step * sums.gradient).sum(0),
        length=jnp.ones_like(state.length),
        n_iter=state.n_iter + 1,
        stop_reason=jnp.where(state.n_iter + 1 >= max_iter, StopReason.MAX_ITER.value, reason),
    )
    accepted, shortened = _control(state, sums.cost, rules)
    return jax.tree.map(lambda a, b: jnp.where(state.running & accepted, a, b), moved, shortened)


def _test(sums: Sums, direction: Direction, tol: ArrayLike, rules: Rules) -> Array:
    """Passed if the step moves no logit by more than `tol`, and rounding cannot be hiding more.

    For the logistic loss, a step that moves every logit by less than one proves that a finite
    optimum exists.
    """
    limit, bounds, variances = thresholds(sums.cost.dtype), sums.column_bounds, direction.variances
    movement = (abs(direction.step) * bounds).sum(0)
    # How far rounding alone can move a logit: as measured, or else at most.
    measured = limit.eps * (bounds * variances * sums.gradient_error_scale).sum(0)
    noise = jnp.where(measured > 0, measured, limit.eps * (bounds**2 * variances).sum(0))
    small = (movement <= jnp.maximum(tol, _NOISE_MARGIN * measured)) & (noise < limit.most_noise)
    conditioned = (variances * diagonal(sums.hessian)).max(0) < limit.most_inflation
    usable = conditioned if rules.solver.needs_conditioning else jnp.isfinite(movement)
    exact = sums.cost < jnp.inf
    stop = jnp.where(exact & ~usable, StopReason.DOUBTFUL.value, StopReason.RUNNING.value)
    return jnp.where(exact & small & conditioned, StopReason.PASSED.value, stop).astype(jnp.int32)


def _control(state: State, cost: Array, rules: Rules) -> tuple[Array, State]:
    """The step control: whether to accept a trial with this cost, and the state if not."""
    rounding = thresholds(cost.dtype).cost_error * abs(state.cost)
    slack = jnp.where(abs(state.decrement) <= rounding, _UNRESOLVED_SLACK * rounding, rounding)
    accepted = ((cost <= state.cost + slack) | (not rules.line_search)) & ~jnp.isnan(cost)

    # At least halve the step. J grows linearly far out, so a huge rise tells how much more to cut.
    rise = cost - state.cost
    cut = 4 * (abs(state.cost) + 1) / jnp.where(rise < jnp.inf, rise, _RISE_IF_INFINITE)
    length = state.length * jnp.clip(cut, _SHORTEST_CUT, 0.5)
    vanished = length < jnp.finfo(cost.dtype).tiny ** 0.5
    hopeless = (state.cost == jnp.inf) | vanished | (not rules.line_search)
    reason = jnp.where(state.running & hopeless, StopReason.DOUBTFUL.value, state.stop_reason)
    return accepted, state._replace(length=length, stop_reason=reason)


def finish(state: State) -> State:
    """Take the last, tiny step of the fits that passed the test. It squares their error."""
    return state._replace(
        theta=jnp.where(state.passed, state.theta + state.step, state.theta),
        cost=jnp.where(state.passed, state.cost - state.decrement / 2, state.cost),
        n_iter=state.n_iter + state.passed,
    )


class Pace(NamedTuple):
    """How the compiled driver may save time. By default it does not."""

    rough_sweeps: ArrayLike = 0
    """At most this many sweeps skip J, and their steps go unchecked. Exact sweeps always follow."""
    stragglers: ArrayLike = 0
    """How many fits of a batch may be left running, besides any that seem to be separated."""
    first_step: Callable[[State, Array], State] = lambda state, _: state
    """May improve the state after a sweep, given whether that was the first and a rough one."""


class _Carry(NamedTuple):
    state: State
    sweeps: Int[Array, ""]
    exact: Bool[Array, ""]
    slow: Bool[Array, "*fits"]
    """Fits that are probably separated, which the others do not wait for."""


def run(
    sweep: Callable[[Array, Array], Sums],
    state: State,
    tol: ArrayLike,
    max_iter: ArrayLike,
    rules: Rules,
    pace: Pace = Pace(),  # noqa: B008
) -> State:
    """The compiled driver: `sweep(theta, exact)` and step, until the fits have stopped."""
    nearly_there = thresholds(state.theta.dtype).nearly_there

    def iterate(now: _Carry) -> _Carry:
        far = (now.state.decrement > nearly_there) & ~now.slow
        exact = now.exact | (now.sweeps >= pace.rough_sweeps) | (far.sum() <= pace.stragglers)
        state = step(now.state, sweep(now.state.trial, exact), tol, max_iter, rules)
        state = pace.first_step(state, (now.sweeps == 0) & ~exact)
        slow = ~(state.decrement < now.state.decrement / _SLOW_FALL)
        may_leave = jnp.greater(pace.rough_sweeps, 0) & jnp.greater_equal(pace.stragglers, 1)
        slow &= may_leave & (now.sweeps >= _SLOW_AFTER_SWEEPS)
        return _Carry(state, now.sweeps + 1, exact, slow)

    def unfinished(now: _Carry) -> Array:
        return ((now.state.running & ~now.slow).sum() > pace.stragglers) | ~now.exact

    first = _Carry(state, jnp.int32(0), jnp.bool(False), jnp.zeros(state.cost.shape, bool))
    return finish(lax.while_loop(unfinished, iterate, first).state)
