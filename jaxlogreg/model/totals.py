"""Sums over a dataset's outcomes, which also show whether they are valid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxlogreg.hints import AnyArray

_WHOLE = 1e-12  # a count that went through arithmetic may be this far from whole
_RAREST = 1e-12  # the share of an absent class in a start, which keeps that finite


class Totals(NamedTuple):
    weight: Any
    """Σw, or NaN if a label, weight or offset is invalid."""
    events: Any
    offset: Any
    saturated_loglik: Any
    rows: Any
    """How many have weight."""
    uneven_weights: Any
    """How many weights are not whole numbers."""

    def merge(self, other: "Totals") -> "Totals":
        return Totals(*(a + b for a, b in zip(self, other, strict=True)))

    def null_intercept(self, link: Callable[[Any], Any]) -> Any:
        """Where the intercept alone fits best, or near it if there is an offset or one class."""
        share = (self.events / self.weight + _RAREST) / (1 + 2 * _RAREST)
        return link(share) - self.offset / self.weight

    def null_loglik(self) -> Array:
        """The Bernoulli log-likelihood of the intercept alone, without an offset."""
        counts = jnp.stack([self.events, self.weight - self.events])
        return jnp.where(counts > 0, counts * lax.log(counts / self.weight), 0).sum(0)


def totals(y: AnyArray, weights: "AnyArray | None", offset: "AnyArray | None") -> Totals:
    """Totals along the last axis, of NumPy arrays or of JAX arrays."""
    xp: Any = y.__array_namespace__()
    y = xp.asarray(y, float)
    if weights is not None:
        weights = xp.where(weights >= 0, xp.asarray(weights, float), xp.nan)

    def weighted(values: AnyArray) -> Any:
        return (values if weights is None else weights * values).sum(-1, dtype=float)

    def entropy() -> Any:
        # Outside [0, 1], one of the logarithms is NaN.
        return weighted(xp.add(*(p * xp.log(xp.where(p == 0, 1, p)) for p in (y, 1 - y))))

    events, fractional = weighted(y), (y * y != y).any()
    zero = xp.zeros_like(events)
    if xp is np:
        saturated = entropy() if fractional else zero
    else:
        saturated = lax.cond(fractional, entropy, lambda: zero)
    shift = zero if offset is None else weighted(offset)
    weight, rows, uneven = zero + y.shape[-1], zero + y.shape[-1], zero
    if weights is not None:
        weight, rows = weights.sum(-1), (weights > 0).sum(-1, dtype=float)
        uneven = (abs(weights - xp.round(weights)) > _WHOLE * weights).sum(-1, dtype=float)
    weight = weight + 0 * (events + saturated + shift)  # carries any NaN into Σw
    return Totals(weight, events, shift, saturated, rows, uneven)
