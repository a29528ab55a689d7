"""What the verdict needs from data, wherever they lie."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jaxlogreg.core.routes import Method
from jaxlogreg.core.tiles import Schedule
from jaxlogreg.engine.coordinates import Coordinates
from jaxlogreg.engine.rows import Rows, Totals, totals

Result = TypeVar("Result")


class Start(NamedTuple):
    """Where each of B loops begins, in the loop's coordinates."""

    theta: np.ndarray
    l2: np.ndarray
    """(B, d), in the user's coordinates."""
    total: np.ndarray
    n_iter: np.ndarray
    max_iter: np.ndarray

    def take(self, datasets: Any) -> "Start":
        return Start(*(a[datasets] for a in self))

    def packed(self, coordinates: Coordinates) -> np.ndarray:
        """The rows that `core.tiles.unpack` takes apart, with the batch first."""
        size, d = self.theta.shape
        packed = np.zeros((size, d + d * d + 3))
        packed[:, :d] = self.theta
        if coordinates.basis is not None or self.l2.any():
            packed[:, d:-3] = coordinates.penalty(self.l2).reshape(size, -1)
        packed[:, -3], packed[:, -2], packed[:, -1] = self[2:]
        return packed


class Source(ABC):
    """B datasets of p columns, which can be read in passes and fitted."""

    size: int
    width: int
    steps_before_doubt = 12
    """A fit that needs more steps than this gets the second look."""
    stragglers = 1 / 16
    """The share of fits that the first run may leave for a second."""

    @abstractmethod
    def chunks(self) -> Iterator[Rows]:
        """One pass over this process's rows, in pieces of bounded size."""

    @abstractmethod
    def newton(
        self, coordinates: Coordinates, start: Start, schedule: Schedule, method: Method, dtype: Any
    ) -> np.ndarray:
        """Run the loop. Returns the results that `core.tiles.split_state` takes apart."""

    @abstractmethod
    def centre(self) -> np.ndarray:
        """A typical row of each dataset, shaped (B, p)."""

    @abstractmethod
    def bare(self) -> "Source":
        """The same outcomes with no columns, for the null model."""

    def take(self, datasets: np.ndarray) -> "Source":
        """Some of the datasets. A source of one dataset can only return itself."""
        return self

    def portions(self, datasets: np.ndarray) -> list[np.ndarray]:
        """These datasets in groups small enough to be copied for the second look."""
        return [datasets] if len(datasets) else []

    def gather(self, value: Result) -> list[Result]:
        """Every process's value, in the same order on each."""
        return [value]

    def fold(
        self, function: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass: `function` of each chunk, merged over chunks and processes."""
        return reduce(merge, self.gather(reduce(merge, map(function, self.chunks()))))

    def totals(self) -> Totals:
        return self.fold(lambda rows: totals(rows.y, rows.weights, rows.offset), Totals.merge)
