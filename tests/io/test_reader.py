import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speciate._messages import Flags, command_spelling
from speciate.io import read_table
from speciate.io.read.frame import table_from_frame

VALUES = [[6.287, -6.605], [1200.5, 3.0], [-0.25, 41.125]]
BODY = "6.287,-6.605\n1200.5,3\n-0.25,41.125\n"
CLEAN = "load,angle\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read_content(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read_content


def values(table):
    return table.numbers(table.numeric_columns).tolist()


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "   load    angle\n  6.287   -6.605\n 1200.5        3\n  -0.25   41.125 \n",
    "ruled": "load    angle\n-----   -----\n" + BODY.replace(",", "   "),
    "space after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas and spaces": EUROPEAN.replace(";", "  "),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "Fortran exponent": CLEAN.replace("1200.5", "1.2005D+03"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "Mac line ends": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "title": "Rig test, run 3\n\n" + CLEAN,
    "title and units": "Rig test\nload,angle\nkN,deg\n" + BODY,
    "title without an empty row": "Rig test\n" + CLEAN,
    "padded title": "Rig test,\n,\n" + CLEAN,
    "title with a quote": '"Big rig test\n' + CLEAN,
    "details": "Operator,Smith\nRate,100\nDate,2024-01-02\n" + CLEAN,
    "count above": "3\n" + CLEAN,
    "long comments": "# a remark, and more\n" * 3000 + CLEAN,
    "Excel's hint": "sep=;\n" + EUROPEAN,
    "comments": "# made by hand, 1999\n" + CLEAN.replace("3\n", "3\n# pause\n") + "# end\n",
    "commented names": "# made by hand\n# load angle\n" + BODY.replace(",", " "),
    "commented names and commas": "# " + CLEAN,
    "units": "load,angle\nkN,deg\n" + BODY,
    "units in brackets": "load,angle\n[furlong],(-)\n" + BODY,
    "one unit": "load,angle\nkN,\n" + BODY,
    "unusual units": "load,angle\nkilonewton,degrees\n" + BODY,
    "no units": "load,angle\n-,-\n" + BODY,
    "one dash": "load,angle\n,-\n" + BODY,
    "remarks below": CLEAN + "\nSource: rig 2\nChecked, signed\n",
    "group names": "Front axle,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n") + " \n,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data": "load,angle\n" + BODY.replace("\n", ",\n"),
    "leading empty column": "," + CLEAN.replace("\n", "\n,"),
    "a note right below": CLEAN + "Figures are rounded,\n",
    "a legend below": CLEAN + "\nKey,\n:,not known\n",
    "doubled tabs": CLEAN.replace(",", "\t").replace("5\t3", "5\t\t3"),
    "footnote marks": CLEAN.replace("1200.5", "1200.5*").replace("41.125", "41.125(2)"),
    "brackets for minus": CLEAN.replace("-6.605", "(6.605)"),
    "joined files": "Run 1\n" + CLEAN.replace("3\n", "3\nRun 2\nload,angle\n"),
    "commas left in empty cells": EUROPEAN.replace("\n", ";,,\n") + ";;,,\n",
    "declared wrongly": "# coding: latin-1\n" + CLEAN.replace("-", "\u2212"),
    "ARFF": "% 5\n@RELATION r\n@attribute load real\n@attribute 'angle' NUMERIC\n@data\n" + BODY,
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_gives_the_clean_files_result(read, content):
    table = read(content)
    assert table.names == ["load", "angle"]
    assert values(table) == VALUES


