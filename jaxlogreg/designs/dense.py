"""Each fit has its own columns, stored in full."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlogreg.designs.interface import Derivatives, PerRow
from jaxlogreg.runtime.linalg import einsum

_MOST_UNROLLED = 8  # columns, up to which one fused sum beats a matrix-vector product
_HESSIAN_DOMINATES_FROM = 17  # columns, from which the Hessian is most of a sweep
_MIRRORED_FROM = 96  # columns, from which skipping half of a symmetric product saves time


class Dense(NamedTuple):
    columns: Float[Array, "fits d rows"]

    @property
    def gains_from_float32(self) -> bool:
        return self.columns.shape[1] >= _HESSIAN_DOMINATES_FROM

    def times(self, theta: Array) -> PerRow:
        if len(theta) <= _MOST_UNROLLED:
            return reduce(jnp.add, (self.columns[:, j] * t[:, None] for j, t in enumerate(theta)))
        return einsum("fj,fjr->fr", theta.T, self.columns)

    def transpose_times(self, values: PerRow) -> Float[Array, "fits d"]:
        return (self.columns * values[:, None]).sum(2)

    def derivatives(
        self, slope: PerRow, curvature: PerRow, float32_hessian: bool = False
    ) -> Derivatives:
        if float32_hessian:
            root = (self.columns * jnp.sqrt(curvature)[:, None]).astype(jnp.float32)
            hessian = _symmetric_product(root, root).astype(slope.dtype)
            return jnp.concatenate([hessian, self.transpose_times(slope)[:, None]], axis=1)
        # With the slopes as one more row, one product gives both.
        weighted = jnp.concatenate([self.columns * curvature[:, None], slope[:, None]], axis=1)
        return _symmetric_product(weighted, self.columns)

    def column_bounds(self, weights: PerRow, scale: PerRow) -> Array:
        return (abs(self.columns) * scale[:, None]).max(-1)


def _symmetric_product(left: Array, right: Array) -> Array:
    """left @ rightᵀ, whose top square is symmetric. If it is wide, half of that is mirrored."""
    d = right.shape[1]
    if d < _MIRRORED_FROM:
        return einsum("fir,fjr->fij", left, right)
    half = (d + 32) // 64 * 32  # a multiple of 32 suits the matrix kernels
    first = einsum("fir,fjr->fij", left, right[:, :half])
    second = _symmetric_product(left[:, half:], right[:, half:])
    return jnp.concatenate([first, jnp.concatenate([first[:, half:d].mT, second], 1)], 2)
