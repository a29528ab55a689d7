"""`check_derivatives` as a user meets it: inputs, costs, misbehaving functions and the report."""

import json
import math
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy.special import expit
from scipy.stats import norm
from test_checks_formulas import (
    N,
    changed,
    datasets,
    gradient,
    gradient_from,
    hessian,
    hessian_from,
    one_entry,
    variance,
)

import jaxlogreg as jlr

X, y, _ = datasets()["plain"]
first_row_hessian = hessian_from(lambda z, y: variance(z[0]))


def numpy_cost(theta, X, y):
    return np.mean(np.logaddexp(0, X @ theta) - y * (X @ theta))


def max_abs_cost(theta, X, y):
    z = X @ theta
    return jnp.mean(jnp.maximum(z, 0) - z * y + jnp.log1p(jnp.exp(-jnp.abs(z))))


@pytest.fixture(scope="module")
def report():
    names = ["one", "$a^$", "b\x1b[2J", "c"]
    return jlr.check_derivatives(X, y, gradient, first_row_hessian, names=names)


def test_the_first_rows_weight_is_named_although_it_is_right_at_zero(report):
    assert (report.ok, report.gradient.ok, report.hessian.ok) == (False, True, False)
    assert not report
    assert "One weight is used for all rows: the first row's" in str(report)
    assert "right at θ = 0" in str(report)
    assert "\x1b" not in str(report)


@pytest.mark.skipif("JAXLOGREG_COURSE_DATA" not in os.environ, reason="needs the course's files")
def test_the_published_hessian_is_named_on_the_courses_data():
    folder = Path(os.environ["JAXLOGREG_COURSE_DATA"])
    scores, admitted = np.loadtxt(folder / "ex4x.dat"), np.loadtxt(folder / "ex4y.dat")
    found = jlr.check_derivatives(jlr.add_intercept(scores), admitted, gradient, first_row_hessian)
    assert (found.gradient.kinds, found.hessian.kinds) == ((), ("one_weight",))


def test_the_listed_entries_hold_the_users_value_and_the_true_one(report):
    theta = next(p.theta for p in report.hessian.points if p.name == report.hessian.shown_at)
    for names, got, expected, _ in report.hessian.worst:
        index = tuple(map(report.names.index, names))
        assert got == first_row_hessian(theta, X, y)[index]
        assert expected == pytest.approx(hessian(theta, X, y)[index], rel=1e-12)


def test_the_third_opinion_agrees(report):
    right, wrong = report.gradient.third_opinion, report.hessian.third_opinion
    assert right.claimed == pytest.approx(right.finite_difference, rel=1e-9)
    assert wrong.claimed != pytest.approx(wrong.finite_difference, rel=1e-3)
    slopes = [right.taylor.slope, wrong.taylor.slope, report.cost.third_opinion.taylor.slope]
    assert slopes == pytest.approx([2, 2, 3], abs=0.1)


def test_one_point_is_near_the_optimum(report):
    theta = next(p.theta for p in report.gradient.points if p.name == "near the optimum")
    assert abs(gradient(theta, X, y)).max() < 0.02 * abs(gradient(0 * theta, X, y)).max()


def test_the_seed_alone_decides_the_points():
    first, again, other = (jlr.check_derivatives(X, y, seed=s).to_dict() for s in (1, 1, 2))
    assert first == again != other
    assert not jax.config.jax_enable_x64


def test_assert_derivatives_raises_the_report():
    assert jlr.assert_derivatives(X, y, gradient).hessian is None
    with pytest.raises(AssertionError, match="One weight is used for all rows"):
        jlr.assert_derivatives(X, y, hessian=first_row_hessian)


def with_python_floats(theta, X, y):
    return (
        sum((1 / (1 + math.exp(-x @ theta)) - label) * x for x, label in zip(X, y, strict=True)) / N
    )


def in_place(theta, X, y):
    y -= expit(X @ theta)
    X *= -y[:, None]
    theta[:] = X.mean(0)
    return theta


@pytest.mark.parametrize(
    "function",
    [
        changed(gradient, lambda g, t, X: g[:, None]),
        changed(gradient, lambda g, t, X: g[None]),
        changed(gradient, lambda g, t, X: g.tolist()),
        lambda t, X, y: X.T @ (jax.nn.sigmoid(X @ t) - y) / len(y) + 0 * t.at[0].set(0),
        with_python_floats,
        in_place,
    ],
)
def test_a_right_gradient_passes_in_any_style(function):
    jlr.assert_derivatives(X, y, function, hessian)