@pytest.mark.parametrize(
    ("content", "names", "expected"),
    [
        (BODY, None, VALUES),
        ("Rig test 3\n" + BODY, None, VALUES),
        ("6,287;-6,605\n1,500;2,250\n", None, [[6.287, -6.605], [1.5, 2.25]]),
        ("6,287\t-6,605\n1,500\t0,250\n", None, [[6.287, -6.605], [1.5, 0.25]]),
        ("1,2\n3,4\n5,6\n", None, [[1, 2], [3, 4], [5, 6]]),
        ("0,1\n3,4\n5,6\n", None, [[0, 1], [3, 4], [5, 6]]),
        ("1,25\n3,05\n", None, [[1.25], [3.05]]),
        ("load\n1,5\n-2\n", ["load"], [[1.5], [-2]]),
        ("Rig test\nload\nkN\n1.5\n-2\n", ["load"], [[1.5], [-2]]),
        ("# a remark\n#BEGIN DATA\n  +1\n  -2\n", None, [[1], [-2]]),
        ("front load\n1.5\n2\n", ["front load"], [[1.5], [2]]),
        ("ann;a;6,287\nbob;b;1,5\n", None, [[6.287], [1.5]]),
        ("Mass, kg;Span, m\n1,5;2,5\n3,5;4,5\n", ["Mass, kg", "Span, m"], [[1.5, 2.5], [3.5, 4.5]]),
        ("x,tags\n1.5,a;b\n2.5,c;d\n", ["x", "tags"], [[1.5], [2.5]]),
        ("x,tags\n1.5,1;2;3\n2.5,4;5;6\n", ["x", "tags"], [[1.5], [2.5]]),
        ("at,x\nRoom 5 of 7,1\nRoom 6 of 7,2\n", ["at", "x"], [[1], [2]]),
        ("front load  angle\n1.5  2\n3  4\n", ["front load", "angle"], [[1.5, 2], [3, 4]]),
        ("city      x\nNew York  1\nRome      2\n", ["city", "x"], [[1], [2]]),
        ('"x" "y"\n"a b" 1.5 2\n"c" 3 4\n', ["column 1", "x", "y"], [[1.5, 2], [3, 4]]),
        ("land,2019,2020\nA,1.5,2\nB,3,4\n", ["land", "2019", "2020"], [[1.5, 2], [3, 4]]),
        ("x,y,2020\n1,1.5,2\n2,3,4\n", ["x", "y", "2020"], [[1, 1.5, 2], [2, 3, 4]]),
        (
            "id,1,2,3\n7,.5,.5,2\n8,.5,3,4\n",
            ["id", "1", "2", "3"],
            [[7, 0.5, 0.5, 2], [8, 0.5, 3, 4]],
        ),
        ("0,1\n1.5,2.5\n3.5,4.5\n", ["0", "1"], [[1.5, 2.5], [3.5, 4.5]]),
        ("2019,1.5\n2020,2.5\n", None, [[2019, 1.5], [2020, 2.5]]),
        ("1,5;-2,25;3\n2;13,5;7\n3,25;4;1\n", None, [[1.5, -2.25, 3], [2, 13.5, 7], [3.25, 4, 1]]),
        ("x\n1.5\n\u22122\n", ["x"], [[1.5], [-2]]),
        ("day,x,y\nyyyy-mm-dd,kg,m\nMon,1,2\n", ["day", "x", "y"], [[1, 2]]),
        ("A,A,B\nx,y,z\n1,2,4\n", ["x", "y", "z"], [[1, 2, 4]]),
        ("x,y\n" + "1,2\n" * 6 + "6,12\n", ["x", "y"], [[1, 2]] * 6),
        ("Rate:,100\n\nwho,x\nann,1\nbob,3\n", ["who", "x"], [[1], [3]]),
        ("day,x\nMon:,1\nTue:,3\n", ["day", "x"], [[1], [3]]),
        ("| x | y |\n|---|--:|\n| 1.5 | 2 |\n| 3 | 4 |\n", ["x", "y"], [[1.5, 2], [3, 4]]),
        ("Na,K\n1,2\n3,4\n", ["Na", "K"], [[1, 2], [3, 4]]),
        ("Rig,test\nm,s\n\n1,2\n3,4\n", ["Rig", "test"], [[1, 2], [3, 4]]),
        ("#,x\n1,2\n2,4\n", ["#", "x"], [[1, 2], [2, 4]]),
        ("% fat,x\n1,2\n2,4\n", ["% fat", "x"], [[1, 2], [2, 4]]),
        ("# of rooms,x\n1,2\n2,4\n", ["of rooms", "x"], [[1, 2], [2, 4]]),
        ("who,x\n#1,2\n#2,4\n", ["who", "x"], [[2], [4]]),
        ("x,x\n1,2\n3,4\n", ["x", "x (column 2)"], [[1, 2], [3, 4]]),
        ("x,y,note\n1,2\n3,4,odd\n5,6\n", ["x", "y", "note"], [[1, 2], [3, 4], [5, 6]]),
        ('x,note\n1,"a\nb, 3"\n2,c\n', ["x", "note"], [[1], [2]]),
        ('"x\n(m)","y\n(s)"\n1,2\n3,4\n', ["x (m)", "y (s)"], [[1, 2], [3, 4]]),
        ('x,note\n1,5" pipe\n2,c\n', ["x", "note"], [[1], [2]]),
        ('a,b\n"$1,200.50",5%\n-$3.00,7.5%\n', ["a", "b"], [[1200.5, 5], [-3, 7.5]]),
        (
            'a,b\n" £(2,10,400.50)",1\n £-  ,2\n £7.00 ,3\n',
            ["a", "b"],
            [[-210400.5, 1], [0, 2], [7, 3]],
        ),
        ('n,m\n"3,400",1\n52,2\n"71,005",4\n', ["n", "m"], [[3400, 1], [52, 2], [71005, 4]]),
        (
            "1,2,3,4,5\n2,2,5,1,4\n3,1,1,4,4\n",
            None,
            [[1, 2, 3, 4, 5], [2, 2, 5, 1, 4], [3, 1, 1, 4, 4]],
        ),
        ("date,x\n2020-01,1,5\n2020-02,2,7\n", ["date", "x", "column 3"], [[1, 5], [2, 7]]),
        ("x y\n1 2\n3 4\n5 6 not sure\n", ["x", "y", "column 3"], [[1, 2], [3, 4], [5, 6]]),
        ("who,x\nTotal,3\na,1\nb,2\n", ["who", "x"], [[1], [2]]),
        (
            "date,x\n1,a,5\n2,b,7\n4,c,8\n5,d,1\n",
            ["column 1", "date", "x"],
            [[1, 5], [2, 7], [4, 8], [5, 1]],
        ),
        ("who,x\na,1\nb,2\nTotal,3\n", ["who", "x"], [[1], [2]]),
        ("who,x\nShell,1\nBP,2\nTotal,7\n", ["who", "x"], [[1], [2], [7]]),
    ],
)
def test_distinguishes_names_from_data(read, content, names, expected):
    table = read(content)
    assert table.names == (names or [f"column {n + 1}" for n in range(len(table.names))])
    assert values(table) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_decodes(read, encoding):
    table = read("Größe;T\nµm;°C\n1;2\n3;4\n".encode(encoding))
    assert (table.names, table.units) == (["Größe", "T"], ["µm", "°C"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n3,oops\n5,6\n", "row 3, column 'y' contains 'oops'"),
        ("x,y\n1,oops\n3,4\n5,6\n", "row 2, column 'y' contains 'oops'"),
        ("x,y\n1,2\n3,oops\n", "row 3, column 'y' contains 'oops'"),
        ("who,y\nann,oops\nbob,4\ncy,6\n", "row 2, column 'y' contains 'oops'"),
        ("who,x,y\nann,n/a,n/a\nbob,3,4\ncy,5,6\n", "row 2, column 'x' contains 'n/a'"),
        ("who,x,y\nann,,\nbob,3,4\ncy,5,6\n", "row 2, column 'x' is empty"),
        ("who,x,y\nann,lost,lost\nbob,3,4\ncy,5,6\n", "row 2, column 'x' contains 'lost'"),
        ("who,x,y\nann,low,high\nbob,3,4\ncy,5,6\n", "row 2, column 'x' contains 'low'"),
        ("who,x,y\nann,-,-\nbob,3,4\ncy,5,6\n", "row 2, column 'x' contains '-'"),
        ("who,x,y\nann,1,2\nbob,3,4\ncy,,\n", "row 4, column 'x' is empty"),
        ("x\nabout 1\n3\n5\n", "row 2, column 'x' contains 'about 1'"),
        ("5,7,oops\n1.5,2,3\n4,5,9\n", "row 1, column 'column 3' contains 'oops'"),
        ("x,y\nNA,NA\n3,4\n5,6\n", "row 2, column 'x' contains 'NA'"),
        ("x\nNaN\n3\n5\n", "row 2, column 'x' contains 'NaN'"),
        ("NA,NA\n3,4\n5,6\n", "row 1, column 'column 1' contains 'NA'"),
        ("1.5,oops\n3,4\n5,6\n", "row 1, column 'column 2' contains 'oops'"),
        ("oops,2.5,1\n3,4,1\n5,6,1\n", "row 1, column 'column 1' contains 'oops'"),
        ("1,2\n3,4,5\n6,7,8\n", "row 1, column 'column 3' is empty"),
        ("Title\n\nx,y\n1,2\n\n3,\n5,6\n", "row 6, column 'y' is empty"),
        ("x,y\n1,2\n3\n5,6\n", "row 3, column 'y' is empty"),
        ("x,y\n1,2\n#N/A,#N/A\n5,6\n", "row 3, column 'x' contains '#N/A'"),
        ("x,y\n1,2\n3,inf\n5,1e999\n", "row 3, column 'y' contains 'inf'.*1 more"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "Row 3 has 3 cells, but the other rows have 2"),
        ("x;y\n1,5;2\n2.5;3\n3,5;4\n", "row 3, column 'x' contains '2.5', which does not fit the"),
        ("x,y\n5%,1\n0.07,2\n9%,3\n", "row 3, column 'x' contains '0.07'"),
        ('x,note\n1,"a\n2,b\n3,c\n', "Row 2 has a quote"),
        ('x,note\n1,"a\n2,"b\n3,c\n', "Row 2 has a quote"),
        ("x\ty\n1,200\t3\n2,400\t4\n", "thousands separator. Pass decimal=','"),
        ("a,b\n1,2,3\n4,5,6\n", "Row 1 has 2 column names, but row 2 has 3 cells"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "Row 1 has 2 column names, but row 2 has 4 cells"),
        ("6,287\n-6,605\n", "one number with a decimal comma, or two"),
        ("", "file is empty"),
        ("x,y\n", "no data rows"),
        ("n;m\n120;1\n3.400;2\n", "'3.400', in which the point could be a decimal mark or a"),
        ("@relation r\n@attribute x real\n@data\n{0 1}\n", "sparse form"),
        (bytes(range(256)) * 9, "Pass encoding="),
        (CLEAN.encode("utf-16-le"), "Pass encoding="),
    ],
)
def test_errors_describe_the_problem(read, content, message):
    with pytest.raises(ValueError, match=message):
        values(read(content))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_table_of_words(read, delimiter):
    body = "red apple,yes\ngreen,no\nred apple,no\ngreen,yes\n".replace(",", delimiter)
    named, bare = read(f"Fruit\ncolour{delimiter}ripe\n{body}"), read(body)
    assert (named.names, named.n_rows) == (["colour", "ripe"], 4)
    assert (bare.names, bare.n_rows) == (["column 1", "column 2"], 4)


