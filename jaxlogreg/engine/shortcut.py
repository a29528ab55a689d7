"""A cheap start for a large fit: a subsample's fit, then BFGS on gradient sweeps.

Nothing here is trusted. True Newton steps on all rows follow, and they alone give the verdict and
the covariance, so a sample that is separated or lacks a rare level costs only time.
"""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxlogreg.core.inverse import positive_definite
from jaxlogreg.core.routes import Method
from jaxlogreg.engine.coordinates import Coordinates
from jaxlogreg.engine.source import Start
from jaxlogreg.engine.stacked import host

if TYPE_CHECKING:
    from jaxlogreg.engine.streamed import Streamed

_ROWS_PER_COEFFICIENT = 200
_FEWEST_ROWS = 2**14
_MOST_SWEEPS = 40


def quick_start(
    source: "Streamed",
    coordinates: Coordinates,
    start: Start,
    tol: float,
    method: Method,
    dtype: Any,
) -> np.ndarray:
    """A θ, shaped (1, d), from which one exact sweep is likely to pass the test."""
    theta, l2 = start.theta[0], start.l2[0]
    whole = _Problem(source, coordinates, l2, start.total[0], method, dtype)
    inverse = None
    if sample := source.thinned(max(_ROWS_PER_COEFFICIENT * len(theta), _FEWEST_ROWS)):
        small = _Problem(sample, coordinates, l2, sample.totals().weight[0], method, dtype)
        guess, reached = small.bfgs(theta, *small.curvature(theta), 1e-3)
        if reached and (inverse := small.curvature(guess)[1]) is not None:
            theta = guess
    if not source.cheap_passes:
        return theta[None]
    gradient, inverse = (
        whole.curvature(theta) if inverse is None else (whole.gradient(theta), inverse)
    )
    # The test adds up the coefficients' movements at their worst rows; this is their typical size.
    return whole.bfgs(theta, gradient, inverse, tol / (5 * len(theta) ** 0.5))[0][None]


class _Problem:
    def __init__(
        self,
        source: "Streamed",
        coordinates: Coordinates,
        l2: np.ndarray,
        total: float,
        method: Method,
        dtype: Any,
    ) -> None:
        self.l2, self.total = l2, total
        self.sweep = lambda theta, exact: source.sums(
            coordinates, theta.astype(dtype), method, exact
        )

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        return self.sweep(theta, False) / self.total + self.l2 * theta

    def curvature(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The gradient, and the inverse Hessian if it is sound."""
        derivatives = self.sweep(theta, True).derivatives[0] / self.total
        hessian = derivatives[:-1] + np.diag(self.l2)
        with jax.enable_x64(True), jax.default_device(host()):
            inverse = np.asarray(_invert(hessian.astype(float)))
        sound = (inverse.diagonal() * hessian.diagonal()).max() < 1e8
        return derivatives[-1] + self.l2 * theta, inverse if sound else None

    def bfgs(
        self, theta: np.ndarray, gradient: np.ndarray, inverse: np.ndarray | None, tol: float
    ) -> tuple[np.ndarray, bool]:
        """The best iterate, and whether its step was down to `tol`. It stops when progress does."""
        if inverse is None:
            return theta, False
        best, smallest, setbacks = theta, np.inf, 0
        updates: list[tuple[np.ndarray, np.ndarray]] = []
        for _ in range(_MOST_SWEEPS):
            step = -_apply(inverse, updates, gradient)
            size = np.sqrt(abs(step @ gradient))
            if size < tol:
                return theta + step, True
            setbacks += not size < 0.8 * smallest
            if size < smallest:
                best, smallest = theta, size
            if setbacks > 3 or not np.isfinite(size):
                break
            theta, previous = theta + step, gradient
            gradient = self.gradient(theta)
            if step @ (gradient - previous) > 0:
                updates.append((step, gradient - previous))
        return best, False


def _apply(
    inverse: np.ndarray, updates: list[tuple[np.ndarray, np.ndarray]], vector: np.ndarray
) -> np.ndarray:
    """The BFGS-updated inverse times a vector, without forming it."""
    if not updates:
        return np.einsum("ij,j", inverse, vector)
    *earlier, (step, change) = updates
    share = step @ vector / (step @ change)
    result = _apply(inverse, earlier, vector - share * change)
    return result + (share - change @ result / (step @ change)) * step


_invert = jax.jit(positive_definite)
