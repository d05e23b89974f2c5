"""Files over the limits are rejected before they are loaded, as a memory cap proves."""

import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory cap")

READ_UNDER_A_CAP = """
import resource, sys
import psutil, pyarrow.parquet, python_calamine
from speciate.io import read_table
cap = psutil.Process().memory_info().data + 300 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for path in sys.argv[1:]:
    try:
        print(read_table(path).description)
    except ValueError as error:
        print(error)
"""


def test_rejected_under_a_memory_cap(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(5 * 2**30)
    (tmp_path / "wide.csv").write_text("1.5," * 25_000 + "1\n")
    (tmp_path / "one_line.csv").write_text("1.5," * 2_000_000)
    (tmp_path / "ragged.csv").write_text(("1.5," * 999 + "1\n") * 20 + "\n" * 600_000 + "1\n")
    np.lib.format.open_memmap(tmp_path / "long.npy", "w+", np.int8, (300_000_000, 2))
    nothing = pa.table(dict.fromkeys(map(str, range(60)), pa.nulls(10_000_000)))
    pyarrow.parquet.write_table(nothing, tmp_path / "long.parquet")
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(1_000_000, 16_000, 1)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "")
        archive.infolist()[0].file_size = 2 * 2**30
    expected = {
        "huge.csv": "5.0 GiB, but the limit is 4 GiB",
        "wide.csv": "25,001 columns, but the limit is 20,000",
        "one_line.csv": "Row 1 is over 2,000,000 bytes long",
        "ragged.csv": "the limit is 500,000,000 cells",
        "long.npy": "the limit is 500,000,000 cells",
        "long.parquet": "the limit is 500,000,000 cells",
        "far.xlsx": "limit",
        "packed.xlsx": "2.0 GiB, but the limit is 1 GiB",
    }
    command = [sys.executable, "-c", READ_UNDER_A_CAP, *expected]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    for line, (name, message) in zip(lines, expected.items(), strict=True):
        assert line.startswith(name)
        assert message in line
