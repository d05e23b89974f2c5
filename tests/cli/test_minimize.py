import json
import re
import shutil
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "reactor"
PYTHON = f"{json.dumps(sys.executable)}, '-S'"
PARAMETERS = "\n[parameters]\na = { low = 0, high = 4 }\n"


@pytest.fixture
def problem(tmp_path):
    def write(text, script="import sys; print((float(sys.argv[1]) - 1) ** 2)"):
        (tmp_path / "sim.py").write_text(script)
        text = text.replace("COMMAND", "command = [PYTHON, 'sim.py', '{a}']")
        (tmp_path / "problem.toml").write_text(text.replace("PYTHON", PYTHON), "utf-8")
        return tmp_path / "problem.toml"

    return write


def test_the_example_runs_resumes_and_notices_changes(speciate, tmp_path):
    home = shutil.copytree(
        EXAMPLE, tmp_path / "with space", ignore=shutil.ignore_patterns("problem.[jr]*")
    )
    path = home / "problem.toml"
    path.write_text(path.read_text().replace('"python3"', PYTHON))
    first = speciate("minimize", path, "--max-evals", 8, "--json", "--workers", 2)
    best = Path(first.json["best_folder"])
    assert first.json["nfev"] == len(list((home / "problem.runs").iterdir())) == 8
    assert f"temperature = {first.json['x']['temperature']!r}" in (best / "reactor.ini").read_text()
    assert f"cost = {first.json['fun']:.10f}" in (best / "stdout.txt").read_text()
    assert "/8 best" in first.err

    report = tmp_path / "report.html"
    second = speciate("minimize", path, "--max-evals", 10, "--report", report)
    assert "after 10 evaluations" in second.out
    assert "The journal was resumed after 1 extra evaluation reproduced" in second.out
    assert len(list(home.glob("problem.runs/0*"))) == 10
    assert (home / "problem.runs" / f"check-{best.name}" / "stdout.txt").exists()
    assert report.read_text().count("<img") >= 2

    script = home / "simulate.py"
    script.write_text(script.read_text() + "print('cost = 1.5')\n")
    rejected = speciate("minimize", path, "--max-evals", 10)
    assert (rejected.status, rejected.err.count("\n")) == (2, 1)
    assert "the file simulate.py changed" in rejected.err
    assert "now gives 1.5" in rejected.err
    again = ["minimize", path, "--max-evals", 10, "--json"]
    assert speciate(*again, "--accept-changes").json["checks"][0]["value"] == 1.5
    assert speciate(*again, "--no-verify").json["checks"] == []


def test_values_arrive_as_they_are_and_the_users_files_stay(speciate, problem, tmp_path):
    script = """import sys, pathlib
assert sys.argv[2] in ("x y; echo $HOME > z", "*")
assert not pathlib.Path("out.txt").exists()
data = pathlib.Path(sys.argv[3])
pathlib.Path(sys.argv[4]).write_text(f"{float(sys.argv[1]) - float(data.read_text())} 0.5")
data.write_text("overwritten")
"""
    (tmp_path / "data.txt").write_text("3")
    (tmp_path / "out.txt").write_text("stale")
    text = f"""\ufeffCommand = [PYTHON, 'sim.py', '{{a}}', '{{b}}', 'data.txt', 'out.txt']
max-evals = 5 {PARAMETERS} b = {{ choices = ['x y; echo $HOME > z', '*'] }}
[result]\nfile = 'out.txt'\nresiduals = true
[[constraints]]\nsum = {{ a = 2 }}\nhigh = 4"""
    result = speciate("minimize", problem(text, script), "--json").json
    assert (result["nfail"], result["fun"]) == (0, [result["x"]["a"] - 3, 0.5])
    assert result["x"]["a"] <= 2
    assert [(tmp_path / name).read_text() for name in ("data.txt", "out.txt")] == ["3", "stale"]


