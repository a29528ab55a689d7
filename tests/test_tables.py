"""Files as people save them read as the clean file does, or are refused with the remedy."""

import csv
import datetime
import gzip
import io
import re
from decimal import Decimal
from itertools import permutations

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxlogreg import read_table
from jaxlogreg.tables import cells, raw_table
from jaxlogreg.tables.options import FileOptions
from jaxlogreg.tables.table import TableFile

CLEAN = """\
größe,city,net pay,y
1.5,Zürich,1234.5,1
-2.25,Bern,22345.25,0
0.125,Genève,12,1
3,Bern,7.5,0
4.5,Zürich,830,0
"""
EXPECTED = {
    "größe": [1.5, -2.25, 0.125, 3, 4.5],
    "city": ["Zürich", "Bern", "Genève", "Bern", "Zürich"],
    "net pay": [1234.5, 22345.25, 12, 7.5, 830],
    "y": [1, 0, 1, 0, 0],
}
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [list(EXPECTED), *map(list, zip(*EXPECTED.values(), strict=True))]


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.fixture
def column(read):
    """One column's values, from a file that has a second column to keep its rows apart."""

    def column(*texts, separator="\t", **options):
        lines = [f"{text}{separator}{row % 2}" for row, text in enumerate(texts)]
        values = read("\n".join([f"a{separator}y", *lines]), **options)["a"]
        return [None if pd.isna(value) else value for value in values]

    return column