def test_units_go_to_the_aligned_names_above_them(read):
    table = read(
        "  yr   wind  days   rain\n        m/s           mm\n"
        "1990    3.5     2   10.5\n1991    4.5     3   11.5\n"
    )
    assert table.units == ["", "m/s", "", "mm"]


def test_a_short_header_is_reported(read):
    assert "first column is assumed to be unnamed" in read("x\ty\na\t1\t2\nb\t3\t5\n").description


def test_a_very_long_cell_is_not_reported_only_as_an_unclosed_quote(read):
    with pytest.raises(ValueError, match="has a cell of over 131,072 characters"):
        read("x,note\n" + "1,a\n" * 50_000 + "2\n3," + "b" * 140_000 + "\n")


def test_arff_has_categories_and_quotes(read):
    table = read(
        "@relation r\n@attribute 'a b' {1,'x, y'}\n@attribute n real\n"
        "@data\n1, 2 % two\n\n'x, y',?\n"
    )
    assert (table.names, table.categorical) == (["a b", "n"], {0})
    assert [table.row(0), table.row(1)] == [["1", "2"], ["x, y", "?"]]


@pytest.mark.parametrize(
    ("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma), (".zip", None)]
)
def test_compressed_text(tmp_path, suffix, module):
    path = tmp_path / f"table.csv{suffix}"
    if module:
        path.write_bytes(module.compress(CLEAN.encode("utf-16")))
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("table.csv", CLEAN)
    assert values(read_table(path)) == VALUES
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=f"not a readable {suffix} file"):
        read_table(path)


