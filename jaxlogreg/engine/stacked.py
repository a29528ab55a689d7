"""Datasets small enough to be packed into cache-sized tiles and fitted in one compiled call."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.routes import Method
from jaxlogreg.core.tiles import Schedule, fit_tiles
from jaxlogreg.engine.coordinates import Coordinates
from jaxlogreg.engine.rows import Rows
from jaxlogreg.engine.source import Source, Start
from jaxlogreg.engine.workers import scratch

BUFFER = 2**20
"""The numbers that one call works on. A larger dataset is streamed."""

_BLOCK = 2**15  # numbers in a block, so that it and its intermediates stay in the L2 cache
_WORTH_ITS_OWN_SHAPE = 200_000  # rows in a batch, from which tight padding repays a compilation
_MOST_SHARED_COLUMNS = 64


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
        rows = max(32, _power_of_two(2 * n - 1))
    elif n <= 1024 and batch * n >= _WORTH_ITS_OWN_SHAPE:
        rows = n + -n % max(8, _power_of_two(n) // 8)
    else:
        rows = 256 if shared else 64
    fits = min(_power_of_two(_BLOCK * (4 if shared else 1) // (rows * per_row)), 64)
    if shared:
        fits = max(8, min(fits, _power_of_two(BUFFER // (n * per_row))))
    elif batch == 1 or fits * (n + -n % rows) * per_row > BUFFER:
        fits, rows = 1, rows if whole else 512
    blocks = -(-n // rows)
    slots = max(BUFFER // (fits * rows * per_row), 1)
    if blocks > slots:
        slots = _power_of_two(2 * blocks - 1)
    tiles = 1 if batch == 1 else min(slots, 64, max(1, BUFFER // (fits * d * d * 4)))
    return Tiling(fits, rows, slots, tiles, shared)


@cache
def host() -> jax.Device:
    return jax.local_devices(backend="cpu")[0]


class Stacked(Source):
    """Equal-sized datasets in host memory, out of a batch of `batch` that may share a design."""

    def __init__(self, rows: Rows, batch: int, shared: bool = False) -> None:
        self.rows, self.batch, self.shared = rows, batch, shared
        self.size, self.width = len(rows.y), rows.width

    def chunks(self) -> Iterator[Rows]:
        n, most = self.rows.y.shape[1], max(BUFFER // (self.size * (self.width + 1)), 1024)
        return iter([self.rows]) if n <= most else self.rows.parts(most)

    def centre(self) -> np.ndarray:
        return self.rows.middle_row()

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

    def newton(
        self, coordinates: Coordinates, start: Start, schedule: Schedule, method: Method, dtype: Any
    ) -> np.ndarray:
        rows, centre = self.rows, coordinates.centre
        if coordinates.basis is not None:
            rows, centre = coordinates.rotate(rows), None
        n, d = rows.y.shape[1], start.theta.shape[1]
        tiles = tiling(self.batch, n, d, self.shared and coordinates.basis is None, method.firth)
        starts = start.packed(coordinates)
        most = tiles.fits * min(tiles.tiles, tiles.slots // -(-n // tiles.rows))
        if self.size <= most:
            return _call(tiles, rows, centre, starts, schedule, method, dtype)
        parts = (slice(first, first + most) for first in range(0, self.size, most))
        return np.concatenate(
            [
                _call(
                    tiles,
                    rows.take(part),
                    None if centre is None else centre[part],
                    starts[part],
                    schedule,
                    method,
                    dtype,
                )
                for part in parts
            ]
        )


def _call(
    tiling: Tiling,
    rows: Rows,
    centre: np.ndarray | None,
    starts: np.ndarray,
    schedule: Schedule,
    method: Method,
    dtype: Any,
) -> np.ndarray:
    size, n = rows.y.shape
    tiles, blocks = -(-size // tiling.fits), -(-n // tiling.rows)

    def slots(name: str, *shape: int) -> tuple[np.ndarray, np.ndarray]:
        buffer = scratch(name, (tiling.slots, *shape, tiling.rows), dtype)
        return buffer, buffer[: tiles * blocks].reshape(tiles, blocks, *shape, tiling.rows)

    outcomes, view = slots("outcomes", 3, tiling.fits)
    for index, (values, default) in enumerate([(rows.y, 0), (rows.weights, 1), (rows.offset, 0)]):
        _deal(view[:, :, index, :, None], default if values is None else values[..., None], size, n)

    shared = own = None
    first, p = int(centre is not None), rows.X.shape[2]
    if tiling.shared:
        shared = scratch("shared", (tiling.slots, first + p, tiling.rows), dtype)
        view = shared[None, :blocks, None]
        view[..., :first, :] = 1
        _deal(view[..., first:, :], rows.X, 1, n, None if centre is None else centre[:1, :p])
    if not tiling.shared or rows.last_column is not None:
        own, view = slots("own", tiling.fits, 1 if tiling.shared else first + rows.width)
        if not tiling.shared:
            view[..., :first, :] = 1
            X = np.broadcast_to(rows.X, (size, n, p)) if rows.shared else rows.X
            _deal(
                view[..., first : first + p, :],
                X,
                size,
                n,
                None if centre is None else centre[:, :p],
            )
        if rows.last_column is not None:
            _deal(
                view[..., -1:, :],
                rows.last_column[..., None],
                size,
                n,
                None if centre is None else centre[:, p:],
            )

    # Lanes past the last dataset start at NaN, so they stop at once.
    lanes = np.full((tiling.tiles * tiling.fits, starts.shape[1]), np.nan, dtype)
    lanes[:size] = starts
    lanes = lanes.reshape(tiling.tiles, tiling.fits, -1).mT
    controls = np.array((tiles, blocks, *schedule), dtype)
    with jax.enable_x64(True), jax.default_device(host()):
        results = np.asarray(fit_tiles(shared, own, outcomes, lanes, controls, method))
    return results.reshape(-1, results.shape[2])[:size].astype(float)


def _deal(
    out: np.ndarray, values: Any, size: int, n: int, centre: np.ndarray | None = None
) -> None:
    """Write (size, n, k) values, or a constant, less the centre, into (tiles, blocks, fits, k, rows).

    The rest of the last block is zeroed.
    """
    _, _, fits, k, rows = out.shape
    blocks, left = divmod(n, rows)
    if left:
        out[:, blocks, :, :, left:] = 0
    tiles, rest = divmod(size, fits)
    for tile, lanes, datasets in [(slice(tiles), fits, slice(tiles * fits)), (slice(tiles, None), rest, slice(tiles * fits, size))]:
        for block, width, span in [(slice(blocks), rows, slice(blocks * rows)), (slice(blocks, None), left, slice(blocks * rows, n))]:
            part = out[tile, block, :lanes, :, :width]
            if not part.size:
                continue
            if isinstance(values, int):
                part[...] = values
                continue
            part[...] = values[datasets, span].reshape(len(part), lanes, -1, width, k).transpose(0, 2, 1, 4, 3)
            if centre is not None:
                part -= centre[datasets].reshape(len(part), 1, lanes, k, 1)


def _power_of_two(value: int) -> int:
    """The largest power of two not above the value, and at least one."""
    return 1 << max(value, 1).bit_length() - 1
