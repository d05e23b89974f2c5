"""A program's tables: several sweeps and experiments, ngspice's formats, and wrong formats."""

import tomllib

import numpy as np
import pytest

from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.external.goals import read_goals
from speciate.optimization.external.keys import Document, parse_table
from speciate.optimization.goal.numbers import WrongKindError

CURVE = "x,y\n0.5,1\n1.5,3\n"
SWEEPS = "vg,x,y\n1,0.5,1\n1.5,0.5,2\n1,1.5,3\n1.5,1.5,4\n1.5,2,5\n"


@pytest.fixture
def goals(tmp_path):
    def parse(text, **tables):
        for name, table in tables.items():
            (tmp_path / f"{name}.csv").write_text(table)
        return read_goals(parse_table(tomllib.loads(text), Document), tmp_path)

    return parse


@pytest.fixture
def predict(goals, tmp_path):
    def read(output, keys="x = 'x'", measured=CURVE):
        (tmp_path / "stdout.txt").write_text(output)
        readers = goals(f"[measured]\nfile = 'rig.csv'\n{keys}", rig=measured).readers
        return {name: values.tolist() for name, values in readers.read(tmp_path).value.items()}

    return read


def printed(names, rows, page_length=2):
    """Imitate one table of ngspice's .print, with a header on each page."""
    rule = "-" * 80 + "\n"
    header = "Index   " + "".join(f"{name[:15]:16}" for name in names) + "\n" + rule
    lines = ["\t".join(map(str, [index, *row, "\n"])) for index, row in enumerate(rows)]
    pages = ["".join(lines[i : i + page_length]) for i in range(0, len(lines), page_length)]
    return f"{'my circuit':^80}\n{rule}{header}" + f"\f\n{header}".join(pages)


def log(*tables):
    return "\nCircuit: my circuit\n\nNo. of Data Rows : 3\n" + "\f\n".join(tables) + "\nDone in 1 s"


def test_a_single_table_keeps_its_names_and_fingerprint(goals):
    text = "[result]\nfile = 'out.csv'\n[measured]\nfile = 'rig.csv'\nx = 'x'"
    for form in text, text.replace("[measured]", "[[measured]]"):
        readers, scoring, _ = goals(form, rig=CURVE)
        assert readers.fingerprint == "('out.csv', None)"
        assert scoring.measured.labels == ("y at 0.5", "y at 1.5")
    by_position = goals("[measured]\nfile = 'rig.csv'\ncolumns = 'y'")
    assert by_position.readers.fingerprint == "(None, None)"
    assert by_position.scoring.measured.labels == ("y at 0", "y at 1")


def test_sweeps_are_matched_by_key_in_any_order(predict):
    output = "x,y,V(g)\n0,0,1.5\n0,9,3\n2,8,1.5\n2,9,3\n2,4,1\n0,0,1\n"
    found = predict(output, "x = 'x'\ngroup_by = { VG = 'v(g)' }", SWEEPS)
    assert found == {"y (vg = 1)": [1, 3], "y (vg = 1.5)": [2, 6, 8]}


def test_several_keys_may_be_text_and_need_no_x(predict):
    measured = "device,t,y\nA,20,1\nA,20,2\nB,20,3\nA,80,4\nC,80,\n"
    output = "device,t,y\nb,20,7\na,80,8\na,20,5\na,20,6\n"
    assert predict(output, "group_by = ['device', 't']", measured) == {
        "y (device = A, t = 20)": [5, 6],
        "y (device = B, t = 20)": [7],
        "y (device = A, t = 80)": [8],
    }


@pytest.mark.parametrize(
    ("measured", "written", "is_match"),
    [
        ("0.333", "3.333333e-01", True),
        ("0.16666667", "0.167", True),
        ("0.3", "0.30000000000000004", True),
        ("0", "-2.8e-17", True),
        ("12345.6", "1.235e+04", True),
        ("1.5", "1.52", False),
        ("1000", "1001", False),
        ("1e-12", "2e-12", False),
    ],
)
def test_keys_agree_in_their_printed_digits(predict, measured, written, is_match):
    arguments = f"k,y\n{written},2\n-5,0\n", "group_by = 'k'", f"k,y\n{measured},1\n-5,1\n"
    if is_match:
        assert list(predict(*arguments).values()) == [[2], [0]]
    else:
        with pytest.raises(WrongKindError, match=f"no rows for k = .* Its k is {written}, -5"):
            predict(*arguments)


def test_each_sweep_takes_its_nearest_key_and_shares_it_with_no_other(predict):
    assert predict("k,y\n1.502,1\n1.500,2\n", "group_by = 'k'", "k,y\n1.5,0\n") == {
        "y (k = 1.5)": [2]
    }
    with pytest.raises(WrongKindError, match="also match another"):
        predict("k,y\n1.5,1\n", "group_by = 'k'", "k,y\n1.501,0\n1.502,0\n")


