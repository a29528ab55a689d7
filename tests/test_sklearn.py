import pickle

import numpy as np
import pytest
from oracles import simulate
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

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
