"""All fits share their first columns, so one matrix product serves them all."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxlogreg.designs.dense import Dense
from jaxlogreg.designs.interface import Derivatives, PerRow
from jaxlogreg.runtime.linalg import einsum, triangle_places


class Shared(NamedTuple):
    columns: Float[Array, "shared rows"]
    own: Dense | None = None
    """Further columns that differ from fit to fit, such as a scan's candidate."""

    @property
    def gains_from_float32(self) -> bool:
        return False

    def times(self, theta: Array) -> PerRow:
        z = einsum("jf,jr->fr", theta[: len(self.columns)], self.columns)
        return z if self.own is None else z + self.own.times(theta[len(self.columns) :])

    def derivatives(
        self, slope: PerRow, curvature: PerRow, float32_hessian: bool = False
    ) -> Derivatives:
        # With the products of column pairs formed once, all Hessians are one matrix product.
        first, second = np.tril_indices(len(self.columns))
        triangles = einsum("fr,pr->fp", curvature, self.columns[first] * self.columns[second])
        hessian = triangles[:, triangle_places(len(self.columns))]
        gradient = einsum("fr,jr->fj", slope, self.columns)
        if self.own is not None:
            weighted = self.own.columns * curvature[:, None]
            border = einsum("fir,jr->fij", weighted, self.columns)
            corner = (weighted[:, :, None] * self.own.columns[:, None]).sum(3)
            hessian = jnp.block([[hessian, border.mT], [border, corner]])
            gradient = jnp.concatenate([gradient, self.own.transpose_times(slope)], axis=1)
        return jnp.concatenate([hessian, gradient[:, None]], axis=1)

    def column_bounds(self, weights: PerRow, scale: PerRow) -> Array:
        """One bound serves all fits, since the scale is never above one."""
        largest = jnp.where(weights.max(0) > 0, abs(self.columns), 0).max(-1)
        bounds = jnp.broadcast_to(largest, (len(scale), len(largest)))
        if self.own is None:
            return bounds
        return jnp.concatenate([bounds, self.own.column_bounds(weights, scale)], axis=1)
