"""Copies datasets into the tiles that `core.tiles` reads, and calls it."""

from functools import lru_cache
from typing import Any

import numpy as np

from jaxlogreg.core.options import FitOptions
from jaxlogreg.kernels.estimates import Start
from jaxlogreg.kernels.tiles import fit_tiles
from jaxlogreg.runtime.scope import scope
from jaxlogreg.runtime.workers import scratch
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.shapes import Tiling


def pack_and_fit(
    tiling: Tiling, rows: Rows, intercept: bool, start: Start, options: FitOptions
) -> np.ndarray:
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
    slots = scratch("slots", (tiling.slots, fits * (own + 3), length), options.dtype)
    used = slots[: tiles * blocks].reshape(tiles, blocks, -1, length)
    used[:, -1, :, n - (blocks - 1) * length :] = 0
    columns = used[:, :, : fits * own].reshape(tiles, blocks, fits, own, length)
    outcomes = used[:, :, fits * own :].reshape(tiles, blocks, 3, fits, length)
    if tiling.shared:
        shared = scratch("shared", (tiling.slots, d - own, length), options.dtype)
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
            X = np.broadcast_to(rows.X, (size, *rows.X.shape[1:])) if rows.shared else rows.X
            _write_design(part[..., : own - last, :], X[datasets, span], shift)
        if rows.last_column is not None:
            shift = None if shift is None else shift[:, -1:]
            _write(part[..., -1:, :], rows.last_column[datasets, span], shift)
        part = outcomes[place[0], place[1], :, place[2], place[4]].transpose(2, 0, 3, 1, 4)
        for out, values, default in zip(part, rows[1:4], (0, 1, 0), strict=True):
            out[...] = default if values is None else values[datasets, span].reshape(out.shape)

    with scope():
        results = np.asarray(fit_tiles(shared, slots, starts, options.method))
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
