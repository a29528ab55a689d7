"""Datasets small enough to be packed into cache-sized tiles and fitted in one compiled call."""

from collections.abc import Iterator

import numpy as np

from jaxlogreg.core.options import FitOptions
from jaxlogreg.kernels.estimates import Progress, Start
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.packing import pack_and_fit
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.shapes import BUFFER, tiling, too_slow_for_a_tile
from jaxlogreg.sources.source import Source
from jaxlogreg.sources.whole import Whole


class Stacked(Source):
    """Equal-sized datasets in host memory, out of a batch of `batch` that may share a design."""

    def __init__(self, rows: Rows, batch: int, shared: bool = False) -> None:
        self.rows, self.batch, self.shared = rows, batch, shared
        self.size, self.width = len(rows.y), rows.width

    def chunks(self) -> Iterator[Rows]:
        n, most = self.rows.y.shape[1], max(BUFFER // (self.size * (self.width + 1)), 1024)
        return iter([self.rows]) if n <= most else self.rows.parts(most)

    def without_features(self) -> "Stacked":
        return Stacked(self.rows.without_features(), self.batch)

    def take(self, datasets: np.ndarray) -> "Stacked":
        return (
            self
            if len(datasets) == self.size
            else Stacked(self.rows.take(datasets), self.batch, self.shared)
        )

    def portions(self, datasets: np.ndarray) -> list[np.ndarray]:
        most = max(BUFFER // (self.rows.y.shape[1] * (self.width + 1)), 1)
        return [datasets[first : first + most] for first in range(0, len(datasets), most)]

    def newton(
        self, options: FitOptions, start: Start, rotation: Coordinates | None = None
    ) -> Progress:
        rows = self.rows if rotation is None else rotation.rotate(self.rows)
        intercept, n = options.intercept and rotation is None, rows.y.shape[1]
        if too_slow_for_a_tile(n, start.d, options.method):
            rotated = options._replace(intercept=False)
            each = (
                Whole(rows.take(fit)).newton(rotated, start.take(fit)).data
                for fit in map(slice, range(self.size), range(1, self.size + 1))
            )
            return Progress(np.concatenate(list(each)), start.d)
        tiles = tiling(
            self.batch, n, start.d, self.shared and rotation is None, options.method.firth
        )
        most = tiles.capacity(n)
        if self.size <= most:
            return Progress(pack_and_fit(tiles, rows, intercept, start, options), start.d)
        start = Start(np.broadcast_to(start.data, (self.size, start.data.shape[1])), start.d)
        parts = (slice(first, first + most) for first in range(0, self.size, most))
        results = [
            pack_and_fit(tiles, rows.take(part), intercept, start.take(part), options)
            for part in parts
        ]
        return Progress(np.concatenate(results), start.d)
