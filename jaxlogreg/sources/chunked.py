"""Datasets larger than memory: every pass is dear, so the first one also keeps a sample."""

import mmap
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from jaxlogreg.model.totals import Totals, totals
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.shapes import BUFFER
from jaxlogreg.sources.streamed import InMemory, Streamed


class Chunked(Streamed):
    """A dataset that `read()` yields in pieces, afresh on each call."""

    cheap_passes = any_thread = False

    def __init__(self, read: Callable[[], Iterable[Rows]], width: int) -> None:
        self.read, self.width = read, width

    def pieces(self) -> Iterator[Rows]:
        return iter(self.read())

    def without_features(self) -> "Chunked":
        return Chunked(lambda: (rows.without_features() for rows in self.read()), 0)

    def totals(self) -> Totals:
        return self._first_pass[0]

    def centre(self) -> np.ndarray:
        return self._first_pass[1].middle_row()

    def thinned(self, rows: int) -> InMemory:
        return InMemory(self._first_pass[1])

    @cached_property
    def _first_pass(self) -> tuple[Totals, Rows]:
        """The totals, and a uniform sample: the rows with the smallest random keys."""
        room = max(2 * BUFFER // (self.width + 3), 1)
        random = np.random.default_rng(0)
        total, threshold, count = Totals(*np.zeros((len(Totals._fields), 1))), 1.0, 0
        kept = []
        for rows in self.chunks():
            total = total.merge(totals(rows.y, rows.weights, rows.offset))
            keys: Any = random.random(rows.y.shape[1])
            chosen = np.flatnonzero(keys <= threshold)
            part = rows.part(chosen)
            weights = np.ones(len(chosen)) if part.weights is None else part.weights[0]
            offset = np.zeros(len(chosen)) if part.offset is None else part.offset[0]
            kept.append(np.column_stack([keys[chosen], part.y[0], weights, offset, part.X[0]]))
            count += len(chosen)
            while count > room:
                threshold /= 2
                kept = [table[table[:, 0] <= threshold] for table in kept]
                count = sum(map(len, kept))
        sample = np.concatenate(kept)[None]
        return total, Rows(sample[..., 4:], sample[..., 1], sample[..., 2], sample[..., 3])


class Mapped(Chunked):
    """A `numpy.memmap`, whose pages are given back once they have been read."""

    any_thread = True

    def __init__(self, rows: Rows, X: np.memmap) -> None:
        super().__init__(self._read, rows.width)
        self.rows = rows
        mapping: Any = X
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        # Only a read-only mapping is sure to lose nothing with its pages.
        self.mapping = mapping if X.mode == "r" and hasattr(mmap, "MADV_DONTNEED") else None

    def _read(self) -> Iterator[Rows]:
        for piece in self.rows.parts(max(8 * BUFFER // (self.width + 2), 1)):
            yield piece
            if self.mapping is not None:
                self.mapping.madvise(mmap.MADV_DONTNEED)
