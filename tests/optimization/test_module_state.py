"""`timeout` and `workers` do not change what the objective returns."""

import importlib
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from speciate import minimize

MODEL = """
import os, sqlite3, tempfile, threading
import numpy as np
from kiln_settings import HEAT

TARGET, OFFSET, DATABASE, LOCK = 1, 0, None, threading.Lock()
DATA, SCRATCH = np.zeros(2), tempfile.TemporaryDirectory()
INPUT = f'input{os.getpid()}.txt'

class Kiln:
    loss = 0

def law(value, options=HEAT):
    return value + options["extra"]

def source():
    return 0

def cost(x):
    import kiln_tables
    stored = DATABASE.execute("select 7e7").fetchone()[0] if DATABASE else 0
    return law(TARGET) + DATA[1] + Kiln.loss + source() + kiln_tables.LEVEL + OFFSET + stored

def start(offset, connect):
    global OFFSET, DATABASE
    OFFSET, DATABASE = offset, sqlite3.connect("") if connect else None
"""
TOTAL = 654_325


@pytest.fixture
def model(tmp_path, monkeypatch):
    texts = {"kiln": MODEL, "kiln_settings": "HEAT = {'extra': 0}", "kiln_tables": "LEVEL = 0"}
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    kiln, settings, tables = map(importlib.import_module, texts)
    kiln.TARGET, settings.HEAT["extra"], kiln.DATA[1], kiln.Kiln.loss = 5, 20, 300, 4000
    kiln.source, tables.LEVEL = lambda: 50_000, 600_000
    yield kiln
    for name in texts:
        del sys.modules[name]


def value(function, **options):
    return minimize(function, [(0, 1)], 1, **options).fun


def test_what_was_set_in_modules_reaches_local_worker_processes(model):
    callers = {model.SCRATCH.name, model.INPUT}

    def cost(x):
        assert not callers & {model.SCRATCH.name, model.INPUT}
        return model.cost(x)

    assert value(cost, timeout=60) == value(model.cost) == TOTAL


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_reused_pool_sees_values_that_change_between_runs(model):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        for step in range(3):
            model.TARGET = 5 + step
            assert value(model.cost, workers=pool) == TOTAL + step


@pytest.mark.parametrize("connect", [False, True])
def test_a_pool_has_both_the_callers_values_and_its_initializers(model, connect):
    spawn, expected = multiprocessing.get_context("spawn"), TOTAL + 1e6 + 7e7 * connect
    with ProcessPoolExecutor(1, spawn, model.start, (1e6, connect)) as pool:
        assert value(model.cost, workers=pool, timeout=60) == expected
        model.TARGET = 6
        assert value(model.cost, workers=pool) == expected + 1


def test_a_scripts_own_initializer_holds_under_a_timeout(tmp_path):
    (tmp_path / "study.py").write_text("""
import concurrent.futures, multiprocessing, speciate
LEVEL = 1
def start():
    global LEVEL
    LEVEL = 7
def cost(x):
    return LEVEL
if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, spawn, start) as pool:
        print(speciate.minimize(cost, [(0, 1)], 1, workers=pool, timeout=60).fun)
""")
    assert subprocess.check_output([sys.executable, tmp_path / "study.py"]).strip() == b"7.0"


def test_a_threads_initializer_holds_under_a_timeout():
    local = threading.local()
    with ThreadPoolExecutor(1, initializer=setattr, initargs=(local, "level", 7)) as threads:
        assert value(lambda x: local.level, workers=threads, timeout=60) == 7
