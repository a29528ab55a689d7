from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracles import firth, glm, newton, quiet, simulate, with_ones
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import chi2, chi2_contingency, gmean, hypergeom, multinomial, sem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import jaxlogreg as jlr
from jaxlogreg import Status
from jaxlogreg.inference.bootstraps import Bootstrap

X, y = simulate(0, 300, 2)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})


def test_bootstrap_spread_matches_the_sandwich():
    result = jlr.bootstrap(X, y, 1500)
    expected = glm(X, y, cov_type="HC0")
    np.testing.assert_allclose(result.replicates.std(0), expected.bse, rtol=0.1)
    assert (abs(result.conf_int() - expected.conf_int()) < 0.4 * expected.bse[:, None]).all()
    np.testing.assert_array_equal(
        jlr.bootstrap("y ~ a + b", FRAME, 1500).replicates, result.replicates
    )
    assert result.to_frame().term.tolist() == ["intercept", "x1", "x2"]
    assert result.plot("x1").get_xlabel() == "x1"


def test_bootstrap_by_clusters_sees_that_copies_add_nothing():
    result = jlr.bootstrap(
        X[:100].repeat(3, 0), y[:100].repeat(3), 1500, cluster=np.arange(100).repeat(3)
    )
    np.testing.assert_allclose(
        result.replicates.std(0), glm(X[:100], y[:100], cov_type="HC0").bse, rtol=0.2
    )


def test_each_replicate_is_the_fit_to_a_resample():
    """Three clusters can be resampled in only ten ways."""
    cluster = np.arange(300) % 3
    draws = [np.bincount(draw, minlength=3) for draw in combinations_with_replacement(range(3), 3)]
    possible = np.array([glm(X, y, counts[cluster]).params for counts in draws])
    replicates = jlr.bootstrap(X, y, 1500, cluster=cluster).replicates
    nearest = abs(replicates[:, None] - possible).sum(2).argmin(1)
    np.testing.assert_allclose(replicates, possible[nearest], rtol=1e-8)
    chances = multinomial.pmf(draws, 3, [1 / 3] * 3)
    np.testing.assert_allclose(np.bincount(nearest) / 1500, chances, atol=0.03)


def test_bootstrap_resamples_the_units_of_a_table_and_keeps_separated_replicates():
    with pytest.warns(jlr.FitWarning, match="SEPARATED"):
        result = jlr.bootstrap([0, 1], [20 / 40, 38 / 40], 2000, weights=[40, 40])
    assert result.n_separated / 2000 == pytest.approx((78 / 80) ** 80, abs=0.025)
    lower, upper = result.conf_int()[1]
    assert 1 < lower < 2.5
    assert upper == np.inf


def test_an_unknown_sign_counts_against_both_tails():
    replicates = np.r_[np.arange(1.0, 198), np.nan, np.nan][:, None]
    assert Bootstrap(None, replicates, np.zeros(199, int)).conf_int().tolist() == [[3, 195]]


def test_permutations_of_a_table_follow_the_hypergeometric():
    result = jlr.permutation_test([0, 1], [3 / 12, 8 / 12], 4000, weights=[12, 12])
    assert result.p_value == pytest.approx(2 * hypergeom.sf(7, 24, 11, 12), abs=0.015)
    assert result.p_value * 4001 == pytest.approx(round(result.p_value * 4001))
    tables = [[[k, 12 - k], [11 - k, 1 + k]] for k in range(6)]  # the other six mirror these
    possible = np.array([chi2_contingency(t, False, "log-likelihood").statistic for t in tables])
    assert result.statistic == pytest.approx(possible[3], rel=1e-9)
    assert abs(result.replicates[:, None] - possible).min(1).max() < 1e-9


def test_permutation_test_of_a_strong_effect():
    result = jlr.permutation_test("y ~ a + b", FRAME, 499, seed=3)
    assert result.statistic == pytest.approx(sm.Logit(y, with_ones(X)).fit(disp=False).llr)
    assert result.to_frame().p_value.item() == 1 / 500
    assert result.replicates.mean() == pytest.approx(2, abs=0.3)
    assert "p = 0.002" in result.plot().get_legend().get_texts()[0].get_text()


def test_cross_validation_matches_scikit_learn_on_the_same_folds():
    path = [1e-3, 0.1, 10]
    result = jlr.cross_validate(X, y, path, folds=4)
    assert (result.held_out.sum(0) == 1).all()
    assert result.held_out.sum(1).tolist() == [75] * 4
    assert np.ptp(result.held_out @ y) <= 1
    for (k, fold), score in np.ndenumerate(result.scores):
        test = result.held_out[fold] == 1
        model = LogisticRegression(C=1 / (path[k] * 225), solver="newton-cholesky", tol=1e-12).fit(
            X[~test], y[~test]
        )
        assert score == pytest.approx(log_loss(y[test], model.predict_proba(X[test])), rel=1e-8)
    table = result.to_frame()
    np.testing.assert_allclose(table.log_loss, result.scores.mean(1))
    np.testing.assert_allclose(table.stderr, sem(result.scores, axis=1))
    best = table.loc[table.log_loss.idxmin()]
    assert result.best_l2 == best.l2
    assert result.one_se_l2 == table.l2[table.log_loss <= best.log_loss + best.stderr].max()
    assert result.plot().get_xscale() == "log"