def test_mac_roman(read):
    assert read("garçon,x\n1,2\n".encode("mac_roman")).names == ["garçon", "x"]


def test_reads_long_aligned_rows(read):
    assert np.shape(values(read(("1.23456789e-05 " * 10_000 + "\n") * 2))) == (2, 10_000)


def test_passes_a_long_preamble(read):
    preamble = "".join(f"Setting {number} of the logger is off\n" for number in range(900))
    assert values(read(preamble + CLEAN + BODY * 99)) == VALUES * 100


def test_finds_a_fault_far_down_a_long_file(read):
    lines = ["x y"] + ["1.5 2"] * 200_000
    lines[150_000] = "1.5 2O"
    with pytest.raises(ValueError, match="row 150001, column 'y' contains '2O'"):
        values(read("\n".join(lines)))


def test_rows_keep_their_numbers_through_irregular_stretches(read):
    lines = ["x,y"] + [f"{number}.25,2.125" for number in range(400_000)]
    lines[100_000], lines[250_000] = "# pause", "  "
    table = read("\r\n".join(lines))
    np.testing.assert_array_equal(table.numbers([0])[:, 0], table.row_numbers - 1.75)
    assert table.n_rows == 399_998
    lines[390_000] = "1,2,3"
    with pytest.raises(ValueError, match="Row 390001 has 3 cells"):
        read("\r\n".join(lines))


