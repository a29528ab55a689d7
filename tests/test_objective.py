import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from oracles import simulate, with_ones

import jaxlogreg as jlr
from jaxlogreg.core.sums import ROUTES, Block, Method, block_sums
from jaxlogreg.designs.dense import Dense
from jaxlogreg.designs.shared import Shared
from jaxlogreg.kernels import windows
from jaxlogreg.kernels.devices import ROWS, sharded_sums

EPS = np.finfo(float).eps
AUTODIFF = [jlr.cost, jax.jit(jax.grad(jlr.cost)), jax.jit(jax.hessian(jlr.cost))]
BY_HAND = [jlr.analytic.cost, jlr.analytic.gradient, jlr.analytic.hessian]


@pytest.mark.parametrize("functions", [AUTODIFF, BY_HAND], ids=["autodiff", "analytic"])
@pytest.mark.parametrize("y", [0.0, 1.0, 0.25])
def test_value_gradient_and_hessian_are_accurate_on_both_tails(functions, y):
    for z in [
        0.0,
        *(s * v for s in (-1, 1) for v in (1e-300, 1e-9, 0.5, 5.0, 20.0, 37.0, 100.0, 700.0)),
    ]:
        with mpmath.workdps(400), jax.enable_x64(True):
            h = 1 / (1 + mpmath.exp(-mpmath.mpf(z)))
            exact = [-y * mpmath.log(h) - (1 - y) * mpmath.log(1 - h), h - y, h * (1 - h)]
            for function, expected in zip(functions, exact, strict=True):
                got = function(jnp.array([z]), jnp.ones((1, 1)), jnp.array([y])).item()
                assert abs(got / expected - 1) < 5 * EPS, (z, function)


def test_numpy_input_stays_float64_with_x64_off():
    X, y = simulate(0, 40, 2)
    theta, weights, l2 = np.array([0.1, -0.2]), np.arange(40.0), np.array([0.0, 0.3])
    z = X @ theta + 0.5
    expected = np.average(np.logaddexp(0, z) - y * z, weights=weights) + 0.3 * 0.04 / 2
    for cost in (jlr.cost, jlr.analytic.cost):
        assert cost(theta, X, y, weights, np.full(40, 0.5), l2=l2) == pytest.approx(
            expected, rel=1e-14
        )


def test_a_column_of_labels_is_refused_rather_than_broadcast():
    with pytest.raises(ValueError, match="both must be"):
        jlr.cost(np.zeros(2), np.ones((4, 2)), np.ones((4, 1)))


def sweeps(A, y, w, offset, theta):
    """Every way of summing a block, for the columns A = [1, X]."""
    outcomes, column = (y[None], w[None], offset[None]), theta[:, None]
    for route in ROUTES:
        yield block_sums(Method(route=route), Block(Dense(A.T[None]), *outcomes), column)
    method, raw, centre = Method(), windows.RawBlock(A[:, 1:], y, w, offset), 0 * theta[1:]
    for design in (Shared(A.T), Shared(A.T[:-1], Dense(A.T[None, -1:]))):
        yield block_sums(method, Block(design, *outcomes), column)
    yield windows.raw_sums(method, True, raw, theta, centre)
    mesh = jax.sharding.Mesh(np.array(jax.devices()), (ROWS,))
    yield sharded_sums(raw, theta, centre, mesh, 7, method, True)


@pytest.mark.parametrize("p", [2, 100])
def test_every_sweep_gives_the_gradient_and_hessian_of_j(p):
    random = np.random.default_rng(p)
    X, y = simulate(1, 48, p)
    data = with_ones(X), y, random.random(48), random.normal(size=48)
    theta = random.normal(size=p + 1) / 20
    with jax.enable_x64(True):
        value, gradient, hessian = (np.asarray(f(jnp.asarray(theta), *data)) for f in AUTODIFF)
        results = jax.jit(lambda *a: list(sweeps(*a)))(*data, theta)
        raw = windows.RawBlock(*map(jnp.asarray, (X, *data[1:])))
        quick = windows.raw_sums(Method(), False, raw, jnp.asarray(theta), jnp.zeros(p))
    total = data[2].sum()
    np.testing.assert_allclose(np.asarray(quick) / total, gradient, atol=1e-13)
    for sums in jax.device_get(results):
        np.testing.assert_allclose(sums.loss / total, value, rtol=1e-13)
        np.testing.assert_allclose(sums.derivatives[0] / total, [*hessian, gradient], atol=1e-12)
        np.testing.assert_allclose(sums.column_bounds[0], abs(data[0]).max(0))


@pytest.mark.parametrize("function", [jlr.cost, jlr.analytic.gradient, jlr.analytic.hessian])
def test_signed_labels_and_column_vectors_are_refused(function):
    X, y = jlr.datasets.admissions()
    with pytest.raises(ValueError, match="y is -1.0 in row"):
        function(np.zeros(2), X, 2 * y - 1)
    with pytest.raises(ValueError, match=r"y has \(80, 1\)"):
        function(np.zeros(2), X, y[:, None])
    assert np.isnan(jax.jit(function)(np.zeros(2), X, 2 * y - 1)).all()
