"""The call that wrote calibration.journal, with a budget of 8."""

import numpy as np

from speciate import Outcome, Real, Share, calibrate


def model(p):
    height = p["size"] * (p["a"] * np.arange(4) + p["b"])
    return Outcome({"height": height}, {"low": 9 - height.max()}, {"peak": height.max()})


def run(journal, budget):
    bounds = {"size": Real(0, 4, step=0.5), "a": Share(), "b": Share(), "fixed": 1}
    measured = {"height": [0.5, np.nan, 3.6, 5]}
    return calibrate(model, measured, bounds, 0.1, "huber", budget, rng=0, journal=journal)
