import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy.special import log_ndtr
from oracles import assert_same_fit, glm, newton, newton_path, quiet, simulate, with_ones
from scipy.special import expit

import jaxlogreg as jlr
from jaxlogreg.sources import stacked

X, y = simulate(0, 200, 2)
A = with_ones(X)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(40, 3000), st.booleans(), st.booleans(), st.booleans())
def test_matches_statsmodels(seed, n, weighted, shifted, fractional):
    random = np.random.default_rng(seed)
    X, y = simulate(seed, n, 2)
    y = (y + random.random(n)) / 2 if fractional else y
    weights = random.integers(1, 5, n) if weighted else None
    offset = random.normal(size=n) if shifted else None
    fit, expected = jlr.fit(X, y, weights, offset), glm(X, y, weights, offset)
    assert fit.status is jlr.Status.CONVERGED
    np.testing.assert_allclose(fit.coef, expected.params, rtol=1e-9)
    np.testing.assert_allclose(fit.stderr, expected.bse, rtol=1e-8)
    np.testing.assert_allclose(fit.predict_proba(X, offset), expected.fittedvalues, rtol=1e-9)
    np.testing.assert_allclose(
        [fit.deviance, fit.null_deviance], [expected.deviance, expected.null_deviance], rtol=1e-8
    )


def test_no_intercept():
    fit, expected = jlr.fit(A, y, intercept=False), sm.Logit(y, A).fit(disp=False)
    np.testing.assert_allclose(fit.coef, expected.params, rtol=1e-9)
    assert fit.null_loglik == pytest.approx(200 * np.log(0.5))


def test_l2_spares_the_intercept_and_hides_p_values():
    fit = jlr.fit(X, y, l2=0.3)
    gradient = A.T @ (expit(A @ fit.coef) - y) / 200 + 0.3 * fit.coef * [0, 1, 1]
    np.testing.assert_allclose(gradient, 0, atol=1e-13)
    assert fit.loglik == pytest.approx(sm.Logit(y, A).loglike(fit.coef), rel=1e-12)
    assert np.isnan(fit.p_values).all()
    assert " p " in jlr.fit(X, y).summary()
    assert " p " not in fit.summary()


@pytest.mark.parametrize("derivatives", ["rowwise", "full", "analytic"])
def test_every_route_takes_the_textbook_newton_steps(derivatives):
    theta = np.array([0.1, 0.0, -0.01])
    fit = jlr.fit(X, y, init=theta, derivatives=derivatives, history=True)
    assert len(fit.history.cost) == fit.n_iter + 1
    for cost, coef in zip(*fit.history, strict=True):
        h = expit(A @ theta)
        np.testing.assert_allclose(coef, theta, rtol=1e-11, atol=1e-15)
        assert cost == pytest.approx(-sm.Logit(y, A).loglike(theta) / 200, rel=1e-13)
        theta = theta - np.linalg.solve(A.T * (h * (1 - h)) @ A, A.T @ (h - y))
    assert_same_fit(fit, newton(X, y))


@pytest.mark.parametrize("init", [[30.0, 0, 0], [0, 500.0, -500], [5000.0, 0, 0]])
def test_step_control_recovers_from_a_saturated_start(init):
    fit = jlr.fit(X, y, init=init, history=True)
    np.testing.assert_allclose(fit.coef, glm(X, y).params, rtol=1e-9)
    assert (np.diff(fit.history.cost) < 1e-12).all()


def test_running_out_of_steps_gives_the_last_iterate_without_errors():
    with pytest.warns(jlr.FitWarning, match="after 2 steps"):
        fit = jlr.fit(X, y, max_iter=2)
    assert fit.status == jlr.Status.NOT_CONVERGED
    np.testing.assert_allclose(fit.coef, newton_path(X, y, 2)[-1])
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("dtype", [np.float32, np.int32, bool])
def test_float64_whatever_the_input(dtype):
    rounded = (np.median(X, 0) < X) if dtype is bool else (10 * X).astype(dtype)
    fit = jlr.fit(rounded, y.astype(dtype))
    assert fit.coef.dtype == np.float64
    np.testing.assert_allclose(fit.coef, glm(rounded.astype(float), y).params, rtol=1e-10)


def test_float32_on_request_centres_before_it_rounds():
    shifted = X + [1.7e9, 0]
    fit = jlr.fit(shifted, y, dtype="float32")
    assert fit.coef.dtype == np.float32
    np.testing.assert_allclose(fit.coef[1:], glm(X, y).params[1:], rtol=1e-4)