def test_overflow_and_float32_are_noted_but_pass():
    found = jlr.assert_derivatives(
        X,
        y,
        changed(gradient, lambda g, t, X: g.astype(np.float32)),
        hessian_from(lambda z, y: np.exp(z) / (1 + np.exp(z)) * (1 - expit(z))),
    )
    assert "returns float32" in found.gradient.notes[-1]
    assert "overflows at extreme logits" in found.hessian.notes[0]


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (lambda t, X, y: X @ t, "shape", "returns shape (40,), not (4,)"),
        (lambda t, X, y: None, "shape", "returns NoneType"),
        (lambda t, X, y: t + 1j, "shape", "returns complex128 values"),
        (lambda t, X, y: [t, 1], "shape", "returns list"),
        (lambda t, X, y: t * np.nan, "not_finite", "At every point it returns NaN"),
        (lambda t, X, y: gradient(t, X, y) * t / t, "not_finite", 'At "zero" it returns NaN'),
        (lambda t, X, y: X @ y, "exception", "raises ValueError: matmul"),
        (lambda t, X: t, "exception", "raises TypeError"),
    ],
)
def test_a_misbehaving_function_is_reported_as_such(function, kind, words):
    found = jlr.check_derivatives(X, y, function, hessian)
    assert (found.gradient.kinds, found.hessian.ok) == ((kind,), True)
    assert words in found.gradient.findings[0].text
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["gradient"]["ok"] is False


def test_wrong_autodiff_is_blamed_on_the_cost_and_on_what_copies_it():
    found = jlr.check_derivatives(X, y, jax.jit(jax.grad(max_abs_cost)), hessian, max_abs_cost)
    assert (found.cost.kinds, found.gradient.ok, found.hessian.ok) == (("autodiff",), False, True)
    assert 'wrong gradient at "zero"' in found.cost.findings[0].text
    assert found.cost.third_opinion.taylor.slope == pytest.approx(1, abs=0.1)


def test_a_cost_may_be_a_sum_and_close_over_its_penalty():
    l2 = np.array([0, 2.0, 2.0, 2.0])

    def cost(theta, X, y):
        h = jnp.clip(jax.nn.sigmoid(X @ theta), 1e-15, 1 - 1e-15)
        return -jnp.sum(y * jnp.log(h) + (1 - y) * jnp.log(1 - h)) + l2 @ theta**2 / 2

    stamped, labels, _ = datasets()["timestamps"]
    found = jlr.check_derivatives(
        stamped,
        labels,
        lambda t, X, y: N * gradient(t, X, y) + l2 * t,
        lambda t, X, y: N * hessian(t, X, y) + 2 * np.eye(4),
        cost,
    )
    assert (found.gradient.ok, found.cost.ok) == (True, True)
    assert found.hessian.findings == (
        ("penalty", "The penalty is misplaced: the cost does not penalise θ[0]."),
    )


def test_a_cost_may_branch_on_values():
    def cost(theta, X, y):
        return jnp.sum(theta**2) if y[0] < 2 else 0.0

    assert not jlr.assert_derivatives(X, y, lambda t, X, y: 2 * t, cost=cost).cost.notes


def test_a_cost_may_have_a_custom_reverse_derivative():
    softplus = jax.custom_vjp(lambda z: jnp.logaddexp(0, z))
    softplus.defvjp(lambda z: (softplus(z), z), lambda z, g: (g * jax.nn.sigmoid(z),))
    found = jlr.assert_derivatives(
        X, y, gradient, hessian, lambda t, X, y: jnp.mean(softplus(X @ t) - y * (X @ t))
    )
    assert not found.cost.notes


def test_another_loss_is_checked_on_its_own_terms():
    def probit(theta, X, y):
        return -np.mean(norm.logcdf((2 * y - 1) * (X @ theta)))

    right = gradient_from(lambda z, y: (norm.cdf(z) - y) * norm.pdf(z) / norm.cdf(z) / norm.sf(z))
    found = jlr.check_derivatives(X, y, right, hessian, probit)
    assert (found.gradient.kinds, found.hessian.kinds) == ((), ("other_cost",))


def test_a_numpy_cost_falls_back_on_finite_differences_and_says_so():
    slightly_wrong = changed(gradient, one_entry(1, 1 + 1e-6))
    assert not jlr.check_derivatives(X, y, slightly_wrong, cost=numpy_cost).ok
    found = jlr.check_derivatives(X, y, gradient, first_row_hessian, numpy_cost)
    assert (found.gradient.kinds, found.hessian.kinds) == ((), ("one_weight",))
    assert "JAX cannot trace the cost" in str(found)
    with pytest.raises(ValueError, match="Write the cost with jax.numpy"):
        jlr.check_derivatives(np.ones((N, 400)), y, cost=numpy_cost)