def test_a_decimal_comma_far_down_is_never_read_as_thousands(read):
    lines = ["x;y"] + ["1;2"] * 5000
    lines[700] = "1,250;2"
    assert values(read("\n".join(lines)))[699] == [1.25, 2]
    with pytest.raises(ValueError, match=r"1,250.*decimal="):
        values(read("\n".join(lines).replace(";", "\t")))


def test_options_override(read):
    assert values(read("x\ty\n1,200\t3\n2,400\t4\n", decimal=".")) == [[1200, 3], [2400, 4]]
    assert values(read("x\ty\n1,200\t3\n2,400\t4\n", decimal=",")) == [[1.2, 3], [2.4, 4]]
    assert values(read("1,2\n3,4\n", decimal=",")) == [[1.2], [3.4]]
    assert values(read("x:y\n1:2\n", delimiter=":")) == [[1, 2]]
    assert read("7,3\n1,2\n3,4\n", header=True).names == ["7", "3"]
    assert values(read("0,1\n1.5,2.5\n", header=False)) == [[0, 1], [1.5, 2.5]]
    assert values(read("9,9\nx,y\n1,2\n", skip_rows=1)) == [[1, 2]]
    assert read("сила,y\n1,2\n".encode("cp1251"), encoding="cp1251").names == ["сила", "y"]


def test_describes_the_detected_layout(read):
    description = read("Title\n" + EUROPEAN.replace("angle\n", "angle\nkN;deg\n\n")).description
    for phrase in ("3 rows, 2 columns", "semicolons", "decimal commas", "units in row 3"):
        assert phrase in description


READING_FLAGS = {
    "delimiter": Flags("--delimiter"),
    "decimal": Flags("--decimal"),
    "encoding": Flags("--encoding"),
    "header": Flags("--header", "--no-header"),
    "skip_rows": Flags("--skip-rows"),
}


@pytest.mark.parametrize(
    ("content", "in_python", "in_the_command"),
    [
        ("x\ty\n1,200\t3\n2,400\t4\n", "decimal=','", "--decimal ,"),
        ("6,287\n-6,605\n", "delimiter=','", "--delimiter ,"),
        ("a,b\n1,2,3\n4,5,6\n", "header=False", "--no-header"),
        ("x,y\n1,oops\n3,4\n5,6\n", "skip_rows=", "--skip-rows"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "skip_rows=", "--skip-rows"),
        (CLEAN.encode("utf-16-le"), "encoding=", "--encoding"),
    ],
)
def test_advice_names_only_options_that_the_caller_has(read, content, in_python, in_the_command):
    with pytest.raises(ValueError, match=in_python):
        values(read(content))
    with command_spelling(READING_FLAGS), pytest.raises(ValueError, match=in_the_command):
        values(read(content))
    with command_spelling({}), pytest.raises(ValueError, match=r"\.$") as error:
        values(read(content))
    assert in_python not in str(error.value)
    assert in_the_command not in str(error.value)


def test_a_frame_gets_no_advice_about_reading_options():
    with pytest.raises(ValueError, match=r"separator\. Convert the column to a numeric type"):
        values(table_from_frame({"x": ["1,200", "2,400"]}))
    with pytest.raises(ValueError, match=r"not a finite number\.$"):
        values(table_from_frame({"x": ["oops", "1", "2"]}))


def test_finds_columns(read):
    table = read('Load,"Span, m",x,X\n1,2,3,4\n')
    assert table.select(["load,4", "span, M"]) == [0, 3, 1]
    assert table.select(["X"]) == [3]
    with pytest.raises(ValueError, match="Did you mean 'Load'"):
        table.select(["laod"])


def test_missing_values_on_request(read):
    table = read("x,y,z\n1,,1\n2,NaN,oops\n3,4,3\n")
    np.testing.assert_equal(table.numbers([1], allow_missing=True), [[np.nan], [np.nan], [4]])
    with pytest.raises(ValueError, match="'oops'"):
        table.numbers([1, 2], allow_missing=True)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Нагрузка", "cp1251"), ("都道府県の人口", "cp932"), ("자치구", "cp949"), ("温度变化", "gbk")],
)
def test_another_code_page_is_asked_for(read, name, encoding):
    content = CLEAN.replace("load", name).encode(encoding)
    with pytest.raises(ValueError, match="name of its encoding"):
        read(content)
    assert read(content, encoding=encoding).names[0] == name


