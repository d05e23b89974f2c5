"""The calls with which release 0.2.0 wrote this folder. Never write it again with a later one."""

import inspect
import pickle
import re
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

import speciate
from speciate import GeneticKMeans, Optimizer

TURNS = np.arange(60)[:, None]
ROWS = np.sin(TURNS * [0.7, 1.3, 2.9]) + TURNS % 3 * [4, 0, -5]
GAPPY = np.where(TURNS % 7 == [0, 3, 5], np.nan, ROWS)
ESTIMATORS = {
    "cosine": (GeneticKMeans(3, metric="cosine", random_state=0), ROWS),
    "sized": (GeneticKMeans(4, size_max=16, random_state=0), ROWS),
    "gaps": (GeneticKMeans(3, scale="range", random_state=0), GAPPY),
}


def names(reference):
    """Yield a line for each heading of the API reference."""
    for level, name in re.findall(
        r"^(#{2,4}) (.*)", reference.split("## Other results\n")[0], re.M
    ):
        if level == "##":
            module = name
        elif (
            not callable(found := resolve_name(f"{module}.{name}"))
            or f"{name.split('.')[-1]}(" not in reference
        ):
            yield f"{module}.{name}"
        else:
            kinds = {each.name: each.kind for each in inspect.signature(found).parameters.values()}
            first, rest = (
                [each for each in kinds if kinds[each] == kind and each[0] != "_"]
                for kind in (
                    inspect.Parameter.POSITIONAL_OR_KEYWORD,
                    inspect.Parameter.KEYWORD_ONLY,
                )
            )
            yield " ".join([f"{module}.{name}", *first, *["*"] * bool(rest), *rest])


if __name__ == "__main__":
    assert speciate.__version__ == "0.2.0"
    stored = {
        name: (model.fit(rows), model.predict(rows).tolist())
        for name, (model, rows) in ESTIMATORS.items()
    }
    Path("estimators.pickle").write_bytes(pickle.dumps(stored))
    optimizer = Optimizer({"a": (0, 4), "n": speciate.Integer(1, 9, step=2)}, rng=0)
    for trial in optimizer.ask(8)[:6]:
        optimizer.tell(
            trial, speciate.Outcome(trial.x["a"] * trial.x["n"], {"a": trial.x["a"] - 1})
        )
    Path("optimizer.pickle").write_bytes(pickle.dumps((optimizer, optimizer.best)))
    reference = (Path(__file__).resolve().parents[3] / "docs" / "api.md").read_text("utf-8")
    Path("names.txt").write_text("\n".join(names(reference)) + "\n")
