import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracles import glm, quiet, simulate
from sklearn import metrics

import jaxlogreg as jlr
from jaxlogreg import plots

X, y = simulate(0, 150, 2)


@pytest.fixture(scope="module")
def fit():
    return jlr.fit(X, y, history=True)


def test_the_boundary_is_where_the_probability_is_a_half(fit):
    ax = Figure().subplots()
    assert plots.decision_boundary(fit, X, y, ax) is ax
    np.testing.assert_allclose(glm(X, y).predict(jlr.add_intercept(ax.lines[0].get_xydata())), 0.5)
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), X[y == 1])


def test_histories(fit):
    assert plots.cost_history(fit).lines[0].get_ydata()[0] == pytest.approx(np.log(2))
    assert len(plots.boundary_path(fit, X, y).lines) == fit.n_iter + 1
    both = plots.cost_history({"a": fit, "b": fit})
    assert both.lines[1].get_ydata()[0] == pytest.approx(np.log(2) + glm(X, y).llf / 150)
    with pytest.raises(ValueError, match="history=True"):
        plots.cost_history(jlr.fit(X, y))


def test_confusion_roc_and_calibration_match_scikit_learn(fit):
    from sklearn.calibration import calibration_curve

    probability = glm(X, y).fittedvalues
    shown = plots.confusion_matrix(fit, X, y).images[0].get_array()
    np.testing.assert_array_equal(shown, metrics.confusion_matrix(y, probability >= 0.5))
    assert (
        plots.roc(fit, X, y).lines[0].get_label()
        == f"AUC {metrics.roc_auc_score(y, probability):.3f}"
    )
    observed, predicted = calibration_curve(y, probability, n_bins=5, strategy="quantile")
    drawn = plots.calibration(fit, X, y, bins=5).lines[0].get_xydata()
    np.testing.assert_allclose(drawn, np.column_stack([predicted, observed]))


def test_a_forest_names_what_it_cannot_draw():
    frame = pd.DataFrame(
        {
            "a": X[:, 0],
            "b": X[:, 1],
            "site": ["$\\x$"] * 100 + ["t"] * 50,
            "y": y * (np.arange(150) < 100),
        }
    )
    with quiet():
        ax = plots.coefficients(jlr.fit_groups("y ~ a + b", frame, by="site"), term="a")
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["\\$\\x\\$", "t (SEPARATED)"]
    np.testing.assert_allclose(
        ax.collections[0].get_segments()[0][:, 0], glm(X[:100], y[:100]).conf_int()[1]
    )


def test_redundant_columns_get_no_boundary():
    with quiet():
        ax = plots.decision_boundary(jlr.fit(X[:, [0, 0]], y), X[:, [0, 0]], y)
    assert (len(ax.lines), len(ax.collections)) == (0, 2)
