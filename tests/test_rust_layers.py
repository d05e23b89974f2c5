"""Rust modules depend one way. `lint-imports` does the same for Python (see pyproject.toml).

A `mod.rs` declares its modules in layers, top first, with a blank line between layers. A module may
use those of later layers, but not those beside it.
"""

import re
from pathlib import Path

RUST = Path(__file__).parents[1] / "rust"
FILES = [path for path in sorted(RUST.rglob("*.rs")) if path.name != "tests.rs"]


def code_of(path):
    return re.sub(r" *//.*\n", "", path.read_text("utf-8")).split("#[cfg(test)]\nmod tests {")[0]


def paths_in(code):
    """Return every path with `::` in it as a list of names, with groups in braces expanded."""
    code = re.sub(r"\s*([{,])\s*", r"\1", code)
    group = re.compile(r"((?:\w+::)+)\{([^{}]*)\}")
    while group.search(code):
        code = group.sub(lambda m: ",".join(m[1] + part for part in m[2].split(",")), code)
    return [path.split("::") for path in re.findall(r"\w+(?:::\w+)+", code)]


def layers_of(folder):
    """Return the depth of each module in `folder`, and of each name that it exports from one."""
    code = code_of(folder / ("lib.rs" if folder == RUST else "mod.rs"))
    groups = [re.findall(r"^(?:pub\S* )?mod (\w+);", part, re.M) for part in code.split("\n\n")]
    layers = {name: (depth, name) for depth, group in enumerate(groups) for name in group}
    exports = paths_in(" ".join(re.findall(r"^pub\S* use [^;]*", code, re.M)))
    return {path[-1]: layers[path[0]] for path in exports if path[0] in layers} | layers


def upward_uses(module, code):
    """Yield what `code`, in the module with the path `module`, may not use."""
    for path in paths_in(code):
        ups = path.count("super")
        if path[0] == "crate" or ups:
            used = module[: len(module) - ups] + path[ups:] if ups else path[1:]
            fork = next(
                (i for i, (a, b) in enumerate(zip(module, used, strict=False)) if a != b), None
            )
            layers = {} if fork is None else layers_of(RUST.joinpath(*module[:fork]))
            if fork is not None and used[fork] in layers:
                own, other = layers[module[fork]], layers[used[fork]]
                if other[0] <= own[0] and other != own:
                    yield other[1]


def test_every_form_of_path_is_seen():
    code = """
        use crate::{error::{Error, Result}, optimization::posterior::{a, b}};
        use super::super::{engine::Engine, basis};
        use super::{fit::Fitter, kernel};
        fn f() { crate::bindings::run() }
    """
    found = set(upward_uses(["optimization", "gp", "model"], code))
    assert found == {"posterior", "engine", "fit", "bindings"}


def test_modules_depend_one_way():
    assert FILES
    for path in FILES:
        module = [part for part in path.relative_to(RUST).with_suffix("").parts if part != "mod"]
        assert not set(upward_uses(module, code_of(path))), path
        assert module[0] == "bindings" or "pyo3" not in code_of(path), path
