"""The routes from a block of rows to its sums."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg import analytic
from jaxlogreg.core.loop import Rules, Sums
from jaxlogreg.designs import sweep
from jaxlogreg.designs.sweep import Block
from jaxlogreg.model import firth
from jaxlogreg.objective import Loss, cost, logistic_loss


class Method(NamedTuple):
    """Everything about a fit that is fixed at compile time."""

    loss: Loss = logistic_loss
    route: str = "rowwise"
    firth: bool = False
    held: int = 0
    """How many of the last coefficients keep their starting values."""
    rules: Rules = Rules()


class BlockSums(NamedTuple):
    """Weighted sums over some rows, before normalising and penalising."""

    loss: Float[Array, " fits"]
    derivatives: Float[Array, "fits d+1 d"]
    """The Hessian, with the gradient as its last row."""
    column_bounds: Float[Array, "fits d"]

    def merge(self, other: "BlockSums") -> "BlockSums":
        """Join the sums of two sets of rows. NumPy arrays stay NumPy arrays."""
        column_bounds = self.column_bounds.__array_namespace__().maximum(
            self.column_bounds, other.column_bounds
        )
        return BlockSums(
            self.loss + other.loss, self.derivatives + other.derivatives, column_bounds
        )

    def complete(self, theta: Array, total: Array, penalty: Float[Array, "d d fits"]) -> Sums:
        """J's own sums: divide by the total weight, and add ½ θᵀ penalty θ."""
        pull = (penalty * theta).sum(1)
        derivatives = jnp.moveaxis(self.derivatives, 0, -1) / total
        value = self.loss / total + (theta * pull).sum(0) / 2
        return Sums(value, derivatives[-1] + pull, derivatives[:-1] + penalty, self.column_bounds.T)


_WHOLE_COST: dict[str, tuple[Callable, Callable, Callable]] = {
    "full": (cost, jax.grad(cost), jax.hessian(cost)),
    "analytic": (analytic.cost, analytic.gradient, analytic.hessian),
}
ROUTES = ("rowwise", *_WHOLE_COST)
STEERING = "rowwise, with a float32 Hessian"
"""A route for finding a start."""

# With this many coefficients, the Hessian is most of a sweep.
_ROUGH_IN_FLOAT32_FROM = 17


def nothing(theta: Float[Array, "d fits"]) -> BlockSums:
    """The sums of no rows."""
    d, fits = theta.shape
    return BlockSums(*(jnp.zeros(s, theta.dtype) for s in [(fits,), (fits, d + 1, d), (fits, d)]))


def block_sums(method: Method, block: Block, theta: Array, exact: Any = True) -> BlockSums:
    """One block's sums. `exact` may be traced; without it, the loss and the reach are zero."""
    z = sweep.logits(block, theta)
    if method.route in _WHOLE_COST:
        return BlockSums(
            *_whole_cost_sums(method.route, block, theta), sweep.column_bounds(block, z)
        )
    slope, curvature = (
        sweep.counted(block, block.weights * d)
        for d in sweep.slope_and_curvature(method.loss, z, block.y)
    )
    zero = nothing(theta)

    def judged() -> tuple[Array, Array]:
        return sweep.total_loss(method.loss, block, z), sweep.column_bounds(block, z)

    if method.firth:
        value, pull, bend, coupling = firth.penalty_terms(block, z, curvature)
        loss, column_bounds = judged()
        both = sweep.hessian_and_gradient(block, slope + pull, curvature + bend)
        return BlockSums(loss + value, both.at[:, :-1].add(coupling), column_bounds)
    precise = partial(sweep.hessian_and_gradient, block, slope, curvature)
    rough = partial(sweep.rough_hessian_and_gradient, block, slope, curvature)
    if exact is True:
        (loss, column_bounds), both = judged(), rough() if method.route == STEERING else precise()
    elif block.shared is None and len(theta) >= _ROUGH_IN_FLOAT32_FROM:
        (loss, column_bounds), both = lax.cond(
            exact, lambda: (judged(), precise()), lambda: ((zero.loss, zero.column_bounds), rough())
        )
    else:
        (loss, column_bounds), both = (
            lax.cond(exact, judged, lambda: (zero.loss, zero.column_bounds)),
            precise(),
        )
    return BlockSums(loss, both, column_bounds)


def _whole_cost_sums(route: str, block: Block, theta: Array) -> tuple[Array, Array]:
    """Differentiate all of J on the block, then undo J's division by the block's weight."""
    assert block.own is not None
    weight = block.weights.sum(1)
    weights = jnp.where(weight[:, None] > 0, block.weights, 1)  # a block of padding has no mean
    value, gradient, hessian = (
        jax.vmap(function)(theta.T, block.own.mT, block.y, weights, block.offset)
        for function in _WHOLE_COST[route]
    )
    return weight * value, weight[:, None, None] * jnp.concatenate([hessian, gradient[:, None]], 1)
