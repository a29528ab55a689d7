"""A stack of datasets fitted on one accelerator."""

import os
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.options import FitOptions
from jaxlogreg.kernels.devices import fit_stack
from jaxlogreg.kernels.estimates import Progress, Start, padded
from jaxlogreg.model.routes import Method
from jaxlogreg.runtime.scope import scope
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.source import Source
from jaxlogreg.sources.stacked import Stacked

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
        with scope():
            self.rows: Rows = jax.device_put(rows, device)
        self.device, self.size, self.width = device, size, rows.width

    def chunks(self) -> Iterator[Rows]:
        return self.take(np.arange(self.size)).chunks()

    def take(self, datasets: np.ndarray) -> Stacked:
        count = len(datasets)
        index = padded(datasets)

        def fetch(values: jax.Array) -> np.ndarray:
            taken = np.asarray(values if len(values) == 1 else values[index])[:count]
            return taken if values.ndim == 3 else np.broadcast_to(taken, (count, values.shape[1]))

        with scope():
            return Stacked(jax.tree.map(fetch, self.rows), 0)

    def without_features(self) -> "OnDevice":
        X = np.empty((self.size, self.rows.y.shape[1], 0))
        return OnDevice(self.rows._replace(X=X, last_column=None), self.device, self.size)

    def newton(
        self, options: FitOptions, start: Start, rotation: Coordinates | None = None
    ) -> Progress:
        assert rotation is None
        rows, kernel = self.rows, self._kernel(options.method, start.d)
        with scope():
            results = fit_stack(
                rows.X,
                rows[1:4],
                rows.last_column,
                start.data,
                self.size,
                options.intercept,
                options.method,
                options.dtype,
                kernel,
            )
        return Progress(results, start.d)

    def _kernel(self, method: Method, d: int) -> Any:
        if self.device.platform != "gpu" or os.environ.get(KERNEL_SWITCH) != "1":
            return None
        from jaxlogreg.kernels import mosaic

        supported = len(self.rows.X) == self.size and mosaic.supports(self.device, method, d)
        return mosaic.sweeper if supported else None
