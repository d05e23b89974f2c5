"""Install a wheel, an sdist or a git URL into a clean environment, and run the main job there.

python scripts/check_install.py dist/speciate-*.whl
python scripts/check_install.py "git+file://$PWD"

It needs uv: `pip install uv`.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

WINE = Path(__file__).resolve().parents[1] / "examples" / "wine.csv"
BEST_INERTIA = 48.954
LOAD_EVERYTHING = """
import importlib.resources, speciate
for name in speciate.__all__:
    getattr(speciate, name)
assert importlib.resources.files("speciate").joinpath("py.typed").is_file()
assert speciate.GeneticKMeans(2).fit([[0.0], [1.0], [9.0]]).inertia_ == 0.5
assert speciate.minimize(lambda x: x[0] ** 2, [(-1, 2)], max_evals=30, rng=0).fun < 0.01
"""


def check(source: str, folder: Path) -> None:
    """Install `source` under `folder`, which is outside the checkout, and use it."""
    venv.create(folder / "env", symlinks=os.name != "nt")
    programs = Path(sysconfig.get_path("scripts", "venv", {"base": str(folder / "env")}))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(program: str, *arguments: str) -> bytes:
        command = [str(programs / program), *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment)

    install = "pip", "install", "--quiet", "--python", str(folder / "env"), source
    subprocess.check_call([sys.executable, "-m", "uv", *install], cwd=folder, env=environment)
    run("python", "-c", LOAD_EVERYTHING)
    for command in ("cluster", "minimize", "fatigue", "complexity"):
        run("speciate", command, "--help")
    shutil.copy(WINE, folder)
    outputs = ("-o", "wine.xlsx", "--report", "wine.html")
    for arguments in (("wine.csv", *outputs), ("wine.xlsx",)):
        inertia = json.loads(run("speciate", "cluster", *arguments, "-k", "3", "--json"))["inertia"]
        if round(inertia, 3) != BEST_INERTIA:
            sys.exit(f"{arguments[0]} gave inertia {inertia}, not {BEST_INERTIA}")
    print(f"{source} installs and clusters the wine table")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    given = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        check(str(given.resolve()) if given.exists() else sys.argv[1], Path(scratch))
