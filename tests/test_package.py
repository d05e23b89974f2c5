import inspect
import subprocess
import sys

import pytest

import speciate

SLOW_IMPORTS = {"matplotlib", "pandas", "pyarrow", "scipy", "sklearn"}


def public_objects(name, value):
    """Yield a public name and all public names under it."""
    yield name, value
    if inspect.ismodule(value):
        members = getattr(value, "__all__", None) or [
            member
            for member, found in vars(value).items()
            if getattr(found, "__module__", None) == value.__name__
        ]
    else:
        members = dir(value) if inspect.isclass(value) else []
    for member in members:
        found = getattr(value, member, None)
        home = getattr(getattr(found, "fget", getattr(found, "func", found)), "__module__", None)
        is_ours = inspect.ismodule(found) or (home or "").startswith("speciate")
        is_code = inspect.ismodule(found) or callable(found) or hasattr(found, "__get__")
        if is_ours and is_code and not member.startswith("_"):
            yield from public_objects(f"{name}.{member}", found)


def test_every_public_name_has_a_docstring():
    found = dict(public_objects("speciate", speciate))
    assert {"speciate.plot.clusters", "speciate.GeneticKMeans.fit"} <= found.keys()
    # A dataclass without a docstring is given its signature as one.
    missing = [
        name
        for name, value in found.items()
        if not value.__doc__ or value.__doc__.startswith(f"{name.rpartition('.')[2]}(")
    ]
    assert not missing


@pytest.mark.parametrize("command", ["", "cluster", "minimize", "fatigue", "complexity"])
def test_help_loads_nothing_slow(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "speciate", *command.split(), "--help"]
    finished = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1].partition(".")[0] for line in finished.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & SLOW_IMPORTS
