"""The commands, run in this process, against statsmodels."""

import csv
import io
import json
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

import jaxlogreg as jlr
from jaxlogreg import cli
from jaxlogreg.cli import selection
from jaxlogreg.tables import raw_table

ROOT = Path(__file__).parents[1]


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def probabilities(self):
        return [float(row["probability"] or "nan") for row in self.rows]


@pytest.fixture
def data():
    """Nearly every model here has three coefficients, so that few programs are compiled."""
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 80)).round(3)
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "arm": random.choice(["drug", "placebo"], 80),
            "site": random.choice([2, 10], 80),
            "w": random.integers(1, 4, 80),
            "y": (random.random(80) < 1 / (1 + np.exp(b - a))).astype(int),
        }
    )


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, data):
    monkeypatch.chdir(tmp_path)
    data.to_csv("all.csv", index=False)
    data[["a", "b", "y"]].to_csv("ab.csv", index=False)
    return lambda line: Run(cli.run(shlex.split(line)), *capsys.readouterr())


def oracle(formula, data, **options):
    return smf.glm(formula, data, family=sm.families.Binomial(), **options).fit(tol=1e-13)


def assert_same(found, expected):
    assert found["status"] == "CONVERGED"
    np.testing.assert_allclose(found["coef"], expected.params, rtol=1e-7)
    np.testing.assert_allclose(found["stderr"], expected.bse, rtol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        "ab.csv --target y",
        "all.csv --target Y --features a b",
        "all.csv --target y --features a,B",
        "all.csv --features a --features b --target y",
        "all.csv --target y --exclude arm,site,w",
        "all.csv --formula 'y ~ a + b'",
        "all.csv --formula 'Y ~ . - w' --exclude arm,site",
        "ab.csv --target y --stream",
    ],
)
def test_ways_to_name_one_model(run, data, arguments):
    found = run(f"fit {arguments} --json").json
    assert found["names"] == ["intercept", "a", "b"]
    assert_same(found, oracle("y ~ a + b", data))


def test_labels_in_a_file_of_their_own(run, data):
    np.savetxt("x.dat", data[["a", "b"]], "%16.7e")
    np.savetxt("y.dat", data["y"], "%16.7e")
    for more in ("", "--stream", "--formula 'passed ~ .'"):
        assert_same(run(f"fit x.dat --labels y.dat --json {more}").json, oracle("y ~ a + b", data))
    for rows in (79, 81):
        np.savetxt("y.dat", np.resize(data["y"], rows))
        assert f"80 rows, but there are {rows} labels" in run("fit x.dat --labels y.dat").err


@pytest.mark.skipif("JAXLOGREG_COURSE_DATA" not in os.environ, reason="needs the course's files")
def test_the_courses_files(run):
    x, y = (shlex.quote(f"{os.environ['JAXLOGREG_COURSE_DATA']}/ex4{v}.dat") for v in "xy")
    assert run(f"fit {x} --labels {y} --save m.json").status == 0
    Path("new.dat").write_text("20 80\n")
    assert 1 - run("predict m.json new.dat").probabilities[0] == pytest.approx(0.6680, abs=5e-5)


def test_options_reach_the_fit(run, data):
    found = run("fit all.csv --target y --features a,site --weights w --offset b --json").json
    assert_same(found, oracle("y ~ a + site", data, freq_weights=data["w"], offset=data["b"]))
    found = run("fit ab.csv --target y --cov robust --event 0 --json").json
    assert_same(found, smf.logit("I(1 - y) ~ a + b", data).fit(cov_type="HC0", disp=0))


