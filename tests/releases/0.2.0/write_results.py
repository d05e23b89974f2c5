"""The calls with which release 0.2.0 wrote the journals here, results.pickle and results.json.

Never write them again with a later release.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import speciate
from speciate import Categorical, Integer, Outcome, Real, Share

N_STORED = 20
CAN = {"radius": (1, 10), "height": Real(2, 30, step=0.25)}
RECIPE = {
    "sand": Share(),
    "cement": Share(),
    "days": Integer(1, 60, log=True),
    "curing": Categorical(["air", "water", None]),
}
TIMES = np.linspace(0, 5, 9)
MEASURED = {
    "volts": np.where(TIMES == 2.5, np.nan, 3 - 3 * np.exp(-TIMES) + np.cos(9 * TIMES) / 50)
}

_STEPS = np.arange(120)[:, None]
ROWS = np.sin(_STEPS * [0.7, 1.3, 2.9]) + _STEPS % 4 * [5, -4, 6]
TABLE = pd.DataFrame(ROWS, columns=["length", "mass", "price"]).assign(
    imported=ROWS[:, 0] > 7, grade=np.resize(["a", "b", "c"], len(ROWS))
)
TABLE.loc[::13, "mass"] = np.nan
TABLE.loc[20:23, "length"] = -999
TABLE.loc[50, "price"] = 900


def can(p):
    area = 2 * np.pi * p["radius"] * (p["radius"] + p["height"])
    volume = np.pi * p["radius"] ** 2 * p["height"]
    return Outcome(area, {"holds": volume / 330 - 1, "grip": 4 - p["radius"]}, {"ml": volume})


def area_and_height(p):
    outcome = can(p)
    return Outcome([outcome.value, p["height"]], outcome.constraints)


def capacitor(p):
    return {"volts": p[0] * (1 - np.exp(-TIMES / p[1]))}


def recipe(p):
    if p["days"] < 3:
        raise RuntimeError("not set")
    return (p["sand"] - 0.7) ** 2 + np.log(p["days"] / 28) ** 2 + (p["curing"] != "water")


def run(name, max_evals):
    options = {"max_evals": max_evals, "rng": 0, "journal": f"{name}.journal"}
    if name == "constrained":
        return speciate.minimize(can, CAN, **options)
    if name == "front":
        return speciate.pareto(area_and_height, CAN, **options)
    if name == "calibration":
        bounds = [(1, 9), (0.1, 4)]
        return speciate.calibrate(capacitor, MEASURED, bounds, 0.02, "cauchy", **options)
    return speciate.minimize(recipe, RECIPE, **options)


RUNS = ("constrained", "front", "calibration", "mixed")


def plain(value):
    """Return a value as JSON would hold it, with every digit, and with None for NaN."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("list")
    text = json.dumps(value, default=lambda array: array.tolist())
    return json.loads(text, parse_constant=lambda _: None)


def contents(stored):
    """Return what users read from the stored objects."""
    choice, table = stored["choice"], stored["table"]
    return {
        "runs": {
            name: {field: plain(value) for field, value in stored[name].items()}
            | {"frame": plain(stored[name].to_frame())}
            for name in RUNS
        },
        "choice": plain(
            {
                "best_k": choice.best_k,
                "scores": choice.scores,
                "inertias": choice.inertias,
                "clear": choice.clear,
                "labels": {k: model.predict(ROWS) for k, model in choice.models.items()},
            }
        ),
        "table": plain(
            {
                "best_k": table.k_choice_.best_k,
                "scores": table.k_choice_.scores,
                "labels": table.predict(TABLE),
                "is_far": table.is_far(TABLE),
                "centers": plain(table.centers_),
            }
        ),
    }


if __name__ == "__main__":
    assert speciate.__version__ == "0.2.0"
    stored = {name: run(name, N_STORED) for name in RUNS}
    stored["choice"] = speciate.choose_k(ROWS, range(2, 7), random_state=0)
    stored["table"] = speciate.TableKMeans(categories=["grade"], random_state=0).fit(TABLE)
    Path("results.pickle").write_bytes(pickle.dumps(stored))
    Path("results.json").write_text(json.dumps(contents(stored)) + "\n")
