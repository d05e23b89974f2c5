"""Objectives that change between a run and its resumption, and edits that change nothing."""
# ruff: noqa: E501

import os
import sys
from pathlib import Path

import pytest

from speciate import least_squares, minimize
from speciate.optimization.api import optimize
from speciate.optimization.external.problem_file import read_problem

PRELUDE = """
import collections, configparser, contextvars, dataclasses, decimal, enum, functools, importlib
import json, logging, math, operator, os, pickle, sqlite3, subprocess, sys, threading, types
from pathlib import Path
import numpy as np, pandas as pd
from scipy import integrate, interpolate, sparse, stats

def bowl(x, centre):
    return (x[0] - centre) ** 2 + np.cosh(x[1] - 0.3) / 3

def write(name, text):
    Path(name).write_text(text)
    Path(name).chmod(0o755)
"""


def centred(setup, centre):
    return f"{setup}\ndef f(x):\n    return bowl(x, {centre})"


# Each defines `f`. A § is 1 in the first run, and 2 in the second.
CHANGES = {
    "literal": centred("", "§"),
    "global": centred("C = §", "C"),
    "global by name": centred("C = §", "globals()['C']"),
    "eval": centred("C = §", "eval('C')"),
    "default": "def f(x, c=§): return bowl(x, c)",
    "keyword default": "def f(x, *, c=§): return bowl(x, c)",
    "closure": "f = (lambda c: lambda x: bowl(x, c))(§)",
    "partial": "f = functools.partial(bowl, centre=§)",
    "args": "f, options = bowl, {'args': (§,)}",
    "list in args": "f, options = lambda x, c: bowl(x, c[0]), {'args': ([§],)}",
    "helper": centred("def g(): return §", "g()"),
    "cached helper": centred("@functools.cache\ndef g(): return §", "g()"),
    "vectorized helper": centred("g = np.vectorize(lambda a: a * §)", "g(1)"),
    "ufunc": centred("g = np.frompyfunc(lambda a: a * §, 1, 1)", "g(1)"),
    "dispatch": centred("g = functools.singledispatch(id)\ng.register(int, lambda a: §)", "g(0)"),
    "table of functions": centred("T = {'a': lambda: §}", "T['a']()"),
    "library function": centred("g = [0, np.sin, np.cos][§]", "g(1)"),
    "decorator": "f = (lambda g: functools.wraps(g)(lambda x: g(x, §)))(bowl)",
    "function attribute": centred("def g(): pass\ng.c = §", "g.c"),
    "class attribute": centred("class M: c = §", "M.c"),
    "inherited attribute": centred("class A: c = §\nclass B(A): pass", "B().c"),
    "property": centred("class M: c = property(lambda _: §)", "M().c"),
    "getattr hook": centred("class M:\n def __getattr__(self, _): return §", "M().c"),
    "operator": centred("class M:\n def __neg__(self): return §", "-M()"),
    "callable object": "class M:\n def __call__(s, x): return bowl(x, s.c)\nf = M(); f.c = §",
    "bound method": "class M:\n def run(s, x): return bowl(x, s.c)\nm = M(); m.c = §; f = m.run",
    "dataclass": centred("m = dataclasses.make_dataclass('M', ['c'], slots=True)(§)", "m.c"),
    "named tuple": centred("m = collections.namedtuple('M', 'c')(§)", "m.c"),
    "enum": centred("E = enum.Enum('E', {'A': §})", "E.A.value"),
    "deque": centred("D = collections.deque([§])", "D[0]"),
    "bytearray": centred("B = bytearray([§])", "B[0]"),
    "deep nest": centred("N = [[[[[[[[[[[§]]]]]]]]]]]", "np.sum(N)"),
    "dict that it writes": "S = {'c': §}\ndef f(x):\n S.update(x=x)\n return bowl(x, S['c'])",
    "array that it writes": "A = np.array([§, 0.])\ndef f(x):\n A[1] = 0\n return bowl(x, A[0])",
    "order of a dict": centred("D = dict([(1, 0), (2, 0)][:: 3 - 2 * §])", "next(iter(D))"),
    "mask": centred("A = np.ma.array([1., 2], mask=[§ == 2, § == 1])", "A.sum()"),
    "sparse matrix": centred("A = sparse.eye(1) * §", "A.sum()"),
    "series index": centred("S = pd.Series([1., 2], index=[§, 3 - §])", "S[1]"),
    "frame columns": centred("F = pd.DataFrame([[1., 2]], columns=[§, 3 - §])", "F[1][0]"),
    "spline": centred("s = interpolate.CubicSpline([0, 1, 2], [0, §, 0])", "s(1)"),
    "polynomial": centred("p = np.polynomial.Polynomial([0, §])", "p(1)"),
    "distribution": centred("d = stats.norm(§)", "d.mean()"),
    "item getter": centred("g = operator.itemgetter(§)", "g([0, 1, 2])"),
    "seed": centred("seed = np.random.SeedSequence(§)", "np.random.default_rng(seed).random()"),
    "quadrature order": centred("g = functools.partial(integrate.fixed_quad, n=§)", "g(np.exp, 0, 1)[0]"),
    "thread local": centred("L = threading.local(); L.c = §", "L.c"),
    "context variable": centred("V = contextvars.ContextVar('c'); V.set(§)", "V.get()"),
    "decimal context": centred("K = decimal.Context(§)", "float(K.divide(4, 3))"),
    "environment": centred("os.environ['CENTRE'] = '§'", "float(os.environ['CENTRE'])"),
    "command line": centred("sys.argv = ['fit', '§']", "float(sys.argv[1])"),
    "text file": centred("write('c.txt', '§')", "float(Path('c.txt').read_text())"),
    "csv": centred("write('c.csv', 'c\\n§')", "pd.read_csv('c.csv').c[0]"),
    "npy": centred("np.save('c.npy', §)", "np.load('c.npy')"),
    "config": centred("P = configparser.ConfigParser(); P.read_string('[a]\\nc=§')", "P.getint('a', 'c')"),
    "database": centred("db = sqlite3.connect(''); db.execute('create view t as select §')", "db.execute('select * from t').fetchone()[0]"),
    "new file in a folder": centred("write('§.dat', '')", "len(list(Path().glob('*.dat')))"),
    "module's value": centred("write('helper.py', 'C = §'); import helper", "helper.C"),
    "patched module": centred("write('helper.py', ''); import helper; helper.C = §", "helper.C"),
    "import inside": "write('helper.py', 'C = §')\ndef f(x):\n import helper\n return bowl(x, helper.C)",
    "plug-in": centred("write('helper.py', 'C = §')", "importlib.import_module('helper').C"),
    "exec": centred("N = {}; exec('def g(): return §', N)", "N['g']()"),
    "subprocess": centred("write('solve', '#!/bin/sh\\necho §')", "int(subprocess.check_output('./solve'))"),
    # Changes that are small, or that leave the best point's value as it was.
    "one part in a million": centred("write('c', '1.00000§')", "float(Path('c').read_text())"),
    "tiny units": "os.environ['CENTRE'] = '§'\nf = lambda x: 1e-30 * bowl(x, int(os.environ['CENTRE']))",
    "beside huge values": "C = types.SimpleNamespace(c=§)\nf = lambda x: bowl(x, vars(C)['c']) + 1e20 * (x[0] > 2)",
    "scale of a zero": "os.environ['CENTRE'] = '§'\nf = lambda x: int(os.environ['CENTRE']) * (x @ x)",
    "scale above a whole number": "os.environ['CENTRE'] = '§'\nf = lambda x: 7 + int(os.environ['CENTRE']) * (x @ x)",
    "scale above a constant": "os.environ['CENTRE'] = '§'\nf = lambda x: 0.37 + int(os.environ['CENTRE']) * (x @ x)",
    "around a plateau": "os.environ['CENTRE'] = '§'\nf = lambda x: max(0.37, int(os.environ['CENTRE']) * (x @ x) / 10)",
    "source, away from the best": "def f(x): return 0.37 + § * (x @ x)",
    "now fails": centred("os.environ['CENTRE'] = '§'", "1 / (2 - int(os.environ['CENTRE']))"),
    "now NaN": centred("os.environ['CENTRE'] = '§'", "[0, 1, math.nan][int(os.environ['CENTRE'])]"),
    "one measurement": "write('m', '1 2 §')\nfit = f = lambda x: x[0] + x[1] * np.arange(3) - np.loadtxt('m')",
    "one more measurement": "write('m', '1 2' + ' 4' * §)\nfit = f = lambda x: x[0] - np.loadtxt('m')",
    "residuals of equal cost": "write('m', '§')\nfit = f = lambda x: (x - [4.1, 5.3]) * (3 - 2 * np.loadtxt('m'))",
}  # fmt: skip