def test_decisions_are_stated(run, data):
    messy = data[["a", "arm"]].assign(ok=data["y"].map({1: "Yes", 0: "no"}), notes=None)
    messy.insert(0, "visit", pd.date_range("2024-01-01", periods=80).strftime("%d/%m/%Y"))
    messy.insert(0, "name", [f"person {row}" for row in range(80)])
    messy.loc[3, "a"], messy.loc[5, "arm"] = np.nan, data["arm"][5].upper()
    messy.to_csv("messy.csv", sep=";", decimal=",", encoding="utf-16")
    text = run("fit messy.csv --target ok").out
    for part in ("79 rows used, 1 dropped", "the event is 'Yes'", "decimal comma", "drug, placebo"):
        assert part in text
    found = run("fit messy.csv --target ok --json").json
    assert list(found["left_out"]) == ["x1", "name", "visit", "notes"]
    assert_same(found, oracle("y ~ a + I(1 * (arm == 'placebo'))", data.drop(3)))
    found = run("fit messy.csv --target ok --features a visit --json")
    days = data.assign(day=19_723 + np.arange(80)).drop(3)
    assert_same(found.json, oracle("y ~ a + day", days))


def test_numeric_codes_as_categories(run, data):
    data["w"] **= 3
    data.to_csv("codes.csv", index=False)
    for more in ("", "--stream"):
        found = run(f"fit codes.csv --target y --features w --categorical w --json {more}").json
        assert found["names"] == ["intercept", "w[T.8]", "w[T.27]"]
        assert_same(found, oracle("y ~ C(w)", data))


def test_groups(run, data):
    found = run("fit all.csv --target y --features a b --by site --json --out by.csv").json
    assert found["groups"] == [{"site": 2}, {"site": 10}]
    expected = [oracle("y ~ a + b", rows).params for _, rows in data.groupby("site")]
    np.testing.assert_allclose(found["coef"], expected, rtol=1e-7)
    np.testing.assert_allclose(pd.read_csv("by.csv")["coef"], np.ravel(expected), rtol=1e-7)
    assert "placebo" in run("fit all.csv --target y --features a b --by arm").out


def test_a_troubled_fit_is_a_result(run, data):
    data.assign(y=data["a"] > 0)[["a", "b", "y"]].to_csv("split.csv", index=False)
    found = run("fit split.csv --target y --json").json
    assert (found["status"], found["stderr"][1]) == ("SEPARATED", None)
    status, out, err = run("fit split.csv --target y")
    assert (status, err) == (0, "")
    assert "--firth" in out


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_large_file_is_streamed_to_the_same_fit(run, monkeypatch, suffix):
    """It is sorted, so the first chunk has one class and one level."""
    monkeypatch.setattr(selection, "STREAM_ABOVE_BYTES", 1000)
    monkeypatch.setattr(raw_table, "CHUNK_BYTES", 100_000)
    random = np.random.default_rng(1)
    big = pd.DataFrame({"a": random.normal(size=6_000), "arm": random.choice(["p", "q"], 6_000)})
    big["y"] = np.where(random.normal(size=6_000) < big["a"], "alive", "dead")
    big.loc[:2, ["a", "arm"]] = np.nan, "only in dropped rows"
    big = big.sort_values(["y", "arm"]).assign(pad="x" * 800)
    getattr(big, f"to_{suffix}")(f"big.{suffix}", index=False)
    monkeypatch.setattr(selection.Selection, "whole", pytest.fail)
    found = run(f"fit big.{suffix} --target y --features a arm --json --save m.json").json
    assert (found["event"], found["rows_used"], found["rows_dropped"]) == ("dead", 5_997, 3)
    known = big.dropna().assign(q=lambda d: 1 * (d["arm"] == "q"), y=lambda d: 1 * (d.y == "dead"))
    assert_same(found, expected := oracle("y ~ a + q", known))
    getattr(known, f"to_{suffix}")(f"new.{suffix}", index=False)
    assert run(f"predict m.json new.{suffix} --out p.csv").status == 0
    np.testing.assert_allclose(pd.read_csv("p.csv")["probability"], expected.mu, rtol=1e-7)


