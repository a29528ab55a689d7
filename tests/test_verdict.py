import hard_cases
import numpy as np
import pytest
from oracles import glm, linear_program, quiet, simulate, with_ones

import jaxlogreg as jlr
from jaxlogreg import Status

X, y = simulate(0, 120, 2)


@pytest.mark.parametrize("name", hard_cases.NAMES)
def test_hard_cases(name):
    case = hard_cases.read(name)
    with quiet():
        case.check(jlr.fit(*case[:4]))
        case.check(jlr.fit(*case[:4], history=True))
        case.check(jlr.fit_many(np.stack([case.X] * 2), *case[1:4])[1])


def test_a_separated_fit_gives_the_limit_of_the_rest():
    flagged = (np.arange(120) < 30) & (y == 1)
    design = np.column_stack([X, flagged])
    with pytest.warns(jlr.FitWarning, match="no finite estimate for x3. Use firth=True or l2"):
        fit = jlr.fit(design, y)
    rest = glm(X[~flagged], y[~flagged])
    np.testing.assert_allclose(fit.coef, [*rest.params, np.inf])
    np.testing.assert_allclose(fit.stderr, [*rest.bse, np.nan])
    assert fit.loglik == pytest.approx(rest.llf)
    np.testing.assert_allclose(fit.predict_proba(design)[~flagged], rest.fittedvalues)
    assert (fit.predict_proba(design)[flagged] == 1).all()


@pytest.mark.parametrize("placeholder", [1e10, -1e18, 9.97e36, 1e99])
@pytest.mark.parametrize("row", [0, 60])
def test_a_far_outlier_is_not_separation(placeholder, row):
    rest = glm(np.delete(X, row, 0), np.delete(y, row))
    design, labels = X.copy(), y.copy()
    design[row, 0], labels[row] = placeholder, placeholder * rest.params[1] > 0
    fit = jlr.fit(design, labels)
    np.testing.assert_allclose(fit.coef, rest.params, rtol=1e-8)
    np.testing.assert_allclose(fit.stderr, rest.bse, rtol=1e-7)


@pytest.mark.parametrize("placeholder", [1e10, 1e15])
def test_a_mislabelled_outlier_pins_its_slope_near_zero(placeholder):
    rest = glm(X[1:, 1:], y[1:])
    pull = (y[1:] - rest.fittedvalues) @ X[1:, 0]
    design, labels = X.copy(), y.copy()
    design[0, 0], labels[0] = placeholder, pull < 0
    fit = jlr.fit(design, labels)
    np.testing.assert_allclose(fit.coef[[0, 2]], rest.params, rtol=1e-7)
    assert abs(fit.predict_logit(design)[0]) == pytest.approx(
        np.log(placeholder / abs(pull)), rel=1e-7
    )


def test_timestamps_a_millisecond_out_of_order_are_not_separated():
    times = 1.7e12 + np.array([-9e4, -3e4, 0, 1, 2e4, 8e4])
    assert jlr.fit(times, [0, 0, 1, 0, 1, 1]).status == Status.CONVERGED


@pytest.mark.parametrize("unit", [1e-120, 1e-9, 1e120])
def test_units_do_not_matter(unit):
    np.testing.assert_allclose(jlr.fit(X * [unit, 1], y).coef * [1, unit, 1], glm(X, y).params)


def test_a_column_that_is_constant_but_for_rounding_is_dropped():
    noise = np.where(np.arange(120) % 2, 0.1 + 0.2, 0.3)
    with pytest.warns(jlr.FitWarning, match="Dropped x3"):
        fit = jlr.fit(np.column_stack([X, noise]), y)
    np.testing.assert_allclose(fit.coef, [*glm(X, y).params, np.nan])


def test_a_column_of_ones_gets_its_remedy():
    with pytest.warns(jlr.FitWarning, match="intercept=False") as caught:
        fit = jlr.fit(with_ones(X), y)
    assert (len(caught), caught[0].filename, fit.status) == (1, __file__, Status.RANK_DEFICIENT)
    np.testing.assert_allclose(fit.predict_proba(with_ones(X)), glm(X, y).fittedvalues)


def test_with_l2_only_the_intercept_can_separate():
    assert jlr.fit(X, X[:, 0] > X[:, 0].mean(), l2=1e-6).status == Status.CONVERGED
    assert jlr.fit(X[:, [0, 0]], y, l2=1e-12).status == Status.CONVERGED
    with pytest.warns(jlr.FitWarning, match="separated"):
        np.testing.assert_array_equal(jlr.fit(X, 0 * y, l2=0.1).coef, [-np.inf, 0, 0])


def test_large_fits_get_verdicts_too():
    X, y = simulate(1, 160_000, 3)
    flagged = (np.arange(len(y)) % 20_000 < 2) & (y == 0)
    X[:, 1], X[:, 2] = 2 * X[:, 0] + 1, flagged
    with pytest.warns(jlr.FitWarning, match="separated.*Dropped x2"):
        fit = jlr.fit(X, y)
    np.testing.assert_allclose(
        fit.coef, [*glm(X[~flagged, :1], y[~flagged]).params, np.nan, -np.inf]
    )


