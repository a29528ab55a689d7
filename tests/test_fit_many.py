import io
import itertools
import time
import tracemalloc

import jax
import numpy as np
import pytest
import statsmodels.api as sm
from oracles import (
    assert_same_fit,
    firth,
    glm,
    limit,
    newton,
    newton_path,
    quiet,
    simulate,
    with_ones,
)

import jaxlogreg as jlr
from jaxlogreg import Status
from jaxlogreg.output import progress
from jaxlogreg.runtime.workers import CORES, parallel


def oracle(X, y, weights=None, offset=None, **options):
    """The other options choose only the way to the optimum."""
    if options.get("firth"):
        return firth(X, y)
    model = {name: options[name] for name in ("l2", "cov", "cluster") if name in options}
    if model or len(y) > 1000:
        return newton(X, y, weights, offset, **model)
    return limit(X, y, weights, offset)


def assert_each_is_right(fits, arguments):
    """Each equals the oracle's fit to its arguments, and that of `fit`."""
    with quiet():
        for fit, each in zip(fits, arguments, strict=True):
            expected = oracle(**each)
            rtol = 1e-5 if each.get("solver") == "gradient_descent" else 1e-8
            assert_same_fit(fit, expected, rtol, expected.status)
            assert_same_fit(fit, jlr.fit(**each), status=expected.status)


def test_a_stack_with_troubled_fits_among_the_rest():
    X, y = simulate(0, 700, 20, 2)
    X[5, :, 1] = X[5, :, 0]
    with pytest.warns(
        jlr.FitWarning, match=r"of 700 fits .* 1 RANK_DEFICIENT, \d+ SEPARATED"
    ) as caught:
        fits = jlr.fit_many(X, y)
    assert len(caught) == 1
    assert_each_is_right(fits, ({"X": a, "y": b} for a, b in zip(X, y, strict=True)))


def test_a_large_stack_matches_statsmodels():
    X, y = simulate(1, 2600, 80, 2)
    fits = jlr.fit_many(X, y)
    for index in range(0, 2600, 173):
        np.testing.assert_allclose(fits.coef[index], glm(X[index], y[index]).params, rtol=1e-9)
        np.testing.assert_allclose(
            fits.predict_proba(X)[index], glm(X[index], y[index]).fittedvalues
        )


@pytest.mark.parametrize("varied", ["y", "weights", "offset", "l2", "init"])
def test_a_shared_design(varied):
    random = np.random.default_rng(2)
    X, y = simulate(2, 300, 2)
    values = {
        "y": 1.0 * (random.random((40, 300)) < np.linspace(0, 0.5, 40)[:, None]),
        "weights": random.poisson(1, (40, 300)),
        "offset": random.normal(size=(40, 300)),
        "l2": np.linspace(0, 1, 40),
        "init": random.normal(size=(40, 3)) / 10,
    }[varied]
    with quiet():
        fits = jlr.fit_many(**{"X": X, "y": y, varied: values})
    assert_each_is_right(fits, ({"X": X, "y": y, varied: value} for value in values))


