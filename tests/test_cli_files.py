"""What the commands make of declared categories, missing values and bad values in a file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_cli import assert_same, data, oracle, run  # noqa: F401

from jaxlogreg import read_table
from jaxlogreg.cli.flags import Roles
from jaxlogreg.cli.selection import Selection
from jaxlogreg.tables import raw_table
from jaxlogreg.tables.formats import parquet
from jaxlogreg.tables.options import FileOptions

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    for module in (raw_table, parquet):
        monkeypatch.setattr(module, "CHUNK_BYTES", 500)


def test_row_numbers_with_a_gap_and_values_in_single_quotes(run, data):
    kept = data.assign(y=data["y"].map({0: "'clear'", 1: "'relapse'"})).drop([7, 40])
    kept[["a", "b", "y"]].to_csv("r.csv", index_label="row.names")
    found = run("fit r.csv --target y --event relapse --json").json
    assert list(found["left_out"]) == ["row.names"]
    assert_same(found, oracle("y ~ a + b", data.drop([7, 40])))


@pytest.mark.parametrize("levels", [["unused", "10", "02", "01"], [0, 1, 8, 27]])
@pytest.mark.parametrize("model", ["--target y", "--target y --stream", "--formula 'y ~ code'"])
def test_declared_categories_keep_their_order(run, data, levels, model):
    data = data.sort_values("w", ascending=False)
    saved = data[["y"]].assign(code=pd.Categorical.from_codes(data["w"], levels))
    saved.to_parquet("p.parquet", row_group_size=9)
    found = run(f"fit p.parquet {model} --json --save m.json").json
    assert found["names"] == ["intercept", f"code[T.{levels[2]}]", f"code[T.{levels[3]}]"]
    assert_same(found, expected := oracle("y ~ C(w)", data))
    saved.to_csv("p.csv")
    for name in ("p.parquet", "p.csv"):
        found = run(f"predict m.json {name}").probabilities
        np.testing.assert_allclose(found, expected.mu, rtol=1e-7)


def test_groups_come_in_their_declared_order(run, data):
    site = pd.Categorical(data["site"].map({2: "02", 10: "10"}), ["10", "unused", "02"])
    data.assign(site=site).to_parquet("p.parquet")
    found = run("fit p.parquet --target y --features a b --by site --json").json
    assert found["groups"] == [{"site": "10"}, {"site": "02"}]
    expected = [oracle("y ~ a + b", data[data["site"] == site]).params for site in (10, 2)]
    np.testing.assert_allclose(found["coef"], expected, rtol=1e-7)


def test_an_ordered_outcome_keeps_its_order(run, data):
    levels = ["worse", "better", "cured"]
    y = pd.Categorical.from_codes(data["y"], levels, ordered=True)
    data.assign(y=y).sort_values("y").to_parquet("p.parquet", row_group_size=9)
    frame = Selection(Path("p.parquet"), FileOptions(), Roles(target="y")).whole()
    assert (list(frame["y"].cat.categories), frame["y"].cat.ordered) == (levels, True)
    assert not frame["arm"].cat.ordered
    found = run("fit p.parquet --target y --features a b --stream --json").json
    assert found["event"] == "better"
    assert_same(found, oracle("y ~ a + b", data))
    found = run("fit p.parquet --target y --features a b --stream --event worse --json").json
    assert found["event"] == "worse"


@pytest.mark.parametrize("more", ["", "--stream"])
@pytest.mark.parametrize(
    ("levels", "ordered"), [(["yes", "no"], False), ([1, 0], False), ([0, 1], True)]
)
def test_other_categorical_outcomes(run, data, levels, ordered, more):
    y = data["y"] if 1 in levels else data["y"].map({1: "yes", 0: "no"})
    data.assign(y=pd.Categorical(y, levels, ordered)).to_parquet("p.parquet")
    found = run(f"fit p.parquet --target y --features a b --json {more}").json
    assert_same(found, oracle("y ~ a + b", data))


@pytest.mark.parametrize(
    "model",
    [
        "--target y --features a b",
        "--target y --features a b --stream",
        "--target y --features a b --by site",
        "--formula 'y ~ a + b'",
    ],
)
def test_a_note_names_the_columns_that_cost_rows(run, data, model):
    data.loc[:19, "b"] = data.loc[[19], "a"] = data.loc[40:, "w"] = np.nan
    data.to_csv("gaps.csv", index=False)
    note = "rows were dropped for missing values: 'b' in 20 rows, 'a' in 1 row"
    assert run(f"fit gaps.csv {model} --json").json["notes"] == [note]
    assert note in run(f"fit gaps.csv {model}").out
    assert run(f"fit all.csv {model} --json").json["notes"] == []


@pytest.mark.parametrize(
    "model",
    [
        "--target y --features a b",
        "--target y --features a b --stream",
        "--formula 'y ~ a + b'",
    ],
)
@pytest.mark.parametrize(
    ("name", "value", "rule"),
    [("w", -2, "not negative"), ("b", np.inf, "finite"), ("y", 7, "two values")],
)
def test_a_value_that_the_fit_refuses_is_named_by_its_line(run, data, model, name, value, rule):
    data.loc[3, "a"] = np.nan
    data.loc[[3, 50], name] = value
    Path("bad.csv").write_text("Title\n\n" + data.to_csv(index=False))
    error = run(f"fit bad.csv {model} --weights w").err
    assert error.startswith(f"Error: bad.csv: {name!r} is {value} in line 54: ")
    assert rule in error


def test_a_computed_term_and_a_third_label_are_named_by_their_lines(run, data):
    data.loc[20, "w"] = 0
    data.to_parquet("bad.parquet")
    error = run("fit bad.parquet --formula 'y ~ a + log(w)'").err
    assert error == "Error: bad.parquet: 'log(w)' is -inf in row 21: every value must be finite\n"
    data.loc[30, "arm"] = "unsure"
    data.to_csv("bad.csv", index=False)
    assert "'unsure' in line 32" in run("fit bad.csv --target arm --features a --by site").err
    Path("labels.csv").write_text("\n\n" + data[["arm"]].to_csv(index=False))
    assert "labels.csv: 'arm' is 'unsure' in line 34" in run("fit ab.csv --labels labels.csv").err


def test_options_are_flags_only_in_the_command_and_users_text_is_left_alone(run):
    """So many rows are converted by several threads."""
    Path("long.csv").write_text("or l2,y\n" + "1.5,0\n2.5,1\n" * 6_000 + "firth=True,1\n")
    error = run("fit long.csv --target y").err
    assert "--missing firth=True if" in error
    assert "--categorical 'or l2' if" in error
    with pytest.raises(ValueError, match="categorical='or l2' if"):
        read_table("long.csv")
