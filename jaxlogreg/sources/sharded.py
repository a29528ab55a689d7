"""One dataset on an accelerator, or with its rows split among several devices."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxlogreg.core.sums import Method
from jaxlogreg.hints import AnyArray
from jaxlogreg.kernels.devices import ROWS, sharded_sums
from jaxlogreg.kernels.windows import RawBlock
from jaxlogreg.model.totals import Totals, totals
from jaxlogreg.runtime.scope import scope
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.shapes import BUFFER, FEWEST_THINNED
from jaxlogreg.sources.streamed import Streamed

_totals = jax.jit(totals)


class Sharded(Streamed):
    """Sweeps run where the rows lie. Only a degenerate fit reads them back, a piece at a time."""

    def __init__(self, data: RawBlock, mesh: Mesh) -> None:
        self.data, self.mesh, self.width = data, mesh, data.X.shape[1]

    @classmethod
    def of(
        cls,
        X: AnyArray,
        y: AnyArray,
        weights: "AnyArray | None",
        offset: "AnyArray | None",
        devices: list[jax.Device],
    ) -> "Sharded":
        """Arrays already split by rows over these devices are not moved."""
        mesh = Mesh(np.array(devices), (ROWS,))
        sharding = NamedSharding(mesh, PartitionSpec(ROWS))
        padding = -len(y) % len(devices)
        if padding and weights is None:
            weights = np.ones(len(y), bool)

        def place(values: AnyArray) -> jax.Array:
            if isinstance(values, jax.Array) and not padding:
                return jax.device_put(values, sharding)
            values = np.asarray(values)

            def shard(index: tuple[slice, ...] | None) -> np.ndarray:
                assert index is not None
                rows = range(len(values) + padding)[index[0]]
                part = np.asarray(values[index[0]])
                if missing := len(rows) - len(part):
                    return np.concatenate([part, np.zeros((missing, *part.shape[1:]), part.dtype)])
                return part

            shape = len(values) + padding, *values.shape[1:]
            return jax.make_array_from_callback(shape, sharding, shard)

        with scope():
            return cls(jax.tree.map(place, RawBlock(X, y, weights, offset)), mesh)

    def pieces(self) -> Iterator[Rows]:
        size = max(BUFFER // (self.width + 1), 1)
        for shard in self._shards():
            for first in range(0, len(shard.y), size):
                with scope():
                    piece = jax.tree.map(
                        lambda a, first=first: np.asarray(a[first : first + size])[None], shard
                    )
                yield Rows(*piece)

    def _shards(self) -> Iterator[RawBlock]:
        for index in range(len(self.data.X.addressable_shards)):
            yield jax.tree.map(lambda a, index=index: a.addressable_data(index), self.data)

    def centre(self) -> np.ndarray:
        X = next(self._shards()).X
        with scope():
            return np.array(X[len(X) // 2], float)[None]

    def totals(self) -> Totals:
        with scope():
            each = [_totals(*shard[1:]) for shard in self._shards()]
        return Totals(*np.sum(jax.device_get(each), axis=0)[:, None])

    def without_features(self) -> "Sharded":
        with scope():
            nothing = jnp.zeros((len(self.data.y), 0), device=self.data.X.sharding)
        return Sharded(self.data._replace(X=nothing), self.mesh)

    def thinned(self, rows: int) -> "Sharded | None":
        stride = len(self.data.y) // rows | 1
        if self.mesh.size > 1 or stride < FEWEST_THINNED:
            return None
        with scope():
            return Sharded(jax.tree.map(lambda a: a[::stride], self.data), self.mesh)

    def local_sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, hessian: bool
    ) -> Any:
        if coordinates.basis is not None:
            return super().local_sums(coordinates, theta, method, hessian)
        centre = None if coordinates.centre is None else coordinates.centre[0]
        rows = 1024 if self.mesh.devices[0].platform == "cpu" else 2**26 // (self.width + 1)
        with scope():
            sums = sharded_sums(self.data, theta, centre, self.mesh, rows, method, hessian)
        return jax.device_get(sums)
