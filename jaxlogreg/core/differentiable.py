"""Fits for use under JAX's transforms, differentiated implicitly at their optimum."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from jaxlogreg.core import implicit, inverse, loop
from jaxlogreg.core.loop import DOUBTFUL, SETTLED, TOLERANCE, Rules, State, Sums
from jaxlogreg.designs import sweep
from jaxlogreg.designs.sweep import Block
from jaxlogreg.guards import alignment
from jaxlogreg.guards.forks import refuse_if_forked
from jaxlogreg.guards.precision import numpy_in_float64
from jaxlogreg.model import routes
from jaxlogreg.model.snapshots import current_loss
from jaxlogreg.model.totals import totals
from jaxlogreg.objective import Loss, cost_with, logistic_loss
from jaxlogreg.runtime import linalg
from jaxlogreg.runtime.linalg import matmul
from jaxlogreg.status import Status

_ANY_HESSIAN = Rules(invert=inverse.absolute)
_STEPS_PER_ROUND = 10


class Solution(NamedTuple):
    coef: Any
    cost: Float[Array, ""]
    status: Int[Array, ""]
    """A `Status` value. Unless it is CONVERGED, the derivatives of `coef` are NaN where used."""
    n_iter: Int[Array, ""]


def newton(
    cost: Callable[..., Array],
    theta0: Any,
    *args: Any,
    tol: float | None = None,
    max_iter: int = 200,
) -> Solution:
    """Minimise any pure `cost(theta, *args)`. θ may be an array or a tree of them.

    CONVERGED claims a strict local minimum: the Hessian is positive definite, and the Newton step
    is below `tol`, relative to θ where that exceeds one. Otherwise `coef` is the last iterate.
    """
    refuse_if_forked()
    start, unravel = ravel_pytree(jax.tree.map(_at_least_float32, theta0))
    tol = tol or TOLERANCE[start.dtype.name]

    def value(theta: Array) -> Array:
        return cost(unravel(theta), *args).astype(start.dtype)

    def sums(theta: Array) -> Sums:
        height, gradient = jax.value_and_grad(value)(theta)
        hessian = jax.hessian(value)(theta)
        steepness = jnp.sqrt(abs(jnp.diag(hessian)) / jnp.maximum(abs(height), 1))
        column_bounds = jnp.maximum(1 / jnp.maximum(abs(theta), 1), steepness)
        return lax.stop_gradient(Sums(height, gradient, hessian, column_bounds))

    def attempt(carry: tuple[State, Array]) -> tuple[State, Array]:
        """Run the loop. At a saddle, the way on is the direction of negative curvature."""
        state, way_on = carry
        state = loop.run(
            sums, loop.begin(state.theta + way_on, state.n_iter), tol, max_iter, _ANY_HESSIAN
        )
        scale = lax.rsqrt(jnp.maximum(abs(state.hessian).max(0), jnp.finfo(start.dtype).tiny))
        values, vectors = linalg.eigh(state.hessian * scale * scale[:, None])
        saddle = (state.stop_reason == SETTLED) & ~(values[0] > 0)
        stop_reason = jnp.where(saddle, loop.RUNNING, state.stop_reason)
        return state._replace(stop_reason=stop_reason), 0.1 * scale * vectors[:, 0]

    first = loop.begin(lax.stop_gradient(start), 1), jnp.zeros_like(start)
    state, _ = lax.while_loop(lambda carry: carry[0].stop_reason == loop.RUNNING, attempt, first)
    # Toward a point of inflection steps shrink too, but the Hessian keeps changing with each.
    change = matmul(state.inverse, sums(state.theta).hessian - state.hessian)
    converged = (state.stop_reason == SETTLED) & (abs(jnp.trace(matmul(change, change))) < 0.01)
    theta = implicit.differentiable(value, state.theta, converged, start)
    status = jnp.where(converged, Status.CONVERGED.value, Status.NOT_CONVERGED.value)
    return Solution(unravel(theta), value(theta), status, state.n_iter)


def fit(
    X: Float[Array, "n d"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None = None,
    offset: Float[Array, " n"] | None = None,
    l2: Float[Array, "#d"] | float = 0.0,
    *,
    loss: Loss = logistic_loss,
    max_iter: int = 100,
) -> Solution:
    """Minimise J, differentiably in all five arrays. X is used as given: see `add_intercept`.

    Without a unique optimum, `coef` and its derivatives are NaN. The status is then INVALID,
    SEPARATED if the classes split completely, or else NOT_CONVERGED; `jaxlogreg.fit` can say more.
    """

    alignment.check_rows({"X": X, "y": y, "weights": weights, "offset": offset})
    l2 = alignment.in_order("l2", l2, alignment.column_labels(X))

    @numpy_in_float64
    def solve(X: Array, y: Array, weights: Array | None, offset: Array | None, l2: Array) -> Any:
        X = _at_least_float32(X)
        return _fit(X, y, weights, offset, l2, current_loss(loss, X.dtype), max_iter)

    return solve(X, y, weights, offset, l2)


def _at_least_float32(values: Any) -> Array:
    """Half precision cannot resolve a Newton step, and LAPACK does not take it."""
    dtype = jnp.result_type(values, float)
    return jnp.asarray(values, dtype if dtype.itemsize >= 4 else jnp.float32)


@partial(jax.jit, static_argnames="loss")
def _fit(
    X: Array,
    y: Array,
    weights: Array | None,
    offset: Array | None,
    l2: Array,
    loss: Loss,
    max_iter: int,
) -> Solution:
    if X.ndim != 2 or any(a is not None and a.shape != X.shape[:1] for a in (y, weights, offset)):
        raise ValueError(
            f"X must be (n, d), and y, weights and offset (n,); X is {X.shape} and y is {y.shape}"
        )
    (n, d), dtype = X.shape, X.dtype
    y, l2 = y.astype(dtype), jnp.broadcast_to(l2, d).astype(dtype)
    weights = jnp.ones(n, dtype) if weights is None else weights.astype(dtype)
    offset = jnp.zeros(n, dtype) if offset is None else offset.astype(dtype)
    basis, state, status = _search(*lax.stop_gradient((X, y, weights, offset, l2)), loss, max_iter)
    converged = status == Status.CONVERGED.value

    def tamed(values: Array, stand_in: float) -> Array:
        """A failed fit goes on with harmless numbers, since masking cannot undo 0 × NaN."""
        change = jnp.where(jnp.isfinite(values), values - lax.stop_gradient(values), 0)
        return jnp.where(converged, values, stand_in + change)

    X, y, weights, offset, l2 = map(tamed, (X, y, weights, offset, l2), (1, 0.25, 1, 0, 1))
    basis = jnp.where(converged, basis, jnp.eye(d, dtype=dtype))

    def rotated_cost(theta: Array) -> Array:
        shrinkage = jnp.sum(l2 * matmul(basis, theta) ** 2) / 2
        return cost_with(loss, theta, matmul(X, basis), y, weights, offset, 0) + shrinkage

    found = jnp.where(converged, state.theta[:, 0], 0)
    theta = implicit.differentiable(rotated_cost, found, converged, found)
    unknown = jnp.where(converged, 0, jnp.nan)
    return Solution(
        matmul(basis, theta) + unknown, rotated_cost(theta) + unknown, status, state.n_iter[0]
    )


def _search(
    X: Array, y: Array, weights: Array, offset: Array, l2: Array, loss: Loss, max_iter: int
) -> tuple[Array, State, Array]:
    """The loop in rounds, each on columns that a QR makes orthonormal under its curvature."""
    total, d = totals(y, weights, offset).weight.astype(X.dtype), X.shape[1]
    eps = float(jnp.finfo(X.dtype).eps)
    valid = (total > 0) & jnp.isfinite(X).all() & (l2 >= 0).all()

    toward, free = (y == 1) * 1.0 - (y == 0), l2 == 0
    # Only free coefficients can run off to infinity, and one cannot if rows oppose it either way.
    lone = jnp.where(weights > 0, matmul(X, free.astype(X.dtype)), 0)
    opposed = [((lone != 0) & (side * toward * lone <= 0)).any() for side in (1, -1)]
    bounded = ~free.any() | ((free.sum() == 1) & opposed[0] & opposed[1])

    def factorise(columns: Array, curvature: Array, l2: Array) -> tuple[Array, Array]:
        rows = columns * jnp.sqrt(weights * curvature / total)[:, None]
        return linalg.r_factor_and_inverse(jnp.concatenate([rows, jnp.diag(jnp.sqrt(l2))]))

    def splits(basis: Array, state: State) -> Array:
        margins = toward * matmul(X, matmul(basis, state.theta[:, 0]))
        return ((margins > 0) | (weights == 0)).all() & ~l2.any() & (loss is logistic_loss)

    def one_round(carry: tuple[Array, State]) -> tuple[Array, State]:
        coef = matmul(carry[0], carry[1].theta[:, 0])
        curvature = abs(sweep.slope_and_curvature(loss, matmul(X, coef) + offset, y)[1])
        curvature = jnp.where(weights > 0, curvature, 0)
        R, basis = factorise(X, jnp.where(curvature.max() > 0, curvature, 1), l2)
        rotated = matmul(X, basis).T
        block = Block(None, rotated[None], y[None], weights[None], offset[None])
        penalty = matmul(basis.T * l2, basis)[..., None]

        # Rounding in the rotation can hide a separation, which matters only if there may be one.
        magnitudes = jnp.where(bounded, abs(rotated), matmul(abs(X), abs(basis)).T)

        def gradient_terms(theta: Array) -> Array:
            """The summed size of what is rounded on the way to each entry of the gradient."""
            z = sweep.logits(block, theta)
            slope, curvature = map(abs, sweep.slope_and_curvature(loss, z, block.y))
            blur = matmul(abs(theta.T), abs(rotated)) + abs(offset)
            sizes = sweep.counted(block, weights * (slope + curvature * (1 + blur))) / total
            return matmul(magnitudes, sizes.T) + (abs(penalty) * abs(theta)).sum(1)

        def sums(theta: Array) -> Sums:
            found = routes.block_sums(routes.Method(loss), block, theta)
            # A weak penalty leaves so little curvature that the loop's bound on rounding is too
            # coarse, so rounding is measured instead.
            terms = jnp.where(l2.any(), gradient_terms(theta), 0)
            return found.complete(theta, total, penalty)._replace(terms=terms)

        before = carry[1].n_iter
        limit = jnp.minimum(before + _STEPS_PER_ROUND, max_iter)
        start = loop.begin(matmul(R, coef)[:, None], before)
        state = loop.run(sums, start, TOLERANCE[X.dtype.name], limit, _ANY_HESSIAN)
        return basis, state._replace(
            stop_reason=jnp.where(state.n_iter > before, state.stop_reason, DOUBTFUL)
        )

    design = factorise(X * free, jnp.ones_like(y), (~free).astype(X.dtype))[0]
    independent = (abs(jnp.diag(design)) > eps**0.75 * abs(design).max(0)).all()

    def unfinished(carry: tuple[Array, State]) -> Array:
        stop_reason, n_iter = carry[1].stop_reason[0], carry[1].n_iter[0]
        stopped = (stop_reason == SETTLED) | (stop_reason == DOUBTFUL) | (n_iter >= max_iter)
        return valid & independent & ~stopped & ~splits(*carry)

    first = jnp.eye(d, dtype=X.dtype), loop.begin(jnp.zeros((d, 1), X.dtype), 1)
    basis, state = lax.while_loop(unfinished, one_round, first)
    minimum = (state.stop_reason[0] == SETTLED) & (linalg.eigh(state.hessian[..., 0])[0][0] > 0)
    # In large units, rounding rather than the penalty can divide an effect among redundant columns.
    coef, sizes = matmul(basis, state.theta[:, 0]), abs(X).max(0, initial=0)
    slope = sweep.slope_and_curvature(loss, matmul(X, coef) + offset, y)[0]
    pulls = jnp.linalg.norm(X * jnp.where(weights > 0, weights * slope / total, 0)[:, None], axis=0)
    error = eps * jnp.linalg.norm(matmul(basis, basis.T) * pulls, axis=1)
    minimum &= ~l2.any() | ((error * sizes).max() < eps**0.2 * (abs(coef) * sizes).max(initial=1))
    verdicts = [Status.INVALID.value, Status.SEPARATED.value, Status.CONVERGED.value]
    return (
        basis,
        state,
        jnp.select([~valid, splits(basis, state), minimum], verdicts, Status.NOT_CONVERGED.value),
    )
