"""Hands one large dataset's rows to `window_sums`: in place if possible, on every core."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.sums import Method
from jaxlogreg.kernels.windows import block_rows, window_sums
from jaxlogreg.runtime.scope import scope
from jaxlogreg.runtime.workers import ALIGNMENT, CORES, parallel, scratch
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows

SMALL, LARGE = 2**19, 2**22
"""The numbers in a window. Each size costs a compilation; longer calls keep the cores busier."""


class Sweep(NamedTuple):
    coordinates: Coordinates
    theta: np.ndarray
    method: Method
    hessian: bool
    window: int

    def over(self, piece: Rows) -> Iterator[Any]:
        """The sums of each window, from as few as will keep every core equally busy."""
        n, block = piece.y.shape[1], block_rows(piece.width)
        in_place = self.coordinates.basis is None and _in_place(piece.X[0], self.window)
        most = self._capacity(piece.width, self.window if in_place else SMALL)
        # XLA reads aligned views only, and none reaches quite to an array's ends. So one block
        # of the first and last rows is copied.
        edge = block // 2 * in_place
        count = CORES * -(-n // (CORES * most))
        size = min(max(-(-(n - 2 * edge) // count), block, SMALL // 8 // (piece.width + 2)), most)
        spans = [(piece, at, min(size, n - edge - at)) for at in range(edge, n - edge, size)]
        if edge:
            spans.append((piece.part(np.r_[:edge, n - edge : n]), 0, 2 * edge))
        return parallel(lambda span: self._sums(*span), spans)

    @staticmethod
    def _capacity(p: int, window: int) -> int:
        return max(window // (p + 2), block_rows(p))

    def _sums(self, piece: Rows, first: int, count: int) -> Any:
        part, centre = piece.part(slice(first, first + count)), self.coordinates.centre
        capacity = self._capacity(piece.width, self.window)
        if self.coordinates.basis is not None:
            piece = part = self.coordinates.rotate(part)
            first, centre = 0, None
        filled = block_rows(part.width)
        values, skip = _lay_out(piece.X[0], first, count, capacity, filled)
        plain = part.weights is None and part.offset is None
        outcomes = scratch("outcomes", (1 if plain else 3, capacity), self.theta.dtype)
        for row, given, default in zip(outcomes, part[1:], (0, 1, 0), strict=False):
            row[:count], row[count:filled] = default if given is None else given[0], 0
        extent = np.array((skip, count), np.int32)
        arrays = values, outcomes, extent, self.theta, None if centre is None else centre[0]
        with scope():
            sums = window_sums[self.hessian](*arrays, self.method, self.hessian)
            return jax.tree.map(np.asarray, sums)


def _in_place(X: np.ndarray, size: int) -> bool:
    plain = X.flags.c_contiguous and X.flags.aligned and X.dtype in (np.float32, np.float64)
    return plain and X.size >= size and len(X) >= 2 * block_rows(X.shape[1])


def _lay_out(
    X: np.ndarray, first: int, count: int, capacity: int, block: int
) -> tuple[np.ndarray, int]:
    """Rows of X as `window_sums` reads them, and where they begin. A short block is zero-filled."""
    p, part = X.shape[1], X[first : first + count]
    dtype = X.dtype if X.dtype in (np.float32, np.float64) else np.dtype(float)
    if abs(X.strides[0]) < abs(X.strides[1]):
        values = scratch("slots", (p, capacity), dtype)
        values[:, :count], values[:, count:block] = part.T, 0
        return values, 0
    line = ALIGNMENT // dtype.itemsize
    size = (capacity * p // line + 2) * line
    if count >= block and _in_place(X, size):
        lead = -X.ctypes.data % ALIGNMENT // X.itemsize  # the values before the first aligned one
        begin = lead + min(first * p - lead, X.size - size - lead) // line * line
        if lead <= begin and (first + count) * p <= begin + size:
            return X.reshape(-1)[begin : begin + size], first * p - begin
    values = scratch("slots", (size,), dtype)
    values[: count * p].reshape(count, p)[:], values[count * p : block * p] = part, 0
    return values, 0
