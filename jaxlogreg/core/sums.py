"""A sweep over one block of rows: where the family, the design and the penalty meet."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg import analytic
from jaxlogreg.core.loop import Rules, Sums
from jaxlogreg.designs.dense import Dense
from jaxlogreg.designs.interface import Derivatives, Design
from jaxlogreg.hints import AnyArray
from jaxlogreg.model.families import BINOMIAL, Family
from jaxlogreg.model.penalties import Penalty, Ridge
from jaxlogreg.objective import cost
from jaxlogreg.runtime.linalg import einsum

_WHOLE_COST: dict[str, tuple[Callable, Callable, Callable]] = {
    "full": (cost, jax.grad(cost), jax.hessian(cost)),
    "analytic": (analytic.cost, analytic.gradient, analytic.hessian),
}
ROUTES = ("rowwise", *_WHOLE_COST)


class Method(NamedTuple):
    """Everything about a fit that is fixed at compile time."""

    family: Family = BINOMIAL
    route: str = "rowwise"
    penalty: Penalty = Penalty()
    rules: Rules = Rules()
    held: int = 0
    """How many of the last coefficients keep their starting values."""
    float32_hessian: bool = False
    """For a warm start, where the Hessian only steers: the gradient decides where steps lead."""


class Block(NamedTuple):
    """Some rows of several fits. Padding has no weight."""

    design: Design
    y: Float[Array, "#fits rows"]
    weights: Float[Array, "#fits rows"]
    offset: Float[Array, "#fits rows"]


class BlockSums(NamedTuple):
    """Weighted sums over some rows, before they are divided by Σw and L2 is added."""

    loss: Float[Array, " fits"]
    derivatives: Derivatives
    column_bounds: Float[Array, "fits d"]

    @classmethod
    def of_no_rows(cls, theta: Float[Array, "d fits"]) -> "BlockSums":
        d, fits = theta.shape
        return cls(*(jnp.zeros(s, theta.dtype) for s in [(fits,), (fits, d + 1, d), (fits, d)]))

    def merge(self, other: "BlockSums") -> "BlockSums":
        """Join the sums of two sets of rows. NumPy arrays stay NumPy arrays."""
        bounds = self.loss.__array_namespace__().maximum(self.column_bounds, other.column_bounds)
        return BlockSums(self.loss + other.loss, self.derivatives + other.derivatives, bounds)

    def complete(self, theta: AnyArray, total_weight: AnyArray, ridge: Ridge) -> Sums:
        """J and its derivatives, with the batch moved last for the loop."""
        derivatives = self.derivatives.transpose(1, 2, 0) / total_weight
        return Sums(
            self.loss / total_weight + ridge.value(theta),
            derivatives[-1] + ridge.gradient(theta),
            derivatives[:-1] + ridge.hessian,
            self.column_bounds.T,
        )


def block_sums(method: Method, block: Block, theta: Array, exact: Array | None = None) -> BlockSums:
    """One block's sums at θ. If `exact` is given and false, the loss and bounds are skipped."""
    design, y, weights, offset = block
    z = design.times(theta) + offset

    def bounds() -> Array:
        return design.column_bounds(weights, row_scale(weights, z))

    if method.route in _WHOLE_COST:
        return BlockSums(*_whole_cost_sums(method.route, block, theta), bounds())
    slope, curvature = (weighted(weights, d) for d in method.family.slopes_and_curvatures(z, y))

    def with_loss(derivatives: Any = None, penalty: Array | int = 0) -> BlockSums:
        losses = jnp.where(weights > 0, method.family.losses(z, y), 0)
        loss = einsum("fr,fr->f", jnp.broadcast_to(weights, z.shape), losses)
        return BlockSums(loss + penalty, derivatives, bounds())

    def without_loss(derivatives: Any = None) -> BlockSums:
        return BlockSums.of_no_rows(theta)._replace(derivatives=derivatives)

    if method.penalty.terms is not None:
        value, more_slope, more_curvature, coupling = method.penalty.terms(*block[:3], z, curvature)
        sums = design.derivatives(slope + more_slope, curvature + more_curvature)
        return with_loss(sums.at[:, :-1].add(coupling), value)
    chain_rule = partial(design.derivatives, slope, curvature)
    if exact is None:
        return with_loss(chain_rule(method.float32_hessian))
    if design.gains_from_float32 and method.family.convex:  # float32 takes √curvature
        rough = partial(chain_rule, float32_hessian=True)
        return lax.cond(exact, lambda: with_loss(chain_rule()), lambda: without_loss(rough()))
    return lax.cond(exact, with_loss, without_loss)._replace(derivatives=chain_rule())


def _whole_cost_sums(route: str, block: Block, theta: Array) -> tuple[Array, Array]:
    """Differentiate all of J on the block, then undo J's division by the block's weight."""
    assert isinstance(block.design, Dense)
    weight = block.weights.sum(1)
    weights = jnp.where(weight[:, None] > 0, block.weights, 1)  # a block of padding has no mean
    value, gradient, hessian = (
        jax.vmap(function)(theta.T, block.design.columns.mT, block.y, weights, block.offset)
        for function in _WHOLE_COST[route]
    )
    return weight * value, weight[:, None, None] * jnp.concatenate([hessian, gradient[:, None]], 1)


def weighted(weights: AnyArray, values: AnyArray) -> Any:
    """Their product, and zero on rows of no weight, where a user's loss need not be defined."""
    return values.__array_namespace__().where(weights > 0, weights * values, 0)


def row_scale(weights: Array | float, z: Array) -> Array:
    """How much a row's movement counts in the test: fully, or not at all if it has no weight.

    A row so far out that its curvature underflows is measured against its own logit, which is
    the scale on which it is rounded.
    """
    underflow = -float(np.log(jnp.finfo(z.dtype).tiny))
    return jnp.where(weights > 0, underflow / jnp.maximum(abs(z), underflow), 0)


def slope_error_scale(
    theta: AnyArray,
    columns: AnyArray,
    offset: "AnyArray | float",
    slope: AnyArray,
    curvature: AnyArray,
) -> Any:
    """The rounding error of each row's slope, in units of eps: its own, and that of its logit.

    θ is (fits, d) and the columns are (fits, d, rows), in NumPy or JAX.
    """
    xp: Any = theta.__array_namespace__()
    logit_terms = (xp.abs(theta[:, None]) @ xp.abs(columns))[:, 0] + abs(offset)
    return abs(slope) + abs(curvature) * (1 + logit_terms)
