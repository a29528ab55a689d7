"""A cheap start for a large fit: a subsample's fit, then BFGS on gradient sweeps.

Nothing here is trusted. True Newton steps on all rows follow, and they alone give the verdict and
the covariance, so a sample that is separated or lacks a rare level costs only time.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxlogreg.core.inverse import positive_definite
from jaxlogreg.core.options import FitOptions
from jaxlogreg.kernels.estimates import Start
from jaxlogreg.model.routes import STEERING
from jaxlogreg.runtime.compiling import jit_for_cpu
from jaxlogreg.runtime.scope import scope
from jaxlogreg.sources.coordinates import Coordinates

if TYPE_CHECKING:
    from jaxlogreg.sources.streamed import Streamed

_ROWS_PER_COEFFICIENT = 200
_FEWEST_ROWS = 2**14
_CLOSE_ENOUGH_ON_A_SAMPLE = 0.05
_MOST_SWEEPS = 40
_STEERED_IN_FLOAT32_FROM = 64  # coefficients, from which that repays one more compilation


class _Curvature(NamedTuple):
    gradient: np.ndarray
    inverse: np.ndarray
    column_bounds: np.ndarray


def quick_start(
    source: "Streamed", coordinates: Coordinates, start: Start, options: FitOptions
) -> np.ndarray:
    """A θ, shaped (1, d), from which one exact sweep is likely to pass the test."""
    theta, l2 = start.coef[0], start.penalty[0].diagonal()
    whole, known = _Cost(source, coordinates, l2, options), None
    if sample := source.thinned(max(_ROWS_PER_COEFFICIENT * len(theta), _FEWEST_ROWS)):
        small = _Cost(sample, coordinates, l2, options)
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
        self, source: "Streamed", coordinates: Coordinates, l2: np.ndarray, options: FitOptions
    ) -> None:
        self.l2, self.total = l2, source.outcomes.weight[0]
        method = (
            options.method._replace(route=STEERING)
            if len(l2) >= _STEERED_IN_FLOAT32_FROM
            else options.method
        )
        self.sweep = lambda theta, exact: source.sums(
            coordinates, theta.astype(options.dtype), method, exact
        )

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        return self.sweep(theta, False) / self.total + self.l2 * theta

    def curvature(self, theta: np.ndarray) -> _Curvature | None:
        """None if the Hessian is close to singular."""
        sums = self.sweep(theta, True)
        derivatives = sums.derivatives[0] / self.total
        hessian = derivatives[:-1] + np.diag(self.l2)
        with scope():
            inverse = np.asarray(_invert(hessian.astype(float)))
        sound = (inverse.diagonal() * hessian.diagonal()).max() < 1e8
        return (
            _Curvature(derivatives[-1] + self.l2 * theta, inverse, sums.column_bounds[0])
            if sound
            else None
        )

    def bfgs(
        self, theta: np.ndarray, known: _Curvature | None, tol: float
    ) -> tuple[np.ndarray, bool]:
        """The best iterate, and whether it should pass the test. It stops when progress does."""
        if known is None:
            return theta, False
        gradient, best, smallest, setbacks = known.gradient, theta, np.inf, 0
        updates: list[tuple[np.ndarray, np.ndarray]] = []
        scale = 1.0
        for _ in range(_MOST_SWEEPS):
            step = -_apply(known.inverse, scale, updates, gradient)
            movement = abs(step) @ known.column_bounds
            # After this step the error should shrink as it last did, give or take a factor of four.
            if movement * (min(4 * movement / smallest, 1) if updates else 1) < tol:
                return theta + step, True
            setbacks += not movement < 0.8 * smallest
            if movement < smallest:
                best, smallest = theta, movement
            if setbacks > 3 or not np.isfinite(movement):
                break
            theta, previous = theta + step, gradient
            gradient = self.gradient(theta)
            if step @ (change := gradient - previous) > 0:
                updates.append((step, change))
                # As a fit sharpens, the curvature falls in all directions at once.
                scale = step @ change / (change @ np.einsum("ij,j", known.inverse, change))
        return best, False


def _apply(
    inverse: np.ndarray,
    scale: float,
    updates: list[tuple[np.ndarray, np.ndarray]],
    vector: np.ndarray,
) -> np.ndarray:
    """The scaled and BFGS-updated inverse times a vector, without forming it."""
    if not updates:
        return scale * np.einsum("ij,j", inverse, vector)
    *earlier, (step, change) = updates
    share = step @ vector / (step @ change)
    result = _apply(inverse, scale, earlier, vector - share * change)
    return result + (share - change @ result / (step @ change)) * step


_invert = jit_for_cpu(positive_definite)
