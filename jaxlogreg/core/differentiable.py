"""`core.fit`: the loop on J, for use under JAX's transforms, differentiated at its optimum.

Nothing can be left to the host here. So, like the solver for degenerate fits, it runs the loop in
rounds, each on columns that a QR makes orthonormal under the latest curvature.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.core import implicit, loop
from jaxlogreg.core.loop import State, StopReason, Sums
from jaxlogreg.core.minimise import ANY_HESSIAN, Solution, at_least_float32
from jaxlogreg.core.sums import Block, Method, block_sums, slope_error_scale, weighted
from jaxlogreg.core.thresholds import STEPS_PER_ROUND, thresholds
from jaxlogreg.designs.dense import Dense
from jaxlogreg.guards import alignment
from jaxlogreg.guards.cost_inputs import numpy_in_float64
from jaxlogreg.model.families import Family, family_of
from jaxlogreg.model.penalties import Ridge, ridge_hessian
from jaxlogreg.model.totals import totals
from jaxlogreg.objective import Loss, logistic_loss
from jaxlogreg.runtime import linalg
from jaxlogreg.status import Status, verdict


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
        X = at_least_float32(X)
        return _fit(X, y, weights, offset, l2, family_of(loss, X.dtype), max_iter)

    return solve(X, y, weights, offset, l2)


@partial(jax.jit, static_argnames="family")
@jax.default_matmul_precision("highest")
def _fit(
    X: Array,
    y: Array,
    weights: Array | None,
    offset: Array | None,
    l2: Array,
    family: Family,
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
    search = _Search(*lax.stop_gradient((X, y, weights, offset, l2)), family)
    basis, state, status = search.run(max_iter)
    converged = status == Status.CONVERGED.value

    def tamed(values: Array, stand_in: float) -> Array:
        """A failed fit goes on with harmless numbers, since masking cannot undo 0 × NaN."""
        change = jnp.where(jnp.isfinite(values), values - lax.stop_gradient(values), 0)
        return jnp.where(converged, values, stand_in + change)

    X, y, weights, offset, l2 = map(tamed, (X, y, weights, offset, l2), (1, 0.25, 1, 0, 1))
    basis = jnp.where(converged, basis, jnp.eye(d, dtype=dtype))

    def rotated_cost(theta: Array) -> Array:
        shrinkage = Ridge(ridge_hessian(l2, basis)).value(theta)
        return family.cost(theta, X @ basis, y, weights, offset, 0) + shrinkage

    found = jnp.where(converged, state.theta[:, 0], 0)
    theta = implicit.differentiable(rotated_cost, found, converged, found)
    unknown = jnp.where(converged, 0, jnp.nan)
    return Solution(basis @ theta + unknown, rotated_cost(theta) + unknown, status, state.n_iter[0])


class _Round(NamedTuple):
    basis: Float[Array, "d d"]
    state: State
    """A batch of one fit, whose columns are X @ basis."""

    @property
    def coef(self) -> Array:
        return self.basis @ self.state.theta[:, 0]


class _Search:
    """Finds the optimum and the verdict. No derivative passes through here."""

    def __init__(
        self, X: Array, y: Array, weights: Array, offset: Array, l2: Array, family: Family
    ) -> None:
        self.X, self.y, self.weights, self.offset, self.l2 = X, y, weights, offset, l2
        self.family, self.limit = family, thresholds(X.dtype)
        self.total = totals(y, weights, offset).weight.astype(X.dtype)
        self.toward, self.free = (y == 1) * 1.0 - (y == 0), l2 == 0
        self.has_an_optimum = self._has_an_optimum()

    def run(self, max_iter: int) -> tuple[Array, State, Array]:
        """The last round's basis and state, and the status."""
        X, d = self.X, self.X.shape[1]
        valid = (self.total > 0) & jnp.isfinite(X).all() & (self.l2 >= 0).all()
        R = self._factorise(X * self.free, jnp.ones_like(self.y), (~self.free).astype(X.dtype))[0]
        independent = (abs(jnp.diag(R)) > self.limit.least_pivot * abs(R).max(0)).all()

        def unfinished(now: _Round) -> Array:
            doubtful = now.state.stop_reason == StopReason.DOUBTFUL.value
            stopped = now.state.passed | doubtful | (now.state.n_iter >= max_iter)
            return valid & independent & ~stopped[0] & ~self._splits(now)

        first = _Round(jnp.eye(d, dtype=X.dtype), loop.begin(jnp.zeros((d, 1), X.dtype), 1))
        last = lax.while_loop(unfinished, partial(self._round, max_iter), first)
        minimum = last.state.passed[0] & (linalg.eigh(last.state.hessian[..., 0])[0][0] > 0)
        minimum &= ~self.l2.any() | self._penalty_outweighs_rounding(last)
        return *last, verdict(valid, minimum, separated=self._splits(last))

    def _round(self, max_iter: int, before: _Round) -> _Round:
        X, y, weights, offset = self.X, self.y, self.weights, self.offset
        curvature = abs(self.family.slopes_and_curvatures(X @ before.coef + offset, y)[1])
        curvature = jnp.where(weights > 0, curvature, 0)
        R, basis = self._factorise(X, jnp.where(curvature.max() > 0, curvature, 1), self.l2)
        rotated = (X @ basis).T
        block = Block(Dense(rotated[None]), y[None], weights[None], offset[None])
        ridge = Ridge(ridge_hessian(self.l2, basis)[..., None])
        # Rounding in the rotation can hide a separation, which matters only if there may be one.
        magnitudes = jnp.where(self.has_an_optimum, abs(rotated), (abs(X) @ abs(basis)).T)

        def sums(theta: Array, _exact: Array) -> Sums:
            found = block_sums(Method(self.family), block, theta).complete(theta, self.total, ridge)
            # A weak penalty leaves so little curvature that the loop's bound on rounding is too
            # coarse, so rounding is measured instead.
            slopes = self.family.slopes_and_curvatures(block.design.times(theta) + offset, y)
            by_row = weighted(weights, slope_error_scale(theta.T, rotated[None], offset, *slopes))
            scale = magnitudes @ by_row.T / self.total
            scale += Ridge(abs(ridge.hessian)).gradient(abs(theta))
            return found._replace(gradient_error_scale=jnp.where(self.l2.any(), scale, 0))

        steps = before.state.n_iter
        start = loop.begin((R @ before.coef)[:, None], steps)
        until = jnp.minimum(steps + STEPS_PER_ROUND, max_iter)
        state = loop.run(sums, start, self.limit.tol, until, ANY_HESSIAN)
        reason = jnp.where(state.n_iter > steps, state.stop_reason, StopReason.DOUBTFUL.value)
        return _Round(basis, state._replace(stop_reason=reason))

    def _factorise(self, columns: Array, curvature: Array, l2: Array) -> tuple[Array, Array]:
        """R and R⁻¹, where RᵀR is the Hessian."""
        rows = columns * jnp.sqrt(self.weights * curvature / self.total)[:, None]
        return linalg.r_factor_and_inverse(jnp.concatenate([rows, jnp.diag(jnp.sqrt(l2))]))

    def _splits(self, now: _Round) -> Array:
        """Whether the iterate puts every row on its label's side, which proves separation."""
        right = (self.toward * (self.X @ now.coef) > 0) | (self.weights == 0)
        return right.all() & ~self.l2.any() & self.family.separable

    def _has_an_optimum(self) -> Array:
        """Only free coefficients can run off to infinity, and one cannot if rows oppose it."""
        lone = jnp.where(self.weights > 0, self.X @ self.free.astype(self.X.dtype), 0)
        up, down = (((lone != 0) & (side * self.toward * lone <= 0)).any() for side in (1, -1))
        return ~self.free.any() | ((self.free.sum() == 1) & up & down)

    def _penalty_outweighs_rounding(self, last: _Round) -> Array:
        """In large units, rounding rather than L2 can divide an effect among redundant columns."""
        X, sizes = self.X, abs(self.X).max(0, initial=0)
        slope = weighted(self.weights, self.family.slopes(X @ last.coef + self.offset, self.y))
        pulls = jnp.linalg.norm(X * (slope / self.total)[:, None], axis=0)
        error = self.limit.eps * jnp.linalg.norm(last.basis @ last.basis.T * pulls, axis=1)
        largest = (abs(last.coef) * sizes).max(initial=1)
        return (error * sizes).max() < self.limit.most_noise * largest
