import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from speciate.io import read_table

VALUES = [[6.287, -6.605], [1200.5, 3.0], [-0.25, 41.125]]


def values(table):
    return table.numbers(table.numeric_columns).tolist()


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    day = datetime.datetime(2024, 1, 2)
    for row in (["Rig test"], [], [None, "load", "angle", "day"], [None, "kN", "deg"]):
        sheet.append(row)
    for row in VALUES:
        sheet.append([None, *row, day])
        sheet.append([])
    book.save(path := tmp_path / "book.XLSX")
    table = read_table(path)
    assert (table.names, table.units) == (["load", "angle", "day"], ["kN", "deg", ""])
    assert values(table) == values(read_table(path, sheet="data")) == VALUES
    with pytest.raises(ValueError, match="Its sheets are Sheet, Data"):
        read_table(path, sheet="other")
    sheet["C7"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(ValueError, match="row 7, column 'angle' contains '#DIV/0!'"):
        values(read_table(path))


def test_parquet(tmp_path):
    frame = pd.DataFrame(VALUES, columns=["load", "angle"]).assign(kind=pd.Categorical([*"aab"]))
    frame.to_parquet(path := tmp_path / "table.parquet")
    assert values(read_table(path)) == VALUES
    frame.loc[1] = None
    frame.to_parquet(path)
    with pytest.raises(ValueError, match="row 2, column 'load' is empty"):
        values(read_table(path))


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", "i2"])
def test_npy(tmp_path, dtype):
    path = tmp_path / "array.npy"
    array = np.asfortranarray(np.array(VALUES).astype(dtype))
    np.save(path, array)
    assert values(read_table(path)) == array.tolist()
    np.save(path, array[:, 0])
    assert values(read_table(path)) == array[:, :1].tolist()
    np.save(path, np.rec.fromarrays(array.T, names="a,b"))
    assert (read_table(path).names, values(read_table(path))) == (["a", "b"], array.tolist())


@pytest.mark.parametrize(
    "array",
    [np.zeros((2, 2, 2)), np.zeros(2, complex), np.array([{}]), np.zeros((0, 2)), np.zeros((2, 0))],
)
def test_npy_that_is_not_a_table(tmp_path, array):
    np.save(tmp_path / "array.npy", array)
    with pytest.raises(ValueError, match=r"array\.npy: "):
        read_table(tmp_path / "array.npy")


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy"])
@pytest.mark.parametrize("content", ["", "load,angle\n1,2\n"])
def test_wrong_content_for_the_name(tmp_path, suffix, content):
    (path := tmp_path / f"table{suffix}").write_text(content)
    with pytest.raises(ValueError, match="This is not a"):
        read_table(path)


def test_a_sheet_of_notes_with_a_few_numbers_is_skipped(tmp_path):
    book = openpyxl.Workbook()
    for row in range(1, 9):
        book.active.cell(row, 9, row / 7), book.active.cell(row, 10, row * 3)
    sheet = book.create_sheet("Data")
    for row in (["load", "angle"], *VALUES):
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert values(read_table(path)) == VALUES
