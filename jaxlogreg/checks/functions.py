"""The functions under check: calling them, in NumPy or JAX, and differentiating the cost."""

import inspect
import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg import objective
from jaxlogreg.checks.data import TITLES, CheckData
from jaxlogreg.checks.rounding import EPS
from jaxlogreg.output.text import printable

BLOCK = 2**21
"""Rows × Hessian columns that are differentiated at once, which bounds the memory."""


class WrongForm(ValueError):
    """The result is not an array of real numbers of the right shape."""


class Function:
    """A cost (order 0), gradient or Hessian, bound to the data."""

    def __init__(self, function: Callable[..., Any], data: CheckData, order: int) -> None:
        if not callable(function):
            title, kind = TITLES[order].lower(), type(function).__name__
            raise TypeError(f"{title} must be a function of (theta, X, y), not {kind}")
        self.function, self.data, self.order = function, data, order
        self.keywords = {k: v for k, v in data.given.items() if _accepts(function, k)}
        if "l2" in self.keywords and hasattr(function, "takes_l2_as_given"):
            self.keywords["l2"] = data.l2
        self.eps = EPS
        """The precision of the coarsest dtype that it has returned."""

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        try:
            result = self._given_copies(np.array, theta)
        except AttributeError as error:
            if error.name != "at":  # NumPy arrays have no `theta.at[0].set(0)`
                raise
            result = self._given_copies(jnp.array, theta)
        return self.as_floats(result)

    def as_floats(self, result: object) -> np.ndarray:
        d, shape = self.data.d, (self.data.d,) * self.order
        try:
            array = np.asarray(result)
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            what = f"{array.dtype} values" if array.ndim else type(result).__name__
            raise WrongForm(f"returns {what}, not real numbers of shape {shape}")
        as_matrix = self.order == 1 and array.shape in ((d, 1), (1, d))
        if array.shape != shape and not as_matrix and not array.size == d**self.order == 1:
            raise WrongForm(
                f"returns shape {array.shape}, not {shape}, when given theta of shape ({d},), "
                f"X of shape {self.data.X.shape} and y of shape {self.data.y.shape}"
            )
        if array.dtype == np.float32:
            self.eps = float(np.finfo(np.float32).eps)
        return array.astype(float).reshape(shape)

    def _given_copies(self, copy: Callable[..., Any], theta: np.ndarray) -> Any:
        """Copies, because hand-written code often changes its arguments in place."""
        arguments, keywords = jax.tree.map(
            lambda value: copy(value) if isinstance(value, np.ndarray) else value,
            ((theta, self.data.X, self.data.y), self.keywords),
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            return self.function(*arguments, **keywords)


class Cost(Function):
    """The user's cost, or `jlr.cost` if there is none, with autodiff where JAX can trace it."""

    def __init__(self, function: Callable[..., Any] | None, data: CheckData, highest: int) -> None:
        """`highest` is the highest order of derivative that will be asked for."""
        super().__init__(objective.cost if function is None else function, data, 0)
        self.highest, self.is_default = highest, function is None
        arrays = data.X, data.y, self.keywords
        self._arrays = jax.tree.map(lambda value: jnp.array(value, jnp.float64), arrays)
        self.obstacle: str | None = None
        """Why JAX cannot differentiate it, if so."""
        zero, eager = np.zeros(data.d), partial(_apply, self.function)
        # Compiled afresh, because a user's cost may read globals that have changed since.
        compiled = _apply_default if self.is_default else jax.jit(eager, static_argnums=0)
        # One that branches on values or masks rows cannot be compiled, but can be differentiated.
        for apply in (compiled, eager):
            self._apply: Callable[..., Any] = apply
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
        return self.as_floats(self._run(operator.call, theta))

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
        return self._apply(task, self._arrays, *(jnp.array(a, jnp.float64) for a in arguments))


def _apply(
    cost: Callable[..., Any], task: Callable[..., Any], arrays: tuple[Any, ...], *rest: jax.Array
) -> Any:
    """`task(J, *rest)`, where J is the cost as a function of θ alone."""
    X, y, keywords = arrays
    return task(lambda theta: jnp.reshape(cost(theta, X, y, **keywords), ()), *rest)


_apply_default = jax.jit(partial(_apply, objective.cost), static_argnums=0)


def _value_and_gradient(J: Callable[[jax.Array], jax.Array], theta: jax.Array) -> Any:
    return jax.value_and_grad(J)(theta)


def _hessian_rows(J: Callable[[jax.Array], jax.Array], theta: jax.Array, axes: jax.Array) -> Any:
    # Reverse mode twice, because forward mode refuses a cost with a custom_vjp.
    _, pull_back = jax.vjp(jax.grad(J), theta)
    return jax.vmap(pull_back)(axes)[0]


def described(error: Exception) -> str:
    """What a function did, to follow its name in a sentence."""
    if isinstance(error, WrongForm):
        return str(error)
    first_line = printable(str(error).strip().partition("\n")[0][:200]).rstrip(".")
    return f"raises {type(error).__name__}" + (f": {first_line}" if first_line else "")


def _accepts(function: Callable[..., Any], keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial(None, None, None, **{keyword: None})
    except TypeError:
        return False
    except ValueError:  # compiled functions may have no signature
        pass
    return True
