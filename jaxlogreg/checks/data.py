"""The data of a check, and the sums over rows that every derivative of J is made of.

Throughout this package, `order` is 1 for the gradient and 2 for the Hessian.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from jaxlogreg.guards import alignment
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.model_info import ModelInfo

TITLES = ("cost", "gradient", "Hessian")
_LARGEST = 1e150  # a Hessian multiplies two values of X, and float64 ends near 1e308


class CheckData:
    """Validated float64 copies of the input. `given` holds the keywords that the user passed."""

    def __init__(
        self,
        X: Any,
        y: object,
        extras: dict[str, object],
        l2: ArrayLike | None,
        names: Sequence[str] | None,
    ) -> None:
        """`extras` holds the weights and the offset."""
        alignment.check_rows({"X": X, "y": y} | extras)
        l2 = alignment.in_order("l2", l2, alignment.column_labels(X))
        if names is None and convert.is_frame(X):
            names = alignment.column_labels(X) or list(X.columns)
        self.X = np.array(convert.design(X), float)
        self.n, self.d = self.X.shape
        convert.check_size(self.n, self.d)
        self.names = _names(names, self.d)

        self.y = np.array(convert.per_row("y", y, self.n), float)
        self.given: dict[str, Any] = {
            name: np.array(convert.per_row(name, value, self.n), float)
            for name, value in extras.items()
            if value is not None
        }
        self.weights = self.given.get("weights", np.ones(self.n))
        self.offset = self.given.get("offset", np.zeros(self.n))
        self.l2 = np.zeros(self.d)
        if l2 is not None:
            self.l2[:] = convert.per_fit("l2", l2, self.d, ())
            self.given["l2"] = self.l2.copy() if np.ndim(l2) else float(self.l2[0])
        if not np.ndim(l2):
            # As in `fit`, one number penalises every coefficient but the intercept.
            self.l2[np.flatnonzero((self.X == 1).all(0))[:1]] = 0

        arrays = self.X, self.y, self.weights, self.offset
        convert.refuse_faults(convert.Dataset(*arrays, None, ModelInfo(self.names, False)))
        self.shares = self.weights / self.weights.sum()
        self.magnitudes = abs(self.X)
        if self.magnitudes.max() > _LARGEST:
            raise ValueError("X has values beyond 1e150, whose products overflow: rescale it")
        size = np.sqrt(self.shares @ self.X**2)
        self.column_sizes = np.where(size > 0, size, 1)

    def logits(self, theta: np.ndarray) -> np.ndarray:
        return self.X @ theta + self.offset

    def largest_move(self, direction: np.ndarray) -> float:
        """How far a step moves the logit of any row that counts; 1 if it moves none."""
        return float(abs(self.X @ direction)[self.shares > 0].max()) or 1.0

    def loss_part(self, theta: np.ndarray, order: int) -> np.ndarray:
        """The derivative of the mean logistic loss."""
        return summed(self.X, self.shares * row_terms(self.logits(theta), self.y, order), order)


def curvature(z: np.ndarray) -> np.ndarray:
    return expit(z) * expit(-z)


def row_terms(z: np.ndarray, y: np.ndarray, order: int) -> np.ndarray:
    """h − y, or h(1 − h)."""
    return (1 - y) * expit(z) - y * expit(-z) if order == 1 else curvature(z)


def summed(X: np.ndarray, terms: np.ndarray, order: int) -> np.ndarray:
    """Xᵀ terms, or Xᵀ diag(terms) X."""
    return terms @ X if order == 1 else (X.T * terms) @ X


def penalty_part(l2: np.ndarray, theta: np.ndarray, order: int) -> np.ndarray:
    """The derivative of ½ Σ l2 θ²."""
    return l2 * theta if order == 1 else np.diag(l2)


def _names(names: Sequence[str] | None, d: int) -> tuple[str, ...]:
    if names is None:
        return tuple(f"θ[{j}]" for j in range(d))
    if isinstance(names, str) or len(names) != d:
        raise ValueError(f"names must hold one name for each of the {d} columns of X")
    return tuple(map(str, names))
