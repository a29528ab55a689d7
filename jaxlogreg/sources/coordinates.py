"""The coordinates in which a loop runs, and the way back to the user's."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.model.penalties import ridge_hessian
from jaxlogreg.sources.rows import Rows

ROUNDING = 1e-12
"""A column that a combination of others matches this closely, beside its terms, is determined."""

_TIE = 3e-14  # the same for one row, where no error builds up


class Coordinates(NamedTuple):
    """The loop sees the columns [1, X − centre] @ basis, or X @ basis if there is no centre."""

    centre: np.ndarray | None
    basis: np.ndarray | None = None
    direction: np.ndarray | None = None
    """Rows whose logit moves along this direction, in the user's coordinates, are left out."""
    with_offset: bool = True

    def centred(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The design (B, d, n) before the basis is applied, and the weights."""
        columns, weights = design_and_weights(rows, self.centre is not None, self.direction)
        if self.centre is not None:
            columns[:, 1:] -= self.centre[..., None] * columns[:, :1]
        return columns, weights

    def rotate(self, rows: Rows) -> Rows:
        """The rows in these coordinates. There must be a basis."""
        assert self.basis is not None
        columns, weights = self.centred(rows)
        offset = None
        if rows.offset is not None and self.with_offset:
            offset = np.where(weights > 0, rows.offset, 0)
        return Rows((self.basis.mT @ columns).mT, rows.y, weights, offset)

    def uncentre(self, values: np.ndarray) -> np.ndarray:
        """Centred coefficients, shaped (B, d, k), as the user's."""
        return self._shift(values, -1)

    def recentre(self, values: np.ndarray) -> np.ndarray:
        return self._shift(values, 1)

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        return self.to_user_each(theta[..., None])[..., 0]

    def from_user(self, coef: np.ndarray) -> np.ndarray:
        """The inverse of `to_user`, for coefficients that are zero wherever the basis is."""
        centred = self.recentre(coef[..., None])
        if self.basis is not None:
            centred = np.linalg.solve(self.basis + self._dropped(), centred)
        return centred[..., 0]

    def covariance(self, inverse: np.ndarray) -> np.ndarray:
        return self.to_user_each(self.to_user_each(inverse).mT)

    def ridge(self, l2: np.ndarray) -> np.ndarray:
        """L2's Hessian in these coordinates. It also pins the dropped coefficients at zero."""
        assert self.basis is not None
        return ridge_hessian(l2, self.basis) + self._dropped()

    def _dropped(self) -> np.ndarray:
        assert self.basis is not None
        return ~self.basis.any(1, keepdims=True) * np.eye(self.basis.shape[1])

    def to_user_each(self, values: np.ndarray) -> np.ndarray:
        """`to_user` of each of the k columns of (B, d, k)."""
        return self.uncentre(values if self.basis is None else self.basis @ values)

    def _shift(self, values: np.ndarray, sign: int) -> np.ndarray:
        values = values.astype(float)
        if self.centre is not None:
            values[:, 0] += sign * np.einsum("bj,bjk->bk", self.centre, values[:, 1:])
        return values


def movement(directions: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """directions @ columns, with zero wherever the result is only that row's rounding error."""
    moves = directions @ columns
    return np.where(abs(moves) > _TIE * (abs(directions) @ abs(columns)), moves, 0)


def limit_logits(finite_part: np.ndarray, direction: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Logits (B, n): ±inf on the rows that a separating direction moves, and finite elsewhere."""
    z = np.vecmat(finite_part, columns)
    if not direction.any():
        return z
    moves = movement(direction[:, None], columns)[:, 0]
    return np.where(moves == 0, z, np.copysign(np.inf, moves))


def design_and_weights(
    rows: Rows, intercept: bool, direction: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The design (B, d, n) and the weights, both zeroed on rows that are absent or left out."""
    columns = rows.columns(intercept)
    weights = np.ones(rows.y.shape) if rows.weights is None else rows.weights.astype(float)
    if direction is not None and direction.any():
        weights *= movement(direction[:, None], columns)[:, 0] == 0
    if not weights.all():
        columns *= (weights > 0)[:, None]
    return columns, weights
