"""Keeps NumPy callers of the pure functions in float64, whatever JAX's global setting."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.guards.forks import refuse_if_forked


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