def workbook(**named):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in named.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(columns):
    pq.write_table(pa.table(columns), saved := io.BytesIO())
    return saved.getvalue()


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "aligned with decimal commas": GERMAN.replace(";", "   "),
    "spaces and quotes": CLEAN.replace("net pay", '"net pay"').replace(",", " "),
    "thousands points": GERMAN.replace("1234,", "1.234,").replace("22345,", "22.345,"),
    "thousands spaces": GERMAN.replace("1234,", "1\xa0234,").replace("22345,", "22\u202f345,"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": CLEAN.encode("utf-16-be"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "split accents": CLEAN.replace("ü", "u\u0308", 1).replace("ö", "o\u0308"),
    "title": "Report, May 2024\n\n" + CLEAN,
    "title with a bom": ("Report,,,\n,,,\n" + CLEAN).encode("utf-8-sig"),
    "title of two lines": '"Report\nof May",,,\n' + CLEAN,
    "metadata": "# Exported: 2024-01-05\nRows,5\nSource,lab\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "commented header": "# " + CLEAN,
    "group names": "Body,,Money,\n" + CLEAN,
    "units": f"{HEADER}\nm,name,EUR,0/1\n{BODY}",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "total": CLEAN + "Total,,24429.25,2\n",
    "summaries and a source": CLEAN + "\n,Sum,24429.25,2\nMean,,4885.85,0.4\nSource: the lab,,,\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "comment among the rows": CLEAN.replace("\n3,", "\n# second batch\n3,"),
    "header repeated": CLEAN.replace("\n3,", f"\n{HEADER}\n3,"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "one trailing separator": CLEAN.replace("7.5,0", "7.5,0,"),
    "stray spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": re.sub("[^,\n]+", r' "\g<0>"', CLEAN),
    "level in capitals": CLEAN.replace("3,Bern", "3,BERN."),
    "currency": CLEAN.replace("1234.5", "$1234.5").replace("830", "$ 830"),
    "accountant's minus": CLEAN.replace("-2.25", "(2.25)"),
    "typographic minus": CLEAN.replace("-2.25", "−２.25"),
    "workbook": workbook(data=ROWS),
    "workbook with a title": workbook(data=[[], ["Report"], [], *ROWS, ["Total", None, 9.5, 2]]),
    "workbook with notes": workbook(notes=[["Read me"], ["Made in May"]], data=ROWS, empty=[]),
    "parquet": parquet(EXPECTED),
    "parquet of text": parquet({name: list(map(str, each)) for name, each in EXPECTED.items()}),
}


@pytest.mark.parametrize("kind", SAME)
def test_everyday_variants_read_as_the_clean_file(read, kind):
    assert read(SAME[kind]).to_dict("list") == EXPECTED


@pytest.mark.parametrize("name", ["a*[1]?.csv", 'it\'s "x".CSV', "Résumé 飞.txt", "no suffix"])
def test_a_file_name_is_only_a_name(read, name):
    assert read(CLEAN, name).to_dict("list") == EXPECTED


def test_a_name_is_no_pattern_for_repeats_of_the_header(read):
    assert len(read("a_%,b\\\nax1,b\\\nax2,c\na_%,b\\\nax1,c\n", header=True)) == 3


def test_compressed(read):
    assert read(gzip.compress(CLEAN.encode()), "data.csv.gz").to_dict("list") == EXPECTED


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(("separator", "inner"), list(permutations(",;|\t", 2)))
def test_the_separator_is_the_mark_that_is_regular(read, separator, inner, header):
    rows = [["tags", "a", "y"]] * header
    rows += [[inner.join("pqrs"[: 2 + row % 3]), f"{row}.5", str(row % 2)] for row in range(12)]
    assert read("".join(separator.join(row) + "\n" for row in rows)).shape == (12, 3)


def test_text_that_holds_other_separators(read):
    frame = read("name;tags;y\nDoe, J;a|b;1\nRoe, K;c|d;0\nDoe, J;a|b;0\n")
    assert frame["name"].tolist() == ["Doe, J", "Roe, K", "Doe, J"]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("1.5,2,1\n2.5,3,0\n", [1.5, 2, 1]),
        ("1,5;2;1\n2,5;3;0\n", [1.5, 2, 1]),
        ("   5.55e+01   6.95e+01\n   4.1e+01   8.15e+01\n", [55.5, 69.5]),
        ("Scores of the class of 2024\n  1,5  2\n  2,5  3\n  3,5  4\n", [1.5, 2]),
        ("1\n0\n1\n", [1]),
        ("1,5\n0,5\n", [1, 5]),
        ("5.1,setosa\n4.9,virginica\n", [5.1, "setosa"]),
        ("red,yes\nblue,no\nred,no\nblue,yes\n", ["red", "yes"]),
        ("yes\nno\nyes\nno\n", ["yes"]),
        ("NA,2,1\n2.5,3,0\n3.5,4,1\n", [None, 2, 1]),
        (",2,1\n2.5,3,0\n3.5,4,1\n", [None, 2, 1]),
        ("2024-01-05,a\n2024-01-06,b\n", [pd.Timestamp("2024-01-05"), "a"]),
        ("20,80\n", [20, 80]),
    ],
)
def test_a_headerless_file_keeps_its_first_row(read, content, first):
    frame = read(content)
    assert list(frame) == [f"x{j + 1}" for j in range(len(first))]
    assert [None if pd.isna(value) else value for value in frame.iloc[0]] == first


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("colour,ok\nred,yes\nblue,no\nred,no\n", ["colour", "ok"], 3),
        ("colour,size\nred,big\n", ["colour", "size"], 1),
        ("a,b\n20,80\n", ["a", "b"], 1),
        ("label\nyes\nno\nyes\n", ["label"], 3),
        ("2019,2020,y\n1.5,2.5,1\n2.5,1.5,0\n", ["2019", "2020", "y"], 2),
        (",a\n0,1.5\n1,2.5\n", ["x1", "a"], 2),
        ('"a" "y"\n"1" 2.5 1\n"2" 3.5 0\n"3" 1.5 1\n', ["x1", "a", "y"], 3),
        ("# a b\n1.5 2\n2.5 3\n3.5 4\n", ["a", "b"], 3),
        ("#,a,y\n1,2.5,1\n2,3.5,0\n", ["#", "a", "y"], 2),
        ("a,a,y\n1,2,1\n3,4,0\n", ["a_1", "a_2", "y"], 2),
        ("a,y,note\n1,0\n2,1,late\n3,1\n4,0\n", ["a", "y", "note"], 4),
        ("a,y\nNA,NA\n,1\n2,0\n3,1\n4,0\n", ["a", "y"], 5),
        ("name,a,y\nAnn,1,1\nBob,2,0\nMax,3,1\n", ["name", "a", "y"], 3),
        ("colour,a,y\n#fff,1,1\n#000,2,0\n#fff,3,1\n", ["colour", "a", "y"], 3),
        ("a,y\n1.5,1\n2.5,0\n#DIV/0!,\n", ["a", "y"], 3),
    ],
)
def test_headers_and_rows(read, content, names, rows):
    frame = read(content)
    assert (list(frame), len(frame)) == (names, rows)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1.5", "NA", "n/a", "#DIV/0!", ".", "?", "-", "None", "NaN", ""], [1.5] + [None] * 9),
        (["12%", "7.5 %", "0"], [0.12, 0.075, 0]),
        (["1.234,50 €", "-3,00 €"], [1234.5, -3]),
        (["12 kg", "7.5kg"], [12, 7.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,123"], [1.234, 0.123]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,5", "2.5"], [1.5, 2.5]),
        (["1'234.5", "12,34,567.5", "5-"], [1234.5, 1234567.5, -5]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["TRUE", "false", "True"], [True, False, True]),
        (["1", "2", "3+", "1", "3+", "2"], ["1", "2", "3+", "1", "3+", "2"]),
        (["1st", "2nd", "1st"], ["1st", "2nd", "1st"]),
        (["None", "mild", "NA", "None", "-"], ["None", "mild", None, "None", None]),
        (["+", "-", "+", "-"], ["+", "-", "+", "-"]),
        (["male", "Female", "Male", " Male "], ["Male", "Female", "Male", "Male"]),
        (["AA", "Aa", "aa", "AA"], ["AA", "Aa", "aa", "AA"]),
    ],
)
def test_cells(column, texts, values):
    assert column(*texts) == values


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31", "2024/2/1"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/2024", "2/1/2024"],
        ["31.01.24", "01.02.24"],
        ["31 Jan 2024", "February 1, 2024"],
        ["2024-01-31T01:00:00+01:00", "2024-02-01 00:00Z"],
    ],
)
def test_dates(column, texts):
    assert column(*texts) == [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    ("texts", "message", "options", "values"),
    [
        (["1,234", "12"], "'1,234' in line 2.*decimal=','", {"decimal": ","}, [1.234, 12]),
        (["1,234", "12"], r"1234 with decimal='\.'", {"decimal": "."}, [1234, 12]),
        (["1,5", "2.5", "1.234"], "decimal=", {"decimal": "."}, [1.5, 2.5, 1.234]),
        (["1.5", "oops", "2"], "'oops' in line 3", {"missing": "oops"}, [1.5, None, 2]),
        (["oops", "1.5", "2"], "missing='oops'", {"missing": "oops"}, [None, 1.5, 2]),
        (["1", "2", "1", "x"], "categorical='a'", {"categorical": "a"}, ["1", "2", "1", "x"]),
        (["1", "2", "3", "5k"], "'5k' in line 5", {"missing": "5k"}, [1, 2, 3, None]),
        (["10%", "20%", "0.3"], "one unit", {"missing": "0.3"}, [0.1, 0.2, None]),
        (["$1", "$2", "€3"], "one unit", {"missing": "€3"}, [1, 2, None]),
        (["01/02/2024"], "dates=", {"dates": "day-first"}, [datetime.datetime(2024, 2, 1)]),
    ],
)
def test_doubt_names_the_option_that_settles_it(column, texts, message, options, values):
    with pytest.raises(ValueError, match=message):
        column(*texts)
    assert column(*texts, **options) == values


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b\n1.234;1,5\n2.000;2\n")["a"].tolist() == [1234, 2000]
    assert read("a;b\n1.234;1.5\n2.000;2\n")["a"].tolist() == [1.234, 2]
    with pytest.raises(ValueError, match="decimal="):
        read("a;b\n1.234;1\n2.000;2\n")


