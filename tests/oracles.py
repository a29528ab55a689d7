"""Answers that owe nothing to the code under test, and the data to ask them about."""

import warnings
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import statsmodels.api as sm
from scipy.linalg import null_space
from scipy.optimize import linprog
from scipy.special import expit, log_expit

import jaxlogreg as jlr


def simulate(seed, *shape):
    """Correlated columns of unequal scale and non-zero mean, and labels from a logistic model."""
    random = np.random.default_rng(seed)
    p = shape[-1]
    Z = random.normal(size=shape)
    y = random.random(shape[:-1]) < expit(Z @ random.normal(size=p) / p**0.5 - 0.3)
    X = (Z + 0.5 * Z[..., :1] + random.normal(size=p)) * 10 ** random.uniform(-1, 1, p)
    return X, y.astype(float)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def glm(X, y, weights=None, offset=None, link=None, **options):
    """statsmodels' fit, taken to the limit of its precision. X gets a column of ones."""
    model = sm.GLM(y, with_ones(X), sm.families.Binomial(link), offset, freq_weights=weights)
    return model.fit(tol=1e-13, tol_criterion="params", **options)


class Answer(NamedTuple):
    """An oracle's fit, which `assert_same_fit` takes as the expected one."""

    coef: np.ndarray
    stderr: np.ndarray
    loglik: float
    logits: np.ndarray
    """Of the rows that have weight."""
    status: jlr.Status = jlr.Status.CONVERGED


def newton(X, y, weights=None, offset=None, l2=0, cov="classical", cluster=None, intercept=True):
    """Newton's method in NumPy, for what is too large or too many for `glm`, or has a penalty.

    An optimum must exist. Robust and cluster errors are for 0/1 rows without weights.
    """
    A = with_ones(X) if intercept else X
    w = np.ones(len(y)) if weights is None else weights
    offset = 0 if offset is None else offset
    ridge = l2 * w.sum() * (np.arange(A.shape[1]) >= intercept)

    def loglik(theta):
        z = A @ theta + offset
        return w @ (log_expit(z) - (1 - y) * z)

    def height(theta):
        return loglik(theta) - ridge @ theta**2 / 2

    theta = np.zeros(A.shape[1])
    for _ in range(100):
        h = expit(A @ theta + offset)
        inverse = np.linalg.inv(A.T * (w * h * (1 - h)) @ A + np.diag(ridge))
        step = inverse @ (A.T @ (w * (y - h)) - ridge * theta)
        moved = abs(A @ step).max(initial=0)
        if moved < 1e-10:
            break
        while moved > 1 and height(theta + step) < height(theta):
            step, moved = step / 2, moved / 2
        theta = theta + step
    else:
        raise AssertionError("the oracle did not converge")
    if cov == "robust" or cluster is not None:
        scores = A * (y - h)[:, None]
        if cluster is not None:
            scores = np.array([scores[cluster == key].sum(0) for key in np.unique(cluster)])
            scores *= np.sqrt(len(scores) / (len(scores) - 1))
        inverse = inverse @ scores.T @ scores @ inverse
    theta = theta + step
    return Answer(theta, np.sqrt(np.diag(inverse)), loglik(theta), A @ theta + offset)


def newton_path(X, y, steps):
    """Zero, and where each full Newton step leads from there."""
    A, path = with_ones(X), [np.zeros(X.shape[1] + 1)]
    for _ in range(steps):
        h = expit(A @ path[-1])
        path.append(path[-1] - np.linalg.solve(A.T * (h * (1 - h)) @ A, A.T @ (h - y)))
    return np.array(path)


def firth(X, y):
    """The root of Firth's modified score, by his own iteration."""
    A, theta = with_ones(X), np.zeros(X.shape[1] + 1)
    for _ in range(500):
        h = expit(A @ theta)
        inverse = np.linalg.inv(A.T * (h * (1 - h)) @ A)
        leverage = h * (1 - h) * (A @ inverse * A).sum(1)
        step = inverse @ A.T @ (y - h + leverage * (0.5 - h))
        if abs(A @ step).max() < 1e-12:
            loglik = sm.Logit(y, A).loglike(theta)
            return Answer(theta, np.sqrt(np.diag(inverse)), loglik, A @ theta)
        theta = theta + step / max(1, abs(A @ step).max())
    raise AssertionError("the oracle did not converge")


def independent(A):
    """The columns that earlier ones do not determine, by Gram-Schmidt."""
    kept, Q = [], A[:, :0]
    for j, column in enumerate(A.T):
        rest = column - Q @ (column @ Q)
        rest -= Q @ (rest @ Q)
        if np.linalg.norm(rest) > 1e-10 * np.linalg.norm(column):
            kept.append(j)
            Q = np.column_stack([Q, rest / np.linalg.norm(rest)])
    return np.array(kept, int)


