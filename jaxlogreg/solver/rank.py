"""Rank: which columns determine others, as the design decides whatever the Hessian says.

Each function makes one pass over a source, and only d × d summaries leave a chunk.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.runtime.workers import checkpoint
from jaxlogreg.sources import Rows, Source, fieldwise
from jaxlogreg.sources.coordinates import ROUNDING, Coordinates, design_and_weights
from jaxlogreg.sources.shapes import BUFFER

# Near a limit, Newton moves the separated rows' logits by about one a step and the others' by none.
_AT_REST = 0.02
_NO_CURVATURE = 1e-100  # a Hessian's diagonal below this could overflow the rescaled basis
_CHOLESKY_SHIFT = 1e-15  # times d², it outweighs rounding, so the factorisation cannot fail
_ALMOST_ZERO = 1e-100  # the size of a column of zeros, so that any other value there is new


class Survey(NamedTuple):
    """Each dataset's columns at a glance."""

    finite: np.ndarray
    centre: np.ndarray | None
    """The point of each column's range nearest zero, so that centring never costs a row digits."""
    scale: np.ndarray
    """A power of two near each column's typical size, whatever its outliers."""
    outlier: np.ndarray
    """The largest value of any column, as a multiple of that column's scale."""


def survey(source: Source, intercept: bool) -> Survey:
    def summarise(rows: Rows) -> tuple[np.ndarray, ...]:
        columns, weights = design_and_weights(rows, intercept)
        present = (weights > 0)[:, None]
        return (
            columns.min(2, where=present, initial=np.inf),
            columns.max(2, where=present, initial=-np.inf),
            np.frexp(columns)[1].sum(2),
            np.count_nonzero(columns, axis=2),
            np.isfinite(columns).all((1, 2)),
        )

    merge = fieldwise(np.minimum, np.maximum, np.add, np.add, np.logical_and)
    low, high, exponents, count, finite = source.fold(summarise, merge)
    centre = np.clip(0, low, high)[:, 1:] if intercept else None
    scale = np.ldexp(1.0, exponents // np.maximum(count, 1))
    return Survey(finite, centre, scale, (np.maximum(high, -low) / scale).max(1, initial=1))


def design_r_factor(
    source: Source,
    intercept: bool,
    scale: np.ndarray,
    penalised: np.ndarray,
    direction: np.ndarray | None = None,
    step: np.ndarray | None = None,
) -> np.ndarray:
    """R of a QR of the scaled design, without the rows that `direction` or a Newton `step` moves.

    Rank does not depend on the sizes of rows, so they are evened out, and an outlier cannot hide
    the rest. A penalty determines its coefficient, as one more row would.
    """

    def factor(rows: Rows) -> np.ndarray:
        columns, _ = design_and_weights(rows, intercept, direction)
        keep = True if step is None else ~(abs(step[:, None] @ columns) > _AT_REST)
        columns /= scale[..., None]
        columns *= keep / np.maximum(abs(columns).max(1, keepdims=True), 1)
        if columns.shape[2] < columns.shape[1]:
            columns = np.pad(columns, ((0, 0), (0, 0), (0, columns.shape[1] - columns.shape[2])))
        return r_factor(columns.mT)

    def stack(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
        return r_factor(np.concatenate([upper, lower], axis=1))

    R = source.fold(factor, stack)
    return stack(R, penalised[:, None] * np.eye(scale.shape[1])) if penalised.any() else R


def r_factor(rows: np.ndarray) -> Any:
    checkpoint()
    return np.linalg.qr(rows, mode="r")


def dependence(
    R: np.ndarray, scale: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Go through the usable columns in order, and drop each that the earlier ones determine.

    Returns two upper-triangular matrices in the user's units. The first makes the kept columns
    orthonormal. In the second, each dropped column's place holds the combination that vanishes,
    with a one for itself.
    """
    basis, null = _orthogonalise(R, usable)
    involved = np.asarray(null.any(2))
    if (involved.any(1) & (involved != usable).any(1)).any():
        # Alone, the columns involved give their combination free of the others' rounding error.
        again = _orthogonalise(R, involved)[1]
        agrees = (again.any(1) == null.any(1)).all(1)
        null[agrees] = again[agrees]
    return basis / scale[..., None], null / scale[..., None] * scale[:, None]


def _orthogonalise(R: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gram–Schmidt, twice over, keeping track of the combinations."""
    size, d = usable.shape
    norms = np.sqrt(np.einsum("bij,bij->bj", R, R))
    # Row j holds column j's image under R, then the combination of columns that gives it.
    vectors = np.concatenate([R.mT, np.broadcast_to(np.eye(d), R.shape)], axis=2)
    null, errors = np.zeros(R.shape), np.zeros((size, d))
    for j in range(d):
        checkpoint()
        vector, earlier = vectors[:, j], vectors[:, :j]
        for _ in range(2 if j else 0):
            vector -= np.vecmat(np.matvec(earlier[..., :d], vector[:, :d]), earlier)
        length = np.sqrt(np.vecdot(vector[:, :d], vector[:, :d]))
        rounding = ROUNDING * np.vecdot(abs(vector[:, d:]), norms)
        kept = usable[:, j] & (length > rounding)
        # An entry far below its own rounding error takes no part in the combination.
        real = abs(vector[:, d:]) > rounding[:, None] * np.sqrt(errors) / 100
        null[:, :, j] = np.where(real & (usable[:, j] & ~kept)[:, None], vector[:, d:], 0)
        vector *= np.where(kept, 1 / length, 0)[:, None]
        errors += vector[:, d:] ** 2
    return vectors[..., d:].mT, null


def whitened(centre: np.ndarray | None, basis: np.ndarray) -> Coordinates:
    """Coordinates from a basis in the user's units. Centring spares them a cancellation."""
    return Coordinates(centre, Coordinates(centre).recentre(basis))


@np.errstate(all="ignore")
def analyse(
    source: Source, intercept: bool, penalised: np.ndarray, direction: np.ndarray | None = None
) -> tuple[Coordinates, np.ndarray]:
    """Coordinates with about orthogonal columns, and their null space, without separated rows."""
    found = survey(source, intercept)
    R = design_r_factor(source, intercept, found.scale, penalised, direction)
    basis, null = dependence(R, found.scale, np.ones(penalised.shape, bool))
    return whitened(found.centre, basis)._replace(direction=direction), null


def rewhiten(basis: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """An upper-triangular basis in which this Hessian is the identity, as far as it has digits."""
    identity = np.eye(basis.shape[1])
    diagonal = abs(hessian.diagonal(0, 1, 2))
    usable = np.isfinite(hessian).all((1, 2)) & (diagonal > _NO_CURVATURE).all(1)
    size = np.sqrt(np.where(usable[:, None], diagonal, 1))
    scaled = np.where(usable[:, None, None], hessian / size[:, None] / size[..., None], identity)
    lowest = np.linalg.eigvalsh(scaled)[:, :1, None]
    shift = _CHOLESKY_SHIFT * len(identity) ** 2 - 2 * np.minimum(lowest, 0)
    inverse = np.triu(np.linalg.inv(np.linalg.cholesky(scaled + shift * identity).mT))
    return basis @ (inverse / size[..., None]) * basis.any(1, keepdims=True)


def span_limits(source: Source, intercept: bool, null: np.ndarray, scale: np.ndarray) -> np.ndarray:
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


def outside_span(null: np.ndarray, X: np.ndarray, intercept: bool) -> np.ndarray:
    """Which rows of X (n, p) lie outside the span of the fitted rows, and so have no prediction."""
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
