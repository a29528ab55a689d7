"""Where to compare: seeded values of θ, scaled to the data so that they give chosen logits."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from jaxlogreg.checks.data import CheckData
from jaxlogreg.checks.functions import Cost
from jaxlogreg.checks.rounding import EPS, tail_error

_RANK = 1e-9  # whitening would blow up the rounding error of a direction weaker than this
_BESIDE = 0.01  # logits from the optimum, where a zero gradient would hide a wrong factor
_OFF_ZERO = 1e-3  # the search starts here, as some forms of the loss have a wrong gradient at zero
_QR_ROWS = 8192  # rows that are copied at a time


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
    largest_logit: float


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
        ("near the optimum", _near_optimum(cost, centre, basis) + _BESIDE * other, Zone.WIDE),
        ("steep", -16 * unit(scaled), Zone.WIDE),
        ("saturated", saturated(other), Zone.SATURATED),
        ("saturated, mirrored", saturated(-other), Zone.SATURATED),
        ("overflowing", 800 * white, Zone.OVERFLOWING),
    ]
    if data.offset.any():
        candidates.insert(1, ("offset cancelled", centre, Zone.GENTLE))
    return [Point(name, t, zone, float(abs(data.logits(t)).max())) for name, t, zone in candidates]


def _whitening(data: CheckData) -> np.ndarray:
    """Columns B for which XB is orthonormal, less the directions that X does not determine."""
    sizes = np.hypot(data.column_sizes, 2 * np.sqrt(data.l2))
    factor = np.diag(2 * np.sqrt(data.l2) / sizes)
    for start in range(0, data.n, _QR_ROWS):
        rows = slice(start, start + _QR_ROWS)
        block = data.X[rows] * np.sqrt(data.shares[rows, None]) / sizes
        factor = np.asarray(np.linalg.qr(np.vstack([factor, block]), mode="r"))
    _, values, vectors = np.linalg.svd(factor)
    kept = values > _RANK * values[0]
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

    start = np.full(basis.shape[1], _OFF_ZERO)
    found = minimize(
        objective,
        start,
        method="L-BFGS-B",
        jac=not cost.obstacle,
        bounds=[(-10, 10)] * len(start),
        options={"maxiter": 25, "maxfun": 40 * (len(start) + 1 if cost.obstacle else 1)},
    )
    return centre + basis @ (found.x if np.isfinite(found.fun) else start)
