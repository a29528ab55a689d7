"""Seeded datasets, and tight reference answers that owe nothing to jaxlogreg."""

import numpy as np
from scipy.special import expit

Data = tuple[np.ndarray, np.ndarray]


def simulate(shape: tuple[int, ...], kind: str = "plain", seed: int = 0, outcomes: int = 0) -> Data:
    """Correlated columns of unequal scale and non-zero mean.

    `kind` is "plain", "sorted" (by label) or "rare" (about one event in a thousand rows).
    With `outcomes`, one design gets that many label vectors.
    """
    random = np.random.default_rng(seed)
    p = shape[-1]
    X = random.standard_normal(shape)
    slopes = random.standard_normal((outcomes, p) if outcomes else (*shape[:-2], p)) / p**0.5
    z = np.matvec(X, slopes) + (-7.4 if kind == "rare" else -0.3)
    y = 1.0 * (random.random(z.shape) < expit(z))
    X += 0.5 * X[..., :1] + random.standard_normal(p)
    X *= 10 ** random.uniform(-1, 1, p)
    if kind == "sorted":
        order = y.argsort(axis=-1, kind="stable")
        X, y = np.take_along_axis(X, order[..., None], -2), np.take_along_axis(y, order, -1)
    return X, y


def groups(count: int, shortest: int, longest: int, p: int, separated: float = 0) -> list[Data]:
    """Datasets of random sizes, of which the given share are separated by their first column."""
    random = np.random.default_rng(1)
    datasets = []
    for seed, n in enumerate(random.integers(shortest, longest + 1, count)):
        X, y = simulate((n, p), seed=seed)
        datasets.append(
            (X, 1.0 * (X[:, 0] > np.median(X[:, 0])) if random.random() < separated else y)
        )
    return datasets


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones((*X.shape[:-1], 1)), X], axis=-1)


def reference(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Newton in NumPy on standardised columns, to rounding error. NaN if there is no optimum."""
    mean, spread = X.mean(0, dtype=float), X.std(0, dtype=float)
    A = with_ones((X - mean) / spread)
    theta = np.zeros(A.shape[1])
    for _ in range(25):
        h = expit(A @ theta)
        hessian = A.T * (h * (1 - h)) @ A
        if np.linalg.eigvalsh(hessian)[0] < 1e-6:
            break
        step = np.linalg.solve(hessian, A.T @ (y - h))
        theta += step
        if abs(step).max() < 1e-11:
            return np.r_[theta[0] - theta[1:] @ (mean / spread), theta[1:] / spread]
    return theta * np.nan


def relative_error(coef: np.ndarray, expected: np.ndarray) -> float:
    """The worst relative error, in norm, among the first fits, which `expected` covers."""
    expected = np.atleast_2d(expected)
    coef = np.atleast_2d(coef)[: len(expected)]
    exists = np.isfinite(expected).all(1)
    return float(
        (np.linalg.norm(coef - expected, axis=1) / np.linalg.norm(expected, axis=1))[exists].max()
    )
