"""One large dataset under Firth's penalty, whose sweep needs all rows at once."""

import jax
import numpy as np

from jaxlogreg.designs.sweep import Block
from jaxlogreg.model.routes import BlockSums, Method, block_sums
from jaxlogreg.runtime.scope import fetch, scope
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.streamed import InMemory

_block_sums = jax.jit(block_sums, static_argnums=0)


class Whole(InMemory):
    """Rows already in the loop's coordinates. Each sweep is a call, so Ctrl-C can come between."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        offset = np.zeros(rows.y.shape) if rows.offset is None else rows.offset
        arrays = (np.asarray(a, float) for a in (rows.X.mT, rows.y, rows.weights, offset))
        with scope():
            self.block = Block(None, *jax.device_put(list(arrays)))

    def sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, exact: bool
    ) -> BlockSums:
        with scope():
            return jax.tree.map(fetch, _block_sums(method, self.block, theta[:, None]))
