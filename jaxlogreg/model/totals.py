"""Sums over a dataset's outcomes, which also show whether they are valid."""

from typing import Any, NamedTuple

import numpy as np
from jax import lax

_WHOLE = 1e-12  # a count that went through arithmetic may be this far from whole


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

    def null_intercept(self) -> Any:
        """Where the intercept alone fits best, or near it if there is an offset or one class."""
        odds = (self.events + self.weight * 1e-12) / (self.weight * (1 + 1e-12) - self.events)
        return odds.__array_namespace__().log(odds) - self.offset / self.weight


def totals(y: Any, weights: Any, offset: Any) -> Totals:
    """Totals along the last axis, of NumPy arrays or of JAX arrays."""
    xp = y.__array_namespace__()
    y = y.astype(float, copy=False)
    if weights is not None:
        weights = xp.where(weights >= 0, weights.astype(float, copy=False), xp.nan)

    def weighted(values: Any) -> Any:
        return (values if weights is None else weights * values).sum(-1, dtype=float)

    def entropy() -> Any:
        # Outside [0, 1], one of the logarithms is NaN.
        return weighted(sum(p * xp.log(xp.where(p == 0, 1, p)) for p in (y, 1 - y)))

    events, fractional = weighted(y), (y * y != y).any()
    zero = xp.zeros_like(events)
    if xp is np:
        saturated = entropy() if fractional else zero
    else:
        saturated = lax.cond(fractional, entropy, lambda: zero)
    shift = zero if offset is None else weighted(offset)
    weight, rows, uneven = y.shape[-1], zero + y.shape[-1], zero
    if weights is not None:
        weight, rows = weights.sum(-1), (weights > 0).sum(-1, dtype=float)
        uneven = (abs(weights - xp.round(weights)) > _WHOLE * weights).sum(-1, dtype=float)
    return Totals(weight + 0 * (events + saturated + shift), events, shift, saturated, rows, uneven)
