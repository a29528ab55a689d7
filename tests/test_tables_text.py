"""Quotes, long cells and captions in text files, and the line that an error names."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from jaxlogreg import read_table
from jaxlogreg.tables import raw_table
from jaxlogreg.tables.formats import delimited, splitting
from jaxlogreg.tables.options import FileOptions
from jaxlogreg.tables.table import TableFile

PLAIN = "1.5,plain,0\n"


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return tmp_path / "data.csv"

    return save


@pytest.fixture(params=["whole", "streamed"])
def read(request, save, monkeypatch):
    monkeypatch.setattr(raw_table, "CHUNK_BYTES", 100_000)

    def read(text, **options):
        table = TableFile(save(text), FileOptions(**options))
        table.streamed = request.param == "streamed"
        return pa.concat_tables(table.chunks(list(table.columns))).to_pydict()

    return read


@pytest.fixture(params=[2, 300, 100_000], ids=["head", "below the head", "second block"])
def before(request, monkeypatch):
    """How many plain rows come first. The sample in which quotes are sought ends among them."""
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 1_000)
    return request.param


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("'Hill, north'", "Hill, north"),
        (" 'Hill, north' ", "Hill, north"),
        ("'O''Brien, J'", "O'Brien, J"),
        (r"'O\'Brien, J'", "O'Brien, J"),
        ("'O'Brien, J'", "O'Brien, J"),
        ("'two\nlines, here'", "two lines, here"),
        (' "Hill, north"', "Hill, north"),
        ('\t"Hill, north"  ', "Hill, north"),
        (' "a ""b"" c"', 'a "b" c'),
        (' "two\nlines"', "two lines"),
        ('"one\r\n\r\ntwo, three, four\n5,6,7\nend"', "one two, three, four 5,6,7 end"),
    ],
)
def test_a_quoted_cell_anywhere(read, before, written, meant):
    found = read(f"a,place,y\n{PLAIN * before}2.5,{written},1\n{PLAIN * 3}")
    assert found["place"] == ["plain"] * before + [meant] + ["plain"] * 3
    assert sum(found["y"]) == 1


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC, csv.QUOTE_MINIMAL])
def test_a_file_in_single_quotes(read, separator, quoting):
    columns = {"net pay": [1.5, -2.5, 3.25] * 3, "place": ["a, b; c", "O'Brien", "a, b; c"] * 3}
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quotechar="'", quoting=quoting)
    writer.writerows([columns, *zip(*columns.values(), strict=True)])
    assert read(text.getvalue()) == columns


@pytest.mark.parametrize("seed", range(30))
def test_whatever_pythons_csv_writes_is_read_back(read, seed):
    random = np.random.default_rng(seed)
    pieces = ["p", "q r", ",", ";", "\n", "\r\n", '"', "'", " "]
    notes = [f"<{''.join(random.choice(pieces, random.integers(5)))}>" for _ in range(250)]
    columns = {"a": random.integers(99, size=250).tolist(), "note": notes, "y": [0, 1] * 125}
    columns = {name: columns[name] for name in random.permutation(list(columns)).tolist()}
    writer = csv.writer(text := io.StringIO(), delimiter=",;"[seed % 2], quoting=seed % 3)
    writer.writerows([columns, *zip(*columns.values(), strict=True)])
    assert read(text.getvalue()) == columns | {"note": [" ".join(each.split()) for each in notes]}


def test_apostrophes_are_not_quotes(read):
    rows = [
        ["'tis", "1'234.5", "the boys'"],
        ["O'Brien", "2", "5'10\""],
        ["'a' or 'b'", "3", "'90s"],
    ]
    assert read("p,n,q\n" + "".join(",".join(row) + "\n" for row in rows * 2)) == {
        "p": ["'tis", "O'Brien", "'a' or 'b'"] * 2,
        "n": [1234.5, 2, 3] * 2,
        "q": ["the boys'", "5'10\"", "'90s"] * 2,
    }


def test_quotes_come_off_text_with_very_many_values(read):
    names = [f"name {row}" for row in range(51_000)]
    assert read("name,y\n" + "".join(f"'{name}',1\n" for name in names))["name"] == names


@pytest.mark.parametrize("note", ['"{}"', '"{}\nmore"', "{}"])
def test_a_very_long_cell(read, before, note):
    limit = csv.field_size_limit()
    cell = note.format("x" * 3_000_000)
    found = read(f"a,note,y\n{PLAIN * before}2.5,{cell},1\n{PLAIN}")
    assert found["note"][before:] == [cell.strip('"').replace("\n", " "), "plain"]
    assert (len(found["y"]), csv.field_size_limit()) == (before + 2, limit)


def test_a_cell_of_many_lines_in_the_first_row(read):
    found = read('note;a\n"' + "one, two, three\n" * 1_000 + '";1.5\nshort;2.5\n')
    assert (found["a"], len(found["note"][0])) == ([1.5, 2.5], 15_999)


def test_late_cells_of_two_lines_that_block_ends_cut(read):
    """The first 4 MB have no quote, and the second line of each cell could pass for a row."""
    found = read("note,y\n" + f"{'x' * 97},0\n" * 45_000 + f'"a\n{"b" * 92}",1\n' * 30_000)
    assert found["note"][45_000:] == ["a " + "b" * 92] * 30_000


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("2.5,1", "line {} has 2 fields"),
        ("2.5,p,1,1", "line {} has 4 fields"),
        ('2.5,"p,1', "left open in line {},"),
        ('2.5,p,"1', "left open in line {},"),
        ('"2.5,p,1\n"3.5",q,0', "left open in line {},"),
        ('2.5,"p,1\n3.5,q",0', "left open in line {},"),
        ("oops,p,1", "'oops' in line {},"),
    ],
)
def test_an_error_names_the_line_of_the_file(read, before, bad, message):
    above = f'skip me\nTitle\n\na,b,y\n1.5,"two\nlines",0\n\n,,\n{PLAIN * before}# note\na,b,y\n'
    with pytest.raises(ValueError, match=message.format(above.count("\n") + 1)):
        read(f"{above}{bad}\n{PLAIN * 3}", skip=1)


def test_an_open_quote_in_two_columns(read):
    with pytest.raises(ValueError, match="left open in line 302,"):
        read("a,b\n" + "1,p\n" * 300 + '2,"p\n3,q\n')


def test_an_open_quote_takes_bounded_memory(monkeypatch):
    monkeypatch.setattr(splitting, "LONGEST_CELL", 1_000)
    lines = iter(['1,"open\n'] + ["2,b\n"] * 10_000)
    with pytest.raises(ValueError, match="left open in line 1,"):
        list(splitting.Splitter(",", []).rows(lines))
    assert len(list(lines)) > 9_000


def test_an_error_names_the_row_of_a_sheet_or_of_parquet(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], ["Title"], ["a", "y"], [1.5, 0], [], [2.5, 1], ["oops", 0], [3.5, 1]]:
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(ValueError, match="'oops' in row 7,"):
        read_table(tmp_path / "data.xlsx", skip=1)
    pd.DataFrame({"a": ["1.5", "2.5", "oops", "3.5"]}).to_parquet(tmp_path / "data.parquet")
    with pytest.raises(ValueError, match="'oops' in row 3,"):
        read_table(tmp_path / "data.parquet")


def numbers(separator):
    return "".join(f"{n}{separator}{400 - 9 * n}{separator}{n % 2}\n" for n in range(2, 12))


@pytest.mark.parametrize(
    ("top", "separator"),
    [
        ("Throws by distance\nCounted in spring\nx n y", " "),
        ("Table 1: throws\nx n y", " "),
        ("x n y\n\nCounted in spring", " "),
        ("# Throws by distance\n# x n y", " "),
        ("Throws, Bern, spring\nx,n,y", ","),
        ("# throws,Bern,spring\nx,n,y", ","),
        ("x,n,y\nyears,mmHg,-", ","),
        ("x,n,y\n-,-,-", ","),
        ("x,n,y\n(furlongs),,[1]", ","),
        ("x,n,y\nHow far was it,How many were thrown,Did it hit", ","),
    ],
)
def test_captions_and_units_as_wide_as_the_header(save, top, separator):
    frame = read_table(save(f"{top}\n{numbers(separator)}"))
    assert (list(frame), len(frame)) == (["x", "n", "y"], 10)


@pytest.mark.parametrize(
    ("text", "skip", "names"),
    [
        ("Spring Throwing Results\nx n y\n" + numbers(" "), 1, "x n y"),
        ("\nThrows,Bern,spring\nx,n,y\n" + numbers(","), 2, "x n y"),
        ("Throws,Bern,spring\n,n,y\n" + numbers(","), 1, "x1 n y"),
        ("Throws,Bern,spring\nx,2019,2020\n" + numbers(","), 1, "x 2019 2020"),
        ("Throws,Bern,spring\nyear,month,y\n" + numbers(","), 1, "year month y"),
        ("Throws,Bern,spring\nn,n,y\n" + numbers(","), 1, "n_1 n_2 y"),
        ("Throws by distance\nm s y\n" + numbers(" "), 1, "m s y"),
        ("Throws by distance\n" + numbers(" "), 1, "x1 x2 x3"),
        ("2024 01 05\nx n y\n" + numbers(" "), 1, "x n y"),
        ("Survey,Bern\ncolour,ok\n" + "red,yes\nblue,no\n" * 15, 1, "colour ok"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_caption_in_doubt_names_the_lines_to_skip(save, text, skip, names):
    with pytest.raises(ValueError, match=f"skip={skip}"):
        read_table(save(text))
    assert list(read_table(save(text), skip=skip)) == names.split()


def test_unknown_units_are_settled_by_saying_that_the_header_is_first(save):
    path = save("x,n,y\nfurlongs,tries,hit\n" + numbers(","))
    with pytest.raises(ValueError, match="header=True"):
        read_table(path)
    assert read_table(path, header=True).shape == (10, 3)


def test_a_header_too_far_down_names_skip(save):
    with pytest.raises(ValueError, match="skip="):
        read_table(save("# a comment\n" * 250 + "x,n,y\n" + numbers(",")))


@pytest.mark.parametrize("rows", [12, 30_000])
@pytest.mark.parametrize("kind", ["sums", "unknown label", "means", "decimal commas"])
def test_totals_without_a_known_label_are_skipped(read, rows, kind):
    a = np.random.default_rng(0).normal(size=rows).round(2)
    data = pd.DataFrame({"k": np.resize(["p", "q"], rows), "a": a, "y": np.arange(rows) % 2})
    last = (data[["a", "y"]].mean() if kind == "means" else data[["a", "y"]].sum()).round(3)
    text = data.to_csv(index=False)
    text += f"{'Итого' * (kind == 'unknown label')},{last['a']:.3f},{last['y']:g}\n"
    if kind == "decimal commas":
        text = text.replace(",", ";").replace(".", ",")
    assert read(text) == data.to_dict("list")


@pytest.mark.parametrize(
    "text",
    [
        "a,y\n1,1\n2,0\n3,1\n",
        "a,y\n1,0\n1,1\n2,0\n4,1\n8,1\n16,0\n",
        "k,a,y\n" + "p,1,1\n" * 6 + "p,6,6\n",
        "k,a,y\n" + "p,1,1\n" * 6 + ",900,1\n",
    ],
)
def test_a_large_last_row_is_still_data(read, text):
    assert len(read(text)["y"]) == text.count("\n") - 1


def test_a_clean_file_is_read_once(save, monkeypatch):
    opened, open_bytes = [], delimited.open_bytes
    values = np.random.default_rng(0).normal(size=500)
    table = TableFile(save("a,k,y\n" + "".join(f"{a},O'Brien,1\n" for a in values)), FileOptions())
    monkeypatch.setattr(
        delimited, "open_bytes", lambda path: opened.append(path) or open_bytes(path)
    )
    list(table.chunks(list(table.columns)))
    assert len(opened) == 1