def test_predict_matches_names_and_keeps_every_row(run, data):
    run("fit ab.csv --target y --save m.json")
    Path("new.csv").write_text("B;probability;id;A\n0,5;x;007;1\nNA;y;008;2\n-1;z;009;0\n")
    found = run("predict m.json new.csv")
    expected = expit(
        [[1, 1, 0.5], [1, 2, np.nan], [1, 0, -1]] @ oracle("y ~ a + b", data).params.to_numpy()
    )
    np.testing.assert_allclose(found.probabilities, expected, rtol=1e-7)
    assert [row["id"] for row in found.rows] == ["007", "008", "009"]
    assert [row["predicted"] for row in found.rows] == ["0", "", "1"]
    Path("new.csv").write_text("a,b\nlow,1\nhigh,2\n")
    assert "'low' in line 2" in run("predict m.json new.csv").err


@pytest.mark.parametrize("levels", [("01", "1"), ("1", "x"), ("EU", "NA"), ("true", "unsure")])
def test_predict_reads_levels_as_the_model_has_them(run, data, levels):
    coded = data.assign(arm=data["arm"].map({"drug": levels[0], "placebo": levels[1]}))
    jlr.fit("y ~ a + C(arm)", coded).save("m.json")
    new = pd.DataFrame({"a": 0.5, "arm": ["drug", "placebo"]})
    expected = oracle("y ~ a + arm", data).predict(new)
    for level, probability in zip(levels, expected, strict=True):
        Path("new.csv").write_text(f"a,arm\n0.5,{level}\n")
        assert run("predict m.json new.csv").probabilities == [pytest.approx(probability)]


def test_predict_with_numeric_levels_an_offset_or_arrays(run, data):
    run("fit all.csv --target y --features a site --categorical site --offset b --save m.json")
    expected = oracle("y ~ a + C(site)", data, offset=data["b"]).mu
    np.testing.assert_allclose(run("predict m.json all.csv").probabilities, expected, rtol=1e-7)
    jlr.fit(data[["a", "b"]].to_numpy(), data["y"].to_numpy()).save("m.json")
    np.savetxt("x.dat", data[["a", "b"]])
    expected = oracle("y ~ a + b", data).mu
    np.testing.assert_allclose(run("predict m.json x.dat").probabilities, expected, rtol=1e-7)


def test_text_stays_text(run, data):
    names = ["=1+1", "[red]$a_{, 'b'\"", "y"]
    levels = data["arm"].map({"drug": "@SUM(A1)", "placebo": "\x1b]0;title\x07[/b]"})
    odd = pd.DataFrame(dict(zip(names, [data["a"], levels, data["y"]], strict=True)))
    odd.to_csv("odd.csv", index=False)
    features = " ".join(map(shlex.quote, names[:2]))
    status, out, _ = run(
        f"fit odd.csv --target y --features {features} --save m.json --out c.csv --plot p.svg"
    )
    assert status == 0
    assert names[1] in out
    assert r"\x1b]0;title\x07[/b]" in out
    assert pd.read_csv("c.csv")["term"][1] == "'=1+1"
    written = pd.DataFrame(run("predict m.json odd.csv").rows)
    assert written["'=1+1"].astype(float).equals(data["a"])
    assert "'@SUM(A1)" in set(written[names[1]])


