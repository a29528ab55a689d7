"""Whole fits in one compiled call: tile after tile of datasets, each small enough for the cache.

The numbers of tiles and of row blocks are run-time values, so one compilation serves every row
count and batch size that fits the buffers.
"""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.designs.sweep import Block
from jaxlogreg.kernels import records
from jaxlogreg.kernels.problem import Problem
from jaxlogreg.model import routes
from jaxlogreg.model.routes import BlockSums, Method
from jaxlogreg.model.totals import Totals, totals
from jaxlogreg.runtime.compiling import jit_for_cpu

_pick = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)


@partial(jit_for_cpu, static=("method",))
def fit_tiles(
    shared: Float[Array, "blocks shared rows"] | None,
    slots: Float[Array, "slots fits*(own+3) rows"],
    starts: Float[Array, "tiles fits record"],
    method: Method,
) -> Float[Array, "tiles fits record"]:
    """Fit the tiles that the first start record counts. Tile t begins at slot t × blocks.

    A slot holds one block of rows: all the fits' own columns, then their y, weights and offsets.
    """
    fits, rows = starts.shape[1], slots.shape[2]
    own = slots.shape[1] // fits - 3
    d = own + (0 if shared is None else shared.shape[1])
    first = records.unpack(records.START, d, starts[0, :1].T)
    tiles, blocks = (first[name][0].astype(jnp.int32) for name in ("tiles", "blocks"))

    def fit_tile(tile: Array) -> Array:
        def read(index: Array) -> Block:
            def lines(begin: int, count: int) -> Array:
                corner = tile * blocks + index, jnp.int32(fits * begin), jnp.int32(0)
                return lax.dynamic_slice(
                    slots, corner, (1, fits * count, rows), allow_negative_indices=False
                )[0]

            return Block(
                None if shared is None else _pick(shared, index),
                lines(0, own).reshape(fits, own, rows) if own else None,
                *(lines(own + k, 1) for k in range(3)),
            )

        def add_up(function: Any, zero: Any) -> Any:
            return lax.fori_loop(
                jnp.int32(0), blocks, lambda i, sums: sums.merge(function(read(i))), zero
            )

        def sweep(theta: Array, exact: Array) -> BlockSums:
            return add_up(
                lambda block: routes.block_sums(method, block, theta, exact), routes.nothing(theta)
            )

        outcomes = add_up(
            lambda block: totals(*block[2:]), Totals(*[jnp.zeros(fits)] * len(Totals._fields))
        )
        start = records.unpack(records.START, d, _pick(starts, tile).T)
        return Problem(start, outcomes, method, slots.dtype).run(sweep)

    if len(starts) == 1:
        return fit_tile(jnp.int32(0))[None]

    def store(tile: Array, results: Array) -> Array:
        return lax.dynamic_update_index_in_dim(
            results, fit_tile(tile), tile, 0, allow_negative_indices=False
        )

    results = jnp.zeros((len(starts), fits, records.layout(records.PROGRESS, d)[1]))
    return lax.fori_loop(jnp.int32(0), tiles, store, results)
