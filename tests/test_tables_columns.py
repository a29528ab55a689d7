"""Columns that number the rows, and categories that a Parquet file declares."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jaxlogreg import read_table
from jaxlogreg.tables.options import FileOptions
from jaxlogreg.tables.table import TableFile

FILTERED = [row for row in range(1, 60) if row % 7 not in (2, 3)]
AGES = [18, 19, 20, 22, 23, 25, 26, 27, 30, 31, 32, 35, 36, 40, 41, 47]


def is_identifier(folder, header, values):
    path = folder / "data.csv"
    path.write_text(header + "".join(f"{value},0.5,1\n" for value in values))
    table = TableFile(path, FileOptions())
    return bool(table.identifier(table.names[0]))


@pytest.mark.parametrize(
    "name",
    ["", "row.names", "rownames", "Unnamed: 0", "index", "X", "X.1", "...1", "level_0", "S.No"],
)
def test_row_numbers_with_gaps(tmp_path, name):
    assert is_identifier(tmp_path, f"{name},z,y\n", FILTERED)


@pytest.mark.parametrize(
    ("header", "values", "expected"),
    [
        ("", FILTERED, True),
        (",z,y\n", [*range(20), *range(15)], True),
        ("pupil,z,y\n", [row for row in range(1, 300) if row % 40], True),
        ("", AGES, False),
        ("cigarettes,z,y\n", FILTERED, False),
        ("X,z,y\n", range(10, 200, 10), False),
        ("X,z,y\n", AGES[::2] + AGES[1::2], False),
        *((f"{name},z,y\n", FILTERED, False) for name in ("age", "dose_mg", "year", "x")),
        ("count,z,y\n", range(200), False),
    ],
    ids=lambda value: str(value)[:15],
)
def test_row_numbers_or_sorted_measures(tmp_path, header, values, expected):
    assert is_identifier(tmp_path, header, values) == expected


def test_the_index_that_pandas_puts_last_in_parquet(tmp_path):
    pd.DataFrame({"a": 0.5, "y": 1}, index=FILTERED).to_parquet(tmp_path / "data.parquet")
    assert TableFile(tmp_path / "data.parquet", FileOptions()).identifier("x3")


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "levels", [["10", "02", "01"], ["b", "NA", "B", "unused"], ["true", "false", "1.5"], [1, 8, 27]]
)
def test_declared_categories(tmp_path, levels, ordered):
    values = np.repeat(np.array([levels[2], None, *levels[:2]], object), 10)
    saved = pd.DataFrame({"code": pd.Categorical(values, levels, ordered)})
    saved.to_parquet(tmp_path / "data.parquet", row_group_size=7)
    for options in ({}, {"categorical": "code"}):
        pd.testing.assert_frame_equal(read_table(tmp_path / "data.parquet", **options), saved)


def test_a_declared_level_can_be_called_missing(tmp_path):
    saved = {"a": pd.Categorical(["z", "?", "b"], ["z", "?", "b"]), "b": pd.Categorical([1, -9, 2])}
    pd.DataFrame(saved).to_parquet(tmp_path / "data.parquet")
    frame = read_table(tmp_path / "data.parquet", missing=["?", "-9"])
    assert [list(frame[name].cat.categories) for name in "ab"] == [["z", "b"], [1, 2]]
    assert frame.iloc[1].isna().all()


def test_row_groups_that_each_list_some_of_the_levels(tmp_path):
    groups = [
        pa.table({"a": pa.DictionaryArray.from_arrays(range(len(each)), each, ordered=True)})
        for each in (["low", "high"], ["low", "mid", "high"], ["none", "low"])
    ]
    pq.write_table(pa.concat_tables(groups), tmp_path / "data.parquet", row_group_size=1)
    found = read_table(tmp_path / "data.parquet")["a"]
    assert list(found.cat.categories) == ["none", "low", "mid", "high"]
    assert list(found) == ["low", "high", "low", "mid", "high", "none", "low"]


def test_categories_that_only_arrow_or_only_pandas_declares(tmp_path):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"a": pa.array([8, 1, 8]).dictionary_encode()}), path)
    assert list(read_table(path)["a"].cat.categories) == [1, 8]
    saved = pd.DataFrame({"a": pd.Categorical(["01", "10"], ["10", "02", "01"], ordered=True)})
    table = pa.table(saved)
    with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
        writer.write(table)
        writer.add_key_value_metadata(table.schema.metadata)
    pd.testing.assert_frame_equal(read_table(path), saved)


def test_categories_from_polars(tmp_path):
    values = ["é;2", "10", "02"]
    schema = {"chosen": pl.Enum(["10", "unused", "02", "é;2"]), "met": pl.Categorical}
    pl.DataFrame({"chosen": values, "met": values}, schema).write_parquet(tmp_path / "data.parquet")
    frame = read_table(tmp_path / "data.parquet")
    assert list(frame["chosen"].cat.categories) == ["10", "unused", "02", "é;2"]
    assert list(frame["met"].cat.categories) == ["02", "10", "é;2"]
    assert list(frame["chosen"]) == list(frame["met"]) == values


@pytest.mark.parametrize("summaries", [["mean", "std"], ["sum", "mean"]], ids=str)
def test_several_unlabelled_summary_rows_are_skipped(frame, summaries, tmp_path):
    data = frame[["a", "b", "y"]]
    pd.concat([data, data.agg(summaries)]).to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv").y.tolist() == data.y.tolist()


def test_large_whole_numbers_stay_distinct_beside_a_blank(tmp_path):
    (tmp_path / "t.csv").write_text(f"k,y\n{2**53 + 1},0\n{2**53},1\n,1\n")
    assert read_table(tmp_path / "t.csv").k.tolist() == [2**53 + 1, 2**53, pd.NA]
