"""The routes from a block of rows to its sums."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg import analytic
from jaxlogreg.core import firth, sweep
from jaxlogreg.core.loop import Rules, Sums
from jaxlogreg.core.sweep import Block
from jaxlogreg.objective import Loss, cost, logistic_loss


class Method(NamedTuple):
    """Everything about a fit that is fixed at compile time."""

    loss: Loss = logistic_loss
    route: str = "rowwise"
    firth: bool = False
    held: int = 0
    """How many of the last coefficients keep their starting values."""
    rules: Rules = Rules()


class Partial(NamedTuple):
    """Weighted sums over some rows, before normalising and penalising."""

    loss: Float[Array, " fits"]
    derivatives: Float[Array, "fits d+1 d"]
    """The Hessian, with the gradient as its last row."""
    reach: Float[Array, "fits d"]

    def merge(self, other: "Partial") -> "Partial":
        """Join the sums of two sets of rows. NumPy arrays stay NumPy arrays."""
        reach = self.reach.__array_namespace__().maximum(self.reach, other.reach)
        return Partial(self.loss + other.loss, self.derivatives + other.derivatives, reach)

    def complete(self, theta: Array, total: Array, penalty: Float[Array, "d d fits"]) -> Sums:
        """J's own sums: divide by the total weight, and add ½ θᵀ penalty θ."""
        pull = (penalty * theta).sum(1)
        derivatives = jnp.moveaxis(self.derivatives, 0, -1) / total
        value = self.loss / total + (theta * pull).sum(0) / 2
        return Sums(value, derivatives[-1] + pull, derivatives[:-1] + penalty, self.reach.T)


_WHOLE_COST: dict[str, tuple[Callable, Callable, Callable]] = {
    "full": (cost, jax.grad(cost), jax.hessian(cost)),
    "analytic": (analytic.cost, analytic.gradient, analytic.hessian),
}
ROUTES = ("rowwise", *_WHOLE_COST)
STEERING = "rowwise, with a float32 Hessian"
"""A route for finding a start."""

# With this many coefficients, the Hessian is most of a sweep.
_ROUGH_IN_FLOAT32_FROM = 17


def nothing(theta: Float[Array, "d fits"]) -> Partial:
    """The sums of no rows."""
    d, fits = theta.shape
    return Partial(*(jnp.zeros(s, theta.dtype) for s in [(fits,), (fits, d + 1, d), (fits, d)]))


def block_sums(method: Method, block: Block, theta: Array, exact: Any = True) -> Partial:
    """One block's sums. `exact` may be traced; without it, the loss and the reach are zero."""
    z = sweep.logits(block, theta)
    if method.route in _WHOLE_COST:
        return Partial(*_whole_cost_sums(method.route, block, theta), sweep.reach(block, z))
    slope, curvature = (
        sweep.counted(block, block.weights * d)
        for d in sweep.slope_and_curvature(method.loss, z, block.y)
    )
    zero = nothing(theta)

    def judged() -> tuple[Array, Array]:
        return sweep.total_loss(method.loss, block, z), sweep.reach(block, z)

    if method.firth:
        value, pull, bend, coupling = firth.penalty_terms(block, z, curvature)
        loss, reach = judged()
        both = sweep.hessian_and_gradient(block, slope + pull, curvature + bend)
        return Partial(loss + value, both.at[:, :-1].add(coupling), reach)
    precise = partial(sweep.hessian_and_gradient, block, slope, curvature)
    rough = partial(sweep.rough_hessian_and_gradient, block, slope, curvature)
    if exact is True:
        (loss, reach), both = judged(), rough() if method.route == STEERING else precise()
    elif block.shared is None and len(theta) >= _ROUGH_IN_FLOAT32_FROM:
        (loss, reach), both = lax.cond(
            exact, lambda: (judged(), precise()), lambda: ((zero.loss, zero.reach), rough())
        )
    else:
        (loss, reach), both = lax.cond(exact, judged, lambda: (zero.loss, zero.reach)), precise()
    return Partial(loss, both, reach)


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