@pytest.mark.parametrize(
    "kind", ["plain", "sorted", "rare level", "fortran", "float32", "strided", "weighted"]
)
def test_large_fits_match_statsmodels(kind):
    X, y = simulate(3, 150_001, 3)
    weights = offset = None
    if kind == "sorted":
        X, y = X[y.argsort()], np.sort(y)
    elif kind == "rare level":
        X[:, 2], y[:4] = np.arange(len(y)) < 4, [0, 1, 1, 1]
    elif kind == "weighted":
        weights, offset = np.arange(len(y)) % 3, np.sin(np.arange(len(y)))
    X = {"fortran": np.asfortranarray(X), "float32": X.astype("f4"), "strided": X[:, ::-1]}.get(
        kind, X
    )
    fit, expected = jlr.fit(X, y, weights, offset), glm(X.astype(float), y, weights, offset)
    np.testing.assert_allclose(fit.coef, expected.params, rtol=1e-9)
    np.testing.assert_allclose(fit.stderr, expected.bse, rtol=1e-8)


@pytest.mark.parametrize(("n", "p"), [(1500, 20), (3000, 140)])
def test_wide_fits_match_statsmodels(n, p):
    X, y = simulate(4, n, p)
    fit, expected = jlr.fit(X, y), sm.Logit(y, with_ones(X)).fit(disp=False, tol=1e-13)
    np.testing.assert_allclose(fit.coef, expected.params, rtol=1e-8)
    np.testing.assert_allclose(fit.stderr, expected.bse, rtol=1e-8)


@pytest.mark.parametrize(("n", "p"), [(200, 2), (1500, 20)])
def test_an_ordinary_fit_is_one_compiled_call_from_a_good_start(n, p):
    data = simulate(5, n, p)
    with mock.patch.object(stacked, "fit_tiles", wraps=stacked.fit_tiles) as kernel:
        fit = jlr.fit(*data)
    assert kernel.call_count == 1
    assert fit.n_iter < jlr.fit(*data, history=True).n_iter


def test_new_row_counts_rarely_compile(compilations):
    for n in range(100, 9000, 45):
        assert jlr.fit(*simulate(n, n, 2)).n_obs == n
    assert len(compilations) <= 2


def test_descent_with_a_rate_is_the_textbook_update():
    with quiet():
        fit = jlr.fit(
            X, y, solver="gradient_descent", learning_rate=0.01, max_iter=50, history=True
        )
    theta = np.zeros(3)
    for coef in fit.history.coef:
        np.testing.assert_allclose(coef, theta, rtol=1e-12)
        theta = theta - 0.01 * A.T @ (expit(A @ theta) - y) / 200
    assert (fit.n_iter, len(fit.history.coef), fit.status) == (50, 51, jlr.Status.NOT_CONVERGED)


@pytest.mark.parametrize("design", [X, X * [1e-9, 1e6] + [0, 1.7e9]], ids=["plain", "badly scaled"])
def test_descent_picks_a_safe_step(design):
    fit = jlr.fit(design, y, solver="gradient_descent", history=True)
    np.testing.assert_allclose(fit.predict_proba(design), glm(X, y).fittedvalues, rtol=1e-7)
    assert (np.diff(fit.history.cost) < 1e-14).all()


def test_descent_takes_any_optax_optimizer():
    fit = jlr.fit(X, y, solver="gradient_descent", optimizer=optax.lbfgs())
    np.testing.assert_allclose(fit.coef, glm(X, y).params, rtol=1e-6)


def test_own_derivatives_get_weights_offset_and_l2():
    data = X, y, np.arange(200) % 4, np.cos(np.arange(200))
    fit = jlr.fit(*data, l2=0.1, derivatives=(jlr.analytic.gradient, jlr.analytic.hessian))
    assert_same_fit(fit, newton(*data, l2=0.1))


def test_a_wrong_gradient_is_never_called_converged():
    def shifted(theta, X, y):
        return (X.T @ (expit(X @ theta) - y) / len(y) + 1e-3)[:, None]

    with pytest.warns(jlr.FitWarning, match="Not converged"):
        fit = jlr.fit(X, y, derivatives=(shifted, jlr.analytic.hessian), line_search=False)
    np.testing.assert_allclose(shifted(fit.coef, A, y), 0, atol=1e-12)


def probit(z, y):
    return -y * log_ndtr(z) - (1 - y) * log_ndtr(-z)


def cloglog(z, y):
    return -y * jnp.log(-jnp.expm1(-jnp.exp(z))) + (1 - y) * jnp.exp(z)


