"""Checks the arguments that J and its hand-derived derivatives share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.guards import alignment
from jaxlogreg.guards.precision import numpy_in_float64


def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of (theta, X, y, weights, offset, l2). NumPy input is taken in float64."""

    @numpy_in_float64
    def compute(theta: Any, X: Any, y: Any, weights: Any, offset: Any, l2: Any) -> Any:
        if theta.ndim != 1 or X.shape[1:] != theta.shape:
            raise ValueError(f"theta has shape {theta.shape} and X {X.shape}, not (d,) and (n, d)")
        for name, values in (("y", y), ("weights", weights), ("offset", offset)):
            if values is not None and values.shape != X.shape[:1] and (values.ndim or name == "y"):
                raise ValueError(
                    f"X @ theta has shape {X.shape[:1]} and {name} has {values.shape}; both must be"
                    " (n,)"
                )
        # Traced labels cannot be refused, so bad ones give NaN.
        result = function(theta, X, y, weights, offset, l2)
        return result * jnp.where(((y >= 0) & (y <= 1)).all(), 1.0, jnp.nan)

    @wraps(function)
    def wrapper(
        theta: Any, X: Any, y: Any, weights: Any = None, offset: Any = None, l2: Any = 0.0
    ) -> Any:
        alignment.check_rows({"X": X, "y": y, "weights": weights, "offset": offset})
        # A gradient is laid out like θ, so the columns follow θ's order.
        X = alignment.in_order("X", X, alignment.column_labels(theta))
        names = alignment.column_labels(X) or alignment.column_labels(theta)
        _refuse_unless(y, "y", lambda y: (y >= 0) & (y <= 1), "in [0, 1]. For ±1, pass (y + 1) / 2")
        _refuse_unless(weights, "weights", lambda w: w >= 0, "at least 0")
        return compute(theta, X, y, weights, offset, alignment.in_order("l2", l2, names))

    return wrapper


def _refuse_unless(values: Any, name: str, valid: Callable[[Any], Any], rule: str) -> None:
    leaves = [leaf for leaf in jax.tree.leaves(values) if isinstance(leaf, jax.Array)]
    if values is None or any(
        isinstance(a, jax.core.Tracer) or not a.is_fully_addressable for a in leaves
    ):
        return
    values = np.ravel(values)
    if not (good := valid(values)).all():
        row = good.argmin()
        raise ValueError(f"{name} is {values[row]} in row {row}, but it must be {rule}.")
