"""`core.newton`: the loop on any cost, differentiated implicitly at its optimum."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PyTree

from jaxlogreg.core import implicit, loop
from jaxlogreg.core.directions import AbsoluteEigenvalues
from jaxlogreg.core.loop import Rules, State, StopReason, Sums
from jaxlogreg.core.thresholds import thresholds
from jaxlogreg.guards.forks import refuse_if_forked
from jaxlogreg.runtime import linalg
from jaxlogreg.runtime.linalg import matmul
from jaxlogreg.status import verdict

ANY_HESSIAN = Rules(solver=AbsoluteEigenvalues())

_OFF_A_SADDLE = 0.1  # the length of the move, where the Hessian has been scaled to about one
_STEADY_HESSIAN = 0.01  # the most that H may change in the last step: ‖H⁻¹ΔH‖², summed


class Solution(NamedTuple):
    coef: Any
    cost: Float[Array, ""]
    status: Int[Array, ""]
    """A `Status` value. Unless it is CONVERGED, the derivatives of `coef` are NaN where used."""
    n_iter: Int[Array, ""]


def newton(
    cost: Callable[..., Array],
    theta0: PyTree,
    *args: object,
    tol: float | None = None,
    max_iter: int = 200,
) -> Solution:
    """Minimise any pure `cost(theta, *args)`. θ may be an array or a tree of them.

    CONVERGED claims a strict local minimum: the Hessian is positive definite, and the Newton step
    is below `tol`, relative to θ where that exceeds one. Otherwise `coef` is the last iterate.
    """
    refuse_if_forked()
    start, unravel = ravel_pytree(jax.tree.map(at_least_float32, theta0))
    tol = tol or thresholds(start.dtype).tol

    def value(theta: Array) -> Array:
        return cost(unravel(theta), *args).astype(start.dtype)

    def sums(theta: Array, _exact: object = True) -> Sums:
        level, gradient = jax.value_and_grad(value)(theta)
        hessian = jax.hessian(value)(theta)
        # With no logits to measure a step by, measure it against θ and against J.
        steepness = jnp.sqrt(abs(jnp.diag(hessian)) / jnp.maximum(abs(level), 1))
        column_bounds = jnp.maximum(1 / jnp.maximum(abs(theta), 1), steepness)
        return lax.stop_gradient(Sums(level, gradient, hessian, column_bounds))

    def attempt(carry: tuple[State, Array]) -> tuple[State, Array]:
        """Run the loop. At a saddle, the way on is the direction of negative curvature."""
        state, way_on = carry
        state = loop.begin(state.theta + way_on, state.n_iter)
        state = loop.run(sums, state, tol, max_iter, ANY_HESSIAN)
        scale = lax.rsqrt(jnp.maximum(abs(state.hessian).max(0), jnp.finfo(start.dtype).tiny))
        values, vectors = linalg.eigh(state.hessian * scale * scale[:, None])
        saddle = state.passed & ~(values[0] > 0)
        stop_reason = jnp.where(saddle, StopReason.RUNNING.value, state.stop_reason)
        return state._replace(stop_reason=stop_reason), _OFF_A_SADDLE * scale * vectors[:, 0]

    first = loop.begin(lax.stop_gradient(start), 1), jnp.zeros_like(start)
    state, _ = lax.while_loop(lambda carry: carry[0].running, attempt, first)
    # Toward a point of inflection steps shrink too, but the Hessian keeps changing with each.
    inverse = ANY_HESSIAN.solver.inverse(state.factor)
    change = matmul(inverse, sums(state.theta).hessian - state.hessian)
    converged = state.passed & (abs(jnp.trace(matmul(change, change))) < _STEADY_HESSIAN)
    theta = implicit.differentiable(value, state.theta, converged, start)
    status = verdict(valid=jnp.bool(True), reached=converged)
    return Solution(unravel(theta), value(theta), status, state.n_iter)


def at_least_float32(values: ArrayLike) -> Array:
    """Half precision cannot resolve a Newton step, and LAPACK does not take it."""
    dtype = jnp.result_type(values, float)
    return jnp.asarray(values, dtype if dtype.itemsize >= 4 else jnp.float32)
