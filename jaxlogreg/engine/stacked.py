"""Datasets small enough to be packed into cache-sized tiles and fitted in one compiled call."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.routes import Method
from jaxlogreg.core.tiles import fit_tiles
from jaxlogreg.engine.coordinates import Coordinates
from jaxlogreg.engine.plan import Plan
from jaxlogreg.engine.rows import Rows
from jaxlogreg.engine.scope import scope
from jaxlogreg.engine.source import Source
from jaxlogreg.engine.tables import Progress, Start
from jaxlogreg.engine.workers import CORES, scratch

BUFFER = 2**20
"""The numbers that one call works on. A larger dataset is streamed."""

_BLOCK = 2**15  # numbers in a block, so that it and its intermediates stay in the L2 cache
_WORTH_ITS_OWN_SHAPE = 200_000  # rows in a batch, from which tight padding repays a compilation
_MOST_SHARED_COLUMNS = 128
_FEW = 128  # fits in a batch that gets narrow tiles, since idle lanes would be most of its time


class Tiling(NamedTuple):
    """The shapes of a compiled call. Each distinct tiling costs a compilation."""

    fits: int
    rows: int
    slots: int
    tiles: int
    shared: bool


def shares_design(rows: Rows, method: Method) -> bool:
    """Whether the sweep for a shared design serves these rows."""
    few = rows.width <= _MOST_SHARED_COLUMNS and rows.X.size <= 4 * BUFFER
    return rows.shared and few and method.route == "rowwise" and not method.firth


@lru_cache(1024)
def tiling(batch: int, n: int, d: int, shared: bool, whole: bool) -> Tiling:
    """Tiles for a batch of n × d datasets. `batch` is zero if their row counts differ.

    A `whole` dataset is never split into blocks.
    """
    per_row = 4 if shared else d + 3
    if whole:
        rows = n + -n % max(32, _power_of_two(n) // (4 if n > 4096 else 1))
    elif n <= 1024 and batch * n >= _WORTH_ITS_OWN_SHAPE:
        rows = n + -n % max(8, _power_of_two(n) // 8)
    else:
        rows = 64
    fits = min(
        _power_of_two(_BLOCK // (rows * per_row)), 32 if not batch else 8 if batch <= _FEW else 64
    )
    if shared:
        fits, rows = 64, min(n + -n % 64, 256 if d <= 32 else 128)
        fits = max(8, min(fits, _power_of_two(BUFFER // n), _power_of_two(2 * batch // CORES)))
    elif batch == 1 or fits * (n + -n % rows) * per_row > BUFFER:
        fits, rows = 1, rows if whole else 256 if n <= 4096 else 1024
    blocks = -(-n // rows)
    slots = max(BUFFER // (fits * rows * per_row), 1)
    if blocks > slots:
        slots = _power_of_two(2 * blocks - 1)
    tiles = (
        1
        if batch == 1
        else min(slots, 16 if 0 < batch <= _FEW else 64, max(1, BUFFER // (fits * d * d * 4)))
    )
    return Tiling(fits, rows, slots, tiles, shared)


class Stacked(Source):
    """Equal-sized datasets in host memory, out of a batch of `batch` that may share a design."""

    def __init__(self, rows: Rows, batch: int, shared: bool = False) -> None:
        self.rows, self.batch, self.shared = rows, batch, shared
        self.size, self.width = len(rows.y), rows.width

    def chunks(self) -> Iterator[Rows]:
        n, most = self.rows.y.shape[1], max(BUFFER // (self.size * (self.width + 1)), 1024)
        return iter([self.rows]) if n <= most else self.rows.parts(most)

    def bare(self) -> "Stacked":
        return Stacked(self.rows.bare(), self.batch)

    def take(self, datasets: np.ndarray) -> "Stacked":
        return (
            self
            if len(datasets) == self.size
            else Stacked(self.rows.take(datasets), self.batch, self.shared)
        )

    def portions(self, datasets: np.ndarray) -> list[np.ndarray]:
        most = max(BUFFER // (self.rows.y.shape[1] * (self.width + 1)), 1)
        return [datasets[first : first + most] for first in range(0, len(datasets), most)]

    def newton(self, plan: Plan, start: Start, rotation: Coordinates | None = None) -> Progress:
        rows = self.rows if rotation is None else rotation.rotate(self.rows)
        intercept, n = plan.intercept and rotation is None, rows.y.shape[1]
        tiles = tiling(self.batch, n, start.d, self.shared and rotation is None, plan.method.firth)
        most = tiles.fits * min(tiles.tiles, tiles.slots // -(-n // tiles.rows))
        if self.size <= most:
            return Progress(_call(tiles, rows, intercept, start, plan), start.d)
        parts = (slice(first, first + most) for first in range(0, self.size, most))
        results = [
            _call(tiles, rows.take(part), intercept, start.take(part), plan) for part in parts
        ]
        return Progress(np.concatenate(results), start.d)


def _call(tiling: Tiling, rows: Rows, intercept: bool, start: Start, plan: Plan) -> np.ndarray:
    """Pack the rows as `fit_tiles` reads them, centred, and call it."""
    (size, n), (fits, length), d = rows.y.shape, tiling[:2], start.d
    tiles, blocks = -(-size // fits), -(-n // length)
    starts = scratch("starts", (tiling.tiles, fits, start.data.shape[1]), float)
    lanes = Start(starts.reshape(-1, starts.shape[2]), d)
    lanes.data[:size] = start.data
    if fits > 1:
        lanes.data[size : tiles * fits] = np.nan  # such a fit stops at once
    lanes.tiles[0], lanes.blocks[0] = tiles, blocks
    centre = None
    if intercept:
        centre = lanes.centre[:size, 1:]
        centre[:] = rows.middle_row()

    shared, last = None, rows.last_column is not None
    own = int(last) if tiling.shared else d
    slots = scratch("slots", (tiling.slots, fits * (own + 3), length), plan.dtype)
    used = slots[: tiles * blocks].reshape(tiles, blocks, -1, length)
    used[:, -1, :, n - (blocks - 1) * length :] = 0
    columns = used[:, :, : fits * own].reshape(tiles, blocks, fits, own, length)
    outcomes = used[:, :, fits * own :].reshape(tiles, blocks, 3, fits, length)
    if tiling.shared:
        shared = scratch("shared", (tiling.slots, d - own, length), plan.dtype)
        shared[blocks - 1] = 0
        for place, _, span in _regions(1, n, 1, length):
            _write_design(
                shared[None, :, None][place],
                rows.X[:, span],
                None if centre is None else centre[:1],
            )
    for place, datasets, span in _regions(size, n, fits, length):
        part, shift = columns[place], None if centre is None else centre[datasets]
        if not tiling.shared:
            X = (
                rows.X[datasets, span]
                if len(rows.X) == size
                else rows.X[[0] * len(rows.y[datasets]), span]
            )
            _write_design(part[..., : own - last, :], X, shift)
        if rows.last_column is not None:
            _write(
                part[..., -1:, :],
                rows.last_column[datasets, span],
                None if shift is None else shift[:, -1:],
            )
        part = outcomes[place[0], place[1], :, place[2], place[4]].transpose(2, 0, 3, 1, 4)
        for target, values, default in zip(part, rows[1:4], (0, 1, 0), strict=True):
            target[...] = (
                default if values is None else values[datasets, span].reshape(target.shape)
            )

    with scope():
        results = np.asarray(fit_tiles(shared, slots, starts, plan.method))
    return results.reshape(-1, results.shape[2])[:size].copy()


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


def _power_of_two(value: int) -> int:
    """The largest power of two not above the value, and at least one."""
    return 1 << max(value, 1).bit_length() - 1
