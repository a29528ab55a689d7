"""What the data determine is given, and what they do not is NaN."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from oracles import glm, quiet, simulate, with_ones
from scipy.linalg import null_space
from sklearn.metrics import roc_auc_score

import jaxlogreg as jlr
from jaxlogreg import plots

pytestmark = pytest.mark.filterwarnings("ignore:Dropped|.*did not simply converge")


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize("coding", ["site", "C(site, Treatment('west'))", "C(site, Sum)"])
def test_an_empty_cell_gets_nan_whatever_the_coding(frame, coding, firth):
    fitted = frame[(frame.site != "west") | (frame.dose != "d2")]
    fit = jlr.fit(f"y ~ {coding} * dose", fitted, firth=firth)
    with pytest.warns(jlr.FitWarning, match="outside the span.*1 row") as caught:
        got = fit.predict_proba(pd.DataFrame({"site": ["west", "west"], "dose": ["d2", "d1"]}))
    events = fitted.query("site == 'west' and dose == 'd1'").y.sum()
    np.testing.assert_allclose(got, [np.nan, (events + firth / 2) / (40 + firth)])
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("seed", range(12))
def test_a_row_has_a_prediction_exactly_when_it_lies_in_the_span(seed):
    random = np.random.default_rng(seed)
    free, y = simulate(seed, 100, 2)
    free += [0, 1.7e9 * (seed % 3 == 0)]
    mixing, units = random.normal(size=(3, 2)).round(1), 10.0 ** random.integers(-9, 9, 4)

    def design(free):
        return np.c_[free, with_ones(free) @ mixing] * units

    inside = np.r_[free, free.mean(0) + 100 * random.normal(size=(20, 2))]
    outside = design(free)
    outside[:, 2 + seed % 2] += 1e-6 * abs(outside[:, 2 + seed % 2]).max()
    centre = free.mean(0)
    expected = with_ones(inside - centre) @ glm(free - centre, y).params
    X = design(free)
    for fit in (jlr.fit(X, y), jlr.fit_chunks([(X[:30], y[:30]), (X[30:], y[30:])])):
        np.testing.assert_allclose(fit.predict_logit(design(inside)), expected, 1e-5, 1e-5)
        with pytest.warns(jlr.FitWarning, match="outside the span"):
            assert np.isnan(fit.predict_logit(outside)).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_level_has_a_coefficient_exactly_when_the_rows_determine_it(frame, seed):
    cells = frame.groupby(["site", "dose"]).ngroup()
    kept = ~cells.isin(np.random.default_rng(seed).choice(9, 1 + seed % 4, replace=False))
    fit = jlr.fit("y ~ a + site * dose", frame, weights=1 * kept)
    model = smf.logit("y ~ a + site * dose", frame)
    names = [name.replace("Intercept", "intercept") for name in model.exog_names]
    A = pd.DataFrame(model.exog, columns=names)[fit.names].to_numpy()[kept]
    determined = abs(null_space(A)).sum(1) < 1e-9
    basis = np.linalg.svd(A, full_matrices=False)[2][: np.linalg.matrix_rank(A)].T
    expected = basis @ sm.Logit(frame.y[kept].to_numpy(), A @ basis).fit(disp=False).params
    np.testing.assert_allclose(fit.coef, np.where(determined, expected, np.nan), 1e-7)
    assert (np.isfinite(fit.stderr) == determined).all()


def test_a_group_without_the_reference_level_has_no_contrast_against_it(frame):
    data = frame[(frame.site != "west") | (frame.dose != "d0")]
    rows, fits = data[data.site == "west"], jlr.fit_groups("y ~ a + dose", data, by="site")
    alone = smf.logit("y ~ a + dose", rows).fit(disp=False)
    np.testing.assert_allclose(fits.coef[2], [np.nan, alone.params["a"], np.nan, np.nan])
    np.testing.assert_allclose(fits[2].predict_proba(rows), alone.predict(rows))
    with pytest.warns(jlr.FitWarning, match="in some fits"):
        assert np.isnan(fits.predict_proba(frame[:2])).tolist() == [[0, 0], [0, 0], [1, 0]]
    ends = jlr.profile_intervals("y ~ a + dose", frame, weights=1 * (frame.dose != "d0"))
    assert np.isnan(ends).all(1).tolist() == [True, False, True, True]


def test_a_column_that_is_constant_in_one_group_takes_its_intercept_with_it(frame):
    data = frame.assign(male=(frame.b > 0) | (frame.site == "west"))
    fits = jlr.fit_groups("y ~ a + male", data, by="site")
    assert np.isnan(fits.coef).tolist() == [[0, 0, 0], [0, 0, 0], [1, 0, 1]]


@pytest.mark.parametrize("term", ["bs(a, df=4)", "cr(a, df=4) - 1", "poly(a, 2)"])
def test_a_row_beyond_the_data_does_not_stop_the_others(frame, term):
    fit = jlr.fit(f"y ~ {term}", frame)
    top = frame.a.max()
    got = fit.predict_proba(pd.DataFrame({"a": [frame.a[0], top, top + 1e-3, np.inf, np.nan]}))
    assert got[0] == pytest.approx(fit.predict_proba(frame)[0])
    assert got[2] == pytest.approx(got[1], abs=0.01)
    assert np.isnan(got[3:]).all()


@pytest.mark.parametrize(
    "term",
    [
        "bs(log(a), df=4)",
        "poly(log(a), 2)",
        "C(sign(log(a)))",
        "I(log(a) > 0)",
        "where(log(a) > 0, 1, 0)",
    ],
)
def test_a_term_that_cannot_be_computed_gives_nan(frame, term):
    fit = jlr.fit(f"y ~ {term}", frame.assign(a=np.exp(frame.a)))
    assert np.isnan(fit.predict_proba({"a": [2.0, -1.0]})).tolist() == [False, True]


def test_unseen_levels_and_stray_words_get_nan_and_one_warning(frame):
    fit = jlr.fit("y ~ a + site", frame)
    expected = smf.logit("y ~ a + site", frame).fit(disp=False).predict(frame[:1])[0]
    rows = pd.DataFrame(
        {"a": [frame.a[0], "?", 0, None], "site": ["north", "west", "east", "west"]}
    )
    with pytest.warns(jlr.FitWarning, match=r"such as '\?'.*level 'east'") as caught:
        np.testing.assert_allclose(fit.predict_proba(rows), [expected, np.nan, np.nan, np.nan])
    assert len(caught) == 1
    with pytest.warns(jlr.FitWarning, match="no label"):
        np.testing.assert_array_equal(fit.predict(rows.loc[[0, 3]]), [expected > 0.5, np.nan])
    words = jlr.fit("y ~ a", frame.assign(y=np.where(frame.y, "yes", "no")))
    with pytest.warns(jlr.FitWarning, match="no label"):
        assert words.predict({"a": [9, np.nan]}).tolist() == ["yes", None]


def test_a_word_in_the_offset_column_stops_no_other_row(frame):
    fit = jlr.fit("y ~ a", frame, offset="b")
    with pytest.warns(jlr.FitWarning, match="offset is 'x'"):
        got = fit.predict_logit(pd.DataFrame({"a": [0, 0], "b": [2, "x"]}))
    np.testing.assert_allclose(got, [fit.coef[0] + 2, np.nan])


def test_a_held_out_row_that_a_fold_cannot_predict_scores_nan(frame):
    data = frame.assign(site=np.where(frame.index == 0, "rare", frame.site))
    with pytest.warns(jlr.FitWarning, match="says nothing about a held-out row"):
        result = jlr.cross_validate("y ~ a + site", data, [0, 0.01])
    assert (np.isnan(result.scores).sum(1).tolist(), result.best_l2) == ([1, 0], 0.01)


def test_plots_use_the_weights_column_of_the_fit(tmp_path):
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "count": [90, 10, 20, 80]})
    jlr.fit("y ~ x", table, weights="count").save(tmp_path / "model.json")
    fit = jlr.load(tmp_path / "model.json")
    area = roc_auc_score(table.y, table.x, sample_weight=table["count"])
    assert plots.roc(fit, table, table.y).lines[0].get_label() == f"AUC {area:.3f}"
    shown = plots.confusion_matrix(fit, table, "y").images[0].get_array()
    assert shown.tolist() == [[90, 20], [10, 80]]


def test_a_boundary_uses_the_offset_column_of_the_fit(frame):
    data = frame.assign(known=3 + np.sin(frame.index))
    with quiet():
        fit = jlr.fit("y ~ a + b", data, offset="known")
    line = plots.decision_boundary(fit, data, data.y).lines[0].get_xydata()
    coef = glm(data[["a", "b"]].to_numpy(), data.y.to_numpy(), offset=data.known.to_numpy()).params
    np.testing.assert_allclose(with_ones(line) @ coef, -data.known.mean())
