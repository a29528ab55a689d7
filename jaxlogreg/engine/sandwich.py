"""Robust (HC0) and cluster covariances, from one more pass over the rows."""

import numpy as np

from jaxlogreg.engine.coordinates import counted
from jaxlogreg.engine.plan import Plan
from jaxlogreg.engine.rows import Rows
from jaxlogreg.engine.rowwise import row_derivatives
from jaxlogreg.engine.source import Source
from jaxlogreg.engine.tables import Estimates

Scores = tuple[np.ndarray, np.ndarray]
"""Sorted keys of (dataset, cluster), and each one's summed influence on the coefficients."""


def sandwich(source: Source, plan: Plan, out: Estimates) -> np.ndarray:
    """Σ uuᵀ over independent units, where u is the bread times the unit's score."""

    def parts(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns, weights = counted(rows, plan.intercept, out.direction)
        z = np.vecmat(out.finite_part, columns)
        z = z if rows.offset is None else z + np.where(weights > 0, rows.offset, 0)
        return out.finite_cov @ columns, weights, z

    def by_row(rows: Rows) -> np.ndarray:
        influence, weights, z = parts(rows)
        # A weighted, fractional row stands for w·y ones and w·(1 − y) zeros.
        zero, one = row_derivatives(plan.method.loss, np.stack([z, z]), [[[0]], [[1]]])[1]
        squares = weights * (rows.y * one**2 + (1.0 - rows.y) * zero**2)
        return influence * squares[:, None] @ influence.mT

    def by_cluster(rows: Rows) -> Scores:
        assert rows.cluster is not None
        influence, weights, z = parts(rows)
        scores = influence * (weights * row_derivatives(plan.method.loss, z, rows.y)[1])[:, None]
        keys = rows.cluster.astype(int) + (np.arange(source.size)[:, None] << 40)
        present = np.ones(keys.shape, bool) if rows.weights is None else rows.weights > 0
        return _add_up(keys[present], scores.mT[present])

    if plan.cov == "robust":
        return source.fold(by_row, np.add)
    parts_of_clusters = source.fold(lambda rows: [by_cluster(rows)], list.__add__)
    keys, scores = _add_up(*map(np.concatenate, zip(*parts_of_clusters, strict=True)))
    groups = np.split(scores, np.searchsorted(keys >> 40, np.arange(1, source.size)))
    return np.stack([u.T @ u * (len(u) / (len(u) - 1) if len(u) > 1 else np.nan) for u in groups])


def _add_up(keys: np.ndarray, scores: np.ndarray) -> Scores:
    distinct, places = np.unique(keys, return_inverse=True)
    sums = [np.bincount(places, column, len(distinct)) for column in scores.T]
    return distinct, np.column_stack(sums)
