"""The API reference matches the docstrings, and their examples run."""

import doctest
import pkgutil
import runpy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import speciate

SCRIPT = Path(__file__).parents[1] / "scripts" / "write_api.py"
MODULES_WITH_EXAMPLES = [
    module.name
    for module in pkgutil.walk_packages(speciate.__path__, "speciate.")
    if module.name not in ("speciate.__main__", "speciate._core")
    and ">>> " in Path(find_spec(module.name).origin).read_text(encoding="utf-8")
]


def test_the_reference_is_up_to_date():
    script = runpy.run_path(str(SCRIPT))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["page"](), "run: python scripts/write_api.py"


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(import_module(name))
    assert results.attempted
    assert not results.failed