PLAIN = "def f(x):\n    return (x[0] - 1.1) ** 2 + (x[1] + 0.3) ** 2 / 3"
HARMLESS = {
    "nothing": ("", ""),
    "comment": ("(x):", "(x):  # The cost."),
    "docstring": ("(x):", "(x):\n    'The cost.'"),
    "type hint": ("(x):", "(x: np.ndarray) -> float:"),
    "print": ("(x):", "(x):\n    print(x)"),
    "log": ("(x):", "(x):\n    logging.debug('%s', x)"),
    "assertion": ("(x):", "(x):\n    assert len(x) == 2"),
    "new argument": ("(x):", "(x, verbose=False):"),
    "renamed argument": ("x", "point"),
    "renamed function": ("def f(x):", "f = lambda x: g(x)\ndef g(x):"),
    "named constant": ("(x):\n    return (x[0] - 1.1)", "(x, c=1.1):\n    return (x[0] - c)"),
    "other rounding": ("** 2 / 3", "** 2 * (1 / 3)"),
    "expanded square": ("(x[0] - 1.1) ** 2", "x[0] ** 2 - 2.2 * x[0] + 1.21"),
    "decorator": ("def f", "@(lambda g: lambda x: g(x))\ndef f"),
    "tag": ("def f", "options = {'tag': 'tidied'}\ndef f"),
    "wider bounds": ("def f", "options = {'bounds': [(-9, 9)] * 2}\ndef f"),
    "narrower bounds": ("def f", "options = {'bounds': [(0, 2), (-1, 3)]}\ndef f"),
}

