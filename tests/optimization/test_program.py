import argparse
import math
import re

import pytest

from speciate.optimization.execution.evaluate import EvaluationError
from speciate.optimization.external.goals import read_goals
from speciate.optimization.external.keys import Document
from speciate.optimization.external.output import ResultReader
from speciate.optimization.external.program import Placeholders
from speciate.optimization.goal.numbers import WrongKindError


def test_only_known_names_are_filled():
    values = {"a": 0.1 + 0.2, "n": 3, "on": True, "word": "{a}"}
    text = '{"a": {a}, "b": {"n": {n:03d}}} {a:.2e} {{ on }} {word} ${a} {other} {}'
    expected = '{"a": 0.30000000000000004, "b": {"n": 003}} 3.00e-01 true {a} ${a} {other} {}'
    assert Placeholders(values).fill(text, values) == expected


def read(folder, output, pattern=None, residuals=False):
    (folder / "stdout.txt").write_bytes(output)
    return ResultReader(None, pattern and re.compile(pattern, re.M), residuals).read(folder)


@pytest.mark.parametrize(
    ("output", "options", "expected"),
    [
        (b"step 1\n 2.5 \n\n", {}, [2.5]),
        (b"\xef\xbb\xbf-1.5D-02\r\n", {}, [-0.015]),
        (b"20 \xb0C\n+3\n", {}, [3]),
        (b"cost 9\r\ncost 4\r\ndone in 2 s", {"pattern": r"^cost (\S+)$"}, [4]),
        (b"1.5 -2\n3e1\n", {"residuals": True}, [1.5, -2, 30]),
        (b"[1.5,2, 3]", {"residuals": True}, [1.5, 2, 3]),
        (b"r 1\nlog 7\nr 2\n", {"residuals": True, "pattern": r"^r (.*)"}, [1, 2]),
    ],
)
def test_results_as_programs_print_them(tmp_path, output, options, expected):
    assert read(tmp_path, output, **options) == expected


DIGITS = r"cost = ([-+0-9.eE]+)"


@pytest.mark.parametrize(
    ("output", "pattern", "expected"),
    [
        (b"cost = 2.5D-04", DIGITS, 2.5e-4),
        (b"cost = 0.25-101", r"cost = ([0-9.]+)", 0.25e-101),
        (b"cost = 2.5e+03.", r"cost = (\d+\.\d)", 2500),
        (b"cost = 7\ncost = -2.5", r"cost = ([0-9.]+)", -2.5),
        (b"cost = 7 J\ncost = 2.5d1 J", r"(?i)COST = (?P<c>[()0-9.]+) (?:J|kJ)", 25),
        (b"end -2.5e-3", r"([0-9.]+)$", -2.5e-3),
        (b"2.5e-3", r"\d\.\d", 2.5e-3),
        (b"gain: -4.5", r"gain: -(\S+)", 4.5),
        (b"rows 3-5", r"rows \d+-(\d+)", 5),
        (b"2.5\n17 steps, information", r"(\d+\.\d+)", 2.5),
        (b"cost = 2.5\ncost = information", DIGITS, 2.5),
        *[
            (b"cost = 0.25\ncost = " + word, DIGITS, math.nan)
            for word in (b"NaN", b"   NaN", b"-nan(ind)", b"1.#QNAN", b"********", b"NA")
        ],
        (b"cost = 0.25\ncost = -Infinity", DIGITS, -math.inf),
    ],
)
def test_a_pattern_neither_cuts_a_number_nor_skips_one(tmp_path, output, pattern, expected):
    assert read(tmp_path, output, pattern) == pytest.approx([expected], nan_ok=True, abs=0)


@pytest.mark.parametrize(
    ("output", "options", "error", "cause"),
    [
        (b"0.5\ndone in 3.2 s\n", {}, EvaluationError, "found 'done in 3.2 s'"),
        (b"1.5e", {}, EvaluationError, "Expected a number"),
        (b"cost = 1.5e-", {"pattern": r"cost = ([0-9.]+)"}, EvaluationError, "found '1.5e'"),
        (b"", {}, EvaluationError, "is empty"),
        (b"loss 1", {"pattern": r"cost (\S+)"}, EvaluationError, "does not match"),
        (b"0.5\n0.7\ndiverged", {"residuals": True}, EvaluationError, "found 'diverged'"),
        # These are the same at every point, so one evaluation is enough to detect them.
        (b"1_000", {}, WrongKindError, "'_000'"),
        (b"1.5\n500p\n", {"residuals": True}, WrongKindError, "suffix 'p'"),
        (b"r 1.5,2\nr 3.5", {"residuals": True, "pattern": r"r ([\d.]+)"}, WrongKindError, "comma"),
        (b"0,5", {}, WrongKindError, "decimal commas"),
        (b"cost = 0,5", {"pattern": DIGITS}, WrongKindError, "decimal commas"),
        (b"0,5;1,5", {"residuals": True}, WrongKindError, "decimal commas"),
        (b"1.0 2.0", {}, WrongKindError, "Expected a number"),
        (b"misfit = 2.5", {}, WrongKindError, "a pattern"),
        (b"misfit\n0.5\n0.7", {"residuals": True}, WrongKindError, "found 'misfit'"),
    ],
)
def test_an_unclear_result_is_never_guessed(tmp_path, output, options, error, cause):
    with pytest.raises(error, match=cause):
        read(tmp_path, output, **options)


