import hard_cases
import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from oracles import assert_same_fit, glm, quiet, simulate, with_ones
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import chi2

import jaxlogreg as jlr

X, y = simulate(0, 120, 2)
CUTOFF = chi2.ppf(0.95, 1)


def logit(X, y, **options):
    return sm.Logit(y, with_ones(X)).fit(disp=False, tol=1e-13, **options)


def test_statistics_match_statsmodels():
    fit, expected = jlr.fit(X, y), logit(X, y)
    pairs = [
        (fit.z, expected.tvalues),
        (fit.p_values, expected.pvalues),
        (fit.cov, expected.cov_params()),
        (fit.conf_int(0.9), expected.conf_int(0.1)),
        (fit.odds_ratios, np.exp(expected.params)),
        ([fit.aic, fit.bic, fit.null_loglik], [expected.aic, expected.bic, expected.llnull]),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=1e-8)


def test_tiny_p_values_keep_their_digits():
    fit = jlr.fit(X, y, np.full(120, 1200 / jlr.fit(X, y).z[1] ** 2))
    assert (
        0 < fit.p_values[1] == pytest.approx(float(mpmath.erfc(mpmath.sqrt(600))), rel=1e-5, abs=0)
    )


@pytest.mark.parametrize("kind", ["classical", "HC0", "cluster"])
def test_grouped_rows_equal_their_expansion(kind):
    random = np.random.default_rng(1)
    size, ids = random.integers(0, 6, 120), np.array(list("abcdefghij"))[np.arange(120) % 10]
    events = random.binomial(size, 0.2 + 0.5 * y)
    labels = np.concatenate([np.arange(n) < k for n, k in zip(size, events, strict=True)]).astype(
        float
    )
    groups = {"groups": np.arange(120).repeat(size) % 10, "use_correction": False}
    theirs = {
        "classical": {},
        "HC0": {"cov_type": kind},
        "cluster": {"cov_type": kind, "cov_kwds": groups},
    }[kind]
    ours = {"classical": {}, "HC0": {"cov": "robust"}, "cluster": {"cluster": ids}}[kind]
    fit, expected = (
        jlr.fit(X, events / np.maximum(size, 1), size, **ours),
        logit(X.repeat(size, 0), labels, **theirs),
    )
    np.testing.assert_allclose(
        fit.cov, expected.cov_params() * (10 / 9 if kind == "cluster" else 1), rtol=1e-8
    )
    np.testing.assert_allclose([fit.loglik, fit.bic], [expected.llf, expected.bic], rtol=1e-10)


def test_likelihood_ratio():
    statistic = 2 * (logit(X, y).llf - logit(X[:, :1], y).llf)
    expected = (statistic, 1, chi2.sf(statistic, 1))
    small, large = jlr.fit(X[:, :1], y), jlr.fit(X, y)
    assert jlr.likelihood_ratio_test(small, large) == pytest.approx(expected)
    assert jlr.likelihood_ratio_test(large, small) == pytest.approx(expected)
    assert jlr.likelihood_ratio_test(X, y, drop="x2") == pytest.approx(expected)
    batches = (jlr.fit_many(np.stack([a, a]), y) for a in (X[:, :1], X))
    np.testing.assert_allclose(jlr.likelihood_ratio_test(*batches).statistic, [statistic] * 2)
    with pytest.raises(ValueError, match="same outcomes"):
        jlr.likelihood_ratio_test(jlr.fit(X[1:, :1], y[1:]), large)
    with pytest.raises(ValueError, match="l2"):
        jlr.likelihood_ratio_test(small, jlr.fit(X, y, l2=1))


def profile_loglik(A, y, j, value):
    return sm.GLM(y, np.delete(A, j, 1), sm.families.Binomial(), value * A[:, j]).fit(tol=1e-13).llf


def test_profile_intervals_end_where_the_deviance_has_risen_enough():
    ends, top = jlr.profile_intervals(X, y), logit(X, y)
    assert ((ends[:, 0] < top.params) & (top.params < ends[:, 1])).all()
    for (j, _), value in np.ndenumerate(ends):
        assert 2 * (top.llf - profile_loglik(with_ones(X), y, j, value)) == pytest.approx(
            CUTOFF, rel=1e-8
        )
    np.testing.assert_allclose(jlr.profile_intervals([X[:50], X], [y[:50], y])[1], ends, rtol=1e-8)


