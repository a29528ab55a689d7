"""Robust (HC0) and cluster covariances, from one more pass over the rows."""

import numpy as np

from jaxlogreg.core.options import FitOptions, is_sampled
from jaxlogreg.core.records import Estimates
from jaxlogreg.core.sums import weighted
from jaxlogreg.model.families import row_derivatives
from jaxlogreg.solver.clusters import confined_to_one_cluster
from jaxlogreg.sources import Rows, Source, fieldwise
from jaxlogreg.sources.coordinates import design_and_weights

Scores = tuple[np.ndarray, np.ndarray]
"""Sorted keys of (dataset, cluster), and each one's summed influence on the coefficients."""

_CLUSTER_BITS = 40  # a key holds the cluster in these low bits, and the dataset above them
# A variance this far below the model's own is the rounding error of scores that cancel.
_VANISHED = 1e-16
_BOTH_LABELS = np.array([[[0.0]], [[1.0]]])
# Only a meat that is singular to about this can hide a direction that lies in one cluster.
_NEARLY_SINGULAR = 1e-8
_FULL_LEVERAGE = 1 - 1e-9  # one, to rounding: the row is fitted exactly
_LEVERAGE_IS_KNOWN = 1e-3  # with a larger rounding error, a leverage proves nothing
_SUSPECT_LEVERAGE = 0.9  # one, with a wide margin, since a closer check follows


def sandwich(source: Source, options: FitOptions, out: Estimates) -> None:
    """Replace the covariance by Σ uuᵀ over independent units, where u is bread × score.

    A variance that the units cannot give is NaN.
    """
    model = out.finite_cov.diagonal(0, 1, 2).copy()
    sampled = is_sampled(options.weight_kind, options.cov, out.uneven_weights)
    model[sampled] *= (out.n_obs / out.n_rows)[sampled, None]  # as if the weights averaged one
    if options.cov == "robust":
        cov, unknown = _by_row(source, options, out, sampled[:, None])
    else:
        cov, unknown = _by_cluster(source, options, out, model)
    unknown |= cov.diagonal(0, 1, 2) < _VANISHED * model
    out.finite_cov[:] = np.where(unknown[:, None] | unknown[..., None], np.nan, cov)


def _parts(rows: Rows, options: FitOptions, out: Estimates) -> tuple[np.ndarray, ...]:
    """The design, the bread times it, the weights and the logits."""
    columns, weights = design_and_weights(rows, options.intercept, out.direction)
    z = np.vecmat(out.finite_part, columns)
    z = z if rows.offset is None else z + np.where(weights > 0, rows.offset, 0)
    return columns, out.finite_cov @ columns, weights, z


def _leverage(
    columns: np.ndarray, influence: np.ndarray, curvature: np.ndarray, out: Estimates
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's leverage, and a bound on its rounding error, which a timestamp makes large."""
    sizes = np.vecmat(np.sqrt(out.finite_cov.diagonal(0, 1, 2)), abs(columns))
    leverage = curvature * np.einsum("bjr,bjr->br", influence, columns)
    return leverage, 16 * np.finfo(float).eps * curvature * sizes**2


def _by_row(
    source: Source, options: FitOptions, out: Estimates, sampled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    def meat(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        columns, influence, weights, z = _parts(rows, options, out)
        sizes, unknown = np.zeros(z.shape), np.zeros(out.coef.shape, bool)
        if not sampled.all():
            # A row with a count and a proportion stands for w·y ones and w·(1 − y) zeros.
            zero, one = row_derivatives(options.method.family, np.stack([z, z]), _BOTH_LABELS)[1]
            ones, zeros = weights * rows.y, weights * (1.0 - rows.y)
            sizes = np.sqrt(weighted(ones, one**2) + weighted(zeros, zero**2))
        if sampled.any():
            _, slope, curvature = row_derivatives(options.method.family, z, rows.y)
            sizes = np.where(sampled, weighted(weights, slope), sizes)
            # A proportion that is fitted exactly, whatever its value, says nothing of its spread.
            curvature = weighted(weights, curvature)
            leverage, error = _leverage(columns, influence, curvature, out)
            exact = sampled & (leverage + error > _FULL_LEVERAGE) & (error < _LEVERAGE_IS_KNOWN)
            if exact.any():
                resting = np.matvec(influence**2, exact * curvature)
                unknown = resting > (1 - _FULL_LEVERAGE) * out.finite_cov.diagonal(0, 1, 2)
        influence *= sizes[:, None]
        return influence @ influence.mT, unknown

    return source.fold(meat, fieldwise(np.add, np.logical_or))


def _by_cluster(
    source: Source, options: FitOptions, out: Estimates, model: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    def totals(rows: Rows) -> Scores:
        """Each cluster's influence, and then the most that its leverage can be."""
        assert rows.cluster is not None
        columns, influence, weights, z = _parts(rows, options, out)
        _, slope, curvature = weighted(weights, row_derivatives(options.method.family, z, rows.y))
        leverage = np.add(*_leverage(columns, influence, curvature, out))
        values = np.concatenate([influence * slope[:, None], leverage[:, None]], axis=1)
        keys = rows.cluster.astype(int) + (np.arange(source.size)[:, None] << _CLUSTER_BITS)
        present = np.ones(keys.shape, bool) if rows.weights is None else rows.weights > 0
        return _add_up(keys[present], values.mT[present])

    pieces = source.fold(lambda rows: [totals(rows)], list.__add__)
    keys, sums = _add_up(*map(np.concatenate, zip(*pieces, strict=True)))
    ends = np.searchsorted(keys >> _CLUSTER_BITS, np.arange(source.size + 1))
    out.n_clusters[:] = count = np.diff(ends)
    cov = np.stack([u.T @ u for u in np.split(sums[:, :-1], ends[1:-1])])
    cov *= np.where(count > 1, count / (count - 1), np.nan)[:, None, None]

    unknown = np.zeros(model.shape, bool)
    # A direction that lies in one cluster gives that cluster a leverage of at least one.
    suspects = keys[sums[:, -1] > _SUSPECT_LEVERAGE]
    fits = np.unique(suspects >> _CLUSTER_BITS)
    fits = fits[np.isfinite(cov[fits]).all((1, 2)) & (out.l2[fits] == 0)]
    for fit in fits[_nearly_singular(cov[fits], model[fits])]:
        own = suspects[slice(*np.searchsorted(suspects, np.array([fit, fit + 1]) << _CLUSTER_BITS))]
        rows, own = source.take(np.array([fit])), own - (fit << _CLUSTER_BITS)
        unknown[fit] = confined_to_one_cluster(rows, options.intercept, out.direction[[fit]], own)
    return cov, unknown


def _nearly_singular(cov: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Dropped columns, which have no variance under the model either, are passed over."""
    size = np.sqrt(np.where(model > 0, model + cov.diagonal(0, 1, 2), 1))
    scaled = cov / size[:, None] / size[..., None] + (model <= 0)[:, None] * np.eye(cov.shape[1])
    return np.linalg.eigvalsh(scaled)[:, 0] < _NEARLY_SINGULAR


def _add_up(keys: np.ndarray, scores: np.ndarray) -> Scores:
    distinct, places = np.unique(keys, return_inverse=True)
    sums = [np.bincount(places, column, len(distinct)) for column in scores.T]
    return distinct, np.column_stack(sums)
