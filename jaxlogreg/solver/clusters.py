"""Finds the coefficients that clusters cannot give an error for.

If a combination of columns is zero outside one cluster, as a cluster's own dummy is, the fit makes
that cluster's score along it zero. The sandwich then misses that variance altogether.
"""

import numpy as np

from jaxlogreg.solver import rank
from jaxlogreg.sources import Rows, Source, fieldwise

Factors = dict[int, np.ndarray]
"""For each cluster, a few rows with the same cross-products as all of its own."""

_ELSEWHERE = 1e-11  # the share of a combination's squares that rounding leaves in other clusters
_TAKES_PART = 1e-7  # a column's least share in a combination, beside the largest


def confined_to_one_cluster(
    source: Source, intercept: bool, direction: np.ndarray, suspects: np.ndarray
) -> np.ndarray:
    """Which coefficients of one dataset take part in such a combination, among these clusters."""
    nowhere = np.zeros(direction.shape, bool)
    coordinates, _ = rank.analyse(source, intercept, nowhere, direction)
    assert coordinates.basis is not None
    kept = coordinates.basis[0].any(0)

    def factorise(rows: Rows) -> tuple[Factors, np.ndarray]:
        assert rows.cluster is not None
        design = coordinates.rotate(rows).X[0][:, kept]
        owner = np.where(np.isin(rows.cluster[0], suspects), rows.cluster[0], -1)
        order = np.argsort(owner, kind="stable")
        owners, starts = np.unique(owner[order], return_index=True)
        parts = map(_compress, np.split(design[order], starts[1:]))
        sizes = abs(rows.columns(intercept)[0]).max(1)
        return dict(zip(owners.tolist(), parts, strict=True)), sizes

    factors, sizes = source.fold(factorise, fieldwise(_join, np.maximum))
    whiten = np.linalg.inv(rank.r_factor(np.concatenate(list(factors.values()))))
    factors.pop(-1, None)
    confined = np.zeros(len(kept), bool)
    for factor in factors.values():
        # On orthonormal columns, a singular value of one means that no other row has a share.
        _, values, vectors = np.linalg.svd(factor @ whiten, full_matrices=False)
        lone = whiten @ vectors[values**2 > 1 - _ELSEWHERE].T
        combinations = coordinates.uncentre(coordinates.basis[:, :, kept] @ lone)[0]
        shares = abs(combinations) * sizes[:, None]
        confined |= (shares > _TAKES_PART * shares.max(0)).any(1)
    return confined


def _join(first: Factors, second: Factors) -> Factors:
    both = first.keys() & second.keys()
    joined = {key: _compress(np.concatenate([first[key], second[key]])) for key in both}
    return first | second | joined


def _compress(rows: np.ndarray) -> np.ndarray:
    return rank.r_factor(rows) if len(rows) > rows.shape[1] else rows
