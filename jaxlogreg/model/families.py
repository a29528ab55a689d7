"""Families: a row loss, and what is known about it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import DTypeLike

from jaxlogreg.model.snapshots import snapshot_loss
from jaxlogreg.objective import Loss, cost_with, logistic_loss
from jaxlogreg.runtime.scope import scope

_ROWS_PER_CALL = 2**14  # host arrays are cut to this, or a sixteenth, so that few shapes compile


@dataclass(frozen=True)
class Family:
    """Only the loss is needed. Each further field is a promise that the solver relies on."""

    loss: Loss
    """ℓ(z, y) for one row, with y in [0, 1]. JAX takes its derivatives."""
    title: str = "Regression with a custom loss"
    """The heading of a summary."""
    inverse_link: Callable[[np.ndarray], np.ndarray] | None = None
    """P(y = 1) from z, in NumPy. Without it, predictions use exp(−ℓ)."""
    link: Callable[[Any], Any] | None = None
    """z from P(y = 1), in JAX. It promises that ℓ is the Bernoulli −log P(y), so
    the null model has a closed form, and default fits take a warm start from there."""
    convex: bool = False
    """ℓ″ is never negative, so the Hessian is never indefinite."""
    separable: bool = False
    """ℓ falls to zero as z moves toward a label of 0 or 1, so fits can end as SEPARATED."""
    accurate_everywhere: bool = False
    """ℓ is finite for every z, and a tiny ℓ′ keeps its digits."""
    log_odds: bool = False
    """ℓ is the logistic loss, which Firth, the discriminant start and the hand formulas need."""

    def cost(self, *arguments: Array | float | None) -> Array:
        """J of (theta, X, y, weights, offset, l2)."""
        return cost_with(self.loss, *arguments, may_be_undefined=not self.accurate_everywhere)  # type: ignore[arg-type, misc]

    def losses(self, z: Array, y: Array) -> Array:
        return _over_rows(self.loss, z, y)

    def slopes(self, z: Array, y: Array) -> Array:
        return _over_rows(jax.grad(self.loss), z, y)

    def slopes_and_curvatures(self, z: Array, y: Array) -> tuple[Array, Array]:
        """∂ℓ/∂z and ∂²ℓ/∂z² for every row."""
        return _over_rows(jax.value_and_grad(jax.grad(self.loss)), z, y)


def _expit(z: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-z))


def _logit(p: np.ndarray) -> np.ndarray:
    return p.__array_namespace__().log(p / (1 - p))


BINOMIAL = Family(
    logistic_loss,
    "Logistic regression",
    inverse_link=_expit,
    link=_logit,
    convex=True,
    separable=True,
    accurate_everywhere=True,
    log_odds=True,
)

BUILT_IN = [BINOMIAL]
"""The families that `loss=` selects by their loss."""


def family_of(loss: Loss, dtype: DTypeLike = float) -> Family:
    """The built-in family of this loss, or else one that promises nothing about it."""
    for family in BUILT_IN:
        if family.loss == loss:
            return family
    return Family(snapshot_loss(loss, dtype))


def _over_rows(function: Callable[[Array, Array], Any], z: Array, y: Array) -> Any:
    """Apply a function of one row's (z, y) to all rows."""
    for _ in z.shape:
        function = jax.vmap(function)
    return function(z, jnp.broadcast_to(y, z.shape))


def row_derivatives(family: Family, z: np.ndarray, y: np.ndarray | float) -> np.ndarray:
    """ℓ, ∂ℓ/∂z and ∂²ℓ/∂z² of NumPy arrays of any shape, stacked on a new first axis."""
    size = _ROWS_PER_CALL if z.size > _ROWS_PER_CALL // 4 else _ROWS_PER_CALL // 16
    pairs = np.zeros((2, z.size + -z.size % size))
    pairs[0, : z.size], pairs[1, : z.size] = z.ravel(), np.broadcast_to(y, z.shape).ravel()
    results = np.empty((3, pairs.shape[1]))
    with scope():
        for first in range(0, z.size, size):
            results[:, first : first + size] = _all_three(family, pairs[:, first : first + size])
    return results[:, : z.size].reshape(3, *z.shape)


@partial(jax.jit, static_argnames="family")
def _all_three(family: Family, pairs: Array) -> Array:
    return jnp.stack([family.losses(*pairs), *family.slopes_and_curvatures(*pairs)])
