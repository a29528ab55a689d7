"""The cost under check, with its derivatives by autodiff where JAX can trace it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg import objective
from jaxlogreg.checks.calls import Function, described
from jaxlogreg.checks.data import Data

BLOCK = 2**21
"""Rows × Hessian columns that are differentiated at once, which bounds the memory."""


class Cost(Function):
    def __init__(self, function: Callable[..., Any], data: Data, highest: int) -> None:
        """`highest` is the highest order of derivative that will be asked for."""
        super().__init__(function, data, 0)
        self.highest = highest
        self.is_ours = function is objective.cost
        self._arrays = jax.tree.map(
            lambda value: jnp.array(value, jnp.float64), (data.X, data.y, self.keywords)
        )
        self.obstacle: str | None = None
        """Why JAX cannot differentiate it, if so."""
        zero = np.zeros(data.d)
        # Compiled afresh, because a user's cost may read globals that have changed since.
        compiled = _compiled_ours if self.is_ours else _compiled(function)
        # One that branches on values or masks rows cannot be compiled, but can be differentiated.
        for runner in (compiled, lambda task, *arguments: task(function, *arguments)):
            self._runner = runner
            try:
                self.derivative(zero, highest)
            except Exception as error:
                self.obstacle = type(error).__name__
            else:
                self.obstacle = None
                break
        try:
            self(zero)
        except ArithmeticError:
            pass
        except Exception as error:
            raise ValueError(f"cost {described(error)}") from error

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        if self.obstacle:
            return super().__call__(theta)
        return self.checked(self._run(_value, theta))

    def value(self, theta: np.ndarray) -> float:
        """J, or NaN where Python's own arithmetic refuses it."""
        try:
            return float(self(theta))
        except (ArithmeticError, ValueError):
            return np.nan

    def value_and_gradient(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._run(_value_and_gradient, theta)
        return float(value), np.array(gradient, float)

    def derivative(self, theta: np.ndarray, order: int) -> np.ndarray:
        if order == 1:
            return self.value_and_gradient(theta)[1]
        d = self.data.d
        blocks = min(d, -(-self.data.n * d // BLOCK))
        width = -(-d // blocks)  # equal blocks share one compilation
        rows = [self._run(_hessian_rows, theta, np.eye(width, d, j)) for j in range(0, d, width)]
        return np.concatenate(rows, dtype=float)[:d]

    def _run(self, task: Callable[..., Any], *arguments: np.ndarray) -> Any:
        return self._runner(task, self._arrays, *(jnp.array(a, jnp.float64) for a in arguments))


def _value(cost: Callable[..., Any], arrays: Any, theta: jax.Array) -> jax.Array:
    X, y, keywords = arrays
    return jnp.reshape(cost(theta, X, y, **keywords), ())


def _value_and_gradient(cost: Callable[..., Any], arrays: Any, theta: jax.Array) -> Any:
    return jax.value_and_grad(partial(_value, cost, arrays))(theta)


def _hessian_rows(cost: Callable[..., Any], arrays: Any, theta: jax.Array, axes: Any) -> Any:
    # Reverse mode twice, because forward mode refuses a cost with a custom_vjp.
    _, pull_back = jax.vjp(jax.grad(partial(_value, cost, arrays)), theta)
    return jax.vmap(pull_back)(axes)[0]


def _compiled(cost: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(lambda task, *arguments: task(cost, *arguments), static_argnums=0)


_compiled_ours = _compiled(objective.cost)
