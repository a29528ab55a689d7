"""A fit from its `Start` to its `Progress`: the part that every compiled program has in common."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxlogreg.core import loop
from jaxlogreg.core.loop import Pace, State, Sums
from jaxlogreg.core.records import Progress, Start
from jaxlogreg.core.sums import BlockSums, Method
from jaxlogreg.kernels import packing
from jaxlogreg.kernels.packing import Fields
from jaxlogreg.model.penalties import Ridge
from jaxlogreg.model.totals import Totals
from jaxlogreg.runtime.compiling import jit_for_cpu
from jaxlogreg.runtime.linalg import diagonal
from jaxlogreg.status import verdict

# The first step's logits are kept to this spread, since it has no step control.
_WIDEST_FIRST_STEP = 3
# A column that varies by less than this share of its centre may vary only by rounding error.
_FINEST_RELATIVE_SPREAD = 1e-10


class Problem(NamedTuple):
    """Fits in the loop's coordinates, where the columns are centred. The batch is last."""

    start: Start
    totals: Totals
    method: Method
    dtype: jnp.dtype

    @property
    def n_obs(self) -> Array:
        return jnp.where(self.start.n_obs > 0, self.start.n_obs, self.totals.weight)

    def begin(self) -> State:
        theta = self._shift(self.start.coef, 1)
        theta = jnp.broadcast_to(theta, (len(theta), len(self.n_obs)))
        if link := self.method.family.link:
            null = self.totals.null_intercept(link)
            theta = jnp.where(_is_first(theta) & self.start.from_null, null, theta)
        return loop.begin(theta.astype(self.dtype), self.start.n_iter)

    def complete(self, found: BlockSums, theta: Array, exact: Array | bool = True) -> Sums:
        """What the step needs, from the sums over all rows at θ."""
        ridge = Ridge(self.start.ridge.astype(self.dtype))
        cost, gradient, hessian, bounds, _ = found.complete(
            theta, self.n_obs.astype(self.dtype), ridge
        )
        if self.method.held:
            free = (jnp.arange(len(theta)) < len(theta) - self.method.held)[:, None]
            identity = jnp.eye(len(theta), dtype=self.dtype)[..., None]
            gradient = jnp.where(free, gradient, 0)
            hessian = jnp.where(free[:, None] & free, hessian, identity)
        error_scale = self.start.gradient_error_scale.astype(self.dtype)
        return Sums(jnp.where(exact, cost, jnp.inf), gradient, hessian, bounds, error_scale)

    @property
    def limits(self) -> tuple[Array, Array, loop.Rules]:
        return self.start.tol.astype(self.dtype), self.start.max_iter, self.method.rules

    def run(self, sweep: Callable[[Array, Array], BlockSums]) -> Fields:
        """The whole fit in the compiled driver, given `sweep(theta, exact)` over all rows."""
        pace = Pace(self.start.rough_sweeps[0], self.start.stragglers[0] * len(self.n_obs))
        if self.method.family.log_odds:
            pace = pace._replace(first_step=partial(_discriminant, self.start.from_null[0]))

        def sums(theta: Array, exact: Array) -> Sums:
            return self.complete(sweep(theta, exact), theta, exact)

        return self.report(loop.run(sums, self.begin(), *self.limits, pace))

    def report(self, state: State) -> Fields:
        """A finished state as the fields of `Progress`, in the coordinates of the start."""
        theta, start, totals = state.theta.astype(float), self.start, self.totals
        inverse = self.method.rules.solver.inverse(state.factor).astype(float)
        resolved = (diagonal(inverse) * start.centre**2).sum(0) < _FINEST_RELATIVE_SPREAD**-2
        coef, nothing = self._shift(theta, -1), jnp.zeros(len(self.n_obs))
        return {
            "status": verdict(valid=self.n_obs > 0, reached=state.passed & resolved),
            "n_iter": jnp.maximum(state.n_iter, start.n_iter),
            "cost": state.cost,
            "loglik": (Ridge(start.ridge).value(theta) - state.cost) * self.n_obs,
            "l2": nothing + start.l2,
            "n_obs": self.n_obs,
            "null_loglik": totals.null_loglik(),
            "saturated_loglik": totals.saturated_loglik,
            "n_rows": totals.rows,
            "uneven_weights": totals.uneven_weights,
            "n_clusters": nothing + jnp.nan,
            "promoted": nothing,
            "coef": coef,
            "finite_part": coef,
            "direction": jnp.zeros_like(coef),
            "aliased": jnp.zeros_like(coef),
            "finite_cov": self._shift(self._shift(inverse, -1).swapaxes(0, 1), -1) / self.n_obs,
            "stop_reason": state.stop_reason,
            "step": self._shift(state.step.astype(float), -1),
            "hessian": state.hessian,
        }

    def _shift(self, values: Array, sign: int) -> Array:
        """Move the intercept, along the first axis, to or from the centre of the columns."""
        centre = self.start.centre if values.ndim == 2 else self.start.centre[:, None]
        return jnp.where(_is_first(values), values + sign * (centre * values).sum(0), values)


@partial(jit_for_cpu, static=("method",))
def one_step(
    start: Array, totals: Totals, state: State, first: bool, found: BlockSums, method: Method
) -> tuple[State, Array, Array]:
    """For the host driver: the next state, its trial θ and, once it has stopped, its `Progress`.

    The `first` call's state gives only the shapes, so that all calls share one compilation.
    """
    d = len(state.theta)
    problem = Problem(packing.unpack_start(start, d), totals, method, state.theta.dtype)
    state = lax.cond(first, problem.begin, lambda: state)
    state = loop.step(state, problem.complete(found, state.trial), *problem.limits)
    progress = lax.cond(
        state.running[0],
        lambda: jnp.zeros((1, packing.length(Progress, d))),
        lambda: packing.pack_progress(problem.report(loop.finish(state))),
    )
    return state, state.trial[:, 0], progress


def _discriminant(from_null: Array, state: State, first_and_rough: Array) -> State:
    """Stretch Newton's step from the null model into Fisher's linear discriminant.

    That step is a least-squares fit whose R² is the decrement. The discriminant has the same
    direction and is much nearer the optimum, which saves about one sweep.
    """
    r2, variance = state.decrement, state.hessian[0, 0]
    stretch = lax.min(1 / abs(1 - r2), _WIDEST_FIRST_STEP * lax.rsqrt(r2 / variance))
    # The intercept moves to keep the mean prediction. tanh(θ₀/2)/2 is the event rate less ½.
    level = lax.tanh(state.theta[0] / 2) / 2 * stretch**2 * r2 * (1 - r2) / variance
    step = stretch * state.step + jnp.where(_is_first(state.step), level, 0)
    return state._replace(step=jnp.where(from_null & first_and_rough & (r2 > 0), step, state.step))


def _is_first(values: Array) -> Array:
    return lax.broadcasted_iota(jnp.int32, values.shape, 0) == 0