def read_named(folder, output, pattern=None):
    (folder / "stdout.txt").write_text(output, "utf-8")
    entry = {"goal": "minimize"} | ({"pattern": pattern} if pattern else {})
    return read_goals(Document(results={"y": entry}), folder).readers.read(folder).info["y"]


@pytest.mark.parametrize(
    "pattern",
    [None, r"y = ([0-9.]+)", r"y = ([-+0-9.e]+)\b", r"y = (\S+)", r"y = ([\d.]+)$", r"= (\d+).*"],
)
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *[(value, "suffix") for value in ("500p", "500.0000p", "1.2meg", "4k7", "3na", "2\u00b5s")],
        *[(value, "suffix") for value in ("1e3k", "1.5*10^-3")],
        *[(value, "complex") for value in ("1e-1,-3e-1", "1e-1,3e-1", "0.1,0.3", "1.5-2e-3j")],
        ("1,234.5", "comma"),
    ],
)
def test_a_value_is_never_read_as_its_first_number(tmp_path, pattern, value, cause):
    with pytest.raises(WrongKindError, match=f"stdout.txt .*{cause}") as refusal:
        read_named(tmp_path, f"y = 7\ny = {value}\n", pattern)
    assert refusal.value.max_repeats == 1


@pytest.mark.parametrize(
    ("output", "pattern"),
    [
        ("y = 1.5, -2.5", None),
        ("y = 1.5 + 2.5i", None),
        ("y = (1.5,2.5)", None),
        ("y = ( 1.5 , 2.5 )", r"y = \(\s*([\d.]+)"),
        ("y = 1.2meg", r"y = ([\d.]+)m"),
        ("y = 4k7", r"y = ([\d.]+)k"),
        ("y = 2s\ny = 500ms", r"y = ([\d.]+)s"),
        ("y = 1.2n", r"y = ([\d.]+)[pn]"),
        ("y = 1.2n n = 3", r"y = ([\d.]+)\w* n = "),
    ],
)
def test_a_pattern_must_spell_out_all_that_follows(tmp_path, output, pattern):
    with pytest.raises(WrongKindError, match="The value"):
        read_named(tmp_path, output, pattern)


@pytest.mark.parametrize(
    ("output", "pattern"),
    [
        ("y = 1.5, b = 2", None),
        ("y=1.5,b=2", None),
        ("y = 1.5 kg", None),
        ("y = 1.5, 20 iterations", None),
        ("y                   =  1.500000e+00 at=  3.000000e-06", None),
        ("y = 1.5%", r"y = ([0-9.]+)"),
        ("y = 1.5mm", r"([0-9.]+)mm"),
        ("y = 1.5mm2", r"y = ([0-9.]+)\s*mm2"),
        ("y = 1.5mm", r"y = ([0-9.]+)(?=mm)"),
        ("y = 1.5,2.5", r"y = ([0-9.]+),"),
        ("y = 1.5+2e-3j", r"y = ([0-9.]+)\+[-0-9e]+j"),
        ("total,1.5,2.5", r"total,([0-9.]+)"),
    ],
)
def test_units_and_other_items_may_follow_a_number(tmp_path, output, pattern):
    assert read_named(tmp_path, output, pattern) == 1.5


def test_empty_output_is_an_ordinary_failure_of_a_named_result(tmp_path):
    with pytest.raises(EvaluationError, match="is empty"):
        read_named(tmp_path, "\n")


@pytest.mark.parametrize("value", [-7e-06, -1.2345678901234567e-30, -4e22, -2.0, 3e-9, -5])
def test_argparse_reads_every_number_exactly(value):
    parser = argparse.ArgumentParser()
    parser.add_argument("--slip", type=float)
    word = Placeholders(["slip"]).fill_argument("{slip}", {"slip": value})
    assert parser.parse_args(["--slip", word]).slip == value
