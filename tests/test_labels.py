"""Labelled arguments agree or are refused, and the outcome's labels name the right event."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import glm, quiet, with_ones
from scipy.special import expit

import jaxlogreg as jlr
from jaxlogreg import plots

AB = ["a", "b"]
CALLS = {
    "series": lambda f, s: jlr.fit(f.a, s.y),
    "weights beside an array": lambda f, s: jlr.fit(f[AB].to_numpy(), f.y, s.y + 1),
    "dict": lambda f, s: jlr.fit("y ~ a", {"a": f.a, "y": s.y}),
    "cluster": lambda f, s: jlr.fit("y ~ a", f, cluster=s.site),
    "list": lambda f, s: jlr.fit_many([f[AB], f[AB]], [f.y, s.y]),
    "shared outcome": lambda f, s: jlr.fit_many(f[AB], s.y, l2=[0, 1]),
    "frame of outcomes": lambda f, s: jlr.fit_many(f[AB], s[["y", "y"]].T),
    "list of outcomes": lambda f, s: jlr.fit_many(f[AB], [f.y, s.y]),
    "groups": lambda f, s: jlr.fit_groups("y ~ a", f, "site", offset=s.b),
    "chunks": lambda f, s: jlr.fit_chunks([(f[AB], s.y)]),
    "bootstrap": lambda f, s: jlr.bootstrap(f.a, s.y),
    "permutation": lambda f, s: jlr.permutation_test(f.a, s.y),
    "cross-validation": lambda f, s: jlr.cross_validate(f.a, s.y),
    "profile": lambda f, s: jlr.profile_intervals([f[AB]], [s.y]),
    "likelihood ratio": lambda f, s: jlr.likelihood_ratio_test(f.a, s.y, drop="x1"),
    "scan": lambda f, s: jlr.scan("y ~ a", f, s[["b"]]),
    "scan alone": lambda f, s: jlr.scan(None, f.y, s.b),
    "compare": lambda f, s: jlr.compare(f.a, s.y),
    "checker": lambda f, s: jlr.check_derivatives(f[AB], s.y),
    "cost": lambda f, s: jlr.cost(np.zeros(2), f[AB], s.y),
    "analytic": lambda f, s: jlr.analytic.gradient(np.zeros(2), f[AB], s.y),
    "core": lambda f, s: jlr.core.fit(f[AB], s.y),
    "offset to predict": lambda f, s: jlr.fit(f[AB], f.y).predict_proba(f, s.b),
    "roc": lambda f, s: plots.roc(jlr.fit(f[AB], f.y), f, s.y),
    "boundary": lambda f, s: plots.decision_boundary(jlr.fit(f[AB], f.y), f, s.y),
}


@pytest.mark.parametrize("call", CALLS)
def test_rows_in_another_order_are_refused(frame, call):
    with pytest.raises(ValueError, match="different indexes"):
        CALLS[call](frame, frame.sample(frac=1, random_state=0))


def test_columns_are_matched_by_name(frame):
    X, y, turned = frame[AB], frame.y, frame[["b", "a"]]
    expected = glm(X.to_numpy(), y.to_numpy()).params
    fits = [
        jlr.fit_many([X, turned], [y, y])[1],
        jlr.fit_many([X.to_numpy(), X, turned], [y] * 3)[2],
        jlr.fit_chunks([(X[:99], y[:99]), (turned[99:], y[99:])]),
    ]
    np.testing.assert_allclose([fit.coef for fit in fits], [expected] * 3)
    row = expit(with_ones(X) @ expected)[:1]
    np.testing.assert_allclose(fits[0].predict_proba(turned.iloc[0]), row)
    np.testing.assert_allclose(fits[0].predict_proba([turned.iloc[0]]), row)

    init = pd.Series({"b": -2.0, "const": 0.1, "a": 1.0})
    assert jlr.fit(X, y, init=init, history=True).history.coef[0] == pytest.approx([0.1, 1, -2])
    theta = init[["b", "a"]]
    gradient = turned.T @ (expit(turned @ theta) - y) / len(y)
    np.testing.assert_allclose(jlr.analytic.gradient(theta, X, y), gradient)


@pytest.mark.parametrize(
    "call",
    [
        lambda f: jlr.fit(f[AB], f.y, init=pd.Series(0.0, ["intercept", "a", "c"])),
        lambda f: jlr.fit_many([f[["a"]], f[AB]], [f.y, f.y]),
        lambda f: jlr.fit_chunks([(f[["a"]], f.y), (f[AB], f.y)]),
        lambda f: jlr.fit(f[["a"]], f.y).predict_proba(f.b),
    ],
)
def test_other_columns_are_refused(frame, call):
    with pytest.raises(ValueError, match="names|column"):
        call(frame)


@pytest.mark.parametrize(
    ("levels", "ordered", "event"),
    [
        (["stayed", "left"], True, "left"),
        (["stayed", "left"], False, "left"),
        (["left", "stayed"], False, "stayed"),
        (["yes", "no"], False, "yes"),
        (["case", "control"], False, "case"),
        (["yes", "no"], True, "no"),
        (["stayed", "left", "unused"], True, "left"),
    ],
)
def test_a_declared_order_names_the_event(frame, levels, ordered, event):
    y = pd.Series(pd.Categorical.from_codes(frame.y, levels, ordered))
    data = frame.assign(y=y)
    fits = [
        jlr.fit("y ~ a", data),
        jlr.fit(data[["a", "y"]], "y"),
        jlr.fit(frame.a.to_numpy(), y.array),
        jlr.fit_many([frame[["a"]]], [y])[0],
        jlr.fit_groups("y ~ a", data.assign(all=1), "all")[0],
        jlr.fit_chunks([(frame[["a"]], y)]),
        jlr.bootstrap("y ~ a", data, 2).fit,
    ]
    assert {fit.event for fit in fits} == {event}
    expected = glm(frame.a.to_numpy(), 1.0 * (y == event).to_numpy()).params
    np.testing.assert_allclose([fit.coef for fit in fits], [expected] * len(fits))


def test_a_mask_of_groups_is_matched_by_their_keys(frame):
    fits = jlr.fit_groups("y ~ a", frame, "site")
    mask = pd.Series({"west": True, "south": False, "north": False})
    assert fits[mask].groups.site.tolist() == ["west"]


def test_polars_and_arrow_declare_orders_too(frame):
    y = pd.Categorical.from_codes(frame.y, ["stayed", "left"], ordered=True)
    enum = pl.DataFrame({"a": frame.a, "y": pl.Series(list(y), dtype=pl.Enum(["stayed", "left"]))})
    assert jlr.fit("y ~ a", enum).event == "left"
    assert jlr.fit("y ~ a", pa.Table.from_pandas(frame.assign(y=y))).event == "left"
    assert (
        jlr.fit("y ~ a", enum.cast({"y": pl.String}).cast({"y": pl.Categorical})).event == "stayed"
    )


@pytest.mark.parametrize(("no", "yes"), [("-", "+"), ("ER-", "ER+"), ("−ve", "+ve")])
def test_plus_is_the_event(frame, no, yes):
    assert jlr.fit(frame[["a"]], np.where(frame.y, yes, no)).event == yes


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_large_whole_numbers_stay_distinct(frame, convert):
    codes = np.arange(360) // 2 % 4
    keys = pd.array(2**53 + codes, "Int64")
    keys[0] = pd.NA
    data = convert(frame.assign(k=keys, big=2**60 + frame.y))
    fit = jlr.fit("big ~ C(k)", data)
    assert fit.event == 2**60 + 1
    rates = frame.y[1:].groupby(codes[1:]).mean().to_numpy()
    np.testing.assert_allclose(fit.predict_proba(data)[1:], rates[codes[1:]])
    assert len(jlr.fit_groups("y ~ a", data, "k")) == 4
    with quiet():
        assert jlr.fit("y ~ a", data, cluster="k").n_clusters == 4
