import csv
import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speciate.io import check_table_output, read_table, write_table, write_with_columns
from speciate.io.write.atomic import atomic_path

SOURCE = """\
code,=note,x,long
007,=1+1,-5,12345678901234567890
010,"a, ""b""\",1.50,1
3,@SUM(A1),+2e3,2
4,{=A1},-0.0,3
5,-,7,4
6,-2+3,8,5
"""


def write_with_column(path, table, name, values):
    write_with_columns(path, table, {name: pa.array(values)})


@pytest.fixture
def add_column(tmp_path):
    def add(content, suffix):
        (tmp_path / "in.csv").write_text(content, encoding="utf-8")
        table = read_table(tmp_path / "in.csv")
        write_with_column(path := tmp_path / f"out{suffix}", table, "cluster", range(table.n_rows))
        return path

    return add


def test_csv_keeps_cells_and_escapes_formulas(add_column):
    assert add_column(SOURCE, ".csv").read_text().splitlines() == [
        "code,'=note,x,long,cluster",
        "007,'=1+1,-5,12345678901234567890,0",
        '010,"a, ""b""",1.50,1,1',
        "3,'@SUM(A1),+2e3,2,2",
        "4,{=A1},-0.0,3,3",
        "5,-,7,4,4",
        "6,'-2+3,8,5,5",
    ]


def test_csv_keeps_the_users_dialect_and_units(add_column):
    path = add_column("Größe;Cluster\nµm;[-]\n-1,5;2\n\n2,50;3\n", ".csv")
    assert path.read_text("utf-8-sig") == "Größe;Cluster;cluster_2\nµm;[-];\n-1,5;2;0\n2,50;3;1\n"
    # Without a byte-order mark, Excel decodes the file with the local code page.
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")


def test_sheet_has_numbers_and_text_but_no_formulas(add_column):
    rows = list(openpyxl.load_workbook(add_column(SOURCE, ".xlsx")).active.iter_rows())
    assert {cell.data_type for row in rows for cell in row} == {"s", "n"}
    assert [cell.value for cell in rows[1]] == ["007", "=1+1", -5, "12345678901234567890", 0]
    assert [cell.value for cell in rows[4]] == [4, "{=A1}", 0, 3, 3]


def test_text_that_looks_like_the_xml_of_a_sheet_stays_text(add_column):
    text = "<r><t>a</t></r></is><f>1+1</f><is><r><t>b</t></r>"
    sheet = openpyxl.load_workbook(add_column(f"name,x\n{text},1\nplain,2\n", ".xlsx")).active
    assert (sheet["A2"].data_type, sheet["A2"].value) == ("s", text)


def test_sheet_to_sheet_keeps_types(tmp_path):
    rows = [
        ["day", "at", "ok", "code", "mixed", "x"],
        [datetime.datetime(2024, 1, 2), datetime.time(9, 30), True, "12", 5, 1.5],
        [datetime.datetime(2024, 1, 3, 8), datetime.time(10), False, "007", "five", 2],
        [None, None, None, "13", "six", -3],
    ]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    write_with_column(tmp_path / "out.xlsx", read_table(tmp_path / "in.xlsx"), "c", [0, 1, 0])
    written = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert [list(row[:-1]) for row in written] == rows


def test_parquet_has_typed_columns(add_column):
    frame = pd.read_parquet(add_column(SOURCE, ".parquet"))
    assert frame["x"].tolist() == [-5, 1.5, 2000, 0, 7, 8]
    assert frame["code"][0] == "007"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_numbers_read_back(tmp_path, suffix):
    values = np.random.default_rng(0).normal(size=(500, 2)) * [1e-9, 1e9]
    write_table(path := tmp_path / f"out{suffix}", ["a", "b"], list(values.T), ["furlong", ""])
    table = read_table(path)
    # Spreadsheets keep 16 digits.
    np.testing.assert_allclose(table.numbers([0, 1]), values, 1e-15 if suffix == ".xlsx" else 0)
    assert table.units == ["" if suffix == ".parquet" else "furlong", ""]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_any_parquet_column_is_carried_along(tmp_path, suffix):
    columns = {"x": [1.5], "list": [[1, 2]], "bytes": [b"\xff"], "id": [2**62 + 1], "no": [None]}
    pd.DataFrame(columns).to_parquet(tmp_path / "in.parquet")
    write_with_column(
        path := tmp_path / f"out{suffix}", read_table(tmp_path / "in.parquet"), "c", [0]
    )
    cells = [str(column[0].as_py()) for column in read_table(path).columns]
    assert cells[:5] == ["1.5", "[1, 2]", "b'\\xff'", str(2**62 + 1), ""]


def test_long_tables_keep_their_order(tmp_path):
    write_table(tmp_path / "out.csv", ["n"], [np.arange(700_000)])
    assert (pd.read_csv(tmp_path / "out.csv")["n"] == np.arange(700_000)).all()


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text('=+-@ \t\r\n",;a1(', max_size=5), min_size=1))
def test_any_text_survives_and_never_starts_a_formula(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    write_table(path, ["text", "n"], [cells, range(len(cells))])
    with path.open(newline="") as file:
        written = [row[0] for row in csv.reader(file)][1:]
    for before, after in zip(cells, written, strict=True):
        assert after in (before, f"'{before}")
        if after.strip().startswith(tuple("=+-@")):
            assert set(after.strip()[1:]) <= set("1, ")


def test_rejects_what_a_format_cannot_hold():
    with pytest.raises(ValueError, match="must end in"):
        check_table_output("out.json")
    with pytest.raises(ValueError, match="1,048,576 rows"):
        check_table_output("out.xlsx", 2_000_000, 3)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(ValueError, match="too long"):
        write_table(path, ["text"], [["x" * 40_000]])
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_replacing_keeps_permissions(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    path.chmod(0o600)
    mode = path.stat().st_mode
    with atomic_path(path) as temporary:
        temporary.write_text("new")
    assert (path.read_text(), path.stat().st_mode) == ("new", mode)


def test_durations_and_long_decimals_stay_as_they_were(tmp_path):
    long = Decimal("98765432109876543210")
    columns = {
        "lap": [datetime.timedelta(minutes=2, seconds=5)],
        "key": [long],
        "x": [Decimal("1.5")],
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    for name in ("out.csv", "out.xlsx"):
        write_with_column(tmp_path / name, read_table(tmp_path / "in.parquet"), "c", [0])
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == f"0:02:05,{long},1.5,0"
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1][1:3] == (
        str(long),
        1.5,
    )


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 11, 2, name="visit"),
        pd.Index([0, 1, 0]),
        pd.MultiIndex.from_arrays([[1, 1, 2], [*"aba"]]),
    ],
)
def test_the_index_of_pandas_comes_back(tmp_path, index):
    frame = pd.DataFrame({"x": [1.5, 2.5, 9.0]}, index)
    frame.to_parquet(tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet")
    assert len(table.index) == index.nlevels
    write_with_column(tmp_path / "out.parquet", table, "c", [0, 0, 1])
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), frame.assign(c=[0, 0, 1])
    )


def test_a_missing_folder_is_reported_with_the_users_path(tmp_path):
    path = tmp_path / "absent" / "out.csv"
    with pytest.raises(FileNotFoundError) as caught, atomic_path(path):
        pass
    assert caught.value.filename == str(path)
