"""The checked settings of a call, as the solver takes them."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from jaxlogreg.core.records import Estimates
from jaxlogreg.core.sums import Method


class Algorithm(StrEnum):
    """Model files store these values."""

    NEWTON = "newton"
    DESCENT = "gradient descent"
    OWN_DERIVATIVES = "your own derivatives"


class FitOptions(NamedTuple):
    intercept: bool
    method: Method
    dtype: np.dtype
    tol: float
    careful_tol: float
    """The tolerance for degenerate fits, which are always finished in float64."""
    max_iter: int
    has_offset: bool
    history: bool = False
    warm_start: bool = False
    """Whether something cheaper than true Newton steps may supply the start."""
    algorithm: Algorithm = Algorithm.NEWTON
    iterate: Callable[..., Estimates] | None = None
    """Finds the last iterates, if the algorithm is not ours. Our test then judges them."""
    cov: str = "classical"
    weight_kind: str | None = None
    null_fit: bool = False
    """Whether the null model has no closed form, and needs a fit of its own."""


def is_sampled(weight_kind: str | None, cov: str, uneven_weights: np.ndarray) -> np.ndarray:
    """Whether each fit's weights are sampling weights, rather than counts."""
    inferred = weight_kind is None and cov != "classical"
    return (uneven_weights > 0) & inferred | (weight_kind == "sampling")
