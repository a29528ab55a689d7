"""The two classic exercises. The reference values are from R 4.2.2."""

import numpy as np
import pytest
from oracles import glm, quiet
from sklearn.datasets import load_iris

import jaxlogreg as jlr
from jaxlogreg import datasets
from jaxlogreg.cli import demo


def test_admissions(course_data):
    fit = jlr.fit(*datasets.admissions(course_data), history=True)
    np.testing.assert_allclose(
        fit.coef, [-16.378743410288713, 0.148340773724885, 0.158908451793459], rtol=1e-12
    )
    np.testing.assert_allclose(
        fit.stderr, [3.6558554236585, 0.0408280006048, 0.0416435395528], rtol=1e-7
    )
    costs = [
        np.log(2),
        0.440941425117416,
        0.408891692533057,
        0.405510776059017,
        0.405447453916604,
        0.405447424928253,
    ]
    np.testing.assert_allclose(fit.history.cost[:6], costs, rtol=1e-13)
    assert fit.cost == pytest.approx(0.405447424928246, rel=1e-13)
    np.testing.assert_allclose(
        [fit.deviance, fit.null_deviance, fit.aic],
        [64.87158798852, 110.90354888959, 70.87158798852],
        rtol=1e-12,
    )
    assert demo.refused(fit) == pytest.approx(66.80218640223, rel=1e-11)


def test_the_faulty_hessian(course_data):
    X, y = datasets.admissions(course_data)
    with pytest.warns(jlr.FitWarning):
        fit = jlr.fit(
            X,
            y,
            derivatives=(demo.gradient, demo.faulty_hessian),
            line_search=False,
            max_iter=10,
            history=True,
        )
    assert fit.history.cost.argmin() == 5
    np.testing.assert_allclose(
        fit.history.cost[[5, 10]], [0.405448291730995, 0.405583475930853], rtol=1e-11
    )
    assert demo.refused(fit) == pytest.approx(64.2472166358015, rel=1e-9)


def test_iris():
    X, y = datasets.iris()
    np.testing.assert_array_equal(X, load_iris().data[:100, 2:])
    with pytest.warns(jlr.FitWarning, match="separated"):
        fit = jlr.fit(X, y, **demo.IRIS_DESCENT)
    np.testing.assert_allclose(
        fit.coef, [0.818610232216554, -0.496625351323531, -0.149754272346432], rtol=1e-12
    )
    assert fit.cost == pytest.approx(0.436975103925037, rel=1e-12)
    assert (fit.predict(X) == y).mean() == 0.87
    with quiet():
        assert jlr.fit(X, y).status == jlr.Status.SEPARATED
        accuracy = demo.split_accuracies(X, y, demo.training_masks(y, 200))
    assert accuracy.mean() == pytest.approx(0.88, abs=0.015)
    assert 0.6 < accuracy.min() < 0.8 < 0.96 < accuracy.max()
    for remedy in ({"l2": 0.01}, {"firth": True}):
        assert np.isfinite(jlr.fit(X, y, **remedy).coef).all()


def test_the_demo(tmp_path, capsys):
    demo.run(tmp_path / "plots")
    printed = capsys.readouterr().out
    expected = 100 * (1 - glm(*datasets.admissions()).predict([1, 20, 80])[0])
    assert f"= {expected:.2f} %" in printed
    assert "simulated students" in printed
    assert len(list((tmp_path / "plots").glob("*.png"))) == 6


def test_the_demo_on_the_course_data(course_data, tmp_path, capsys):
    demo.run(tmp_path, course_data)
    printed = capsys.readouterr().out
    assert "66.80 %" in printed
    assert "64.24722 %" in printed
