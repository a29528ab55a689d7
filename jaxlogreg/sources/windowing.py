"""Hands one large dataset's rows to `window_sums`: in place if possible, on every core."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.lib.stride_tricks import as_strided

from jaxlogreg.kernels.windows import block_rows, window_sums
from jaxlogreg.model.routes import Method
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
    exact: bool
    window: int

    def over(self, piece: Rows) -> Iterator[Any]:
        """The sums of each window, from as few as will keep every core equally busy."""
        n, block = piece.y.shape[1], block_rows(piece.width)
        most = self._capacity(
            piece.width, self.window if _in_place(piece.X[0], self.window) else SMALL
        )
        count = CORES * -(-n // (CORES * most))
        size = min(max(-(-n // count), block, SMALL // 8 // (piece.width + 2)), most)
        return parallel(
            partial(self._sums, piece), (slice(first, first + size) for first in range(0, n, size))
        )

    @staticmethod
    def _capacity(p: int, window: int) -> int:
        return max(window // (p + 2), block_rows(p))

    def _sums(self, piece: Rows, span: slice) -> Any:
        part, first, centre = piece.part(span), span.start, self.coordinates.centre
        capacity = self._capacity(piece.width, self.window)
        if self.coordinates.basis is not None:
            piece = part = self.coordinates.rotate(part)
            first, centre = 0, None
        count, p = part.X.shape[1:]
        filled = block_rows(p)
        values, skip = _lay_out(piece.X[0], first, count, capacity, filled)
        plain = part.weights is None and part.offset is None
        outcomes = scratch("outcomes", (1 if plain else 3, capacity), self.theta.dtype)
        for row, given, default in zip(outcomes, part[1:], (0, 1, 0), strict=False):
            row[:count], row[count:filled] = default if given is None else given[0], 0
        extent = np.array((skip, count), np.int32)
        with scope():
            sums = window_sums[self.exact](
                values,
                outcomes,
                extent,
                self.theta,
                None if centre is None else centre[0],
                self.method,
                self.exact,
            )
            return jax.tree.map(np.asarray, sums)


def _in_place(X: np.ndarray, size: int) -> bool:
    return (
        X.flags.c_contiguous
        and X.flags.aligned
        and X.dtype in (np.float32, np.float64)
        and X.size >= size
    )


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
        lines, lead = _whole_lines(X)
        begin = min((lead + first * p) // line * line, len(lines) - size)
        return lines[begin : begin + size], lead + first * p - begin
    values = scratch("slots", (size,), dtype)
    values[: count * p].reshape(count, p)[:], values[count * p : block * p] = part, 0
    return values, 0


def _whole_lines(X: np.ndarray) -> tuple[np.ndarray, int]:
    """X's memory, widened to the aligned lines that it touches, and where X begins in that.

    The few extra bytes share their lines, and so their pages, with X. They are never used.
    """
    line, lead = ALIGNMENT // X.itemsize, X.ctypes.data % ALIGNMENT // X.itemsize
    start = as_strided(X, (lead + 1,), (-X.itemsize,), writeable=False)[lead:]
    length = lead + X.size
    return as_strided(start, (length + -length % line,), (X.itemsize,), writeable=False), lead