PROBLEM = "command = ['sh', 'run.sh', '{a}']\nmax_evals = 4\n§\n[parameters]\na = [0, 3]"
SQUARE = "#!/bin/sh\nawk -v a=$1 -v c={} 'BEGIN {{ print (a - c) ^ 2 + 0.1 }}'".format
# The files beside a problem file. The key "" holds an extra line of the problem file itself.
PROGRAMS = {
    "script": {"run.sh": SQUARE("§")},
    "solver behind a wrapper": {"run.sh": "../../solver $1", "solver": SQUARE("§")},
    "solver on the PATH": {"run.sh": "solver $1", "bin/solver": SQUARE("§")},
    "sourced script": {"run.sh": ". ../../lib.sh", "lib.sh": SQUARE("§")},
    "data in files": {"run.sh": SQUARE("$(cat c)"), "c": "§", "": "files = 'c'"},
    "data elsewhere": {"run.sh": SQUARE("$(cat ../../c)"), "c": "§"},
    "template": {"run.sh": SQUARE("$(cat c)"), "c.tpl": "§", "": "template = 'c.tpl'"},
    "environment of a program": {"run.sh": SQUARE("$CENTRE")},
}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="runs shell scripts")


@pytest.fixture(autouse=True)
def _isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CENTRE", "")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(os, "fsync", lambda _: None)


def run(script, name, budget, method="plain"):
    (path := Path(name).absolute()).write_text(PRELUDE + script)
    try:
        exec(compile(path.read_text(), path, "exec"), space := {"__name__": "__main__"})
        options = {"bounds": [(-3, 3)] * 2, "x0": [0, 0], "rng": 0} | space.get("options", {})
        entry = least_squares if "fit" in space else minimize
        return entry(space["f"], max_evals=budget, method=method, journal="run.journal", **options)
    finally:
        sys.modules.pop("helper", None)


def run_program(files, digit):
    os.environ["CENTRE"] = digit
    for name, text in (files | {"problem.toml": PROBLEM.replace("§", files.get("", ""))}).items():
        if name:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text.replace("§", digit))
            Path(name).chmod(0o755)
    problem = read_problem(Path("problem.toml"))
    inputs = problem.program.inputs.snapshot()
    return optimize(problem.program, problem.identity, problem.options, inputs=inputs)


@pytest.mark.parametrize("kind", CHANGES)
def test_a_changed_function_is_rejected(kind):
    assert run(CHANGES[kind].replace("§", "1"), "before.py", 8).nfail == 0
    content = Path("run.journal").read_bytes()
    with pytest.raises(ValueError, match=r"The journal run\.journal"):
        run(CHANGES[kind].replace("§", "2"), "after.py", 10)
    assert Path("run.journal").read_bytes() == content
    Path("2.dat").unlink(missing_ok=True)
    assert run(CHANGES[kind].replace("§", "1"), "undone.py", 10).nfev == 10


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_changed_program_is_rejected(kind):
    assert run_program(PROGRAMS[kind], "1").nfail == 0
    with pytest.raises(ValueError, match="does not match this problem"):
        run_program(PROGRAMS[kind], "2")


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_harmless_edit_resumes(kind):
    first = run(PLAIN, "before.py", 25, "adaptive")
    resumed = run(PLAIN.replace(*HARMLESS[kind]), "after.py", 26, "adaptive")
    assert resumed.nfev == 26
    assert first.x.tolist() in resumed.history["x"].tolist()


def test_a_harmless_edit_to_a_program_resumes_and_keeps_the_evaluation_folders():
    first = run_program({"run.sh": SQUARE("1.2") + " # §"}, "1")
    stamps = {path: path.stat().st_mtime_ns for path in Path().glob("problem.runs/*/*")}
    resumed = run_program({"run.sh": SQUARE("1.2") + " # §"}, "2")
    assert resumed.fun == first.fun
    assert stamps == {path: path.stat().st_mtime_ns for path in Path().glob("problem.runs/0*/*")}
