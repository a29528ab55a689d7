"""A user's loss or optimizer is read afresh at each call, and sees only rows that count."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from oracles import glm, quiet, simulate, with_ones
from scipy.special import expit

import jaxlogreg as jlr

X, y = simulate(0, 150, 2)
FITTERS = {
    "fit": lambda loss: jlr.fit(X, y, loss=loss).coef,
    "batch": lambda loss: jlr.fit_many(X, np.stack([y, y]), loss=loss).coef[1],
    "descent": lambda loss: jlr.fit(X, y, loss=loss, solver="gradient_descent").coef,
    "core": lambda loss: jlr.core.fit(with_ones(X), y, loss=loss).coef,
}


@pytest.mark.parametrize("fitter", FITTERS)
def test_a_loss_is_read_afresh_at_each_call(fitter):
    weights = np.ones(2)

    def loss(z, y):
        return jnp.stack([(1 - y) * jax.nn.softplus(z), y * jax.nn.softplus(-z)]) @ weights

    for weights[1] in (1.0, 5.0):
        np.testing.assert_allclose(
            FITTERS[fitter](loss), glm(X, y, weights[y.astype(int)]).params, 1e-6
        )


def test_a_fit_keeps_the_loss_that_it_was_made_with(compilations):
    def loss(z, y):
        return jlr.logistic_loss(scale * z, y)

    scale = 2.0
    fit = jlr.fit(X, y, loss=loss)
    before = len(compilations)
    jlr.fit(X, y, loss=loss)
    assert len(compilations) == before > 0
    scale = 7.0
    np.testing.assert_allclose(fit.predict_proba(X), glm(X, y).fittedvalues)


def test_an_optimizer_is_read_afresh_at_each_call():
    optimizer, A = optax.sgd(lambda step: rate), with_ones(X)
    for rate in (0.01, 0.02):
        with quiet():
            fit = jlr.fit(X, y, solver="gradient_descent", optimizer=optimizer, max_iter=1)
        np.testing.assert_allclose(fit.coef, -rate * A.T @ (0.5 - y) / 150)


def test_descent_is_the_same_across_its_calls():
    with quiet():
        fit = jlr.fit(
            X,
            y,
            solver="gradient_descent",
            optimizer=optax.sgd(1e-3, 0.5),
            max_iter=9000,
            history=True,
        )
    A, theta, velocity = with_ones(X), np.zeros(3), 0
    for coef in fit.history.coef:
        assert abs(coef - theta).max() < 1e-11
        velocity = 0.5 * velocity + A.T @ (expit(A @ theta) - y) / 150
        theta = theta - 1e-3 * velocity
    assert len(fit.history.coef) == 9001


def log_binomial(z, y):
    return -y * z - (1 - y) * jnp.log1p(-jnp.exp(z))


@pytest.mark.parametrize("n", [189, 250_001])
@pytest.mark.parametrize(
    "options", [{}, {"cov": "robust"}, {"solver": "gradient_descent"}], ids=str
)
def test_a_loss_need_not_be_defined_on_padding_or_rows_of_no_weight(n, options):
    x, labels = 1.0 * (np.arange(n) % 2), (np.arange(n) % 5 == 0) | (np.arange(n) % 8 == 1)
    weights = np.r_[np.ones(n), 0]  # the last row's logit is far above zero
    fit = jlr.fit(
        np.r_[x, 99], np.r_[labels, 0], weights, loss=log_binomial, init=[-1, 0], **options
    )
    rates = np.array([labels[x == 0].mean(), labels[x == 1].mean()])
    np.testing.assert_allclose(np.exp(np.cumsum(fit.coef)), rates, 1e-6)
    assert fit.stderr[0] == pytest.approx(np.sqrt((1 / rates[0] - 1) / (x == 0).sum()), rel=1e-5)
    share = labels.mean()
    assert fit.null_loglik == pytest.approx(
        n * (share * np.log(share) + (1 - share) * np.log1p(-share))
    )
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict_proba([0, 1]), rates, 1e-6)


def test_a_loss_that_is_not_defined_at_the_start_asks_for_another():
    with pytest.warns(jlr.FitWarning, match="Pass an init"):
        assert jlr.fit(X, y, loss=log_binomial).status == jlr.Status.NOT_CONVERGED
