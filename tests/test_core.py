import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import glm, simulate, with_ones
from scipy.optimize import rosen
from sklearn.linear_model import LogisticRegression

import jaxlogreg as jlr
from jaxlogreg import Status

X, y = simulate(0, 30, 2)
A, random = with_ones(X), np.random.default_rng(0)
INPUTS = [A, 0.1 + 0.8 * y, 1 + random.random(30), random.normal(size=30), np.array(0.05)]


def coef(*inputs):
    return jlr.core.fit(*inputs).coef


def test_fit_follows_its_input():
    np.testing.assert_allclose(coef(A, y), glm(X, y).params, rtol=1e-10)
    single = coef(jnp.asarray(A), jnp.asarray(y))
    assert single.dtype == jnp.float32
    np.testing.assert_allclose(single, glm(X, y).params, rtol=1e-4)


def test_derivatives_in_every_input_match_finite_differences():
    with jax.enable_x64(True):
        arguments = range(5)
        forward = jax.jit(jax.jacfwd(coef, arguments))(*INPUTS)
        reverse = jax.jacrev(jax.jit(coef), arguments)(*map(jnp.asarray, INPUTS))
    for k in arguments:
        change = 1e-6 * random.normal(size=INPUTS[k].shape)
        up, down = (
            coef(*INPUTS[:k], INPUTS[k] + sign * change, *INPUTS[k + 1 :]) for sign in (1, -1)
        )
        for jacobian in (forward[k], reverse[k]):
            np.testing.assert_allclose(
                np.asarray(jacobian).reshape(3, -1) @ change.ravel(), (up - down) / 2, rtol=1e-5
            )


def test_second_derivatives_under_vmap():
    def slope(l2):
        return coef(*INPUTS[:4], l2)[1]

    points, h = np.array([0.05, 0.3]), 1e-4
    expected = [(slope(l2 + h) - 2 * slope(l2) + slope(l2 - h)) / h**2 for l2 in points]
    with jax.enable_x64(True):
        inner = jax.jit(jax.vmap(jax.grad(jax.grad(slope))))(points)
        outer = jax.jit(jax.hessian(lambda l2: jax.vmap(slope)(l2).sum()))(points)
    np.testing.assert_allclose(inner, expected, rtol=1e-4)
    np.testing.assert_allclose(outer, np.diag(expected), rtol=1e-4)


def test_without_an_optimum_derivatives_are_nan():
    flagged = A.copy()
    flagged[:, 2] = (y == 1) & (np.arange(30) < 10)
    designs = np.stack([A, A, flagged, A[:, [0, 1, 1]], A])
    labels = np.stack([y, X[:, 0] > np.median(X[:, 0]), y, y, y + 1])

    def slope(weights, X, y):
        solution = jlr.core.fit(X, y, weights)
        return solution.coef[1], solution.status

    with jax.enable_x64(True):
        gradient, status = jax.device_get(
            jax.jit(jax.vmap(jax.grad(slope, has_aux=True)))(np.ones((5, 30)), designs, labels)
        )
    assert status.tolist() == [
        Status.CONVERGED,
        Status.SEPARATED,
        Status.NOT_CONVERGED,
        Status.NOT_CONVERGED,
        Status.INVALID,
    ]
    assert np.isfinite(gradient[0]).all()
    assert np.isnan(gradient[1:]).all()


def test_fit_copes_with_bad_scaling():
    scaled = A * [1, 1e-9, 1e6] + [0, 0, 1.7e9]
    np.testing.assert_allclose(scaled @ coef(scaled, y), A @ glm(X, y).params, rtol=1e-7)


