"""The baselines. Each imports its library when called, so a missing one can be reported."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.data import Data, with_ones
from jaxlogreg import logistic_loss


def scikit_learn(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8).fit(X, y)
    return np.r_[model.intercept_, model.coef_[0]]


def glum(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-8).fit(X, y)
    return np.r_[model.intercept_, model.coef_]


def statsmodels(A: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A has its column of ones already, so that adding it is not timed."""
    from statsmodels.discrete.discrete_model import Logit

    try:
        return np.asarray(Logit(y, A).fit(disp=False).params)
    except np.linalg.LinAlgError:  # on some separated data
        return np.full(A.shape[1], np.nan)


def statsmodels_loop(datasets: Iterable[Data]) -> Callable[[], np.ndarray]:
    ready = [(with_ones(X), y) for X, y in datasets]
    return lambda: np.array([statsmodels(A, y) for A, y in ready])


def textbook(A: Any, y: Any) -> Callable[[], Any]:
    """jit(vmap(...)) of Newton on jax.grad and jax.hessian of J, with no verdict or errors."""
    newton: Any = _textbook_newton
    if y.ndim == 2:
        newton = jax.vmap(newton, (0 if A.ndim == 3 else None, 0))
    compiled = jax.jit(newton)

    def call() -> Any:
        with jax.enable_x64(True):
            return (
                np.asarray(compiled(A, y))
                if isinstance(A, np.ndarray)
                else compiled(A, y).block_until_ready()
            )

    return call


def _textbook_newton(A: jax.Array, y: jax.Array) -> jax.Array:
    def cost(theta: jax.Array) -> jax.Array:
        return logistic_loss(A @ theta, y).mean()

    def step(state: Any) -> Any:
        theta, _, count = state
        gradient = jax.grad(cost)(theta)
        change = jnp.linalg.solve(jax.hessian(cost)(theta), gradient)
        return theta - change, gradient @ change, count + 1

    tol = 1e-12 if A.dtype == np.float64 else 1e-7
    start = jnp.zeros(A.shape[1], A.dtype), jnp.ones((), A.dtype), 0
    return lax.while_loop(lambda state: (state[1] > tol) & (state[2] < 30), step, start)[0]


def pytorch(A: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    """Newton on the hand-derived formulas, with the data on the GPU."""
    tensors: list[Any] = []

    def call() -> np.ndarray:
        import torch

        tensors[:] = tensors or [torch.as_tensor(a, device="cuda") for a in (A, y)]
        design, labels = tensors
        theta = design.new_zeros(design.shape[1])
        for _ in range(30):
            h = torch.sigmoid(design @ theta)
            gradient = (h - labels) @ design
            change = torch.linalg.solve(design.T * (h * (1 - h)) @ design, gradient)
            theta -= change
            if gradient @ change < 1e-12 * len(labels):
                break
        return theta.cpu().numpy()

    return call
