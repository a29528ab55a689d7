"""The third opinion, from values of the cost alone: finite differences and Taylor remainders."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from jaxlogreg.checks.functions import Cost
from jaxlogreg.checks.points import Point
from jaxlogreg.checks.rounding import ABOVE_NOISE, ROUNDINGS, cost_noise

HALVINGS = 0.5 ** np.arange(4)
STEP = 0.2
"""The furthest that a difference moves any logit."""
_MOST_WORK = 2e9  # multiplications that take a few seconds
_ROW_WORK, _CALL_WORK = 30, 50_000  # as many as a row's exp and log are worth, and a call of J
_CAUTION = 300  # Richardson's last correction is multiplied by this to bound the error


class Measured(NamedTuple):
    value: np.ndarray
    error: np.ndarray


@dataclass(frozen=True)
class Taylor:
    """What is left of J(θ + t·u) after its Taylor polynomial. A step t moves no logit beyond t."""

    point: str
    steps: np.ndarray
    remainders: np.ndarray
    slope: float | None
    """Of log remainder against log step. None if the remainders are only rounding error."""
    expected: int


def along(derivative: np.ndarray, direction: np.ndarray) -> float:
    """gᵀu or uᵀHu."""
    product = derivative @ direction
    return float(product if derivative.ndim == 1 else product @ direction)


class Surroundings:
    """The cost around one point."""

    def __init__(self, cost: Cost, point: Point, size: float) -> None:
        self.cost, self.point, self.size = cost, point, size
        self.value = cost.value(point.theta)

    @cached_property
    def _row_noise(self) -> float:
        return cost_noise(self.cost.data, self.point.theta, self.size, self.cost.eps)

    def _noise(self, values: np.ndarray) -> np.ndarray:
        largest = np.maximum(abs(values), abs(self.value))
        return self._row_noise + ROUNDINGS * self.cost.eps * largest

    def _values(self, direction: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return np.array([self.cost.value(self.point.theta + t * direction) for t in steps])

    def directional(self, direction: np.ndarray, step: float = STEP) -> dict[int, Measured]:
        """The first and second derivatives along a direction, by central differences."""
        steps = step * HALVINGS
        ahead, behind = self._values(direction, steps), self._values(direction, -steps)
        noise = self._noise(np.maximum(abs(ahead), abs(behind)))[-1]
        first = (ahead - behind) / (2 * steps)
        second = (ahead - 2 * self.value + behind) / steps**2
        return {
            1: _extrapolated(first, noise / steps[-1]),
            2: _extrapolated(second, 4 * noise / steps[-1] ** 2),
        }

    def entries(self) -> dict[int, Measured]:
        """The whole gradient, and the whole Hessian if it is wanted."""
        data = self.cost.data
        axes = np.eye(data.d)
        units = np.array([data.largest_move(axis) for axis in axes])
        axes /= units
        lines = [self.directional(axis) for axis in axes]
        found = {1: Measured(*np.array([line[1] for line in lines]).T * units)}
        if self.cost.highest == 2:
            value, error = map(np.diag, np.array([line[2] for line in lines]).T)
            for j, k in combinations(range(data.d), 2):
                both = self.directional(axes[j] + axes[k])[2]
                value[j, k] = value[k, j] = (both.value - value[j, j] - value[k, k]) / 2
                error[j, k] = error[k, j] = (both.error + error[j, j] + error[k, k]) / 2
            found[2] = Measured(value * np.outer(units, units), error * np.outer(units, units))
        return found

    def taylor(self, direction: np.ndarray, derivatives: list[np.ndarray]) -> Taylor:
        """Right derivatives leave a remainder that shrinks one power faster than their order."""
        steps = 0.5 ** np.arange(1, 23)  # down to where any remainder is lost in rounding
        values = self._values(direction, steps)
        terms = (along(D, direction) * steps**D.ndim / D.ndim for D in derivatives)
        remainders = abs(values - self.value - sum(terms))
        clear = np.flatnonzero(remainders > ABOVE_NOISE * self._noise(values))[-5:]
        slopes = np.diff(np.log(remainders[clear])) / np.diff(np.log(steps[clear]))
        slope = float(np.median(slopes)) if len(slopes) > 1 else None
        return Taylor(self.point.name, steps, remainders, slope, len(derivatives) + 1)


def affordable(cost: Cost) -> bool:
    """Whether `Surroundings.entries` takes no more than a few seconds."""
    n, d = cost.data.X.shape
    lines = d if cost.highest == 1 else d * (d + 1) // 2
    return 2 * len(HALVINGS) * lines * (n * (d + _ROW_WORK) + _CALL_WORK) <= _MOST_WORK


def _extrapolated(estimates: np.ndarray, noise: float) -> Measured:
    """Richardson's rule, for errors in even powers of a step that halves."""
    for power in range(1, len(estimates)):
        change = np.diff(estimates) / (4**power - 1)
        estimates = estimates[1:] + change
    return Measured(estimates[0], _CAUTION * abs(change[0]) + 2 * noise)
