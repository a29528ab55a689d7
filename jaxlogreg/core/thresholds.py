"""The thresholds of Newton's method. Most are powers of eps, so they suit both precisions."""

from functools import cache
from typing import NamedTuple

import numpy as np

STEPS_PER_ROUND = 10
"""In a hard fit, the steps after which the columns are orthogonalised again by the new Hessian."""

MOST_STEPS = 1000
"""The default budget. A far outlier takes about two steps for each digit of its size."""

LARGEST_TOL = 0.5
"""Only a step that moves every logit by less than one proves that an optimum exists."""


class Thresholds(NamedTuple):
    eps: float
    tol: float
    """The default for the most that a last step may move a logit. That step squares the error."""
    nearly_there: float
    """After a step whose decrement is below this, the next sweep is expected to pass the test."""
    cost_error: float
    """J's relative error. A sum over many rows can lose a fifth of its digits."""
    most_noise: float
    """The most that rounding alone may move a logit, far below the 1 that the proof needs."""
    most_inflation: float
    """The largest variance inflation factor at which H⁻¹ keeps over half of its digits."""
    least_pivot: float
    """A column with a smaller share of its own in a QR factorisation is redundant."""


@cache
def thresholds(dtype: np.dtype) -> Thresholds:
    eps, double = float(np.finfo(dtype).eps), dtype == np.float64
    return Thresholds(
        eps,
        tol=1e-8 if double else 1e-3,
        nearly_there=2e-11 if double else 1e-5,
        cost_error=eps**0.8,
        most_noise=eps**0.2,
        most_inflation=eps**-0.42,
        least_pivot=eps**0.75,
    )
