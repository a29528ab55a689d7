"""A stack of datasets fitted on one accelerator."""

import os
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Estimates, Index, Progress, Start
from jaxlogreg.core.sums import Method
from jaxlogreg.kernels import packing
from jaxlogreg.kernels.devices import fit_stack
from jaxlogreg.kernels.packing import Fields
from jaxlogreg.runtime.scope import scope
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.source import Resident
from jaxlogreg.sources.stacked import Stacked

KERNEL_SWITCH = "JAXLOGREG_GPU_KERNEL"
"""Set this environment variable to 1 to use the Pallas sweep on the GPUs that support it."""


def capacity(device: jax.Device) -> int:
    """The numbers in one tile of a batch. A sweep needs room for several copies of them."""
    stats = device.memory_stats()
    return stats["bytes_limit"] // 64 if stats else 2**18


class OnDevice(Resident):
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
        index = _padded(datasets)

        def fetch(values: jax.Array) -> np.ndarray:
            taken = np.asarray(values if len(values) == 1 else values[index])[:count]
            return taken if values.ndim == 3 else np.broadcast_to(taken, (count, values.shape[1]))

        with scope():
            return Stacked(jax.tree.map(fetch, self.rows), 0)

    def without_features(self) -> "OnDevice":
        X = np.empty((self.size, self.rows.y.shape[1], 0))
        return OnDevice(self.rows._replace(X=X, last_column=None), self.device, self.size)

    def fit(self, options: FitOptions, start: Start, rotation: Coordinates | None) -> Progress:
        assert rotation is None
        d = options.intercept + self.width
        rows, kernel = self.rows, self._kernel(options.method, d)
        static = self.size, options.intercept, options.method, options.dtype, kernel
        with scope():
            return DeviceProgress(fit_stack(rows[:5], packing.pack_start(start, d), *static))

    def _kernel(self, method: Method, d: int) -> Any:
        if self.device.platform != "gpu" or os.environ.get(KERNEL_SWITCH) != "1":
            return None
        from jaxlogreg.kernels import mosaic

        supported = len(self.rows.X) == self.size and mosaic.supports(self.device, method, d)
        return mosaic.sweeper if supported else None


class DeviceProgress(Progress):
    """Results that stay on their device. Each field comes to the host when it is first read."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self.replaced: list[tuple[Index, Estimates]] = []
        """Fits that were finished on the host, to be written over each field as it arrives."""

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in self.fields:
            raise AttributeError(name)
        values = np.array(self.fields[name])
        for index, other in self.replaced:
            values[index] = getattr(other, name)
        setattr(self, name, values)
        return values

    @property
    def d(self) -> int:
        return self.fields["coef"].shape[1]

    def take(self, index: Index) -> Progress:  # type: ignore[override]
        index = np.arange(self.size)[index] if isinstance(index, slice) else np.asarray(index)
        fetched = vars(self).keys() & self.fields.keys() - {"status"}  # and so perhaps changed
        if fetched or self.replaced or not len(index):
            return self._on_host().take(index)
        with scope():
            arrays = jax.device_get(_gather(self.fields, _padded(index)))
        taken: Any = {name: np.array(values[: len(index)]) for name, values in arrays.items()}
        return Progress(**taken)

    def _put_arrays(self, index: Index, other: Estimates) -> None:
        self.replaced.append((index, other))
        for name in self.fields.keys() & vars(self).keys():
            getattr(self, name)[index] = getattr(other, name)

    def _on_host(self) -> Progress:
        arrays = {name: getattr(self, name) for name in self.fields}
        return Progress(**arrays, history=self.history, null_space=self.null_space)

    def __reduce__(self) -> Any:
        return self._on_host().__reduce__()


@jax.jit
def _gather(arrays: PyTree, index: jax.Array) -> Any:
    return jax.tree.map(lambda a: a[index], arrays)


def _padded(index: np.ndarray) -> np.ndarray:
    """Repeated to a power of two in length, so that indexing on a device rarely recompiles."""
    return np.resize(index, 1 << (len(index) - 1).bit_length())
