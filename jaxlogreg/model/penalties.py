"""Penalties. L2's strength is data, which may differ from fit to fit. Any other is compiled in."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxlogreg.hints import AnyArray
from jaxlogreg.model import firth


class Ridge(NamedTuple):
    """½ θᵀ hessian θ, for NumPy or JAX arrays whose last axes are the batch's.

    The Hessian is diag(l2) for the user's coefficients, and a full matrix once they are rotated.
    """

    hessian: Float[Any, "d d *fits"]

    def gradient(self, theta: AnyArray) -> Any:
        return (self.hessian * theta).sum(1)

    def value(self, theta: AnyArray) -> Any:
        return (theta * self.gradient(theta)).sum(0) / 2


def ridge_strengths(l2: np.ndarray, d: int, intercept: bool) -> np.ndarray:
    """(fits, d) from each fit's l2. A coefficient with a zero is free, as the intercept is."""
    return l2[:, None] * (np.arange(d) >= intercept)


def ridge_hessian(strengths: AnyArray, basis: "AnyArray | None" = None) -> Any:
    """(..., d, d) from strengths (..., d), for the θ whose `basis @ θ` is the user's."""
    if basis is not None:
        return basis.mT @ (strengths[..., None] * basis)
    hessian = np.zeros((*strengths.shape, strengths.shape[-1]))
    np.einsum("...jj->...j", hessian)[:] = strengths
    return hessian


class Penalty(NamedTuple):
    """A penalty that depends on the rows. The default is none."""

    name: str = ""
    terms: Callable[..., tuple[Array, Array, Array, Array]] | None = None
    """See `firth.terms`. It gets all rows in one block, on columns that are independent."""
    convex: bool = True
    keeps_finite: bool = False
    """Whether J has a minimum even if the data are separated."""

    @property
    def needs_all_rows(self) -> bool:
        return self.terms is not None


FIRTH = Penalty("firth", firth.terms, convex=False, keeps_finite=True)
