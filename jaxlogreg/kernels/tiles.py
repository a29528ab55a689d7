"""Whole fits in one compiled call: tile after tile of datasets, each small enough for the cache.

The numbers of tiles and of row blocks are run-time values, so one compilation serves every row
count and batch size that fits the buffers.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.core.records import Progress
from jaxlogreg.core.sums import Block, BlockSums, Method, block_sums
from jaxlogreg.designs.dense import Dense
from jaxlogreg.designs.shared import Shared
from jaxlogreg.kernels import packing
from jaxlogreg.kernels.problem import Problem
from jaxlogreg.model.totals import Totals, totals
from jaxlogreg.runtime.compiling import jit_for_cpu

Added = TypeVar("Added", BlockSums, Totals)

_pick = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)


@partial(jit_for_cpu, static=("method",))
def fit_tiles(
    shared: Float[Array, "blocks shared rows"] | None,
    slots: Float[Array, "slots fits*(own+3) rows"],
    starts: Float[Array, "tiles fits record+2"],
    method: Method,
) -> Float[Array, "tiles fits record"]:
    """Fit each tile from its packed `Start`s, and return their packed `Progress`.

    `starts[0, 0]` ends with the numbers of tiles and of blocks. Tile t begins at slot t × blocks.
    A slot holds one block of rows: all the fits' own columns, then their y, weights and offsets.
    """
    fits, rows = starts.shape[1], slots.shape[2]
    own = slots.shape[1] // fits - 3
    d = own + (0 if shared is None else shared.shape[1])
    tiles, blocks = starts[0, 0, -2:].astype(jnp.int32)

    def fit_tile(tile: Array) -> Array:
        def read(index: Array) -> Block:
            def lines(begin: int, count: int) -> Array:
                corner = tile * blocks + index, jnp.int32(fits * begin), jnp.int32(0)
                return lax.dynamic_slice(
                    slots, corner, (1, fits * count, rows), allow_negative_indices=False
                )[0]

            dense = Dense(lines(0, own).reshape(fits, own, rows))
            design = (
                dense if shared is None else Shared(_pick(shared, index), dense if own else None)
            )
            return Block(design, *(lines(own + k, 1) for k in range(3)))

        def add_up(function: Callable[[Block], Added], zero: Added) -> Added:
            return lax.fori_loop(
                jnp.int32(0), blocks, lambda i, sums: sums.merge(function(read(i))), zero
            )

        def sweep(theta: Array, exact: Array) -> BlockSums:
            zero = BlockSums.of_no_rows(theta)
            return add_up(lambda block: block_sums(method, block, theta, exact), zero)

        no_rows = Totals(*[jnp.zeros(fits)] * len(Totals._fields))
        outcomes = add_up(lambda block: totals(*block[1:]), no_rows)
        start = packing.unpack_start(_pick(starts, tile), d)
        return packing.pack_progress(Problem(start, outcomes, method, slots.dtype).run(sweep))

    if len(starts) == 1:
        return fit_tile(jnp.int32(0))[None]

    def store(tile: Array, results: Array) -> Array:
        return lax.dynamic_update_index_in_dim(
            results, fit_tile(tile), tile, 0, allow_negative_indices=False
        )

    results = jnp.zeros((len(starts), fits, packing.length(Progress, d)))
    return lax.fori_loop(jnp.int32(0), tiles, store, results)
