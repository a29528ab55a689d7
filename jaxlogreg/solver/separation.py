"""Proofs of separation: directions that move some rows toward their labels, and none away."""

import numpy as np

from jaxlogreg.sources import Rows, Source, fieldwise
from jaxlogreg.sources.coordinates import design_and_weights, movement


def separate(
    source: Source, intercept: bool, direction: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Try (B, k, d) candidates on the rows that `direction` has not set aside.

    One separates if it moves some rows, each toward its own label. That is a proof, however the
    candidate was found. Returns which datasets have such a candidate, a direction that moves both
    the old rows and the new, and whether it moves every row.
    """

    def examine(rows: Rows) -> tuple[np.ndarray, ...]:
        columns, weights = design_and_weights(rows, intercept)
        moves = movement(np.concatenate([direction[:, None], candidates], axis=1), columns)
        old, new = moves[:, :1], moves[:, 1:]
        remaining = (old == 0) & (weights > 0)[:, None]
        toward = _label_side(rows) * new > 0
        moved = remaining & (new != 0)
        undoing = np.zeros(new.shape[:2])  # how fast a candidate moves the old rows back
        if direction.any():
            undoing = np.where(old == 0, 0, -new / old).max(2, initial=0)
        return (moved & ~toward).sum(2), moved.sum(2), (remaining & ~moved).sum(2), undoing

    merge = fieldwise(np.add, np.add, np.add, np.maximum)
    wrong, moved, unmoved, undoing = source.fold(examine, merge)
    score = np.where(wrong == 0, moved, 0)
    best = np.arange(len(score)), score.argmax(1)
    found = score[best] > 0
    joined = np.maximum(2 * undoing[best], 1)[:, None] * direction + candidates[best]
    return found, np.where(found[:, None], joined, direction), found & (unmoved[best] == 0)


def pure_columns(source: Source, intercept: bool, direction: np.ndarray) -> np.ndarray:
    """Candidates for `separate` that need no fit, shaped (B, 3, d).

    The first joins the columns that move no row away from its label, as a level with one outcome
    does. The others are the reference level, either way, if all dummies belong to one category.
    """

    def count(rows: Rows) -> tuple[np.ndarray, ...]:
        columns, _ = design_and_weights(rows, intercept, direction)
        toward = columns * _label_side(rows)
        moved = columns != 0
        opposed = ((moved & (side * toward <= 0)).any(2) for side in (1, -1))
        return *opposed, (moved & (columns != 1)).any(2)

    up, down, numeric = source.fold(count, fieldwise(*[np.logical_or] * 3))
    reference = intercept * ~numeric * np.where(np.arange(numeric.shape[1]) == 0, 1.0, -1.0)
    return np.stack([1.0 * down - up, reference, -reference], axis=1)


def _label_side(rows: Rows) -> np.ndarray:
    """+1 for a label of one, −1 for zero and 0 for a proportion, shaped (B, 1, n)."""
    return ((rows.y == 1).astype(float) - (rows.y == 0))[:, None]
