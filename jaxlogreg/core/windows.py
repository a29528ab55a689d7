"""Sweeps over a window of one large dataset, block by block, wherever its rows lie."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlogreg.core import routes, sweep
from jaxlogreg.core.routes import Method, Partial
from jaxlogreg.core.sweep import Block
from jaxlogreg.core.tiles import CPU_OPTIONS


class RawBlock(NamedTuple):
    """Rows as the user gave them: not centred, and without the intercept's column."""

    X: Float[Array, "rows p"]
    y: Float[Array, " rows"]
    weights: Float[Array, " rows"]
    offset: Float[Array, " rows"]


def raw_sums(
    method: Method, exact: bool, raw: RawBlock, theta: Array, centre: Array | None
) -> Partial | Array:
    """One block's sums on the columns [1, X − centre], or on X itself if there is no centre.

    When not `exact` it returns the gradient alone, and centres the sums rather than the rows.
    That is quicker and loses digits, which a start can afford.
    """
    if exact:
        columns = (raw.X if centre is None else raw.X - centre).astype(theta.dtype).T
        columns = jnp.pad(columns, ((len(theta) - len(columns), 0), (0, 0)), constant_values=1)
        block = Block(None, columns[None], raw.y[None], raw.weights[None], raw.offset[None])
        return routes.block_sums(method, block, theta[:, None])

    def total_loss(theta: Array) -> Array:
        slopes, level = (theta, 0) if centre is None else (theta[1:], theta[0] - centre @ theta[1:])
        z = jnp.matmul(raw.X.astype(theta.dtype), slopes, precision="highest")
        z += (level + raw.offset).astype(theta.dtype)
        return (raw.weights * sweep.over_rows(method.loss, z, raw.y)).sum()

    return jax.grad(total_loss)(theta)


def over_blocks(
    read: Callable[[Array], RawBlock],
    blocks: Array | int,
    theta: Array,
    centre: Array | None,
    method: Method,
    exact: bool,
) -> Partial | Array:
    """The sums of `read(0)` to `read(blocks − 1)`."""

    def add(index: Array, sums: Partial | Array) -> Partial | Array:
        return merge(sums, raw_sums(method, exact, read(index), theta, centre))

    zero = routes.nothing(theta[:, None]) if exact else jnp.zeros_like(theta)
    return lax.fori_loop(jnp.int32(0), jnp.int32(blocks), add, zero)


def merge(first: Any, second: Any) -> Any:
    """Join two results of `raw_sums`."""
    return first.merge(second) if isinstance(first, Partial) else first + second


@partial(jax.jit, static_argnames=("method", "exact"), compiler_options=CPU_OPTIONS)
def window_sums(
    values: Float[Array, " flat"] | Float[Array, "blocks p rows"],
    outcomes: Float[Array, "given blocks rows"],
    extent: Int[Array, " 2"],
    theta: Float[Array, " d"],
    centre: Float[Array, " p"] | None,
    method: Method,
    exact: bool,
) -> Partial | Array:
    """Sweep the first `extent[1]` rows of a window in host memory.

    Flat `values` hold rows one after another from position `extent[0]` on, which lets the caller
    pass an aligned view of the user's array. `outcomes` holds y and, if there are any, the weights
    and the offset.
    """
    skip, count = extent
    rows = outcomes.shape[-1]
    p = len(theta) - (centre is not None)

    def read(index: Array) -> RawBlock:
        if values.ndim == 1:
            X = lax.dynamic_slice_in_dim(values, skip + index * rows * p, rows * p).reshape(rows, p)
        else:
            X = values[index].T
        y, *given = outcomes[:, index]
        present = (index * rows + jnp.arange(rows, dtype=jnp.int32) < count).astype(y.dtype)
        return RawBlock(X, y, *(given or (present, jnp.zeros_like(y))))

    return over_blocks(read, -(-count // rows), theta, centre, method, exact)