def test_a_shared_design_is_not_copied_for_each_fit():
    X, y = simulate(3, 2000, 12)
    l2 = np.linspace(0, 1, 1000)
    jlr.fit_many(X, y, l2=l2)
    tracemalloc.start()
    fits = jlr.fit_many(X, y, l2=l2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * X.nbytes / 10 + CORES * 2**23
    for k in range(0, 1000, 111):
        assert_same_fit(fits[k], newton(X, y, l2=l2[k]))


def test_ragged_lists_keep_their_order():
    sizes = [*np.random.default_rng(4).integers(3, 400, 60), 9000, 200_000]
    datasets = [simulate(seed, n, 3) for seed, n in enumerate(sizes)]
    weights = [1 + np.arange(n) % 2 for n in sizes]
    with quiet():
        fits = jlr.fit_many(*map(list, zip(*datasets, strict=True)), weights)
    assert_each_is_right(
        fits, ({"X": X, "y": y, "weights": w} for (X, y), w in zip(datasets, weights, strict=True))
    )


def test_one_bad_dataset_changes_no_other():
    X, y = simulate(5, 9, 60, 2)
    weights, offset = np.ones((9, 60)), np.zeros((9, 60))
    clean = jlr.fit_many(X, y, weights, offset)
    X[0, 30, 0], X[1, 2, 1], y[2, 3], y[3, 0], weights[4, 9], weights[5] = (
        np.nan,
        np.inf,
        2,
        np.nan,
        -1,
        0,
    )
    offset[6, 1] = np.nan
    with pytest.warns(jlr.FitWarning, match="7 INVALID"):
        fits = jlr.fit_many(X, y, weights, offset)
    assert np.isnan(fits.coef[:7]).all()
    assert np.isnan(fits.loglik[:7]).all()
    np.testing.assert_allclose(fits.coef[7:], clean.coef[7:], rtol=1e-12)
    for k in (7, 8):
        assert_same_fit(fits[k], newton(X[k], y[k]))
    with pytest.warns(jlr.FitWarning, match="1 INVALID"):
        assert list(jlr.fit_many([X[7, :0], X[8]], [[], y[8]]).status) == [
            Status.INVALID,
            Status.CONVERGED,
        ]


@pytest.mark.parametrize(
    "options",
    [
        {"history": True},
        {"solver": "gradient_descent"},
        {"derivatives": "analytic"},
        {"cov": "robust"},
        {"firth": True},
        {"cluster": np.arange(60) % 7},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_of_fit(options):
    X, y = simulate(6, 5, 60, 2)
    fits = jlr.fit_many(X, y, **options)
    assert_each_is_right(fits, ({"X": a, "y": b} | options for a, b in zip(X, y, strict=True)))
    if "history" in options:
        assert fits.history.coef.shape == (5, fits.n_iter.max() + 1, 3)
        path = newton_path(X[3], y[3], fits.n_iter[3])
        np.testing.assert_allclose(fits[3].history.coef, path, rtol=1e-9)
        loglik = sm.Logit(y[3], with_ones(X[3])).loglike
        np.testing.assert_allclose(fits[3].history.cost, [-loglik(theta) / 60 for theta in path])


@pytest.mark.parametrize(
    "options", [{"solver": "gradient_descent"}, {"firth": True}, {"history": True}], ids=str
)
def test_a_bad_dataset_is_invalid_under_any_option(options):
    X, y = simulate(6, 5, 60, 2)
    X[1, 4, 1], y[2, 0] = np.nan, 3
    with pytest.warns(jlr.FitWarning, match="2 INVALID"):
        fits = jlr.fit_many(X, y, **options)
    valid = np.array([0, 3, 4])
    assert_each_is_right(fits[valid], ({"X": X[k], "y": y[k]} | options for k in valid))


def test_the_users_debugging_settings_do_not_matter():
    X, y = simulate(9, 3, 70, 4)
    with (
        jax.debug_nans(True),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
    ):
        np.testing.assert_allclose(jlr.fit_many(X[:1], y[:1]).coef[0], glm(X[0], y[0]).params)


def test_labels_of_any_two_values():
    X, y = simulate(7, 4, 60, 2)
    expected = [glm(*each).params for each in zip(X, y, strict=True)]
    for labels in (y + 1, np.where(y, "Yes", "no")):
        np.testing.assert_allclose(jlr.fit_many(X, labels).coef, expected, rtol=1e-9)
        labels[0, 5] = 9
        with pytest.warns(jlr.FitWarning, match="1 INVALID"):
            np.testing.assert_allclose(jlr.fit_many(X, labels).coef[1:], expected[1:], rtol=1e-9)


def test_results_as_a_table():
    X, y = simulate(8, 4, 60, 2)
    y[1] = 0
    with quiet():
        fits = jlr.fit_many(X, y)
    table = fits.to_frame()
    assert table.loc[table.fit == 1, "status"].tolist() == ["SEPARATED"] * 3
    np.testing.assert_allclose(
        table.loc[table.fit == 2, "p_value"], glm(X[2], y[2]).pvalues, rtol=1e-7
    )
    assert len(fits[fits.status == Status.CONVERGED]) == 3
    assert "3 CONVERGED, 1 SEPARATED" in fits.summary()
    assert fits[-1].coef.tolist() == fits.coef[3].tolist()


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((3, 5, 2)), np.ones((4, 5)), "X has 3, y has 4"),
        (np.ones((5, 2)), np.ones((5, 3)), "y has shape"),
        (np.ones((5, 2)), np.ones(5), "nothing differs"),
        ([np.ones((5, 2)), np.ones((4, 3))], [np.ones(5), np.ones(4)], r"X\[1\] has 3 columns"),
        ([np.ones((5, 2)), np.ones((4, 2))], [np.ones(5), np.ones(5)], r"y\[1\] has shape"),
        ([], [], "no datasets"),
    ],
)
def test_shapes_that_do_not_match(X, y, message):
    with pytest.raises(ValueError, match=message):
        jlr.fit_many(X, y)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_progress_bar_shows_only_on_a_terminal(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(progress, "DELAY", 0)
    jlr.fit_many(*simulate(1, 2600, 80, 2))
    assert ("fit/s" in screen.getvalue()) == terminal


def test_an_interrupt_drops_the_jobs_that_are_left():
    started = itertools.count()

    def job(index):
        next(started)
        time.sleep(0.01)
        if index == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(parallel(job, range(10_000)))
    assert next(started) <= 5 + 2 * CORES
