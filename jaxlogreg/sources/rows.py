"""Datasets in host memory, as the solver sees them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.records import Index


class Rows(NamedTuple):
    """B datasets of n rows. The arrays are the user's own, in any dtype and memory order."""

    X: np.ndarray
    """(B, n, p), or (1, n, p) when the design is shared."""
    y: np.ndarray
    """(B, n), like the rest. What the datasets share is broadcast."""
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    last_column: np.ndarray | None = None
    """One more column of each dataset's own, after a shared design."""
    cluster: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.X.shape[2] + (self.last_column is not None)

    @property
    def shared(self) -> bool:
        return len(self.X) < len(self.y)

    def take(self, datasets: Index) -> "Rows":
        rest: Any = (None if a is None else a[datasets] for a in self[1:])
        return Rows(self.X if self.shared else self.X[datasets], *rest)

    def part(self, rows: Index) -> "Rows":
        return Rows(*(None if a is None else a[:, rows] for a in self))  # type: ignore[arg-type]

    def parts(self, size: int) -> Iterator["Rows"]:
        """Views of at most `size` rows each."""
        return (self.part(slice(row, row + size)) for row in range(0, self.y.shape[1], size))

    def without_features(self) -> "Rows":
        """The outcomes with no columns, for the null model."""
        return Rows(np.empty((*self.y.shape, 0)), self.y, self.weights, self.offset)

    def middle_row(self) -> np.ndarray:
        """A centre for the columns that costs no pass, and is typical even of sorted data."""
        middle = self.y.shape[1] // 2
        if self.last_column is None:
            return self.X[:, middle]
        return self.part(slice(middle, middle + 1)).columns(intercept=False)[..., 0]

    def columns(self, intercept: bool) -> np.ndarray:
        """A float64 copy of the design, shaped (B, d, n)."""
        size, n = self.y.shape
        columns = np.empty((size, intercept + self.width, n))
        columns[:, :intercept] = 1
        columns[:, intercept : intercept + self.X.shape[2]] = self.X.mT
        if self.last_column is not None:
            columns[:, -1] = self.last_column
        return columns
