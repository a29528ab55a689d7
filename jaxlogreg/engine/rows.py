"""Datasets in host memory, as the engine sees them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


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

    def take(self, datasets: Any) -> "Rows":
        X = self.X if self.shared else self.X[datasets]
        return Rows(X, *(None if a is None else a[datasets] for a in self[1:]))

    def part(self, rows: Any) -> "Rows":
        return Rows(*(None if a is None else a[:, rows] for a in self))  # type: ignore[arg-type]

    def parts(self, size: int) -> Iterator["Rows"]:
        """Views of at most `size` rows each."""
        return (self.part(slice(row, row + size)) for row in range(0, self.y.shape[1], size))

    def bare(self) -> "Rows":
        """The outcomes with no columns, for the null model."""
        return Rows(np.empty((*self.y.shape, 0)), self.y, self.weights, self.offset)

    def middle_row(self) -> np.ndarray:
        """A centre for the columns that costs no pass, and is typical even of sorted data."""
        middle = self.y.shape[1] // 2
        centre = np.empty((len(self.y), self.width))
        centre[:, : self.X.shape[2]] = self.X[:, middle]
        if self.last_column is not None:
            centre[:, -1] = self.last_column[:, middle]
        return centre

    def columns(self, intercept: bool) -> np.ndarray:
        """A float64 copy of the design, shaped (B, d, n)."""
        size, n = self.y.shape
        columns = np.empty((size, intercept + self.width, n))
        columns[:, :intercept] = 1
        columns[:, intercept : intercept + self.X.shape[2]] = self.X.mT
        if self.last_column is not None:
            columns[:, -1] = self.last_column
        return columns


class Totals(NamedTuple):
    """Sums over each dataset's outcomes. They add up across chunks."""

    weight: np.ndarray
    """Σw, or NaN if a label, weight or offset is invalid."""
    events: np.ndarray
    offset: np.ndarray
    offset_rows: np.ndarray
    """How many rows come with an offset."""
    saturated_loglik: np.ndarray

    def merge(self, other: "Totals") -> "Totals":
        return Totals(*map(np.add, self, other))


def totals(y: Any, weights: Any, offset: Any) -> Totals:
    """Totals along the last axis, of NumPy arrays or of JAX arrays under jit."""
    xp = y.__array_namespace__()
    y = y.astype(float, copy=False)
    weights = None if weights is None else weights.astype(float, copy=False)

    def weighted(values: Any) -> Any:
        return xp.einsum("...n->...", values) if weights is None else xp.vecdot(weights, values)

    events = weighted(y)
    zero = events * 0
    weight = zero + y.shape[-1] if weights is None else xp.einsum("...n->...", weights) + zero
    saturated = shift = zero
    if xp is not np or (y * y != y).any():
        # Outside [0, 1], one of the logarithms is NaN.
        saturated = weighted(sum(p * xp.log(xp.where(p == 0, 1, p)) for p in (y, 1 - y)))
    if offset is not None:
        shift = weighted(offset.astype(float, copy=False))
    if weights is not None and (xp is not np or not weights.min(initial=0) >= 0):
        weight = xp.where((weights >= 0).all(-1), weight, xp.nan)
    offset_rows = zero if offset is None else zero + y.shape[-1]
    return Totals(weight + 0 * (saturated + shift), events, shift, offset_rows, saturated)