def test_statuses_print_by_name():
    assert f"{Status.SEPARATED} {Status.SEPARATED!s}" == "SEPARATED SEPARATED"


def test_a_proof_of_separation_stands_when_the_other_rows_are_hard():
    x = [-0.82, -0.06, -0.37, -0.35, -1.12, 0.31, 0.61, 0.38, -0.85, 1.62, -0.27, -1.26]
    x += [-1.22, -0.25, 0.32, 0.58, -0.33, 0.43, 1.0, 0.53, 0.55, -1.68, -1.47, -1.22]
    labels = np.array([1, 1, 1, 0, 0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, 1, 1, 1, 1, 0, 0, 0.0])
    design = np.c_[x, np.arange(24)[:, None] // 2 == np.arange(1, 12)]
    status, separated, finite = linear_program(with_ones(design), labels)
    with pytest.warns(jlr.FitWarning, match="separated"):
        fit = jlr.fit(design, labels)
    assert fit.status == status == Status.SEPARATED
    assert not np.isfinite(fit.coef[~finite]).any()
    np.testing.assert_array_equal(np.isinf(fit.predict_logit(design)), separated)


def test_a_fit_names_the_precision_that_finished_it():
    close = np.c_[X, X[:, 0] + 1e-4 * X[::-1, 1]]
    plain = np.c_[X, X[::-1, 1]]
    fit = jlr.fit(close, y, dtype="float32")
    np.testing.assert_allclose(fit.coef, glm(close, y).params, rtol=1e-6)
    assert (fit.about.dtype, fit.coef.dtype) == ("float64", np.float32)
    fits = jlr.fit_many(np.stack([close, plain]), y, dtype="float32")
    assert [each.about.dtype for each in (fits, *fits)] == ["float32", "float64", "float32"]
    table = jlr.compare(close, y).to_frame()
    assert set(table.dtype[table.solver == "newton"]) == {"float64"}


@pytest.mark.parametrize(
    ("labels", "options", "advice"),
    [
        ("separated", {}, "Use firth=True or l2 for finite estimates.$"),
        ("separated", {"cov": "robust"}, r"\. Use l2 for finite estimates.$"),
        ("separated", {"derivatives": "full"}, r"\. Use l2 for finite estimates.$"),
        ("separated", {"solver": "gradient_descent", "max_iter": 9}, r"\. Use l2 for finite"),
        ("one class", {"l2": 0.1}, "Both outcomes must occur for a finite fit.$"),
        ("plain", {"max_iter": 1}, r"optimum\. Raise max_iter.$"),
        ("plain", {"solver": "gradient_descent", "max_iter": 1}, "or use the default solver.$"),
    ],
)
def test_advice_applies_to_the_call(labels, options, advice):
    labels = {"separated": X[:, 0] > X[0, 0], "one class": 0 * y, "plain": y}[labels]
    with pytest.warns(jlr.FitWarning, match=advice):
        jlr.fit(X, labels, **options)


def test_separation_is_not_blamed_on_a_dropped_copy():
    with pytest.warns(jlr.FitWarning, match="for intercept, x1, x2.*determine. Remove the"):
        jlr.fit(X[:, [0, 1, 0]], X[:, 0] > np.median(X[:, 0]))


def test_advice_leaves_out_what_a_stream_or_firth_refuses():
    with pytest.warns(jlr.FitWarning, match=r"\. Use l2 for finite estimates.$"):
        jlr.fit_chunks([(X, X[:, 0] > X[0, 0])])
    with pytest.warns(jlr.FitWarning, match="Remove the redundant columns.$"):
        jlr.fit(X[:, [0, 0]], y, firth=True)


@pytest.mark.parametrize("unit", [1e5, 1e8])
def test_l2_shares_an_effect_evenly_between_copies_in_any_units(unit):
    half = glm(X[:, :1], y).params[1] / 2  # in such units the penalty shrinks nothing
    twice = X[:, [0, 0]] * unit
    np.testing.assert_allclose(jlr.fit(twice, y, l2=1e-4).coef[1:] * unit, [half, half], rtol=1e-8)
    core = jlr.core.fit(with_ones(twice), y, l2=np.array([0, 1e-4, 1e-4]))
    assert core.status == Status.NOT_CONVERGED or np.allclose(core.coef[1:] * unit, half, 1e-2)


def test_l2_gives_start_end_and_duration_their_least_norm():
    start = 1.7e12 + (1e10 * X[:, 0] / X[:, 0].std()).round()
    duration = (1e6 * X[:, 1] / X[:, 1].std()).round()
    slopes = glm(np.c_[(start - start.mean()) / 1e10, duration / 1e6], y).params[1:] / [1e10, 1e6]
    expected = np.linalg.pinv([[1, 1, 0], [0, 1, 1]]) @ slopes
    fit = jlr.fit(np.c_[start, start + duration, duration], y, l2=1e-3)
    np.testing.assert_allclose(fit.coef[1:], expected, rtol=1e-6)
