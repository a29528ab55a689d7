"""Where to compare: seeded values of θ, scaled to the data."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from jaxlogreg.checks.autodiff import Cost
from jaxlogreg.checks.calls import EPS
from jaxlogreg.checks.data import Data
from jaxlogreg.checks.rounding import tail_error


class Zone(Enum):
    GENTLE = auto()
    """Any sound formula for any loss is accurate here."""
    WIDE = auto()
    SATURATED = auto()
    OVERFLOWING = auto()
    """exp(z) is infinite, so nothing here counts against a formula."""


class Point(NamedTuple):
    name: str
    theta: np.ndarray
    zone: Zone
    reach: float
    """The largest |z|."""


def choose_points(cost: Cost, random: np.random.Generator) -> list[Point]:
    """Two kinds of direction are needed on data such as timestamps.

    Along scaled columns the logits are exact, but nearly equal in every row. Along whitened
    columns they differ from row to row, but lose digits by cancellation.
    """
    data = cost.data
    basis = _whitening(data)

    def spread(size: int) -> np.ndarray:
        return random.choice([-1, 1], size) * random.uniform(0.5, 1.5, size)

    def unit(direction: np.ndarray) -> np.ndarray:
        return direction / data.largest_move(direction)

    def saturated(direction: np.ndarray) -> np.ndarray:
        """Clear of logits near ±36, where a right formula may be far out and so hide a bug."""
        return min(
            (centre + length * direction for length in (100, 90, 110, 80, 120)),
            key=lambda theta: data.shares @ tail_error(data.logits(theta), data.y, EPS),
        )

    # Rows of no weight count here, as they can still make a formula overflow.
    scaled = spread(data.d) / data.column_sizes
    scaled /= abs(data.X @ scaled).max() or 1
    white, other = (unit(basis @ spread(basis.shape[1])) for _ in range(2))
    centre = -basis @ (basis.T @ ((data.shares * data.offset) @ data.X))
    # One far outlier leaves all other rows at z = 0, unless the median row sets the scale.
    moves = abs(data.X @ other)[data.shares > 0]
    typical = other / (np.median(moves[moves > 0]) if moves.any() else 1)
    candidates = [
        ("zero", np.zeros(data.d), Zone.GENTLE),
        ("moderate", 2 * scaled, Zone.GENTLE),
        ("moderate, whitened", centre + 2.5 * white, Zone.GENTLE),
        ("typical", centre + typical, Zone.WIDE),
        ("near the optimum", _near_optimum(cost, centre, basis) + 0.01 * other, Zone.WIDE),
        ("steep", -16 * unit(scaled), Zone.WIDE),
        ("saturated", saturated(other), Zone.SATURATED),
        ("saturated, mirrored", saturated(-other), Zone.SATURATED),
        ("overflowing", 800 * white, Zone.OVERFLOWING),
    ]
    if data.offset.any():
        candidates.insert(1, ("offset cancelled", centre, Zone.GENTLE))
    return [
        Point(name, theta, zone, float(abs(data.logits(theta)).max()))
        for name, theta, zone in candidates
    ]


def _whitening(data: Data) -> np.ndarray:
    """Columns B for which XB is orthonormal, less the directions that X does not determine."""
    sizes = np.hypot(data.column_sizes, 2 * np.sqrt(data.l2))
    factor = np.diag(2 * np.sqrt(data.l2) / sizes)
    for start in range(0, data.n, 8192):
        rows = slice(start, start + 8192)
        block = data.X[rows] * np.sqrt(data.shares[rows, None]) / sizes
        factor = np.asarray(np.linalg.qr(np.vstack([factor, block]), mode="r"))
    _, values, vectors = np.linalg.svd(factor)
    kept = values > 1e-9 * values[0]
    if not kept.any():
        return np.eye(data.d)
    return vectors[kept].T / values[kept] / sizes[:, None]


def _near_optimum(cost: Cost, centre: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The lowest point found in a box, which has one even if the data are separated."""

    def objective(position: np.ndarray) -> float | tuple[float, np.ndarray]:
        if cost.obstacle:
            return cost.value(centre + basis @ position)
        value, gradient = cost.value_and_gradient(centre + basis @ position)
        return value, gradient @ basis

    # Not from zero, where some forms of the loss have a wrong gradient.
    start = np.full(basis.shape[1], 1e-3)
    found = minimize(
        objective,
        start,
        method="L-BFGS-B",
        jac=not cost.obstacle,
        bounds=[(-10, 10)] * len(start),
        options={"maxiter": 25, "maxfun": 40 * (len(start) + 1 if cost.obstacle else 1)},
    )
    return centre + basis @ (found.x if np.isfinite(found.fun) else start)
