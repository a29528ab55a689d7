"""A cheap start for a large fit: a subsample's fit, then BFGS on gradient sweeps.

Nothing here is trusted. True Newton steps on all rows follow, and they alone give the verdict and
the covariance, so a sample that is separated or lacks a rare level costs only time.
"""

from typing import NamedTuple

import numpy as np

from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Start
from jaxlogreg.model.penalties import Ridge
from jaxlogreg.runtime.compiling import jit_for_cpu
from jaxlogreg.runtime.linalg import positive_definite_inverse
from jaxlogreg.runtime.scope import scope
from jaxlogreg.sources import Streamed
from jaxlogreg.sources.coordinates import Coordinates

_ROWS_PER_COEFFICIENT, _FEWEST_ROWS = 200, 2**14  # a sample whose Hessian is within about 15 %
_CLOSE_ENOUGH_ON_A_SAMPLE = 0.05  # in logits: less than the sample's own error
_MOST_SWEEPS, _MOST_SETBACKS = 40, 3  # past these, true Newton steps are the quicker way
_PROGRESS = 0.8  # a step that is not this much shorter than all before it is a setback
_MOST_INFLATION = 1e8  # of a variance, past which the inverse Hessian cannot steer
_STEERED_IN_FLOAT32_FROM = 64  # coefficients, from which that repays one more compilation

Updates = list[tuple[np.ndarray, np.ndarray]]  # each step, and the change in the gradient over it


class _Curvature(NamedTuple):
    gradient: np.ndarray
    inverse: np.ndarray
    column_bounds: np.ndarray


def warm_start(
    source: Streamed, coordinates: Coordinates, theta: np.ndarray, start: Start, options: FitOptions
) -> np.ndarray:
    """A θ, shaped (1, d), from which one exact sweep is likely to pass the test."""
    ridge = Ridge(np.atleast_3d(start.ridge)[0])
    whole, known = _Cost(source, coordinates, ridge, options), None
    if sample := source.thinned(max(_ROWS_PER_COEFFICIENT * len(theta), _FEWEST_ROWS)):
        small = _Cost(sample, coordinates, ridge, options)
        close_enough = _CLOSE_ENOUGH_ON_A_SAMPLE if source.cheap_passes else options.tol
        guess, reached = small.bfgs(theta, small.curvature(theta), close_enough)
        if reached and (known := small.curvature(guess)):
            theta = guess
    if not source.cheap_passes:
        return theta[None]
    known = known._replace(gradient=whole.gradient(theta)) if known else whole.curvature(theta)
    return whole.bfgs(theta, known, options.tol)[0][None]


class _Cost:
    """J on some rows."""

    def __init__(
        self, source: Streamed, coordinates: Coordinates, ridge: Ridge, options: FitOptions
    ) -> None:
        self.ridge, self.total = ridge, source.outcomes.weight[0]
        wide = options.intercept + source.width >= _STEERED_IN_FLOAT32_FROM
        method = options.method._replace(float32_hessian=wide and options.method.family.convex)
        self.sweep = lambda theta, hessian: source.sums(
            coordinates, theta.astype(options.dtype), method, hessian
        )

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        return self.sweep(theta, False) / self.total + self.ridge.gradient(theta)

    def curvature(self, theta: np.ndarray) -> _Curvature | None:
        """None if the Hessian is close to singular."""
        ridge = Ridge(self.ridge.hessian[..., None])
        sums = self.sweep(theta, True).complete(theta[:, None], self.total, ridge)
        hessian = sums.hessian[..., 0]
        with scope():
            inverse = np.asarray(_invert(hessian.astype(float)))
        if not (inverse.diagonal() * hessian.diagonal()).max() < _MOST_INFLATION:
            return None
        return _Curvature(sums.gradient[:, 0], inverse, sums.column_bounds[:, 0])

    def bfgs(
        self, theta: np.ndarray, known: _Curvature | None, tol: float
    ) -> tuple[np.ndarray, bool]:
        """The best iterate, and whether it should pass the test. It stops when progress does."""
        if known is None:
            return theta, False
        gradient, best, smallest, setbacks = known.gradient, theta, np.inf, 0
        updates: Updates = []
        scale = 1.0
        for _ in range(_MOST_SWEEPS):
            step = -_apply(known.inverse, scale, updates, gradient)
            movement = abs(step) @ known.column_bounds
            # After this step the error should shrink as it last did, give or take a factor of four.
            if movement * (min(4 * movement / smallest, 1) if updates else 1) < tol:
                return theta + step, True
            setbacks += not movement < _PROGRESS * smallest
            if movement < smallest:
                best, smallest = theta, movement
            if setbacks > _MOST_SETBACKS or not np.isfinite(movement):
                break
            theta, previous = theta + step, gradient
            gradient = self.gradient(theta)
            if step @ (change := gradient - previous) > 0:
                updates.append((step, change))
                # As a fit sharpens, the curvature falls in all directions at once.
                scale = step @ change / (change @ np.einsum("ij,j", known.inverse, change))
        return best, False


def _apply(inverse: np.ndarray, scale: float, updates: Updates, vector: np.ndarray) -> np.ndarray:
    """The scaled and BFGS-updated inverse times a vector, without forming it."""
    if not updates:
        return scale * np.einsum("ij,j", inverse, vector)
    *earlier, (step, change) = updates
    share = step @ vector / (step @ change)
    result = _apply(inverse, scale, earlier, vector - share * change)
    return result + (share - change @ result / (step @ change)) * step


_invert = jit_for_cpu(positive_definite_inverse)