@pytest.mark.parametrize("name", ["päämäärä", "€€€€", "téléréférence"])
def test_western_words_need_no_option(read, name):
    assert read(CLEAN.replace("load", name).encode("cp1252")).names[0] == name


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("Weights,253,52,59\nCounts,,,\nsite,a,b,c\n", ["site", "a", "b", "c"]),
        ("No.,1,2,3\nsite,a,b,c\n", ["site", "a", "b", "c"]),
        ("site,a,b,c\nstring,real,whole,real\nmeta,,,class\n", ["site", "a", "b", "c"]),
        ("site,a,people,people\nsite,a,men,women\n", ["site", "a", "men", "women"]),
    ],
)
def test_a_header_of_several_rows(read, top, names):
    table = read(top + "x,1.5,7,3\ny,2.5,9,1\nz,0.5,4,8\n")
    assert table.names == names
    assert values(table) == [[1.5, 7, 3], [2.5, 9, 1], [0.5, 4, 8]]


@pytest.mark.parametrize("place", [0, 4, 9])
def test_a_country_among_its_regions_is_a_total(read, place):
    counts = np.random.default_rng(place).integers(100, 900, (9, 3))
    rows = [f"region {i},{a},{b},{c},{a / b:.3f}" for i, (a, b, c) in enumerate(counts)]
    whole = "Ruritania,{},{},{},0.9".format(*counts.sum(axis=0))
    table = read("\n".join(["name,a,b,c,rate", *rows[:place], whole, *rows[place:]]))
    assert table.numbers([1, 2, 3]).tolist() == counts.tolist()
    assert f"skipped the totals in row {place + 2}" in table.description


NUMBERS = st.one_of(st.integers(-(10**6), 10**6), st.floats(-1e9, 1e9))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    rows=st.integers(2, 5).flatmap(
        lambda width: st.lists(st.lists(NUMBERS, min_size=width, max_size=width), min_size=2)
    ),
    notes=st.lists(st.text("ab ,;\"'\t5", max_size=6).map("n{}".format), min_size=1),
    dialect=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ".")]),
    title=st.sampled_from(["", "Results, run 2\n\n", "# remark\n"]),
)
def test_reads_back_what_the_csv_module_writes(tmp_path_factory, rows, notes, dialect, title):
    delimiter, decimal = dialect
    names = [f"x{index}" for index in range(len(rows[0]))]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(["note", *names])
    for number, row in enumerate(rows):
        writer.writerow([notes[number % len(notes)], *(str(x).replace(".", decimal) for x in row)])
    path = tmp_path_factory.getbasetemp() / "generated.csv"
    path.write_text(title + text.getvalue(), newline="")
    table = read_table(path)
    assert table.names == ["note", *names]
    assert values(table) == rows


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.text('01.,;\t "#\n\n-ax', max_size=40))
def test_any_text_is_read_or_rejected(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "arbitrary.csv").write_text(content)
    try:
        outcome = np.isfinite(values(read_table(path))).all()
    except ValueError as error:
        outcome = str(error).startswith(str(path))
    assert outcome


@pytest.mark.parametrize("stray", ["1753", "Linnaeus 1753 ed. 2"])
def test_a_stray_number_does_not_start_a_table_of_words(read, stray):
    rows = [f"Abelia {i:c}x,{'L. Smith' if i != 110 else stray},Algeria" for i in range(65, 123)]
    table = read("\n".join(["species,authority,country", *rows]))
    assert (table.names, table.n_rows) == (["species", "authority", "country"], 58)


@pytest.mark.parametrize("quote", ["", '"Wait" he said', '"never closed'])
def test_sentences_between_tabs_are_split_at_no_comma_and_keep_their_quotes(tmp_path, quote):
    texts = [f"word {'x' * (i % 5)}" + ", and" * (i % 4) for i in range(300)]
    texts[200:203] = ["yes,no,up,down,in,out", "win,1,2,3,4,now", "call,5,6,7,8,free"]
    texts[250] = quote + ' a 5" nail' * (quote.count('"') == 2) or "plain"
    (tmp_path / "a.tsv").write_text("".join(f"ham\t{text}\n" for text in texts))
    assert read_table(tmp_path / "a.tsv", header=False).columns[1].to_pylist() == texts
