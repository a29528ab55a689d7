"""Sweeps over a window of one large dataset, block by block, wherever its rows lie."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlogreg.core.sums import Block, BlockSums, Method, block_sums
from jaxlogreg.designs.dense import Dense
from jaxlogreg.hints import AnyArray
from jaxlogreg.runtime.compiling import jit_for_cpu
from jaxlogreg.runtime.linalg import matmul


class RawBlock(NamedTuple):
    """Rows as the user gave them: not centred, and without the intercept's column."""

    X: Float[Any, "rows p"]
    y: Float[Any, " rows"]
    weights: Any
    offset: Any
    """Like y, or None."""


def raw_sums(
    method: Method, hessian: bool, raw: RawBlock, theta: Array, centre: Array | None
) -> BlockSums | Array:
    """One block's sums on the columns [1, X − centre], or on X itself if there is no centre.

    Without `hessian` it returns the gradient alone, and centres the sums rather than the rows.
    That is quicker and loses digits, which a start can afford.
    """
    if hessian:
        columns = (raw.X if centre is None else raw.X - centre).astype(theta.dtype).T
        columns = jnp.pad(columns, ((len(theta) - len(columns), 0), (0, 0)), constant_values=1)
        block = Block(Dense(columns[None]), raw.y[None], raw.weights[None], raw.offset[None])
        return block_sums(method, block, theta[:, None])

    X = raw.X.astype(theta.dtype)
    slopes, level = (theta, 0) if centre is None else (theta[1:], theta[0] - centre @ theta[1:])
    z = (X * slopes).sum(1) + (level + raw.offset).astype(theta.dtype)
    slope = raw.weights * method.family.slopes(z, raw.y)
    gradient = matmul(slope, X)
    if centre is None:
        return gradient
    return jnp.append(slope.sum(), gradient - centre * slope.sum()).astype(theta.dtype)


def over_blocks(
    read: Callable[[Array], RawBlock],
    count: Array | int,
    rows: int,
    theta: Array,
    centre: Array | None,
    method: Method,
    hessian: bool,
) -> BlockSums | Array:
    """The sums of `count` rows, where `read(first)` gives `rows` of them.

    The last block starts early enough to be full, and the rows that it repeats get no weight.
    """

    def add(index: Array, sums: BlockSums | Array) -> BlockSums | Array:
        first = jnp.maximum(jnp.minimum(index * rows, count - rows), 0)
        X, y, weights, offset = read(first)
        row = first + jnp.arange(rows, dtype=jnp.int32)
        fresh = ((row >= index * rows) & (row < count)).astype(theta.dtype)
        weights = fresh if weights is None else fresh * weights.astype(theta.dtype)
        offset = jnp.zeros_like(fresh) if offset is None else offset.astype(theta.dtype)
        raw = RawBlock(X, y.astype(theta.dtype), weights, offset)
        return merge(sums, raw_sums(method, hessian, raw, theta, centre))

    zero = BlockSums.of_no_rows(theta[:, None]) if hessian else jnp.zeros_like(theta)
    return lax.fori_loop(jnp.int32(0), jnp.int32(-(-count // rows)), add, zero)


def merge(first: Any, second: "BlockSums | AnyArray") -> Any:
    """Join two results of `raw_sums`."""
    return first.merge(second) if isinstance(second, BlockSums) else first + second


def block_rows(p: int) -> int:
    """The rows in a block that, with its intermediates, stays in the L2 cache."""
    return 2048 if p < 8 else 1024 if p < 16 else 512


def _window_sums(
    values: Float[Array, " flat"] | Float[Array, "p rows"],
    outcomes: Float[Array, "given rows"],
    extent: Int[Array, " 2"],
    theta: Float[Array, " d"],
    centre: Float[Array, " p"] | None,
    method: Method,
    hessian: bool,
) -> BlockSums | Array:
    """Sweep the first `extent[1]` rows of a window in host memory.

    Flat `values` hold rows one after another from position `extent[0]` on, which lets the caller
    pass an aligned view of the user's array. `outcomes` holds y and, if there are any, the weights
    and the offset.
    """
    skip, count = extent
    p = len(theta) - (centre is not None)
    rows, cut = block_rows(p), partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)

    def read(first: Array) -> RawBlock:
        if values.ndim == 1:
            X = cut(values, skip + first * p, rows * p).reshape(rows, p)
        else:
            X = cut(values, first, rows, 1).T
        y, *given = cut(outcomes, first, rows, 1)
        return RawBlock(X, y, *(given or (None, None)))

    return over_blocks(read, count, rows, theta, centre, method, hessian)


_compile = partial(jit_for_cpu, _window_sums, ("method", "hessian"))
window_sums = {
    True: _compile(),
    # Left to XLA's own loops, the logits are formed while the rows stream in from memory.
    False: _compile(xla_cpu_experimental_ynn_fusion_type=""),
}
"""By whether the Hessian is wanted."""