def test_newton_minimises_rosenbrock():
    def cost(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    with jax.enable_x64(True):
        solution = jax.device_get(
            jlr.core.newton(cost, jnp.array([0.0, 1.0]))
        )  # H is indefinite here
    assert solution.status == Status.CONVERGED
    assert rosen(solution.coef) < 1e-20


def test_newton_leaves_a_saddle_and_is_differentiable():
    def well(theta, depth):
        return theta["x"] ** 4 - depth * theta["x"] ** 2 + theta["y"] ** 2

    def distance(depth):
        return abs(jlr.core.newton(well, {"x": 0.0, "y": 1.0}, depth).coef["x"])

    with jax.enable_x64(True):
        value, slope = jax.device_get(jax.jit(jax.value_and_grad(distance))(8.0))
    np.testing.assert_allclose([value, slope], [2, 1 / 8])  # √(depth / 2)


@pytest.mark.parametrize(
    "cost", [lambda x: jnp.exp(-x), lambda x: -(x**2), lambda x: x**3], ids=["exp", "cap", "cubic"]
)
def test_newton_claims_no_minimum_where_there_is_none(cost):
    with jax.enable_x64(True):
        assert jlr.core.newton(cost, 1.0).status == Status.NOT_CONVERGED


@pytest.mark.parametrize("l2", [1e-4, 1e-6])
@pytest.mark.parametrize("intercept", [False, True])
def test_ridge_converges_in_float32(l2, intercept):
    wide = np.random.default_rng(0).normal(size=(200, 64))
    labels = 1.0 * (wide[:, 0] > 0)
    peer = LogisticRegression(
        C=1 / (200 * l2), fit_intercept=intercept, solver="newton-cholesky", tol=1e-12
    ).fit(wide[:, intercept:], labels)
    wide[:, :intercept] = 1
    got = jax.jit(jlr.core.fit)(wide, labels, l2=l2 * (np.arange(64) >= intercept))
    assert got.status == Status.CONVERGED
    np.testing.assert_allclose(
        got.coef, np.r_[peer.intercept_[:intercept], peer.coef_[0]], atol=1e-2
    )


def test_ridge_with_a_free_intercept_and_one_class_has_no_optimum():
    got = jax.jit(jlr.core.fit)(A, 0 * y, l2=np.array([0, 0.1, 0.1]))
    assert got.status == Status.NOT_CONVERGED


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_half_precision_is_fitted_in_float32(dtype):
    rounded = jnp.asarray(A, dtype)
    expected = glm(np.asarray(rounded, float)[:, 1:], y).params
    np.testing.assert_allclose(coef(rounded, jnp.asarray(y, dtype)), expected, rtol=1e-3)
    found = jlr.core.newton(lambda x: ((x - 3) ** 2).sum(), jnp.zeros(2, dtype))
    assert (found.status, found.coef.tolist()) == (Status.CONVERGED, [3, 3])


def test_failed_fits_that_are_masked_out_add_nothing_to_any_derivative():
    designs = np.stack([A, A, A[:, [0, 1, 1]], A * [1, np.nan, 1], A])
    labels = np.stack([y, X[:, 0] > np.median(X[:, 0]), y, y, y + 1])

    def total(scale, masked):
        fits = jax.vmap(jlr.core.fit)(np.nan_to_num(designs) * scale + 0 * designs, labels)
        kept = (fits.status == Status.CONVERGED) | ~masked
        return jnp.where(kept[:, None], fits.coef, 0).sum()

    value = glm(X, y).params.sum()  # coefficients fall as 1 / scale
    with jax.enable_x64(True):
        derivatives = jax.grad(total), jax.jacfwd(total), jax.hessian(total)
        for function, expected in zip(derivatives, (-value, -value, 2 * value), strict=True):
            compiled = jax.jit(function)
            assert compiled(1.0, np.True_) == pytest.approx(expected, rel=1e-7)
            assert np.isnan(compiled(1.0, np.False_))


def test_a_masked_failure_of_newton_adds_nothing_either():
    def total(shift):
        def one(bend):
            return jlr.core.newton(lambda x: bend * (x - shift) ** 2, 0.5)

        found = jax.vmap(one)(jnp.array([1.0, -1.0]))
        return jnp.where(found.status == Status.CONVERGED, found.coef, 0).sum()

    assert jax.grad(total)(2.0) == pytest.approx(1)