def test_a_cost_that_is_not_finite_fails():
    found = jlr.check_derivatives(X, y, cost=lambda t, X, y: np.nan * numpy_cost(t, X, y))
    assert (found.cost.kinds, found.gradient.kinds) == (("not_finite",), ("unchecked",))
    assert "not finite" in str(found)


def test_keywords_reach_only_the_functions_that_take_them():
    seen = []

    def spy(theta, X, y, **keywords):
        seen.append(keywords)
        return gradient(theta, X, y) + keywords["l2"] * np.r_[0, theta[1:]]

    found = jlr.check_derivatives(X, y, spy, lambda t, X, y: hessian(t, X, y), l2=0.3)
    assert seen[0] == {"l2": 0.3}
    assert (found.gradient.ok, found.hessian.kinds) == (True, ("penalty",))
    assert "no parameter for l2" in found.hessian.notes[-1]


def test_a_hessian_taken_in_blocks_is_the_same(monkeypatch):
    monkeypatch.setattr("jaxlogreg.checks.functions.BLOCK", N)
    jlr.assert_derivatives(X, y, gradient, hessian)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_data_frame_gives_the_names(library):
    frame = library.DataFrame({"one": [1] * N, "a": X[:, 1], "b": X[:, 2] > 0, "c": X[:, 3]})
    found = jlr.assert_derivatives(frame, library.Series(y), gradient, hessian)
    assert found.names == ("one", "a", "b", "c")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"X": np.where(X[3, 2] == X, np.nan, X)}, "X is NaN in row 3, column 2"),
        ({"X": X[None]}, "X must have shape"),
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"X": 1e200 * X}, "rescale"),
        ({"X": pd.DataFrame({"a": ["u"] * N})}, "X must hold real numbers"),
        ({"y": y[1:]}, "y has shape"),
        ({"y": 2 * y - 1}, "labels must lie in"),
        ({"weights": -y}, "not negative"),
        ({"weights": 0 * y}, "all zero"),
        ({"l2": [1, 2]}, "l2 must be one number"),
        ({"names": ["a"]}, "one name for each of the 4 columns"),
        ({"cost": lambda t, X, y: X @ t}, r"cost returns shape \(40,\)"),
        ({"cost": lambda t, X, y: {}["k"]}, "cost raises KeyError"),
    ],
)
def test_bad_input_is_refused(change, words):
    with pytest.raises(ValueError, match=words):
        jlr.check_derivatives(**{"X": X, "y": y} | change)


def test_plots_draw_on_the_given_axes_and_leave_names_alone(report):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert report.plot_errors(left) is left
    assert report.plot_taylor(right) is right
    figure.draw_without_rendering()  # "$a^$" is not valid mathtext
    assert left.images[0].get_array().shape == (5, 4)
    assert left.get_xticklabels()[1].get_text() == "$a^$"
    assert right.get_legend_handles_labels()[1][1] == "Hessian: slope 2.0 (dashed: 3)"


def test_a_report_without_values_still_plots():
    found = jlr.check_derivatives(X, y, lambda t, X, y: None)
    for plot in (found.plot_errors, found.plot_taylor):
        assert plot(Figure().subplots()).texts[0].get_text() == "No values to plot"


def test_one_number_for_l2_spares_the_intercept_as_in_fit():
    def spared(theta, X, y, l2):
        return gradient(theta, X, y) + l2 * np.r_[0, theta[1:]]

    def everywhere(theta, X, y, l2):
        return gradient(theta, X, y) + l2 * theta

    assert jlr.check_derivatives(X, y, spared, l2=0.1).ok
    assert jlr.check_derivatives(X, y, everywhere, l2=0.1).gradient.kinds == ("penalty",)
    assert jlr.check_derivatives(X[:, 1:], y, everywhere, l2=0.1).ok
    assert jlr.check_derivatives(X, y, l2=0.1).ok


def test_our_own_functions_get_the_same_verdicts_when_passed_by_name():
    ours = jlr.analytic.gradient, jlr.analytic.hessian, jlr.cost
    named, default = jlr.check_derivatives(X, y, *ours, l2=0.1), jlr.check_derivatives(X, y, l2=0.1)
    assert named.ok
    assert str(named) == str(default)