def test_a_workbooks_own_numbers_are_never_in_doubt(read):
    content = workbook(data=[["a", "b"], [1.234, "1,5"], [2.345, "2,5"]])
    assert read(content, decimal=",").to_dict("list") == {"a": [1.234, 2.345], "b": [1.5, 2.5]}


def test_a_merged_cell_belongs_to_each_of_its_rows(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=[[], ["a", "b"], ["p", 1], [None, 2]])))
    book.active.merge_cells("A3:A4")
    book.save(saved := io.BytesIO())
    assert read(saved.getvalue()).to_dict("list") == {"a": ["p", "p"], "b": [1, 2]}


def test_valid_utf8_is_utf8_however_oddly_it_reads(column):
    assert column(*"xé" * 20) == [*"xé" * 20]


@pytest.mark.parametrize("rows_before", [0, 2**20], ids=["early", "past the head"])
@pytest.mark.parametrize("word", ["plain", "≤5", "é"])
def test_one_symbol_among_ascii_is_read_as_utf8(read, word, rows_before):
    frame = read(("a,b\n" + "wx,1\n" * (1 + rows_before) + f"{word},0\n").encode())
    assert (frame["a"].iloc[-1], frame.attrs["notes"]) == (word, [])


@pytest.mark.parametrize(("word", "encoding"), [("Москва", "cp1251"), ("東京", "cp932")])
def test_another_code_page_is_never_misread_in_silence(read, word, encoding):
    content = ("city,y\n" + f"{word},1\nParis,0\n" * 5).encode(encoding)
    try:
        (message,) = read(content).attrs["notes"]
    except ValueError as error:
        message = str(error)
    assert "encoding=" in message
    assert read(content, encoding=encoding)["city"][0] == word


