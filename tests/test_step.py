"""The step, its control and its test, and the direction solvers, on sums written by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxlogreg import Status
from jaxlogreg.core import loop
from jaxlogreg.core.directions import LU, AbsoluteEigenvalues, Cholesky
from jaxlogreg.core.loop import Pace, Rules, StopReason, Sums
from jaxlogreg.status import verdict

HESSIAN = np.array([[2.0, 1], [1, 3]])


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64(True):
        yield


def solve(solver, hessians, gradients):
    """Step, variances and inverse, with the batch first as NumPy has it."""

    def both(hessians, gradients):
        found = solver.direction(hessians, gradients)
        return found.step, found.variances, solver.inverse(found.factor)

    results = jax.jit(both)(np.moveaxis(hessians, 0, -1), gradients.T)
    return [np.moveaxis(np.asarray(a), -1, 0) for a in results]


@pytest.mark.parametrize("d", [1, 5, 128, 129])
@pytest.mark.parametrize("solver", [Cholesky(), AbsoluteEigenvalues(), LU()], ids=repr)
def test_each_solver_gives_newtons_direction(solver, d):
    random = np.random.default_rng(d)
    rows = random.normal(size=(2, 3 * d, d)) * 10 ** random.uniform(-2, 2, d)
    hessians, gradients = rows.mT @ rows, random.normal(size=(2, d))
    step, variances, inverse = solve(solver, hessians, gradients)
    expected = np.linalg.inv(hessians)
    size = np.sqrt(expected.diagonal(0, 1, 2))
    np.testing.assert_allclose(step, -np.matvec(expected, gradients), rtol=1e-7)
    np.testing.assert_allclose(variances, size**2, rtol=1e-9)
    assert abs((inverse - expected) / size[:, None] / size[..., None]).max() < 1e-9


@pytest.mark.parametrize("d", [2, 129])
def test_an_indefinite_hessian_spoils_only_its_own_cholesky_direction(d):
    hessians = np.stack([np.diag([*[1.0] * (d - 1), -4]), np.eye(d)])
    step = solve(Cholesky(), hessians, np.ones((2, d)))[0]
    assert np.isnan(step[0]).all()
    assert (step[1] == -1).all()


def test_the_other_solvers_on_the_matrices_that_they_are_for():
    saddle, skew = np.array([[[1.0, 0], [0, -4]]]), np.array([[[1.0, 2], [0, 1]]])
    np.testing.assert_allclose(
        solve(AbsoluteEigenvalues(), saddle, np.ones((1, 2)))[0], [[-1, -0.25]]
    )
    assert np.isfinite(solve(AbsoluteEigenvalues(), np.ones((1, 2, 2)), np.ones((1, 2)))[0]).all()
    np.testing.assert_allclose(solve(LU(), skew, np.ones((1, 2)))[0], [[1, -1]])


def take(state=None, cost=1.0, gradient=(1, 1), hessian=HESSIAN, bounds=1.0, max_iter=9, **rules):
    sums = Sums(*(jnp.asarray(a, float) for a in (cost, gradient, hessian, [bounds] * 2)))
    return loop.step(state or loop.begin(jnp.zeros(2)), sums, 1e-8, max_iter, Rules(**rules))


def test_a_step_that_lowers_j_is_taken_whole():
    first = take()
    np.testing.assert_allclose([*first.trial, first.decrement], [-0.4, -0.2, 0.6])
    second = take(first, cost=0.9)
    np.testing.assert_allclose(second.theta, [-0.4, -0.2])
    assert (first.n_iter, second.n_iter, second.cost, second.running) == (0, 1, 0.9, True)


@pytest.mark.parametrize(("cost", "length"), [(1.001, 0.5), (801, 0.01), (np.nan, 0.008)])
def test_a_step_that_raises_j_is_shortened(cost, length):
    state = take(take(), cost=cost)
    np.testing.assert_allclose(state.trial, length * np.array([-0.4, -0.2]))
    assert (state.n_iter, state.cost, state.running) == (0, 1, True)


def test_without_line_search_a_rise_is_accepted_and_nan_stops():
    assert take(take(), cost=2, line_search=False).cost == 2
    assert take(take(), cost=np.nan, line_search=False).stop_reason == StopReason.DOUBTFUL


@pytest.mark.parametrize(
    ("sums", "reason"),
    [
        ({"gradient": (1.6e-8, 1.6e-8)}, StopReason.PASSED),  # it moves a logit by 0.96e-8
        ({"gradient": (1.7e-8, 1.7e-8)}, StopReason.RUNNING),
        ({"gradient": (1e-9, 1e-9), "bounds": 100}, StopReason.RUNNING),
        ({"gradient": (0, 0), "cost": np.inf}, StopReason.RUNNING),  # a rough sweep
        ({"gradient": (0, 0), "hessian": HESSIAN * 1e-14}, StopReason.RUNNING),  # underflow
        ({"gradient": (0, 0), "hessian": [[1, 1], [1, 1 + 1e-6]]}, StopReason.PASSED),
        ({"gradient": (0, 0), "hessian": [[1, 1], [1, 1 + 1e-7]]}, StopReason.DOUBTFUL),
        ({"gradient": (0, 0), "hessian": [[1, 0], [0, -1]]}, StopReason.DOUBTFUL),
        ({"cost": np.nan}, StopReason.DOUBTFUL),
        ({"max_iter": 0}, StopReason.MAX_ITER),
    ],
)
def test_why_a_loop_stops(sums, reason):
    assert take(**sums).stop_reason == reason


def test_a_stopped_fit_stays_put_and_then_takes_its_last_step():
    passed = take(gradient=(1e-9, 1e-9))
    later = take(passed, cost=0.5)
    assert (later.cost, later.stop_reason) == (1, StopReason.PASSED)
    np.testing.assert_allclose(loop.finish(later).theta, [-4e-10, -2e-10])
    assert not loop.finish(take()).theta.any()


@pytest.mark.parametrize("stragglers", [0, 1])
def test_the_driver_waits_for_all_but_the_stragglers(stragglers):
    def sweep(theta, exact):  # J = cosh θ, which takes about |θ| steps
        cost = jnp.where(exact, jnp.cosh(theta[0]), jnp.inf)
        return Sums(cost, jnp.sinh(theta), jnp.cosh(theta)[None], jnp.ones_like(theta))

    start = loop.begin(jnp.array([[0.5, -0.5, 30]]))
    state = loop.run(sweep, start, 1e-8, 99, Rules(), Pace(2, stragglers))
    assert state.passed.tolist() == [True, True, not stragglers]
    assert abs(state.theta[0][state.passed]).max() < 1e-15


@pytest.mark.parametrize("xp", [np, jnp])
def test_the_verdicts_order_of_precedence(xp):
    facts = [(1, 1, 0, 0), (1, 1, 0, 1), (1, 0, 1, 1), (1, 0, 0, 1), (0, 1, 1, 1)]
    assert verdict(*xp.array(facts, bool).T).tolist() == list(Status)
