"""How far a correct formula may be from the truth, entry by entry."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxlogreg.checks.data import CheckData, curvature, penalty_part, summed

EPS = float(np.finfo(np.float64).eps)
TOLERANCE = 1e-11  # far above the rounding of any sound formula, and far below any mistake
ROUNDINGS = 8  # how many roundings one row's arithmetic is allowed
ABOVE_NOISE = 10  # a finite difference counts if it is this many times its own error
_UNDERFLOW_64, _UNDERFLOW_32 = 1e-250, 1e-30  # a term this small may have become zero on the way
_MAY_CLIP, _CLIP_ERROR = 20, 1e-10  # formulas may clip logits beyond this, if h changes so little


class Allowance(NamedTuple):
    scale: np.ndarray
    """The sum of the sizes of an entry's terms. It has the entry's units, and never cancels."""
    tight: np.ndarray
    """For a formula that is accurate at every logit."""
    loose: np.ndarray
    """For one that computes 1 − h by subtraction, and may divide by it."""


def allowance(
    data: CheckData, theta: np.ndarray, expected: np.ndarray, size: float, eps: float
) -> Allowance:
    """For the derivative `expected` of a cost about `size` times the mean logistic loss."""
    order, z = expected.ndim, data.logits(theta)

    def total(terms: np.ndarray) -> np.ndarray:
        return size * summed(data.magnitudes, data.shares * terms, order)

    terms = (1 - data.y) * expit(z) + data.y * expit(-z) if order == 1 else curvature(z)
    scale = np.fmax(total(terms) + abs(penalty_part(data.l2, theta, order)), abs(expected))
    underflow = _UNDERFLOW_64 if eps == EPS else _UNDERFLOW_32
    tight = precision(data, eps) * scale + total(curvature(z) * drift(data, theta, eps) + underflow)
    return Allowance(scale, tight, tight + total(tail_error(z, data.y, eps)))


def precision(data: CheckData, eps: float) -> float:
    """The relative error of a sum over rows, even if a plain loop adds them."""
    return max(TOLERANCE, 4 * ROUNDINGS * eps) + data.n * EPS


def drift(data: CheckData, theta: np.ndarray, eps: float) -> np.ndarray:
    """The rounding error of each logit, which is large where the terms of Xθ cancel."""
    return ROUNDINGS * eps * (data.magnitudes @ abs(theta) + abs(data.offset))


def cost_noise(data: CheckData, theta: np.ndarray, size: float, eps: float) -> float:
    """The rounding error that J inherits from its rows."""
    errors = drift(data, theta, eps) + tail_error(data.logits(theta), data.y, eps)
    return size * float(data.shares @ errors)


def extreme_logit(eps: float) -> float:
    """A fifth short of the logit at which 1 − h rounds to zero. Few digits are left here."""
    return -0.8 * float(np.log(eps))


def tail_error(z: np.ndarray, y: np.ndarray, eps: float) -> np.ndarray:
    """Each row's error in a formula that divides by the probability of the row's label.

    Found by subtraction, that has a relative error of eps·exp(|z|) until it rounds to zero.
    Beyond there the formula is not finite, or else it never divided.
    """
    error = ROUNDINGS * eps
    divided = np.where(abs(z) < 2 - np.log(eps), np.minimum(error * np.exp(abs(z)), 4), 0)
    return error + _CLIP_ERROR * (abs(z) > _MAY_CLIP) + np.where(z > 0, 1 - y, y) * divided