def test_options_for_levels_and_missing_values(column):
    assert column("1.5", "-999.0", "2", missing=["-999"]) == [1.5, None, 2]
    assert column("NA", "EU", "NA", not_missing="NA") == ["NA", "EU", "NA"]
    assert column("01", "1", "1.0", categorical="a") == ["01", "1", "1"]
    assert column("ab", "Ab", "c", "c", keep_case=True) == ["ab", "Ab", "c", "c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no row of data"),
        (CLEAN.replace("3,Bern,", "3,"), "line 5 has 3 fields where the table has 4"),
        (CLEAN.replace("7.5", "7,5"), "line 5 has 5 fields"),
        ("a,y\n1,5,1\n1,7,0\n2,5,1\n", "2 names, but the rows have 3"),
        ("a,y\n1,5,1\n2,7,0\n4,5,1\n", "2 names, but the rows have 3"),
        ("1 2 3\n1 2\n4 5 6\n7 8 9\n", "line 2 has 2 fields"),
        ("a,b,c\n" + "1,2,x\n" * 300 + "1,2\n1,2,y\n", "has 2 fields"),
        ("a,b,c\n" + "1,2,x\n" * 300 + '1,2,"x\n3,4,y\n5,6,z\n', "quote is left open"),
        ("0,1,2\n1.5,2.5,1\n2.5,3.5,0\n", "header=True"),
        ("about 3,2.5,1\n1.5,2.5,1\n2.5,3.5,0\n", "header=False"),
        (bytes(range(256)) * 8, "not text"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        (workbook(a=ROWS, b=ROWS), "sheet='a'"),
        (parquet({"a": [[1], [2]]}), "not numbers or text"),
        (
            ",".join(f"c{j}" for j in range(20_001)) + "\n" + "1," * 20_000 + "1\n",
            "limit is 20,000",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(content)


def test_options_for_the_layout(read):
    assert list(read("0,1,2\n1.5,2.5,1\n2.5,3.5,0\n", header=True)) == ["0", "1", "2"]
    assert len(read("a,b\nc,d\ne,f\n", header=False)) == 3
    assert list(read("p,q\na,b\n1,2\n3,4\n", skip=1)) == ["a", "b"]
    assert list(read("a:b\n1:2\n", separator=":")) == ["a", "b"]
    assert list(read("płeć,y\n1,0\n".encode("cp1250"), encoding="cp1250")) == ["płeć", "y"]
    assert len(read(workbook(a=ROWS, b=ROWS[:3]), sheet="B")) == 2
    assert list(read(CLEAN, columns=["Y", "NET_PAY"])) == ["y", "net pay"]


def test_parquet_types(read):
    columns = {
        "price": [Decimal("1.50"), Decimal("2.25")],
        "level": pa.array(["b", "a"]).dictionary_encode(),
        "flag": [True, False],
        "day": [datetime.date(2024, 1, 31)] * 2,
    }
    first = read(parquet(columns)).iloc[0].tolist()
    assert first == [1.5, "b", True, datetime.datetime(2024, 1, 31)]


@pytest.mark.parametrize("fraction", ["", ".25"])
def test_a_cell_that_the_sample_missed_is_still_judged(column, fraction):
    many = [f"{row}{fraction}" for row in range(3_000)]
    assert column(*many, "NA", "", "nan")[-4:] == [float(many[-1]), None, None, None]
    assert column(*many, "2,5")[-1] == 2.5
    assert column(*["NA"] * 3_000, "word")[-1] == "word"
    with pytest.raises(ValueError, match="'oops' in line 3002"):
        column(*many, "oops")


def test_doubt_that_the_sample_missed(column):
    with pytest.raises(ValueError, match="decimal="):
        column(*range(3_000), "1,234")


def test_empty_rows_and_a_total_far_below_plain_numbers(read):
    frame = read("a,k,b\n" + "1.5,p,2.5\n" * 300 + ",,\n3.5,q,\n,Total,750\n")
    assert (len(frame), frame["a"].iloc[-1]) == (301, 3.5)


def test_chunks_hold_every_row_once_and_no_footer(tmp_path, monkeypatch):
    monkeypatch.setattr(raw_table, "CHUNK_BYTES", 1)
    path = tmp_path / "long.csv"
    rows = "".join(f"{row};{'x' * 100};0,5\n" for row in range(25_000))
    path.write_text(f"Title\n\nrow;pad;a\n{rows}Total;;12500\n", "utf-16")
    table = TableFile(path, FileOptions())
    table.streamed = True
    chunks = list(table.chunks(["row", "a"]))
    assert len(chunks) > 2
    assert pa.concat_tables(chunks).to_pydict() == {"row": list(range(25_000)), "a": [0.5] * 25_000}


@pytest.mark.parametrize(
    ("name", "values", "is_identifier"),
    [
        ("PassengerId", [7, 3, 3, 9], True),
        ("code", [f"P{row:03}" for row in range(30)], True),
        ("visitor", [f"v{row // 2 + row % 3}x" for row in range(60)], False),
        ("patient_id", [f"P{row // 3}" for row in range(60)], True),
        ("ticket", [f"{'PC ' * (row % 4 == 0)}{row * 37}" for row in range(100)], True),
        ("n", range(1, 31), True),
        ("student", range(1001, 1031), True),
        ("", [4, 9, 2], True),
        ("paid", [7, 3, 3, 9], False),
        ("age", range(20, 50), False),
        ("x", range(1, 31), False),
        ("site_id", ["a", "b", "c"] * 10, False),
    ],
)
def test_identifiers(tmp_path, name, values, is_identifier):
    path = tmp_path / "data.csv"
    path.write_text(f"{name},z,y\n" + "".join(f"{value},0.5,1\n" for value in values))
    assert bool(TableFile(path, FileOptions()).identifier(name or "x1")) == is_identifier


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouping_gives_the_number_back(value, marks):
    text = f"{value:,.2f}".translate(str.maketrans(",.", marks))
    assert cells.number(text).values == {marks[1]: float(value)}


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_in_random_dialects(read, seed):
    random = np.random.default_rng(seed)
    rows, width = random.integers(4, 40), random.integers(2, 6)
    values = (random.normal(size=(rows, width)) * 10.0 ** random.integers(4, size=width)).round(2)
    separator, mark = random.choice([",.", ",,", ";.", ";,", "\t.", "\t,", "|."])
    named, titled, quoted = random.random(3) < 0.5
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=separator,
        lineterminator=random.choice(["\n", "\r\n", "\r"]),
        quoting=csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL,
    )
    writer.writerows([["Mesures d'été"], []] * int(titled))
    writer.writerows([[f"durée {j}" for j in range(width)]] * int(named))
    writer.writerows([str(value).replace(".", mark) for value in row] for row in values)
    frame = read(text.getvalue().encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    assert frame.columns[0] == ("durée 0" if named else "x1")
    np.testing.assert_array_equal(frame, values)
