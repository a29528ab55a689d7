"""Right formulas pass and planted bugs fail, with the right explanation or none, on hard data."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit

import jaxlogreg as jlr

N = 40


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def gradient_from(residual):
    def gradient(theta, X, y, weights=None, offset=0.0, l2=0.0):
        w = np.ones(len(y)) if weights is None else weights
        return X.T @ (w * residual(X @ theta + offset, y)) / w.sum() + l2 * theta

    return gradient


def hessian_from(curvature):
    def hessian(theta, X, y, weights=None, offset=0.0, l2=0.0):
        w = np.ones(len(y)) if weights is None else weights
        rows = w * curvature(X @ theta + offset, y)
        return X.T @ (rows[:, None] * X) / w.sum() + l2 * np.eye(len(theta))

    return hessian


def variance(z):
    return sigmoid(z) * (1 - sigmoid(z))


def chain_rule(z, y):
    h = sigmoid(z)
    return (-y / h + (1 - y) / (1 - h)) * np.exp(-z) / (1 + np.exp(-z)) ** 2


gradient = gradient_from(lambda z, y: sigmoid(z) - y)
hessian = hessian_from(lambda z, y: variance(z))

RIGHT = {
    "textbook": (gradient, hessian),
    "exp(z)": (
        gradient_from(lambda z, y: np.exp(z) / (1 + np.exp(z)) - y),
        hessian_from(lambda z, y: np.exp(z) / (1 + np.exp(z)) ** 2),
    ),
    "tanh": (
        gradient_from(lambda z, y: (1 + np.tanh(z / 2)) / 2 - y),
        hessian_from(lambda z, y: (1 - np.tanh(z / 2) ** 2) / 4),
    ),
    "chain rule": (
        gradient_from(chain_rule),
        hessian_from(lambda z, y: expit(z) - expit(z) ** 2),
    ),
    "clipped to avoid overflow": (
        gradient_from(lambda z, y: sigmoid(np.clip(z, -30, 30)) - y),
        hessian_from(lambda z, y: variance(np.clip(z, -500, 500))),
    ),
}


def changed(function, change):
    return lambda theta, X, y, **given: change(function(theta, X, y, **given), theta, X)


def one_entry(index, factor):
    def change(result, theta, X):
        result[index] *= factor
        return result

    return change


def shifted(z, y):
    return np.roll(sigmoid(z), 1)


def all_but_last(z):
    return np.arange(len(z)) < len(z) - 1


# Each bug comes with the explanations that are true of it.
NONE = ("unexplained",)
GRADIENT_BUGS = {
    "no 1/m": (changed(gradient, lambda g, t, X: g * len(X)), ("factor",)),
    "negated": (changed(gradient, lambda g, t, X: -g), ("sign",)),
    "negated sum": (changed(gradient, lambda g, t, X: -g * len(X)), ("sign", "factor")),
    "base 2": (changed(gradient, lambda g, t, X: g / np.log(2)), ("factor",)),
    "no sigmoid": (gradient_from(lambda z, y: z - y), ("row_weights",)),
    "squared error's": (
        gradient_from(lambda z, y: (sigmoid(z) - y) * variance(z)),
        ("row_weights",),
    ),
    "one entry by 1e-6": (changed(gradient, one_entry(1, 1 + 1e-6)), NONE),
    "one entry negated": (changed(gradient, one_entry(-1, -1)), NONE),
    "one entry zero": (changed(gradient, one_entry(0, 0)), NONE),
    "reversed": (changed(gradient, lambda g, t, X: g[::-1]), NONE),
    "absolute": (changed(gradient, lambda g, t, X: abs(g)), NONE),
    "normalised": (changed(gradient, lambda g, t, X: g / np.linalg.norm(g)), NONE),
    "all zeros": (changed(gradient, lambda g, t, X: 0 * g), NONE),
    "L1 term": (changed(gradient, lambda g, t, X: g + 0.1 * abs(X).mean(0) * np.sign(t)), NONE),
    "stale θ": (lambda t, X, y, **given: gradient(0 * t, X, y, **given), NONE),
    "row dropped": (gradient_from(lambda z, y: (sigmoid(z) - y) * all_but_last(z)), NONE),
    "rows shifted": (gradient_from(lambda z, y: shifted(z, y) - y), NONE),
    "labels smoothed": (gradient_from(lambda z, y: sigmoid(z) - 0.99 * y - 0.005), NONE),
    "temperature": (gradient_from(lambda z, y: sigmoid(1.0001 * z) - y), NONE),
    "z clipped at 10": (gradient_from(lambda z, y: sigmoid(np.clip(z, -10, 10)) - y), NONE),
    "h clipped": (gradient_from(lambda z, y: np.clip(sigmoid(z), 1e-4, 1 - 1e-4) - y), NONE),
    "wrong far tail": (gradient_from(lambda z, y: np.where(z < -45, 1, sigmoid(z)) - y), NONE),
}
HESSIAN_BUGS = {
    "no 1/m": (changed(hessian, lambda H, t, X: H * len(X)), ("factor",)),
    "negated": (changed(hessian, lambda H, t, X: -H), ("sign",)),
    "first row's weight": (hessian_from(lambda z, y: variance(z[0])), ("one_weight",)),
    "another row's weight": (hessian_from(lambda z, y: variance(z[7])), ("one_weight",)),
    "mean weight": (hessian_from(lambda z, y: variance(z).mean()), ("one_weight",)),
    "Böhning's bound": (hessian_from(lambda z, y: 0.25), ("one_weight",)),
    "inner product": (
        hessian_from(lambda z, y: sigmoid(z) @ (1 - sigmoid(z))),
        ("one_weight", "factor"),
    ),
    "h for h(1 - h)": (hessian_from(lambda z, y: sigmoid(z)), ("row_weights",)),
    "h squared": (hessian_from(lambda z, y: sigmoid(z) ** 2), ("row_weights",)),
    "weights twice": (hessian_from(lambda z, y: variance(z) ** 2), ("row_weights",)),
    "upper triangle": (changed(hessian, lambda H, t, X: np.triu(H)), ("asymmetric",)),
    "one side by 1e-6": (changed(hessian, one_entry((0, 1), 1 + 1e-6)), ("asymmetric",)),
    "diagonal entry by 1e-6": (changed(hessian, one_entry((1, 1), 1 + 1e-6)), NONE),
    "pair by 1e-6": (changed(hessian, one_entry(([0, 1], [1, 0]), 1 + 1e-6)), NONE),
    "diagonal only": (changed(hessian, lambda H, t, X: np.diag(np.diag(H))), NONE),
    "diagonal doubled": (changed(hessian, lambda H, t, X: H + np.diag(np.diag(H))), NONE),
    "reversed": (changed(hessian, lambda H, t, X: H[::-1, ::-1]), NONE),
    "squared": (changed(hessian, lambda H, t, X: H * H), NONE),
    "factor that varies": (changed(hessian, lambda H, t, X: H * (2 + np.tanh(X[0] @ t))), NONE),
    "rows shifted": (hessian_from(lambda z, y: np.roll(variance(z), 1)), NONE),
    "row dropped": (hessian_from(lambda z, y: variance(z) * all_but_last(z)), NONE),
    "power 1.001": (hessian_from(lambda z, y: variance(z) ** 1.001), NONE),
    "weights floored": (hessian_from(lambda z, y: np.maximum(variance(z), 1e-4)), NONE),
    "weights plus 1e-6": (hessian_from(lambda z, y: variance(z) + 1e-6), NONE),
    "normal density": (hessian_from(lambda z, y: np.exp(-z * z / 4) / 4), NONE),
}


@cache
def datasets(seed=0):
    """All of one shape, so that they share their compilations."""
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, N))
    y = 1.0 * (random.random(N) < expit(a - b))
    year, level = random.integers(1990, 2025, N) * 1.0, np.arange(N) % 3
    tables = {
        "plain": ([a, b, c], y, {}),
        "timestamps": ([1.7e9 + 3600 * a, b, c], y, {}),
        "tiny and huge units": ([1e-9 * a, 1e9 * b, c], y, {}),
        "cubic in the year": ([year, year**2, year**3], y, {}),
        "separated": ([a, b, c], 1.0 * (a > 0), {}),
        "dummy trap": ([level == 0, level == 1, level == 2], y, {}),
        "zero column": ([a, b, 0 * c], y, {}),
        "one class": ([a, b, c], 0 * y, {}),
        "outlier": ([np.r_[1e8, a[1:]], b, c], y, {}),
        "proportions": ([a, b, c], random.random(N), {}),
        "large offset": ([a, b, c], y, {"offset": 40 + c}),
        "everything": (
            [1e3 + a, 1e-6 * b, c],
            y,
            {
                "weights": np.r_[0, 10 ** random.uniform(0, 6, N - 1)],
                "offset": a * b,
                "l2": np.full(4, 0.3),
            },
        ),
    }
    return {
        name: (np.column_stack([np.ones(N), *columns]), labels, given)
        for name, (columns, labels, given) in tables.items()
    }


@pytest.mark.parametrize(("seed", "data"), list(enumerate(datasets())))
def test_right_formulas_raise_no_alarm(seed, data):
    X, y, given = datasets(seed)[data]
    for name, functions in RIGHT.items():
        report = jlr.check_derivatives(X, y, *functions, seed=seed, **given)
        assert report.ok, f"{name}\n{report}"


@pytest.mark.parametrize("data", datasets())
def test_the_analytic_formulas_pass_without_a_note(data):
    X, y, given = datasets()[data]
    report = jlr.assert_derivatives(X, y, **given)
    assert not report.gradient.notes + report.hessian.notes + report.cost.notes


@pytest.mark.parametrize("data", ["plain", "timestamps"])
@pytest.mark.parametrize(("part", "bugs"), [("gradient", GRADIENT_BUGS), ("hessian", HESSIAN_BUGS)])
def test_each_bug_fails_with_its_own_explanation_or_none(part, bugs, data):
    X, y, _ = datasets()[data]
    found = {
        name: getattr(jlr.check_derivatives(X, y, **{part: function}), part).kinds
        for name, (function, _) in bugs.items()
    }
    assert found == {name: kinds for name, (_, kinds) in bugs.items()}


@pytest.mark.parametrize("seed", range(8))
def test_an_error_of_one_in_a_million_is_located_in_any_units(seed):
    random = np.random.default_rng(seed)
    X, y, _ = datasets(seed)["plain"]
    X = (X + [0, *10 ** random.uniform(-1, 4, 3)]) * 10 ** random.uniform(-9, 9, 4)
    j, k = random.integers(4, size=2)
    report = jlr.check_derivatives(
        X,
        y,
        changed(gradient, one_entry(j, 1 + 1e-6)),
        changed(hessian, one_entry((j, k), 1 - 1e-6)),
        names=["a", "b", "c", "d"],
        seed=seed,
    )
    assert [entry.names for entry in report.gradient.worst] == [("abcd"[j],)]
    assert [entry.names for entry in report.hessian.worst] == [("abcd"[j], "abcd"[k])]


SPARED = np.array([0, 0.3, 0.3, 0.3])


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ({"l2": 0.3}, {}, "penalty is missing"),
        ({"l2": SPARED}, {"l2": 0.3}, "does not penalise θ[0]"),
        ({"l2": np.full(4, 0.3)}, {"l2": SPARED}, "missing on θ[0]"),
        ({"l2": 0.3}, {"l2": 0.3}, "does not penalise θ[0]"),
        ({"l2": SPARED}, {"l2": SPARED[::-1]}, "missing on θ[3]"),
        ({"l2": SPARED}, {"l2": 2 * SPARED}, "penalty's term is 2 times"),
        ({"l2": 0.3}, {"l2": 0.3 / N}, "divided by m once too often"),
        ({"l2": 0.3}, {"l2": -0.3}, "penalty's term is negated"),
        ({}, {"l2": 0.01}, "a penalty that the cost does not have: l2 = 0.01"),
        ({"weights": np.arange(N) + 1.0}, {}, "`weights` is ignored"),
        ({"offset": np.linspace(-1, 2, N)}, {}, "offset is ignored"),
        ({"offset": np.linspace(-1, 2, N)}, {"offset": -np.linspace(-1, 2, N)}, "subtracted"),
    ],
)
def test_mistakes_in_the_penalty_weights_and_offset_are_named(right, wrong, words):
    X, y, _ = datasets()["plain"]
    report = jlr.check_derivatives(
        X, y, lambda *args: gradient(*args, **wrong), lambda *args: hessian(*args, **wrong), **right
    )
    for check in (report.gradient, report.hessian):
        assert any(words in finding.text for finding in check.findings), report


def test_several_mistakes_at_once_are_all_named():
    X, y, _ = datasets()["plain"]
    wrong = hessian_from(lambda z, y: N * variance(z[0]))
    report = jlr.check_derivatives(X, y, hessian=lambda *args: wrong(*args), l2=0.3)
    assert report.hessian.kinds == ("one_weight", "factor", "penalty")
    assert "1/m is missing" in report.hessian.findings[1].text
