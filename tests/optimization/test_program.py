import argparse
import math
import re

import pytest

from speciate.optimization.execution.evaluate import EvaluationError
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
        (b"1_000", {}, EvaluationError, "Expected a number"),
        (b"", {}, EvaluationError, "is empty"),
        (b"loss 1", {"pattern": r"cost (\S+)"}, EvaluationError, "does not match"),
        (b"0.5\n0.7\ndiverged", {"residuals": True}, EvaluationError, "found 'diverged'"),
        # These are the same at every point, so one evaluation is enough to detect them.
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


@pytest.mark.parametrize("value", [-7e-06, -1.2345678901234567e-30, -4e22, -2.0, 3e-9, -5])
def test_argparse_reads_every_number_exactly(value):
    parser = argparse.ArgumentParser()
    parser.add_argument("--slip", type=float)
    word = Placeholders(["slip"]).fill_argument("{slip}", {"slip": value})
    assert parser.parse_args(["--slip", word]).slip == value
