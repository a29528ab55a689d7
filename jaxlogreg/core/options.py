"""The settings of a call."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.model.routes import Method
from jaxlogreg.objective import logistic_loss

MOST_STEPS = 1000
"""Newton's default budget. A far outlier takes about two steps for each digit of its size."""


def is_sampled(weight_kind: str | None, cov: str, uneven_weights: np.ndarray) -> np.ndarray:
    """Whether each fit's weights are sampling weights, rather than counts."""
    inferred = weight_kind is None and cov != "classical"
    return (uneven_weights > 0) & inferred | (weight_kind == "sampling")


class FitOptions(NamedTuple):
    """Validated options, with the defaults filled in."""

    intercept: bool
    method: Method
    dtype: Any
    tol: float
    careful_tol: float
    """The tolerance of the second look, which always works in float64."""
    max_iter: int
    has_offset: bool
    history: bool = False
    shortcut: bool = False
    """Whether something other than true Newton steps may supply the start."""
    solver: str = "newton"
    """Or "gradient descent", or "your own derivatives", as messages call them."""
    iterate: Callable[..., Any] | None = None
    """Gradient descent or the user's own Newton loop, in place of ours."""
    cov: str = "classical"
    weight_kind: str | None = None
    null_fit: bool = False
    """Whether the null model has no closed form, and needs a fit of its own."""

    @property
    def logistic(self) -> bool:
        return self.method.loss is logistic_loss
