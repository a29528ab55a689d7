import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import glm, simulate
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from jaxlogreg import FitWarning, Status
from jaxlogreg.sklearn import LogisticRegression

X, y = simulate(0, 300, 3)
LABELS = np.where(y, "a", "b")


def theirs(**options):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-13, **options)


@pytest.mark.parametrize("weights", [None, 1 + np.arange(300) % 3], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 0.01},
        {"C": np.inf},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {"a": 3}},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Setting penalty=None")
def test_matches_scikit_learn(options, weights):
    ours, expected = (
        LogisticRegression(**options).fit(X, LABELS, weights),
        theirs(**options).fit(X, LABELS, weights),
    )
    np.testing.assert_allclose(ours.coef_, expected.coef_, rtol=1e-7)
    np.testing.assert_allclose(ours.intercept_, expected.intercept_, rtol=1e-7)
    np.testing.assert_allclose(ours.predict_proba(X), expected.predict_proba(X), rtol=1e-7)
    np.testing.assert_array_equal(ours.predict(X), expected.predict(X))


def test_in_a_pipeline_a_search_and_a_pickle():
    grid = {"logisticregression__C": [0.001, 0.1, 10]}
    ours, expected = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, scoring="neg_log_loss").fit(
            X, LABELS
        )
        for model in (LogisticRegression(), theirs())
    )
    assert ours.best_params_ == expected.best_params_
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(ours)).predict_proba(X), expected.predict_proba(X)
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_estimator():
    results = check_estimator(LogisticRegression(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert len(results) > 40


def test_separated_data_give_finite_scores():
    labels = X[:, 0] > np.median(X[:, 0])
    with pytest.warns(FitWarning, match="separated.*Use a finite C"):
        model = LogisticRegression(C=np.inf).fit(X, labels)
    assert model.result_.status == Status.SEPARATED
    assert np.min(np.where(labels, 1, -1) * model.decision_function(X)) == pytest.approx(20)


def test_quasi_separated_and_redundant_columns_leave_the_other_rows_their_fit():
    flag = (np.arange(300) < 40) & (y == 1)
    design = np.c_[X, flag, 2 * X[:, 0]]
    with pytest.warns(FitWarning, match="separated.*Dropped"):
        model = LogisticRegression(C=np.inf).fit(design, y)
    expected = np.ones(300)
    expected[~flag] = glm(X[~flag], y[~flag]).fittedvalues
    np.testing.assert_allclose(model.predict_proba(design)[:, 1], expected, rtol=1e-7)


def test_it_predicts_from_its_attributes():
    model = LogisticRegression().fit(X, y)
    model.coef_, model.intercept_ = np.array([[0, 2.0, 0]]), np.ones(1)
    np.testing.assert_allclose(model.decision_function(X), 1 + 2 * X[:, 1])


def test_reordered_labels_are_refused_but_renumbered_rows_are_not():
    frame, labels = pd.DataFrame(X, columns=list("abc")), pd.Series(y)
    with pytest.raises(ValueError, match="different indexes"):
        LogisticRegression().fit(frame, labels[::-1])
    model = LogisticRegression().fit(frame, labels.set_axis(labels.index * 2))
    np.testing.assert_allclose(model.coef_, theirs().fit(X, y).coef_, rtol=1e-7)
    np.testing.assert_allclose(
        model.result_.predict_logit(frame[list("cab")]), model.decision_function(frame)
    )
