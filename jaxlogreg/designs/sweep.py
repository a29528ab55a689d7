"""Sums over a block of rows: autodiff of the row loss, and the chain rule through the design."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxlogreg.objective import Loss

_einsum = partial(jnp.einsum, precision="highest")

# Up to this many columns, one fused sum beats a matrix-vector product.
_MOST_UNROLLED = 8


class Block(NamedTuple):
    """Some rows of several fits, stored by column. The shared columns' coefficients come first."""

    shared: Float[Array, "shared rows"] | None
    own: Float[Array, "fits own rows"] | None
    y: Float[Array, "#fits rows"]
    weights: Float[Array, "#fits rows"]
    offset: Float[Array, "#fits rows"]


def over_rows(function: Callable, z: Array, y: Array) -> Any:
    """Apply a function of one row's (z, y) to all rows."""
    for _ in z.shape:
        function = jax.vmap(function)
    return function(z, jnp.broadcast_to(y, z.shape))


def slope_and_curvature(loss: Loss, z: Array, y: Array) -> tuple[Array, Array]:
    """∂ℓ/∂z and ∂²ℓ/∂z² for every row."""
    return over_rows(jax.value_and_grad(jax.grad(loss)), z, y)


def counted(block: Block, values: Array) -> Array:
    """Zero on padding and other rows of no weight, where a user's loss need not be defined."""
    return jnp.where(block.weights > 0, values, 0)


def logits(block: Block, theta: Float[Array, "d fits"]) -> Float[Array, "fits rows"]:
    z, split = block.offset, 0
    if block.shared is not None:
        split = len(block.shared)
        z = z + _einsum("jf,jr->fr", theta[:split], block.shared)
    if block.own is None:
        return z
    if block.own.shape[1] <= _MOST_UNROLLED:
        return sum((block.own[:, j] * t[:, None] for j, t in enumerate(theta[split:])), z)
    return z + _einsum("fj,fjr->fr", theta[split:].T, block.own)


def total_loss(loss: Loss, block: Block, z: Array) -> Float[Array, " fits"]:
    losses = counted(block, over_rows(loss, z, block.y))
    return _einsum("fr,fr->f", jnp.broadcast_to(block.weights, z.shape), losses)


def gradient(block: Block, slope: Float[Array, "fits rows"]) -> Float[Array, "fits d"]:
    """Xᵀ slope."""
    parts = []
    if block.shared is not None:
        parts.append(_einsum("fr,jr->fj", slope, block.shared))
    if block.own is not None:
        parts.append((block.own * slope[:, None]).sum(2))
    return jnp.concatenate(parts, axis=1)


def hessian_and_gradient(
    block: Block, slope: Array, curvature: Array
) -> Float[Array, "fits d+1 d"]:
    """Xᵀ diag(curvature) X, with Xᵀ slope as one more row: one product gives both."""
    if block.shared is None:
        assert block.own is not None
        weighted = jnp.concatenate([block.own * curvature[:, None], slope[:, None]], axis=1)
        return _symmetric_product(weighted, block.own)
    hessian = _shared_hessian(block.shared, curvature)
    if block.own is not None:
        weighted = block.own * curvature[:, None]
        border = _einsum("fir,jr->fij", weighted, block.shared)
        corner = (weighted[:, :, None] * block.own[:, None]).sum(3)
        hessian = jnp.block([[hessian, border.mT], [border, corner]])
    return jnp.concatenate([hessian, gradient(block, slope)[:, None]], axis=1)


def rough_hessian_and_gradient(block: Block, slope: Array, curvature: Array) -> Array:
    """The same with a float32 Hessian. It only steers: the gradient decides where steps lead."""
    assert block.own is not None
    root = (block.own * jnp.sqrt(curvature)[:, None]).astype(jnp.float32)
    hessian = _symmetric_product(root, root).astype(slope.dtype)
    return jnp.concatenate([hessian, gradient(block, slope)[:, None]], axis=1)


def _symmetric_product(left: Array, right: Array) -> Array:
    """left @ rightᵀ, whose top square is symmetric. If it is wide, half of that is mirrored."""
    d = right.shape[1]
    if d < 96:
        return _einsum("fir,fjr->fij", left, right)
    half = (d + 32) // 64 * 32
    first = _einsum("fir,fjr->fij", left, right[:, :half])
    second = _symmetric_product(left[:, half:], right[:, half:])
    return jnp.concatenate([first, jnp.concatenate([first[:, half:d].mT, second], 1)], 2)


def _shared_hessian(columns: Array, curvature: Array) -> Array:
    """With the products of column pairs formed once, all Hessians are one matrix product."""
    first, second = np.tril_indices(len(columns))
    triangles = _einsum("fr,pr->fp", curvature, columns[first] * columns[second])
    return triangles[:, triangle_places(len(columns))]


def triangle_places(d: int) -> np.ndarray:
    """Where each entry of a symmetric matrix lies in its lower triangle, read row by row."""
    low, high = np.sort(np.indices((d, d), np.int32), axis=0)
    return high * (high + 1) // 2 + low


def row_scale(weights: Array, z: Array) -> Array:
    """How much a row's movement counts in the test: fully, or not at all if it has no weight.

    A row so far out that its curvature underflows is measured against its own logit, which is
    the scale on which it is rounded.
    """
    underflow = -float(np.log(jnp.finfo(z.dtype).tiny))
    return jnp.where(weights > 0, underflow / jnp.maximum(abs(z), underflow), 0)


def column_bounds(block: Block, z: Array) -> Float[Array, "fits d"]:
    """Each column's largest magnitude among the rows that count. Shared ones get a bound."""
    parts = []
    if block.shared is not None:
        counted = block.weights.max(0) > 0
        largest = jnp.where(counted, abs(block.shared), 0).max(-1)
        parts.append(jnp.broadcast_to(largest, (len(z), len(largest))))
    if block.own is not None:
        parts.append((abs(block.own) * row_scale(block.weights, z)[:, None]).max(-1))
    return jnp.concatenate(parts, axis=1)