@pytest.mark.parametrize(
    ("loss", "link"), [(probit, sm.families.links.Probit), (cloglog, sm.families.links.CLogLog)]
)
def test_any_row_loss(loss, link):
    expected = glm(X, y, link=link())
    observed = np.sqrt(
        np.diag(np.linalg.inv(-expected.model.hessian(expected.params, observed=True)))
    )
    for fit in (jlr.fit(X, y, loss=loss), jlr.fit_many(X, np.stack([y, y]), loss=loss)[1]):
        np.testing.assert_allclose(fit.coef, expected.params, rtol=1e-8)
        np.testing.assert_allclose(fit.stderr, observed, rtol=1e-6)
        np.testing.assert_allclose(fit.predict_proba(X), expected.fittedvalues, rtol=1e-8)
        assert fit.null_deviance == pytest.approx(expected.null_deviance)


def naive(z, y):
    return jnp.log(1 + jnp.exp(z)) - y * z


@pytest.mark.parametrize("loss", [probit, naive])
def test_another_loss_claims_no_verdict_on_separated_data(loss):
    with pytest.warns(jlr.FitWarning, match="may have no minimum"):
        fit = jlr.fit(X, X[:, 0] > np.median(X[:, 0]), loss=loss, history=True)
    assert fit.status == jlr.Status.NOT_CONVERGED
    assert fit.history.cost[-1] == fit.cost < 0.01


def spoil(values, place, value):
    values = np.array(values, float)
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoil(X, (7, 1), np.nan)}, "X is NaN in row 7, column 1"),
        ({"X": spoil(X, (100, 0), np.inf), "weights": spoil(y + 1, 100, 0)}, "X is inf in row 100"),
        ({"X": np.ma.masked_equal(spoil(X, (9, 0), -99), -99)}, "X is NaN in row 9"),
        ({"y": spoil(y, 3, np.nan)}, "y is nan in row 3"),
        ({"y": spoil(y, 5, 2)}, r"y must .* \[0, 1\].* row 5"),
        ({"weights": spoil(y + 1, 4, -1)}, "weights is -1.0 in row 4"),
        ({"weights": spoil(y + 1, 4, np.inf)}, "weights is inf in row 4"),
        ({"weights": 0 * y}, "weights are all zero"),
        ({"offset": spoil(y, 6, -np.inf)}, "offset is -inf in row 6"),
        ({"y": y[1:]}, r"y has shape \(199,\), but X has 200 rows"),
        ({"X": X[:0], "y": y[:0]}, "X is empty"),
        ({"X": X[None]}, "use fit_many"),
        ({"X": X + 0j}, "X must hold real numbers"),
        ({"X": np.broadcast_to(0.0, (200, 10**6))}, "the limit is 5,000"),
        ({"init": [0, 0]}, "init must be of shape"),
        ({"l2": -1.0}, "l2 must be finite and not negative"),
        ({"l2": [1, 2]}, "l2 must be one number"),
        ({"solver": "lbfgs"}, "solver must be"),
        ({"learning_rate": 0.1}, "need solver="),
        ({"firth": True, "l2": 1}, "firth cannot be combined with l2"),
        ({"firth": True, "loss": probit}, "firth cannot be combined with loss"),
        ({"derivatives": "analytic", "loss": probit}, "is for the logistic loss"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"device": "tpu"}, "not available"),
        ({"firth": "no"}, "firth must be True or False"),
        ({"derivatives": (lambda theta, X, y: 0,) * 2, "l2": 1}, r"must take \(theta, X, y, l2\)"),
        ({"tol": 0}, "tol must be a positive number"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        jlr.fit(**{"X": X, "y": y} | change)


def test_tracers_are_pointed_to_core():
    with pytest.raises(TypeError, match="core.fit"):
        jax.jit(lambda X: jlr.fit(X, y).coef)(X)


def test_inputs_are_neither_changed_nor_kept():
    arrays = [X.copy(), y.copy(), y + 1, y / 9]
    for array in arrays:
        array.flags.writeable = False
    fit, references = jlr.fit(*arrays), list(map(weakref.ref, arrays))
    del arrays, array
    gc.collect()
    assert [reference() for reference in references] == [None] * 4
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).coef, fit.coef)


def test_fits_from_several_threads_are_right():
    datasets = [simulate(seed, n, 3) for seed, n in enumerate([300, 150_000, 2000] * 6)]
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda data: jlr.fit(*data), datasets))
    for fit, data in zip(fits, datasets, strict=True):
        np.testing.assert_array_equal(fit.coef, jlr.fit(*data).coef)
        assert_same_fit(fit, newton(*data))


def test_global_config_is_left_alone():
    script = """
import sys, jaxlogreg
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
jaxlogreg.fit([1, 2, 3, 4], [0, 1, 0, 1]).summary()
assert before.items() <= jax.config.values.items() and jax.numpy.zeros(1).dtype == "float32"
assert not {"pandas", "matplotlib", "optax"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
