import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracles import quiet
from scipy.stats import norm

import jaxlogreg as jlr
from jaxlogreg import datasets
from jaxlogreg.output.files import write_atomically
from jaxlogreg.results import storage

X, y = datasets.admissions()
FRAME = pd.DataFrame(
    {"a": X[:, 0], "b": X[:, 1], "g": list("uvw" * 27)[:80], "y": np.where(y, "yes", "no")}
)
FRAME["flag"] = 1 * ((FRAME.index < 20) & (y == 1))
FIXTURE = Path(__file__).parent / "fixtures" / "model_v1.json"


@pytest.mark.parametrize(
    "features",
    [
        "a + b + flag",
        "a + b + I(2 * a)",
        "poly(a, 2) + scale(b)",
        "bs(a, df=3)",
        "cr(a, df=4) - 1",
        "C(g, Sum) + log(a)",
    ],
)
def test_a_loaded_model_is_identical(features, tmp_path):
    with quiet():
        fit = jlr.fit(f"y ~ {features}", FRAME)
    fit.save(tmp_path / "model.json")
    loaded = jlr.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict_proba(FRAME[:30]), fit.predict_proba(FRAME[:30]))
    np.testing.assert_array_equal(loaded.cov, fit.cov)
    assert loaded.summary() == fit.summary()
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)


def test_a_version_1_file_still_opens():
    fit = jlr.load(FIXTURE)
    expected = smf.logit("event ~ a + np.log(b) + g", FRAME.assign(event=y)[FRAME.flag == 0]).fit(
        disp=False
    )
    np.testing.assert_allclose(
        fit.predict_proba(FRAME), np.where(FRAME.flag, 1, expected.predict(FRAME))
    )
    assert (fit.status, fit.event, fit.coef[-1]) == (jlr.Status.SEPARATED, "yes", np.inf)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[1]", "not a jaxlogreg model"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "newer"),
        (lambda text: text.replace('"finite_part"', '"other"'), "'finite_part' is missing"),
        (lambda text: text.replace('"n_obs": 80', '"n_obs": 81'), "checksum"),
        (lambda text: text.replace('"n_obs": 80.0', f'"n_obs": {10**400}'), "damaged"),
        (lambda text: text.replace('"n_obs": 80.0', '"n_obs": 1e999'), "damaged"),
        (lambda text: text.replace('"rows_dropped": 0', f'"rows_dropped": {10**400}'), "damaged"),
    ],
)
def test_damaged_and_newer_files(edit, message, tmp_path):
    (tmp_path / "model.json").write_text(edit(FIXTURE.read_text()))
    with pytest.raises(ValueError, match=message):
        jlr.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    "term",
    [
        "open('ran', 'w')",
        "np.save('ran', b)",
        "b.tofile('ran')",
        "center(b, _state=1)",
        "(lambda: b)()",
    ],
)
def test_a_file_cannot_run_code(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = json.loads(FIXTURE.read_text().replace("np.log(b)", term))
    Path("model.json").write_text(resigned(model))
    with pytest.raises(ValueError, match="not allowed in a formula"):
        jlr.load("model.json")
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


def resigned(model):
    model.pop("sha256")
    return json.dumps(model | {"sha256": storage._checksum(model)})


@pytest.mark.parametrize(
    "change", [{"n_iter": 1e300}, {"n_rows": -1}, {"null_space": [[[99, 1.0]]]}], ids=str
)
def test_an_absurd_number_is_damage_whatever_the_checksum(change, tmp_path):
    model = json.loads(FIXTURE.with_name("model_v2.json").read_text())
    (tmp_path / "model.json").write_text(resigned(model | change))
    with pytest.raises(ValueError, match="damaged"):
        jlr.load(tmp_path / "model.json")


def without_a_cell(frame):
    return frame[(frame.site != "west") | (frame.dose != "d2")].assign(w=lambda f: 1 + f.a**2)


def test_a_version_2_file_still_opens(frame):
    """Saved from y ~ site * dose on these rows, with weights w and 9 clusters."""
    fit, rows = jlr.load(FIXTURE.with_name("model_v2.json")), without_a_cell(frame)
    cell = rows.query("site == 'west' and dose == 'd1'")
    with pytest.warns(jlr.FitWarning, match="outside the span"):
        got = fit.predict_proba({"site": ["west", "west"], "dose": ["d2", "d1"]})
    np.testing.assert_allclose(got, [np.nan, np.average(cell.y, weights=cell.w)])
    assert (fit.weight_kind, fit.n_rows, fit.n_clusters) == ("sampling", 320, 9)
    assert fit.about.weights_column == "w"


def test_a_rank_deficient_version_1_file_predicts_as_it_did_and_says_so(frame, tmp_path):
    """Saved by 0.1.0 from the same fit."""
    path, rows = FIXTURE.with_name("model_v1_rank_deficient.json"), without_a_cell(frame)
    stored, fit = json.loads(path.read_text()), jlr.load(path)
    fit.save(tmp_path / "again.json")
    for model in (fit, jlr.load(tmp_path / "again.json")):
        np.testing.assert_array_equal(model.coef, np.array(stored["coef"], float))
        np.testing.assert_allclose(model.p_values, 2 * norm.sf(abs(model.z)))
        assert model.aic == pytest.approx(16 - 2 * stored["loglik"])
        with pytest.warns(jlr.FitWarning, match="version 1"):
            got = model.predict_proba(frame)
        assert np.isfinite(got).all()
        assert np.average(got[rows.index], weights=rows.w) == pytest.approx(
            np.average(rows.y, weights=rows.w)
        )


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail_halfway():
        with write_atomically(tmp_path / "model.json") as temporary:
            temporary.write_text("half")
            raise OSError("disk full")

    (tmp_path / "model.json").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        fail_halfway()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
