"""Whole fits in one compiled call: tile after tile of datasets, each small enough for the cache.

The numbers of tiles and of row blocks are run-time values, so one compilation serves every row
count and batch size that fits the buffers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.core import loop, routes
from jaxlogreg.core.loop import RUNNING, State, Sums
from jaxlogreg.core.routes import Method
from jaxlogreg.core.sweep import Block
from jaxlogreg.objective import logistic_loss

CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Host threads share out the work. Splitting a cache-sized operation again only adds waiting.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
}
if jax.__version_info__ < (0, 11):
    CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False  # the older emitters compile twice as fast

# After a step that promises less than this, the next sweep is expected to pass the test.
_NEARLY_THERE = {"float64": 2e-11, "float32": 1e-5}
# The first step's logits are kept to this spread, since it has no step control.
_WIDEST_FIRST_STEP = 3


class Schedule(NamedTuple):
    """How long a tile is worked on. These are run-time values, passed as one vector."""

    tol: float
    rough: float = 0
    """At most this many rough sweeps supply the start: full steps, with no J and no verdict."""
    exact: float = 1e9
    """At most this many exact sweeps follow."""
    stragglers: float = 0
    """The share of a tile's fits that may be left running, so that they do not hold the rest."""
    from_null: float = False
    """Whether the rough sweeps begin at the fit of the intercept alone."""


def run_scheduled(
    sweep: Callable[[Array, Array], Sums],
    start: Float[Array, "d+d*d+3 fits"],
    schedule: Schedule,
    method: Method,
) -> Float[Array, "results fits"]:
    """Run the loop on `sweep(theta, exact)`. See `unpack` and `split_state`."""
    theta, _, _, n_iter, max_iter = unpack(start)
    allowed = schedule.stragglers * theta.shape[1]

    def iterate(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        state, sweeps, exact_sweeps = carry
        far = (state.decrement > _NEARLY_THERE[theta.dtype.name]).sum()
        exact = (exact_sweeps > 0) | (sweeps >= schedule.rough) | (far <= allowed)
        sums = sweep(loop.trial(state), exact)
        sums = sums._replace(cost=jnp.where(exact, sums.cost, jnp.inf))
        state = loop.step(state, sums, schedule.tol, max_iter, method.rules)
        if method.loss is logistic_loss:
            state = _discriminant(state, (sweeps == 0) & (schedule.from_null > 0))
        return state, sweeps + 1, exact_sweeps + exact

    def unfinished(carry: tuple[State, Array, Array]) -> Array:
        state, _, exact_sweeps = carry
        return ((state.signal == RUNNING).sum() > allowed) & (exact_sweeps < schedule.exact)

    zero = jnp.int32(0)
    state, _, _ = lax.while_loop(unfinished, iterate, (loop.begin(theta, n_iter), zero, zero))
    return pack_state(loop.finish(state))


def _discriminant(state: State, wanted: Array) -> State:
    """Stretch Newton's step from the null model into Fisher's linear discriminant.

    That step is a least-squares fit whose R² is the decrement. The discriminant has the same
    direction and is much nearer the optimum, which saves about one sweep.
    """
    r2, variance = state.decrement, state.hessian[0, 0]
    stretch = lax.min(1 / (1 - r2), _WIDEST_FIRST_STEP * lax.rsqrt(r2 / variance))
    level = lax.tanh(state.theta[0] / 2) / 2 * stretch**2 * r2 * (1 - r2) / variance
    intercept = lax.broadcasted_iota(jnp.int32, state.step.shape, 0) == 0
    step = stretch * state.step + jnp.where(intercept, level, 0)
    return state._replace(step=jnp.where(wanted, step, state.step))


def unpack(start: Array) -> tuple[Array, Array, Array, Array, Array]:
    """θ, the penalty matrix, the total weight, the steps taken and the steps allowed.

    They travel as one array because each argument adds to the cost of a call.
    """
    d = int((len(start) - 3) ** 0.5)
    return start[:d], start[d:-3].reshape(d, d, -1), start[-3], start[-2], start[-1]


def pack_state(state: State) -> Float[Array, "results fits"]:
    return jnp.concatenate([a.reshape(-1, len(state.cost)).astype(state.cost.dtype) for a in state])


def split_state(results: Array, d: int) -> State:
    """The inverse of `pack_state`, for results shaped (fits, results)."""
    square = (-1, d, d)
    hessian, inverse, step = d + 1, d + 1 + d * d, d + 1 + 2 * d * d
    return State(
        results[:, :d],
        results[:, d],
        results[:, hessian:inverse].reshape(square),
        results[:, inverse:step].reshape(square),
        results[:, step:-4],
        *results[:, -4:].T,
    )


@partial(jax.jit, static_argnames="method", compiler_options=CPU_OPTIONS)
def fit_tiles(
    shared: Float[Array, "blocks shared rows"] | None,
    own: Float[Array, "slots fits own rows"] | None,
    outcomes: Float[Array, "slots 3 fits rows"],
    starts: Float[Array, "tiles start fits"],
    controls: Float[Array, " 7"],
    method: Method,
) -> Float[Array, "tiles fits results"]:
    """Fit the first `tiles` tiles. Tile t owns `blocks` slots, from slot t × blocks on.

    `outcomes` holds y, the weights and the offset; `controls` holds tiles, blocks and a Schedule.
    """
    tiles, blocks = controls[:2].astype(jnp.int32)
    schedule = Schedule(*controls[2:])  # type: ignore[arg-type]
    pick = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)

    def fit_tile(tile: Array) -> Array:
        start = pick(starts, tile)
        _, penalty, total, _, _ = unpack(start)

        def sweep(theta: Array, exact: Array) -> Sums:
            def add(index: Array, sums: routes.Partial) -> routes.Partial:
                slot = tile * blocks + index
                block = Block(
                    None if shared is None else pick(shared, index),
                    None if own is None else pick(own, slot),
                    *pick(outcomes, slot),
                )
                return sums.merge(routes.block_sums(method, block, theta, exact))

            sums = lax.fori_loop(jnp.int32(0), blocks, add, routes.nothing(theta))
            return routes.complete(sums, theta, total, penalty, method.held)

        return run_scheduled(sweep, start, schedule, method).T

    if len(starts) == 1:
        return fit_tile(jnp.int32(0))[None]
    d, fits = unpack(starts[0])[0].shape
    results = jnp.zeros((len(starts), fits, 2 * d * (d + 1) + 5), starts.dtype)
    return lax.fori_loop(
        jnp.int32(0),
        tiles,
        lambda tile, results: lax.dynamic_update_index_in_dim(
            results, fit_tile(tile), tile, 0, allow_negative_indices=False
        ),
        results,
    )
