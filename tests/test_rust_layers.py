"""Rust modules depend one way. `lint-imports` does the same for Python (see pyproject.toml)."""

import re
from pathlib import Path

RUST = Path(__file__).parents[1] / "rust"

# A module may use those in later layers, but not those beside it.
LAYERS = [
    {"bindings"},
    {"clustering", "optimization", "similarity", "fatigue"},
    {"genetic", "kernels"},
    {"matrix", "parallel", "random"},
    {"error"},
]
DEPTH = {module: depth for depth, layer in enumerate(LAYERS) for module in layer}


def modules_used(source, nesting):
    """Return the top-level modules named in a file that is `nesting` modules below the root."""
    source = re.sub(r"//.*", "", source).split("#[cfg(test)]\nmod tests {")[0]
    root = rf"(?<!::)\b(?:crate::|(?:super::){{{nesting}}})"
    used = set(re.findall(root + r"(\w+)", source))
    for group in re.findall(root + r"\{([^;]*)\};", source):
        while "{" in group:
            group = re.sub(r"\{[^{}]*\}", "", group)
        used |= set(re.findall(r"(?:^|,)\s*(\w+)", group))
    return used & DEPTH.keys()


def test_every_form_of_path_is_seen():
    source = """
        use crate::{error::{Error, random}, matrix};
        use super::super::genetic::select;
        use super::fatigue;
        fn f() { crate::kernels::nearest() } // crate::bindings
    """
    assert modules_used(source, 2) == {"error", "matrix", "genetic", "kernels"}


def test_modules_depend_one_way():
    files = [path for path in RUST.rglob("*.rs") if path.name not in ("lib.rs", "tests.rs")]
    assert files
    for path in files:
        parts = [part for part in path.relative_to(RUST).with_suffix("").parts if part != "mod"]
        source = path.read_text(encoding="utf-8")
        for used in modules_used(source, len(parts)) - {parts[0]}:
            assert DEPTH[used] > DEPTH[parts[0]], f"{path} must not use {used}"
        assert parts[0] == "bindings" or "pyo3" not in source, f"{path} must not use PyO3"