@pytest.mark.parametrize("kind", ["", "--plot-kind roc"])
def test_plots(run, data, kind):
    data[["a", "b", "y"]].mask(data["a"] > 1.5).to_csv("gaps.csv", index=False, na_rep="NA")
    assert run(f"fit gaps.csv --target y --plot p.png {kind}").status == 0
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_check(run):
    Path("my.py").write_text(
        "import numpy as np\n"
        "print('loading')\n"
        "def grad(theta, X, y): return X.T @ (0.5 + np.tanh(X @ theta / 2) / 2 - y) / len(y)\n"
        "def wrong(theta, X, y): return -grad(theta, X, y)\n"
    )
    assert run("check ab.csv --target y --gradient my.py:grad --json").json["ok"]
    assert run("check ab.csv --target y --gradient my.py:wrong").status == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --target y", "absent.csv: No such file"),
        ("fit . --target y", "folder"),
        ("fit ab.csv", "--target"),
        ("fit ab.csv all.csv --target y", "one file"),
        ("fit ab.csv --target z", "no column 'z'; the columns are 'a', 'b', 'y'"),
        ("fit ab.csv --target a", "two values"),
        ("fit ab.csv --target y --event 7", "--event '7' is not a value"),
        ("fit ab.csv --target y --features a y", "cannot be a feature"),
        ("fit ab.csv --target y --exclude a,b", "no column to use"),
        ("fit all.csv --target y --weights arm", "'arm' has '.*' in line 2"),
        ("fit ab.csv --formula 'y ~'  --target y", "give it alone"),
        ("fit ab.csv --formula 'y ~ (a'", "cannot read the formula"),
        ("fit ab.csv --formula 'y ~ print(a)'", "not allowed"),
        ("fit ab.csv --target y --l2 -1", "l2"),
        ("fit ab.csv --target y --firth --stream", "--firth needs all rows"),
        ("fit ab.csv --target y --encoding klingon", "--encoding klingon"),
        ("fit ab.csv --target y --save ./ab.csv", "would overwrite an input"),
        ("fit ab.csv --target y --save m --out m", "would overwrite the output"),
        ("fit ab.csv --target y --save m.json --plot absent/p.png", "folder"),
        ("fit ab.csv --target y --save m.json --plot p.txt", ".png"),
        ("fit all.csv --target y --by site --save m.json", "one model"),
        ("predict ab.csv all.csv", "not a jaxlogreg model"),
        ("predict m.json ab.csv --out ab.csv", "would overwrite an input"),
        ("check ab.csv --target y", "--gradient"),
        ("check ab.csv --target y --gradient absent.py:f", "cannot load absent.py"),
        ("check ab.csv --target y --gradient math:absent", "no function 'absent'"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(run, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert re.fullmatch(f"Error: .*{message}.*\n", err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_documented_commands(run):
    shutil.copytree(ROOT / "data", "data")
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "")
    for line in lines.splitlines():
        assert run(line.removeprefix("jaxlogreg ")).status == 0, line
    assert len(pd.read_csv("predictions.csv")) == len(pd.read_csv("data/admissions_simulated.csv"))


@pytest.mark.parametrize("flag", ["", "--stream"])
def test_predict_goes_on_past_awkward_rows(run, data, flag):
    run("fit all.csv --target y --features a arm --save m.json")
    Path("new.csv").write_text("a,arm\n0.5,drug\noops,drug\n0.5,sham\n1,placebo\n")
    found = run(f"predict m.json new.csv {flag}")
    first, last = oracle("y ~ a + arm", data).predict(
        pd.DataFrame({"a": [0.5, 1], "arm": ["drug", "placebo"]})
    )
    np.testing.assert_allclose(found.probabilities, [first, np.nan, np.nan, last], rtol=1e-7)
    assert re.search("'oops'.*'sham'", found.err, re.DOTALL)


@pytest.mark.parametrize("flag", ["", "--stream"])
def test_sampling_weights(run, data, flag):
    found = run(
        f"fit all.csv --target y --features a b --weights w --weight-kind sampling --json {flag}"
    ).json
    expected = oracle("y ~ a + b", data, freq_weights=data.w)
    scores = expected.model.exog * (data.w * (data.y - expected.mu)).to_numpy()[:, None]
    influence = scores @ expected.cov_params().to_numpy()
    np.testing.assert_allclose(found["stderr"], np.linalg.norm(influence, axis=0), rtol=1e-6)
    assert (found["weight_kind"], found["aic"]) == ("sampling", None)