def test_a_separated_coefficient_has_a_one_sided_profile_interval():
    flagged = (np.arange(120) < 12) & (y == 1)
    design = np.column_stack([X[:, 0], flagged])
    with pytest.warns(jlr.FitWarning):
        lower, upper = jlr.profile_intervals(design, y)[2]
    supremum = logit(design[~flagged, :1], y[~flagged]).llf
    assert upper == np.inf
    assert 2 * (supremum - profile_loglik(with_ones(design), y, 2, lower)) == pytest.approx(
        CUTOFF, rel=1e-7
    )


def penalised_loglik(theta, A, y):
    z = A @ theta
    return (
        y @ z
        - np.logaddexp(0, z).sum()
        + np.linalg.slogdet(A.T * (expit(z) * expit(-z)) @ A)[1] / 2
    )


def best_with(j, value, A, y, starts=((0, 0),)):
    """Firth's penalised likelihood, maximised by SciPy over the other coefficients."""

    def depth(free):
        return -penalised_loglik(np.insert(free, j, value), A, y)

    options = {"xatol": 1e-9, "fatol": 1e-13}
    return -min(
        minimize(depth, start, method="Nelder-Mead", options=options).fun for start in starts
    )


@pytest.mark.parametrize("name", ["complete_separation", "one_class", "quasi_tied_threshold"])
def test_firth_matches_brglm2(name):
    case = hard_cases.read(name)
    fit, A = jlr.fit(case.X, case.y, firth=True, history=True), with_ones(case.X)
    np.testing.assert_allclose(fit.coef, case.answer["firth_coef"], rtol=1e-6)
    h = expit(A @ fit.coef)
    np.testing.assert_allclose(fit.cov, np.linalg.inv(A.T * (h * (1 - h)) @ A), rtol=1e-8)
    assert fit.loglik == pytest.approx(sm.Logit(case.y, A).loglike(fit.coef))
    heights = [penalised_loglik(theta, A, case.y) for theta in fit.history.coef]
    np.testing.assert_allclose(-fit.history.cost * len(A), heights)


def test_firth_on_a_table_adds_a_half_to_each_cell_after_dropping_a_duplicate():
    with pytest.warns(jlr.FitWarning, match="Dropped x2"):
        fit = jlr.fit([[0, 0], [1, 1]], [3 / 10, 1], [10, 7], firth=True)
    np.testing.assert_allclose(fit.coef, [np.log(3.5 / 7.5), np.log(7.5 / 0.5 * 7.5 / 3.5), np.nan])
    with quiet():
        expanded = jlr.fit(
            np.repeat([[0, 0], [1, 1]], [10, 7], 0), np.repeat([1, 0, 1], [3, 7, 7]), firth=True
        )
    assert_same_fit(fit, expanded, status=jlr.Status.RANK_DEFICIENT)


def test_firth_tests_and_intervals_keep_the_full_penalty():
    A, labels = with_ones(X), 1.0 * (X[:, 0] + X[:, 1] / 9 > np.median(X[:, 0]))
    top = penalised_loglik(jlr.fit(X, labels, firth=True).coef, A, labels)
    test = jlr.likelihood_ratio_test(X, labels, drop=["x2"], firth=True)
    assert test.statistic == pytest.approx(2 * (top - best_with(2, 0, A, labels)), rel=1e-7)
    top = penalised_loglik(jlr.fit(X, y, firth=True).coef, A, y)
    for (j, _), value in np.ndenumerate(jlr.profile_intervals(X, y, firth=True)):
        assert 2 * (top - best_with(j, value, A, y)) == pytest.approx(CUTOFF, rel=1e-7)


def test_compare():
    comparison = jlr.compare(X, y)
    table = comparison.to_frame()
    assert set(table.status) == {"CONVERGED"}
    assert len(table.drop_duplicates(["solver", "derivatives", "dtype"])) == 8
    assert (
        table.error
        < np.where(table.dtype == "float32", 1e-4, np.where(table.solver == "newton", 1e-10, 1e-6))
    ).all()
    expected = glm(X, y)
    assert comparison.paths[0][0] == pytest.approx(np.minimum(abs(expected.tvalues), 1).max())
    assert len(comparison.plot().lines) == len(table) == len(str(comparison).splitlines()) - 1


def test_the_null_model_without_an_intercept_has_nothing_to_fit():
    fit = jlr.fit(X - X.mean(0), np.ones(120), intercept=False)
    assert fit.null_loglik == pytest.approx(120 * np.log(0.5))