@pytest.mark.skipif(sys.platform == "win32", reason="the program is awk")
def test_minima_and_bounds_are_reported(speciate, problem, tmp_path):
    wells = 'BEGIN { a = ARGV[1]; printf "%.17g", (a - 1) ^ 2 * (a - 3) ^ 2 + a / 10 + ARGV[2] }'
    text = f"command = ['awk', '{wells}', '{{a}}', '{{b}}']\nmax_evals = 220{PARAMETERS}b = [0, 1]"
    summary = speciate("minimize", problem(text), "--report", tmp_path / "report.html").out
    result = speciate("minimize", problem(text), "--json").json
    assert [minimum["x"]["a"] for minimum in result["minima"]] == pytest.approx(
        [0.988, 2.987], abs=1e-3
    )
    assert (result["converged"], result["at_bounds"]) == (True, ["b"])
    for page in (summary, (tmp_path / "report.html").read_text()):
        assert "Local optima" in page
        assert "b is on its lower bound" in page


def test_a_program_that_always_fails_is_quoted_and_can_be_repaired(speciate, problem, tmp_path):
    text = "COMMAND\nmax_evals = 2\nseed = 5" + PARAMETERS
    failed = speciate("minimize", problem(text, "raise SystemExit('no licence')"))
    assert failed.status == 2
    assert "exited with status 1: no licence" in failed.err.splitlines()[-1]
    result = speciate("minimize", problem(text), "--json").json
    assert (result["nfev"], result["nfail"], result["seed"]) == (2, 0, 5)
    assert "no licence" in (tmp_path / "problem.runs/0001-old1/stderr.txt").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("COMMAND\nmax_eval = 3" + PARAMETERS, "Did you mean max_evals"),
        ("COMMAND" + PARAMETERS + "max_evals = 3", "belongs at the top"),
        ("COMMAND\ntimeout = '1h'" + PARAMETERS, "timeout must be a number"),
        ("COMMAND\nmax_evals = 0" + PARAMETERS, "max_evals must be"),
        ("COMMAND\nfiles = ['a', []]" + PARAMETERS, "Each entry of files must be a number or a"),
        ("COMMAND\nnoisy = 1" + PARAMETERS, "noisy must be true or false, but got 1."),
        ("COMMAND\n[parameters]\na = [0, true]", "high in [parameters.a] must be a number, but"),
        ("COMMAND", "key parameters is missing"),
        (PARAMETERS, "key command is missing"),
        ("COMMAND" + PARAMETERS + "b = [0, 1]", "{b} appears in neither"),
        (
            "COMMAND\n[parameters]\na = { low = 0, high = 1, log = true }",
            "parameter a: low must be above zero on a log scale",
        ),
        ("COMMAND\n[parameters]\na = { low = 0 }", "needs high"),
        ("COMMAND\n[parameters]\na = { low = 0,5, high = 1 }", "line 3"),
        ("COMMAND\n[parameters]\na = { low = 0, high = 1, start = 2 }", "from 0.0 to 1.0"),
        ("command = 'no-such-simulator {a}'" + PARAMETERS, "neither on the PATH"),
        ("command = 'sim {a} | tail'" + PARAMETERS, "without a shell"),
        (f"command = [{json.dumps(sys.executable)}, 'simm.py']" + PARAMETERS, "simm.py does not"),
        ("command = [PYTHON, '{a:d}']" + PARAMETERS, "format in {a:d}"),
        ("COMMAND\ntemplate = 'absent.tpl'" + PARAMETERS, "absent.tpl"),
        ("COMMAND\njournal = 'sim.py'" + PARAMETERS, "it is an input"),
        ("COMMAND" + PARAMETERS + "[result]\nfile = '../out'", "inside the evaluation's folder"),
        ("COMMAND" + PARAMETERS + "[result]\npattern = '(x'", "regular expression"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(speciate, problem, tmp_path, text, cause):
    done = speciate("minimize", problem(text))
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert cause in done.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["problem.toml", "sim.py"]


def test_an_input_edited_during_the_run_does_not_reach_it(speciate, problem, tmp_path):
    script = """import pathlib
print(pathlib.Path("data/level.txt").read_text())
(pathlib.Path(__file__).parent / "data/level.txt").write_text("9")
"""
    (tmp_path / "data").mkdir()
    (tmp_path / "data/level.txt").write_text("3")
    path = problem("COMMAND\nfiles = 'data'\nmax_evals = 3" + PARAMETERS, script)
    assert speciate("minimize", path).status == 0
    assert [file.read_text() for file in tmp_path.glob("problem.runs/*/stdout.txt")] == ["3\n"] * 3
    assert len(list(tmp_path.glob("problem.runs/*"))) == 3


def test_a_script_edited_during_the_run_stops_it_with_its_budget(speciate, problem):
    script = "print(2.5); open(__file__, 'w').write('print(2.5)  # edited')"
    path = problem("COMMAND\nmax_evals = 4" + PARAMETERS, script)
    stopped = speciate("minimize", path)
    assert stopped.status == 1
    assert "sim.py was edited or deleted during the run" in stopped.out
    resumed = speciate("minimize", path, "--json").json
    assert (resumed["nfev"], resumed["nfail"]) == (4, 0)


def test_after_an_accepted_change_the_best_value_and_folder_are_the_new_programs(speciate, problem):
    text = "COMMAND\nmax_evals = 2" + PARAMETERS
    speciate("minimize", problem(text, "print(2.5)"))
    result = speciate("minimize", problem(text, "print(7.25)"), "--accept-changes", "--json").json
    assert result["fun"] == float(Path(result["best_folder"], "stdout.txt").read_text()) == 7.25


def test_a_header_in_the_output_costs_one_evaluation(speciate, problem, tmp_path):
    text = "COMMAND" + PARAMETERS + "[result]\nresiduals = true"
    done = speciate("minimize", problem(text, "print('gap\\n0.5\\n0.7')"))
    assert (done.status, len(list(tmp_path.glob("problem.runs/*")))) == (2, 1)
    assert "found 'gap'. To extract the number from other text, give a pattern" in done.err


@pytest.mark.parametrize(
    ("key", "flags", "name"),
    [
        ("max_evals = 0", [], ": max_evals must be"),
        ("max-evals = 0", [], "problem.toml: max-evals must be"),
        ("Max-Time = 'x'", [], "problem.toml: Max-Time must be"),
        ("seed = -1", [], "problem.toml: seed must be"),
        ("z = -1", [], "problem.toml: z must be"),
        ("constraints = [{ sum = { a = 1 }, low = 1, high = 1 }]", [], "problem.toml: An equality"),
        ("workers = 0", [], "problem.toml: workers must be an integer from 1 to 512, or -1"),
        ("timeout = -1", [], ": timeout must be"),
        ("", ["--max-evals", 0], "--max-evals must be"),
        ("", ["--max-evals", 10**7], ": --max-evals must be"),
        ("", ["--workers", 0], ": --workers must be"),
        ("", ["--max-time", "nan"], "--max-time must be"),
    ],
)
def test_a_bad_option_is_named_as_the_user_typed_it(speciate, problem, key, flags, name):
    done = speciate("minimize", problem(f"COMMAND\n{key}" + PARAMETERS), *flags)
    assert done.status == 2
    assert name in done.err


def test_advice_names_flags_and_keys_of_the_problem_file(speciate, problem, monkeypatch):
    path = problem("COMMAND\nmax_evals = 2" + PARAMETERS, "import os; print(os.environ['LEVEL'])")
    assert "with each parameter's start key" in speciate("minimize", path).err
    monkeypatch.setenv("LEVEL", "1")
    assert speciate("minimize", path).status == 0
    monkeypatch.setenv("LEVEL", "2")
    message = speciate("minimize", path).err
    assert "pass --accept-changes to" in message
    assert "set noisy = true in the problem file" in message


@pytest.mark.parametrize(
    "parameter",
    [
        "{ low = 0, high = 1, start = 2 }",
        "{ low = 0, high = 1, start = 'left' }",
        "{ type = 'integer', low = 0, high = 5, start = 1.5 }",
        "{ choices = ['x', 'y'], start = 'z' }",
    ],
)
def test_a_bad_start_is_not_called_x0(speciate, problem, tmp_path, parameter):
    done = speciate("minimize", problem(f"COMMAND\n[parameters]\na = {parameter}"))
    message = done.err.replace(str(tmp_path), "")
    assert done.status == 2
    assert "problem.toml: start in [parameters.a]" in message
    assert "x0" not in message


@pytest.mark.parametrize(
    ("value", "has_hint"), [(r'"C:\Users\x"', True), (r'"C:\data"', True), ("two words", False)]
)
def test_a_windows_path_in_double_quotes_gets_a_hint(speciate, problem, value, has_hint):
    done = speciate("minimize", problem(f"COMMAND\nfiles = {value}{PARAMETERS}"))
    assert done.status == 2
    assert "is not valid TOML" in done.err
    assert ("backslashes in 'single quotes'" in done.err) == has_hint


@pytest.mark.parametrize("output", ["a,b\n1,2,3\n4,5,6", "a,b\n1,x\n4,y", "1,2\n4,5"])
def test_a_malformed_table_gets_no_advice_on_reading_options(speciate, problem, tmp_path, output):
    (tmp_path / "measured.csv").write_text("a,b\n1,2\n4,5\n")
    text = f"COMMAND\nmax_evals = 1{PARAMETERS}[measured]\nfile = 'measured.csv'"
    done = speciate("minimize", problem(text, f"print({output!r})"))
    message = done.err.replace(str(tmp_path), "")
    assert done.status == 2
    assert "stdout.txt" in message
    assert not re.search(r"\w=|--\w", message)


def test_a_maximised_result_is_described_with_its_own_sign(speciate, problem, tmp_path):
    text = f"COMMAND\nmax_evals = 3{PARAMETERS}[results]\ngain = {{ goal = 'maximize' }}"
    script = "import sys; print('gain =', 9 - (float(sys.argv[1]) - 1) ** 2)"
    path = problem(text, script)
    assert "may improve the result" in speciate("minimize", path).out
    done = speciate("minimize", path, "--max-evals", 40, "--report", tmp_path / "report.html")
    assert "Converged to a local optimum" in done.out
    again = speciate("minimize", path).out
    assert "already has 40 evaluations, and the budget is only 3" in again
    assert "set --max-evals above 40" in again
    changed = speciate("minimize", problem(text, script.replace("9", "7"))).err
    assert "sim.py changed. Evaluation" in changed
    assert "gave 9 for gain, and now gives 7." in changed


def test_violated_limits_are_stated_once_and_checked_by_their_margin(speciate, problem):
    results = "[results]\nu = { goal = 'minimize', high = 1 }\nv = { low = 9 }"
    text = f"COMMAND\nmax_evals = 2{PARAMETERS}{results}"
    summary = speciate("minimize", problem(text, "print('u = 3, v = 4')")).out
    assert "u <= 1 by 2 and the constraint v >= 9 by 5." in summary
    assert summary.lower().count("no feasible point") == 1
    changed = speciate("minimize", problem(text, "print('u = 3, v = 6')")).err
    assert "gave -5 for the margin of the constraint v >= 9, and now gives -3." in changed


@pytest.mark.parametrize(
    ("key", "expected"),
    [("", "no line of the form 'Cmax = NUMBER'"), ("pattern = 'C (.+)'", "the pattern 'C (.+)'")],
)
def test_a_missing_result_says_what_was_expected(speciate, problem, key, expected):
    text = f"COMMAND{PARAMETERS}[results.Cmax]\ngoal = 'minimize'\n{key}"
    assert expected in speciate("minimize", problem(text)).err