def test_experiments_have_their_own_files_and_sigmas(goals, tmp_path):
    text = """measured = [
        { file = 'step.csv', output = 'a.txt', x = 'x', sigma = 0.5 },
        { file = 'dc.csv', output = 'b.txt', x = 'x', group_by = 'vg', name = 'hot', sigma = 2 },
    ]"""
    readers, scoring, files = goals(text, step=CURVE, dc=SWEEPS)
    (tmp_path / "a.txt").write_text("x y\n0 1\n2 5\n")
    (tmp_path / "b.txt").write_text("vg x y\n1 0 0\n1 2 4\n1.5 0 0\n1.5 2 8\n")
    assert list(scoring.measured.places) == ["y (step)", "y (hot, vg = 1)", "y (hot, vg = 1.5)"]
    residuals = scoring.read(readers.read(tmp_path)).residuals
    np.testing.assert_allclose(residuals, [2, 2, 0, 0, 0, 1, 1.5])
    assert (readers.files, len(files)) == ({"a.txt", "b.txt"}, 2)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ("", "needs the key file"),
        ("{ file = 'a.csv' }, { file = 'a.csv' }", "a name of its own"),
        ("{ file = 'a.csv', loss = 'huber' }, { file = 'a.csv' }", "loss differs"),
        ("{ file = 'a.csv', x = 'x', group_by = 'x' }", "cannot also be x"),
        ("{ file = 'a.csv', output = '../b.csv' }", "inside the evaluation's folder"),
    ],
)
def test_a_mistake_in_the_tables_is_named(goals, entries, cause):
    with pytest.raises(ValueError, match=cause):
        goals(f"measured = [{entries}]", a=CURVE)


def test_the_pages_and_parts_of_a_printed_table_are_joined(predict):
    x = [0, 1, 2, 0, 1, 2]
    output = log(
        printed(["time", "a_rather_long_name"], [(0, 9), (2, 9)]),
        printed(["v-sweep", "a_rather_long_name"], zip(x, [0, 2, 4, 0, 4, 8], strict=True)),
        printed(["v-sweep", "v(g)"], zip(x, [1, 1, 1, 1.5, 1.5, 1.5], strict=True)),
    )
    keys = "x.x = 'v-sweep'\ngroup_by.vg = 'V(g)'\ncolumns.y = 'a_rather_long_name'"
    assert predict(output, keys, SWEEPS) == {"y (vg = 1)": [1, 3], "y (vg = 1.5)": [2, 6, 8]}


def test_wrdata_is_read_with_and_without_names(predict):
    rows = " 0.0e+00  7.0e+00  0.0e+00  0.0e+00 \n 2.0e+00  7.0e+00  2.0e+00  4.0e+00 \n"
    assert predict(" x   z   x   y \n" + rows) == {"y": [1, 3]}
    assert predict(rows, "x.x = '1'\ncolumns.y = '4'") == {"y": [1, 3]}


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("x,y\n0,500p\n1,900p\n2,1.2n\n", "suffix 'p'"),
        ("x y\n0 0\n500m 1.5\n1 2\n2 3\n", "suffix 'm'"),
        ("x y\n0 1+2j\n1 1+3j\n2 1-1j\n", "complex"),
        (log(printed("xy", [(0, "1e-1,\t-3e-1"), (2, "2e-1,\t3e-1")])), "complex"),
        ("x y y\n0 1 2\n1 2 3\n2 3 4\n", "complex"),
        ("x,y\n0,1\n2,2\n0,3\n2,4\n", "group_by"),
        ("x,y\n0,1\n0,2\n2,3\n2,4\n", "group_by"),
        ("x,y\n0,1\n1,2\n2,3\n1,4\n0,5\n", "group_by"),
        (log(printed("xy", [(0, 1), (2, 2), (0, 3), (2, 4)])), "group_by"),
        (log(printed("xz", [(0, 1), (2, 2)])), "no column 'y'"),
        ("0 1\n2 3\n", "wr_vecnames"),
        ("x,y\n0,1\n1,2\nPage 2, of 2, my model\n2,3\n3,4\n", "only the table"),
    ],
)
def test_a_wrong_format_is_known_from_one_output(predict, output, cause):
    with pytest.raises(WrongKindError, match=f"stdout.txt.*{cause}") as refusal:
        predict(output)
    assert refusal.value.max_repeats == 1
    assert "skip" not in str(refusal.value)


@pytest.mark.parametrize(
    "output",
    [
        "",
        "nan\n",
        "x,y\n",
        "x,y\n0,1\n1,2\n2,1.5e",
        "x,y\n1,1\n5,2\n9,3\n1",
        "x,y\n0,1\n1,2\n0,0\n0,0\n",
        "x,y\n0,1\n1,2\nnan,nan\n",
        "x,y\n0,1\n1,2\nError, step 3, too small\n",
        "the solver diverged at step 12\n",
        log("Node     Voltage\n----     -------\nin       0\nout      0\n"),
        log(printed("xy", [(0, 1), (1, 2), (2, 3)]), printed("xz", [(0, 1)])),
    ],
)
def test_a_failed_simulation_is_an_ordinary_failure(predict, output):
    with pytest.raises(EvaluationError):
        predict(output)


@pytest.mark.parametrize("cell", ["NaN", "-nan(ind)", "1.#INF", "*****", "1e999"])
def test_a_value_that_is_not_finite_is_no_format_error(predict, cell):
    assert np.isnan(predict(f"x,y\n0,1\n1,{cell}\n2,3\n3,4\n")["y"]).all()
