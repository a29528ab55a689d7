"""Sweeps over data that already lie on an accelerator, or on several devices."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float

from jaxlogreg.core.records import Progress, layouts
from jaxlogreg.core.sums import Block, BlockSums, Method, block_sums
from jaxlogreg.designs.dense import Dense
from jaxlogreg.designs.shared import Shared
from jaxlogreg.kernels import packing, windows
from jaxlogreg.kernels.packing import Fields
from jaxlogreg.kernels.problem import Problem
from jaxlogreg.kernels.windows import RawBlock
from jaxlogreg.model.totals import totals

ROWS = "rows"
"""The mesh axis along which one dataset's rows are split."""


@partial(jax.jit, static_argnames=("mesh", "rows", "method", "hessian"))
def sharded_sums(
    data: RawBlock,
    theta: Array,
    centre: Array | None,
    mesh: Mesh,
    rows: int,
    method: Method,
    hessian: bool,
) -> BlockSums | Array:
    """Each device sweeps its shard in blocks of `rows`; then only the sums are joined."""

    def sweep_shard(shard: RawBlock, theta: Array, centre: Array | None) -> BlockSums | Array:
        n = len(shard.y)
        size = min(rows, n)

        def read(first: Array) -> RawBlock:
            return jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, first, size), shard)

        sums = windows.over_blocks(read, n, size, theta, centre, method, hessian)
        if not isinstance(sums, BlockSums):
            return lax.psum(sums, ROWS)
        return BlockSums(*lax.psum(sums[:2], ROWS), lax.pmax(sums.column_bounds, ROWS))  # type: ignore[call-arg]

    split, whole = PartitionSpec(ROWS), PartitionSpec()
    # With check_vma off, jax.grad inside a shard adds no psum of its own to the one above.
    return jax.shard_map(
        sweep_shard, mesh=mesh, in_specs=(split, whole, whole), out_specs=whole, check_vma=False
    )(data, theta, centre)


@partial(jax.jit, static_argnames=("fits", "intercept", "method", "dtype", "kernel"))
def fit_stack(
    rows: tuple[Any, ...],
    starts: Float[Array, "#fits record"],
    fits: int,
    intercept: bool,
    method: Method,
    dtype: jnp.dtype,
    kernel: Any = None,
) -> Fields:
    """Fit a whole stack at once, with XLA's sweep or else with `kernel(method, block)`.

    `rows` holds X, y, the weights, the offset and the last column, as `Rows` has them.
    """
    X, *outcomes, last_column = rows
    n, parts = X.shape[1], [X.mT] if last_column is None else [X.mT, last_column[:, None]]
    parts = [part.astype(float) for part in parts]
    centres = [part[..., n // 2, None] * intercept for part in parts]
    columns, *own = (
        (part - centre).astype(dtype) for part, centre in zip(parts, centres, strict=True)
    )
    columns = jnp.pad(columns, ((0, 0), (int(intercept), 0), (0, 0)), constant_values=1)
    given = [
        jnp.full((1, n), default, dtype) if a is None else a.astype(dtype)
        for a, default in zip(outcomes, (0, 1, 0), strict=True)
    ]

    def each(values: Array) -> Array:
        return jnp.broadcast_to(values, (fits, *values.shape[1:]))

    if len(X) < fits and method.route == "rowwise":
        block = Block(Shared(columns[0], Dense(own[0]) if own else None), *given)
    else:
        block = Block(Dense(jnp.concatenate([each(columns), *own], 1)), *map(each, given))
    no_shift = jnp.zeros((fits, int(intercept)))
    centre = jnp.concatenate([no_shift, *(each(c[..., 0]) for c in centres)], 1)
    start = packing.unpack_start(starts, centre.shape[1])._replace(centre=centre.T)
    problem = Problem(start, jax.tree.map(each, totals(*outcomes)), method, dtype)
    fields = problem.run(kernel(method, block) if kernel else partial(block_sums, method, block))
    return {
        name: jnp.moveaxis(fields[name], -1, 0).astype(layout.dtype)
        for name, layout in layouts(Progress).items()
    }