def test_cross_validation_folds_units_and_reports_separation():
    with pytest.warns(jlr.FitWarning, match="SEPARATED"):
        result = jlr.cross_validate([0, 1], [10 / 20, 19 / 20], [0, 0.01], weights=[20, 20])
    assert result.held_out.sum(1).tolist() == [8] * 5
    assert result.to_frame().separated_folds.tolist() == [1, 0]
    assert (result.log_loss[0], result.best_l2) == (np.inf, 0.01)


@pytest.mark.parametrize("verb", ["bootstrap", "permutation_test", "cross_validate"])
def test_counts_must_be_whole(verb):
    with pytest.raises(ValueError, match="whole numbers.*row 0"):
        getattr(jlr, verb)(X, y, weights=np.full(300, 1.5))
    with pytest.raises(ValueError, match="X is NaN in row 0"):
        getattr(jlr, verb)(X * np.nan, y)


def candidates():
    columns = np.random.default_rng(1).binomial(2, 0.3, (300, 9)).astype(float)
    columns[:, 6], columns[:, 7], columns[0, 8] = (
        (np.arange(300) < 9) & (y == 1),
        3 * X[:, 0] + 1,
        np.nan,
    )
    return columns


def test_scan_by_full_fits_and_by_score():
    G, null = candidates(), glm(X, y)
    with quiet():
        full, score = (jlr.scan(X, y, G, method=method) for method in ("full", "score"))
    assert full.status[5:].tolist() == [
        Status.CONVERGED,
        Status.SEPARATED,
        Status.RANK_DEFICIENT,
        Status.INVALID,
    ]
    assert score.status[7:].tolist() == [Status.RANK_DEFICIENT, Status.INVALID]
    assert np.isnan([*full.p_values[7:], *score.p_values[7:]]).all()
    for k in range(6):
        expected = glm(np.column_stack([X, G[:, k]]), y)
        ours = [full.coef[k], full.stderr[k], full.statistic[k], score.p_values[k]]
        theirs = [
            expected.params[-1],
            expected.bse[-1],
            2 * (expected.llf - null.llf),
            null.score_test(G[:, [k]])[1][0],
        ]
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)
    assert len(full.plot().lines[0].get_ydata()) == 9


def test_scan_turns_to_firth_where_a_candidate_separates():
    frame = FRAME.assign(plain=candidates()[:, 0], rare=candidates()[:, 6])
    frame.loc[20, "a"] = np.nan
    table = jlr.scan("y ~ a + b", frame, ["plain", "rare"], firth="separated").to_frame()
    assert table.method.tolist() == ["full", "firth"]
    rows = frame.dropna()
    design, labels = rows[["a", "b", "rare"]].to_numpy(), rows.y.to_numpy()
    A, full = with_ones(design), firth(design, labels)

    def depth(theta):
        h = expit(A @ theta)
        penalty = np.linalg.slogdet(A.T * (h * (1 - h)) @ A)[1] / 2
        return -sm.Logit(labels, A).loglike(theta) - penalty

    without = minimize(lambda free: depth(np.r_[free, 0]), full.coef[:-1]).fun
    plain = glm(rows[["a", "b", "plain"]].to_numpy(), labels)
    np.testing.assert_allclose(table.coef, [plain.params[-1], full.coef[-1]], rtol=1e-8)
    assert table.p_value[1] == pytest.approx(chi2.sf(2 * (without - depth(full.coef)), 1))


def test_a_replicate_without_the_reference_level_is_unknown_only_for_that_category():
    frame = FRAME.assign(g=np.where(np.arange(300) % 2, "v", "w"))
    frame.loc[[y.argmin(), y.argmax()], "g"] = "u"
    with quiet():
        result = jlr.bootstrap("y ~ a + g", data=frame, n_resamples=300)
    lacking = result.replicates[result.status == Status.RANK_DEFICIENT]
    assert len(lacking) > 20
    assert (np.isnan(lacking) == [True, False, True, True]).all()


def test_a_permutation_test_needs_a_converged_fit():
    with pytest.raises(ValueError, match="no statistic"):
        jlr.permutation_test(X, y, 19, max_iter=1)


def test_the_default_penalties_follow_the_units():
    noisy = np.c_[X / X.std(0), np.random.default_rng(1).normal(size=(300, 15))]
    plain, scaled = (jlr.cross_validate(noisy * unit + 5 * unit, y) for unit in (1, 1e4))
    np.testing.assert_allclose(scaled.l2, 1e8 * plain.l2)
    np.testing.assert_allclose(scaled.log_loss, plain.log_loss)
    assert plain.l2[0] < plain.best_l2 < plain.l2[-1]
    np.testing.assert_allclose(plain.l2, gmean(noisy.var(0)) * 10.0 ** np.arange(-7, 3))
    test = plain.held_out[0] == 1
    for l2, score in zip(plain.l2, plain.scores[:, 0], strict=True):
        h = expit(with_ones(noisy[test]) @ newton(noisy[~test], y[~test], l2=l2).coef)
        assert score == pytest.approx(log_loss(y[test], h), rel=1e-8)


def test_the_default_penalties_go_on_while_the_best_is_at_an_end():
    x = np.linspace(-1, 1, 300)
    x += 0.004 * np.sign(x)  # a gap between the classes, so that less penalty is always better
    result = jlr.cross_validate(x, x > 0)
    assert result.best_l2 < 1e-8 * x.var()
    assert (np.diff(result.l2) > 0).all()
    assert result.l2[0] < result.best_l2 or result.log_loss[1] - result.log_loss[0] <= 1e-6
