"""A fit from its start record to its estimates: the part that every sweep has in common."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.core import loop
from jaxlogreg.core.loop import RUNNING, SETTLED, State, Sums
from jaxlogreg.kernels import records
from jaxlogreg.model.routes import BlockSums, Method
from jaxlogreg.model.totals import Totals
from jaxlogreg.objective import logistic_loss
from jaxlogreg.status import Status

# After a step that promises less than this, the next sweep is expected to pass the test.
_NEARLY_THERE = {"float64": 2e-11, "float32": 1e-5}
# The first step's logits are kept to this spread, since it has no step control.
_WIDEST_FIRST_STEP = 3
# Centring would hide that a column varies, or differs from others, only by its rounding error.
_FINEST_RELATIVE_SPREAD = 1e-10


class _Carry(NamedTuple):
    state: State
    sweeps: Array
    exact: Array
    slow: Array
    """Fits that the rest of the tile does not wait for."""


class Problem(NamedTuple):
    """Fits in the loop's coordinates, where the columns are centred."""

    start: dict[str, Array]
    totals: Totals
    method: Method
    dtype: jnp.dtype

    @property
    def n_obs(self) -> Array:
        return jnp.where(self.start["n_obs"] > 0, self.start["n_obs"], self.totals.weight)

    def begin(self) -> State:
        null = self.totals.null_intercept()
        theta = self._shift(self.start["coef"], 1)
        theta = jnp.where(_is_first(theta) & (self.start["from_null"] > 0), null, theta)
        return loop.begin(theta.astype(self.dtype), self.start["n_iter"])

    def step(self, state: State, sums: BlockSums, exact: Array | bool = True) -> State:
        """Normalise and penalise the sums at the trial point, and take the loop's step."""
        theta, total = loop.trial(state), self.n_obs.astype(self.dtype)
        cost, gradient, hessian, column_bounds, _ = sums.complete(
            theta, total, self.start["penalty"].astype(self.dtype)
        )
        if self.method.held:
            free = (jnp.arange(len(theta)) < len(theta) - self.method.held)[:, None]
            identity = jnp.eye(len(theta), dtype=self.dtype)[..., None]
            gradient, hessian = (
                jnp.where(free, gradient, 0),
                jnp.where(free[:, None] & free, hessian, identity),
            )
        tol = self.start["tol"].astype(self.dtype)
        whole = Sums(
            jnp.where(exact, cost, jnp.inf),
            gradient,
            hessian,
            column_bounds,
            self.start["terms"].astype(self.dtype),
        )
        return loop.step(state, whole, tol, self.start["max_iter"], self.method.rules)

    def run(self, sweep: Callable[[Array, Array], BlockSums]) -> Float[Array, "fits record"]:
        """The compiled driver, on `sweep(theta, exact)`: rough sweeps if any, then exact ones."""
        rough, from_null = self.start["rough"][0], self.start["from_null"][0]
        allowed = self.start["stragglers"][0] * len(self.n_obs)

        def iterate(now: _Carry) -> _Carry:
            far = (now.state.decrement > _NEARLY_THERE[self.dtype.name]) & ~now.slow
            exact = now.exact | (now.sweeps >= rough) | (far.sum() <= allowed)
            state = self.step(now.state, sweep(loop.trial(now.state), exact), exact)
            if self.method.loss is logistic_loss:
                state = _discriminant(state, (now.sweeps == 0) & (from_null > 0) & ~exact)
            # Near an optimum the decrement collapses. Along a separation it falls by about 1/e.
            slow = (now.sweeps >= 3) & (rough > 0) & ~(state.decrement < now.state.decrement / 8)
            return _Carry(state, now.sweeps + 1, exact, slow & (allowed >= 1))

        def unfinished(now: _Carry) -> Array:
            return (((now.state.stop_reason == RUNNING) & ~now.slow).sum() > allowed) | ~now.exact

        first = _Carry(
            self.begin(), jnp.int32(0), jnp.bool(False), jnp.zeros(len(self.n_obs), bool)
        )
        return self.report(lax.while_loop(unfinished, iterate, first).state)

    def report(self, state: State) -> Float[Array, "fits record"]:
        """The state as a record of `records.PROGRESS`, in the coordinates of the start."""
        state = loop.finish(state)
        theta, inverse = state.theta.astype(float), state.inverse.astype(float)
        weight, events, _, saturated, rows, uneven = self.totals
        blur = (loop.diagonal(inverse) * self.start["centre"] ** 2).sum(0)
        converged = (state.stop_reason == SETTLED) & (blur < _FINEST_RELATIVE_SPREAD**-2)
        status = jnp.where(converged, Status.CONVERGED.value, Status.NOT_CONVERGED.value)
        coef = self._shift(theta, -1)
        cov = self._shift(self._shift(inverse, -1).swapaxes(0, 1), -1) / self.n_obs
        penalty = (self.start["penalty"] * theta * theta[:, None]).sum((0, 1)) / 2
        counts = jnp.stack([events, weight - events])
        return records.pack(
            records.PROGRESS,
            status=jnp.where(self.n_obs > 0, status, Status.INVALID.value),
            n_iter=lax.max(state.n_iter, self.start["n_iter"].astype(jnp.int32)),
            cost=state.cost,
            loglik=(penalty - state.cost) * self.n_obs,
            l2=self.start["l2"],
            n_obs=self.n_obs,
            null_loglik=jnp.where(counts > 0, counts * lax.log(counts / weight), 0).sum(0),
            saturated_loglik=saturated,
            n_rows=rows,
            uneven_weights=uneven,
            n_clusters=jnp.full_like(rows, jnp.nan),
            promoted=jnp.zeros_like(rows),
            coef=coef,
            finite_part=coef,
            direction=jnp.zeros_like(coef),
            aliased=jnp.zeros_like(coef),
            finite_cov=cov,
            stop_reason=state.stop_reason,
            step=self._shift(state.step.astype(float), -1),
            hessian=state.hessian,
        )

    def _shift(self, values: Array, sign: int) -> Array:
        """Move the intercept, along the first axis, to or from the centre of the columns."""
        centre = self.start["centre"] if values.ndim == 2 else self.start["centre"][:, None]
        return jnp.where(_is_first(values), values + sign * (centre * values).sum(0), values)


def _discriminant(state: State, wanted: Array) -> State:
    """Stretch Newton's step from the null model into Fisher's linear discriminant.

    That step is a least-squares fit whose R² is the decrement. The discriminant has the same
    direction and is much nearer the optimum, which saves about one sweep.
    """
    r2, variance = state.decrement, state.hessian[0, 0]
    stretch = lax.min(1 / abs(1 - r2), _WIDEST_FIRST_STEP * lax.rsqrt(r2 / variance))
    level = lax.tanh(state.theta[0] / 2) / 2 * stretch**2 * r2 * (1 - r2) / variance
    step = stretch * state.step + jnp.where(_is_first(state.step), level, 0)
    return state._replace(step=jnp.where(wanted & (r2 > 0), step, state.step))


def _is_first(values: Array) -> Array:
    return lax.broadcasted_iota(jnp.int32, values.shape, 0) == 0
