"""The span of the fitted rows. A new row has a prediction exactly when it lies there."""

import numpy as np

from jaxlogreg.sources.coordinates import ROUNDING, design_and_weights
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.shapes import BUFFER
from jaxlogreg.sources.source import Source

_ALMOST_ZERO = 1e-100  # the size of a column of zeros, so that any other value there is new


def null_space(source: Source, intercept: bool, null: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The combinations that vanish on the rows, scaled so that rounding keeps them below one.

    `null` is from `rank.dependence`, and `scale` holds the columns' typical sizes.
    """
    dropped = null.any((0, 1))
    vectors = null[:, :, dropped].mT

    def largest(rows: Rows) -> np.ndarray:
        columns, _ = design_and_weights(rows, intercept)
        excess = abs(vectors @ columns) - ROUNDING * (abs(vectors) @ abs(columns))
        return np.concatenate([excess.max(2, initial=0), columns.any(2)], axis=1)

    found: np.ndarray = source.fold(largest, np.maximum)
    excess, occupied = np.split(found, [vectors.shape[1]], axis=1)
    room = 4 * excess + ROUNDING * np.matvec(abs(vectors), np.where(occupied, scale, _ALMOST_ZERO))
    scaled = np.zeros_like(null)
    scaled[:, :, dropped] = (vectors / np.where(room > 0, room, 1)[..., None]).mT
    return scaled


def outside(null: np.ndarray, X: np.ndarray, intercept: bool) -> np.ndarray:
    """Which rows of X, shaped (n, p), lie outside the span that has this null space."""
    null = null[:, null.any(0)]
    level, null = (null[0], null[1:]) if intercept else (0, null)
    involved = np.flatnonzero(null.any(1))
    slack = max(ROUNDING, 4 * np.finfo(X.dtype).eps) if X.dtype.kind == "f" else ROUNDING
    found, step = np.empty(len(X), bool), max(BUFFER // (len(involved) + null.shape[1]), 1)
    for first in range(0, len(X), step):
        block = X[first : first + step, involved].astype(float)
        with np.errstate(all="ignore"):
            rounding = 1 + slack * (abs(block) @ abs(null[involved]) + abs(level))
            found[first : first + step] = (abs(block @ null[involved] + level) > rounding).any(1)
    return found
