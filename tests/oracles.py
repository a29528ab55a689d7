"""Answers that owe nothing to the code under test, and the data to ask them about."""

import warnings
from contextlib import contextmanager

import numpy as np
import statsmodels.api as sm
from scipy.linalg import null_space
from scipy.optimize import linprog
from scipy.special import expit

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


def linear_program(A, y):
    """The status, the rows that can be separated, and which coefficients keep a finite estimate."""
    kept = []
    for j in range(A.shape[1]):
        if np.linalg.matrix_rank(A[:, [*kept, j]]) > len(kept):
            kept.append(j)
    (n, d), K = (len(A), len(kept)), A[:, kept]
    binary = (y == 0) | (y == 1)
    # Maximise Σt over 0 ≤ t ≤ min(1, margin). A fractional row may not move at all.
    margins = np.hstack([-(2 * y - 1)[:, None] * K, np.eye(n)])[binary]
    still = np.hstack([K, np.zeros((n, n))])[~binary]
    bounds = [(None, None)] * d + [(0, float(free)) for free in binary]
    objective = np.r_[np.zeros(d), -np.ones(n)]
    best = linprog(objective, margins, np.zeros(len(margins)), still, np.zeros(len(still)), bounds)
    separated = best.x[d:] > 0.5
    finite = np.zeros(A.shape[1], bool)
    finite[kept] = abs(null_space(np.vstack([K[~separated], np.zeros(d)]))).sum(1) < 1e-9
    if separated.any():
        return jlr.Status.SEPARATED, separated, finite
    return jlr.Status.CONVERGED if finite.all() else jlr.Status.RANK_DEFICIENT, separated, finite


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


def assert_same_fit(actual, expected, rtol=1e-8):
    """Coefficients are compared on the scale of their errors, so that zeros can agree."""
    assert actual.status == expected.status
    known = np.isfinite(expected.coef)
    np.testing.assert_array_equal(actual.coef[~known], expected.coef[~known])
    scale = np.fmax(abs(expected.coef), expected.stderr)[known]
    assert (abs(actual.coef[known] - expected.coef[known]) <= rtol * scale).all()
    np.testing.assert_allclose(actual.stderr, expected.stderr, rtol=rtol)
    np.testing.assert_allclose(actual.loglik, expected.loglik, rtol=rtol, atol=1e-12)
