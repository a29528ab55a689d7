"""What the loop asks of a design. Each kind is a NamedTuple, so that JAX can pass it around."""

from typing import Protocol

from jaxtyping import Array, Float

PerRow = Float[Array, "fits rows"]
Derivatives = Float[Array, "fits d+1 d"]
"""A Hessian, with the gradient as its last row."""


class Design(Protocol):
    """X for one block of rows, in each of several fits."""

    @property
    def gains_from_float32(self) -> bool:
        """Whether `derivatives` is much quicker with `float32_hessian`."""

    def times(self, theta: Float[Array, "d fits"]) -> PerRow:
        """Xθ."""

    def derivatives(
        self, slope: PerRow, curvature: PerRow, float32_hessian: bool = False
    ) -> Derivatives:
        """The chain rule from the rows to θ: Xᵀ diag(curvature) X, and Xᵀ slope."""

    def column_bounds(self, weights: PerRow, scale: PerRow) -> Float[Array, "fits d"]:
        """For each column, at least the largest |x| × scale among the rows that have weight."""
