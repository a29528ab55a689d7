"""Sampling weights and clusters."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from oracles import glm, simulate, with_ones
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import jaxlogreg as jlr

X, y = simulate(0, 300, 2)
WEIGHTS = np.random.default_rng(1).uniform(15, 45, 300)


def by_hand(weights, y=y):
    A, h = with_ones(X), glm(X, y, weights).mu
    scores = A * (weights * (y - h))[:, None]
    bread = np.linalg.inv((A.T * (weights * h * (1 - h))) @ A)
    return np.sqrt(np.diag(bread @ scores.T @ scores @ bread))


@pytest.mark.parametrize("labels", [y, 0.2 + 0.5 * y], ids=["binary", "proportions"])
@pytest.mark.parametrize(
    ("weights", "options"),
    [(WEIGHTS, {"cov": "robust"}), (WEIGHTS.round(), {"weight_kind": "sampling"})],
    ids=["inferred", "declared"],
)
def test_sampling_weights_are_squared_in_the_meat(weights, options, labels):
    fits = [
        jlr.fit(X, labels, weights, **options),
        jlr.fit_many([X, X[:99]], [labels, labels[:99]], [weights, weights[:99]], **options)[0],
        jlr.fit_chunks(
            [(X[part], labels[part], weights[part]) for part in (np.s_[:9], np.s_[9:])], **options
        ),
    ]
    for fit in fits:
        np.testing.assert_allclose(fit.stderr, by_hand(weights, labels), rtol=1e-7)
        assert np.isnan([fit.aic, fit.bic]).all()
        assert f"Sampling weights: 300 rows, Σw = {weights.sum():,.12g}" in fit.summary()


def test_nothing_depends_on_the_scale_of_sampling_weights():
    small, large = (
        jlr.fit(X, y, WEIGHTS * unit, weight_kind="sampling") for unit in (1e-200, 1e200)
    )
    np.testing.assert_allclose([small.stderr, large.stderr], [by_hand(WEIGHTS)] * 2, rtol=1e-7)
    expected = glm(X, y, WEIGHTS / WEIGHTS.mean()).deviance
    assert [small.deviance, large.deviance] == pytest.approx([expected] * 2)


def test_each_dataset_of_a_batch_has_its_own_kind_of_weights():
    counts = WEIGHTS.round().astype(int)
    fits = jlr.fit_many(X, y, np.stack([WEIGHTS, counts]), cov="robust")
    assert fits.weight_kind.tolist() == ["sampling", "counts"]
    expanded = glm(X.repeat(counts, 0), y.repeat(counts), cov_type="HC0")
    np.testing.assert_allclose(fits.stderr, [by_hand(WEIGHTS), expanded.bse], rtol=1e-7)
    assert "Weights are counts: 300 rows" in jlr.fit(X, y, WEIGHTS).summary()


@pytest.mark.parametrize(
    "call",
    [
        lambda **o: jlr.fit(X, y, firth=True, **o),
        lambda **o: jlr.likelihood_ratio_test(X, y, drop="x1", **o),
        lambda **o: jlr.likelihood_ratio_test(jlr.fit(X[:, :1], y, **o), jlr.fit(X, y, **o)),
        lambda **o: jlr.profile_intervals(X, y, **o),
        lambda **o: jlr.permutation_test(X, y, **o),
        lambda **o: jlr.scan(X[:, :1], y, X[:, 1:], **o),
    ],
)
def test_likelihood_ratios_are_withheld(call):
    with pytest.raises(ValueError, match="sampling"):
        call(weights=WEIGHTS.round(), weight_kind="sampling")


def test_resampling_draws_rows_with_their_sampling_weights():
    spread = jlr.bootstrap(X, y, 1500, weights=WEIGHTS, weight_kind="sampling").replicates.std(0)
    np.testing.assert_allclose(spread, by_hand(WEIGHTS), rtol=0.1)
    result = jlr.cross_validate(X, y, [0.1], weights=WEIGHTS, weight_kind="sampling")
    test = result.held_out[0] == 1
    model = LogisticRegression(C=10 / WEIGHTS[~test].sum(), solver="newton-cholesky", tol=1e-12)
    scored = model.fit(X[~test], y[~test], WEIGHTS[~test]).predict_proba(X[test])
    assert result.scores[0, 0] == pytest.approx(
        log_loss(y[test], scored, sample_weight=WEIGHTS[test])
    )


def test_sampled_proportions_that_are_fitted_exactly_have_no_error():
    with pytest.warns(jlr.FitWarning, match='weight_kind="counts"'):
        assert np.isnan(jlr.fit([0, 1], [0.3, 0.6], [10.5, 20.5], cov="robust").stderr).all()


def clustered(formula, frame, groups):
    options = {"groups": groups, "use_correction": False}
    fit = smf.logit(formula, frame).fit(disp=False, cov_type="cluster", cov_kwds=options)
    count = len(set(groups))
    return fit.params, fit.bse * np.sqrt(count / (count - 1))


def test_cluster_inference_uses_t(frame):
    groups = np.arange(360) % 8
    fit = jlr.fit("y ~ a + b", frame, cluster=groups)
    coef, stderr = clustered("y ~ a + b", frame, groups)
    np.testing.assert_allclose(fit.p_values, 2 * stats.t.sf(abs(coef / stderr), 7), rtol=1e-6)
    np.testing.assert_allclose(fit.conf_int(0.9).T, stats.t.interval(0.9, 7, coef, stderr))
    assert "8 clusters, so t has 7 degrees" in fit.summary()
    fits = jlr.fit_many(frame[["a", "b"]], frame.y, cluster=np.stack([groups, groups % 5]))
    z = np.array([np.divide(*clustered("y ~ a + b", frame, each)) for each in (groups, groups % 5)])
    np.testing.assert_allclose(fits.p_values, 2 * stats.t.sf(abs(z), [[7], [4]]), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "known"),
    [
        ("y ~ C(k)", []),
        ("y ~ a + C(k)", ["a"]),
        ("y ~ I(a + 1.7e9) + C(k)", ["a"]),
        ("y ~ a + one", ["Intercept", "a"]),
        ("y ~ a + I(1 - one)", ["a"]),
    ],
)
def test_clusters_that_cannot_give_an_error_give_nan(frame, formula, known):
    data = frame.assign(k=frame.index % 12, one=1 * (frame.index % 12 == 3))
    with pytest.warns(jlr.FitWarning, match="12 clusters cannot give an error"):
        fit = jlr.fit(formula, data, cluster="k")
    coef, stderr = clustered(formula.replace("I(a + 1.7e9)", "a"), data, data.k)
    names = ["Intercept", *(name.replace("I(a + 1700000000.0)", "a") for name in fit.names[1:])]
    np.testing.assert_allclose(fit.coef[1:], coef[names[1:]], rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(fit.stderr, stderr[known].reindex(names), rtol=1e-5)
    np.testing.assert_array_equal(np.isnan(fit.p_values), np.isnan(fit.stderr))


def test_fewer_clusters_than_coefficients_still_give_errors(frame):
    groups = np.arange(360) // 3 % 3
    fit = jlr.fit("y ~ dose + a + b", frame, cluster=groups)
    np.testing.assert_allclose(fit.stderr, clustered("y ~ dose + a + b", frame, groups)[1])


def test_a_group_with_one_cluster_is_counted_in_the_warning(frame):
    data = frame.assign(k=np.where(frame.site == "west", 0, frame.index % 9))
    with pytest.warns(jlr.FitWarning, match="In 1 groups the clusters cannot"):
        fits = jlr.fit_groups("y ~ a", data, "site", cluster="k")
    assert np.isnan(fits.p_values).all(1).tolist() == [False, False, True]
    north = data[data.site == "north"]
    np.testing.assert_allclose(fits.stderr[0], clustered("y ~ a", north, north.k)[1], rtol=1e-6)
