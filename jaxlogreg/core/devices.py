"""Sweeps over data that already lie on an accelerator, or on several devices."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float

from jaxlogreg.core import routes, windows
from jaxlogreg.core.loop import Sums
from jaxlogreg.core.routes import Method, Partial
from jaxlogreg.core.sweep import Block
from jaxlogreg.core.tiles import Schedule, run_scheduled, unpack
from jaxlogreg.core.windows import RawBlock

ROWS = "rows"
"""The mesh axis along which one dataset's rows are split."""


@partial(jax.jit, static_argnames=("mesh", "rows", "method", "exact"))
def sharded_sums(
    data: RawBlock,
    theta: Array,
    centre: Array | None,
    mesh: Mesh,
    rows: int,
    method: Method,
    exact: bool,
) -> Partial | Array:
    """Each device sweeps its shard in blocks of `rows`; then the sums, and nothing else, are joined."""

    def sweep_shard(shard: RawBlock, theta: Array, centre: Array | None) -> Partial | Array:
        n = len(shard.y)
        size = min(rows, n)

        def read(index: Array) -> RawBlock:
            # The last block starts early enough to be full, and gives the repeated rows no weight.
            first = jnp.minimum(index * size, n - size)
            X, y, weights, offset = (
                None if a is None else lax.dynamic_slice_in_dim(a, first, size) for a in shard
            )
            assert X is not None
            assert y is not None
            fresh = (first + jnp.arange(size) >= index * size).astype(theta.dtype)
            weights = fresh if weights is None else fresh * weights.astype(theta.dtype)
            offset = 0 * fresh if offset is None else offset.astype(theta.dtype)
            return RawBlock(X, y.astype(theta.dtype), weights, offset)

        sums = windows.over_blocks(read, -(-n // size), theta, centre, method, exact)
        if not isinstance(sums, Partial):
            return lax.psum(sums, ROWS)
        return Partial(*lax.psum(sums[:2], ROWS), lax.pmax(sums.reach, ROWS))  # type: ignore[call-arg]

    split, whole = PartitionSpec(ROWS), PartitionSpec()
    # With check_vma off, jax.grad inside a shard adds no psum of its own to the one above.
    return jax.shard_map(
        sweep_shard, mesh=mesh, in_specs=(split, whole, whole), out_specs=whole, check_vma=False
    )(data, theta, centre)


@partial(jax.jit, static_argnames=("method", "kernel"))
def fit_stack(
    X: Float[Array, "#fits n p"],
    outcomes: tuple[Array, Array | None, Array | None],
    last_column: Float[Array, "fits n"] | None,
    centre: Float[Array, "fits columns"] | None,
    start: Float[Array, "start fits"],
    controls: Float[Array, " 5"],
    method: Method,
    kernel: Any = None,
) -> Float[Array, "fits results"]:
    """Fit a whole stack at once, with XLA's sweep or else `kernel(method, block)`'s."""
    dtype, fits = start.dtype, start.shape[1]
    p, first = X.shape[2], int(centre is not None)
    columns = X.astype(dtype).mT
    own = None if last_column is None else last_column.astype(dtype)[:, None]
    if centre is not None:
        columns = jnp.pad(
            columns - centre[: len(X), :p, None], ((0, 0), (first, 0), (0, 0)), constant_values=1
        )
        own = None if own is None else own - centre[:, p:, None]
    y, weights, offset = (
        jnp.full((1, X.shape[1]), default, dtype) if a is None else a.astype(dtype)
        for a, default in zip(outcomes, (0, 1, 0), strict=True)
    )
    if len(X) < fits and method.route == "rowwise":
        block = Block(columns[0], own, y, weights, offset)
    else:
        y, weights, offset = (jnp.broadcast_to(a, (fits, X.shape[1])) for a in (y, weights, offset))
        block = Block(
            None, jnp.broadcast_to(columns, (fits, *columns.shape[1:])), y, weights, offset
        )
    block_sums = kernel(method, block) if kernel else partial(routes.block_sums, method, block)
    _, penalty, total, _, _ = unpack(start)

    def sweep(theta: Array, exact: Array) -> Sums:
        return routes.complete(block_sums(theta, exact), theta, total, penalty)

    return run_scheduled(sweep, start, Schedule(*controls), method).T  # type: ignore[arg-type]
