import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from oracles import assert_same_fit, glm, quiet, simulate

import jaxlogreg as jlr
from jaxlogreg import Status

X, y = simulate(0, 240, 2)
random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": X[:, 0],
        "b": abs(X[:, 1]),
        "g": random.choice(["u", "v", "w"], 240),
        "k": random.integers(1, 4, 240),
        "y": y,
    }
)
KINDS = {"pandas": lambda frame: frame, "polars": pl.from_pandas, "pyarrow": pa.Table.from_pandas}


@pytest.mark.parametrize("kind", KINDS)
def test_frames_keep_names_and_predict_by_name(kind):
    convert = KINDS[kind]
    fit = jlr.fit(convert(FRAME[["a", "g"]]), y)
    expected = smf.logit("y ~ a + g", FRAME).fit(disp=False)
    assert fit.names == ["intercept", "a", "g[T.v]", "g[T.w]"]
    np.testing.assert_allclose(fit.coef, expected.params[["Intercept", *fit.names[1:]]])
    np.testing.assert_allclose(
        fit.predict_proba(convert(FRAME[["y", "g", "a"]][:2])), expected.predict()[:2]
    )


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + C(k)",
        "y ~ a * np.log(b)",
        "y ~ center(a) + I(a ** 2) + I(b > 1)",
        "y ~ bs(b, df=3)",
        "y ~ g + a - 1",
        "y ~ a + C(g, Sum)",
        "y ~ a:g",
        "y ~ a + C(g, Treatment('w'))",
    ],
)
def test_formulas_match_statsmodels(formula):
    fit, expected = jlr.fit(formula, FRAME), smf.logit(formula, FRAME).fit(disp=False)
    np.testing.assert_allclose(np.sort(fit.coef), np.sort(expected.params), rtol=1e-7)
    np.testing.assert_allclose(fit.predict_proba(FRAME[5:8]), expected.predict()[5:8])


@pytest.mark.parametrize("kind", ["pandas", "pyarrow"])
def test_declared_categories_keep_their_order(kind):
    frame = pd.DataFrame({"k": pd.Categorical(FRAME.k, [3, 1, 2]), "a": FRAME.a})
    assert jlr.fit(KINDS[kind](frame), y).names == ["intercept", "k[T.1]", "k[T.2]", "a"]


def test_an_arrow_table_in_sliced_and_empty_pieces():
    whole = pa.Table.from_pandas(FRAME[["a", "k"]].astype({"a": "float32"}))
    pieces = pa.concat_tables([whole[:0], whole[:7], whole[7:]])
    np.testing.assert_allclose(jlr.fit(pieces, y).coef, glm(whole.to_pandas(), y).params)


def test_rows_with_missing_values_are_dropped_and_counted():
    frame = FRAME.assign(w=1.0, unused=np.nan)
    frame.loc[0, "a"], frame.loc[1, "g"], frame.loc[2, "y"], frame.loc[3, "w"] = (
        np.nan,
        None,
        np.nan,
        np.nan,
    )
    fit = jlr.fit("y ~ a + g", frame, weights="w")
    assert "4 rows dropped" in fit.summary()
    assert_same_fit(fit, jlr.fit("y ~ a + g", FRAME[4:]))
    assert np.isnan(fit.predict_proba(frame[:4])).tolist() == [True, True, False, False]
    frame.loc[9, "a"] = np.inf
    with pytest.raises(ValueError, match="inf in row 9"):
        jlr.fit("y ~ a + g", frame)


def test_an_offset_column_is_used_again_for_prediction():
    fit = jlr.fit("y ~ a + b", FRAME, offset="k")
    expected = glm(FRAME[["a", "b"]], y, offset=FRAME.k.to_numpy())
    np.testing.assert_allclose(fit.predict_proba(FRAME), expected.fittedvalues)
    with pytest.raises(ValueError, match="needs offset"):
        jlr.fit(X, y, offset=y / 9).predict(X)


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        ("no", "YES"),
        ("False", "true"),
        (False, True),
        (1, 2),
        ("1", "2"),
        (-1, 1),
        ("control", "Case"),
        ("N", "Y"),
        ("not admitted", "Admitted"),
    ],
)
def test_the_natural_event(no, yes):
    labels = pd.Series([yes if label else no for label in y], name="sick")
    fit = jlr.fit(X, labels)
    np.testing.assert_allclose(fit.coef, glm(X, y).params)
    assert f"of sick, event = {yes!r}" in fit.summary()
    assert set(fit.predict(X).tolist()) == {no, yes}
    np.testing.assert_allclose(jlr.fit(X, labels, event=no).coef, -fit.coef)


