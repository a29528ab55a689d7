"""Calls a user's function, in NumPy or JAX, and checks the form of what it returns."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg import analytic, objective
from jaxlogreg.checks.data import TITLES, Data
from jaxlogreg.output.text import printable

EPS = float(np.finfo(np.float64).eps)
_TAKE_L2_AS_GIVEN = (objective.cost, analytic.cost, analytic.gradient, analytic.hessian)
"""Our own functions know no intercept, so they are told each coefficient's l2."""


class WrongForm(ValueError):
    """The result is not an array of real numbers of the right shape."""


class Function:
    """A cost (order 0), gradient or Hessian, bound to the data."""

    def __init__(self, function: Callable[..., Any], data: Data, order: int) -> None:
        if not callable(function):
            raise TypeError(
                f"{TITLES[order].lower()} must be a function of (theta, X, y), "
                f"not {type(function).__name__}"
            )
        self.function, self.data, self.order = function, data, order
        self.keywords = {k: v for k, v in data.given.items() if _accepts(function, k)}
        if "l2" in self.keywords and function in _TAKE_L2_AS_GIVEN:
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
        return self.checked(result)

    def checked(self, result: Any) -> np.ndarray:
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
