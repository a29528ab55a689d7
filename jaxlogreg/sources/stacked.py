"""Datasets small enough to be packed into cache-sized tiles and fitted in one compiled call."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Progress, Start
from jaxlogreg.kernels import packing
from jaxlogreg.kernels.tiles import fit_tiles
from jaxlogreg.runtime.scope import scope
from jaxlogreg.runtime.workers import scratch
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.shapes import BUFFER, Tiling, tiling
from jaxlogreg.sources.source import Resident


class Stacked(Resident):
    """Equal-sized datasets in host memory, out of a batch of `batch` that may share a design."""

    stragglers = 1 / 16

    def __init__(self, rows: Rows, batch: int, shared: bool = False) -> None:
        self.rows, self.batch, self.shared = rows, batch, shared
        self.size, self.width = len(rows.y), rows.width

    def chunks(self) -> Iterator[Rows]:
        n, most = self.rows.y.shape[1], max(BUFFER // (self.size * (self.width + 1)), 1024)
        return iter([self.rows]) if n <= most else self.rows.parts(most)

    def without_features(self) -> "Stacked":
        return Stacked(self.rows.without_features(), self.batch)

    def take(self, datasets: np.ndarray) -> "Stacked":
        if len(datasets) == self.size:
            return self
        return Stacked(self.rows.take(datasets), self.batch, self.shared)

    def portions(self, datasets: np.ndarray) -> list[np.ndarray]:
        most = max(BUFFER // (self.rows.y.shape[1] * (self.width + 1)), 1)
        return [datasets[first : first + most] for first in range(0, len(datasets), most)]

    def fit(self, options: FitOptions, start: Start, rotation: Coordinates | None) -> Progress:
        rows = self.rows if rotation is None else rotation.rotate(self.rows)
        intercept = options.intercept and rotation is None
        n, d = rows.y.shape[1], intercept + rows.width
        shared, whole = self.shared and rotation is None, options.method.penalty.needs_all_rows
        tiles = tiling(self.batch, n, d, shared, whole)
        most = tiles.capacity(n)
        if self.size <= most:
            return _pack_and_fit(tiles, rows, intercept, start, options)
        out = Progress.blank(self.size, d)
        for part in (slice(first, first + most) for first in range(0, self.size, most)):
            some = _pack_and_fit(tiles, rows.take(part), intercept, start.take(part), options)
            out.put(part, some)
        return out


def _pack_and_fit(
    tiling: Tiling, rows: Rows, intercept: bool, start: Start, options: FitOptions
) -> Progress:
    """Copy the rows, centred, to where `fit_tiles` reads them, and call it.

    A tile has one lane for each of its fits, and one slot for each block of their rows. A slot has
    each fit's own columns (those not shared with the others), then three: y, weights and offset.
    """
    (size, n), (fits, length), d = rows.y.shape, tiling[:2], intercept + rows.width
    tiles, blocks = -(-size // fits), -(-n // length)
    centre = None
    if intercept:
        centres = np.zeros((size, d))
        centres[:, 1:] = rows.middle_row()
        start, centre = start._replace(centre=centres), centres[:, 1:]
    starts = scratch("starts", (tiling.tiles, fits, packing.length(Start, d) + 2), float)
    lanes = starts.reshape(-1, starts.shape[2])
    packing.pack_start(start, d, lanes[:size])
    if fits > 1:
        lanes[size : tiles * fits] = np.nan  # an idle lane's fit stops at once
    lanes[0, -2:] = tiles, blocks

    shared, last = None, rows.last_column is not None
    own = int(last) if tiling.shared else d
    slots = scratch("slots", (tiling.slots, fits * (own + 3), length), options.dtype)
    used = slots[: tiles * blocks].reshape(tiles, blocks, -1, length)
    used[:, -1, :, n - (blocks - 1) * length :] = 0
    columns = used[:, :, : fits * own].reshape(tiles, blocks, fits, own, length)
    outcomes = used[:, :, fits * own :].reshape(tiles, blocks, 3, fits, length)
    if tiling.shared:
        shared = scratch("shared", (tiling.slots, d - own, length), options.dtype)
        shared[blocks - 1] = 0
        for place, _, span in _regions(1, n, 1, length):
            shift = None if centre is None else centre[:1]
            _write_design(shared[None, :, None][place], rows.X[:, span], shift)
    given = (rows.y, 0), (rows.weights, 1), (rows.offset, 0)
    for place, datasets, span in _regions(size, n, fits, length):
        part, shift = columns[place], None if centre is None else centre[datasets]
        if not tiling.shared:
            X = np.broadcast_to(rows.X, (size, *rows.X.shape[1:])) if rows.shared else rows.X
            _write_design(part[..., : own - last, :], X[datasets, span], shift)
        if rows.last_column is not None:
            shift = None if shift is None else shift[:, -1:]
            _write(part[..., -1:, :], rows.last_column[datasets, span], shift)
        for kind, (values, default) in enumerate(given):
            out = outcomes[:, :, kind, :, None][place].swapaxes(1, 2)
            out[...] = default if values is None else values[datasets, span].reshape(out.shape)

    with scope():
        results = np.asarray(fit_tiles(shared, slots, starts, options.method))
    return packing.unpack_progress(results.reshape(-1, results.shape[2])[:size].copy(), d)


@lru_cache(1024)
def _regions(size: int, n: int, fits: int, rows: int) -> list[tuple[Any, slice, slice]]:
    """Up to four boxes of (tiles, blocks, fits, columns, rows), with their datasets and rows."""

    def runs(count: int, unit: int) -> list[tuple[slice, slice, slice]]:
        full, left = divmod(count, unit)
        whole = slice(full), slice(unit), slice(full * unit)
        rest = slice(full, full + 1), slice(left), slice(full * unit, count)
        return [whole] * bool(full) + [rest] * bool(left)

    return [
        ((tiles, blocks, lanes, slice(None), width), datasets, span)
        for tiles, lanes, datasets in runs(size, fits)
        for blocks, width, span in runs(n, rows)
    ]


def _write_design(out: np.ndarray, X: np.ndarray, centre: np.ndarray | None) -> None:
    if centre is not None:
        out[..., 0, :] = 1
        out, centre = out[..., 1:, :], centre[:, : X.shape[2]]
    _write(out, X, centre)


def _write(out: np.ndarray, values: np.ndarray, centre: np.ndarray | None) -> None:
    tiles, blocks, fits, k, rows = out.shape
    values = values.reshape(tiles, fits, blocks, rows, k).transpose(0, 2, 1, 4, 3)
    if centre is None:
        out[...] = values
    elif out.dtype == centre.dtype:
        out[...] = values  # a plain copy turns rows into columns fastest
        out -= centre.reshape(tiles, 1, fits, k, 1)
    else:
        np.subtract(values, centre.reshape(tiles, 1, fits, k, 1), out=out)  # round only afterwards
