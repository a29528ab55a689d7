"""The arguments of J and of the other pure functions: checked, and kept in float64."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlogreg.guards import alignment
from jaxlogreg.guards.forks import refuse_if_forked
from jaxlogreg.guards.values import bad_value, is_label


def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of (theta, X, y, weights, offset, l2). NumPy input is taken in float64."""

    @numpy_in_float64
    def compute(
        theta: Array, X: Array, y: Array, weights: Array | None, offset: Array | None, l2: Array
    ) -> Array:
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
        return result * jnp.where(is_label(y).all(), 1.0, jnp.nan)

    @wraps(function)
    def wrapper(
        theta: object,
        X: object,
        y: object,
        weights: object = None,
        offset: object = None,
        l2: object = 0.0,
    ) -> Any:
        alignment.check_rows({"X": X, "y": y, "weights": weights, "offset": offset})
        # A gradient is laid out like θ, so the columns follow θ's order.
        X = alignment.in_order("X", X, alignment.column_labels(theta))
        names = alignment.column_labels(X) or alignment.column_labels(theta)
        if fault := _bad_value("y", y):
            raise ValueError(f"{fault}. For ±1, pass (y + 1) / 2.")
        if fault := _bad_value("weights", weights):
            raise ValueError(fault)
        return compute(theta, X, y, weights, offset, alignment.in_order("l2", l2, names))

    # It knows no intercept to spare, so `check_derivatives` tells it each coefficient's l2.
    vars(wrapper)["takes_l2_as_given"] = True
    return wrapper


def _bad_value(name: str, values: object) -> str | None:
    """None, too, if the values cannot be read because they are traced or in another process."""
    arrays = [leaf for leaf in jax.tree.leaves(values) if isinstance(leaf, Array)]
    unreadable = any(isinstance(a, jax.core.Tracer) or not a.is_fully_addressable for a in arrays)
    return None if values is None or unreadable else bad_value(name, np.asarray(values).ravel())


def numpy_in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run `function` in float64 and return NumPy arrays when no argument is a JAX array.

    With x64 off, JAX would round such input to float32 in silence. JAX arrays and tracers keep
    their own dtype, so the function still composes with jit, vmap and grad.
    """

    @wraps(function)
    def wrapper(*args: object, **kwargs: object) -> Any:
        refuse_if_forked()

        def call(dtype: type | None) -> Any:
            def convert(value: object) -> jax.Array | None:
                return None if value is None else jnp.asarray(value, dtype)

            return function(*map(convert, args), **{k: convert(v) for k, v in kwargs.items()})

        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((args, kwargs))):
            return call(None)
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            return jax.tree.map(lambda result: np.array(result)[()], call(np.float64))

    return wrapper
