"""Ways to get the Newton direction −H⁻¹∇J. Any batch of fits lies on the arrays' last axes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlogreg.runtime import linalg
from jaxlogreg.runtime.linalg import Matrices, batch_first, batch_last


class Direction(NamedTuple):
    step: Float[Array, "d *fits"]
    variances: Float[Array, "d *fits"]
    """The diagonal of H⁻¹, which tells the test how many digits the step has."""
    factor: Matrices
    """What the solver keeps for `inverse`. It must be H⁻¹ unless that is overridden."""


@dataclass(frozen=True)
class DirectionSolver(ABC):
    needs_conditioning: ClassVar[bool] = False
    """Whether the loop must stop, rather than step on, once the Hessian is ill conditioned."""

    @abstractmethod
    def direction(self, hessian: Matrices, gradient: Array) -> Direction: ...

    def inverse(self, factor: Matrices) -> Matrices:
        """H⁻¹, for the covariance. It is asked for once, when the loop has ended."""
        return factor


class Cholesky(DirectionSolver):
    """The default. All is NaN where the Hessian is not positive definite."""

    needs_conditioning = True

    def direction(self, hessian: Matrices, gradient: Array) -> Direction:
        if len(hessian) <= linalg.LARGEST_ELIMINATED:
            return _from_inverse(linalg.positive_definite_inverse(hessian), gradient)
        root = batch_last(linalg.inverse_cholesky(batch_first(hessian)))
        step = -(root * (root * gradient).sum(1)[:, None]).sum(0)
        return Direction(step, (root**2).sum(0), root)

    def inverse(self, factor: Matrices) -> Matrices:
        if len(factor) <= linalg.LARGEST_ELIMINATED:
            return factor
        return linalg.einsum("ki...,kj...->ij...", factor, factor)


class AbsoluteEigenvalues(DirectionSolver):
    """For singular or indefinite Hessians: each eigenvalue counts by its size, kept clear of zero.

    That is Newton's direction near a minimum, and leads downhill everywhere else.
    """

    def direction(self, hessian: Matrices, gradient: Array) -> Direction:
        matrix = batch_first(hessian)
        eps = jnp.finfo(matrix.dtype).eps
        # Scale to a unit diagonal, as far as the diagonal has a size to scale by.
        diagonal = abs(jnp.diagonal(matrix, axis1=-2, axis2=-1))
        scale = lax.rsqrt(jnp.maximum(jnp.maximum(diagonal, eps * abs(matrix).max(-1)), eps**4))
        values, vectors = linalg.eigh(matrix * scale[..., None] * scale[..., None, :])
        root = scale[..., None] * vectors * lax.rsqrt(jnp.maximum(abs(values), eps))[..., None, :]
        return _from_inverse(batch_last(linalg.matmul(root, root.mT)), gradient)


class LU(DirectionSolver):
    """For whatever matrix a user's formula gave, symmetric or not."""

    def direction(self, hessian: Matrices, gradient: Array) -> Direction:
        return _from_inverse(batch_last(linalg.inv(batch_first(hessian))), gradient)


def _from_inverse(inverse: Matrices, gradient: Array) -> Direction:
    return Direction(-(inverse * gradient).sum(1), linalg.diagonal(inverse), inverse)