@pytest.mark.parametrize(
    "option",
    [{"offset": X[:, 1]}, {"cluster": np.arange(120) % 9}, {"dtype": "float32"}],
    ids=lambda option: next(iter(option)),
)
def test_fits_that_a_likelihood_ratio_cannot_compare(option):
    with pytest.raises(ValueError, match="same outcomes|classical errors"):
        jlr.likelihood_ratio_test(jlr.fit(X[:, :1], y), jlr.fit(X, y, **option))


def test_profiles_of_small_separated_samples_have_both_ends():
    random = np.random.default_rng(0)
    X = random.normal(size=(12, 20, 2))
    y = 1.0 * (X[..., 0] > 0)
    firth = jlr.profile_intervals(X, y, firth=True)
    assert np.isfinite(firth).all()
    A, coef = with_ones(X[0]), jlr.fit(X[0], y[0], firth=True).coef
    fall = penalised_loglik(coef, A, y[0]) - best_with(
        1, firth[0, 1, 1], A, y[0], 3 * random.normal(size=(20, 2))
    )
    assert 2 * fall == pytest.approx(CUTOFF, rel=1e-6)
    with quiet():
        plain = jlr.profile_intervals(X, y)
    assert not np.isnan(plain).any()
    assert (plain[:, 1, 1] == np.inf).all()


@pytest.mark.parametrize("drop", ["a", "site", "site[T.west]", ["a", "a:site[T.west]"]], ids=str)
def test_a_term_inside_a_kept_interaction_cannot_be_dropped(frame, drop):
    with pytest.raises(ValueError, match="while a:site stays"):
        jlr.likelihood_ratio_test("y ~ a * site", frame, drop=drop)


def test_a_term_can_be_dropped_with_its_interaction(frame):
    small, large = (smf.logit(f, frame).fit(disp=False) for f in ("y ~ a", "y ~ a * site"))
    expected = pytest.approx((2 * (large.llf - small.llf), 4))
    assert jlr.likelihood_ratio_test("y ~ a * site", frame, drop=["site", "a:site"])[:2] == expected
    fits = jlr.fit("y ~ a", frame), jlr.fit("y ~ C(site, Sum) * a", frame)
    assert jlr.likelihood_ratio_test(*fits)[:2] == expected


@pytest.mark.parametrize(
    ("small", "large", "message"),
    [
        ("y ~ a", "y ~ b + site", "has a, which the larger lacks.*nested=True"),
        ("y ~ exp(a)", "y ~ a + b", "nested=True"),
        ("y ~ a + a:b", "y ~ a * b", "while a:b stays"),
        ("first ~ a", "other ~ a + b", "different outcomes"),
    ],
)
def test_models_that_are_not_nested(frame, small, large, message):
    data = frame.assign(first=frame.y, other=frame.y.to_numpy()[::-1])
    with pytest.raises(ValueError, match=message):
        jlr.likelihood_ratio_test(jlr.fit(small, data), jlr.fit(large, data))


def test_arrays_are_nested_by_their_values_unless_the_user_vouches():
    wider = np.c_[X[::-1, 0], 3 * X]
    small, large = jlr.fit(X[:, :1], y), jlr.fit(wider, y)
    with pytest.raises(ValueError, match="nested=True"):
        jlr.likelihood_ratio_test(small, large)
    assert jlr.likelihood_ratio_test(small, large, nested=True).statistic == pytest.approx(
        2 * (logit(wider, y).llf - logit(X[:, :1], y).llf)
    )
    assert jlr.likelihood_ratio_test(jlr.fit(X[:, 1:], y), jlr.fit(X, y)).df == 1


def test_fits_to_other_values_under_the_same_names_are_not_nested(frame):
    large = jlr.fit("y ~ a + b", frame)
    with pytest.raises(ValueError, match="same outcomes"):
        jlr.likelihood_ratio_test(jlr.fit("y ~ a", frame.assign(y=frame.y.to_numpy()[::-1])), large)
    with pytest.raises(ValueError, match="values of a"):
        jlr.likelihood_ratio_test(jlr.fit("y ~ a", frame.assign(a=frame.a**3)), large)


def test_rare_dummies_are_told_apart():
    X, y = simulate(1, 20_000, 1)
    first, second = (np.isin(np.arange(20_000), start + np.arange(30)) for start in (1, 31))
    large = jlr.fit(np.c_[X, second], y)
    assert jlr.likelihood_ratio_test(jlr.fit(second, y), large).df == 1
    with pytest.raises(ValueError, match="nested=True"):
        jlr.likelihood_ratio_test(jlr.fit(first, y), large)
