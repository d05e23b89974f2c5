import linecache
import runpy
from functools import partial

import numpy as np
import pytest

from speciate.optimization.fingerprint import changes, describe_function

SCRIPT = """
import functools

def physics(x):
    return x * 2

class Model:
    def run(self, x):
        return physics(x) + 3

    def calibrate(self):
        return minimize(self.run, max_evals=100)

@functools.cache
def cached(x):
    return physics(x)

def objective(x, gain=4):
    return gain * Model().run(x)  # the cost

first, second, budget = lambda x: x + 5, lambda x: physics(x) + 6, 100
method = Model().run
"""


def differences(old, new):
    return changes({"parameters": [], "objective": old}, {"parameters": [], "objective": new})


@pytest.mark.parametrize(
    ("old", "new", "affected"),
    [
        ("# the cost", "\n    # a new comment\n", []),
        ("\nimport", "\n\n\nimport", []),
        ("100", "200", []),
        ("x + 5", "x + 7", ["first"]),
        ("+ 6", "+ 7", ["second"]),
        ("gain=4", "gain=5", ["objective"]),
        ("+ 3", "- 3", ["objective", "method"]),
        ("x * 2", "x * 3", ["objective", "second", "method", "cached"]),
    ],
)
def test_only_edits_to_code_that_the_objective_reaches_count(tmp_path, old, new, affected):
    names, described = ["objective", "first", "second", "method", "cached"], []
    for index, text in enumerate([SCRIPT, SCRIPT.replace(old, new)]):
        (path := tmp_path / f"script{index}.py").write_text(text)
        exec(compile(text, str(path), "exec"), namespace := {})
        described.append([describe_function(namespace[name], ()) for name in names])
    assert [n for n, *pair in zip(names, *described, strict=True) if differences(*pair)] == affected


def test_a_file_edited_after_its_import_does_not_pass_for_the_new_code(tmp_path):
    (path := tmp_path / "model.py").write_text("def f(x):\n    return x + 1\n")
    stale = runpy.run_path(str(path))["f"]
    path.write_text("def f(x):\n    return x + 20\n")
    linecache.checkcache()
    fresh = runpy.run_path(str(path))["f"]
    assert differences(describe_function(stale, ()), describe_function(fresh, ())) == ["source"]


def test_functions_without_source_are_told_apart():
    one, same, two = (describe_function(eval(f"lambda x: x + {n}"), ()) for n in (1, 1, 2))
    assert (differences(one, same), differences(one, two)) == ([], ["source"])


def test_fixed_arguments_count_by_content():
    def described(*args, **keywords):
        return describe_function(partial(np.dot, **keywords), args)

    data = np.arange(5000.0)
    edited = np.where(data == 2500, 0, data)
    assert not differences(described(data, k={"a": 1}), described(data.copy(), k={"a": 1}))
    assert differences(described(data), described(edited)) == ["arguments"]
    assert differences(described(k={"a": 1}), described(k={"a": 2})) == ["arguments"]
