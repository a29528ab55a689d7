"""A stack of datasets fitted on one accelerator."""

import os
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.devices import fit_stack
from jaxlogreg.core.routes import Method
from jaxlogreg.core.tiles import Schedule
from jaxlogreg.engine.coordinates import Coordinates
from jaxlogreg.engine.rows import Rows, Totals
from jaxlogreg.engine.sharded import device_totals
from jaxlogreg.engine.source import Source, Start
from jaxlogreg.engine.stacked import Stacked

KERNEL_SWITCH = "JAXLOGREG_GPU_KERNEL"
"""Set this environment variable to 1 to use the Pallas sweep on the GPUs that support it."""


def capacity(device: jax.Device) -> int:
    """The numbers in one tile of a batch. A sweep needs room for several copies of them."""
    stats = device.memory_stats()
    return stats["bytes_limit"] // 64 if stats else 2**18


class OnDevice(Source):
    """The first run is the device's. The few fits that it leaves open move to the host."""

    stragglers = 1 / 1024

    def __init__(self, rows: Rows, device: jax.Device, size: int) -> None:
        """What the datasets share should have one row, not be broadcast."""
        with jax.enable_x64(True):
            self.rows: Rows = jax.device_put(rows, device)
        self.device, self.size, self.width = device, size, rows.width

    def chunks(self) -> Iterator[Rows]:
        return self.take(np.arange(self.size)).chunks()

    def take(self, datasets: np.ndarray) -> Stacked:
        count = len(datasets)
        padded = np.resize(datasets, 1 << (count - 1).bit_length())  # few shapes to compile

        def fetch(values: jax.Array) -> np.ndarray:
            taken = np.asarray(values if len(values) == 1 else values[padded])[:count]
            return taken if values.ndim == 3 else np.broadcast_to(taken, (count, values.shape[1]))

        with jax.enable_x64(True):
            return Stacked(jax.tree.map(fetch, self.rows), 0)

    def centre(self) -> np.ndarray:
        with jax.enable_x64(True):
            middle = jax.device_get(self.rows.part(slice(n := self.rows.y.shape[1] // 2, n + 1)))
        return middle._replace(y=np.empty((self.size, 1))).middle_row()

    def totals(self) -> Totals:
        with jax.enable_x64(True):
            each = device_totals(self.rows.y, self.rows.weights, self.rows.offset)
        return Totals(*(np.broadcast_to(np.asarray(a), self.size) for a in each))

    def bare(self) -> "OnDevice":
        X = np.empty((self.size, self.rows.y.shape[1], 0))
        return OnDevice(self.rows._replace(X=X, last_column=None), self.device, self.size)

    def newton(
        self, coordinates: Coordinates, start: Start, schedule: Schedule, method: Method, dtype: Any
    ) -> np.ndarray:
        rows = self.rows
        centre = None if coordinates.centre is None else coordinates.centre.astype(dtype)
        with jax.enable_x64(True):
            results = fit_stack(
                rows.X,
                (rows.y, rows.weights, rows.offset),
                rows.last_column,
                centre,
                start.packed(coordinates).T.astype(dtype),
                np.array(schedule, dtype),
                method,
                self._kernel(method, start.theta.shape[1]),
            )
        return np.array(results, float)

    def _kernel(self, method: Method, d: int) -> Any:
        if self.device.platform != "gpu" or os.environ.get(KERNEL_SWITCH) != "1":
            return None
        from jaxlogreg.core import mosaic

        supported = len(self.rows.X) == self.size and mosaic.supports(self.device, method, d)
        return mosaic.sweeper if supported else None