def free_directions(A):
    return null_space(np.vstack([A, np.zeros(A.shape[1])]))


def determined(A):
    """Which coefficients the rows of A determine."""
    return abs(free_directions(A)).sum(1) < 1e-9


def linear_program(A, y):
    """The status, the rows that can be separated, and which coefficients keep a finite estimate."""
    kept = independent(A)
    (n, d), K = (len(A), len(kept)), A[:, kept]
    binary = (y == 0) | (y == 1)
    # Maximise Σt over 0 ≤ t ≤ min(1, margin). A fractional row may not move at all.
    margins = np.hstack([-(2 * y - 1)[:, None] * K, np.eye(n)])[binary]
    still = np.hstack([K, np.zeros((n, n))])[~binary]
    bounds = [(None, None)] * d + [(0, float(free)) for free in binary]
    objective = np.r_[np.zeros(d), -np.ones(n)]
    best = linprog(objective, margins, np.zeros(len(margins)), still, np.zeros(len(still)), bounds)
    assert best.success, best.message
    separated = best.x[d:] > 0.5
    finite = np.zeros(A.shape[1], bool)
    finite[kept] = determined(K[~separated])
    if separated.any():
        return jlr.Status.SEPARATED, separated, finite
    return jlr.Status.CONVERGED if finite.all() else jlr.Status.RANK_DEFICIENT, separated, finite


def limit(X, y, weights=None, offset=None, levels=False):
    """The fit to any data: the linear program's verdict, and `newton` on the rows that remain.

    With `levels`, a dropped column takes with it the coefficients that cannot be told from it.
    """
    w = np.ones(len(y)) if weights is None else weights
    offset = np.zeros(len(y)) if offset is None else offset
    A, y, w, offset = (a[w > 0] for a in (with_ones(X), y, w, offset))
    status, separated, finite = linear_program(A, y)
    kept, rest = independent(A), ~separated
    used = kept[independent(A[rest][:, kept])]
    fit = newton(A[rest][:, used], y[rest], w[rest], offset[rest], intercept=False)
    coef, stderr = np.full((2, A.shape[1]), np.nan)
    coef[used], stderr[used] = fit.coef, fit.stderr
    coef[~finite] = np.nan
    if len(used) == len(kept) - 1:
        direction = free_directions(A[rest][:, kept])[:, 0]
        direction *= (2 * y - 1) @ A[:, kept] @ direction
        coef[kept] = np.where(finite[kept], coef[kept], np.copysign(np.inf, direction))
    if levels:
        coef[~determined(A)] = np.nan
    logits = np.where(y == 1, np.inf, -np.inf)
    logits[rest] = fit.logits
    return Answer(coef, np.where(np.isfinite(coef), stderr, np.nan), fit.loglik, logits, status)


def small_dataset(random, n, p):
    """Ties, dummies, strong effects and proportions: data that are often separated or redundant."""
    kinds = [
        lambda: random.normal(size=n).round(2),
        lambda: random.integers(-2, 3, n),
        lambda: random.random(n) < random.uniform(0.05, 0.5),
        lambda: random.standard_cauchy(n).round(1),
    ]
    X = np.column_stack([kinds[kind]() for kind in random.integers(4, size=p)]).astype(float)
    y = 1.0 * (random.random(n) < expit(X @ random.normal(size=p) * random.uniform(0, 3)))
    if random.random() < 0.2:
        y[random.integers(n)] = 0.5
    return X, y


@contextmanager
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jlr.FitWarning)
        yield


def assert_same_fit(actual, expected, rtol=1e-8, status=jlr.Status.CONVERGED):
    """Both must have this status, since two failures would agree in every NaN.

    Coefficients are compared on the scale of their errors, so that zeros can agree.
    """
    assert actual.status == expected.status == status, (actual.status, expected.status, status)
    known = np.isfinite(expected.coef)
    if status == jlr.Status.CONVERGED:
        assert np.isfinite([*expected.coef, *expected.stderr, expected.loglik]).all()
    np.testing.assert_array_equal(actual.coef[~known], expected.coef[~known])
    scale = np.fmax(abs(expected.coef), expected.stderr)[known]
    assert (abs(actual.coef[known] - expected.coef[known]) <= rtol * scale).all()
    np.testing.assert_allclose(actual.stderr, expected.stderr, rtol=rtol)
    np.testing.assert_allclose(actual.loglik, expected.loglik, rtol=rtol, atol=1e-12)
