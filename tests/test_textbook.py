"""Every tuned path takes the steps of `textbook.newton_step`, and that takes NumPy's."""

import inspect
from pathlib import Path

import jax
import numpy as np
import pytest
from oracles import quiet, simulate, with_ones
from scipy.special import expit

import jaxlogreg as jlr
from jaxlogreg.core.textbook import newton_step

STEPS, L2 = 3, 0.01


def problem(n, p):
    X, y = simulate(0, n, p)
    random = np.random.default_rng(1)
    return X, y, random.integers(1, 4, n).astype(float), random.normal(size=n) / 4


def iterates(X, y, weights, offset):
    """θ after each of the first steps from zero."""
    A = with_ones(X)
    rest = {"weights": weights, "offset": offset, "l2": L2 * (np.arange(A.shape[1]) > 0)}
    path = [np.zeros(A.shape[1])]
    with jax.enable_x64(True):
        step = jax.jit(newton_step)
        for _ in range(STEPS):
            path.append(np.asarray(step(path[-1], A, y, **rest)))
    return np.array(path[1:])


def assert_on_path(coef, expected):
    np.testing.assert_allclose(coef, expected, rtol=0, atol=1e-10 * abs(expected).max())


def test_the_textbook_step_is_the_one_derived_by_hand():
    X, y, weights, offset = problem(200, 2)
    A, share, ridge = with_ones(X), weights / weights.sum(), np.diag([0, L2, L2])
    theta = np.zeros(3)
    for found in iterates(X, y, weights, offset):
        h = expit(A @ theta + offset)
        hessian = A.T * (share * h * (1 - h)) @ A + ridge
        step = np.linalg.solve(hessian, A.T @ (share * (h - y)) + ridge @ theta)
        assert abs(step).max() > 1e-6  # so that a path one step ahead or behind would differ
        theta -= step
        assert_on_path(found, theta)


def test_the_mathematics_page_shows_it():
    page = (Path(__file__).parent.parent / "docs/mathematics.md").read_text("utf-8")
    assert inspect.getsource(newton_step) in page


def in_chunks(X, y, weights, offset, **options):
    parts = [slice(first, first + 70) for first in range(0, len(y), 70)]
    return jlr.fit_chunks([(X[at], y[at], weights[at], offset[at]) for at in parts], **options)


def stacked(X, y, *rest, **options):
    return jlr.fit_many(np.stack([X[::-1], X]), np.stack([y, y]), *rest, **options)[1]


def shared(X, y, *rest, **options):
    return jlr.fit_many(X, np.stack([1 - y, y]), *rest, **options)[1]


def ragged(*arrays, **options):
    return jlr.fit_many(*([a[:150], a] for a in arrays), **options)[1]


OWN = jlr.analytic.gradient, jlr.analytic.hessian
PATHS = {
    "tile": (jlr.fit, 200, 2, {}),
    "tile past elimination": (jlr.fit, 900, 130, {}),
    "full": (jlr.fit, 200, 2, {"derivatives": "full"}),
    "analytic": (jlr.fit, 200, 2, {"derivatives": "analytic"}),
    "own derivatives": (jlr.fit, 200, 2, {"derivatives": OWN}),
    "windows": (jlr.fit, 300_000, 2, {}),
    "chunks": (in_chunks, 200, 2, {}),
    "shards": (jlr.fit, 200, 2, {"device": jax.devices()}),
    "stack": (stacked, 200, 2, {}),
    "stack on a device": (stacked, 200, 2, {"device": jax.devices()[-1]}),
    "shared": (shared, 200, 2, {}),
    "shared on a device": (shared, 200, 2, {"device": jax.devices()[-1]}),
    "ragged": (ragged, 200, 2, {}),
}


@pytest.mark.parametrize(("fit", "n", "p", "options"), PATHS.values(), ids=PATHS)
def test_each_path_takes_the_textbooks_steps(fit, n, p, options):
    data = problem(n, p)
    expected = iterates(*data)
    with quiet():
        assert_on_path(fit(*data, l2=L2, max_iter=STEPS, **options).coef, expected[-1])
    history = fit(*data, l2=L2, history=True, **options).history
    assert_on_path(history.coef[1 : STEPS + 1], expected)


def test_the_pure_fits_take_them_too():
    X, y, weights, offset = problem(200, 2)
    arguments = with_ones(X), y, weights, offset, L2 * np.array([0.0, 1, 1])
    expected = iterates(X, y, weights, offset)
    with jax.enable_x64(True):
        stopped = jlr.core.newton(jlr.cost, np.zeros(3), *arguments, max_iter=STEPS)
        assert_on_path(np.asarray(stopped.coef), expected[-1])
    # `core.fit` shows no iterate but the last, so that must be a fixed point of the step.
    found = jlr.core.fit(*arguments).coef
    with jax.enable_x64(True):
        rest = dict(zip(["weights", "offset", "l2"], arguments[2:], strict=True))
        assert_on_path(np.asarray(newton_step(found, *arguments[:2], **rest)), found)