def test_spellings_of_one_label_are_one_label():
    labels = np.where(y, random.choice(["yes", "Yes ", "YES"], 240), "no")
    np.testing.assert_allclose(jlr.fit(X, labels).coef, glm(X, y).params)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jlr.fit("g ~ a", FRAME), "it has 3: .*'u'"),
        (lambda: jlr.fit("k ~ a", FRAME), "it has 3: 1, 2, 3"),
        (lambda: jlr.fit("y ~ a", FRAME, event="yes"), "event='yes' is not a value"),
        (lambda: jlr.fit("y ~ c", FRAME), "no column 'c'"),
        (lambda: jlr.fit("a + b", FRAME), "needs one outcome"),
        (lambda: jlr.fit("y ~ a +* b", FRAME), "cannot read"),
        (lambda: jlr.fit("y ~ print(a)", FRAME), "not allowed in a formula"),
        (lambda: jlr.fit("y ~ a.mean()", FRAME), "not allowed in a formula"),
        (lambda: jlr.fit("y ~ poly(a, 10**9)", FRAME), "the limit is"),
        (lambda: jlr.fit("y ~ a", FRAME.assign(a=FRAME.a.astype(str))), "numbers stored as text"),
        (lambda: jlr.fit("y ~ a", FRAME.assign(a=[f"id{i}" for i in range(240)])), "identifier"),
        (lambda: jlr.fit("y ~ C(a):C(b)", FRAME), "the limit is 5,000"),
        (
            lambda: jlr.fit("y ~ C(a)", {"a": np.arange(3000), "y": np.arange(3000) % 2}),
            "3,000 levels",
        ),
        (lambda: jlr.fit("y ~ a", FRAME.assign(a=pd.Timestamp(0))), "dates or times"),
        (lambda: jlr.fit(FRAME[["a", "b"]], FRAME.y[::-1]), "different indexes"),
        (lambda: jlr.fit(FRAME[["a", "g"]].shift(), y), "missing in row 0, column 'g'"),
        (lambda: jlr.fit("y ~ a + g", FRAME).predict(FRAME.assign(g="z")), "level 'z'"),
        (lambda: jlr.fit("y ~ a + g", FRAME).predict(FRAME.assign(a="z")), "holds text"),
        (lambda: jlr.fit("y ~ a + g", FRAME).predict(X), "needs a data frame"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_names_and_levels_stay_text():
    names = ['=1+1 "q" `t`', "exit() $x$ [b]\x1b[31m"]
    frame = pd.DataFrame(
        {names[0]: FRAME.a, names[1]: FRAME.g.map({"u": "'", "v": "{0}", "w": "a:b"})}
    )
    fit = jlr.fit(frame, y)
    assert fit.names == ["intercept", names[0], f"{names[1]}[T.a:b]", f"{names[1]}[T.{{0}}]"]
    np.testing.assert_allclose(
        fit.predict_proba(frame), smf.logit("y ~ a + g", FRAME).fit(disp=False).predict()
    )
    assert "\x1b" not in fit.summary()


@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_groups(kind):
    frame = FRAME.assign(site=np.array(["north", "east", "south", "west"]).repeat(60))
    frame.loc[(frame.site == "south") & (frame.g == "w"), "g"] = "v"
    frame.loc[frame.site == "west", "a"], frame.loc[0, "site"] = np.nan, None
    with pytest.warns(jlr.FitWarning, match="1 RANK_DEFICIENT, 1 INVALID"):
        fits = jlr.fit_groups(
            "y ~ a + g", KINDS[kind](frame.sample(frac=1, random_state=0)), by="site"
        )
    assert fits.groups.site.tolist() == ["east", "north", "south", "west"]
    assert fits.status.tolist() == [
        Status.CONVERGED,
        Status.CONVERGED,
        Status.RANK_DEFICIENT,
        Status.INVALID,
    ]
    table = fits.to_frame().set_index(["site", "term"]).coef.dropna()
    for site in ("east", "north", "south"):
        expected = (
            smf.logit("y ~ a + g", frame[frame.site == site])
            .fit(disp=False)
            .params.rename({"Intercept": "intercept"})
        )
        pd.testing.assert_series_equal(
            table[site].sort_index(),
            expected.sort_index(),
            check_names=False,
            check_index_type=False,
        )


def test_groups_by_two_columns():
    with quiet():
        fits = jlr.fit_groups("y ~ .", FRAME, by=["g", "k"])
    assert (fits.names, len(fits)) == (["intercept", "a", "b"], 9)
    assert_same_fit(fits[1], jlr.fit("y ~ a + b", FRAME.query("g == 'u' and k == 2")))


@pytest.mark.parametrize(("event", "sign"), [(1, 1), (0, -1)])
def test_proportions_stay_proportions_when_an_event_is_named(event, sign):
    shares = 0.2 + 0.8 * y
    np.testing.assert_allclose(jlr.fit(X, shares, event=event).coef, sign * glm(X, shares).params)


def test_a_level_in_another_case_is_the_same_level():
    fit = jlr.fit("y ~ a + g", data=FRAME)
    np.testing.assert_array_equal(
        fit.predict_proba(FRAME.assign(g=FRAME.g.str.upper())), fit.predict_proba(FRAME)
    )


def test_a_whole_term_can_be_dropped():
    small, large = (smf.logit(formula, FRAME).fit(disp=False) for formula in ("y ~ a", "y ~ a + g"))
    assert jlr.likelihood_ratio_test("y ~ a + g", FRAME, drop="g")[:2] == pytest.approx(
        (2 * (large.llf - small.llf), 2)
    )
